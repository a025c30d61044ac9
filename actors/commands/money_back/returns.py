"""What follows for money that goes back when a payment, a refund or a reversal is not paid."""

from collections.abc import Sequence
from datetime import date

from actors.commands.conditions import legs
from actors.commands.money_back import breaks
from actors.rules.notices import notice, notices_for
from actors.rules.schedules.plan import cancelled
from storage.model.notices import NoticeKind
from storage.model.payments import WAITING, Payment, State
from storage.model.reasons import Reason
from storage.model.writes import Writes
from storage.postgres.database import Transaction
from storage.tables.payments import originals, payments, postings
from storage.tables.payments.postings import PostingKind
from storage.tables.payments.writes import flush
from storage.tables.rails import ach_entries
from timers.rails import Rail
from timers.timetable import Timetable

_UNPAID = (State.FAILED, State.RETURNED)


async def follow(tx: Transaction, moved: Sequence[Payment]) -> None:
    """See to the refunds, the reversals and the breaks of payments that have just moved."""
    changed = {(p.user_id, p.original_payment_id) for p in moved if p.original_payment_id}
    # Only an ACH entry can come back after its money has been sent back.
    unpaid = [p for p in moved if p.state in _UNPAID and p.rail is Rail.ACH and not p.goes_back]
    for back in await originals.going_back(tx, unpaid):
        assert back.original_payment_id
        changed.add((back.user_id, back.original_payment_id))
        await ach_entries.withdraw(tx, back.user_id, [back.id])
        back = await payments.get(tx, back.user_id, back.id, lock=True) or back
        if back.state in WAITING:
            back = cancelled(back, Reason.NOTHING_LEFT)
            await flush(tx, Writes(payments={back.id: back}, notices=notices_for(back)))
    await breaks.review(tx, changed)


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
