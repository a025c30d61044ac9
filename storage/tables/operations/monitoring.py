"""The statistics behind metrics, alerts and operators' reports."""

from dataclasses import dataclass
from datetime import date, datetime

from storage.model.payments import Direction, Payment, State
from storage.postgres import queries
from storage.postgres.database import Connection
from storage.postgres.failures import unstored_bad_rows
from storage.postgres.rows import from_rows
from timers.rails import Rail

_SQL = queries.load(__name__)


@dataclass(frozen=True, slots=True)
class Backlog:
    """One shard's payments that are due or in flight."""

    shard: int
    owned: bool
    due: int
    due_cents: int
    waited_seconds: float  # by the oldest that is due
    in_flight: int


@dataclass(frozen=True, slots=True)
class HealthMeasures:
    """The measures of unknown outcomes and of the outbox's delay."""

    unknown: int
    outbox_seconds: float


@dataclass(frozen=True, slots=True)
class AlertTotal:
    """The count and sum of all that now raises one kind of alert, with a few examples."""

    kind: str
    count: int
    amount_cents: int
    since: datetime | None
    examples: list[str] | None


@dataclass(frozen=True, slots=True)
class ReleaseVolume:
    """Payments that are to be released into one window in one minute."""

    rail: Rail
    window_date: date | None
    window_name: str | None
    release_at: datetime
    count: int
    amount_cents: int
    credit_cents: int


@dataclass(frozen=True, slots=True)
class SentVolume:
    """The payments of one direction that have been released for one window, and have not failed."""

    window_name: str | None
    direction: Direction
    count: int
    amount_cents: int


@dataclass(frozen=True, slots=True)
class Incident:
    """A holiday or a reason for return, and how many payments met it."""

    kind: str
    name: str | None
    day: date
    count: int


@dataclass(frozen=True, slots=True)
class Total:
    """The count and sum of the payments that share a merchant, rail, state and reason."""

    merchant: str
    rail: Rail
    state: State
    reason: str | None
    count: int
    amount_cents: int
    first_date: date
    last_date: date


async def backlog(conn: Connection, now: datetime) -> list[Backlog]:
    return from_rows(Backlog, await conn.rows(_SQL["backlog"], now))


async def vitals(conn: Connection, now: datetime) -> HealthMeasures:
    return from_rows(HealthMeasures, await conn.rows(_SQL["vitals"], now))[0]


async def alert_totals(conn: Connection) -> list[AlertTotal]:
    return from_rows(AlertTotal, await conn.rows(_SQL["alert_totals"]))


async def totals(conn: Connection) -> list[Total]:
    """Sum up every payment that has left the warehouse. This reads all history."""
    return from_rows(Total, await conn.rows(_SQL["totals"]))


async def incidents(conn: Connection) -> list[Incident]:
    """Return the holidays and returns that payments have met. This reads all history."""
    return from_rows(Incident, await conn.rows(_SQL["incidents"]))


async def example(conn: Connection) -> Payment | None:
    """Return a paid payment, preferably a card's that was declined first.

    This reads all history.
    """
    return next(iter(from_rows(Payment, await conn.rows(_SQL["example"]))), None)


async def coming(conn: Connection, before: datetime) -> list[ReleaseVolume]:
    """Count the payments to be released before then, by window and minute."""
    return from_rows(ReleaseVolume, await conn.rows(_SQL["coming"], before))


async def sent(conn: Connection, rail: Rail, business_date: date) -> list[SentVolume]:
    return from_rows(SentVolume, await conn.rows(_SQL["sent"], rail, business_date))


async def fold_counts(conn: Connection) -> None:
    """Add the latest changes into the counts of payments, which keeps those quick to read."""
    await conn.value(_SQL["fold_counts"])


async def store_bad_rows(conn: Connection) -> None:
    """Store the bad rows that this process has noted, so that every process alerts on them."""
    if noted := sorted(unstored := unstored_bad_rows.get(set())):
        await conn.value(_SQL["store_bad_rows"], *zip(*noted, strict=True))
        unstored.difference_update(noted)
