"""Giving a payment its value date, window and release."""

from collections.abc import Container
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from typing import Any

from storage.model.methods import PaymentMethod
from storage.model.payments import Direction, Payment, State
from storage.model.reasons import OUT_OF_LINE, AnyReason, Reason
from timers.local import LocalTime, local_date, zone_names
from timers.rails import Rail
from timers.timetable import Timetable, Timing

LATEST = timedelta(days=3)  # after which a payment that has not gone is parked
_SOON = timedelta(days=5)  # by when the next window has come, over any long weekend
_NAMED_WAITS = (
    Reason.DAILY_LIMIT,
    Reason.PRENOTE,
    Reason.RETRY,
    Reason.RETURN_PERIOD,
    Reason.SHORT_BALANCE,
)
_WORDS_FOR_WAITS: dict[AnyReason | None, str] = {
    Reason.AWAITING_APPROVAL: "approval",
    Reason.AWAITING_CORE: "core",
    Reason.AWAITING_DEPOSIT: "funds",
    Reason.OVER_EXPOSURE_LIMIT: "exposure",
}

ClosedWindows = Container[tuple[Rail, date, str]]


def dated(
    payment: Payment, timetable: Timetable, closed: ClosedWindows = (), **timing: Any
) -> Payment:
    """Return the payment with these changes to its `Timing`, and its dates worked out again."""
    wanted = replace(payment.timing, **timing)
    dates = timetable.dates(payment.rail, wanted, payment.captured_zone, payment.priority, closed)
    return replace(
        payment,
        timing=wanted,
        awaiting_funds=False,
        reason=None if payment.reason in OUT_OF_LINE else payment.reason,
        value_date=dates.value_date,
        release_at=dates.release_at,
        window_date=dates.window_date,
        window_name=dates.window_name,
        calendar_version=dates.calendar_version,
    )


def rewarehoused(
    payment: Payment,
    timetable: Timetable,
    not_before: datetime,
    reason: Reason,
    closed: ClosedWindows = (),
) -> Payment:
    """Put a payment back in the warehouse, for a wait, a retry or an operator's release.

    Its lateness is counted afresh from its new release time.
    """
    payment = replace(
        payment,
        state=State.WAREHOUSED,
        reason=reason,
        released_on=None,
        business_date=None,
        settlement_date=None,
        funds_deadline=payment.funds_deadline if payment.state is State.WAREHOUSED else None,
        amended=with_amended(payment, "value_date"),
    )
    not_before = max(not_before, payment.timing.not_before)
    return dated(payment, timetable, closed, not_before=not_before)


def out_of_line(payment: Payment, reason: Reason) -> Payment:
    """Take a due payment out of its window. Unless it is woken, it is next seen when too late."""
    if payment.is_out_of_line:
        return replace(payment, reason=reason)
    release_at = payment.release_at + LATEST
    return replace(
        payment, reason=reason, release_at=release_at, window_date=None, window_name=None
    )


def in_line(payment: Payment, timetable: Timetable) -> Payment:
    """Give a payment back the window that it left. If that has closed, its claim moves it on."""
    return dated(payment, timetable) if payment.is_out_of_line else payment


def parked(payment: Payment, reason: AnyReason) -> Payment:
    return replace(payment, state=State.PARKED, reason=reason)


def soonest(rail: Rail, timing: Timing, zone: str, priority: int, timetable: Timetable) -> Timing:
    """Return the timing of a payment with no date asked for: the first date that can be met."""
    timing = replace(timing, target=local_date(timing.not_before, zone), time=None)
    return replace(timing, target=timetable.dates(rail, timing, zone, priority).value_date)


def rolled(
    payment: Payment, timetable: Timetable, now: datetime, reason: Reason, closed: ClosedWindows
) -> Payment:
    """Move a payment to the next window that will take it, whichever it had asked for."""
    unnamed = replace(payment, timing=replace(payment.timing, window=None, time=None))
    return rewarehoused(unnamed, timetable, now, reason, closed)


