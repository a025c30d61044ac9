"""The restore guard's records: holds, stray charges, and how far it has compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from storage import queries
from storage.database import Session, Transaction
from storage.records import from_rows

_SQL = queries.load("holds")


@dataclass(frozen=True, slots=True)
class Acquaintance:
    provider_ref: str
    recorded: bool  # as an attempt's
    known_stray: bool


async def compared_through(session: Session) -> datetime:
    instant: datetime = await session.value(_SQL["compared_through"])
    return instant


async def mark_compared(session: Session, through: datetime) -> None:
    """Does nothing under a hold, so that each comparison until it is lifted covers the gap."""
    await session.value(_SQL["mark_compared"], through)


async def acquaintance(
    session: Session, charges: Sequence[tuple[str, UUID, str]]
) -> dict[str, Acquaintance]:
    """For each (user, payment, provider's id)."""
    rows = await session.rows(_SQL["acquaintance"], *zip(*charges, strict=True)) if charges else []
    return {found.provider_ref: found for found in from_rows(Acquaintance, rows)}


async def place(session: Session) -> bool:
    """False if there is a hold already."""
    return await session.value(_SQL["place"]) is not None


async def lift(tx: Transaction, because: str) -> bool:
    """False if there is no hold."""
    return await tx.value(_SQL["lift"], because) is not None


async def add_stray(
    tx: Transaction, user_id: str, ref: str, payment_id: UUID, amount_cents: int, *, adopted: bool
) -> None:
    await tx.value(_SQL["add_stray"], user_id, ref, payment_id, amount_cents, adopted)


async def unresolved_strays(session: Session) -> int:
    """Strays whose payments could still be paid a second time from here."""
    return int(await session.value(_SQL["unresolved_strays"]))
