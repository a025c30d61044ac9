"""Changing a rail's closures or hours, and re-dating its waiting payments but not released ones.

The change is committed first and the payments follow in small pages, so that no claim waits on it.
A payment that is missed, because it was locked or being made just then, is re-dated at the rail's
next kick-off or at its own claim.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from functools import partial
from uuid import UUID
from zoneinfo import ZoneInfoNotFoundError

from actors.business_day import sessions
from actors.commands import upcoming
from actors.commands.reference_data import ReferenceCache
from actors.rules.notices import notices_for
from actors.rules.refusals import Conflict, Invalid
from actors.rules.timing.dating import dated, redated
from actors.runtime.bad_rows import Keys, skipping_bad_rows
from storage.model.payments import Payment
from storage.model.reasons import Reason
from storage.model.writes import Writes
from storage.postgres.database import Database, Transaction
from storage.tables.installation import jobs
from storage.tables.payments import warehouse
from storage.tables.payments.writes import flush
from storage.tables.rails import calendars, rail_days
from timers.calendars import FIRST_DATE, LAST_DATE, Calendar
from timers.local import local_date
from timers.rails import RAIL_ZONE, USUAL_HOURS, Rail
from timers.timetable import Timetable

_PAGE = 128
_LISTED = 1000
_REACH = timedelta(days=14)  # no closure moves a payment whose window is further from it


@dataclass(frozen=True, slots=True)
class CalendarChange:
    """An operator's request to close a rail on one date, or to open it again."""

    rail: Rail
    day: date
    closed: bool
    reason: str


@dataclass(frozen=True, slots=True)
class Moved:
    """A payment that a calendar change re-dates, with its dates before and after."""

    id: UUID
    user_id: str
    amount_cents: int
    previous_value_date: date
    value_date: date
    previous_release_at: datetime
    release_at: datetime


@dataclass(slots=True)
class Effect:
    """The calendar's new version, and the payments to which the change gives another value date."""

    version: int
    count: int = 0
    amount_cents: int = 0
    payments: list[Moved] = field(default_factory=list)  # the first thousand
    # Those that have already gone to the bank for a day that is closed, and that Duly cannot move.
    gone_count: int = 0
    gone_cents: int = 0

    def add(self, was: Payment, now: Payment) -> None:
        if was.value_date != now.value_date and was.reason is not Reason.PAUSED:
            self.count += 1
            self.amount_cents += now.amount_cents
            dates = (was.value_date, now.value_date, was.release_at, now.release_at)
            self.payments += [Moved(now.id, now.user_id, now.amount_cents, *dates)][
                : _LISTED - len(self.payments)
            ]


async def preview(
    database: Database, reference_cache: ReferenceCache, change: CalendarChange
) -> Effect:
    """Return the payments that a change would re-date, without making it."""
    async with database.transaction("preview") as tx:
        current = (await reference_cache.of(tx)).timetable
    timetable = _changed(current, change, tx.now)
    effect = Effect(timetable.calendar(change.rail).version)
    async for page in _candidates(database, change.rail, change.day, effect.version):
        for payment in page:
            with suppress(ZoneInfoNotFoundError):  # the change itself logs it, and passes over it
                effect.add(payment, redated(payment, timetable, tx.now))
    await _add_others(database, effect, change, current, timetable)
    return effect


async def apply(
    database: Database, reference_cache: ReferenceCache, operator: str, change: CalendarChange
) -> Effect:
    """Commit a change to the calendar, and then re-date the payments that it affects."""
    async with database.transaction(operator) as tx:
        await calendars.lock_for_change(tx)
        current = replace(reference_cache.loaded.timetable, calendars=await calendars.current(tx))
        changed = _changed(current, change, tx.now)
        await calendars.change(tx, change.rail, change.day, change.closed, change.reason)
        if change.closed:
            await _stop_the_day(tx, change)
        await jobs.hurry(tx, [change.rail])
    version = changed.calendar(change.rail).version
    effect = await _propagation(
        database, reference_cache, operator, change.rail, change.day, version
    )
    await _add_others(database, effect, change, current, changed)
    return effect


