"""The settlement report: what each provider's statement should show for each day.

Unlike the books file, it goes by the day on which the money moved.
"""

from collections.abc import AsyncIterator
from dataclasses import asdict, astuple, dataclass
from datetime import date, time, timedelta

from actors.rules.refusals import Invalid
from gateway.rendering.spreadsheets import amount, csv_rows
from storage.postgres.database import Database
from storage.tables.core import core_transfers
from storage.tables.payments import postings
from timers.calendars import ONE_DAY
from timers.local import LocalTime
from timers.rails import RAIL_ZONE

_MOST_DAYS = 366
_COLUMNS = (
    *("date", "provider", "rail", "count", "debits", "credits", "debits_returned"),
    *("credits_returned", "disputed", "reinstated", "net"),
)


@dataclass(frozen=True, slots=True)
class Line:
    """The money that moved on one day, through one provider on one rail."""

    date: date
    provider: str
    rail: str
    count: int
    debit_cents: int
    credit_cents: int
    returned_debit_cents: int = 0
    returned_credit_cents: int = 0
    disputed_cents: int = 0
    reinstated_cents: int = 0
    net_cents: int = 0


async def by_day(database: Database, first: date, last: date) -> AsyncIterator[list[Line]]:
    """Yield each day's lines: one for each provider and rail on which money moved."""
    if (days := (last - first).days + 1) > _MOST_DAYS:
        raise Invalid("to", f"A settlement report covers up to {_MOST_DAYS} days.")
    midnight = LocalTime(time(0), RAIL_ZONE)
    for day in (first + timedelta(number) for number in range(days)):
        async with database.connection() as conn:
            settled = await postings.settlements(conn, day)
            span = (midnight.on(day), midnight.on(day + ONE_DAY))
            suspense = await core_transfers.suspense_movements(conn, *span)
        lines = [Line(day, **asdict(each), net_cents=each.net_cents) for each in settled]
        if suspense.count:
            sums = (suspense.in_cents, suspense.out_cents)
            net_cents = suspense.in_cents - suspense.out_cents
            lines.append(Line(day, "core", "suspense", suspense.count, *sums, net_cents=net_cents))
        yield lines


async def as_csv(database: Database, first: date, last: date) -> AsyncIterator[bytes]:
    heading = csv_rows([_COLUMNS])
    async for lines in by_day(database, first, last):
        rows = [(*row[:4], *map(amount, row[4:])) for row in map(astuple, lines)]
        yield heading + csv_rows(rows)
        heading = b""
