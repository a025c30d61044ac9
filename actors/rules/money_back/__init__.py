"""Rules for refunds and reversals.

Each is a payment in the opposite direction, to its original's own card or account. It needs no
mandate and counts against no daily limit. What it may send is decided twice: in `making`, when it
is asked for, and in `sending`, since a return or a dispute can take the money back in between.
"""
