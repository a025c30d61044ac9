"""The feed: every committed change, in an order that a reader can follow."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from storage.postgres import queries
from storage.postgres.database import Connection
from storage.postgres.rows import from_rows
from storage.tables.notifications.feed_items import FeedItem

_SQL = queries.load(__name__)

KEPT_FOR = timedelta(days=35)
_MOST_READ = 20_000  # for one page, however few of them are of the types that it wants


@dataclass(frozen=True, slots=True)
class FeedProgress:
    """The positions that the feed now has, and the epoch in which they mean what they did."""

    epoch: UUID
    last_position: int
    pruned_through: int


async def extend(conn: Connection) -> bool:
    """Add all that has committed. Return False if another process is adding it just now."""
    return bool(await conn.value(_SQL["extend"]))


async def progress(conn: Connection) -> FeedProgress:
    return from_rows(FeedProgress, await conn.rows(_SQL["progress"]))[0]


async def at(conn: Connection, position: int) -> FeedItem | None:
    return next(iter(from_rows(FeedItem, await conn.rows(_SQL["at"], position))), None)


async def page(
    conn: Connection,
    after: int,
    last: int,
    user_id: str | None,
    types: Sequence[str] | None,
    limit: int,
) -> tuple[list[FeedItem], int]:
    """Return matching items, oldest first, and the position up to which there are no others."""
    if user_id is None:
        reach = min(after + _MOST_READ, last)
        rows = await conn.rows(_SQL["of_all"], after, reach, types, limit)
    else:
        most_read = _MOST_READ if types else limit
        reach = await conn.value(_SQL["reach_of_user"], user_id, after, most_read) or last
        rows = await conn.rows(_SQL["of_user"], after, reach, types, limit, user_id)
    items = from_rows(FeedItem, rows)
    return items, items[-1].position if len(items) == limit else reach


async def prune(conn: Connection, limit: int) -> int:
    """Delete up to `limit` of the oldest items, if they are old enough, and return how many."""
    count: int = await conn.value(_SQL["prune"], KEPT_FOR, limit)
    return count


async def add_readers(conn: Connection, channels: Collection[str]) -> None:
    """Have each channel that is new begin at the end of the feed."""
    await conn.value(_SQL["add_readers"], list(channels))


async def fan_out(conn: Connection, channel: str, types: Sequence[str], limit: int) -> bool:
    """Make deliveries of the channel's next `limit` items, and return whether there were any."""
    return await conn.value(_SQL["fan_out"], channel, types, limit) is not None
