"""Undoing what an earlier end did to a schedule, so that a mistyped end loses no payment.

A payment with amendments of its own is cancelled when its schedule ends before it. Each later edit
of the dates is worked out as if that payment were still warehoused. If the series now reaches it,
it is reinstated, and otherwise it stays as it was.
"""

from dataclasses import replace
from datetime import datetime

from actors.rules import retries
from actors.rules.schedules import pauses
from actors.rules.schedules.plan import SchedulePlan, amended_like, planned_payment
from actors.rules.timing.dating import dated
from storage.model.payments import Payment
from storage.model.schedules import Schedule, ScheduleStatus
from timers.calendars import ONE_DAY
from timers.local import local_date


def is_cancelled_by_the_end(payment: Payment, schedule: Schedule) -> bool:
    """Whether the schedule's `count` or `until` is all that keeps a payment cancelled."""
    return payment.may_be_reinstated and retries.is_past_the_end(payment, schedule)


def to_reconsider(plan: SchedulePlan, now: datetime) -> list[Payment]:
    """Return what the end has cancelled, apart from payments whose dates have all passed."""
    today = local_date(now, plan.schedule.time_zone)
    return [
        payment
        for payment in plan.payments.values()
        if is_cancelled_by_the_end(payment, plan.schedule)
        and (payment.due_date >= today or _is_in_time(payment, now))
    ]


def reinstated(was: Payment, plan: SchedulePlan, now: datetime) -> Payment:
    """Return a cancelled payment warehoused, with its amendments and its schedule's other terms.

    If the day that it was moved to has passed, it goes back to its due date.
    """
    schedule, timetable = plan.schedule, plan.timetable
    payment = amended_like(planned_payment(schedule, was.due_date, timetable), was, timetable)
    if was.is_moved and _is_in_time(was, now):
        timing = replace(payment.timing, target=was.timing.target)
        payment = replace(payment, timing=timing, amended=was.amended)
        if schedule.total_cents:  # under which a moved payment never grows
            payment = replace(payment, amount_cents=min(payment.amount_cents, was.amount_cents))
    if was.line_items and was.amount_cents == payment.amount_cents:
        payment = replace(payment, line_items=was.line_items)
    payment = dated(payment, timetable, not_before=max(now, was.timing.not_before))
    return pauses.marked(payment, schedule, timetable, now)


def make_head_again(plan: SchedulePlan, payment: Payment, now: datetime) -> None:
    """Open a finished schedule at a reinstated payment, if that has the next of its dates."""
    schedule = plan.schedule
    first = max(local_date(now, schedule.time_zone), schedule.next_due - ONE_DAY)
    if not schedule.is_open and payment.due_date >= first:
        plan.set(replace(schedule, next_due=payment.due_date, status=ScheduleStatus.ACTIVE))


def _is_in_time(payment: Payment, now: datetime) -> bool:
    return payment.value_date >= local_date(now, payment.captured_zone) or payment.release_at >= now
