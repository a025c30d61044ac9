"""The history of a schedule or a method, which the schema's triggers write."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from storage.postgres import queries
from storage.postgres.database import Connection
from storage.postgres.rows import from_rows

_SQL = queries.load(__name__)

Subject = Literal["schedules", "payment_methods"]


@dataclass(frozen=True, slots=True)
class Change:
    """One change to a row, with the new and the previous values of the columns that it changed."""

    number: int
    at: datetime
    actor: str
    type: str
    changed: dict[str, Any]
    previous: dict[str, Any]


async def page(
    conn: Connection, user_id: str, subject: Subject, id: UUID, after: int, limit: int
) -> list[Change]:
    """Return the changes that the API would have shown, oldest first."""
    return from_rows(Change, await conn.rows(_SQL["page"], user_id, subject, str(id), after, limit))
