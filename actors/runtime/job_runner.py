"""Running the jobs that this process has leased, each when its stored time comes."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from datetime import datetime, timedelta

import structlog
import trio

from actors.runtime.clock import Clock
from actors.runtime.leaseholder import Leaseholder
from actors.runtime.wakeup import Wakeup
from gateway.errors import OutcomeUnknown
from storage.errors import Unavailable
from storage.file_record import RecordError
from storage.postgres.database import Database
from storage.tables.installation import jobs
from storage.tables.installation.jobs import Job

log = structlog.get_logger()

# Does what is due, and says when there will next be something.
RunJob = Callable[[Job], Awaitable[datetime]]

_POLL_SECONDS = 0.5
_AFTER_FAILURE = timedelta(seconds=30)


class JobRunner:
    """Starts each leased job that is due, and stores the time at which it is next to run."""

    def __init__(
        self,
        database: Database,
        leaseholder: Leaseholder,
        clock: Clock,
        runners: Mapping[str, RunJob],
    ) -> None:
        self._wakeup = Wakeup()
        self._wanted: Collection[str] | None = None
        self._database = database
        self._leaseholder = leaseholder
        self._clock = clock
        self._runners = runners
        self._running: dict[str, trio.Event] = {}
        self._waiting_for: dict[str, str] = {}  # so that one cause is logged once

    def hurry(self, only: Collection[str] | None = None) -> None:
        """Look for due jobs now, without waiting for the next poll. `only` limits which."""
        if only is None or not self._running.keys() >= set(only):
            self._wanted = only
            self._wakeup.wake()

    async def until_idle(self, names: Collection[str]) -> None:
        """Wait until none of the runs of these jobs that this process has begun is going on."""
        for ended in [self._running[name] for name in names if name in self._running]:
            await ended.wait()

    async def register(self, but: Collection[str]) -> None:
        """Give a row to each job that has none yet, such as a new provider's."""
        async with self._database.connection() as conn:
            await jobs.register(conn, self._runners.keys() - but)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                for job in await self._due():
                    self._running[job.name] = trio.Event()
                    nursery.start_soon(self._run_once, job)
                await self._wakeup.wait(_POLL_SECONDS)

    async def _due(self) -> list[Job]:
        running = set(self._running)  # one that ends during the query would be read as it was
        wanted, self._wanted = self._wanted or self._runners.keys(), None
        if self._leaseholder.job_epochs:
            try:
                async with self._database.connection() as conn:
                    due = await jobs.due(conn, self._leaseholder.me)
                return [job for job in due if job.name in wanted and job.name not in running]
            except Unavailable:
                pass  # the database's failure log has it
            except Exception:
                log.exception("the duties that are due could not be read")
        return []

    async def _run_once(self, job: Job) -> None:
        structlog.contextvars.bind_contextvars(duty=job.name, epoch=job.epoch)
        try:
            next_at: datetime | None = await self._runners[job.name](job)
        except* Unavailable as errors:
            if (cause := str(errors.exceptions[0])) != self._waiting_for.get(job.name):
                log.warning("a duty must wait", cause=cause)
            self._waiting_for[job.name] = cause
            next_at = None  # the same time again, once the database or the lease is back
        except* Exception as errors:
            is_expected = errors.split((OutcomeUnknown, RecordError))[1] is None
            log.error(
                "a duty will be tried again",
                cause=repr(errors.exceptions[0]),
                exc_info=not is_expected,
            )
            next_at = self._clock.now() + _AFTER_FAILURE
        else:
            self._waiting_for.pop(job.name, None)
        with suppress(Unavailable):
            async with self._database.connection() as conn:
                await jobs.finish(conn, job, next_at or job.next_step_at)
        self._running.pop(job.name).set()
