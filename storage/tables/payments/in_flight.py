"""The writes that follow a claim: the provider's id, then the outcome."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any
from uuid import UUID

from storage.model.payments import Attempt, Payment, State
from storage.model.reasons import AnyReason
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_row, from_rows

_SQL = queries.load(__name__)


@dataclass(frozen=True, slots=True)
class Outcome:
    """A move of an attempt's payment to `state`, made only from one of `from_states`."""

    user_id: str
    payment_id: UUID
    number: int
    provider_ref: str | None
    from_states: tuple[State, ...]
    state: State
    reason: AnyReason | None = None
    retryable: bool = True
    business_date: date | None = None
    value_date: date | None = None
    settlement_date: date | None = None
    receipt_number: str | None = None
    return_code: str | None = None
    check_at: datetime | None = None  # when to look again at one that is still in flight

    @classmethod
    def of(cls, attempt: Attempt, state: State, *from_states: State, **facts: Any) -> "Outcome":
        key = (attempt.user_id, attempt.payment_id, attempt.number)
        return cls(*key, attempt.provider_ref, from_states, state, **facts)


@dataclass(frozen=True, slots=True)
class HoldStatus:
    """What recovery checks before it sends: any restore hold, and the clock."""

    held: bool
    clock_offset: timedelta
    now: datetime


async def submit(
    tx: Transaction, attempts: Sequence[Attempt], *, despite_hold: bool = False
) -> set[str]:
    """Mark attempts as submitted, and return the provider's ids that may now be confirmed."""
    submissions = [Outcome.of(attempt, State.SUBMITTED) for attempt in attempts]
    rows = await tx.rows(_SQL["submit"], submissions, tx.now, despite_hold)
    return {row["provider_ref"] for row in rows}


async def record(tx: Transaction, outcomes: Sequence[Outcome]) -> list[Payment]:
    """Apply outcomes, and return the payments that moved. A repeated or stale one moves nothing."""
    return from_rows(Payment, await tx.rows(_SQL["record"], outcomes, tx.now))


async def save_progress(
    conn: Connection, attempt: Attempt, check_at: datetime | None = None
) -> None:
    """Keep what an unfinished attempt has learnt and, if given, when to look at it again."""
    key = (attempt.user_id, attempt.payment_id, attempt.number)
    learnt = (attempt.key_generation, attempt.reason, attempt.retryable, attempt.blocks_method)
    await conn.value(_SQL["save_progress"], *key, *learnt, check_at)


async def hold_status(conn: Connection) -> HoldStatus:
    (row,) = await conn.rows(_SQL["hold_status"])
    return from_row(HoldStatus, row)


async def lock(tx: Transaction, keys: Collection[tuple[str, UUID]]) -> dict[UUID, Payment]:
    rows = await tx.rows(_SQL["lock"], *zip(*keys, strict=True)) if keys else []
    return {payment.id: payment for payment in from_rows(Payment, rows)}


async def attempts(
    conn: Connection, keys: Collection[tuple[str, UUID]]
) -> dict[UUID, list[Attempt]]:
    """Return all the attempts of each (user, payment), by payment id."""
    found: dict[UUID, list[Attempt]] = {payment_id: [] for _, payment_id in keys}
    rows = await conn.rows(_SQL["attempts"], *zip(*keys, strict=True)) if keys else []
    for attempt in from_rows(Attempt, rows):
        found[attempt.payment_id].append(attempt)
    return found


async def save_send_details(tx: Transaction, attempts: Sequence[Attempt]) -> None:
    """Keep a bank's id and trace number, or what has been decided about sending again."""
    if attempts:
        await tx.value(_SQL["save_send_details"], attempts)


async def check_again(tx: Transaction, times: Mapping[tuple[str, UUID], datetime]) -> None:
    if times:
        await tx.value(_SQL["check_at"], *zip(*times, strict=True), list(times.values()))
