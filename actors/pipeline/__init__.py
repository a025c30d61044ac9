"""The path that every payment takes, whatever its rail or provider. Read it in this order:

1. `load.py` finds the payment in the database as it comes due, and times it on the wheel.
2. `queue.py` keeps it in its user's queue until its method and its provider have room.
3. `release.py` decides whether it may go, and commits the attempt. That commit is the claim.
   Only then does the provider's processor send it, under the contract in `processor.py`.
4. `settle.py` commits the result, with the posting, the notice and any retry.

If the outcome stays unknown, or the process dies, `load.py` finds the payment again, and its
processor recovers it once `revalidation.py` has said whether it may still be sent. After a restore,
`strays.py` and `adoption.py` write in the payments that only a provider remembers. `banks/` is what
the processors for ACH, wires and instant payments share. `apis/` is what those that call
an API share.
"""
