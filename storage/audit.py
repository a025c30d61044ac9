"""The audit's queries. The provider's charges are copied in, so memory stays flat."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from uuid import UUID

from storage import queries
from storage.database import Transaction
from storage.records import from_row, from_rows

_SQL = queries.load("audit")


@dataclass(frozen=True, slots=True)
class ProviderCharge:
    provider_ref: str
    user_id: str
    payment_id: UUID
    amount_cents: int
    succeeded: bool  # as against still processing


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str
    user_id: str | None
    subject: str | None  # a payment, a schedule, a break or a rail's day
    detail: str


@dataclass(frozen=True, slots=True)
class Sums:
    payments: int
    settled: int
    settled_cents: int
    provider_charges: int
    provider_cents: int
    posted_cents: int  # settlements, less returns


async def begin(tx: Transaction, since: date) -> datetime:
    """Make room for the providers' charges, and return when the earliest can have been made."""
    await tx.script(_SQL["create_charges"])
    begins_at: datetime = await tx.value(_SQL["begins_at"], since)
    return begins_at


async def add_charges(tx: Transaction, charges: Sequence[ProviderCharge]) -> None:
    await tx.value(_SQL["add_charges"], charges)


async def sums(tx: Transaction, since: date) -> Sums:
    (row,) = await tx.rows(_SQL["sums"], since)
    return from_row(Sums, row)


async def findings(tx: Transaction, since: date, limit: int) -> tuple[list[Finding], int]:
    """The first `limit` findings, and how many there are."""
    await tx.script("analyze provider_charges")
    await tx.value(_SQL["drop_earlier"], since)
    rows = await tx.rows(_SQL["findings"], tx.now, limit, since)
    return from_rows(Finding, rows), rows[0]["total"] if rows else 0
