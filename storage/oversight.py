"""Figures for operators."""

from dataclasses import dataclass
from datetime import date, datetime

from storage import queries
from storage.database import Session
from storage.records import State, from_rows

_SQL = queries.load("oversight")


@dataclass(frozen=True, slots=True)
class Backlog:
    shard: int
    due: int
    in_flight: int


@dataclass(frozen=True, slots=True)
class Trouble:
    kind: str
    count: int
    amount_cents: int
    since: datetime | None


@dataclass(frozen=True, slots=True)
class Total:
    merchant: str
    state: State
    reason: str | None
    month: date
    count: int
    amount_cents: int


async def backlog(session: Session, now: datetime) -> list[Backlog]:
    return from_rows(Backlog, await session.rows(_SQL["backlog"], now))


async def troubles(session: Session) -> list[Trouble]:
    """One for each kind, with a count of zero where all is well."""
    return from_rows(Trouble, await session.rows(_SQL["troubles"]))


async def totals(session: Session) -> list[Total]:
    """Everything that has left the warehouse. It reads all history."""
    return from_rows(Total, await session.rows(_SQL["totals"]))
