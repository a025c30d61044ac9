"""The routes that list a user's notices, and send a payment's latest notice again."""

from typing import Annotated
from uuid import UUID

import orjson
import trio
from fastapi import Query, Response
from pydantic import Field

from actors.commands.user_transaction import UserTransaction
from actors.notifications.resending import resend
from daemon.api.calls import KeyedCall, TheCall
from daemon.api.middleware import guarded_router, reply
from daemon.api.pagination import DEFAULT_LIMIT, Limit, Page
from daemon.api.services import Moment
from daemon.api.views.notices import DeliveryOut, NoticeOut, page_of, views
from storage.model.notices import NoticeKind
from storage.postgres.database import Connection
from storage.tables.notifications import deliveries
from storage.tables.notifications.deliveries import DeliveryState

router = guarded_router("/v1", "notifications")

_DELIVERY_SECONDS = 5


class ResentOut(NoticeOut):
    """A notice that has been sent again, and whether the copy arrived."""

    copy_id: UUID = Field(description="The `id` of the deliveries that this request made.")
    delivered: bool = Field(description="Whether all of those had arrived by this reply.")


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
        only = {"kinds": [kind] if kind else [], "payment_id": payment_id, "summary_id": summary_id}
        return await page_of(conn, call.services.store.vault, call.user_id, limit, cursor, **only)

    return await call.read(query)


@router.post("/payments/{id}/notify", operation_id="notifyPayment", response_model=ResentOut)
async def notify_payment(call: KeyedCall, id: UUID) -> Response:
    """Send a payment's latest notice again, and wait a few seconds to say how that went."""
    engine, database = call.services.engine, call.services.store.database

    async def change(user_tx: UserTransaction) -> ResentOut:
        notice, copy_id = await resend(user_tx, engine.channels(), id)
        (view,) = await views(user_tx.tx, user_tx.vault, call.user_id, [notice])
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
