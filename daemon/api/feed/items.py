"""Items of the feed, each with its object as the API shows that now."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

import orjson
import structlog
from pydantic import BaseModel, Field, SkipValidation
from pydantic_core import to_jsonable_python

from daemon.api.services import Moment
from daemon.api.views import methods as method_views
from daemon.api.views import payments as payment_views
from daemon.api.views import schedules as schedule_views
from daemon.api.views import users as user_views
from daemon.api.views.batches import BatchOut
from daemon.api.views.methods import MethodOut
from daemon.api.views.payments import DisputeOut, PaymentOut
from daemon.api.views.schedules import ScheduleOut
from daemon.api.views.users import UserOut
from daemon.store import Store
from storage.errors import Unavailable
from storage.postgres.database import Connection, Database
from storage.tables.notifications.feed_items import FEED_TYPES, FeedItem
from storage.tables.payments import batches, disputes, payments, schedules
from storage.tables.users import methods, users

log = structlog.get_logger()


class AbsentOut(BaseModel):
    """What stands in for an object that cannot be shown."""

    id: str
    absent: Literal["removed", "unreadable"]


_Shown = PaymentOut | ScheduleOut | MethodOut | BatchOut | DisputeOut | UserOut | AbsentOut
_Key = tuple[str, str]  # a user's id, and an object's


class FeedItemOut(BaseModel):
    """One change to one object."""

    id: UUID
    type: str = Field(description=f"One of `{'`, `'.join(FEED_TYPES)}`.")
    created_at: datetime
    user_id: str
    data: Annotated[_Shown, SkipValidation]


class FeedWebhook(FeedItemOut):
    """An item of the feed, as a webhook carries it."""

    timestamp: datetime


async def describe(conn: Connection, store: Store, items: Sequence[FeedItem]) -> list[FeedItemOut]:
    """Give each item its object. One that cannot be read stops no other."""
    wanted: dict[str, set[_Key]] = defaultdict(set)
    for item in items:
        wanted[item.subject].add((item.user_id, item.object_id))
    moment, shown = await Moment.read(conn, store), {}
    for subject, keys in wanted.items():
        for each in await _read_or_set_aside(conn, store, moment, subject, list(keys)):
            shown[subject, str(each.id)] = each
    return [
        FeedItemOut(
            id=item.id,
            type=item.type,
            created_at=item.created_at,
            user_id=item.user_id,
            data=shown.get((item.subject, item.object_id))
            or AbsentOut(id=item.object_id, absent="removed"),
        )
        for item in items
    ]


def as_webhook(item: FeedItemOut) -> bytes:
    return orjson.dumps(to_jsonable_python(FeedWebhook(**dict(item), timestamp=item.created_at)))


async def webhook_bodies(
    store: Store, database: Database, items: Sequence[FeedItem]
) -> list[bytes]:
    async with database.snapshot() as tx:
        return [as_webhook(item) for item in await describe(tx, store, items)]


async def _read_or_set_aside(
    conn: Connection, store: Store, moment: Moment, subject: str, keys: list[_Key]
) -> Sequence[_Shown]:
    try:
        return await _read(conn, store, moment, subject, keys)
    except Unavailable:
        raise
    except Exception:
        if len(keys) == 1:
            log.exception("an object in the feed cannot be read", kind=subject, id=keys[0][1])
            return [AbsentOut(id=keys[0][1], absent="unreadable")]
    return [
        each
        for key in keys
        for each in await _read_or_set_aside(conn, store, moment, subject, [key])
    ]


async def _read(
    conn: Connection, store: Store, moment: Moment, subject: str, named: list[_Key]
) -> Sequence[_Shown]:
    if subject == "user":
        known = await users.existing(conn, [user_id for user_id, _ in named])
        return [user_views.view(store.vault, user) for user in known.values()]
    if subject == "dispute":
        return [DisputeOut.model_validate(each) for each in await disputes.several(conn, named)]
    keys = [(user_id, UUID(object_id)) for user_id, object_id in named]
    if subject == "payment":
        return await payment_views.views(
            conn, moment, [*(await payments.several(conn, keys)).values()]
        )
    if subject == "payment_method":
        saved = await methods.several(conn, keys)
        return [method_views.view(store.vault, method) for method in saved.values()]
    if subject == "batch":
        return [BatchOut.model_validate(batch) for batch in await batches.several(conn, keys)]
    by_user = defaultdict(list)
    for schedule in (await schedules.several(conn, keys)).values():
        by_user[schedule.user_id].append(schedule)
    return [
        each for its in by_user.values() for each in await schedule_views.views(conn, moment, its)
    ]
