"""Making second legs, in the commit that settles their first."""

from collections.abc import Sequence
from dataclasses import replace

from actors.instructions.locks import lock_payment
from actors.rules import legs
from actors.rules.agenda import Agenda
from actors.rules.dating import rewarehoused
from actors.rules.notices import notice, notices_for
from actors.rules.triggered import held_to_cap
from actors.rules.triggers import has_begun
from storage import identity, payments, schedules
from storage.changes import Changes
from storage.conditions import OnSettlement, watch_key, watched_by
from storage.database import Transaction
from storage.notices import Kind
from storage.records import Payment, Reason, ScheduleStatus, State
from timers.timetable import Timetable


async def follow(tx: Transaction, timetable: Timetable, settled: Sequence[Payment]) -> None:
    keys = {(first.user_id, key) for first in settled for key in _watch_keys(first)}
    changes = Changes()
    agendas = {
        (schedule.user_id, watched_by(schedule.trigger)): Agenda(schedule, timetable, changes)
        for schedule in await schedules.lock_watching(tx, keys)
        if schedule.trigger
    }
    again = any(first.attempt_count > 1 for first in settled)
    if not (agendas or again):
        return
    made = await payments.several(tx, [(p.user_id, identity.second_leg(p.id)) for p in settled])
    for first in settled:
        watching = [agendas.get((first.user_id, key)) for key in _watch_keys(first)]
        if leg := made.get(identity.second_leg(first.id)):
            await _revive(tx, timetable, leg)
        elif agenda := next(filter(None, watching), None):
            _begin(agenda, first, tx)
    await changes.write(tx)


def _watch_keys(first: Payment) -> list[str]:
    return [
        watch_key(OnSettlement, subject) for subject in (first.id, first.schedule_id) if subject
    ]


def _begin(agenda: Agenda, first: Payment, tx: Transaction) -> None:
    schedule, changes = agenda.schedule, agenda.changes
    assert isinstance(schedule.trigger, OnSettlement)
    if schedule.trigger.payment_id:
        agenda.set(replace(schedule, status=ScheduleStatus.FINISHED))
    elif not has_begun(schedule, tx.now):
        return
    leg = agenda.add(legs.second_leg(schedule, first, agenda.timetable, tx.now))
    if (held := held_to_cap(leg, schedule, agenda.timetable, tx.now)) != leg:
        agenda.put(held)
        changes.notices += notices_for(held, max_amount_cents=schedule.amount_cents)
    elif not schedule.varies and leg.amount_cents != schedule.amount_cents:
        less = notice(leg, Kind.AMOUNT_CHANGED, "", previous_amount_cents=schedule.amount_cents)
        changes.notices.append(less)


async def _revive(tx: Transaction, timetable: Timetable, leg: Payment) -> None:
    """Its first leg came back, and has now been paid after all. The claim counts the new wait."""
    locked = await lock_payment(tx, timetable, leg.user_id, leg.id)
    if (was := locked.payment) and (was.state, was.reason) == (
        State.PARKED,
        Reason.FIRST_LEG_RETURNED,
    ):
        await locked.become(tx, rewarehoused(was, timetable, tx.now, Reason.RETURN_PERIOD))
