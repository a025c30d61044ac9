"""Runs the duties that this process has leased, each when its stored time comes."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from datetime import datetime, timedelta

import structlog
import trio

from actors.bell import Bell
from actors.clock import Clock
from actors.leaseholder import Leaseholder
from gateway.errors import Unanswered
from storage import leases
from storage.database import Database, Unavailable
from storage.file_record import RecordError
from storage.leases import Duty

log = structlog.get_logger()

# Does what is due, and says when there will next be something.
Attend = Callable[[Duty], Awaitable[datetime]]

_POLL_SECONDS = 0.5
_AFTER_FAILURE = timedelta(seconds=30)


class Duties:
    def __init__(
        self,
        database: Database,
        leaseholder: Leaseholder,
        clock: Clock,
        attendants: Mapping[str, Attend],
    ) -> None:
        self._bell = Bell()
        self._wanted: Collection[str] | None = None
        self._database = database
        self._leaseholder = leaseholder
        self._clock = clock
        self._attendants = attendants
        self._running: dict[str, trio.Event] = {}

    def hurry(self, only: Collection[str] | None = None) -> None:
        """Look now, for all duties or for these."""
        if only is None or not self._running.keys() >= set(only):
            self._wanted = only
            self._bell.ring()

    async def until_idle(self, names: Collection[str]) -> None:
        """Until those of these that are running here have ended."""
        for ended in [self._running[name] for name in names if name in self._running]:
            await ended.wait()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                for duty in await self._due():
                    self._running[duty.name] = trio.Event()
                    nursery.start_soon(self._attend, duty)
                await self._bell.wait(_POLL_SECONDS)

    async def _due(self) -> list[Duty]:
        running = set(self._running)  # one that ends during the query would be read as it was
        wanted, self._wanted = self._wanted or self._attendants.keys(), None
        if self._leaseholder.duties:
            with suppress(Exception):  # the loader reports a database that does not answer
                async with self._database.session() as session:
                    due = await leases.duties_due(session, self._leaseholder.me)
                return [duty for duty in due if duty.name in wanted and duty.name not in running]
        return []

    async def _attend(self, duty: Duty) -> None:
        structlog.contextvars.bind_contextvars(duty=duty.name, epoch=duty.epoch)
        try:
            next_at: datetime | None = await self._attendants[duty.name](duty)
        except* Unavailable:
            next_at = None  # the same time again, once the database or the lease is back
        except* Exception as errors:
            silence = errors.split((Unanswered, RecordError))[1] is None
            log.error(
                "a duty will be tried again", cause=repr(errors.exceptions[0]), exc_info=not silence
            )
            next_at = self._clock.now() + _AFTER_FAILURE
        with suppress(Unavailable):
            async with self._database.session() as session:
                await leases.duty_done(session, duty, next_at or duty.next_step_at)
        self._running.pop(duty.name).set()
