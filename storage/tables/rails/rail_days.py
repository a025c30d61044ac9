"""A rail's business dates, each with its stored step and its sessions."""

from collections import Counter
from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from uuid import UUID

from storage.model.operator.rails import RailSession, SessionState
from storage.model.payments import Attempt, Direction
from storage.postgres import queries
from storage.postgres.database import Connection, Database, Transaction
from storage.postgres.rows import from_rows
from timers.rails import Rail
from timers.timetable import Window

_SQL = queries.load(__name__)
_MOVED_PER_PAGE = 128

STATEMENT_PAGE = 20_000
FIRST_ATTEMPT = ("", UUID(int=0), 0)


class Step(StrEnum):
    """A business day's steps, in order: five of kick-off, and then those of the end of day."""

    ROLL = "roll"
    LIMITS = "limits"
    SANCTIONS = "sanctions"
    OPEN = "open"
    RELEASE = "release"
    STOP = "stop"
    DRAIN = "drain"
    FINAL_BATCH = "final_batch"
    ACKNOWLEDGEMENTS = "acknowledgements"
    STATEMENT = "statement"
    RECONCILE = "reconcile"
    CLOSE = "close"


@dataclass(frozen=True, slots=True)
class StatementLine:
    """The count and sum of a day's attempts that share a direction and an outcome."""

    direction: Direction
    outcome: str
    count: int
    amount_cents: int


@dataclass(frozen=True, slots=True)
class LogLine:
    """A line in the log of a business day or of a file: who did what, and when."""

    at: datetime
    actor: str
    did: str


@dataclass(frozen=True, slots=True)
class Day:
    """One rail's business date, and how far its kick-off and end of day have got."""

    rail: Rail
    business_date: date
    covers_from: datetime
    kickoff_at: datetime
    ends_at: datetime
    next_step: Step | None = Step.ROLL
    opened_at: datetime | None = None
    closed_at: datetime | None = None
    statement: tuple[StatementLine, ...] | None = None
    log: tuple[LogLine, ...] = ()


@dataclass(frozen=True, slots=True)
class LiveSession(RailSession):
    """A session that has opened and not yet rolled, with what decides its next state."""

    unacknowledged: bool
    superseded: bool  # a later date has opened


async def unfinished(conn: Connection, rail: Rail) -> list[Day]:
    return from_rows(Day, await conn.rows(_SQL["unfinished"], rail))


async def latest(conn: Connection, rail: Rail) -> list[Day]:
    """Return the rail's last two days, newest first."""
    return from_rows(Day, await conn.rows(_SQL["latest"], rail))


async def lock_planning(tx: Transaction, rail: Rail) -> None:
    await tx.value(_SQL["lock_planning"], rail)


async def lock(tx: Transaction, rail: Rail, business_date: date) -> Day | None:
    return next(iter(from_rows(Day, await tx.rows(_SQL["lock"], rail, business_date))), None)


async def between(conn: Connection, rail: Rail | None, first: date, last: date) -> list[Day]:
    return from_rows(Day, await conn.rows(_SQL["between"], rail, first, last))


async def installed_at(conn: Connection) -> datetime:
    instant: datetime = await conn.value(_SQL["started_at"])
    return instant


async def add(
    tx: Transaction, days: Sequence[Day], windows: Sequence[Window], state: SessionState
) -> None:
    await tx.value(_SQL["add"], days, windows, state)


async def drop(tx: Transaction, day: Day) -> None:
    await tx.value(_SQL["drop"], day.rail, day.business_date)


async def save(tx: Transaction, day: Day) -> None:
    await tx.value(_SQL["save"], day)


async def sessions(
    conn: Connection, rail: Rail | None, first: date, last: date
) -> list[RailSession]:
    return from_rows(RailSession, await conn.rows(_SQL["sessions"], rail, first, last))


async def lock_sessions(tx: Transaction, rails: Collection[Rail], since: date) -> list[RailSession]:
    """Return the sessions from that date on. None can be stopped or closed until `tx` ends."""
    return from_rows(RailSession, await tx.rows(_SQL["lock_sessions"], list(rails), since))


