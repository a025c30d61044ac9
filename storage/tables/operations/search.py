"""Finding payments for staff, who may not know whose they are."""

from dataclasses import astuple, dataclass, fields
from datetime import date
from uuid import UUID

from storage.model.payments import Payment
from storage.postgres.database import Connection
from storage.postgres.rows import from_rows
from storage.tables.payments.listing import Position

_CONDITIONS = {
    "id": "id = {}",
    "user_id": "user_id = {}",
    "receipt_number": "receipt_number = {}",
    "reference": "reference is not null and upper(reference) = upper({})",
    "trace_number": "id = any(array(select payment_id from attempts where trace_number = {}))",
    "amount_cents": "amount_cents = {}",
    "day": "{0} in (due_date, value_date) and value_date between {0}::date - 7 and {0}::date + 60",
}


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
) -> list[Payment]:
    """Return the matching payments, latest value date first.

    Each combination of fields has a statement, and so an index, of its own.
    """
    pairs = zip(fields(search_filter), astuple(search_filter), strict=True)
    given = {field.name: value for field, value in pairs if value is not None}
    where = " and ".join(_CONDITIONS[name].format(f"${at}") for at, name in enumerate(given, 4))
    sql = f"""select * from (select * from payments where {where} offset 0) p
              where (value_date, id) < ($1, $2) order by value_date desc, id desc limit $3"""
    position = (before.value_date, before.id) if before else (date.max, UUID(int=0))
    return from_rows(Payment, await conn.rows(sql, *position, limit, *given.values()))


async def by_id(conn: Connection, payment_id: UUID) -> Payment | None:
    return next(iter(await find(conn, SearchFilter(payment_id), None, 1)), None)
