"""The books file: all that was posted on a range of days, for the operator's own ledger.

It goes by the day of posting, in New York, so a day that is over never changes, and a result that
comes late is in a later file and not missed.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal

from gateway.rendering.spreadsheets import amount, csv_rows
from storage.model.payments import Direction
from storage.postgres.database import Database
from storage.tables.installation import installation
from storage.tables.payments import postings
from storage.tables.payments.postings import Posting, TracedPosting
from timers.calendars import ONE_DAY
from timers.local import LocalTime
from timers.rails import RAIL_ZONE, Rail

_PAGE = 1000
_LAST_COMMITS = timedelta(minutes=5)  # by when all that began before midnight have ended
_COLUMNS = (
    *("record", "kind", "rail", "direction", "count", "amount", "date", "receipt_number"),
    *("debit_account", "credit_account", "user_id", "payment_id", "attempt", "merchant"),
    *("reference", "reason", "payment_kind", "original_payment_id", "part"),
    *("debits", "credits", "net", "debit_ledger_account", "credit_ledger_account"),
    *("provider", "trace_number", "file", "company_id"),
)
_Row = dict[str, object]


@dataclass(slots=True)
class _Sums:
    """What some postings come to, with debits and credits each less what came back of them."""

    count: int = 0
    debit_cents: int = 0
    credit_cents: int = 0

    def add(self, posting: Posting) -> None:
        self.count += 1
        is_both = posting.rail is Rail.BOOK  # since it brings no money in, and sends none out
        if is_both or posting.direction is Direction.DEBIT:
            self.debit_cents += posting.net_cents
        if is_both or posting.direction is Direction.CREDIT:
            self.credit_cents += posting.net_cents

    def cells(self) -> dict[str, int | Decimal]:
        return {
            "count": self.count,
            "amount": amount(self.debit_cents + self.credit_cents),
            "debits": amount(self.debit_cents),
            "credits": amount(self.credit_cents),
            "net": amount(self.debit_cents - self.credit_cents),
        }


async def as_csv(
    database: Database, first: date, last: date, ledger_accounts: Mapping[str, str]
) -> AsyncIterator[bytes]:
    """Stream these days' postings as CSV, followed by their subtotals and their total.

    `ledger_accounts` has the operator's number for any of Duly's accounts.
    """
    midnight = LocalTime(time(0), RAIL_ZONE)
    after, end = (midnight.on(first), 0), midnight.on(last + ONE_DAY)
    subtotals: defaultdict[tuple[str, str, str], _Sums] = defaultdict(_Sums)
    total = _Sums()
    async with database.connection() as conn:
        over = (await installation.status(conn)).now >= end + _LAST_COMMITS
    yield csv_rows([_COLUMNS])
    while True:
        async with database.connection() as conn:
            page = await postings.in_order(conn, after, end, _PAGE)
        if not page:
            break
        for posting in page:
            subtotals[posting.kind, posting.rail, posting.direction].add(posting)
            total.add(posting)
        after = (page[-1].posted_at, page[-1].number)
        yield _csv([_entry(posting, ledger_accounts) for posting in page])
    rows: list[_Row] = [
        {"record": "subtotal", "kind": kind, "rail": rail, "direction": direction, **sums.cells()}
        for (kind, rail, direction), sums in sorted(subtotals.items())
    ]
    rows.append({"record": "total" if over else "total_so_far", **total.cells()})
    yield _csv([row | {"date": last} for row in rows])


def _entry(posting: TracedPosting, ledger_accounts: Mapping[str, str]) -> _Row:
    (sums := _Sums()).add(posting)
    return {name: getattr(posting, name, None) for name in _COLUMNS} | {
        "record": "entry",
        "debit_ledger_account": ledger_accounts.get(posting.debit_account),
        "credit_ledger_account": ledger_accounts.get(posting.credit_account),
        **sums.cells(),
    }


def _csv(rows: list[_Row]) -> bytes:
    return csv_rows([row.get(name) for name in _COLUMNS] for row in rows)
