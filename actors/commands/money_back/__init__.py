"""Money that goes back.

`refunds` and `reversals` make the payments that send it, and `imported_reversals` matches a Nacha
file's to their originals. `disputes` records what a cardholder's bank takes, and `returns` what
follows when an original, a refund or a reversal comes back.

Whatever changes how much is left of a payment locks that payment's row first.
"""
