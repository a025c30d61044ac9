"""Opening the database and the keys that the settings name, as every command does first."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from actors.commands.reference_data import ReferenceCache
from actors.runtime.clock import Clock
from daemon.sandbox import local_keys
from daemon.settings.general import Settings, decode_keys
from gateway.nacha.records import Originator
from storage.crypto.vault import Vault
from storage.postgres.asyncio_bridge import open_bridge
from storage.postgres.cluster import embedded_cluster
from storage.postgres.database import Database
from storage.tables.installation import installation
from storage.tables.installation.installation import Installation
from storage.tables.users import people

_CONNECTIONS = 4


_PATIENCE_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Store:
    """An open database, with its keys, its clock and its cache of reference data."""

    url: str
    database: Database
    vault: Vault
    installation: Installation
    clock: Clock
    reference_cache: ReferenceCache
    migrations_applied: list[str]
    originator: Originator

    def another_pool(
        self, size: int, patience_seconds: float
    ) -> AbstractAsyncContextManager[Database]:
        return self.database.another_pool(size, patience_seconds)


@asynccontextmanager
async def open_store(settings: Settings, *, migrate: bool = False) -> AsyncIterator[Store]:
    """Open the database. A sandbox is always migrated, and a live one only when asked."""
    if settings.encryption_keys:
        vault = Vault(decode_keys(settings.encryption_keys))
    else:
        vault = Vault([local_keys.encryption_key(settings.data_dir)])
    async with AsyncExitStack() as stack:
        if settings.database_url:
            url = settings.database_url.get_secret_value()
        else:
            folder = local_keys.private_folder(settings.data_dir) / "postgres"
            url = stack.enter_context(embedded_cluster(folder))
        bridge = stack.enter_context(open_bridge())
        database = await stack.enter_async_context(
            Database.open(bridge, url, size=_CONNECTIONS, patience_seconds=_PATIENCE_SECONDS)
        )
        applied = []
        if migrate or settings.is_sandbox:
            applied = await installation.migrate(
                database, vault, settings.mode, settings.shards, settings.clock_start
            )
        async with database.connection() as conn:
            stamp = await installation.verify(conn, vault, settings.mode)
            clock = Clock((await installation.status(conn)).now)
        if migrate or settings.is_sandbox:
            await people.index_older_users(database, vault)
        reference_cache = ReferenceCache(settings.timetable)
        yield Store(
            url, database, vault, stamp, clock, reference_cache, applied, settings.originator
        )
