"""When a refund or a reversal goes, and what stops it."""

from datetime import date, datetime

from actors.rules import returns
from actors.rules.timing.dating import ClosedWindows, dated, parked, rewarehoused
from storage.model.methods import PaymentMethod
from storage.model.payments import (
    IN_FLIGHT,
    Original,
    Payment,
    PaymentKind,
    State,
)
from storage.model.reasons import Reason
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail
from timers.timetable import Timetable

_BANKING_DAYS_TO_REVERSE = 5


def blocking_reason(
    payment: Payment, original: Original | None, timetable: Timetable, now: datetime
) -> Reason | None:
    """Return what its original has to say against sending a refund or a reversal now."""
    if not payment.goes_back:
        return None
    if original is None or not _has_enough_for(payment, original):
        return Reason.NOTHING_LEFT
    if payment.kind is PaymentKind.REVERSAL:
        soonest = timetable.next_window(Rail.ACH, now, same_day=True).business_date
        if soonest > last_day_to_reverse(original, timetable):
            return Reason.TOO_LATE_TO_REVERSE
    return None


def account_blocking_reason(back: Payment, method: PaymentMethod | None) -> Reason | None:
    """Return why the account cannot take money back. Being deleted here is no reason."""
    if back.rail is Rail.CARD:  # the money goes to the charge, whatever has become of the card
        return None
    if method is None or method.sealed_holder is None:
        return Reason.METHOD_DELETED
    if method.blocked_reason and method.blocked_reason not in returns.ABOUT_THE_MANDATE:
        return Reason.METHOD_BLOCKED
    return Reason.AWAITING_CORRECTION if method.awaits_correction else None


def after_return_period(
    payment: Payment,
    original: Original,
    timetable: Timetable,
    now: datetime,
    closed: ClosedWindows,
) -> Payment | None:
    """Return an ACH refund made to wait until its debit is unlikely to come back, if it must."""
    if payment.kind is not PaymentKind.REFUND or payment.rail is not Rail.ACH:
        return None
    if now >= (ends := returns.period_ends(original.settles_on, timetable)):
        return None
    return rewarehoused(payment, timetable, ends, Reason.RETURN_PERIOD, closed)


def last_day_to_reverse(original: Original, timetable: Timetable) -> date:
    return timetable.calendar(Rail.ACH).shift(original.settles_on, _BANKING_DAYS_TO_REVERSE)


def would_be_late(payment: Payment, original: Original, timetable: Timetable) -> bool:
    """Whether this is a reversal whose value date has moved past its last day."""
    is_reversal = payment.kind is PaymentKind.REVERSAL
    return is_reversal and payment.value_date > last_day_to_reverse(original, timetable)


def hurried(
    late: Payment,
    original: Original,
    timetable: Timetable,
    now: datetime,
    closed: ClosedWindows = (),
) -> Payment:
    """Return a reversal in a window that is still in time or, if there is none, parked."""
    timed = dated_in_time(late, original, timetable, now, closed, date.min)
    return timed or parked(late, Reason.TOO_LATE_TO_REVERSE)


def dated_in_time(
    back: Payment,
    original: Original,
    timetable: Timetable,
    now: datetime,
    closed: ClosedWindows,
    wanted: date,
) -> Payment | None:
    """Date a reversal, for no sooner than its original. Same-day costs more, so it comes second."""
    target = max(original.settles_on, wanted, local_date(now, RAIL_ZONE))
    for same_day in (False, True):
        timing = {"target": target, "time": None, "window": None, "same_day": same_day}
        timed = dated(back, timetable, closed, not_before=now, **timing)
        fits = back.amount_cents <= timetable.limit_cents(Rail.ACH, same_day, timed.value_date)
        if fits and not would_be_late(timed, original, timetable):
            return timed
    return None


def _has_enough_for(payment: Payment, original: Original) -> bool:
    can_go_back = {State.SETTLED}
    if payment.kind is PaymentKind.REVERSAL:
        can_go_back.add(State.ACKNOWLEDGED)
    if original.state not in can_go_back or original.has_open_chargeback:
        return False
    is_counted = payment.state in IN_FLIGHT
    return original.kept_cents >= (0 if is_counted else payment.amount_cents)
