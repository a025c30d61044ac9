"""A notice as the API shows it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from actors.notifications.channels import as_json
from actors.notifications.corrections import with_personal_facts
from daemon.api.pagination import Page
from storage.crypto.vault import Vault
from storage.model.notices import NoticeKind
from storage.postgres.database import Connection
from storage.tables.notifications import deliveries, outbox
from storage.tables.notifications.deliveries import DeliveryState
from storage.tables.notifications.outbox import StoredNotice
from storage.tables.users import users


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


async def views(
    conn: Connection, vault: Vault, user_id: str, found: Sequence[StoredNotice]
) -> list[NoticeOut]:
    found = await with_personal_facts(conn, vault, found)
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


async def page_of(
    conn: Connection, vault: Vault, user_id: str, limit: int, before: int | None = None, **only: Any
) -> Page[NoticeOut]:
    """Return a page of a user's notices, newest first."""
    found, last = await outbox.page(conn, user_id, limit=limit, before=before, **only)
    next_cursor = None if last is None else str(last)
    return Page(data=await views(conn, vault, user_id, found), next_cursor=next_cursor)
