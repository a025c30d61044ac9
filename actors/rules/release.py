"""May this payment be released? Judged on the facts as they are at the moment of the claim."""

from dataclasses import replace
from datetime import datetime, timedelta

from actors.rules.agenda import cancelled
from storage.records import (
    MethodStatus,
    Payment,
    Reason,
    Schedule,
    ScheduleStatus,
    State,
    UserStatus,
)
from storage.warehouse import Circumstances
from timers.local import local_date
from timers.rails import business_date, next_roll

LATEST = timedelta(days=3)


def judge(
    payment: Payment,
    schedule: Schedule | None,
    circumstances: Circumstances,
    spent_today_cents: int,
    now: datetime,
) -> Payment:
    """The due payment as it is to become: released, cancelled, parked, or waiting for longer."""
    if schedule and schedule.status is ScheduleStatus.CLOSED:
        return cancelled(payment, Reason.SCHEDULE_CLOSED)
    if schedule and schedule.is_paused_on(payment.value_date):
        return cancelled(payment, Reason.SKIPPED)
    if reason := objection(payment, circumstances, now):
        return parked(payment, reason)
    limit_cents = circumstances.daily_limit_cents
    if limit_cents is not None and payment.amount_cents > limit_cents:
        return parked(payment, Reason.OVER_DAILY_LIMIT)
    if limit_cents is not None and spent_today_cents + payment.amount_cents > limit_cents:
        return rewarehoused(payment, next_roll(payment.rail, now), Reason.DAILY_LIMIT)
    return released(payment, now)


def objection(payment: Payment, circumstances: Circumstances, now: datetime) -> Reason | None:
    """What stops a payment for as long as no money can have moved, also after its claim."""
    if is_too_late(payment, now):
        return Reason.TOO_LATE
    if circumstances.user_status is UserStatus.FROZEN:
        return Reason.USER_FROZEN
    if circumstances.user_status is UserStatus.CLOSED:
        return Reason.USER_CLOSED
    if circumstances.method_status is not MethodStatus.ACTIVE:
        return Reason.METHOD_DELETED
    return None


def is_too_late(payment: Payment, now: datetime) -> bool:
    return now - payment.release_at > LATEST


def released(payment: Payment, now: datetime, reason: Reason | None = None) -> Payment:
    return replace(
        payment,
        state=State.RELEASED,
        reason=reason,
        business_date=business_date(payment.rail, now),
        attempt_count=payment.attempt_count + 1,
    )


def parked(payment: Payment, reason: Reason) -> Payment:
    return replace(payment, state=State.PARKED, reason=reason)


def rewarehoused(payment: Payment, release_at: datetime, reason: Reason) -> Payment:
    """A deliberate wait, a retry or an operator's release. Lateness runs afresh from it."""
    return replace(
        payment,
        state=State.WAREHOUSED,
        reason=reason,
        release_at=release_at,
        value_date=max(payment.value_date, local_date(release_at, payment.captured_zone)),
        business_date=None,
        amended=with_amended(payment, "value_date"),
    )


def with_amended(payment: Payment, *names: str) -> tuple[str, ...]:
    return tuple(sorted({*payment.amended, *names}))
