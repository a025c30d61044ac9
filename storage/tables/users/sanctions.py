"""Versions of the sanctions list, and the matches against them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from storage.model.operator.sanctions import ListedName
from storage.model.payments import Payment
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_rows

_SQL = queries.load(__name__)


@dataclass(frozen=True, slots=True)
class ListVersion:
    """A version of the sanctions list, and who loaded it."""

    version: int
    digest: bytes
    entries: int
    aliases: int
    loaded_at: datetime
    actor: str


@dataclass(frozen=True, slots=True)
class Match:
    """A match between a name on a payment and a name on the sanctions list."""

    user_id: str
    payment_id: UUID
    subject: str
    entry: int
    listed_name: str
    version: int
    proposed_by: str | None = None  # the operator who has said that it is false


async def lists(conn: Connection, limit: int) -> list[ListVersion]:
    """Return the latest versions of the list, newest first."""
    return from_rows(ListVersion, await conn.rows(_SQL["lists"], limit))


async def latest(conn: Connection) -> ListVersion | None:
    return next(iter(await lists(conn, 1)), None)


async def names(conn: Connection, version: int) -> list[ListedName]:
    return [ListedName(*row) for row in await conn.rows(_SQL["names"], version)]


async def add(
    tx: Transaction, digest: bytes, entries: int, aliases: int, listed: Sequence[ListedName]
) -> ListVersion:
    return from_rows(ListVersion, await tx.rows(_SQL["add"], digest, entries, aliases, listed))[0]


async def add_matches(tx: Transaction, matches: Sequence[Match]) -> None:
    if matches:
        await tx.value(_SQL["add_matches"], matches)


async def uncleared(conn: Connection, matches: Collection[Match]) -> list[Match]:
    """Return the matches that no operator has cleared on any payment of the same user."""
    users = list({match.user_id for match in matches})
    cleared = {tuple(row) for row in await conn.rows(_SQL["cleared"], users)} if users else set()
    return [m for m in matches if (m.user_id, m.subject, m.entry) not in cleared]


async def clear(tx: Transaction, user_id: str, payment_id: UUID) -> bool:
    """Record an operator's word on each match, and return False if they had given it on all.

    The first operator proposes that a match be cleared, and the second clears it.
    """
    return bool(await tx.rows(_SQL["clear"], user_id, payment_id))


async def of_payments(conn: Connection, found: Collection[Payment]) -> list[Match]:
    """Return these payments' matches that have not been cleared."""
    keys = [payment.user_id for payment in found], [payment.id for payment in found]
    return from_rows(Match, await conn.rows(_SQL["of_payments"], *keys))
