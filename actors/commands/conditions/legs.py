"""Making each later leg in the commit that settles the one before, and stopping it on a return.

A leg goes only while every leg before it stands settled, and has not lost the money to a refund, a
reversal or a dispute. A return locks the later legs in order, so
a leg that settles at the same moment either sees the return, or has its next leg parked by it.

Where a first leg has settled and its credit is cancelled or never made, the operator holds
someone's money. That is a break, until a new schedule takes the leg over or the first comes back.
"""

from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import replace
from datetime import timedelta
from uuid import UUID

from actors.rules.conditions import legs
from actors.rules.conditions.triggered import with_cap_applied
from actors.rules.conditions.triggers import has_begun
from actors.rules.notices import notice, notices_for
from actors.rules.schedules.plan import SchedulePlan
from actors.rules.timing.dating import parked, rewarehoused
from storage.model import identity
from storage.model.conditions import OnSettlement, watch_key, watched_by
from storage.model.notices import NoticeKind
from storage.model.payments import IN_FLIGHT, Payment, State
from storage.model.reasons import Reason
from storage.model.schedules import Schedule, ScheduleStatus
from storage.model.writes import Writes
from storage.postgres.database import Transaction
from storage.tables.conditions import stranded_legs
from storage.tables.operations import breaks
from storage.tables.operations.breaks import Break, BreakKind
from storage.tables.payments import originals, payments, schedules
from storage.tables.payments.writes import flush
from storage.tables.rails import ach_entries
from timers.timetable import Timetable

_TAKEN_OVER_WITHIN = timedelta(days=90)  # of the legs that have no break
_MOST_TAKEN_OVER = 100


async def follow(tx: Transaction, timetable: Timetable, settled: Sequence[Payment]) -> None:
    """Make or revive the next leg of each settled payment, and report any that is stranded."""
    writes = Writes()
    plans = {
        (schedule.user_id, watched_by(schedule.trigger)): SchedulePlan(schedule, timetable, writes)
        for schedule in await schedules.lock_watching(tx, {_watched_as(p) for p in settled})
        if schedule.trigger
    }
    lapsed = await stranded_legs.lapsed_followers(tx, settled)
    firsts = [
        p for p in settled if _watched_as(p) in plans or p.id in lapsed or p.attempt_count > 1
    ]
    made, earlier = await _legs_of(tx, firsts), await _earlier_legs(tx, firsts)
    for first in firsts:
        chain = legs.chain_to(first, earlier)
        if leg := made.get(identity.second_leg(first.id)):
            await _revive(tx, timetable, chain)
        elif plan := plans.get(_watched_as(first)):
            _begin(plan, chain, tx)
            leg = plan.payments.get(identity.second_leg(first.id))
        if cause := legs.why_stranded(leg, lapsed.get(first.id), tx.now):
            await stranded_legs.report(tx, first, cause)
    await flush(tx, writes)


async def take_over(tx: Transaction, plan: SchedulePlan) -> bool:
    """Park on a new schedule the legs that closed ones left unpaid, and say if there were any.

    They are parked and not paid, since the money may have been passed on in another way.
    """
    schedule = plan.schedule
    assert isinstance(schedule.trigger, OnSettlement)
    firsts = await _lock_owed(tx, schedule)
    made, earlier, taken = await _legs_of(tx, firsts), await _earlier_legs(tx, firsts), []
    for first in firsts:
        leg = legs.second_leg(schedule, legs.chain_to(first, earlier), plan.timetable, tx.now)
        if (was := made.get(leg.id)) is None:
            plan.add(leg)
        elif legs.can_be_taken_over(was, schedule):
            await stranded_legs.move(tx, was, schedule.id)
            leg = legs.in_place_of(was, leg)
        else:
            continue
        plan.put(leg := parked(leg, Reason.SCHEDULE_REPLACED))
        plan.writes.notices += notices_for(leg)
        taken.append(first)
    if taken and schedule.trigger.payment_id:
        plan.set(replace(schedule, status=ScheduleStatus.FINISHED))
    await flush(tx, plan.writes)
    await stranded_legs.resolve(tx, taken, f"Its second leg is parked on schedule {schedule.id}.")
    return bool(taken)


async def would_take_over(tx: Transaction, schedule: Schedule, leg: Payment) -> bool:
    """Say whether this new schedule, which follows one payment, would be given its leg."""
    return legs.can_be_taken_over(leg, schedule) and bool(await _lock_owed(tx, schedule))


async def stop_later_legs(tx: Transaction, returned: Sequence[Payment]) -> None:
    """Park the later legs that wait. One that has gone is a break, as the operator has paid it."""
    followed = await _legs_of(tx, returned)
    for first in (p for p in returned if identity.second_leg(p.id) in followed):
        await _stop_after(tx, first)
    await stranded_legs.resolve(tx, returned, "The first leg came back, so its money is not held.")


async def review(tx: Transaction, timetable: Timetable, firsts: Sequence[Payment]) -> None:
    """Stop or revive the later legs of locked payments, by how much of each is now left."""
    followed = await _legs_of(tx, firsts)
    for first in firsts:
        if (leg := followed.get(identity.second_leg(first.id))) is None:
            continue
        left = await originals.several(tx, [(p.user_id, p.id) for p in (first, leg)])
        has_gone = leg.state in (State.ACKNOWLEDGED, State.SETTLED)
        passed_cents = left[leg.id].remaining_cents if has_gone else leg.amount_cents
        if left[first.id].remaining_cents < passed_cents:
            await _stop_after(tx, first)
        else:
            await _revive(tx, timetable, legs.chain_to(first, await _earlier_legs(tx, [first])))


