"""Cards through Stripe.

The `processor` has an exactly-once protocol for charges in `confirmation`, and another for refunds
in `refunds`. `charge_recovery` takes up a charge after a crash or a restore. `updates` learns of
disputes, of refunds that change, and of renewed cards.
"""
