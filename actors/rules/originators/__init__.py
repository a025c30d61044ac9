"""Rules for business originators: what they may send, their exposure, and approvals."""
