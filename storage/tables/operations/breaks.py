"""Breaks: the differences that an operator must look into."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from uuid import UUID

from storage.model.payments import Attempt, Payment
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_rows
from timers.rails import Rail

_SQL = queries.load(__name__)
_PUT_RIGHT = "Later movements of the payment's money have put this right."


class BreakKind(StrEnum):
    """What sort of difference a break is."""

    MISSING = "missing"
    EXTRA = "extra"
    OTHER_AMOUNT = "other_amount"
    UNAPPLIED = "unapplied"
    UNMATCHED = "unmatched"
    UNKNOWN_CODE = "unknown_code"
    UNBACKED_LEG = "unbacked_leg"
    STRANDED_LEG = "stranded_leg"
    TAKEN_BACK_TWICE = "taken_back_twice"
    REFUND_FAILED = "refund_failed"
    NOT_RECOVERED = "not_recovered"
    BAD_FILE = "bad_file"
    BAD_ENTRY = "bad_entry"
    NOT_WITHDRAWN = "not_withdrawn"
    ACCOUNT_BLOCKED = "account_blocked"
    REJECTED_ENTRY = "rejected_entry"
    SANCTIONS_REFRESH = "sanctions_refresh"
    CORE_DECLINED = "core_declined"
    LOST_BATCH = "lost_batch"
    LOST_DEBIT = "lost_debit"


@dataclass(frozen=True, slots=True)
class Break:
    """A difference that an operator must look into. Its kind and subject identify it."""

    kind: BreakKind
    rail: Rail
    business_date: date
    subject: str
    detail: str
    amount_cents: int = 0
    user_id: str | None = None
    payment_id: UUID | None = None
    waiting_method_id: UUID | None = None  # whose payments are parked until this is resolved

    @classmethod
    def about(cls, attempt: Attempt, kind: BreakKind, subject: str, detail: str) -> "Break":
        whose = (attempt.amount_cents, attempt.user_id, attempt.payment_id)
        return cls(kind, attempt.rail, attempt.business_date, subject, detail, *whose)

    @classmethod
    def of(cls, payment: Payment, kind: BreakKind, detail: str) -> "Break":
        """Return a break of which a payment can have one."""
        day, subject = payment.business_date, str(payment.id)
        whose = (payment.amount_cents, payment.user_id, payment.id)
        return cls(kind, payment.rail, day or payment.value_date, subject, detail, *whose)


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredBreak(Break):
    """A break that has been stored, and so has an id."""

    id: UUID
    found_at: datetime
    resolved_at: datetime | None = None
    resolved_by: str | None = None
    resolution: str | None = None


async def add_breaks(conn: Connection, breaks: Sequence[Break]) -> bool:
    """Add breaks, and return whether any was new.

    One that was found before, even if resolved since, is not added.
    """
    return bool(breaks and await conn.rows(_SQL["add_breaks"], breaks))


async def keep_only(
    tx: Transaction, kinds: Sequence[BreakKind], subjects: Sequence[str], current: Sequence[Break]
) -> None:
    """Of the breaks of these kinds and subjects, leave open just the `current` ones.

    One that an operator has resolved is opened again only if it has become worse.
    """
    await tx.rows(_SQL["keep_only"], kinds, subjects, current, _PUT_RIGHT)


async def open_breaks(conn: Connection, after: UUID | None, limit: int) -> list[StoredBreak]:
    return from_rows(StoredBreak, await conn.rows(_SQL["open_breaks"], after, limit))


async def resolve_break(tx: Transaction, break_id: UUID, resolution: str) -> bool:
    return await tx.value(_SQL["resolve_break"], break_id, resolution) is not None


async def get_break(conn: Connection, break_id: UUID) -> StoredBreak | None:
    return next(iter(from_rows(StoredBreak, await conn.rows(_SQL["get_break"], break_id))), None)


async def awaited_by(conn: Connection, user_id: str, method_id: UUID) -> list[UUID]:
    """Return the ids of the open breaks that this method waits for."""
    return [row["id"] for row in await conn.rows(_SQL["awaited_by"], user_id, method_id)]


async def resolved_breaks(conn: Connection, after: UUID | None, limit: int) -> list[StoredBreak]:
    """Return a page of the breaks that have been resolved, the latest first."""
    return from_rows(StoredBreak, await conn.rows(_SQL["resolved_breaks"], after, limit))
