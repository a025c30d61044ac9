"""The operator's core system: the contract that they serve, its client, and its test."""
