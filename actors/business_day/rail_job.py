"""The job that takes each of one rail's business dates through kick-off and end of day.

Every step is one commit that also stores the step to follow, under the job's lease and a lock on
the day's row. So a crash resumes where it was, and of two processes only one takes each step.

Dates are opened strictly in order. Each then goes on by itself, so one that waits for a late
acknowledgement does not delay the next. The claims are still made by the users' actors: kick-off
only opens the sessions, and waits for the warehouse to empty.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import date, datetime, timedelta

import structlog

from actors.business_day import calendar_changes, reopening, sessions
from actors.business_day.steps import DaySteps
from actors.commands.reference_data import ReferenceCache
from gateway.errors import OutcomeUnknown
from storage.errors import Unavailable
from storage.model.operator.rails import SessionState
from storage.postgres.database import Database, Transaction
from storage.tables.installation import jobs
from storage.tables.installation.jobs import Job
from storage.tables.installation.leases import Process
from storage.tables.rails import rail_days
from storage.tables.rails.rail_days import Day, LogLine, Step
from timers.rails import Rail
from timers.timetable import Timetable

log = structlog.get_logger()

_WHILE_WAITING = timedelta(seconds=30)
_QUIET_DAYS_AT_ONCE = 400
_ORDER = [*Step, None]


class RailJob:
    """Plans one rail's business dates, and takes each step of them when it is due."""

    def __init__(
        self,
        rail: Rail,
        database: Database,
        me: Process,
        reference_cache: ReferenceCache,
        steps: DaySteps,
    ) -> None:
        self._rail = rail
        self._database = database
        self._me = me
        self._reference_cache = reference_cache
        self._steps = steps
        self._epoch: int | None = None

    async def run_once(self, job: Job) -> datetime:
        """Do all that is due, and say when there will be more."""
        if job.epoch != self._epoch and self._rail.has_windows:
            await calendar_changes.catch_up(self._database, self._reference_cache, self._rail)
            self._epoch = job.epoch
        is_refilled = not self._rail.has_windows or await reopening.refill(
            self._database, self._reference_cache, self._rail, self._me.name
        )
        while True:
            async with self._fenced(job) as tx:
                await self._plan(tx, (await self._reference_cache.of(tx)).timetable)
                wakes = await sessions.advance_states(tx, self._rail)
                days = await rail_days.unfinished(tx, self._rail)
            moved = False
            for day in days:
                try:
                    wake, stepped = await self._carry_on(job, day, tx.now)
                except Unavailable:
                    raise
                except Exception as error:  # which must not keep a later date from opening
                    log.error(
                        "a step of a business date will be tried again",
                        business_date=str(day.business_date),
                        cause=repr(error),
                        exc_info=not isinstance(error, OutcomeUnknown),
                    )
                    wake, stepped = tx.now + _WHILE_WAITING, False
                wakes += [wake] if wake else []
                moved |= stepped
            if not moved:
                wakes += [] if is_refilled else [tx.now + _WHILE_WAITING]
                return min(wakes, default=tx.now + _WHILE_WAITING)

    async def _carry_on(self, job: Job, day: Day, now: datetime) -> tuple[datetime | None, bool]:
        """Take the day's steps until one must wait. Return until when, and if any was taken."""
        stepped = False
        while step := day.next_step:
            starts_at = {Step.ROLL: day.kickoff_at, Step.STOP: day.ends_at}.get(step, now)
            if starts_at > now:
                return starts_at, stepped
            if (after := await self._take(job, day, step)) is None:
                return now + _WHILE_WAITING, stepped
            day, stepped = after, True
        return None, stepped

    async def _take(self, job: Job, day: Day, step: Step) -> Day | None:
        """Take one step, and return the day after it, or None if the step has to wait."""
        await self._steps.prepare(step, day)
        async with self._fenced(job) as tx:
            locked = await rail_days.lock(tx, day.rail, day.business_date)
            if locked is None or locked.next_step is not step:
                return locked  # someone else has taken it
            timetable = (await self._reference_cache.of(tx)).timetable
            if (done := await self._steps.commit(step, tx, locked, timetable)) is None:
                return None
            line = LogLine(tx.now, self._me.name, step)
            done = replace(done, next_step=_ORDER[_ORDER.index(step) + 1], log=(*done.log, line))
            await rail_days.save(tx, done)
        return done

    async def _plan(self, tx: Transaction, timetable: Timetable) -> None:
        """Keep one date pending: the next, by the calendar and the hours as they now are."""
        await rail_days.lock_planning(tx, self._rail)
        latest = await rail_days.latest(tx, self._rail)
        pending = latest.pop(0) if latest and not latest[0].log else None
        if latest and latest[0].opened_at is None:
            return  # the date before has yet to open
        if latest:
            business_date = timetable.next_date(self._rail, latest[0].business_date)
            covers_from = latest[0].ends_at
        else:
            covers_from = await rail_days.installed_at(tx)
            business_date = timetable.business_date(self._rail, covers_from)
        if pending:
            covers_from = min(covers_from, pending.covers_from)
        quiet = await self._quiet_dates(tx, timetable, business_date)
        if quiet:
            business_date = timetable.next_date(self._rail, quiet[-1])
        day, windows = (
            self._day(timetable, business_date, covers_from),
            timetable.windows_on(self._rail, business_date),
        )
        if pending:
            planned = await rail_days.sessions(
                tx, self._rail, pending.business_date, pending.business_date
            )
            if pending == day and [s.as_window() for s in planned] == windows:
                return
            await rail_days.drop(tx, pending)
        if quiet:
            await self._pass_over(tx, timetable, quiet)
        await rail_days.add(tx, [day], windows, SessionState.PENDING)

    async def _quiet_dates(self, tx: Transaction, timetable: Timetable, first: date) -> list[date]:
        """Return the past dates that had nothing to send. The next date reconciles their time."""
        today = timetable.business_date(self._rail, tx.now)
        if timetable.kickoff_at(self._rail, today) > tx.now:
            today = timetable.previous_date(self._rail, today)
        if first >= today:
            return []
        until = await rail_days.first_busy_date(tx, self._rail, first, today)
        quiet: list[date] = []
        while first < until and len(quiet) < _QUIET_DAYS_AT_ONCE:
            quiet.append(first)
            first = timetable.next_date(self._rail, first)
        return quiet

    async def _pass_over(self, tx: Transaction, timetable: Timetable, quiet: list[date]) -> None:
        """Store these dates as closed, without taking their steps."""
        lines = (LogLine(tx.now, self._me.name, "caught up, with nothing to send"),)
        days = [self._day(timetable, day, timetable.kickoff_at(self._rail, day)) for day in quiet]
        days = [
            replace(d, next_step=None, opened_at=tx.now, closed_at=tx.now, statement=(), log=lines)
            for d in days
        ]
        windows = [window for day in quiet for window in timetable.windows_on(self._rail, day)]
        await rail_days.add(tx, days, windows, SessionState.ROLLED)

    def _day(self, timetable: Timetable, day: date, covers_from: datetime) -> Day:
        ends_at = timetable.windows_on(self._rail, day)[-1].hard_cutoff
        return Day(self._rail, day, covers_from, timetable.kickoff_at(self._rail, day), ends_at)

    @asynccontextmanager
    async def _fenced(self, job: Job) -> AsyncIterator[Transaction]:
        """Open a transaction that can commit only while this process has the job's lease."""
        async with self._database.transaction(self._me.name) as tx:
            if not await jobs.lock(tx, self._me, job):
                raise Unavailable("the rail's lease has been lost")
            yield tx
