"""A fixed number of connections, lent one at a time.

asyncpg's own pool lives on its thread, and would cost two more crossings for every loan.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import asyncpg
import trio

from storage.postgres import codecs, migration_files
from storage.postgres.asyncio_bridge import Bridge
from storage.postgres.failures import FailureLog

_STATEMENTS = 400  # more than there are, so that each is prepared once
_SETTINGS = {"application_name": migration_files.application_name()}
# Large tables make short queries look worth compiling, which takes far longer than they do.
# A pooler refuses settings that it does not know.
_DIRECT_SETTINGS = _SETTINGS | {"jit": "off"}
_CONNECTION_ERRORS = (
    OSError,
    ValueError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)


class ConnectionPool:
    """Lends out connections, and reopens any that have been closed."""

    def __init__(
        self, bridge: Bridge, url: str, size: int, patience_seconds: float, failures: FailureLog
    ) -> None:
        self.opened = 0
        self.failures = failures
        self._bridge = bridge
        self.url = url
        self._patience_seconds = patience_seconds
        self._is_pooled: bool | None = None
        self._idle: list[Any] = [None] * size
        self._free = trio.Semaphore(size)

    async def open_all(self) -> None:
        for place in range(len(self._idle)):
            self._idle[place] = await self._bridge.run(self._open(max(self._patience_seconds, 5)))

    async def close_all(self) -> None:
        for connection in filter(None, self._idle):
            await self._bridge.run(self._close(connection))

    @asynccontextmanager
    async def loan(self) -> AsyncIterator[Any]:
        await trio.lowlevel.checkpoint_if_cancelled()
        try:
            self._free.acquire_nowait()
        except trio.WouldBlock:
            await self._wait_for_one()
        connection = self._idle.pop()
        try:
            if connection.is_closed():
                connection = await self._bridge.run(self._open(self._patience_seconds))
            yield connection
        finally:
            if not connection.is_closed() and connection.is_in_transaction():
                await self._bridge.run(self._close(connection))
            self._idle.append(connection)
            self._free.release()

    async def _wait_for_one(self) -> None:
        try:
            with trio.fail_after(self._patience_seconds):
                await self._free.acquire()
        except trio.TooSlowError:
            raise self.failures.unavailable("no connection came free in time") from None

    async def _open(self, timeout_seconds: float) -> Any:
        connection = None
        try:
            async with asyncio.timeout(timeout_seconds):
                if self._is_pooled is None:
                    self._is_pooled = await _is_pooled(self.url)
                connection = await asyncpg.connect(
                    self.url,
                    statement_cache_size=0 if self._is_pooled else _STATEMENTS,
                    max_cached_statement_lifetime=0,
                    server_settings=_SETTINGS if self._is_pooled else _DIRECT_SETTINGS,
                )
                self.opened += 1
                await codecs.install(connection)
        except _CONNECTION_ERRORS as error:
            if connection:
                connection.terminate()
            raise self.failures.unavailable(error) from None
        return connection

    async def _close(self, connection: Any) -> None:
        with suppress(*_CONNECTION_ERRORS):  # then it is cut
            await asyncio.wait_for(connection.close(), 1)


async def _is_pooled(url: str) -> bool:
    """Return whether a pooler is in the way, where a named statement could be another process's.

    A pooler gives itself away by announcing a process id that is not the server's.
    """
    connection = await asyncpg.connect(url, statement_cache_size=0)
    try:
        differs = (
            await connection.fetchval("select pg_backend_pid()") != connection.get_server_pid()
        )
        await connection.close()
        return bool(differs)
    finally:
        connection.terminate()
