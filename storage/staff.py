"""What staff have done: the holds that they have placed on rails, and the audit log."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from storage import queries
from storage.database import Session, Transaction
from storage.records import from_rows
from timers.rails import Rail

_SQL = queries.load("staff")

ActionOutcome = Literal["done", "refused", "failed"]


@dataclass(frozen=True, slots=True)
class RailHold:
    rail: Rail
    placed_at: datetime
    placed_by: str
    reason: str


@dataclass(frozen=True, slots=True)
class StaffAction:
    number: int
    at: datetime
    actor: str
    action: str
    subject: str
    outcome: ActionOutcome | None
    detail: dict[str, Any] | None


async def rail_holds(session: Session) -> list[RailHold]:
    return from_rows(RailHold, await session.rows(_SQL["rail_holds"]))


async def hold_rails(tx: Transaction, rails: Collection[Rail], reason: str) -> None:
    """It waits for the claims in progress, so none is committed after it."""
    await tx.value(_SQL["hold_rails"], list(rails), reason)
    await tx.value(_SQL["await_claims"])


async def lift_rails(tx: Transaction, rails: Collection[Rail]) -> bool:
    return bool(await tx.rows(_SQL["lift_rails"], list(rails)))


async def begin_action(session: Session, actor: str, action: str, subject: str) -> int:
    number: int = await session.value(_SQL["begin_action"], actor, action, subject)
    return number


async def conclude_action(
    session: Session, number: int, outcome: ActionOutcome, detail: object = None
) -> None:
    await session.value(_SQL["conclude_action"], number, outcome, detail)


async def record_action(
    session: Session, actor: str, action: str, subject: str, detail: object = None
) -> None:
    """One that is done, in the caller's own commit."""
    await conclude_action(
        session, await begin_action(session, actor, action, subject), "done", detail
    )


async def actions(session: Session, before: int | None, limit: int) -> list[StaffAction]:
    """Newest first."""
    return from_rows(StaffAction, await session.rows(_SQL["actions"], before, limit))
