"""Undoing what an earlier end did to a schedule, so that a mistyped end loses no payment.

A payment with amendments of its own is cancelled when its schedule ends before it. Before the dates
are next edited it is reinstated, and that edit cancels it again unless the series now reaches it.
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


def reinstated(was: Payment, plan: SchedulePlan, now: datetime) -> Payment:
    """Return a cancelled payment warehoused, with its amendments and its schedule's other terms."""
    schedule, timetable = plan.schedule, plan.timetable
    payment = amended_like(planned_payment(schedule, was.due_date, timetable), was, timetable)
    payment = dated(
        replace(payment, amended=was.amended),
        timetable,
        target=was.timing.target,
        not_before=max(now, was.timing.not_before),
    )
    return pauses.marked(payment, schedule, timetable, now)


def reinstate(plan: SchedulePlan, now: datetime) -> list[Payment]:
    """Reinstate and return what the end has cancelled, unless its day has passed."""
    schedule = plan.schedule
    today = local_date(now, schedule.time_zone)
    payments = [
        reinstated(was, plan, now)
        for was in plan.payments.values()
        if is_cancelled_by_the_end(was, schedule)
        and (was.value_date >= today or was.release_at >= now)
    ]
    for payment in payments:
        plan.count_again(payment)
        is_next = payment.due_date >= max(today, schedule.next_due - ONE_DAY)
        if is_next and not plan.schedule.is_open:  # it was the head
            status = ScheduleStatus.ACTIVE
            plan.set(replace(plan.schedule, next_due=payment.due_date, status=status))
    return payments
