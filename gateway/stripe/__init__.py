"""The adapter for Stripe's API.

`client` makes the calls through `http`. `formats` translates cards and charges, `refund_formats`
refunds and disputes, `errors` refusals and declines, and `events` events and webhooks.
"""
