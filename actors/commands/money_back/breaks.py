"""Breaks about money that has gone back twice, or that was to go back and has not.

They are worked out afresh whenever a payment's refund, reversal, return or dispute moves, so Duly
resolves one that later events have put right.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from uuid import UUID

from gateway.money import dollars
from storage.model.payments import Original, Payment, PaymentKind, State
from storage.postgres.database import Transaction
from storage.tables.operations import breaks
from storage.tables.operations.breaks import Break, BreakKind
from storage.tables.payments import originals, payments

_KINDS = (BreakKind.TAKEN_BACK_TWICE, BreakKind.REFUND_FAILED, BreakKind.NOT_RECOVERED)
_GONE = (State.ACKNOWLEDGED, State.SETTLED)
# After a restore, a refund may be found while its original's answer has yet to be read again.
_PAID = (State.SUBMITTED, *_GONE)


async def review(tx: Transaction, keys: Collection[tuple[str, UUID]]) -> None:
    """Bring up to date the breaks of the originals that have these (user, id) keys."""
    if not keys:
        return
    found, left = await payments.several(tx, keys), await originals.several(tx, keys)
    going_back = defaultdict(list)
    for back in await originals.going_back(tx, found.values()):
        going_back[back.original_payment_id].append(back)
    current = [
        each for id, payment in found.items() for each in _of(payment, left[id], going_back[id])
    ]
    subjects = [*found, *(back.id for its in going_back.values() for back in its)]
    await breaks.keep_only(tx, _KINDS, [str(id) for id in subjects], current)


def _of(payment: Payment, original: Original, going_back: Sequence[Payment]) -> Iterator[Break]:
    """`going_back` has the payment's refunds and reversal, oldest first."""
    gone_cents = sum(back.amount_cents for back in going_back if back.state in _GONE)
    paid_cents = payment.amount_cents - original.disputed_cents if payment.state in _PAID else 0
    if gone_cents > max(paid_cents, 0):
        twice_cents = gone_cents - max(paid_cents, 0)
        yield replace(_taken_back_twice(payment, gone_cents), amount_cents=twice_cents)
    if gone_cents >= paid_cents:
        return
    later_cents = 0  # of refunds that have gone since, and make up for no other
    for back in reversed(going_back):
        if back.state in _GONE:
            later_cents += back.amount_cents
        elif back.state in (State.FAILED, State.RETURNED):
            if later_cents < back.amount_cents:
                yield _still_owed(back)
            later_cents = max(later_cents - back.amount_cents, 0)


def _taken_back_twice(payment: Payment, gone_cents: int) -> Break:
    fate, remedy = "came back", "Recover the money from whoever has it twice."
    if payment.state in _PAID:
        fate, remedy = (
            "was disputed",
            "Give the refund as evidence or, if it is lost, ask the payer.",
        )
    detail = f"This payment {fate}, and {dollars(gone_cents)} of it was also sent back. {remedy}"
    return Break.of(payment, BreakKind.TAKEN_BACK_TWICE, detail)


def _still_owed(back: Payment) -> Break:
    fate = f"{'failed' if back.state is State.FAILED else 'came back'} ({back.reason})"
    said = f"This {back.kind} of payment {back.original_payment_id} {fate}."
    if back.kind is PaymentKind.REFUND:
        remedy = "The payer does not have the money. Refund it again, or pay them in another way."
        return Break.of(back, BreakKind.REFUND_FAILED, f"{said} {remedy}")
    remedy = "Settle it with the receiver, since it cannot be presented again."
    if back.state is State.FAILED:
        remedy = "It never reached the receiver, so it can be asked for again while there is time."
    return Break.of(back, BreakKind.NOT_RECOVERED, f"{said} The money is not recovered. {remedy}")
