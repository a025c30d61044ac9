"""The returns that block a bank account, found by a keyed digest of the account's numbers."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from uuid import UUID

from storage.model.methods import AccountBlock, PaymentMethod
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_row, from_rows, from_sound_rows

_SQL = queries.load(__name__)


async def add(tx: Transaction, blocks: Sequence[AccountBlock]) -> bool:
    """Store blocks, and return whether any was new."""
    return bool(await tx.rows(_SQL["add"], blocks))


async def of_methods(
    conn: Connection, methods: Collection[PaymentMethod]
) -> dict[UUID, list[AccountBlock]]:
    """Return the blocks on each method's account, newest first.

    The methods need not be stored yet.
    """
    keys = [(method.user_id, method.id, method.last4, method.account_digest) for method in methods]
    found: dict[UUID, list[AccountBlock]] = defaultdict(list)
    for row in await conn.rows(_SQL["of_methods"], *zip(*keys, strict=True)) if keys else []:
        found[row["method_id"]].append(from_row(AccountBlock, row))
    return found


async def holders(
    conn: Connection,
    digest: bytes | None,
    since: datetime | None,
    after: PaymentMethod | None,
    limit: int,
) -> list[PaymentMethod]:
    """Return any user's active methods for this account, or for one blocked since then."""
    position = (after.user_id, after.id) if after else ("", UUID(int=0))
    rows = await conn.rows(_SQL["holders"], digest, since, *position, limit)
    return from_sound_rows(PaymentMethod, rows)


async def unidentified(
    conn: Connection, after: AccountBlock | None, limit: int
) -> list[AccountBlock]:
    """Return a page of the blocks whose accounts' numbers have not yet been looked up."""
    position = after.subject if after else ""
    return from_rows(AccountBlock, await conn.rows(_SQL["unidentified"], position, limit))


async def identify(conn: Connection, block: AccountBlock) -> None:
    found = (block.account_digest, block.last4)
    await conn.value(_SQL["identify"], block.subject, block.reason, *found)
