"""What a balance or a deposit asks a schedule to pay. Bills are in `bills`, and legs in `legs`."""

from dataclasses import replace
from datetime import datetime, timedelta
from uuid import UUID

from actors.rules.agenda import Agenda, cancelled
from storage import identity
from storage.conditions import OnDeposit, OnLowBalance
from storage.events import BalanceEvent, DepositEvent
from storage.records import IN_FLIGHT, Reason, Schedule, State
from timers.local import local_date

# Like a payment that is too late, older news starts nothing.
STALE_AFTER = timedelta(days=3)


def has_begun(schedule: Schedule, at: datetime) -> bool:
    return local_date(at, schedule.time_zone) >= schedule.series.start


def payment_id(schedule: Schedule, event: BalanceEvent | DepositEvent) -> UUID:
    """A top-up is known by its day, whichever of that day's reports asks for it."""
    if isinstance(event, DepositEvent):
        return identity.triggered_payment(schedule.id, f"deposit:{event.id}")
    return identity.scheduled_payment(
        schedule.id, local_date(event.occurred_at, schedule.time_zone)
    )


def top_up_cents(agenda: Agenda, event: BalanceEvent, now: datetime) -> int:
    """It fires once for each fall: only a balance at or above the threshold arms it again."""
    schedule, trigger = agenda.schedule, agenda.schedule.trigger
    assert isinstance(trigger, OnLowBalance)
    if event.balance_cents >= trigger.below_cents:
        agenda.set(replace(schedule, disarmed=False))
        for stuck in agenda.waiting():
            if stuck.attempt_count or stuck.state is State.PARKED:
                agenda.put(cancelled(stuck, Reason.NOTHING_OWED))
        return 0
    today = local_date(now, schedule.time_zone)
    too_soon = schedule.fired_on and (today - schedule.fired_on).days < trigger.at_most_every_days
    under_way = any(p.state in {State.WAREHOUSED, *IN_FLIGHT} for p in agenda.payments.values())
    resting = schedule.is_paused_on(today) or not has_begun(schedule, now)
    if schedule.disarmed or too_soon or under_way or resting:
        return 0
    agenda.set(replace(schedule, disarmed=True, fired_on=today))
    if trigger.top_up_to_cents is None:
        return schedule.amount_cents
    return trigger.top_up_to_cents - event.balance_cents


def share_cents(schedule: Schedule, event: DepositEvent) -> int:
    """A share is rounded down. Money that Duly itself moved fires nothing, so nothing circles."""
    trigger = schedule.trigger
    assert isinstance(trigger, OnDeposit)
    if event.payment_id or event.amount_cents <= trigger.over_cents:
        return 0
    if not has_begun(schedule, event.occurred_at):
        return 0
    if trigger.percent is None:
        return schedule.amount_cents
    return event.amount_cents * round(trigger.percent * 100) // 10_000
