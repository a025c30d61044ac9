"""Step 1 of a payment: go from the database to its user's queue, by way of the timer wheel.

Polling alone is enough for correctness: whatever is due, and is not already queued, is found at the
next poll. The wheel holds the next few seconds' payments, so that they go on the millisecond and
not at the poll after. The wheel and the queues are bounded, and what does not fit waits in the
database.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from uuid import UUID

import structlog
import trio

from actors.pipeline.processor import Dependencies
from actors.pipeline.queue import ProviderQueue, UserActors
from actors.runtime.leaseholder import Leaseholder
from actors.runtime.wakeup import Wakeup
from storage.errors import Unavailable
from storage.postgres.database import Connection
from storage.tables.installation import installation
from storage.tables.payments import warehouse
from storage.tables.payments.warehouse import DuePayment, DueQuery
from timers.timetable import URGENT_PRIORITIES, Window
from timers.wheel import TimerWheel

log = structlog.get_logger()

MAX_TIMERS = 4096
_POLL_SECONDS = 0.25
_HORIZON = timedelta(seconds=10)
_AHEAD_OF_ALL = 10  # taken off a priority, which runs from 1 to 9
_PAGE = 512
_PAGES_PER_POLL = 8


class Loader:
    """Polls for the payments of this process's shards that need work, and queues them."""

    def __init__(self, deps: Dependencies, leaseholder: Leaseholder, users: UserActors) -> None:
        self._deps = deps
        self._leaseholder = leaseholder
        self._users = users
        self._near_cutoff: list[Window] = []
        self._poll_wakeup, self._wheel_wakeup = Wakeup(), Wakeup()
        self._wheel: TimerWheel[UUID, DuePayment] = TimerWheel(self._now_ms())

    @property
    def timers(self) -> int:
        return len(self._wheel)

    def hurry(self) -> None:
        """Poll now, without waiting for the next turn."""
        self._poll_wakeup.wake()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._turn_wheel)
            failing_with: type[Exception] | None = None
            while True:
                try:
                    await self._poll()
                except Exception as error:
                    if type(error) is not failing_with:
                        odd = not isinstance(error, Unavailable)
                        log.error("the database is unavailable", cause=str(error), exc_info=odd)
                    failing_with = type(error)
                else:
                    if failing_with:
                        log.info("the database is back")
                    failing_with = None
                await self._poll_wakeup.wait(_POLL_SECONDS)

    async def _poll(self) -> None:
        deps = self._deps
        async with deps.database.connection() as conn:
            status = await installation.status(conn)
            deps.clock.observe(now := status.now)
            self._wheel_wakeup.wake()  # the clock may have been moved
            may_release = deps.clearance.has_cleared() and not status.held
            if not may_release and self._wheel:
                self._wheel = TimerWheel(self._now_ms())
            if not self._leaseholder.epochs:
                return
            deps.clearance.ask_to_clear()
            timetable = (await deps.reference_cache.at(conn, status.reference_stamp)).timetable
            self._near_cutoff = timetable.near_cutoff(now)
            query = self._query_for(max(self._users.queues, key=lambda queue: queue.room))
            self._enqueue(await warehouse.unfinished(conn, query, now, include_unsent=may_release))
            if may_release:
                for queue in reversed(self._users.queues):  # cards come last, having no cutoff
                    await self._load_due(conn, now, queue)
                await self._load_upcoming(conn, now)

    async def _load_due(self, conn: Connection, now: datetime, queue: ProviderQueue) -> None:
        # High-value payments that are near a cutoff may lie deep in a backlog.
        cents, found = self._deps.reference_cache.loaded.timetable.high_value_cents, []
        for window in (each for each in self._near_cutoff if each.rail in queue.rails):
            found += await warehouse.high_value(conn, self._query_for(queue), now, window, cents)
        # A page that one user's payroll fills is followed by one without that user.
        for _ in range(_PAGES_PER_POLL):
            if not queue.room:
                return
            query = self._query_for(queue)
            page = await warehouse.due(conn, query, now, queue.rails)
            self._enqueue([*found, *page])
            found = []
            if len(page) < query.limit:
                return

    async def _load_upcoming(self, conn: Connection, now: datetime) -> None:
        if room := min(MAX_TIMERS - len(self._wheel), _PAGE):
            query = DueQuery(list(self._leaseholder.epochs), self._wheel.keys(), (), room)
            for due in await warehouse.upcoming(conn, query, now, now + _HORIZON):
                self._wheel.insert(due.id, math.ceil(due.release_at.timestamp() * 1000), due)
            self._wheel_wakeup.wake()

    async def _turn_wheel(self) -> None:
        while True:
            self._enqueue(self._wheel.advance(self._now_ms()))
            wake_ms = self._wheel.next_wake_ms() or math.inf
            await self._wheel_wakeup.wait((wake_ms - self._now_ms()) / 1000)

    def _enqueue(self, found: Iterable[DuePayment]) -> None:
        for due in found:
            self._wheel.cancel(due.id)
            self._users.enqueue(self._ranked(due))

    def _ranked(self, due: DuePayment) -> DuePayment:
        """Near its window's cutoff, an urgent or high-value payment goes before all others."""
        key = (due.rail, due.window_date, due.window_name)
        if any(key == (each.rail, each.business_date, each.name) for each in self._near_cutoff):
            timetable = self._deps.reference_cache.loaded.timetable
            if due.amount_cents >= timetable.high_value_cents or due.priority in URGENT_PRIORITIES:
                return replace(due, priority=due.priority - _AHEAD_OF_ALL)
        return due

    def _query_for(self, queue: ProviderQueue) -> DueQuery:
        return DueQuery(
            shards=list(self._leaseholder.epochs),
            except_ids=self._users.queued_ids,
            except_users=self._users.with_enough_queued(queue),
            limit=min(queue.room, _PAGE),
        )

    def _now_ms(self) -> int:
        return int(self._deps.clock.now().timestamp() * 1000)
