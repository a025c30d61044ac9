"""Finding payments for staff, who may not know whose they are."""

from dataclasses import astuple, dataclass, fields
from datetime import UTC, date, datetime
from uuid import UUID

from storage.model.payments import Payment
from storage.postgres.database import Connection
from storage.postgres.rows import from_row
from storage.tables.payments.listing import Position
from storage.tables.payments.payments import despite_damage

_CONDITIONS = {
    "id": "id = {}",
    "user_id": "user_id = {}",
    "receipt_number": "receipt_number = {}",
    "reference": "reference is not null and upper(reference) = upper({})",
    "trace_number": "id = any(array(select payment_id from attempts where trace_number = {}))",
    "amount_cents": "amount_cents = {}",
}
_ON_A_DAY = ("value_date = {}", "due_date = {} and due_date <> value_date")
ORDER = ("value_date", "captured_at", "id")
_LATEST_FIRST = f"order by {' desc, '.join(ORDER)} desc limit $4"
_AFTER_ALL = (date.max, datetime.max.replace(tzinfo=UTC), UUID(int=0))


@dataclass(frozen=True, slots=True)
class SearchFilter:
    """What staff know of a payment. A payment must match every field that is given."""

    id: UUID | None = None
    user_id: str | None = None
    receipt_number: str | None = None
    reference: str | None = None
    trace_number: str | None = None
    amount_cents: int | None = None
    day: date | None = None  # on which it was due, or its value date


async def find(
    conn: Connection, search_filter: SearchFilter, before: Position | None, limit: int
) -> tuple[list[Payment], Position | None]:
    """Return a page of the matching payments, latest value date first, and its end if more follow.

    Each combination of fields has a statement, and so an index, of its own.
    """
    pairs = zip(fields(search_filter), astuple(search_filter), strict=True)
    given = {field.name: value for field, value in pairs if value is not None}
    places = {name: f"${at}" for at, name in enumerate(given, 5)}
    conditions = [_CONDITIONS[name].format(at) for name, at in places.items() if name != "day"]
    # A date alone is read in order from its index. Any other field is the narrower, and leads.
    fence = "offset 0" if conditions else ""
    ways = [[way.format(places["day"])] for way in _ON_A_DAY] if "day" in places else [[]]
    each = (
        f"""(select * from (select * from payments where {" and ".join(conditions + way)} {fence}) p
             where (value_date, captured_at, id) < ($1, $2, $3) {_LATEST_FIRST})"""
        for way in ways
    )
    sql = f"select * from ({' union all '.join(each)}) found {_LATEST_FIRST}"
    position = (before.value_date, before.captured_at, before.id) if before else _AFTER_ALL
    rows = await conn.rows(sql, *position, limit + 1, *given.values())
    last = from_row(Position, rows[limit - 1]) if rows[limit:] else None
    return despite_damage(rows[:limit]), last


async def by_id(conn: Connection, payment_id: UUID) -> Payment | None:
    found, _ = await find(conn, SearchFilter(payment_id), None, 1)
    return next(iter(found), None)
