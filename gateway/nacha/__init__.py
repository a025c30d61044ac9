"""Nacha files: reading them, writing them, and exchanging them with a bank."""
