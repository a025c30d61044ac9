"""Cardholders' disputes. The money that they move is in `postings`."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from storage.model.payments import Payment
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


async def of_payments(conn: Connection, of: Collection[Payment]) -> list[StoredDispute]:
    """Return these payments' disputes, oldest first."""
    keys = [payment.user_id for payment in of], [payment.id for payment in of]
    return from_rows(StoredDispute, await conn.rows(_SQL["of_payments"], *keys)) if of else []


async def several(conn: Connection, keys: Collection[tuple[str, str]]) -> list[StoredDispute]:
    return from_rows(StoredDispute, await conn.rows(_SQL["several"], *zip(*keys, strict=True)))


async def open_disputes(conn: Connection, after: str | None, limit: int) -> list[StoredDispute]:
    return from_rows(StoredDispute, await conn.rows(_SQL["open"], after or "", limit))


async def save(tx: Transaction, dispute: StoredDispute) -> None:
    await tx.value(_SQL["save"], dispute)
