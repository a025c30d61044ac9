"""Overrides: two operators' decision to open or close a session, or to take a step again."""

from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from uuid import UUID

from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_rows
from timers.rails import Rail

_SQL = queries.load(__name__)


class Action(StrEnum):
    """What an override does: open a session, close one, or run a step again."""

    OPEN = "open"
    CLOSE = "close"
    RERUN = "rerun"


@dataclass(frozen=True, slots=True)
class Override:
    """One operator's request for an override, and another's approval of it."""

    id: UUID
    action: Action
    rail: Rail
    business_date: date
    subject: str
    reason: str
    requested_by: str
    requested_at: datetime
    approved_by: str | None
    approved_at: datetime | None
    withdrawn_by: str | None


async def request_override(
    tx: Transaction, action: Action, rail: Rail, business_date: date, subject: str, reason: str
) -> Override:
    rows = await tx.rows(_SQL["request_override"], action, rail, business_date, subject, reason)
    return from_rows(Override, rows)[0]


async def lock_override(tx: Transaction, override_id: UUID) -> Override | None:
    return next(iter(from_rows(Override, await tx.rows(_SQL["lock_override"], override_id))), None)


async def approve_override(tx: Transaction, override_id: UUID) -> Override:
    return from_rows(Override, await tx.rows(_SQL["approve_override"], override_id))[0]


async def overrides(conn: Connection, limit: int) -> list[Override]:
    """Return the latest overrides, newest first."""
    return from_rows(Override, await conn.rows(_SQL["overrides"], limit))


async def get(conn: Connection, override_id: UUID) -> Override | None:
    return next(iter(from_rows(Override, await conn.rows(_SQL["get"], override_id))), None)


async def withdraw(tx: Transaction, override_id: UUID) -> Override:
    return from_rows(Override, await tx.rows(_SQL["withdraw"], override_id))[0]


async def at_stake(conn: Connection, override: Override) -> tuple[int, int]:
    """Return the count and the sum of the waiting payments that an override bears on."""
    asked = (override.action, override.rail, override.business_date, override.subject)
    ((count, cents),) = await conn.rows(_SQL["at_stake"], *asked)
    return count, cents
