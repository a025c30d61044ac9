"""Making and changing schedules. The caller has locked the user."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import date, timedelta
from typing import Any
from uuid import UUID

from actors.instructions.locks import lock_agenda
from actors.rules import edits, intake
from actors.rules.agenda import Agenda
from actors.rules.refusals import Conflict, Invalid, Missing
from storage import identity, methods, schedules
from storage.changes import Changes
from storage.database import Duplicate, Transaction
from storage.records import User
from timers.local import local_date

# Every edit reads all of a schedule's skipped dates to come, so there cannot be too many.
SKIP_HORIZON = timedelta(days=3 * 366)


def no_such_schedule() -> Missing:
    return Missing("id", "This user has no such schedule. Use an id from GET /v1/schedules.")


async def create(tx: Transaction, user: User, terms: intake.Terms, key: str | None) -> Agenda:
    """With a key the id is derived, so a create that is sent again after a restore meets the
    payments that the first one made."""
    schedule_id = identity.keyed_schedule(user.id, key) if key else identity.new_schedule()
    digest = identity.request_digest(terms)
    if existing := await lock_agenda(tx, user.id, schedule_id):
        if existing.schedule.request_digest != digest:
            raise Invalid("Idempotency-Key", "This key made a different schedule. Use a new key.")
        return existing
    schedule = intake.new_schedule(schedule_id, user, terms, tx.now)
    prior = await schedules.prior(tx, [(user.id, schedule_id, terms.name)])
    method = await methods.get(tx, user.id, terms.payment_method_id)
    intake.check_method(method, local_date(tx.now, schedule.time_zone))
    agenda = Agenda.begin(
        replace(schedule, request_digest=digest), Changes(), prior[schedule_id].taken
    )
    await _write(tx, agenda)
    return agenda


async def edit(
    tx: Transaction, user: User, schedule_id: UUID, changed: Mapping[str, Any]
) -> Agenda:
    async with _changing(tx, user, schedule_id) as agenda:
        old = agenda.schedule
        edits.edit(agenda, changed, tx.now)
        new = agenda.schedule
        if new.payment_method_id != old.payment_method_id or (new.is_open and not old.is_open):
            method = await methods.get(tx, user.id, new.payment_method_id)
            intake.check_method(method, local_date(tx.now, new.time_zone))
    return agenda


async def pause(tx: Transaction, user: User, schedule_id: UUID, until: date | None) -> Agenda:
    async with _changing(tx, user, schedule_id) as agenda:
        edits.pause(agenda, until, tx.now)
    return agenda


async def resume(tx: Transaction, user: User, schedule_id: UUID) -> Agenda:
    async with _changing(tx, user, schedule_id) as agenda:
        edits.resume(agenda, tx.now)
    return agenda


async def skip(tx: Transaction, user: User, schedule_id: UUID, due_date: date) -> Agenda:
    async with _changing(tx, user, schedule_id, since=due_date) as agenda:
        if due_date > max(tx.now.date() + SKIP_HORIZON, agenda.schedule.next_due):
            raise Invalid("due_date", "That is over three years away. Skip it nearer the time.")
        edits.skip(agenda, due_date)
    return agenda


async def close(tx: Transaction, user: User, schedule_id: UUID) -> Agenda:
    async with _changing(tx, user, schedule_id) as agenda:
        edits.close(agenda)
    return agenda


@asynccontextmanager
async def _changing(
    tx: Transaction, user: User, schedule_id: UUID, since: date = date.max
) -> AsyncIterator[Agenda]:
    if (agenda := await lock_agenda(tx, user.id, schedule_id, since)) is None:
        raise no_such_schedule()
    yield agenda
    await _write(tx, agenda)


async def _write(tx: Transaction, agenda: Agenda) -> None:
    try:
        await agenda.changes.write(tx)
    except Duplicate as duplicate:
        if duplicate.index != schedules.OPEN_NAME_INDEX:
            raise
        raise Conflict(
            "name", "This user has an open schedule of that name. Pick another, or close that one."
        ) from None
