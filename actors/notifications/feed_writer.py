"""Keeping the feed up to date with the history tables.

Every process tries once a second, and whenever a reader has come to the end. The work is one
statement under a lock of the database's, so it needs no lease, and a frozen process cannot hold it.
"""

import structlog
import trio

from actors.runtime.wakeup import Wakeup
from storage.errors import Unavailable
from storage.postgres.database import Database
from storage.tables.notifications import feed

log = structlog.get_logger()

_POLL_SECONDS = 1
_BETWEEN_RUNS_SECONDS = 0.02
_WHILE_TAKEN_SECONDS = 0.1
_LONGEST_WAIT_SECONDS = 2
_TIMEOUT_SECONDS = 600  # the largest import has millions of changes


class FeedWriter:
    """Gives committed changes their positions in the feed."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._wakeup = Wakeup()
        self._next_run = trio.Event()

    async def run(self) -> None:
        while True:
            this_run, self._next_run = self._next_run, trio.Event()
            try:
                await self._extend()
            except Unavailable:
                pass  # the loader reports it
            except Exception:
                log.exception("the feed could not be extended")
            this_run.set()
            await trio.sleep(_BETWEEN_RUNS_SECONDS)  # so that eager readers share each run
            await self._wakeup.wait(_POLL_SECONDS)

    async def catch_up(self) -> None:
        """Wait until the feed has all that committed before this call, but not for long."""
        next_run = self._next_run
        self._wakeup.wake()
        with trio.move_on_after(_LONGEST_WAIT_SECONDS):
            await next_run.wait()

    async def _extend(self) -> None:
        while True:
            async with self._database.connection(timeout_seconds=_TIMEOUT_SECONDS) as conn:
                if await feed.extend(conn):
                    return
            await trio.sleep(_WHILE_TAKEN_SECONDS)
