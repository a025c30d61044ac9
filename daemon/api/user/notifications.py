"""The routes that list a user's notices, and send a payment's latest notice again."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

import orjson
import trio
from fastapi import Query, Response
from pydantic import BaseModel, Field

from actors.commands.user_transaction import UserTransaction
from actors.notifications.channels import as_json
from actors.notifications.corrections import with_personal_facts
from actors.notifications.resending import resend
from daemon.api.calls import Call, KeyedCall, TheCall
from daemon.api.middleware import guarded_router, reply
from daemon.api.pagination import DEFAULT_LIMIT, Limit, Page
from daemon.api.services import Moment
from storage.model.notices import NoticeKind
from storage.postgres.database import Connection
from storage.tables.notifications import deliveries, outbox
from storage.tables.notifications.deliveries import DeliveryState
from storage.tables.notifications.outbox import StoredNotice
from storage.tables.users import users

router = guarded_router("/v1", "notifications")

_DELIVERY_SECONDS = 5


class DeliveryOut(BaseModel, from_attributes=True):
    """The delivery of a notice by one channel."""

    id: UUID
    channel: str
    state: DeliveryState
    tries: int
    created_at: datetime
    finished_at: datetime | None


class NoticeData(BaseModel):
    """A notice to a user."""

    id: UUID
    user_id: str
    kind: NoticeKind
    created_at: datetime
    payment_id: UUID | None
    schedule_id: UUID | None
    subject: str
    text: str
    facts: dict[str, Any]


class NoticeOut(NoticeData):
    """A notice to a user, with its deliveries."""

    summary_id: UUID | None
    deliveries: list[DeliveryOut]


class ResentOut(NoticeOut):
    """A notice that has been sent again, and whether the copy arrived."""

    copy_id: UUID = Field(description="The `id` of the deliveries that this request made.")
    delivered: bool = Field(description="Whether all of those had arrived by this reply.")


async def _views(conn: Connection, call: Call, found: Sequence[StoredNotice]) -> list[NoticeOut]:
    user_id, found = call.user_id, await with_personal_facts(conn, call.services.store.vault, found)
    zone = (await users.get(conn, user_id)).time_zone
    sent = await deliveries.of_notices(conn, user_id, [notice.id for notice in found])
    return [
        NoticeOut.model_validate(
            as_json(notice, zone)
            | {"summary_id": notice.summary_id}
            | {"deliveries": [each for each in sent if each.notice_id == notice.id]}
        )
        for notice in found
    ]


@router.get("/notifications", operation_id="listNotifications", response_model=Page[NoticeOut])
async def list_notifications(
    call: TheCall,
    kind: NoticeKind | None = None,
    payment_id: UUID | None = None,
    summary_id: Annotated[UUID | None, Query(description="List what a summary counts.")] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
) -> Response:
    """List the user's notices, newest first."""

    async def query(conn: Connection, _: Moment) -> Page[NoticeOut]:
        found = await outbox.page(
            conn,
            call.user_id,
            limit=limit + 1,
            before=cursor,
            kinds=[kind] if kind else [],
            payment_id=payment_id,
            summary_id=summary_id,
        )
        next_cursor = str(found[limit - 1].number) if found[limit:] else None
        return Page(data=await _views(conn, call, found[:limit]), next_cursor=next_cursor)

    return await call.read(query)


@router.post("/payments/{id}/notify", operation_id="notifyPayment", response_model=ResentOut)
async def notify_payment(call: KeyedCall, id: UUID) -> Response:
    """Send a payment's latest notice again, and wait a few seconds to say how that went."""
    engine, database = call.services.engine, call.services.store.database

    async def change(user_tx: UserTransaction) -> ResentOut:
        notice, copy_id = await resend(user_tx, engine.channels(), id)
        (view,) = await _views(user_tx.tx, call, [notice])
        return ResentOut(**dict(view), copy_id=copy_id, delivered=False)

    resent = ResentOut.model_validate(orjson.loads((await call.write(change)).body))
    engine.hurry_deliveries()
    give_up_at = trio.current_time() + _DELIVERY_SECONDS
    while True:
        async with database.connection() as conn:
            sent = await deliveries.of_notices(conn, call.user_id, [resent.id])
        copies = [each for each in sent if each.id == resent.copy_id]
        if all(copy.tries for copy in copies) or trio.current_time() > give_up_at:
            break
        await trio.sleep(0.1)
    resent.deliveries = [DeliveryOut.model_validate(each) for each in sent]
    resent.delivered = all(copy.state is DeliveryState.DELIVERED for copy in copies)
    return reply(resent)
