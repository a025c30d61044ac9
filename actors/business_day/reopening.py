"""Bringing back to a window the payments that went to later ones while it was closed."""

from dataclasses import dataclass, replace

import structlog

from actors.commands.reference_data import ReferenceCache
from actors.rules.notices import notices_for
from actors.rules.timing.dating import dated
from actors.rules.timing.open_windows import WindowStates
from actors.runtime.bad_rows import Keys, skipping_bad_rows
from storage.model.operator.rails import RailSession
from storage.model.payments import State
from storage.model.reasons import Reason
from storage.model.writes import Writes
from storage.postgres.database import Database
from storage.tables.payments import payments, warehouse
from storage.tables.payments.writes import flush
from storage.tables.rails import rail_days
from timers.calendars import LAST_DATE
from timers.rails import Rail

log = structlog.get_logger()

_DATES_AHEAD = 2  # the next business date, and the one after in case that was closed too


async def refill(
    database: Database, reference_cache: ReferenceCache, rail: Rail, actor: str
) -> bool:
    """Refill each of the rail's reopened windows, and return whether that is finished.

    It is safe to repeat. It raises nothing, since a payment that it misses still goes in a later
    window, while the rail's job has dates to open and close.
    """
    try:
        async with database.connection() as conn:
            reopened = [each for each in await rail_days.running(conn, rail) if each.reopened]
        done = [
            await _Refill(database, reference_cache, actor, window).run() for window in reopened
        ]
    except Exception:
        log.exception("a reopened window has not got its payments back yet", rail=rail)
        return False
    return all(done)


@dataclass(slots=True)
class _Refill:
    database: Database
    reference_cache: ReferenceCache
    actor: str
    window: RailSession
    is_whole: bool = True  # no payment has been passed over because of a lock

    async def run(self) -> bool:
        window, day = self.window, self.window.business_date
        async with self.database.transaction(self.actor) as tx:
            calendar = (await self.reference_cache.of(tx)).timetable.calendar(window.rail)
        is_next_day = window.rail is Rail.ACH and not window.same_day
        # A payment that is due on a closed day may be paid on the business day before it.
        due_before = calendar.shift(day, 2 if is_next_day else 1)
        through = calendar.shift(day, _DATES_AHEAD)
        async for page in rail_days.moved_from(self.database, window, through, due_before):
            await skipping_bad_rows(self._bring_back, page, "refill")
        if self.is_whole:
            async with self.database.connection() as conn:
                await rail_days.mark_refilled(conn, window)
        return self.is_whole

    async def _bring_back(self, page: Keys) -> None:
        window = self.window
        async with self.database.transaction(self.actor) as tx:
            timetable, writes = (await self.reference_cache.of(tx)).timetable, Writes()
            sessions = await rail_days.sessions(tx, window.rail, window.business_date, LAST_DATE)
            window_states, ours = (
                WindowStates(sessions, tx.now),
                (window.business_date, window.name),
            )
            moving = {
                was.id: (was, again)
                for was in (await payments.several(tx, page)).values()
                if was.state is State.WAREHOUSED and was.rail is window.rail and was.window_date
                if ((again := dated(was, timetable, window_states)).window_date, again.window_name)
                == ours
            }
            locked, _ = await warehouse.lock_unchanged(tx, [was for was, _ in moving.values()])
            for was, again in map(moving.__getitem__, locked):
                reason = None if was.reason is Reason.MISSED_WINDOW else was.reason
                writes.payments[was.id] = replace(again, reason=reason)
                writes.notices += notices_for(again, was)
            await flush(tx, writes)
        self.is_whole &= len(locked) == len(moving)