async def lock_first_legs(tx: Transaction, due: Collection[Payment]) -> dict[UUID, Payment]:
    """Return by id the legs before these payments, except any that no longer backs its next.

    The caller's locks on the payments cover these: whatever takes a leg's money back waits for
    them before it commits.
    """
    earlier = await _earlier_legs(tx, due)
    left = await originals.several(tx, [(leg.user_id, leg.id) for leg in earlier.values()])
    chains = (legs.chain_to(payment, earlier) for payment in due)
    return {chain[1].id: chain[1] for chain in chains if chain[1:] and legs.is_backed(chain, left)}


async def _stop_after(tx: Transaction, first: Payment) -> None:
    async for leg in _lock_later_legs(tx, first):
        if leg.state is State.WAREHOUSED:
            leg = parked(leg, Reason.FIRST_LEG_RETURNED)
            await flush(tx, Writes(payments={leg.id: leg}, notices=notices_for(leg)))
        elif leg.business_date and leg.state in {*IN_FLIGHT, State.SETTLED}:
            detail = f"The money of payment {first.id} went back after this, a later leg, had gone."
            about = (str(leg.id), detail, leg.amount_cents, leg.user_id, leg.id)
            unbacked = Break(BreakKind.UNBACKED_LEG, leg.rail, leg.business_date, *about)
            await breaks.add_breaks(tx, [unbacked])


async def _lock_owed(tx: Transaction, schedule: Schedule) -> list[Payment]:
    since = tx.now.date() - _TAKEN_OVER_WITHIN
    return await stranded_legs.lock_owed(tx, schedule, since, _MOST_TAKEN_OVER)


async def _earlier_legs(tx: Transaction, later: Collection[Payment]) -> dict[UUID, Payment]:
    found: dict[UUID, Payment] = {}
    while keys := {(p.user_id, p.first_leg_id) for p in later if p.first_leg_id}:
        found |= (step := await payments.several(tx, keys))
        later = step.values()
    return found


async def _lock_later_legs(tx: Transaction, first: Payment) -> AsyncIterator[Payment]:
    """Yield the later legs in order, each locked after its schedule.

    Each is also taken back from any Nacha file that has not yet been made.
    """
    user_id, leg_id = first.user_id, identity.second_leg(first.id)
    while leg := await payments.get(tx, user_id, leg_id):
        if leg.schedule_id:
            await schedules.get(tx, user_id, leg.schedule_id, lock=True)
        await ach_entries.withdraw(tx, user_id, [leg_id])
        yield await payments.get(tx, user_id, leg_id, lock=True) or leg
        leg_id = identity.second_leg(leg_id)


async def _legs_of(tx: Transaction, firsts: Sequence[Payment]) -> dict[UUID, Payment]:
    return await payments.several(tx, [(p.user_id, identity.second_leg(p.id)) for p in firsts])


def _watched_as(first: Payment) -> tuple[str, str]:
    return first.user_id, watch_key(OnSettlement, first.schedule_id or first.id)


def _begin(plan: SchedulePlan, chain: Sequence[Payment], tx: Transaction) -> None:
    """Add to the plan the leg that follows the chain's nearest payment, with any notice."""
    schedule, writes = plan.schedule, plan.writes
    assert isinstance(schedule.trigger, OnSettlement)
    if schedule.trigger.payment_id:
        plan.set(replace(schedule, status=ScheduleStatus.FINISHED))
    elif not has_begun(schedule, tx.now):
        return
    leg = plan.add(legs.second_leg(schedule, chain, plan.timetable, tx.now))
    if not legs.is_paid(chain):
        plan.put(unbacked := parked(leg, Reason.FIRST_LEG_RETURNED))
        writes.notices += notices_for(unbacked)
    elif (held := with_cap_applied(leg, schedule, plan.timetable, tx.now)) != leg:
        plan.put(held)
        writes.notices += notices_for(held, max_amount_cents=schedule.amount_cents)
    elif not schedule.varies and leg.amount_cents != schedule.amount_cents:
        less = notice(
            leg, NoticeKind.AMOUNT_CHANGED, "", previous_amount_cents=schedule.amount_cents
        )
        writes.notices.append(less)


async def _revive(tx: Transaction, timetable: Timetable, chain: list[Payment]) -> None:
    """Put later legs back in line, now that the payment before them has its money again."""
    async for was in _lock_later_legs(tx, chain[0]):
        is_unbacked = was.state is State.PARKED and was.reason is Reason.FIRST_LEG_RETURNED
        if is_unbacked and legs.is_paid(chain) and not was.dismissed:
            clears_at = max(legs.chain_clears_at(chain, timetable) or tx.now, tx.now)
            leg = rewarehoused(was, timetable, clears_at, Reason.RETURN_PERIOD)
            await flush(tx, Writes(payments={leg.id: leg}, notices=notices_for(leg, was)))
        chain = [was, *chain]
