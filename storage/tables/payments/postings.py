"""The books: one posting for each settlement, and one for each time that money then comes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from uuid import UUID

from storage.model import identity
from storage.model.payments import Direction, Payment, PaymentKind, State
from storage.model.reasons import AnyReason
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_rows
from timers.rails import Rail

_SQL = queries.load(__name__)


class PostingKind(StrEnum):
    """What moved a posting's money. A refund or a reversal has a settlement of its own."""

    SETTLEMENT = "settlement"
    RETURN = "return"
    DISPUTE = "dispute"
    REINSTATEMENT = "reinstatement"  # of what a dispute had taken

    @property
    def sign(self) -> int:
        """Whether the money moved in its payment's direction, or against it."""
        return -1 if self in (PostingKind.RETURN, PostingKind.DISPUTE) else 1


@dataclass(frozen=True, slots=True)
class Posting:
    """An entry in the books, which debits one account and credits another by one amount."""

    user_id: str
    payment_id: UUID
    attempt: int
    kind: PostingKind
    number: int
    debit_account: str
    credit_account: str
    amount_cents: int
    date: date
    posted_at: datetime
    receipt_number: str
    rail: Rail
    direction: Direction
    merchant: str
    reference: str | None
    last4: str | None
    reason: AnyReason | None
    part: str  # empty, unless it is a dispute's or a return of part of the amount
    payment_kind: PaymentKind
    original_payment_id: UUID | None

    @property
    def net_cents(self) -> int:
        return self.amount_cents * self.kind.sign


@dataclass(frozen=True, slots=True)
class TracedPosting(Posting):
    """A posting, with what finds its payment in the provider's own records."""

    provider: str
    trace_number: str | None
    file: str | None  # the name of its Nacha file
    company_id: str | None  # as that file had it, or else as it was imported


@dataclass(frozen=True, slots=True)
class Settlement:
    """The money that moved on one day, through one provider on one rail."""

    provider: str
    rail: Rail
    count: int
    debit_cents: int
    credit_cents: int
    returned_debit_cents: int
    returned_credit_cents: int
    disputed_cents: int
    reinstated_cents: int

    @property
    def net_cents(self) -> int:
        """By how much the operator's balance at the provider rose."""
        came_in = self.debit_cents + self.returned_credit_cents + self.reinstated_cents
        return came_in - self.credit_cents - self.returned_debit_cents - self.disputed_cents


@dataclass(frozen=True, slots=True)
class Subtotal:
    """The count and sum of a user's postings or pending payments of one kind and direction."""

    kind: str  # a posting's, or `pending`
    payment_kind: PaymentKind
    direction: Direction
    count: int
    amount_cents: int


async def post(tx: Transaction, moved: Sequence[Payment], returned_on: date) -> None:
    """Post the payments that have just settled or been returned.

    An ACH entry that comes back before its settlement date is still settled by the banks, and so is
    its return. Both are posted, so that the books agree with the bank's statement.
    """
    if settled := [
        (p.user_id, p.id, p.receipt_number or identity.receipt_number(p.id))
        for p in moved
        if p.state is State.SETTLED or _came_back_unsettled(p)
    ]:
        await tx.value(_SQL["settle"], *zip(*settled, strict=True), tx.now)
    if returned := [(p.user_id, p.id) for p in moved if p.state is State.RETURNED]:
        await tx.value(_SQL["return"], *zip(*returned, strict=True), tx.now, returned_on)


def _came_back_unsettled(payment: Payment) -> bool:
    is_returned = payment.state is State.RETURNED and payment.rail is Rail.ACH
    return is_returned and payment.settlement_date is None


async def post_part(
    tx: Transaction, settled: Payment, kind: PostingKind, part: str, cents: int, day: date
) -> None:
    """Post money that has moved on a payment which stays settled. Each `part` is posted once."""
    key = (settled.user_id, settled.id, settled.attempt_count)
    await tx.value(_SQL["part"], *key, kind, part, cents, day, tx.now)


async def of_payment(conn: Connection, user_id: str, payment_id: UUID) -> list[Posting]:
    return from_rows(Posting, await conn.rows(_SQL["of_payment"], user_id, payment_id))


async def of_user(
    conn: Connection, user_id: str, after: tuple[date, int], through: date, limit: int
) -> list[Posting]:
    """Return a page of a user's postings, in order of date and number."""
    return from_rows(Posting, await conn.rows(_SQL["of_user"], user_id, *after, through, limit))


async def pending(
    conn: Connection, user_id: str, after: tuple[date, UUID], through: date, limit: int
) -> list[Payment]:
    """Return the payments that have yet to be posted, in order of value date and id."""
    return from_rows(Payment, await conn.rows(_SQL["pending"], user_id, *after, through, limit))


async def subtotals(conn: Connection, user_id: str, first: date, last: date) -> list[Subtotal]:
    return from_rows(Subtotal, await conn.rows(_SQL["subtotals"], user_id, first, last))


async def in_order(
    conn: Connection, after: tuple[datetime, int], before: datetime, limit: int
) -> list[TracedPosting]:
    """Return a page of all users' postings, in the order in which they were posted."""
    return from_rows(TracedPosting, await conn.rows(_SQL["in_order"], *after, before, limit))


async def settlements(conn: Connection, day: date) -> list[Settlement]:
    """Return the sums of all the money that moved on this day, whenever it was posted."""
    return from_rows(Settlement, await conn.rows(_SQL["settlements"], day))
