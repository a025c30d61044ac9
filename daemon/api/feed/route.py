"""The route /v1/feed, by which the operator's backend follows every change."""

import re
from collections.abc import Sequence
from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel, Field

from actors.rules.refusals import Forbidden, Gone, Invalid
from daemon.api.calls import ForAnyUser
from daemon.api.feed.items import FeedItemOut, describe
from daemon.api.middleware import TheCaller, TheServices, guarded_router, reply
from daemon.api.pagination import DEFAULT_LIMIT, Limit
from daemon.store import Store
from storage.postgres.database import Connection
from storage.tables.notifications import feed
from storage.tables.notifications.feed import FeedProgress
from storage.tables.notifications.feed_items import FEED_TYPES, types_named

router = guarded_router("/v1/feed", "feed")

NOW = "now"
_CURSOR = re.compile(r"([0-9a-f]{12})-([0-9]{1,18})-([0-9a-f]{8})?")
_CATCH_UP = (
    "To catch up, first take a new cursor from GET /v1/feed?cursor=now. Then list each kind of "
    "object that you keep, replace your copies with what is listed, and follow that cursor."
)


class FeedPage(BaseModel):
    """One page of the feed, oldest first."""

    data: list[FeedItemOut]
    next_cursor: str = Field(description="Keep this, and give it as `cursor`. It is never null.")
    has_more: bool = Field(description="If so, ask again at once, even after an empty page.")


@router.get("", operation_id="readFeed", response_model=FeedPage)
async def read_feed(
    services: TheServices,
    caller: TheCaller,
    user_id: ForAnyUser = None,
    cursor: Annotated[
        str | None, Query(description="A `next_cursor`, or `now`. By default, the oldest item.")
    ] = None,
    type: Annotated[
        str | None, Query(description="Types like `payment.settled` or `payment.*`, by commas.")
    ] = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Response:
    """Read the changes since a cursor. One that can no longer be followed is refused with 410."""
    if not caller.is_service:
        raise Forbidden(None, "Only the service may read the feed. Use a token with that scope.")
    types = named_types(type)
    await services.engine.catch_up_feed()
    return reply(await read_page(services.store, cursor, user_id, types, limit))


def named_types(patterns: str | None) -> Sequence[str] | None:
    try:
        return types_named((patterns or "").split(","), FEED_TYPES) or None
    except ValueError as error:
        raise Invalid("type", str(error)) from None


async def read_page(
    store: Store, cursor: str | None, user_id: str | None, types: Sequence[str] | None, limit: int
) -> FeedPage:
    async with store.database.snapshot() as tx:
        progress = await feed.progress(tx)
        after = await _position_of(tx, progress, cursor)
        items, reach = await feed.page(tx, after, progress.last_position, user_id, types, limit)
        return FeedPage(
            data=await describe(tx, store, items),
            next_cursor=await _cursor_at(tx, progress, reach),
            has_more=reach < progress.last_position,
        )


async def _cursor_at(conn: Connection, progress: FeedProgress, position: int) -> str:
    """A cursor also names the item that it is at, which shows a restore that placed no hold."""
    item = await feed.at(conn, position)
    return f"{progress.epoch.hex[:12]}-{position}-{item.id.hex[:8] if item else ''}"


async def _position_of(conn: Connection, progress: FeedProgress, cursor: str | None) -> int:
    if cursor in (None, ""):
        return progress.pruned_through
    if cursor == NOW:
        return progress.last_position
    if (parts := _CURSOR.fullmatch(cursor or "")) is None:
        raise Invalid("cursor", "Give the `next_cursor` of the page before, or `now`.")
    position, is_of_this_epoch = int(parts[2]), parts[1] == progress.epoch.hex[:12]
    if is_of_this_epoch and position < progress.pruned_through:
        days = feed.KEPT_FOR.days
        raise Gone(
            "cursor", f"What followed this is over {days} days old, and is gone. {_CATCH_UP}"
        )
    if not is_of_this_epoch or (
        position > progress.pruned_through and cursor != await _cursor_at(conn, progress, position)
    ):
        raise Gone(
            "cursor",
            "This is from before the database was restored or moved, or is another site's. Some of "
            f"what you have read may have been lost. {_CATCH_UP}",
        )
    return position
