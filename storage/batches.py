"""Batches: the payments that came in one Nacha file."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from uuid import UUID

from storage import queries
from storage.database import Session, Transaction
from storage.records import Payment, State, from_rows

_SQL = queries.load("batches")


@dataclass(frozen=True, slots=True)
class Batch:
    user_id: str
    id: UUID
    created_at: datetime
    company_name: str
    value_date: date
    entries: int
    debit_cents: int
    credit_cents: int


async def add(tx: Transaction, batch: Batch) -> None:
    await tx.value(_SQL["add"], batch)


async def get(session: Session, user_id: str, batch_id: UUID) -> Batch | None:
    return next(iter(from_rows(Batch, await session.rows(_SQL["get"], user_id, batch_id))), None)


async def page(session: Session, user_id: str, after: UUID | None, limit: int) -> list[Batch]:
    """Newest first."""
    return from_rows(Batch, await session.rows(_SQL["page"], user_id, after, limit))


async def states(session: Session, batch: Batch) -> dict[State, int]:
    rows = await session.rows(_SQL["states"], batch.user_id, batch.id)
    return {State(row["state"]): row["count"] for row in rows}


async def payments(session: Session, batch: Batch, after: UUID | None, limit: int) -> list[Payment]:
    return from_rows(
        Payment, await session.rows(_SQL["payments"], batch.user_id, batch.id, after, limit)
    )


async def present(session: Session, user_id: str, ids: Collection[UUID]) -> set[UUID]:
    return {row["id"] for row in await session.rows(_SQL["present"], user_id, list(ids))}


async def elsewhere(
    session: Session, user_id: str, batch_id: UUID, digests: Sequence[bytes]
) -> dict[bytes, UUID]:
    """The other batch, for each of these entries that one has paid or is going to pay."""
    rows = await session.rows(_SQL["elsewhere"], user_id, batch_id, digests)
    return {row["entry_digest"]: row["batch_id"] for row in rows}


async def cancel_waiting(tx: Transaction, batch: Batch) -> None:
    await tx.value(_SQL["cancel_waiting"], batch.user_id, batch.id)
