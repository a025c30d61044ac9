"""Reading, locking and writing schedules."""

from collections.abc import AsyncGenerator, Collection, Sequence
from dataclasses import dataclass
from datetime import date
from uuid import UUID

from storage.model.payments import Payment
from storage.model.schedules import Schedule, ScheduleStatus
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_row, from_rows, from_sound_rows

_SQL = queries.load(__name__)
_MANY = 2000  # from which it is quicker to read every schedule

OPEN_NAME_INDEX = "schedules_open_name"


@dataclass(frozen=True, slots=True)
class PriorImport:
    """What the database already holds under an imported row's id and name."""

    id: UUID
    sealed_import_digest: bytes | None
    name_in_use: bool
    taken: list[date]


async def get(
    conn: Connection, user_id: str, schedule_id: UUID, *, lock: bool = False
) -> Schedule | None:
    row = await conn.row(_SQL["lock" if lock else "get"], user_id, schedule_id)
    return None if row is None else from_row(Schedule, row)


async def several(
    conn: Connection, keys: Collection[tuple[str, UUID]]
) -> dict[UUID | None, Schedule]:
    """Return the schedules that have these (user, id) keys, by id."""
    rows = await conn.rows(_SQL["several"], *zip(*keys, strict=True)) if keys else []
    return {schedule.id: schedule for schedule in from_rows(Schedule, rows)}


async def page(
    conn: Connection,
    user_id: str,
    *,
    limit: int,
    after: UUID | None = None,
    name: str | None = None,
    reference: str | None = None,
    shown_as: ScheduleStatus | None = None,
    only_open: bool = False,
    method_id: UUID | None = None,
) -> list[Schedule]:
    filters = (user_id, after, name, reference, shown_as, method_id, limit, only_open)
    return from_rows(Schedule, await conn.rows(_SQL["page"], *filters))


async def repeating_by(
    conn: Connection, day: date, limit: int
) -> AsyncGenerator[list[Schedule], None]:
    """Yield pages of all users' open schedules that may have a second due date by then."""
    early = await conn.rows(_SQL["next_due_by"], day, _MANY)
    keys = [[row[column] for row in early] for column in ("user_id", "schedule_id")]
    name, among = ("repeating_by_among", keys) if len(early) < _MANY else ("repeating_by", [])
    position = ("", UUID(int=0))
    while rows := await conn.rows(_SQL[name], day, *position, limit, *among):
        yield from_sound_rows(Schedule, rows)
        position = (rows[-1]["user_id"], rows[-1]["id"])


async def keep_imports_out(tx: Transaction) -> bool:
    """Keep imports from starting until `tx` ends, or return False if one is running."""
    return bool(await tx.value(_SQL["keep_imports_out"]))


async def lock_imports(tx: Transaction) -> None:
    """Wait for any other import to end, so that this one sees its rows as unchanged."""
    await tx.value(_SQL["lock_imports"])


async def prior(conn: Connection, keys: Sequence[tuple[str, UUID, str]]) -> dict[UUID, PriorImport]:
    """Return what is already stored under each (user, id, name), by id."""
    rows = await conn.rows(_SQL["prior"], *zip(*keys, strict=True)) if keys else []
    return {found.id: found for found in from_rows(PriorImport, rows)}


async def add(tx: Transaction, schedules: Sequence[Schedule]) -> None:
    await tx.value(_SQL["add"], schedules)


async def save(tx: Transaction, schedules: Sequence[Schedule]) -> None:
    await tx.value(_SQL["save"], schedules)


async def lock_watching(tx: Transaction, keys: Collection[tuple[str, str]]) -> list[Schedule]:
    """Lock the open schedules whose triggers watch any of these (user, `watch_key`)."""
    rows = await tx.rows(_SQL["lock_watching"], *zip(*keys, strict=True)) if keys else []
    return from_rows(Schedule, rows)


async def leads_to_credit(conn: Connection, user_id: str, ids: Collection[UUID]) -> bool:
    return bool(await conn.value(_SQL["leads_to_credit"], user_id, list(ids)))


async def may_be_the_payers(conn: Connection, user_id: str, schedule_id: UUID) -> bool:
    """Whether the user's own token made it, or a restore has lost it and kept only its payments."""
    return bool(await conn.value(_SQL["may_be_the_payers"], user_id, schedule_id))


async def lookalike(conn: Connection, new: Schedule, since: date, due_date: date) -> Payment | None:
    """Find a payment, made or to be made on those dates, of a like schedule, open or not."""
    terms = (new.name, new.merchant, new.amount_cents)
    rows = await conn.rows(_SQL["lookalike"], new.user_id, due_date, *terms, since)
    return next(iter(from_rows(Payment, rows)), None)


async def planned_cents(conn: Connection, schedule: Schedule) -> int:
    """Return the sum of `Payment.counted_cents` over all the schedule's payments."""
    return int(await conn.value(_SQL["planned_cents"], schedule.user_id, schedule.id))


async def last_due_dates(
    conn: Connection, schedule: Schedule, before: date, limit: int
) -> list[date]:
    """Return the due dates of the schedule's last few payments before a day, in order."""
    rows = await conn.rows(_SQL["last_due_dates"], schedule.user_id, schedule.id, before, limit)
    return sorted(row["due_date"] for row in rows)


async def is_beyond_total(conn: Connection, schedule: Schedule, payment: Payment) -> bool:
    """Whether trying a payment again could collect more than its schedule's lowered total."""
    if not payment.counts_as_tried or (schedule.left_cents or 0) >= 0:
        return False
    if not payment.attempt_count:  # once it was no longer dismissed, the excess would come off it
        return True
    place = (schedule.user_id, schedule.id, payment.due_date)
    ahead_cents = int(await conn.value(_SQL["cents_ahead_of"], *place))
    return ahead_cents + payment.amount_cents > (schedule.total_cents or 0)


async def by_id(conn: Connection, schedule_id: UUID) -> Schedule | None:
    """Return a schedule for staff, who may not know whose it is."""
    return next(iter(from_rows(Schedule, await conn.rows(_SQL["by_id"], schedule_id))), None)
