"""How many ACH debits each originator has sent, and how many have come back."""

from collections import Counter
from dataclasses import dataclass
from datetime import date

from storage.model.payments import Attempt
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_rows
from storage.tables.rails.rail_days import FIRST_ATTEMPT

_SQL = queries.load(__name__)

PAGE = 10_000


@dataclass(frozen=True, slots=True)
class DebitCount:
    """One originator's debits and their returns. The operator's own have no company."""

    company_id: str | None
    company_name: str | None
    debits: int
    returns: dict[str, int]  # by return code


async def record_day(tx: Transaction, business_date: date) -> None:
    """Count a day's debits for each originator, a page at a time. A repeat counts them afresh."""
    counts: Counter[str] = Counter()
    names: dict[str, str] = {}
    after = FIRST_ATTEMPT
    while rows := await tx.rows(_SQL["page_sent"], business_date, *after, PAGE):
        for row in rows:
            counts[row["company_id"]] += row["count"]
            names[row["company_id"]] = row["company_name"]
        after = rows[0][:3]
    await tx.value(_SQL["clear_day"], business_date)
    if ids := list(names):
        columns = ids, [names[id] for id in ids], [counts[id] for id in ids]
        await tx.value(_SQL["save_sent"], business_date, *columns)


async def add_adopted(tx: Transaction, attempt: Attempt) -> None:
    """Count an ACH debit that a restore had lost, since its day may have closed without it."""
    await tx.value(_SQL["add_adopted"], attempt.user_id, attempt.payment_id, attempt.number)


async def prune(conn: Connection, before: date, limit: int) -> int:
    """Delete some of the returns from before this day, and return how many."""
    pruned: int = await conn.value(_SQL["prune"], before, limit)
    return pruned


async def since(conn: Connection, first: date, own_company_id: str | None) -> list[DebitCount]:
    """Return each originator's counts. Files under `own_company_id` count as the operator's."""
    return from_rows(DebitCount, await conn.rows(_SQL["since"], first, own_company_id))
