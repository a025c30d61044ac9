"""What is left of a payment, and the refunds and the reversal that go back on it."""

from collections.abc import Collection, Sequence
from datetime import date
from uuid import UUID

from storage.model.payments import Original, Payment
from storage.postgres import queries
from storage.postgres.database import Connection
from storage.postgres.rows import from_rows

_SQL = queries.load(__name__)


async def several(conn: Connection, keys: Collection[tuple[str, UUID]]) -> dict[UUID, Original]:
    """Return by id what is left of the payments that have these (user, id) keys."""
    rows = await conn.rows(_SQL["several"], *zip(*keys, strict=True)) if keys else []
    return {original.id: original for original in from_rows(Original, rows)}


async def get(conn: Connection, payment: Payment) -> Original:
    return (await several(conn, [(payment.user_id, payment.id)]))[payment.id]


async def behind(conn: Connection, found: Collection[Payment]) -> dict[UUID | None, Original]:
    """Return by id the originals of the refunds and reversals among these payments."""
    keys = {(p.user_id, p.original_payment_id) for p in found if p.original_payment_id}
    return {original.id: original for original in (await several(conn, keys)).values()}


async def going_back(conn: Connection, of: Collection[Payment]) -> list[Payment]:
    """Return these payments' refunds and reversals, in any state, oldest first."""
    keys = [payment.user_id for payment in of], [payment.id for payment in of]
    return from_rows(Payment, await conn.rows(_SQL["going_back"], *keys)) if of else []


async def sent_in_place_of(conn: Connection, reversals: Sequence[Payment]) -> Payment | None:
    """Return any entry that one user has imported since, in place of one that these reverse."""
    if not reversals:
        return None
    asked = (
        [each.original_payment_id for each in reversals],
        [each.captured_at for each in reversals],
    )
    rows = await conn.rows(_SQL["sent_in_place_of"], reversals[0].user_id, *asked)
    return next(iter(from_rows(Payment, rows)), None)


async def entries_like(
    conn: Connection,
    user_id: str,
    amounts_cents: Collection[int],
    account_digests: Collection[bytes],
    since: date,
) -> list[Payment]:
    """Find a user's ACH payments of any of these amounts and accounts, the latest first."""
    terms = (list(amounts_cents), list(account_digests), since)
    return from_rows(Payment, await conn.rows(_SQL["entries_like"], user_id, *terms))