def redated(payment: Payment, timetable: Timetable, now: datetime) -> Payment:
    """Date a payment again, by a calendar or hours that have changed since it was dated."""
    again = dated(payment, timetable)
    if not is_retimed(payment, again):
        return replace(payment, calendar_version=again.calendar_version)
    again = dated(payment, timetable, not_before=max(now, payment.timing.not_before))
    return replace(again, reason=payment.reason or Reason.CALENDAR_CHANGED)


def after_prenote(
    payment: Payment,
    method: PaymentMethod,
    timetable: Timetable,
    now: datetime,
    closed: ClosedWindows,
) -> Payment | None:
    """Return a debit made to wait for its prenote, or None if the payment need not wait."""
    if payment.direction is Direction.CREDIT or payment.goes_back or method.debits_from is None:
        return None
    first = timetable.kickoff_at(payment.rail, method.debits_from)
    if max(now, payment.release_at) >= first:
        return None
    return rewarehoused(payment, timetable, first, Reason.PRENOTE, closed)


def is_retimed(was: Payment, now: Payment) -> bool:
    """Whether a payment's dates, its release time or its window have changed."""
    return has_moved(was, now) or (was.release_at, was.window_name) != (
        now.release_at,
        now.window_name,
    )


def has_moved(was: Payment, now: Payment) -> bool:
    """Whether a payment's value date, or the date of its window, has changed."""
    return (was.value_date, was.window_date) != (now.value_date, now.window_date)


def with_amended(payment: Payment, *names: str) -> tuple[str, ...]:
    """Return the names of the payment's amended fields, with these added."""
    return tuple(sorted({*payment.amended, *names}))


def waiting_for(payment: Payment, now: datetime, awaits_approval: bool = False) -> str | None:
    """Return the word that says what a payment is waiting for, or None if it is not waiting."""
    if payment.state is State.PARKED:
        return "operator"
    if payment.state is not State.WAREHOUSED:
        return None
    if word := _WORDS_FOR_WAITS.get(
        Reason.AWAITING_APPROVAL if awaits_approval else payment.reason
    ):
        return word
    if payment.release_at <= now:
        return "release"
    if payment.awaiting_funds:
        return "balance" if payment.reason is Reason.AWAITING_BALANCE else "funds"
    if payment.reason in _NAMED_WAITS:
        return payment.reason
    if payment.release_at == payment.release_after:
        return "release_after"
    for_window = payment.window_name and (payment.timing.window or payment.timing.time is None)
    return "window" if for_window else "value_date"


def warnings(payment: Payment, timetable: Timetable, now: datetime) -> list[str]:
    """Return what a waiting payment's user might not expect about when it will go."""
    if payment.state is not State.WAREHOUSED or payment.is_out_of_line:
        return []
    if payment.captured_zone not in zone_names():
        return [f"Its time zone, {payment.captured_zone}, is no longer known, so it may be parked."]
    gets = f"value date {payment.value_date}"
    if payment.window_date:
        gets = f"the {payment.window_name} window on {payment.window_date}, for {gets}"
    wanted = timetable.wanted_date(payment.rail, payment.timing)
    if payment.value_date != wanted or payment.reason is Reason.PRENOTE:
        prenote = payment.reason is Reason.PRENOTE
        why = "It must wait for the prenote" if prenote else f"Value date {wanted} cannot be met"
        return [f"{why}. This gets {gets}."]
    if payment.window_date is None or payment.release_at > now + _SOON:
        return []
    for window in timetable.near_cutoff(now):
        same_kind = payment.rail is not Rail.ACH or window.same_day == payment.timing.same_day
        asked = LocalTime(payment.timing.time or time(0), payment.captured_zone).on(
            payment.window_date
        )
        in_reach = payment.timing.window in (None, window.name) and (
            payment.timing.time is None or asked < window.hard_cutoff
        )
        if window.rail is payment.rail and same_kind and in_reach:
            cutoff = f"{window.soft_cutoff:%Y-%m-%dT%H:%M:%SZ}"
            return [f"The {window.name} window's soft cutoff is {cutoff}. This gets {gets}."]
    return []
