"""The settlement report: what each provider's statement should show for each day.

Unlike the books file, it goes by the day on which the money moved.
"""

from collections.abc import AsyncIterator
from datetime import date, time, timedelta

from actors.rules.refusals import Invalid
from gateway.rendering.spreadsheets import amount, csv_rows
from storage.postgres.database import Database
from storage.tables.core import core_transfers
from storage.tables.payments import postings
from storage.tables.payments.postings import Settlement
from timers.calendars import ONE_DAY
from timers.local import LocalTime
from timers.rails import RAIL_ZONE

_MOST_DAYS = 366
_COLUMNS = (
    *("date", "provider", "rail", "count", "debits", "credits", "debits_returned"),
    *("credits_returned", "disputed", "reinstated", "net"),
)


async def as_csv(database: Database, first: date, last: date) -> AsyncIterator[bytes]:
    """Stream a row for each day, provider and rail on which money moved."""
    if (days := (last - first).days + 1) > _MOST_DAYS:
        raise Invalid("to", f"A settlement report covers up to {_MOST_DAYS} days.")
    midnight = LocalTime(time(0), RAIL_ZONE)
    yield csv_rows([_COLUMNS])
    for day in (first + timedelta(number) for number in range(days)):
        async with database.connection(long=True) as conn:
            rows = [_row(day, each) for each in await postings.settlements(conn, day)]
            span = (midnight.on(day), midnight.on(day + ONE_DAY))
            suspense = await core_transfers.suspense_movements(conn, *span)
        if suspense.count:
            sums = (
                suspense.in_cents,
                suspense.out_cents,
                0,
                0,
                0,
                0,
                suspense.in_cents - suspense.out_cents,
            )
            rows.append((day, "core", "suspense", suspense.count, *map(amount, sums)))
        yield csv_rows(rows)


def _row(day: date, each: Settlement) -> tuple[object, ...]:
    sums = (
        *(each.debit_cents, each.credit_cents, each.returned_debit_cents),
        *(each.returned_credit_cents, each.disputed_cents, each.reinstated_cents, each.net_cents),
    )
    return day, each.provider, each.rail, each.count, *map(amount, sums)
