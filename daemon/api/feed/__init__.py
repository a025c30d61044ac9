"""The feed as the operator's backend reads it: its route, and each item with its object."""
