"""The audit's queries. The provider's charges are copied in, so memory stays flat."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from uuid import UUID

from storage.errors import DamagedRow
from storage.model.schedules import SeriesVersion
from storage.postgres import queries
from storage.postgres.database import Row, Transaction
from storage.postgres.rows import from_row, from_rows

_SQL = queries.load(__name__)
_SCHEDULES_PER_PAGE = 200


@dataclass(frozen=True, slots=True)
class ListedPayment:
    """A charge or a transfer that a provider has listed, for the audit to compare."""

    provider_ref: str
    user_id: str
    payment_id: UUID
    amount_cents: int
    succeeded: bool  # as against still processing
    taken_back_cents: int


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that the audit found wrong."""

    kind: str
    user_id: str | None
    subject: str | None  # a payment, a schedule, an event, a break or a rail's day
    detail: str


@dataclass(frozen=True, slots=True)
class Sums:
    """The audit's totals: Duly's payments, the providers' charges and the postings."""

    payments: int
    settled: int
    settled_cents: int
    provider_charges: int
    provider_cents: int
    posted_cents: int  # settlements, less returns
    # A refund or a reversal is among the payments above. This is how much of them it is.
    going_back_cents: int
    # What disputes, and returns of a part, have since taken out of those totals.
    taken_back_cents: int
    provider_taken_back_cents: int


@dataclass(frozen=True, slots=True)
class DatedSchedule:
    """A schedule that pays on dates, with what the audit needs to check that none was missed."""

    user_id: str
    id: UUID
    next_due: date
    imported: bool = False
    versions: tuple[SeriesVersion, ...] = ()  # oldest first, and none if they cannot be read
    due_dates: frozenset[date] = frozenset()  # of its payments
    first_planned_id: UUID | None = None


async def begin(tx: Transaction, since: date) -> datetime:
    """Make room for the providers' charges, and return when the earliest can have been made."""
    await tx.script(_SQL["create_tables"])
    begins_at: datetime = await tx.value(_SQL["begins_at"], since)
    return begins_at


async def add_charges(tx: Transaction, charges: Sequence[ListedPayment]) -> None:
    await tx.value(_SQL["add_charges"], charges)


async def add_taken_back(tx: Transaction, provider_ref: str, cents: int) -> None:
    await tx.value(_SQL["add_taken_back"], provider_ref, cents)


async def dated_schedules(tx: Transaction, since: date) -> AsyncIterator[list[DatedSchedule]]:
    """Yield, a page at a time, the schedules that have dealt with any date from `since` on."""
    after = ("", UUID(int=0))
    while rows := await tx.rows(_SQL["dated_schedules"], *after, since, _SCHEDULES_PER_PAGE):
        yield [_dated_schedule(row) for row in rows]
        after = (rows[-1]["user_id"], rows[-1]["id"])


def _dated_schedule(row: Row) -> DatedSchedule:
    try:
        return from_row(DatedSchedule, row)
    except DamagedRow:
        return DatedSchedule(row["user_id"], row["id"], row["next_due"])


async def add_findings(tx: Transaction, found: Sequence[Finding]) -> None:
    if found:
        await tx.value(_SQL["add_findings"], found)


async def sums(tx: Transaction, since: date) -> Sums:
    (row,) = await tx.rows(_SQL["sums"], since)
    return from_row(Sums, row)


async def findings(
    tx: Transaction, since: date, providers: list[str], limit: int
) -> tuple[list[Finding], int]:
    """Return the first `limit` findings, and how many there are in all."""
    await tx.script("analyze provider_charges")
    await tx.value(_SQL["drop_earlier"], since)
    rows = await tx.rows(_SQL["findings"], tx.now, limit, since, providers)
    return from_rows(Finding, rows), rows[0]["total"] if rows else 0
