"""Reported balances, and what has been spent or set aside from each.

The schema keeps `spent_cents` as payments are released and fail.
"""

from collections.abc import Collection, Mapping
from datetime import datetime
from uuid import UUID

from storage.model.conditions import Account, Balance, Group
from storage.model.events import BalanceEvent
from storage.model.payments import Payment
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_rows, from_sound_rows

_SQL = queries.load(__name__)


async def lock(tx: Transaction, account: Account) -> Balance:
    await tx.value(_SQL["open"], [account.user_id], [account.name])
    return from_rows(Balance, await tx.rows(_SQL["lock"], *account))[0]


async def lock_free(tx: Transaction, accounts: Collection[Account]) -> list[Balance]:
    """Lock and return the balances that nobody else has locked.

    One that was never reported has nothing in it.
    """
    keys = list(zip(*accounts, strict=True))
    await tx.value(_SQL["open"], *keys)
    return from_rows(Balance, await tx.rows(_SQL["lock_free"], *keys))


async def report(
    tx: Transaction, account: Account, event: BalanceEvent, good_until: datetime
) -> None:
    stated = (event.balance_cents, event.occurred_at, list(event.included_payment_ids))
    await tx.value(_SQL["report"], *account, *stated, good_until)


async def earmarks(conn: Connection, accounts: Collection[Account]) -> dict[Group, int]:
    rows = await conn.rows(_SQL["earmarks"], *zip(*accounts, strict=True))
    return {Group(*row[:4]): row["left_cents"] for row in rows}


async def save_earmarks(tx: Transaction, left_cents: Mapping[Group, int]) -> None:
    """Store what is still set aside for each group, removing earmarks with nothing left."""
    if left_cents:
        groups = zip(*left_cents, strict=True)
        await tx.value(_SQL["save_earmarks"], *groups, list(left_cents.values()))


async def waiting_cents(conn: Connection, groups: Collection[Group]) -> dict[Group, int]:
    """Return the sum of each group's payments that are still to be funded."""
    rows = await conn.rows(_SQL["waiting"], *zip(*groups, strict=True)) if groups else []
    return {Group(*row[:4]): row["cents"] for row in rows}


async def with_freed_funds(conn: Connection, after: Account, limit: int) -> list[Balance]:
    """Return a page of the balances in which money may have come free since `mark_seen`."""
    return from_rows(Balance, await conn.rows(_SQL["with_freed_funds"], *after, limit))


async def mark_seen(conn: Connection, balance: Balance) -> None:
    await conn.value(_SQL["mark_seen"], *balance.key, balance.freed_count)


async def awaiting(conn: Connection, account: Account, after: UUID, limit: int) -> list[Payment]:
    """Return a page of the payments that are waiting for funds in this account."""
    return from_sound_rows(Payment, await conn.rows(_SQL["awaiting"], *account, after, limit))
