"""What processes share out among themselves: shards, and the providers' rate limits.

Each function is one statement outside any transaction, so a process that freezes between two of
them holds no lock.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from storage import queries
from storage.database import Session
from storage.records import from_rows

_SQL = queries.load("leases")


@dataclass(frozen=True, slots=True)
class Process:
    name: str
    pinned_shard: int | None


@dataclass(frozen=True, slots=True)
class Lease:
    shard: int
    epoch: int
    owner: str | None
    acquired_at: datetime | None
    expires_at: datetime | None


async def renew(session: Session, me: Process, term: timedelta, *, leaving: bool) -> dict[int, int]:
    """Extend this process's leases, and return their epochs by shard."""
    rows = await session.rows(_SQL["renew"], me.name, me.pinned_shard, term, leaving)
    return {row["shard"]: row["epoch"] for row in rows}


async def processes(session: Session) -> list[Process]:
    return from_rows(Process, await session.rows(_SQL["processes"]))


async def acquire(
    session: Session, me: Process, term: timedelta, among: Collection[int], count: int
) -> dict[int, int]:
    rows = await session.rows(_SQL["acquire"], me.name, term, list(among), count)
    return {row["shard"]: row["epoch"] for row in rows}


async def release(session: Session, me: Process, shards: Collection[int]) -> None:
    await session.value(_SQL["release"], me.name, list(shards))


async def list_all(session: Session) -> list[Lease]:
    return from_rows(Lease, await session.rows(_SQL["list"]))


async def take_turns(session: Session, endpoint: str, span: timedelta) -> timedelta:
    """Reserve the endpoint's next free `span` of time, and return how long until it begins."""
    wait: timedelta = await session.value(_SQL["take_turns"], endpoint, span)
    return wait


async def delay_turns(session: Session, endpoint: str, delay: timedelta) -> None:
    await session.value(_SQL["delay_turns"], endpoint, delay)
