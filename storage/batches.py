"""Batches: the payments that came in one Nacha file."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime
from uuid import UUID

from storage import identity, queries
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
    given_date: date | None


@dataclass(frozen=True, slots=True)
class Kin:
    """A payment that pays what some entry does. One that a restore recovered has no batch."""

    user_id: str
    id: UUID
    batch_id: UUID | None
    state: State
    due_date: date
    value_date: date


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


async def kin(
    session: Session, ids: Collection[UUID], dates: Collection[date | None]
) -> dict[tuple[UUID, UUID], list[Kin]]:
    """By family: any user's payments that were stated for, wanted on or paid on these dates."""
    families, found = set(map(identity.entry_family, ids)), defaultdict(list)
    when = (list(filter(None, dates)), list(map(identity.stated_bytes, dates)))
    rows = await session.rows(_SQL["kin"], *zip(*families, strict=True), *when) if ids else []
    for each in from_rows(Kin, rows):
        found[identity.entry_family(each.id)].append(each)
    return found


async def attach(tx: Transaction, user_id: str, batch_id: UUID, ids: list[UUID]) -> None:
    if ids:
        await tx.value(_SQL["attach"], user_id, batch_id, ids)


async def cancel_waiting(tx: Transaction, batch: Batch) -> None:
    await tx.value(_SQL["cancel_waiting"], batch.user_id, batch.id)
