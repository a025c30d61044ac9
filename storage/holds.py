"""The restore guard's records: holds, stray charges, and how far it has compared."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from enum import StrEnum
from uuid import UUID

from storage import queries
from storage.database import Session, Transaction
from storage.records import from_rows

_SQL = queries.load("holds")


@dataclass(frozen=True, slots=True)
class Acquaintance:
    provider_ref: str
    recorded: bool  # as an attempt's
    claimed: bool  # its attempt is here, with this id or another or none
    awaited: bool  # its attempt is here, unfinished, and has no id yet
    known_stray: bool


class StrayOutcome(StrEnum):
    ADOPTED = "adopted"
    WITHDRAWN = "withdrawn"
    UNMATCHED = "unmatched"


@dataclass(frozen=True, slots=True)
class Stray:
    user_id: str
    provider_ref: str
    payment_id: UUID
    amount_cents: int
    outcome: StrayOutcome


async def acquaintance(
    session: Session, charges: Sequence[tuple[str, UUID, int, str]]
) -> dict[str, Acquaintance]:
    """For each (user, payment, attempt, provider's id)."""
    rows = await session.rows(_SQL["acquaintance"], *zip(*charges, strict=True)) if charges else []
    return {found.provider_ref: found for found in from_rows(Acquaintance, rows)}


async def place(session: Session) -> bool:
    """False if there is a hold already."""
    return await session.value(_SQL["place"]) is not None


async def lift(tx: Transaction, because: str) -> bool:
    """False if there is no hold."""
    return await tx.value(_SQL["lift"], because) is not None


async def add_stray(tx: Transaction, stray: Stray) -> None:
    await tx.value(_SQL["add_stray"], *astuple(stray))


async def payable_strays(session: Session) -> int:
    """Strays whose payments could still be paid a second time from here."""
    return int(await session.value(_SQL["payable_strays"]))


async def unmatched(session: Session, limit: int) -> list[Stray]:
    return from_rows(Stray, await session.rows(_SQL["unmatched"], limit))


async def resolve(tx: Transaction, provider_ref: str, resolution: str) -> bool:
    """False if no such stray waits."""
    return await tx.value(_SQL["resolve"], provider_ref, resolution) is not None
