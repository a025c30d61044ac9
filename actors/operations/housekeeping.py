"""Housekeeping keeps the busy tables small. It deletes nothing in the financial or audit record."""

from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

import structlog
import trio

from storage.errors import Unavailable
from storage.postgres.database import Connection, Database
from storage.tables.installation import installation
from storage.tables.installation.jobs import Job
from storage.tables.notifications import feed
from storage.tables.operations import monitoring
from storage.tables.payments import payments
from storage.tables.rails import debit_counts
from storage.tables.users import api_replies

log = structlog.get_logger()

NAME = "housekeeping"

_EVERY = timedelta(minutes=10)
_ARCHIVED_AFTER = timedelta(days=7)  # by when nearly all returns have come
_RETURNS_COUNTED_FOR = timedelta(days=62)  # return rates need sixty
_PAGE = 200
_FOLD_EVERY_SECONDS = 2
_FOLD_TIMEOUT_SECONDS = 600


class Housekeeper:
    """The job that prunes what is kept only for a while, and archives finished payments."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def run_once(self, _job: Job) -> datetime:
        async with self._database.connection() as conn:
            now = (await installation.status(conn)).now
        before = (now - _ARCHIVED_AFTER).date()
        await self._in_pages(lambda conn: api_replies.prune(conn, _PAGE))
        await self._in_pages(lambda conn: feed.prune(conn, _PAGE))
        counted_from = (now - _RETURNS_COUNTED_FOR).date()
        await self._in_pages(lambda conn: debit_counts.prune(conn, counted_from, _PAGE))
        await self._in_pages(lambda conn: payments.archive(conn, before, _PAGE))
        return now + _EVERY

    async def _in_pages(self, chore: Callable[[Connection], Awaitable[int]]) -> None:
        while True:
            began = trio.current_time()
            async with self._database.connection() as conn:
                if await chore(conn) < _PAGE:
                    return
            await trio.sleep(trio.current_time() - began)  # half of the time is left to others


async def keep_monitoring_current(database: Database) -> None:
    """Store this process's bad rows, and keep the counts of payments quick to read."""
    while True:
        await trio.sleep(_FOLD_EVERY_SECONDS)
        try:
            async with database.connection(timeout_seconds=_FOLD_TIMEOUT_SECONDS) as conn:
                await monitoring.store_bad_rows(conn)
                await monitoring.fold_counts(conn)
        except Unavailable:
            pass  # the database's failure log has it
        except Exception:
            log.exception("the monitoring tables could not be brought up to date")
