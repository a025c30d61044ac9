"""What a pause does to a schedule's payments.

A pause goes by due dates, whichever day a rail releases them on. A date that comes during the pause
is skipped, since whoever paused the schedule named that period. What was owed before the pause
began was not named, so it is parked, and its payer is told.
"""

from dataclasses import replace
from datetime import datetime

from actors.rules.timing.dating import dated, parked
from storage.model.payments import Payment, State
from storage.model.reasons import Reason
from storage.model.schedules import Schedule
from timers.local import local_date
from timers.timetable import Timetable


def due_at(payment: Payment, schedule: Schedule) -> datetime:
    """Return when a payment falls due: on its date, or when a trigger with no date fired."""
    on_its_date = schedule.at.on(payment.timing.target)
    if payment.cause is None:
        return on_its_date
    has_date = payment.cause.startswith("bill:") or payment.is_moved
    return max(on_its_date, payment.captured_at) if has_date else payment.captured_at


def skips(payment: Payment, schedule: Schedule) -> bool:
    """Whether the payment falls due in the pause, as the pause now stands."""
    if not schedule.paused or payment.outlasts_a_pause:
        return False
    due = due_at(payment, schedule)
    has_begun = schedule.paused_at is None or schedule.paused_at <= due
    return has_begun and schedule.is_paused_on(local_date(due, schedule.time_zone))


def has_passed(payment: Payment, schedule: Schedule, now: datetime) -> bool:
    """Whether the payment has already fallen due in the pause."""
    return skips(payment, schedule) and due_at(payment, schedule) <= now


def applied(payment: Payment, schedule: Schedule, now: datetime) -> Payment | None:
    """Return what a pause makes of a payment at its release, or None if no pause bears on it."""
    if not schedule.paused:
        return None
    due = due_at(payment, schedule)
    if has_passed(payment, schedule, now):
        return replace(payment, state=State.CANCELLED, reason=Reason.SKIPPED)
    if skips(payment, schedule):
        # ACH is released ahead of its due date, and the schedule may yet be resumed before that.
        waiting = replace(payment, reason=Reason.PAUSED, release_at=due, awaiting_funds=False)
        return replace(waiting, window_date=None, window_name=None)
    in_force = schedule.is_paused_on(local_date(max(due, now), schedule.time_zone))
    return parked(payment, Reason.SCHEDULE_PAUSED) if in_force else None


def marked(payment: Payment, schedule: Schedule, timetable: Timetable, now: datetime) -> Payment:
    """Give a warehoused payment the reason `paused` for just as long as a pause will skip it."""
    if payment.state is not State.WAREHOUSED:
        return payment
    if skips(payment, schedule):
        return replace(payment, reason=Reason.PAUSED)
    if payment.reason is not Reason.PAUSED:
        return payment
    payment = replace(payment, reason=None)
    if payment.rail.has_windows and (payment.window_date is None or payment.release_at < now):
        return dated(payment, timetable, not_before=max(now, payment.timing.not_before))
    return payment
