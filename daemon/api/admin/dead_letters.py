"""The admin API: dead letters."""

from uuid import UUID

from fastapi import Response
from pydantic import BaseModel, Field

from actors.rules.refusals import Invalid
from daemon.api.admin.staff import Operator, Staff, staff_router
from daemon.api.middleware import TheServices, reply
from daemon.api.pagination import DEFAULT_LIMIT, Limit, Page
from daemon.fields import Name, Strict, clean_text
from storage.tables.notifications import deliveries
from storage.tables.notifications.deliveries import Delivery

router = staff_router(tag="notices")

_AT_ONCE = 10_000


class LettersIn(Strict):
    """Which dead letters to act on: those that match or, with no field given, all of them."""

    id: UUID | None = None
    channel: Name | None = None


class CountOut(BaseModel):
    """How many dead letters were acted on."""

    count: int = Field(description=f"Up to {_AT_ONCE:,}. Ask again for more.")


@router.get("/dead-letters", operation_id="listDeadLetters", response_model=Page[Delivery])
async def list_dead_letters(
    services: TheServices, _: Staff, limit: Limit = DEFAULT_LIMIT, cursor: str | None = None
) -> Response:
    async with services.store.database.connection() as conn:
        found = await deliveries.dead(conn, _position(cursor) if cursor else None, limit + 1)
    next_cursor = f"{found[limit - 1].id}_{found[limit - 1].channel}" if found[limit:] else None
    return reply(Page[Delivery](data=found[:limit], next_cursor=next_cursor))


@router.post("/dead-letters/replay", operation_id="replayDeadLetters", response_model=CountOut)
async def replay_dead_letters(
    services: TheServices, operator: Operator, body: LettersIn | None = None
) -> Response:
    body = body or LettersIn()
    async with services.store.database.transaction(operator) as tx:
        count = await deliveries.replay(tx, body.id, body.channel, _AT_ONCE)
    services.engine.hurry_deliveries()
    return reply(CountOut(count=count))


@router.post("/dead-letters/discard", operation_id="discardDeadLetters", response_model=CountOut)
async def discard_dead_letters(
    services: TheServices, operator: Operator, body: LettersIn
) -> Response:
    if not (body.id or body.channel):
        raise Invalid("id", "Give an `id` or a `channel`. Discarding cannot be undone.")
    async with services.store.database.transaction(operator) as tx:
        count = await deliveries.discard(tx, body.id, body.channel, _AT_ONCE)
    return reply(CountOut(count=count))


def _position(cursor: str) -> tuple[UUID, str]:
    id, _, channel = cursor.partition("_")
    try:
        return UUID(id), clean_text(channel)
    except ValueError:
        raise Invalid("cursor", "Give the `next_cursor` of the page before.") from None
