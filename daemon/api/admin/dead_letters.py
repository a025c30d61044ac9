"""The admin API: dead letters."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from uuid import UUID

from fastapi import Response
from pydantic import BaseModel, Field

from actors.notifications.channels import as_json
from actors.rules.refusals import Invalid
from daemon.api.admin.staff import Operator, Staff, staff_router
from daemon.api.middleware import TheServices, reply
from daemon.api.pagination import DEFAULT_LIMIT, Limit, Page
from daemon.fields import Name, Strict, clean_text
from storage.postgres.database import Connection
from storage.tables.notifications import deliveries, outbox
from storage.tables.notifications.deliveries import Delivery
from timers.rails import RAIL_ZONE

router = staff_router(tag="notices")

_AT_ONCE = 10_000


class LettersIn(Strict):
    """Which dead letters to act on: those that match or, with no field given, all of them."""

    id: UUID | None = None
    channel: Name | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class DeadLetter(Delivery):
    """A delivery that was given up, with what it was of."""

    about: str  # a notice's subject, or the type of an item of the feed
    payment_id: UUID | None


class CountOut(BaseModel):
    """How many dead letters were acted on."""

    count: int = Field(description=f"Up to {_AT_ONCE:,}. Ask again for more.")


@router.get("/dead-letters", operation_id="listDeadLetters", response_model=Page[DeadLetter])
async def list_dead_letters(
    services: TheServices,
    _: Staff,
    id: UUID | None = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: str | None = None,
) -> Response:
    async with services.store.database.connection() as conn:
        after = _position(cursor) if cursor else (id, "") if id else None
        found = [
            each for each in await deliveries.dead(conn, after, limit + 1) if id in (None, each.id)
        ]
        data = await _with_subjects(conn, found[:limit])
    next_cursor = f"{found[limit - 1].id}_{found[limit - 1].channel}" if found[limit:] else None
    return reply(Page[DeadLetter](data=data, next_cursor=next_cursor))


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


async def _with_subjects(conn: Connection, found: Sequence[Delivery]) -> list[DeadLetter]:
    """Add each notice's subject, without the names that it has when it is sent."""
    notices = await outbox.several(conn, [(each.user_id, each.notice_id) for each in found])
    letters = []
    for each in found:
        about, payment_id = each.item.type if each.item else "", None
        if notice := notices.get(each.notice_id):
            about, payment_id = str(as_json(notice, RAIL_ZONE)["subject"]), notice.payment_id
        elif each.item and each.item.subject == "payment":
            payment_id = UUID(each.item.object_id)
        values = {field.name: getattr(each, field.name) for field in fields(each)}
        letters.append(DeadLetter(**values, about=about, payment_id=payment_id))
    return letters


def _position(cursor: str) -> tuple[UUID, str]:
    id, _, channel = cursor.partition("_")
    try:
        return UUID(id), clean_text(channel)
    except ValueError:
        raise Invalid("cursor", "Give the `next_cursor` of the page before.") from None
