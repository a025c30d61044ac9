"""The simulated core system."""
