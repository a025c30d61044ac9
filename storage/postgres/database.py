"""Connections and transactions, with one error for every way of losing the database."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar
from uuid import UUID, uuid4

import asyncpg
import trio

from storage.errors import Duplicate, Unavailable
from storage.postgres import recent_commits
from storage.postgres.asyncio_bridge import Bridge
from storage.postgres.connections import ConnectionPool
from storage.postgres.failures import FailureLog
from storage.postgres.recent_commits import RecentCommits

T = TypeVar("T")
Row = asyncpg.Record

# Connection, read-only standby, idle timeout, deadlock, resources, lock timeout, shutdown, I/O.
_SERVER_SQLSTATES = ("08", "25006", "25P03", "40", "53", "55P03", "57", "58")
# A schema that is being migrated or restored: a stale plan, a column of another type, or no table,
# column, function or privilege.
_SCHEMA_SQLSTATES = ("0A000", "42P01", "42703", "42804", "42883", "42501")

# Set per transaction and not per connection, so that they hold behind a pooler too.
_SETTINGS = """
select set_config('duly.actor', $1, true),
       set_config('statement_timeout', $2, true),
       set_config('idle_in_transaction_session_timeout', $2, true),
       pg_postmaster_start_time() as server
"""
_LONGEST_IDLE_SECONDS = 600
_IDLE_TIMEOUT = "select set_config('idle_in_transaction_session_timeout', $1, true)"
_BEGINNING = f"""{_SETTINGS}, business_now(), (select reference_stamp from installation),
       array(select id from unnest($3::uuid[]) as remembered (id)
             where not exists (select from commits c where c.id = remembered.id)) as missing_commits
