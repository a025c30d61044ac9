"""The routes that show who changed what in a schedule or a method, and when."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel, Field

from actors.commands.methods import lifecycle
from actors.commands.schedules import no_such_schedule
from daemon.api.calls import TheCall
from daemon.api.middleware import guarded_router
from daemon.api.pagination import DEFAULT_LIMIT, Limit, Page
from daemon.api.services import Moment
from daemon.api.views.methods import MethodOut
from daemon.api.views.schedules import ScheduleOut
from storage.postgres.database import Connection
from storage.tables.payments import schedules
from storage.tables.users import changes
from storage.tables.users.changes import Change, Subject

router = guarded_router("/v1", "history")

_Cursor = Annotated[int, Query(ge=0, lt=2**63, description="The `next_cursor` of the page before.")]
_Columns = dict[str, Any]

# The history has only that these changed, since an erasure must leave nothing of them.
_NOT_KEPT = {"metadata": "metadata", "sealed_name": "name"}
_OF_A_SCHEDULE = {name: name for name in (*ScheduleOut.model_fields, "paused", "earlier_amounts")}
_OF_A_SCHEDULE |= {"time_of_day": "time", "window_name": "window", "trigger": "when"}
_OF_A_METHOD = {*MethodOut.model_fields, "expires", "verified_at"}


class FieldChange(BaseModel):
    """What one field was, and what it became. Both are null for one whose values are not kept."""

    field: str
    previous: Any
    value: Any


class ChangeOut(BaseModel):
    """One change to a schedule or a method."""

    at: datetime
    actor: str
    type: str = Field(description="As in the feed, such as `schedule.paused`.")
    changes: list[FieldChange]


@router.get(
    "/schedules/{id}/history", operation_id="getScheduleHistory", response_model=Page[ChangeOut]
)
async def get_schedule_history(
    call: TheCall, id: UUID, limit: Limit = DEFAULT_LIMIT, cursor: _Cursor = 0
) -> Response:
    """List a schedule's changes, oldest first. A skip is in its payment's history."""

    async def query(conn: Connection, _: Moment) -> Page[ChangeOut]:
        if await schedules.get(conn, call.user_id, id) is None:
            raise no_such_schedule()
        return await _page(conn, call.user_id, "schedules", id, cursor, limit)

    return await call.read(query)


@router.get(
    "/payment-methods/{id}/history",
    operation_id="getPaymentMethodHistory",
    response_model=Page[ChangeOut],
)
async def get_payment_method_history(
    call: TheCall, id: UUID, limit: Limit = DEFAULT_LIMIT, cursor: _Cursor = 0
) -> Response:
    """List a method's changes, oldest first, with each mandate that it has had."""

    async def query(conn: Connection, _: Moment) -> Page[ChangeOut]:
        await lifecycle.find(conn, call.user_id, id)
        return await _page(conn, call.user_id, "payment_methods", id, cursor, limit)

    return await call.read(query)


async def _page(
    conn: Connection, user_id: str, subject: Subject, id: UUID, after: int, limit: int
) -> Page[ChangeOut]:
    found = await changes.page(conn, user_id, subject, id, after, limit + 1)
    as_fields = _schedule_fields if subject == "schedules" else _method_fields
    next_cursor = str(found[limit - 1].number) if found[limit:] else None
    return Page(data=[_view(each, as_fields) for each in found[:limit]], next_cursor=next_cursor)


def _view(change: Change, as_fields: Callable[[_Columns], _Columns]) -> ChangeOut:
    was, now = as_fields(change.previous), as_fields(change.changed)
    fields = [
        FieldChange(field=name, previous=was.get(name), value=value)
        for name, value in sorted(now.items())
        if value != was.get(name) and name not in _NOT_KEPT
    ]
    fields += [
        FieldChange(field=name, previous=None, value=None)
        for column, name in _NOT_KEPT.items()
        if column in change.changed
    ]
    return ChangeOut(at=change.at, actor=change.actor, type=change.type, changes=fields)


def _schedule_fields(columns: _Columns) -> _Columns:
    """Return those of a schedule's columns that the API shows, under the API's names."""
    fields = {_OF_A_SCHEDULE[name]: v for name, v in columns.items() if name in _OF_A_SCHEDULE}
    if series := columns.get("series"):
        repeat = series["repeat"] and {name: v for name, v in series["repeat"].items() if v}
        fields |= {"start": series["start"], "repeat": repeat}
    return fields


def _method_fields(columns: _Columns) -> _Columns:
    """Return those of a method's columns that the API shows."""
    return {name: value for name, value in columns.items() if name in _OF_A_METHOD}
