"""The daily file: all that was posted on one day, for the operator's own books.

It goes by the day of posting, in New York, so a day that is over never changes, and a result that
comes late is in a later file and not missed.
"""

from collections import Counter
from collections.abc import AsyncIterator
from datetime import date, time, timedelta

from gateway.rendering.spreadsheets import amount, csv_rows
from storage.postgres.database import Database
from storage.tables.installation import installation
from storage.tables.payments import postings
from storage.tables.payments.postings import Posting
from timers.calendars import ONE_DAY
from timers.local import LocalTime
from timers.rails import RAIL_ZONE

_PAGE = 1000
_LAST_COMMITS = timedelta(minutes=5)  # by when all that began before midnight have ended
_COLUMNS = (
    *("record", "kind", "rail", "direction", "count", "amount", "date", "receipt_number"),
    *("debit_account", "credit_account", "user_id", "payment_id", "attempt", "merchant"),
    *("reference", "reason", "payment_kind", "original_payment_id", "part"),
)


async def as_csv(database: Database, day: date) -> AsyncIterator[bytes]:
    """Stream the day's postings as CSV, followed by their subtotals and their total."""
    midnight = LocalTime(time(0), RAIL_ZONE)
    after, end = (midnight.on(day), 0), midnight.on(day + ONE_DAY)
    counts: Counter[tuple[str, str, str]] = Counter()
    cents: Counter[tuple[str, str, str]] = Counter()
    async with database.connection() as conn:
        over = (await installation.status(conn)).now >= end + _LAST_COMMITS
    yield csv_rows([_COLUMNS])
    while True:
        async with database.connection() as conn:
            page = await postings.in_order(conn, after, end, _PAGE)
        if not page:
            break
        for posting in page:
            counts[posting.kind, posting.rail, posting.direction] += 1
            cents[posting.kind, posting.rail, posting.direction] += posting.net_cents
        after = (page[-1].posted_at, page[-1].number)
        yield csv_rows(map(_entry, page))
    totals: list[tuple[object, ...]] = [
        ("subtotal", *key, counts[key], amount(cents[key]), day) for key in sorted(counts)
    ]
    name = "total" if over else "total_so_far"
    totals.append((name, None, None, None, counts.total(), amount(cents.total()), day))
    yield csv_rows((*row, *[None] * (len(_COLUMNS) - len(row))) for row in totals)


def _entry(p: Posting) -> tuple[object, ...]:
    return (
        *("entry", p.kind, p.rail, p.direction, 1, amount(p.net_cents), p.date, p.receipt_number),
        *(p.debit_account, p.credit_account, p.user_id, p.payment_id, p.attempt, p.merchant),
        *(p.reference, p.reason, p.payment_kind, p.original_payment_id, p.part),
    )