async def catch_up(database: Database, reference_cache: ReferenceCache, rail: Rail) -> None:
    """Record the hours in this process's settings if they are new, and finish any re-dating."""
    hours = str(reference_cache.loaded.timetable.hours[rail])
    async with database.transaction("settings") as tx:
        versions = await calendars.versions(tx, rail)
        if hours != [str(USUAL_HOURS[rail]), *(v.hours for v in versions if v.hours)][-1]:
            await calendars.lock_for_change(tx)
            await calendars.change_hours(tx, rail, hours)
            versions = await calendars.versions(tx, rail)
    for version in versions[1:]:
        if (version.day or version.at.date()) > tx.now.date() - _REACH:
            await _propagation(
                database, reference_cache, version.actor, rail, version.day, version.version
            )


async def _add_others(
    database: Database, effect: Effect, change: CalendarChange, before: Timetable, after: Timetable
) -> None:
    """Count the schedules' later payments, which have no rows to re-date, and what has gone."""
    span = (change.day - _REACH, change.day + _REACH)
    async with database.connection(long=True) as conn:
        async for payment in upcoming.all_planned(conn, before, *span, change.rail):
            effect.add(payment, dated(payment, after))
        if change.closed:
            effect.gone_count, effect.gone_cents = await calendars.gone_for(
                conn, change.rail, change.day
            )


def _changed(timetable: Timetable, change: CalendarChange, now: datetime) -> Timetable:
    rail, day, calendar = change.rail, change.day, timetable.calendar(change.rail)
    if not rail.has_windows:
        raise Invalid("rail", f"The {rail} rail runs every day, and has no calendar.")
    if day < (today := local_date(now, RAIL_ZONE)):
        raise Invalid("date", f"{day} is in the past. Give {today} or a later date.")
    if day.weekday() > 4:
        raise Invalid("date", f"{day} is a {day:%A}, and weekends are always closed.")
    if calendar.is_open(day) != change.closed:
        raise Conflict(
            "date", f"The {rail} rail is already {'closed' if change.closed else 'open'} on {day}."
        )
    changed = Calendar({*calendar.closures} ^ {day}, calendar.version + 1)
    return replace(timetable, calendars={**timetable.calendars, rail: changed})


async def _stop_the_day(tx: Transaction, change: CalendarChange) -> None:
    """Stop any sessions that have opened on the closed date. Reopening them takes two operators."""
    live = await rail_days.lock_live_sessions(tx, change.rail)
    todays = [session for session in live if session.business_date == change.day]
    await rail_days.save_sessions(tx, [replace(session, stopped=True) for session in todays])
    await sessions.advance_states(tx, change.rail)


async def _propagation(
    database: Database,
    reference_cache: ReferenceCache,
    actor: str,
    rail: Rail,
    day: date | None,
    version: int,
) -> Effect:
    """Re-date the waiting payments that were dated under a calendar older than `version`."""
    effect = Effect(version)

    async def redate(page: Mapping[UUID, Payment], keys: Keys) -> None:
        async with database.transaction(actor) as tx:
            timetable, writes = (await reference_cache.of(tx)).timetable, Writes()
            locked, _ = await warehouse.lock_unchanged(tx, [page[id] for _, id in keys])
            moves = [(was, redated(was, timetable, tx.now)) for was in locked.values()]
            for was, payment in moves:
                writes.payments[was.id] = payment
                writes.notices += notices_for(payment, was)
            await flush(tx, writes)
        for was, payment in moves:
            effect.add(was, payment)

    async for page in _candidates(database, rail, day, version):
        work = partial(redate, {payment.id: payment for payment in page})
        await skipping_bad_rows(work, [(each.user_id, each.id) for each in page], "calendar")
    return effect


async def _candidates(
    database: Database, rail: Rail, day: date | None, version: int
) -> AsyncIterator[list[Payment]]:
    span = (day - _REACH, day + _REACH) if day else (FIRST_DATE, LAST_DATE)
    page: list[Payment] = []
    while True:
        async with database.connection() as conn:
            page = await warehouse.dated_before(
                conn, rail, span, version, page[-1] if page else None, _PAGE
            )
        if not page:
            return
        yield page
