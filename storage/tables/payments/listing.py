"""Listing payments, a page at a time, with no page reading more than a fixed number of rows."""

from dataclasses import dataclass
from datetime import date, datetime
from uuid import UUID

from storage.model.payments import Payment, PaymentKind, State
from storage.postgres.database import Connection
from storage.postgres.rows import from_row, from_rows, from_sound_rows

_MOST_READ = 5000


@dataclass(frozen=True, slots=True)
class Position:
    """Where a payment stands in a list."""

    value_date: date
    id: UUID
    captured_at: datetime | None = None

    @classmethod
    def of(cls, payment: Payment) -> "Position":
        return cls(payment.value_date, payment.id, payment.captured_at)


@dataclass(frozen=True, slots=True, kw_only=True)
class PaymentFilter:
    """Which payments to list, and in which order. A field that is None lets all of them pass."""

    user_id: str | None
    first: date | None = None
    last: date | None = None
    reference: str | None = None
    schedule_id: UUID | None = None
    state: State | None = None
    kind: PaymentKind | None = None
    newest_first: bool = False

    @property
    def order(self) -> tuple[str, ...]:
        """Within a date, a user's payments are by id, so that planned ones can be merged in."""
        if self.user_id is not None and not self.newest_first:
            return "value_date", "id"
        return "value_date", "captured_at", "id"


async def page(
    conn: Connection, wanted: PaymentFilter, after: Position | None, limit: int
) -> tuple[list[Payment], Position | None]:
    """Return a page, and where the next begins. A page that met few matches can be short."""
    values: list[object] = []

    def given(value: object) -> str:
        values.append(value)
        return f"${len(values)}"

    def where(conditions: dict[str, object]) -> str:
        stated = [sql.format(given(v)) for sql, v in conditions.items() if v is not None]
        return " and ".join(stated) or "true"

    indexed = where(
        {
            "user_id = {}": wanted.user_id,
            "value_date >= {}": wanted.first,
            "value_date <= {}": wanted.last,
            "reference is not null and upper(reference) = upper({})": wanted.reference,
            "schedule_id = {}": wanted.schedule_id,
        }
    )
    if after:
        position = ", ".join(given(getattr(after, name)) for name in wanted.order)
        indexed += (
            f" and ({', '.join(wanted.order)}) {'<' if wanted.newest_first else '>'} ({position})"
        )
    matches = where({"state = {}": wanted.state, "kind = {}": wanted.kind})
    most_read = limit + 1 if matches == "true" else _MOST_READ
    order = ", ".join(f"{name} desc" if wanted.newest_first else name for name in wanted.order)
    rows = await conn.rows(
        f"""select * from (
                select *, {matches} as matches, row_number() over () = {most_read} as is_last_read
                from (select * from payments where {indexed} order by {order} limit {most_read}) p
            ) p where matches or is_last_read limit {given(limit + 1)}""",
        *values,
    )
    matched = [row for row in rows if row["matches"]]
    # In a list of all users, one user's damaged row must not hide the others'.
    read = from_rows if wanted.user_id else from_sound_rows
    found = read(Payment, matched[:limit])
    if len(matched) > limit:
        return found, from_row(Position, matched[limit - 1])
    was_cut_short = rows and rows[-1]["is_last_read"]
    return found, from_row(Position, rows[-1]) if was_cut_short else None