"""
_RECORD_COMMIT = recent_commits.SQL["record"]


class Connection:
    """A connection borrowed from the pool. It raises `Unavailable` if the database is lost."""

    def __init__(
        self,
        database: "Database",
        connection: Any,
        timeout_seconds: float | None,
        *,
        interruptible: bool = False,
    ):
        self._interruptible = interruptible
        self._database = database
        self._connection = connection
        self._timeout_seconds = timeout_seconds

    async def rows(self, sql: str, *args: object) -> list[Row]:
        await trio.lowlevel.checkpoint_if_cancelled()
        rows: list[Row] = await self._call(lambda: self._connection.fetch(sql, *args))
        return rows

    async def row(self, sql: str, *args: object) -> Row | None:
        return next(iter(await self.rows(sql, *args)), None)

    async def value(self, sql: str, *args: object) -> Any:
        row = await self.row(sql, *args)
        return None if row is None else row[0]

    async def script(self, sql: str) -> None:
        await self._call(lambda: self._connection.execute(sql))

    async def _call(self, statement: Callable[[], Awaitable[T]]) -> T:
        return await self._database.bridge.run(
            self._guarded(statement), interruptible=self._interruptible
        )

    async def _guarded(self, statement: Callable[[], Awaitable[T]]) -> T:
        try:
            async with asyncio.timeout(self._timeout_seconds):
                return await statement()
        except asyncpg.UniqueViolationError as error:
            raise Duplicate(error.as_dict().get("constraint_name", "")) from None
        except Exception as error:
            if not _is_transient(error):
                # Only its type is logged, since its message can quote the statement's values.
                self._database.failure_log.record(type(error).__name__)
                raise
            self._connection.terminate()
            self._database.failures += 1
            raise self._database.failure_log.unavailable(error) from None


class Transaction(Connection):
    """A connection in a transaction, with the business time at which that began."""

    now: datetime  # business time when it began
    reference_stamp: UUID

    @cached_property
    def after_commit(self) -> list[Callable[[], None]]:
        """Callbacks that are run once the transaction has committed, and not if it fails."""
        return []

    @asynccontextmanager
    async def savepoint(self, undo: bool) -> AsyncIterator[None]:
        """Run a block in a savepoint, and roll it back if `undo` is set, as a dry run needs."""
        await self.script("savepoint rehearsal")
        yield
        await self.script(f"{'rollback to' if undo else 'release'} savepoint rehearsal")

    async def end_if_idle(self, seconds: int) -> None:
        """Have the server end this transaction if it idles for so long.

        This keeps a frozen process's long transaction from holding locks that others need.
        """
        await self.value(_IDLE_TIMEOUT, f"{seconds}s")

    async def _commit(self, record_as: UUID | None) -> UUID | None:
        """Commit. One that has written anything is recorded under that id, and returns it."""

        async def commit() -> UUID | None:
            recorded = record_as and await self._connection.fetchval(_RECORD_COMMIT, record_as)
            if await self._connection.execute("commit") != "COMMIT":
                raise RuntimeError("a transaction went on after an error, and was rolled back")
            return recorded

        return await self._call(commit)


class Database:
    """A pool of connections, from which callers open transactions and snapshots."""

    def __init__(
        self, bridge: Bridge, connections: ConnectionPool, patience_seconds: float
    ) -> None:
        self.bridge = bridge
        self.failures = 0
        self.failure_log = connections.failures  # shared by all the process's pools
        self._server: datetime | None = None
        self._connections = connections
        self.patience_seconds = patience_seconds
        self.recent_commits = RecentCommits()

    @property
    def disruptions(self) -> int:
        """A count of failures and new connections, either of which may hide a restore."""
        return self.failures + self._connections.opened

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        bridge: Bridge,
        url: str,
        *,
        size: int,
        patience_seconds: float,
        failure_log: FailureLog | None = None,
    ) -> AsyncIterator["Database"]:
        """Open a pool.

        The server ends any statement or idle transaction that outlasts `patience_seconds`.
        """
        connections = ConnectionPool(
            bridge, url, size, patience_seconds, failure_log or FailureLog()
        )
        try:
            await connections.open_all()
            yield cls(bridge, connections, patience_seconds)
        finally:
            await connections.close_all()

    @asynccontextmanager
    async def another_pool(self, size: int, patience_seconds: float) -> AsyncIterator["Database"]:
        """Open more connections to the same database, for the same process."""
        url = self._connections.url
        async with self.open(
            self.bridge,
            url,
            size=size,
            patience_seconds=patience_seconds,
            failure_log=self.failure_log,
        ) as new:
            new.recent_commits = self.recent_commits
            yield new

    @asynccontextmanager
    async def connection(
        self, *, long: bool = False, timeout_seconds: float | None = None
    ) -> AsyncIterator[Connection]:
        """Lend a connection, for reads and for single statements that need no history.

        A `long` one has no timeout, and any other has the usual one unless it is given its own. The
        statements of those two kinds end when their task is cancelled, so that none delays a stop.
        """
        is_slow = long or timeout_seconds is not None
        timeout_seconds = timeout_seconds or self.patience_seconds * 2
        async with self._connections.loan() as connection:
            yield Connection(
                self, connection, None if long else timeout_seconds, interruptible=is_slow
            )

    @asynccontextmanager
    async def transaction(self, actor: str, *, long: bool = False) -> AsyncIterator[Transaction]:
        """Open a transaction whose history rows name `actor`.

        A `long` one's statements have no timeout, and it must not touch leases. The server still
        ends it once it has been idle for ten minutes, or a frozen process would keep its locks.
        """
        async with self._transaction(actor, long, _BEGINNING, self.recent_commits.ids()) as began:
            tx = self._checked(*began)
            if long:
                await tx.end_if_idle(_LONGEST_IDLE_SECONDS)
            yield tx
            if commit := await tx._commit(uuid4()):
                self.recent_commits.remember(commit)
        for callback in tx.after_commit:
            callback()

    @asynccontextmanager
    async def snapshot(self, *, long: bool = False) -> AsyncIterator[Transaction]:
        """Open a transaction for reads that must agree with each other."""
        async with self._transaction(
            "", long, _BEGINNING, [], isolation="repeatable read"
        ) as began:
            yield (tx := self._checked(*began))
            await tx._commit(None)

    @asynccontextmanager
    async def schema_transaction(self) -> AsyncIterator[Connection]:
        """Open a long transaction that works before there is a schema, and so has no clock."""
        async with self._transaction("migration", True, _SETTINGS) as (tx, _):
            yield tx
            await tx._commit(None)

    def _checked(self, tx: Transaction, row: Row) -> Transaction:
        """Refuse a database that has lost a commit, until the restore guard has held it."""
        if self.recent_commits.lost_among(row["missing_commits"]):
            self.failures += 1
            raise self.failure_log.unavailable(
                "the database has lost a commit that this process made"
            )
        tx.now, tx.reference_stamp = row["business_now"], row["reference_stamp"]
        return tx

    @asynccontextmanager
    async def _transaction(
        self,
        actor: str,
        long: bool,
        settings: str,
        *args: object,
        isolation: str = "read committed",
    ) -> AsyncIterator[tuple[Transaction, Row]]:
        """Begin a transaction that the caller commits, and roll it back on an error."""
        async with self._connections.loan() as connection:
            tx = Transaction(self, connection, None if long else self.patience_seconds * 2)
            timeout_ms = 0 if long else round(self.patience_seconds * 1000)

            async def begin() -> Row:
                await connection.execute(f"begin isolation level {isolation}")
                row: Row = await connection.fetchrow(settings, actor, str(timeout_ms), *args)
                # A pooler can change the server behind a connection with no error.
                self.failures += self._server not in (None, row["server"])
                self._server = row["server"]
                return row

            try:
                yield tx, await tx._call(begin)
            except BaseException:
                if not connection.is_closed() and connection.is_in_transaction():
                    with suppress(Unavailable):
                        await tx.script("rollback")
                raise


def _is_transient(error: Exception) -> bool:
    if isinstance(error, ValueError):  # an argument that asyncpg could not encode
        return False
    if isinstance(error, asyncpg.PostgresError):
        return (error.sqlstate or "").startswith(_SERVER_SQLSTATES + _SCHEMA_SQLSTATES)
    return isinstance(error, OSError | asyncpg.InterfaceError | asyncpg.InternalClientError)
