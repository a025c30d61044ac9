"""The steps of kick-off and end of day. Each can be taken again with no harm.

What a step does outside the database, or in many commits, is done first, in `prepare`. What it
stores is done in `commit`, with the record that it has been taken.
"""

from dataclasses import replace
from pathlib import Path

import anyio
import structlog

from actors.business_day import calendar_changes, sessions
from actors.business_day.reconciliation import reconcile
from actors.commands.reference_data import load_list
from actors.pipeline.processor import Dependencies
from actors.rules.refusals import Refusal
from gateway.ofac import BadList, read_folder
from storage.model.operator.rails import RailSession, SessionState
from storage.postgres.database import Transaction
from storage.tables.operations import breaks
from storage.tables.operations.breaks import Break, BreakKind
from storage.tables.rails import debit_counts, rail_days
from storage.tables.rails.rail_days import Day, Step
from timers.rails import Rail
from timers.timetable import Timetable

log = structlog.get_logger()


class DaySteps:
    """Takes the steps of any rail's day."""

    def __init__(self, deps: Dependencies, sanctions_folder: Path | None) -> None:
        self._deps = deps
        self._database = deps.database
        self._sanctions_folder = sanctions_folder

    async def prepare(self, step: Step, day: Day) -> None:
        """Do the part of a step that is outside the database, or takes many commits."""
        if step is Step.ROLL and day.rail.has_windows:
            await calendar_changes.catch_up(self._database, self._deps.reference_cache, day.rail)
        elif step is Step.SANCTIONS and self._sanctions_folder:
            await self._refresh_sanctions(self._sanctions_folder, day)
        elif step is Step.RECONCILE:
            await reconcile(self._deps, day)

    async def commit(
        self, step: Step, tx: Transaction, day: Day, timetable: Timetable
    ) -> Day | None:
        """Return the day as the step leaves it, or None if the step cannot be finished yet."""
        match step:
            case Step.LIMITS:
                limited = [
                    replace(
                        s, limit_cents=timetable.limit_cents(s.rail, s.same_day, s.business_date)
                    )
                    for s in await _sessions(tx, day)
                ]
                await rail_days.save_sessions(tx, limited)
            case Step.OPEN:
                pending = [s for s in await _sessions(tx, day) if s.state is SessionState.PENDING]
                await rail_days.save_sessions(
                    tx, [replace(s, state=SessionState.OPEN) for s in pending]
                )
                return replace(day, opened_at=day.opened_at or tx.now)
            case Step.RELEASE:
                due_by = day.opened_at or tx.now
                if tx.now < day.ends_at and await rail_days.has_warehoused(tx, day, due_by):
                    return None
            case Step.STOP:
                await sessions.advance_states(tx, day.rail)
            case Step.DRAIN:  # what missed the day is rolled on by its shard's owner
                if await rail_days.has_warehoused(tx, day, day.ends_at):
                    return None
            case Step.FINAL_BATCH:
                await rail_days.hurry_unacknowledged(tx, day)
            case Step.ACKNOWLEDGEMENTS:
                await sessions.advance_states(tx, day.rail)
                if any(s.state is SessionState.DRAINING for s in await _sessions(tx, day)):
                    return None
            case Step.STATEMENT:
                if day.rail is Rail.ACH:
                    await debit_counts.record_day(tx, day.business_date)
                return replace(day, statement=tuple(await rail_days.statement(tx, day)))
            case Step.CLOSE:
                return replace(day, closed_at=day.closed_at or tx.now)
        return day

    async def _refresh_sanctions(self, folder: Path, day: Day) -> None:
        """Load the sanctions list. Unusable files leave the last in force, and make a break."""
        try:
            sdn = await anyio.to_thread.run_sync(read_folder, folder)
            async with self._database.transaction("kick-off", long=True) as tx:
                await load_list(tx, sdn)
        except (BadList, Refusal) as error:
            log.error("the sanctions list was not refreshed", cause=str(error))
            stale = Break(
                BreakKind.SANCTIONS_REFRESH,
                day.rail,
                day.business_date,
                str(day.business_date),
                str(error),
            )
            async with self._database.connection() as conn:
                await breaks.add_breaks(conn, [stale])


async def _sessions(tx: Transaction, day: Day) -> list[RailSession]:
    return await rail_days.sessions(tx, day.rail, day.business_date, day.business_date)