async def lock_live_sessions(tx: Transaction, rail: Rail) -> list[LiveSession]:
    await tx.rows(_SQL["lock_live_sessions"], rail)
    # Read again, now that any claim that held one of them has committed.
    return from_rows(LiveSession, await tx.rows(_SQL["lock_live_sessions"], rail))


async def save_sessions(tx: Transaction, changed: Sequence[RailSession]) -> None:
    if changed:
        await tx.value(_SQL["save_sessions"], changed)


async def running(conn: Connection, rail: Rail) -> list[RailSession]:
    """Return the sessions that are open or draining."""
    return from_rows(RailSession, await conn.rows(_SQL["running"], rail))


async def release_from(conn: Connection, window: Window, instant: datetime | None) -> None:
    await conn.value(_SQL["release_from"], window.rail, window.business_date, window.name, instant)


async def moved_from(
    database: Database, window: Window, through: date, due_before: date
) -> AsyncIterator[list[tuple[str, UUID]]]:
    """Yield pages of (user, id) for the payments that this window may have lost to another."""
    wanted = (window.rail, window.business_date, window.name, through, due_before.isoformat())
    position: tuple[object, ...] = (window.business_date, "", 0, UUID(int=0))
    while True:
        async with database.connection() as conn:
            rows = await conn.rows(_SQL["moved_from"], *wanted, *position, _MOVED_PER_PAGE)
        if not rows:
            return
        yield [(row["user_id"], row["id"]) for row in rows]
        position = tuple(rows[-1])[:4]


async def mark_refilled(conn: Connection, window: Window) -> None:
    """Record that a reopened window's payments have been brought back to it."""
    await conn.value(_SQL["mark_refilled"], window.rail, window.business_date, window.name)


async def has_waiting(conn: Connection, window: Window) -> bool:
    return bool(
        await conn.value(_SQL["has_waiting"], window.rail, window.business_date, window.name)
    )


async def count_waiting(conn: Connection, window: Window, due_by: datetime) -> int:
    """Count this window's payments that are in the warehouse and due by then."""
    key = (window.rail, window.business_date, window.name)
    return int(await conn.value(_SQL["count_waiting"], *key, due_by))


async def first_busy_date(conn: Connection, rail: Rail, since: date, until: date) -> date:
    """Return the first date from `since` that has attempts or waiting payments, or else `until`."""
    day: date = await conn.value(_SQL["first_busy_date"], rail, since, until)
    return day


async def has_warehoused(conn: Connection, day: Day, due_by: datetime) -> bool:
    """Whether any payment could have been released by then, and has not been."""
    return bool(await conn.value(_SQL["warehoused"], day.rail, day.business_date, due_by))


async def hurry_unacknowledged(tx: Transaction, day: Day) -> None:
    await tx.value(_SQL["hurry_unacknowledged"], day.rail, day.business_date)


async def statement(conn: Connection, day: Day) -> list[StatementLine]:
    """Sum up the day's attempts by direction and outcome.

    It reads a page at a time, so that no query outlasts its timeout on a large day.
    """
    counts: Counter[tuple[str, str]] = Counter()
    cents: Counter[tuple[str, str]] = Counter()
    of_day, after = (day.rail, day.business_date), FIRST_ATTEMPT
    while rows := await conn.rows(_SQL["statement"], *of_day, *after, STATEMENT_PAGE):
        for row in rows:
            counts[row["direction"], row["outcome"]] += row["count"]
            cents[row["direction"], row["outcome"]] += row["amount_cents"]
        after = rows[0][:3]
    return [StatementLine(Direction(k[0]), k[1], counts[k], cents[k]) for k in sorted(counts)]


async def sent_summary(conn: Connection, day: Day, provider: str) -> tuple[int, datetime | None]:
    """Return how many attempts the provider has for the day, and a real time before the first."""
    (row,) = await conn.rows(_SQL["sent_summary"], day.rail, day.business_date, provider)
    return row[0], row[1]


async def sent(
    conn: Connection, day: Day, provider: str, after: Attempt | None, limit: int
) -> list[Attempt]:
    position = (after.user_id, after.payment_id, after.number) if after else FIRST_ATTEMPT
    rows = await conn.rows(_SQL["sent"], day.rail, day.business_date, *position, limit, provider)
    return from_rows(Attempt, rows)
