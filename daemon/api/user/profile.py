"""The routes that read, change, list and erase users."""

from dataclasses import replace
from typing import Annotated

from fastapi import Query, Response
from pydantic import (
    Field,
    StrictBool,
    StrictInt,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from actors.commands import erasure
from actors.commands.originators import waking
from actors.commands.user_transaction import UserTransaction
from actors.rules.notices import MAY_BE_MUTED
from actors.rules.refusals import Forbidden, Invalid, Missing
from actors.rules.schedules import intake
from daemon.api.calls import ForAnyUser, TheCall
from daemon.api.middleware import TheCaller, TheServices, guarded_router, reply
from daemon.api.pagination import DEFAULT_LIMIT, Limit, Page
from daemon.api.services import Moment
from daemon.api.views.users import UserOut, view, views
from daemon.fields import CompanyId, Email, Line, MetadataIn, Name, Strict, UserId, Zone
from storage.model.notices import NoticeKind
from storage.model.users import User, UserStatus
from storage.postgres.database import Connection, Transaction
from storage.tables.users import people, users

router = guarded_router("/v1", "users")

_PROFILE = {"name", "email", "phone", "address"}
_OF_AN_ORIGINATOR = (
    "company_ids",
    "may_originate_debits",
    "exposure_limit_cents",
    "approval_over_cents",
)
_NEVER_NULL = {"time_zone", "status", "sends_daily", "notifications", *_OF_AN_ORIGINATOR[:2]}
_SERVICE_ONLY = {"daily_limit_cents", "status", "sends_daily", "metadata", *_OF_AN_ORIGINATOR}


def _one_message(value: object, check: ValidatorFunctionWrapHandler) -> object:
    try:
        return check(value)
    except ValidationError:
        raise ValueError(
            "Give one line of up to 500 characters, or an object of up to ten such lines."
        ) from None


Address = Annotated[
    Line | Annotated[dict[Name, Line], Field(max_length=10)], WrapValidator(_one_message)
]


class UserIn(Strict):
    """Changes to a user. Fields that are left out keep their values, and null clears one."""

    name: Name | None = None
    email: Email | None = None
    phone: Name | None = None
    address: Address | None = Field(None, description="One line, or an object of named lines.")
    time_zone: Zone | None = None
    daily_limit_cents: StrictInt | None = Field(None, ge=0, le=10**15)
    status: UserStatus | None = None
    sends_daily: StrictBool | None = Field(
        None, description="Whether Nacha files to the same accounts on nearby dates are usual."
    )
    notifications: dict[NoticeKind, StrictBool] | None = Field(
        None, description="Whether each kind is wanted. Kinds that are left out stay as they are."
    )
    metadata: MetadataIn = Field(default_factory=dict)
    company_ids: tuple[CompanyId, ...] | None = Field(None, max_length=1000)
    may_originate_debits: StrictBool | None = None
    exposure_limit_cents: StrictInt | None = Field(None, ge=0, le=10**15)
    approval_over_cents: StrictInt | None = Field(None, ge=0, le=10**15)


def _muted(user: User, wanted: dict[NoticeKind, bool]) -> tuple[str, ...]:
    for kind, on in wanted.items():
        if not on and kind not in MAY_BE_MUTED:
            choices = ", ".join(MAY_BE_MUTED)
            raise Invalid(
                f"notifications.{kind}", f"This is always sent. These need not be: {choices}."
            )
    return tuple(kind for kind in MAY_BE_MUTED if not wanted.get(kind, kind not in user.muted))


@router.get("/user", operation_id="getUser", response_model=UserOut)
async def get_user(call: TheCall) -> Response:
    """Read a user. One that Duly has not met has the defaults."""

    async def query(conn: Connection, _: Moment) -> UserOut:
        return view(call.services.store.vault, await users.get(conn, call.user_id))

    return await call.read(query)


@router.put("/user", operation_id="updateUser", response_model=UserOut)
async def update_user(call: TheCall, body: UserIn) -> Response:
    """Change the fields that are given, and make the user if need be."""
    vault, given = call.services.store.vault, body.model_dump(exclude_unset=True)
    for name in given.keys() & _SERVICE_ONLY:
        call.need_service(name)
    for name in given.keys() & _NEVER_NULL:
        if given[name] is None:
            raise Invalid(name, "This cannot be null. Give a value, or leave it out.")

    async def change(user_tx: UserTransaction) -> UserOut:
        intake.check_not_erased(user := user_tx.user)
        if personal := {name: given.pop(name) for name in given.keys() & _PROFILE}:
            profile = replace(users.open_profile(vault, user), **personal)
            given["sealed_profile"] = users.seal_profile(vault, user.id, profile)
        muted = _muted(user, given.pop("notifications", {}))
        user = replace(user, muted=muted, **given)
        await users.save(user_tx.tx, [user])
        if personal:
            await people.index(user_tx.tx, vault, [user])
        if given.keys() & _OF_AN_ORIGINATOR:
            await waking.wake_held(user_tx.tx, user_tx.timetable, user.id)
        return view(vault, user)

    return await call.write(change)


@router.delete("/user", operation_id="eraseUser", response_model=UserOut)
async def erase_user(call: TheCall) -> Response:
    """Close a user for good, and erase their personal data. It is refused while money is moving."""
    call.need_service("user_id")

    async def change(tx: Transaction) -> UserOut:
        user_tx = await call.lock_user(tx)
        return view(user_tx.vault, await erasure.erase(user_tx))

    async with call.services.store.database.connection() as conn:
        if not await users.existing(conn, [call.user_id]):
            raise Missing("user_id", "Duly has nothing of a user with this id. Check its spelling.")
    async with call.services.long_work:
        return await call.commit(change, 200, long=True)


@router.get("/users", operation_id="listUsers", response_model=Page[UserOut])
async def list_users(
    services: TheServices,
    caller: TheCaller,
    user_id: ForAnyUser = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Annotated[UserId | None, Query()] = None,
) -> Response:
    """List every user, in order of id. Only the service may."""
    if not caller.is_service:
        raise Forbidden(None, "Only the service may list users. Use a token with that scope.")
    async with services.store.database.connection() as conn:
        if user_id:
            found = (await users.existing(conn, [user_id])).values()
            data, last_id = [view(services.store.vault, user) for user in found], None
        else:
            sound, last_id = await users.page(conn, cursor or "", limit)
            data = views(services.store.vault, sound)
    return reply(Page(data=data, next_cursor=last_id))
