"""The schema's version, the mode stamp and the one clock."""

import os
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from importlib.resources import files
from uuid import UUID

from storage import calendars, keys, queries, schedules
from storage.database import Database, Session, Transaction
from storage.vault import KEY_BYTES, Unreadable, Vault

_SQL = queries.load("installation")
_MIGRATIONS = files("storage") / "migrations"
_PLACE = "installation"


class Mode(StrEnum):
    SANDBOX = "sandbox"
    LIVE = "live"


class WrongDatabase(Exception):
    """This program, with these settings, must not use this database."""


@dataclass(frozen=True, slots=True)
class Installation:
    id: UUID
    mode: Mode
    shards: int


@dataclass(frozen=True, slots=True)
class Status:
    now: datetime
    held: bool  # by the restore guard
    files_held: bool  # by that, or by an operator's hold on ACH
    almanac_stamp: UUID


async def migrate(
    database: Database, vault: Vault, mode: Mode, shards: int, clock_start: datetime | None
) -> list[str]:
    """Apply what is missing, all or nothing, and name it. A new database is stamped."""
    async with database.schema_transaction() as tx:
        await tx.value(_SQL["lock_schema"])
        await tx.script(_SQL["create_migrations"])
        missing = await _missing_migrations(tx)
        for name in missing:
            await tx.script((_MIGRATIONS / name).read_text(encoding="utf-8"))
            await tx.value(_SQL["record_migration"], name)
        blinding_key = vault.seal(os.urandom(KEY_BYTES), _PLACE)
        if await tx.rows(_SQL["stamp"], mode, shards, blinding_key, clock_start):
            await calendars.seed(tx)
            await tx.script(_SQL["count_shards"])
        await verify(tx, vault, mode)
    return missing


async def verify(session: Session, vault: Vault, mode: Mode) -> Installation:
    if await _missing_migrations(session):
        raise WrongDatabase("The database's schema is missing or out of date. Run `duly migrate`.")
    (row,) = await session.rows(_SQL["read"])
    if row["mode"] != mode:
        raise WrongDatabase(
            f"This database was created in {row['mode']} mode and cannot be used in {mode} mode. "
            "Check DULY_MODE and DULY_DATABASE_URL."
        )
    if fault := await keys.fault(session, vault):
        raise WrongDatabase(fault)
    try:
        vault.blinding_key = vault.open(row["sealed_blinding_key"], _PLACE)
    except Unreadable:
        raise WrongDatabase(keys.MISSING_KEY) from None
    await keys.register(session, vault)
    return Installation(row["id"], mode, row["shards"])


async def begin_import(tx: Transaction, vault: Vault) -> None:
    """One at a time, and never under a key that was retired while it waited."""
    await schedules.lock_imports(tx)
    if not await keys.is_in_use(tx, vault):
        raise WrongDatabase("The encryption key has just been changed. Use the new one.")


async def status(session: Session) -> Status:
    (row,) = await session.rows(_SQL["status"])
    return Status(row["now"], row["held"], row["held"] or row["ach_held"], row["almanac_stamp"])


async def safeguards_off(session: Session) -> list[str]:
    return [row["name"] for row in await session.rows(_SQL["safeguards_off"])]


async def move_clock(session: Session, instant: datetime) -> None:
    """Forward only. The schema refuses any offset on a live database."""
    await session.value(_SQL["move_clock"], instant)


async def mark(session: Session, name: str) -> datetime:
    """How far one of a provider's lists has been read. At first, from before the installation."""
    instant: datetime = await session.value(_SQL["mark"], name)
    return instant


async def set_mark(session: Session, name: str, at: datetime) -> None:
    await session.value(_SQL["set_mark"], name, at)


async def _missing_migrations(session: Session) -> list[str]:
    known = sorted(file.name for file in _MIGRATIONS.iterdir() if file.name.endswith(".sql"))
    if not await session.value(_SQL["has_migrations"]):
        return known
    applied = [row["name"] for row in await session.rows(_SQL["applied"])]
    if unknown := [name for name in applied if name not in known]:
        raise WrongDatabase(
            f"The database's schema ({unknown[-1]}) is newer than this program. Upgrade Duly."
        )
    return [name for name in known if name not in applied]
