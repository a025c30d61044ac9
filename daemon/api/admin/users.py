"""The admin API: finding a person, all that there is to know of one, and freezing them."""

from dataclasses import replace
from datetime import date
from itertools import islice
from typing import Annotated

import trio
from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from actors.commands.locks import read_plans
from actors.rules.refusals import Conflict, Missing
from actors.rules.schedules import intake
from daemon.api.admin.staff import Operator, ReasonIn, Staff, add_to_audit_log, staff_router
from daemon.api.middleware import Ack, TheServices, reply
from daemon.api.pagination import DEFAULT_LIMIT, Cursor, Limit, Page, cut_page
from daemon.api.services import Moment, Services
from daemon.api.views import methods as method_views
from daemon.api.views import notices
from daemon.api.views import schedules as schedule_views
from daemon.api.views import users as user_views
from daemon.api.views.methods import MethodOut
from daemon.api.views.notices import NoticeOut
from daemon.api.views.schedules import ScheduleOut
from daemon.api.views.staff_payments import StaffPaymentOut, staff_views
from daemon.api.views.users import UserOut
from daemon.fields import Line, UserId
from storage.model.payments import Payment
from storage.model.users import User, UserStatus
from storage.postgres.database import Connection
from storage.tables.payments import payments, schedules
from storage.tables.users import methods, people, users
from storage.tables.users.people import StatusChange

router = staff_router("/users", "users")

_SHOWN = 25
_DATES_AHEAD = 3  # of each schedule
_MOST_METHODS = 100


class PersonOut(BaseModel, from_attributes=True):
    """What tells one user from another."""

    id: str
    name: str | None
    email: str | None
    phone: str | None
    status: UserStatus


class UserDetailOut(UserOut):
    """A user, with their methods, what is coming, and their latest payments and notices."""

    status_change: StatusChange | None
    methods: list[MethodOut] = Field(description=f"The first {_MOST_METHODS}.")
    coming: list[StaffPaymentOut] = Field(description="What has not left, the soonest first.")
    payments: list[StaffPaymentOut] = Field(description="The latest that have left or ended.")


class UserIn(ReasonIn):
    """The user to freeze or unfreeze, and the reason."""

    user_id: UserId


@router.get("", operation_id="findUsers", response_model=Page[PersonOut])
async def find_users(
    request: Request,
    services: TheServices,
    _: Staff,
    q: Annotated[Line, Query(description="An id, an email, a phone number, or words of a name.")],
    limit: Limit = DEFAULT_LIMIT,
    cursor: UserId | None = None,
) -> Response:
    """Find users, in any case. The audit log has who was found, and not what was typed."""
    vault = services.store.vault
    async with services.store.database.connection() as conn:
        found, next_cursor = await people.find(conn, vault, q, cursor or "", limit)
    data = list(map(PersonOut.model_validate, user_views.views(vault, found)))
    add_to_audit_log(request, found=", ".join(each.id for each in data) or "nobody")
    return reply(Page(data=data, next_cursor=next_cursor))


@router.get(
    "/{id:path}/schedules", operation_id="listUserSchedules", response_model=Page[ScheduleOut]
)
async def list_schedules(
    services: TheServices, _: Staff, id: UserId, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    async with services.store.database.connection() as conn:
        user = await _find(conn, id)
        found = await schedules.page(conn, user.id, after=cursor, limit=limit + 1)
        shown, next_cursor = cut_page(found, limit)
        data = await schedule_views.views(conn, await services.moment(conn), list(shown))
    return reply(Page(data=data, next_cursor=next_cursor))


@router.get(
    "/{id:path}/notifications", operation_id="listUserNotifications", response_model=Page[NoticeOut]
)
async def list_notifications(
    services: TheServices,
    _: Staff,
    id: UserId,
    limit: Limit = _SHOWN,
    cursor: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
) -> Response:
    """List what a user was told, newest first."""
    async with services.store.database.connection() as conn:
        user = await _find(conn, id)
        return reply(await notices.page_of(conn, services.store.vault, user.id, limit, cursor))


@router.get("/{id:path}", operation_id="showUser", response_model=UserDetailOut)
async def show_user(services: TheServices, _: Staff, id: UserId) -> Response:
    async with services.store.database.connection() as conn:
        user, moment = await _find(conn, id), await services.moment(conn)
        saved = await methods.page(conn, user.id, None, _MOST_METHODS)
        shown = UserDetailOut(
            **dict(user_views.view(moment.vault, user)),
            status_change=await people.status_change(conn, user.id),
            methods=[method_views.view(moment.vault, each) for each in saved],
            coming=await staff_views(conn, moment, await _coming(conn, moment, user.id)),
            payments=await staff_views(conn, moment, await payments.latest(conn, user.id, _SHOWN)),
        )
    return reply(shown)


@router.post("/freeze", operation_id="freezeUser", response_model=Ack)
async def freeze_user(services: TheServices, staff: Staff, body: UserIn) -> Response:
    """Freeze a user, so that each of their payments is parked when it comes due."""
    return await _set_status(services, staff, body.user_id, UserStatus.FROZEN)


@router.post("/unfreeze", operation_id="unfreezeUser", response_model=Ack)
async def unfreeze_user(services: TheServices, operator: Operator, body: UserIn) -> Response:
    return await _set_status(services, operator, body.user_id, UserStatus.ACTIVE)


async def _set_status(services: Services, actor: str, user_id: str, status: UserStatus) -> Response:
    async with services.store.database.transaction(actor) as tx:
        found = await _find(tx, user_id, "user_id")
        intake.check_not_erased(user := await users.lock(tx, found.id))
        if user.status is UserStatus.CLOSED:
            raise Conflict(None, "This user is closed, and only the service can change that.")
        await users.save(tx, [replace(user, status=status)])
    return reply(Ack())


async def _find(conn: Connection, typed: str, field: str = "id") -> User:
    user_id = await people.id_as_stored(conn, typed)
    if user := (await users.existing(conn, [user_id])).get(user_id):
        return user
    raise Missing(field, "There is no such user. Check the id.")


async def _coming(conn: Connection, moment: Moment, user_id: str) -> list[Payment]:
    """Return the user's waiting payments, with each schedule's next few dates."""
    coming = {each.id: each for each in await payments.soonest(conn, user_id, _SHOWN)}
    found = await schedules.page(conn, user_id, only_open=True, limit=DEFAULT_LIMIT)
    for plan in await read_plans(conn, moment.timetable, found, date.max):
        await trio.lowlevel.checkpoint()
        coming |= {each.id: each for each in islice(plan.projected(date.min), _DATES_AHEAD - 1)}
    return sorted(coming.values(), key=lambda each: (each.value_date, each.release_at))[:_SHOWN]
