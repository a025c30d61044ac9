"""Rules for second legs, which pass on what a first leg settled once its return period ends."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from uuid import UUID

from actors.rules import returns
from actors.rules.conditions.triggered import triggered_payment
from actors.rules.conditions.triggers import has_begun
from storage.model import identity
from storage.model.payments import Direction, Original, Payment, State
from storage.model.reasons import Reason
from storage.model.schedules import Schedule
from timers.rails import Rail
from timers.timetable import Timetable


def clears_at(first: Payment, timetable: Timetable) -> datetime | None:
    """Return when a settled leg's return period is over, if it has one."""
    if first.rail is not Rail.ACH or first.direction is not Direction.DEBIT:
        return None
    assert first.settlement_date
    return returns.period_ends(first.settlement_date, timetable)


def chain_to(last: Payment, known: Mapping[UUID, Payment]) -> list[Payment]:
    """Return the payment and the legs before it, nearest first."""
    chain = [last]
    while (first_id := chain[-1].first_leg_id) and first_id in known:
        chain.append(known[first_id])
    return chain


def is_paid(chain: Sequence[Payment]) -> bool:
    return all(leg.state is State.SETTLED for leg in chain)


def is_backed(chain: Sequence[Payment], left: Mapping[UUID, Original]) -> bool:
    """Whether each leg before the nearest has settled, and still has what the next passes on."""
    return is_paid(chain[1:]) and all(
        left[first.id].remaining_cents >= later.amount_cents for later, first in pairwise(chain)
    )


def chain_clears_at(chain: Sequence[Payment], timetable: Timetable) -> datetime | None:
    """Return when the last return period in the chain is over, if it has any.

    A leg that came back and was paid again has a new return period, after the later legs'.
    """
    settled = (leg for leg in chain if leg.state is State.SETTLED)
    return max(filter(None, (clears_at(leg, timetable) for leg in settled)), default=None)


def second_leg(
    schedule: Schedule, chain: Sequence[Payment], timetable: Timetable, now: datetime
) -> Payment:
    """Return the leg that follows the nearest payment of this chain."""
    first = chain[0]
    cents = (
        first.amount_cents if schedule.varies else min(first.amount_cents, schedule.amount_cents)
    )
    leg_id, wait = identity.second_leg(first.id), chain_clears_at(chain, timetable)
    leg = triggered_payment(
        schedule, leg_id, f"leg:{first.id}", cents, timetable, now, not_before=wait
    )
    reason = Reason.RETURN_PERIOD if wait and wait > now else None
    return replace(leg, first_leg_id=first.id, reason=reason)


def is_unbacked(leg: Payment, first: Payment | None) -> bool:
    """Whether this is a second leg whose first leg is not settled for at least its amount."""
    if leg.first_leg_id is None:
        return False
    return (
        first is None or first.state is not State.SETTLED or first.amount_cents < leg.amount_cents
    )


def why_stranded(leg: Payment | None, lapsed: Schedule | None, now: datetime) -> str | None:
    """Say why no credit passes on a payment that has just settled, if one was meant to.

    `lapsed` is a schedule of credits that was to follow the payment, and no longer does.
    """
    if leg and leg.direction is Direction.CREDIT:
        if leg.state is not State.CANCELLED:
            return None
        return f"its second leg, payment {leg.id}, was cancelled ({leg.reason})"
    if lapsed is None or not has_begun(lapsed, now):
        return None
    fault = "follows a closed schedule of the same name" if lapsed.is_open else "is closed"
    return f"schedule {lapsed.id}, which was to make its second leg, {fault}"


def can_be_taken_over(leg: Payment, schedule: Schedule) -> bool:
    """Whether only its schedule's closing stopped the leg, and `schedule` pays in its direction."""
    was_closed = leg.state is State.CANCELLED and leg.reason is Reason.SCHEDULE_CLOSED
    return was_closed and not leg.dismissed and leg.direction is schedule.direction


def in_place_of(was: Payment, leg: Payment) -> Payment:
    """Give the new schedule's leg the old one's attempts, and any amount that was fixed."""
    leg = replace(leg, attempt_count=was.attempt_count, version=was.version)
    is_lowered = "amount_cents" in was.amended and was.amount_cents < leg.amount_cents
    if was.attempt_count or is_lowered:
        kept = {"amount_cents"}.intersection(was.amended)
        return replace(
            leg, amount_cents=was.amount_cents, line_items=was.line_items, amended=tuple(kept)
        )
    return leg
