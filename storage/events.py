"""The events that the operator's backend reports."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Literal
from uuid import UUID

from storage import queries
from storage.database import Session, Transaction
from storage.records import LineItem, from_rows

_SQL = queries.load("events")


@dataclass(frozen=True, slots=True, kw_only=True)
class BalanceEvent:
    type: Literal["balance"] = "balance"
    id: str
    account: str
    balance_cents: int
    occurred_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class DepositEvent:
    type: Literal["deposit"] = "deposit"
    id: str
    account: str
    amount_cents: int
    occurred_at: datetime
    payment_id: UUID | None = None  # of the payment that made it, if Duly did


@dataclass(frozen=True, slots=True, kw_only=True)
class BillEvent:
    type: Literal["bill"] = "bill"
    id: str
    revision: int
    account: str
    total_cents: int
    minimum_cents: int | None
    due_date: date
    line_items: tuple[LineItem, ...] = ()


Event = BalanceEvent | DepositEvent | BillEvent


@dataclass(frozen=True, slots=True)
class Received:
    user_id: str
    type: str
    account: str
    id: str
    revision: int
    content: Any
    received_at: datetime
    outcome: Literal["applied", "stale"]
    payment_ids: tuple[UUID, ...]  # made or changed by it


async def revisions(session: Session, user_id: str, event: Event) -> list[Received]:
    """What has been received under this event's id, oldest revision first."""
    key = (user_id, event.type, event.account, event.id)
    return from_rows(Received, await session.rows(_SQL["revisions"], *key))


async def add(tx: Transaction, received: Received) -> None:
    await tx.value(_SQL["add"], received)
