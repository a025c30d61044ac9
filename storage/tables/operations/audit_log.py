"""The audit log, which records what staff have done."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from datetime import date, datetime
from typing import Any, Literal
from uuid import UUID

from storage.postgres import queries
from storage.postgres.database import Connection
from storage.postgres.rows import from_rows
from timers.rails import RAIL_ZONE

_SQL = queries.load(__name__)

ActionOutcome = Literal["done", "refused", "failed"]


@dataclass(frozen=True, slots=True)
class StaffAction:
    """A line of the audit log. It has no outcome until its action has ended."""

    number: int
    at: datetime
    actor: str
    action: str
    subject: str
    outcome: ActionOutcome | None
    detail: dict[str, Any] | None


@dataclass(frozen=True, slots=True)
class ActionFilter:
    """Which lines of the audit log are wanted. Its dates are days in New York."""

    first: date | None = None
    last: date | None = None
    actor: str | None = None  # with its role or without
    action: str | None = None
    outcome: ActionOutcome | None = None


async def begin_action(conn: Connection, actor: str, action: str, subject: str) -> int:
    number: int = await conn.value(_SQL["begin_action"], actor, action, subject)
    return number


async def conclude_action(
    conn: Connection, number: int, outcome: ActionOutcome, detail: object = None
) -> None:
    await conn.value(_SQL["conclude_action"], number, outcome, detail)


async def record_action(
    conn: Connection, actor: str, action: str, subject: str, detail: object = None
) -> None:
    """Log an action as done, in the caller's own commit."""
    await conclude_action(conn, await begin_action(conn, actor, action, subject), "done", detail)


async def actions(
    conn: Connection, only: ActionFilter, before: int | None, limit: int
) -> list[StaffAction]:
    """Return a page of the audit log, newest first."""
    rows = await conn.rows(_SQL["actions"], before, limit, RAIL_ZONE, *astuple(only))
    return from_rows(StaffAction, rows)


async def about(conn: Connection, id: UUID, but_for: Sequence[str]) -> list[StaffAction]:
    """Return the latest actions on whatever has this id, other than those named."""
    return from_rows(StaffAction, await conn.rows(_SQL["about"], id, but_for))
