"""The installation's own row, which has its mode and its clock, and the watermarks."""

import os
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from uuid import UUID

from storage.crypto import key_rotation
from storage.crypto.vault import KEY_BYTES, Unreadable, Vault
from storage.errors import WrongDatabase
from storage.postgres import migrator, queries
from storage.postgres.database import Connection, Database, Transaction
from storage.tables.installation import stamps
from storage.tables.payments import schedules
from storage.tables.rails import calendars

_SQL = queries.load(__name__)
_PLACE = "installation"


class Mode(StrEnum):
    """Whether a database is a sandbox or moves real money. It is fixed at creation."""

    SANDBOX = "sandbox"
    LIVE = "live"


@dataclass(frozen=True, slots=True)
class Installation:
    """The identity of one Duly database."""

    id: UUID
    mode: Mode
    shards: int


@dataclass(frozen=True, slots=True)
class Status:
    """The business time, whether releases are held, and the stamp of the reference data."""

    now: datetime
    held: bool  # by the restore guard
    files_held: bool  # by that, or by an operator's hold on ACH
    reference_stamp: UUID


async def migrate(
    database: Database, vault: Vault, mode: Mode, shards: int, clock_start: datetime | None
) -> list[str]:
    """Apply the migrations that are missing, and name them. A new database is stamped."""
    async with migrator.locked(database):
        async with database.connection() as conn:
            missing = await migrator.missing(conn)
            if missing and not await conn.value(_SQL["may_create"]):
                raise WrongDatabase(
                    "This role may not create tables here. Make it the database's owner, or run "
                    "GRANT CREATE ON SCHEMA public for it. GRANT ALL ON DATABASE is not enough."
                )
            if await _is_stamped(conn):  # wrong settings must not migrate another's database
                await _open(conn, vault, mode)
        await migrator.apply(database, missing)
        async with database.schema_transaction() as tx:
            blinding_key = vault.seal(os.urandom(KEY_BYTES), _PLACE)
            if await tx.rows(_SQL["stamp"], mode, shards, blinding_key, clock_start):
                await calendars.seed(tx)
                await tx.script(_SQL["count_shards"])
            await stamps.add_if_absent(tx)
            await verify(tx, vault, mode)
    return missing


async def verify(conn: Connection, vault: Vault, mode: Mode) -> Installation:
    """Refuse a database whose schema, mode or keys do not fit, and register the current key."""
    await migrator.check(conn)
    if not await _is_stamped(conn):
        raise WrongDatabase("The database is only partly set up. Run `duly migrate` again.")
    installation = await _open(conn, vault, mode)
    await key_rotation.register(conn, vault)
    return installation


async def _is_stamped(conn: Connection) -> bool:
    return bool(await conn.value(_SQL["has_installation"]) and await conn.rows(_SQL["read"]))


async def _open(conn: Connection, vault: Vault, mode: Mode) -> Installation:
    """Check the mode and the keys, and give the vault its blinding key. It writes nothing."""
    (row,) = await conn.rows(_SQL["read"])
    if row["mode"] != mode:
        raise WrongDatabase(
            f"This database was created in {row['mode']} mode and cannot be used in {mode} mode. "
            "Check DULY_MODE and DULY_DATABASE_URL."
        )
    if fault := await key_rotation.key_mismatch(conn, vault):
        raise WrongDatabase(fault)
    try:
        vault.blinding_key = vault.open(row["sealed_blinding_key"], _PLACE)
    except Unreadable:
        raise WrongDatabase(key_rotation.MISSING_KEY) from None
    return Installation(row["id"], mode, row["shards"])


async def begin_import(tx: Transaction, vault: Vault) -> None:
    """Wait for any other import, and refuse a key that was retired in the meantime."""
    await schedules.lock_imports(tx)
    if not await key_rotation.is_in_use(tx, vault):
        raise WrongDatabase("The encryption key has just been changed. Use the new one.")


async def status(conn: Connection) -> Status:
    (row,) = await conn.rows(_SQL["status"])
    return Status(row["now"], row["held"], row["held"] or row["ach_held"], row["reference_stamp"])


async def safeguards_off(conn: Connection) -> list[str]:
    """Return the names of PostgreSQL's durability settings that are turned off."""
    return [row["name"] for row in await conn.rows(_SQL["safeguards_off"])]


async def move_clock(conn: Connection, instant: datetime) -> None:
    """Move a sandbox's clock forward, never back. The schema refuses this on a live database."""
    await conn.value(_SQL["move_clock"], instant)


async def watermark(conn: Connection, name: str) -> datetime:
    """Return how far one of a provider's lists has been read.

    At first, that is a day before the installation began.
    """
    instant: datetime = await conn.value(_SQL["watermark"], name)
    return instant


async def began_at(conn: Connection) -> datetime:
    """Return a time before which no provider has anything of this installation's."""
    at: datetime = await conn.value(_SQL["began_at"])
    return at


async def set_watermark(conn: Connection, name: str, at: datetime) -> None:
    await conn.value(_SQL["set_watermark"], name, at)
