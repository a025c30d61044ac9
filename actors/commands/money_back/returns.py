"""What follows for money that goes back when a payment, a refund or a reversal is not paid."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from actors.commands.conditions import legs
from actors.commands.locks import LockedPayment
from actors.rules.notices import notice, notices_for
from actors.rules.schedules.plan import cancelled
from actors.rules.timing.dating import with_amended
from gateway.money import dollars
from storage.model.notices import NoticeKind
from storage.model.payments import IN_FLIGHT, WAITING, Payment, PaymentKind, State
from storage.model.reasons import Reason
from storage.model.writes import Writes
from storage.postgres.database import Transaction
from storage.tables.operations.breaks import Break, BreakKind, add_breaks
from storage.tables.payments import originals, payments, postings
from storage.tables.payments.postings import PostingKind
from storage.tables.payments.writes import flush
from storage.tables.rails import ach_entries
from timers.rails import Rail
from timers.timetable import Timetable

_GONE = {*IN_FLIGHT, State.SETTLED}


async def stop_retrying_if_given_back(tx: Transaction, locked: LockedPayment) -> None:
    """Keep Duly from presenting a debit again whose money the service has chosen to give back."""
    assert locked.payment
    payment = locked.payment
    if any(p.state in WAITING | _GONE for p in await originals.going_back(tx, [payment])):
        await locked.save(tx, replace(payment, retry=False, amended=with_amended(payment, "retry")))


async def follow_unpaid(tx: Transaction, unpaid: Sequence[Payment]) -> None:
    """See to the payments that have just failed or been returned."""
    await add_breaks(tx, [_still_owed(payment) for payment in unpaid if payment.goes_back])
    # Only an ACH entry can come back after its money has been sent back.
    entries = [payment for payment in unpaid if payment.rail is Rail.ACH and not payment.goes_back]
    for back in await originals.going_back(tx, entries):
        await ach_entries.withdraw(tx, back.user_id, [back.id])
        back = await payments.get(tx, back.user_id, back.id, lock=True) or back
        if back.state in WAITING:
            back = cancelled(back, Reason.NOTHING_LEFT)
            await flush(tx, Writes(payments={back.id: back}, notices=notices_for(back)))
        elif back.state in _GONE:
            detail = (
                f"Payment {back.original_payment_id} came back after this, its {back.kind}, had "
                f"gone. Unless the {back.kind} comes back too, its {dollars(back.amount_cents)} "
                "has gone back twice."
            )
            await add_breaks(tx, [Break.of(back, BreakKind.TAKEN_BACK_TWICE, detail)])


async def record_part(
    tx: Transaction, timetable: Timetable, payment: Payment, in_all_cents: int, day: date
) -> None:
    """Book what has newly come back of a locked wire or instant payment, which stays settled."""
    original = await originals.get(tx, payment)
    if original.state is State.SETTLED and (cents := in_all_cents - original.returned_cents) > 0:
        part = str(in_all_cents)
        await postings.post_part(tx, payment, PostingKind.RETURN, part, cents, day)
        told = notice(payment, NoticeKind.PART_RETURNED, part, taken_cents=cents, payroll=False)
        await flush(tx, Writes(notices=[told]))
        await legs.review(tx, timetable, [payment])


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
