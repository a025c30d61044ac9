"""Finding what users should hear of before it happens."""

from collections.abc import AsyncIterator, Sequence
from datetime import date, datetime, timedelta
from uuid import UUID

from storage.model.methods import PaymentMethod
from storage.model.payments import Payment
from storage.model.schedules import Schedule
from storage.postgres import queries
from storage.postgres.database import Connection, Database, Transaction
from storage.postgres.rows import from_rows, from_sound_rows

_SQL = queries.load(__name__)
_PAGE = 256
_FUNDED_PAGE = 50_000
_LAST_ID = UUID(int=2**128 - 1)
_LAST_IN_ORDER = 2**63 - 1


async def next_at(
    conn: Connection, looked_at: datetime, lead: timedelta, days_before_expiry: Sequence[int]
) -> datetime:
    """Return when there is next something to look at, or a year from now if that is sooner."""
    at: datetime = await conn.value(_SQL["next_at"], looked_at, lead, days_before_expiry)
    return at


async def releasing(
    database: Database, after: datetime, until: datetime
) -> AsyncIterator[list[Payment]]:
    """Yield pages of the payments that are to be released in that time."""
    async with database.connection() as conn:
        queues = await conn.rows(_SQL["busy_queues"], after, until)
    for queue in queues:
        position: tuple[object, ...] = (after, _LAST_IN_ORDER, _LAST_ID)
        while True:
            async with database.connection() as conn:
                rows = await conn.rows(_SQL["releasing"], *queue, *position, until, _PAGE)
            yield from_sound_rows(Payment, rows)
            if len(rows) < _PAGE:
                break
            position = (rows[-1]["release_at"], rows[-1]["capture_order"], rows[-1]["id"])


async def funded_ahead_of_a_file(
    database: Database, after: datetime, until: datetime
) -> AsyncIterator[list[tuple[str, UUID]]]:
    """Yield pages of (user, id) for the funded payments that came due then, and wait for a file."""
    position = ("", UUID(int=0))
    while True:
        async with database.connection() as conn:
            rows = await conn.rows(_SQL["funded_ahead"], after, until, *position, _FUNDED_PAGE)
        if not rows:
            return
        for start in range(0, len(rows), _PAGE):
            yield [(row["user_id"], row["id"]) for row in rows[start : start + _PAGE]]
        position = (rows[-1]["user_id"], rows[-1]["id"])


async def expiring(
    database: Database, after: date, through: date
) -> AsyncIterator[list[PaymentMethod]]:
    """Yield pages of the cards that expire in that time."""
    position = (after, _LAST_ID)
    while True:
        async with database.connection() as conn:
            rows = await conn.rows(_SQL["expiring"], *position, through, _PAGE)
        yield from_sound_rows(PaymentMethod, rows)
        if len(rows) < _PAGE:
            return
        position = (rows[-1]["expires"], rows[-1]["id"])


async def expecting(conn: Connection) -> list[tuple[str, UUID]]:
    """Return a page of (user, id) for the schedules whose bills should have come by now."""
    return [(row["user_id"], row["id"]) for row in await conn.rows(_SQL["expecting"], _PAGE)]


async def lock_expecting(tx: Transaction, keys: Sequence[tuple[str, UUID]]) -> list[Schedule]:
    """Lock those of these schedules whose bills have still not come."""
    rows = await tx.rows(_SQL["lock_expecting"], *zip(*keys, strict=True), tx.now)
    return from_rows(Schedule, rows)


async def mark_missing_unread(tx: Transaction, keys: Sequence[tuple[str, UUID]]) -> None:
    """Mark as missing the bills of schedules whose rows cannot be read."""
    await tx.value(_SQL["mark_missing_unread"], *zip(*keys, strict=True))
