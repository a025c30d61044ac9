"""Bank payments after their claim: sending them, and applying what the bank says of them."""
