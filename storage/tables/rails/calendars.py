"""Each rail's closures, and the history of changes to them."""

from dataclasses import dataclass
from datetime import date, datetime

from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_rows
from timers.calendars import Calendar, federal_holidays
from timers.rails import Rail

_SQL = queries.load(__name__)


@dataclass(frozen=True, slots=True)
class Closure:
    """A day on which a rail is closed, and its name."""

    day: date
    name: str


@dataclass(frozen=True, slots=True)
class Version:
    """A version of a rail's calendar, and the change that made it."""

    version: int
    at: datetime
    actor: str
    reason: str
    day: date | None
    closed: bool | None
    hours: str | None


async def seed(conn: Connection) -> None:
    rails, named = [rail for rail in Rail if rail.has_windows], federal_holidays()
    await conn.value(_SQL["seed"], rails, list(named), list(named.values()))


async def current(conn: Connection) -> dict[Rail, Calendar]:
    rows = await conn.rows(_SQL["current"])
    return {Rail(r["rail"]): Calendar(frozenset(r["closures"]), r["version"]) for r in rows}


async def closures(conn: Connection, rail: Rail, first: date, last: date) -> list[Closure]:
    return from_rows(Closure, await conn.rows(_SQL["closures"], rail, first, last))


async def versions(conn: Connection, rail: Rail) -> list[Version]:
    return from_rows(Version, await conn.rows(_SQL["versions"], rail))


async def lock_for_change(tx: Transaction) -> None:
    """Wait for any other change to a calendar or a sanctions list.

    This transaction's commit makes every process reload them.
    """
    await tx.value(_SQL["lock"])


async def change(tx: Transaction, rail: Rail, day: date, closed: bool, reason: str) -> None:
    await tx.value(_SQL["change"], rail, day, closed, reason)


async def change_hours(tx: Transaction, rail: Rail, hours: str) -> None:
    await tx.value(_SQL["change_hours"], rail, hours)


async def gone_for(conn: Connection, rail: Rail, day: date) -> tuple[int, int]:
    """Return the count and the sum of the payments that are in flight for this value date."""
    ((count, cents),) = await conn.rows(_SQL["gone_for"], rail, day)
    return count, cents
