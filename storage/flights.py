"""The writes that follow a claim: the provider's id, then the outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from uuid import UUID

from storage import queries
from storage.database import Session, Transaction
from storage.records import Attempt, Payment, State, from_row, from_rows

_SQL = queries.load("flights")


@dataclass(frozen=True, slots=True)
class Outcome:
    user_id: str
    payment_id: UUID
    number: int
    provider_ref: str | None
    state: State
    reason: str | None = None
    retryable: bool = True
    settlement_date: date | None = None
    receipt_number: str | None = None

    @classmethod
    def of(cls, attempt: Attempt, state: State) -> "Outcome":
        return cls(attempt.user_id, attempt.payment_id, attempt.number, attempt.provider_ref, state)


@dataclass(frozen=True, slots=True)
class Situation:
    """What the reconciler must know before it sends anything."""

    held: bool
    paid_elsewhere: bool
    clock_offset: timedelta
    now: datetime


async def submit(
    tx: Transaction, attempts: Sequence[Attempt], *, despite_hold: bool = False
) -> set[str]:
    """The provider's ids that were committed, and so may be confirmed."""
    submissions = [Outcome.of(attempt, State.SUBMITTED) for attempt in attempts]
    rows = await tx.rows(_SQL["submit"], submissions, tx.now, despite_hold)
    return {row["provider_ref"] for row in rows}


async def record(tx: Transaction, outcomes: Sequence[Outcome]) -> list[Payment]:
    """The payments that moved. A repeated or stale outcome moves nothing."""
    return from_rows(Payment, await tx.rows(_SQL["record"], outcomes, tx.now))


async def note(session: Session, attempt: Attempt, check_at: datetime | None = None) -> None:
    """Keep what an unfinished attempt has learnt and, if given, when to look at it again."""
    key = (attempt.user_id, attempt.payment_id, attempt.number)
    learnt = (attempt.key_generation, attempt.reason, attempt.retryable)
    await session.value(_SQL["note"], *key, *learnt, check_at)


async def situation(session: Session, payment: Payment) -> Situation:
    (row,) = await session.rows(_SQL["situation"], payment.user_id, payment.id)
    return from_row(Situation, row)
