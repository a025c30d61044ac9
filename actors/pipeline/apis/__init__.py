"""What the processors that call a provider's API share.

`resends` has the rules for repeating a stored request, and `events` reads a provider's events.
`own_account` holds what a provider refuses for trouble with the operator's own account.
"""
