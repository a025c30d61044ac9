"""Finding the payments that need work, and locking them for release."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from uuid import UUID

from storage.model.payments import Payment, Payroll, State, UserStanding
from storage.model.schedules import Schedule
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_rows, from_sound_rows
from timers.rails import Rail
from timers.timetable import Window

_SQL = queries.load(__name__)
_LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)
_EVER = datetime(9999, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class DuePayment:
    """A payment that needed work when it was read. Whoever acts on it reads the row again."""

    user_id: str
    id: UUID
    shard: int
    schedule_id: UUID | None
    payment_method_id: UUID | None
    priority: int
    capture_order: int
    release_at: datetime
    state: State
    version: int
    amount_cents: int
    rail: Rail
    window_date: date | None
    window_name: str | None
    limited: bool  # its user has a daily limit, so the order of their payments decides outcomes


@dataclass(frozen=True, slots=True)
class DueQuery:
    """Which shards to load payments from, what to leave out, and how many to load."""

    shards: Collection[int]
    except_ids: Collection[UUID]
    except_users: Collection[str]
    limit: int

    def filters(self) -> tuple[list[UUID], list[str], int]:
        return list(self.except_ids), list(self.except_users), self.limit


@dataclass(frozen=True, slots=True)
class PendingWork:
    """What the running processes have to do."""

    now: datetime
    next_payment_at: datetime  # or a year from now, if that is sooner
    jobs_due: list[str]
    rails_awaited: list[str]  # by payments that are due


async def due(
    conn: Connection, query: DueQuery, now: datetime, rails: Collection[Rail]
) -> list[DuePayment]:
    """Return the warehoused payments on these rails whose time has come, the most urgent first."""
    shards, rows = list(query.shards), []
    if windowed := [rail for rail in rails if rail.has_windows]:
        rows += await conn.rows(_SQL["due_in_windows"], shards, now, *query.filters(), windowed)
    if others := [rail for rail in rails if not rail.has_windows]:
        rows += await conn.rows(
            _SQL["warehoused"], shards, _LONG_AGO, now, *query.filters(), False, others
        )
    rows.sort(key=lambda row: (row["priority"], row["release_at"], row["capture_order"]))
    return from_rows(DuePayment, rows[: query.limit])


async def upcoming(
    conn: Connection, query: DueQuery, now: datetime, until: datetime
) -> list[DuePayment]:
    """Return the warehoused payments whose time is near, the soonest first."""
    args = (list(query.shards), now, until, *query.filters(), True, list(Rail))
    return from_rows(DuePayment, await conn.rows(_SQL["warehoused"], *args))


async def unfinished(
    conn: Connection, query: DueQuery, now: datetime, *, include_unsent: bool
) -> list[DuePayment]:
    """Return the payments in flight that are due to be looked at by recovery."""
    args = (list(query.shards), now, include_unsent, *query.filters())
    return from_rows(DuePayment, await conn.rows(_SQL["unfinished"], *args))


async def high_value(
    conn: Connection, query: DueQuery, now: datetime, window: Window, from_cents: int
) -> list[DuePayment]:
    """Return the due payments of one window that are worth at least `from_cents`."""
    key = (window.rail, window.business_date, window.name, from_cents)
    rows = await conn.rows(_SQL["high_value"], *key, list(query.shards), now, *query.filters())
    return from_rows(DuePayment, rows)


async def dated_before(
    conn: Connection,
    rail: Rail,
    span: tuple[date, date],
    version: int,
    after: Payment | None,
    limit: int,
) -> list[Payment]:
    """Return warehoused payments for windows in that span, dated by an earlier calendar version."""
    position: tuple[object, ...] = (span[0], "", 0, UUID(int=0))
    if after:
        position = (after.window_date, after.window_name, after.amount_cents, after.id)
    while rows := await conn.rows(_SQL["dated_before"], rail, span[1], version, *position, limit):
        if page := from_sound_rows(Payment, rows):
            return page
        position = tuple(rows[-1][n] for n in ("window_date", "window_name", "amount_cents", "id"))
    return []


async def pending_work(conn: Connection) -> PendingWork:
    return from_rows(PendingWork, await conn.rows(_SQL["pending_work"]))[0]


async def lock_leases(tx: Transaction, owner: str, epochs: Mapping[int, int]) -> set[int]:
    """Return the shards that may release. None of them can change hands until `tx` ends."""
    rows = await tx.rows(_SQL["lock_leases"], owner, list(epochs), list(epochs.values()))
    return {row["shard"] for row in rows}


async def lock_due(
    tx: Transaction, candidates: Sequence[DuePayment | Payment], due_by: datetime
) -> tuple[dict[UUID, Payment], dict[UUID, Schedule]]:
    """Lock the candidates that are unchanged and due by then, with their schedules.

    Rows that someone else has locked are passed over, never waited for: the loader will offer
    them again, and one slow edit cannot delay the other claims.
    """
    keys = {(each.user_id, each.schedule_id) for each in candidates if each.schedule_id}
    rows = await tx.rows(_SQL["lock_schedules"], *zip(*keys, strict=True)) if keys else []
    schedules = {schedule.id: schedule for schedule in from_rows(Schedule, rows)}
    free = [
        (each.user_id, each.id, each.version)
        for each in candidates
        if each.schedule_id is None or each.schedule_id in schedules
    ]
    rows = await tx.rows(_SQL["lock_payments"], *zip(*free, strict=True), due_by) if free else []
    return {payment.id: payment for payment in from_rows(Payment, rows)}, schedules


async def lock_unchanged(
    tx: Transaction, payments: Sequence[Payment]
) -> tuple[dict[UUID, Payment], dict[UUID, Schedule]]:
    """Lock payments as `lock_due` does, whether or not they are due."""
    return await lock_due(tx, payments, _EVER)


async def standings(conn: Connection, payments: Collection[Payment]) -> dict[UUID, UserStanding]:
    keys = [payment.user_id for payment in payments], [payment.id for payment in payments]
    rows = await conn.rows(_SQL["standings"], *keys)
    return {found.id: found for found in from_rows(UserStanding, rows)}


async def spent_cents(conn: Connection, user_ids: Collection[str], day: date) -> Counter[str]:
    rows = await conn.rows(_SQL["spent"], list(user_ids), day) if user_ids else []
    return Counter({row["user_id"]: row["cents"] for row in rows})


async def payrolls(conn: Connection, user_ids: Collection[str], day: date) -> list[Payroll]:
    rows = await conn.rows(_SQL["payrolls"], list(user_ids), day) if user_ids else []
    return from_rows(Payroll, rows)


async def set_aside_unread(tx: Transaction, due: DuePayment, check_at: datetime) -> bool:
    """Park a payment whose row cannot be read or, if it is in flight, leave it until then.

    Return whether this parked it.
    """
    key = (due.user_id, due.id, due.version)
    return bool(await tx.value(_SQL["set_aside_unread"], *key, check_at))
