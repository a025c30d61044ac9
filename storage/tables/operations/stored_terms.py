"""The open schedules and waiting payments that an upgrade may bear on."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from storage.postgres import queries
from storage.postgres.database import Connection
from storage.postgres.rows import from_rows
from timers.rails import Rail

_SQL = queries.load(__name__)
_PAGE = 5000


@dataclass(frozen=True, slots=True)
class StoredTerms:
    """An open schedule, or a payment that has yet to be sent."""

    kind: Literal["schedule", "payment"]
    user_id: str
    id: UUID
    rail: Rail
    reference: str | None
    has_addenda: bool


def credits_with_references(conn: Connection) -> AsyncIterator[StoredTerms]:
    return _all(conn, "credit_schedules", "credit_payments")


def debits_by_telephone(conn: Connection) -> AsyncIterator[StoredTerms]:
    """Yield the ACH debits of consumers whose mandates were given by telephone."""
    return _all(conn, "telephone_schedules", "telephone_payments")


async def _all(conn: Connection, *names: str) -> AsyncIterator[StoredTerms]:
    for name in names:
        after = ("", UUID(int=0))
        while page := from_rows(StoredTerms, await conn.rows(_SQL[name], *after, _PAGE)):
            for terms in page:
                yield terms
            after = (page[-1].user_id, page[-1].id)
