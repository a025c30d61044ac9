"""Which transfer in the core an instruction needs next.

No step is a reaction to an event. Each closes a gap between what the payments need and what has
moved, so the same rule finishes after a cancel, a return, a crash or a restore.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from uuid import UUID

from actors.rules.timing.dating import in_line, out_of_line, parked
from storage.model.operator.core import CorePosition, CoreStep, CoreTransfer
from storage.model.payments import Payment
from storage.model.reasons import Reason
from timers.timetable import Timetable

FUNDING_TRIED_EVERY = timedelta(minutes=30)
NOT_ASKED = "not_asked"  # in place of a decline's reason, for a step that is left to an operator
_UNDONE = {
    CoreStep.TAKE_BACK: CoreStep.CREDIT,
    CoreStep.CREDIT: CoreStep.TAKE_BACK,
    CoreStep.UNFUND: CoreStep.COVER,
}


def is_funded(position: CorePosition) -> bool:
    """Whether suspense has enough for all the credits that are due, so that they may go."""
    return 0 < position.wanted_cents <= position.free_cents


def next_step(position: CorePosition, now: datetime) -> tuple[CoreStep, int] | None:
    """Return the next step and its amount. Money goes into suspense before any comes out."""
    to_clear = position.paid_cents - position.cleared_cents
    to_credit = position.collected_cents - position.credited_cents
    lacking = position.wanted_cents - position.free_cents
    gaps = {
        CoreStep.CREDIT: to_credit,
        CoreStep.TAKE_BACK: -to_credit,
        CoreStep.UNCLEAR: -to_clear,
        CoreStep.COVER: -position.free_cents,
        CoreStep.FUND: lacking if funding_due_at(position, now) == now else 0,
        CoreStep.UNFUND: position.free_cents,
        CoreStep.CLEAR: to_clear,
    }
    return next(((step, cents) for step, cents in gaps.items() if cents > 0), None)


def declined_cents(step: CoreStep, account_id: UUID, earlier: Iterable[CoreTransfer]) -> int:
    """Return how much of a step would undo a declined one, which may not have been made by hand."""
    declined = [t for t in earlier if (t.state, t.core_account_id) == ("declined", account_id)]
    by_the_core = (t for t in declined if t.step is _UNDONE.get(step) and t.reason != NOT_ASKED)
    set_off = (t for t in declined if t.step is step and t.reason == NOT_ASKED)
    return max(sum(t.amount_cents for t in by_the_core) - sum(t.amount_cents for t in set_off), 0)


def funding_due_at(position: CorePosition, now: datetime) -> datetime | None:
    """Return when to ask for the money that is wanted. The same request waits after a decline."""
    if not position.wanted_cents:
        return None
    is_a_repeat = not position.has_new_wants and position.wanted_cents >= (
        position.declined_cents or 0
    )
    if position.declined_at is None or not is_a_repeat:
        return now
    return max(position.declined_at + FUNDING_TRIED_EVERY, now)


def after_decline(payment: Payment, timetable: Timetable, *, is_short: bool) -> Payment:
    """Return a credit whose funding was declined, waiting for a deposit or else parked."""
    if is_short and (payment.retry or payment.goes_back):
        return out_of_line(payment, Reason.AWAITING_DEPOSIT)
    return parked(
        in_line(payment, timetable), Reason.NOT_FUNDED if is_short else Reason.CORE_REFUSED
    )
