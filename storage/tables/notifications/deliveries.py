"""The delivery of each notice to each channel, and the dead letters."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from uuid import UUID

from storage.postgres import queries
from storage.postgres.database import Connection, Row, Transaction
from storage.postgres.rows import from_rows, from_sound_rows
from storage.tables.notifications.feed_items import FeedItem

_SQL = queries.load(__name__)


class DeliveryState(StrEnum):
    """Where a delivery stands."""

    PENDING = "pending"
    DELIVERED = "delivered"
    DEAD = "dead"
    DISCARDED = "discarded"  # a dead letter that an operator has given up


@dataclass(frozen=True, slots=True)
class Delivery:
    """The sending of one notice, or one item of the feed, to one channel, with its tries so far."""

    user_id: str
    id: UUID
    channel: str
    notice_id: UUID
    created_at: datetime
    next_at: datetime
    state: DeliveryState = DeliveryState.PENDING
    tries: int = 0
    finished_at: datetime | None = None
    error: str | None = None
    item: FeedItem | None = None  # of the feed, in place of a notice


async def add(tx: Transaction, deliveries: Sequence[Delivery]) -> None:
    if deliveries:
        await tx.value(_SQL["add"], deliveries)


async def channels_due(conn: Connection) -> list[str]:
    """Return the channels that have a delivery due, whether or not a process has taken it."""
    return [row["channel"] for row in await conn.rows(_SQL["channels_due"])]


async def take(conn: Connection, channel: str, limit: int, term: timedelta) -> list[Delivery]:
    """Take due deliveries, which no other process will take until `term` has passed."""
    taken = _deliveries(await conn.rows(_SQL["take"], channel, limit, term))
    return sorted(taken, key=lambda delivery: delivery.created_at)


async def save(conn: Connection, deliveries: Sequence[Delivery]) -> None:
    await conn.value(_SQL["save"], deliveries)


async def of_notices(conn: Connection, user_id: str, ids: Sequence[UUID]) -> list[Delivery]:
    return from_rows(Delivery, await conn.rows(_SQL["of_notices"], user_id, ids))


async def dead(conn: Connection, after: tuple[UUID, str] | None, limit: int) -> list[Delivery]:
    position = after or (UUID(int=0), "")
    return _deliveries(await conn.rows(_SQL["dead"], *position, limit))


async def replay(tx: Transaction, id: UUID | None, channel: str | None, limit: int) -> int:
    """Try these dead letters afresh, reopen their channels, and return how many there were."""
    count: int = await tx.value(_SQL["replay"], id, channel, limit, tx.now)
    return count


async def discard(tx: Transaction, id: UUID | None, channel: str | None, limit: int) -> int:
    count: int = await tx.value(_SQL["discard"], id, channel, limit)
    return count


async def close_channel(conn: Connection, channel: str) -> None:
    await conn.value(_SQL["close_channel"], channel)


async def is_closed(conn: Connection, channel: str) -> bool:
    return bool(await conn.value(_SQL["is_closed"], channel))


def _deliveries(rows: list[Row]) -> list[Delivery]:
    """One whose item is damaged comes without it, and so has nothing to send and is found dead."""
    return from_sound_rows(Delivery, rows, item=None)
