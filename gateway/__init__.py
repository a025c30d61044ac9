"""Talk to the outside: provider adapters, and the sandbox that stands in for providers."""
