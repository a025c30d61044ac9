"""What a payment becomes on its way out: its request, reference, SEC code and funding."""
