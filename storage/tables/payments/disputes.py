"""Cardholders' disputes. The money that they move is in `postings`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_rows

_SQL = queries.load(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredDispute:
    """A cardholder's dispute of a payment. Its `reason` and `status` are the provider's words."""

    user_id: str
    payment_id: UUID
    id: str
    amount_cents: int
    reason: str
    status: str
    stage: str  # inquiry, chargeback or closed
    needs_response: bool
    evidence_due_at: datetime | None
    taken_cents: int  # less what has been given back
    opened_at: datetime
    read_at: datetime  # when the provider was asked, so that an older answer replaces no newer one


async def of_payments(conn: Connection, user_id: str, ids: Sequence[UUID]) -> list[StoredDispute]:
    """Return these payments' disputes, oldest first."""
    return from_rows(StoredDispute, await conn.rows(_SQL["of_payments"], user_id, ids))


async def open_disputes(conn: Connection, after: str | None, limit: int) -> list[StoredDispute]:
    return from_rows(StoredDispute, await conn.rows(_SQL["open"], after or "", limit))


async def save(tx: Transaction, dispute: StoredDispute) -> None:
    await tx.value(_SQL["save"], dispute)
