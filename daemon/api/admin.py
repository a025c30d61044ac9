"""The admin API's routes for operators."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from fastapi import Depends, Response
from pydantic import BaseModel

from actors import time_travel
from actors.instructions import payments as instructions
from actors.rules.refusals import Forbidden, Invalid, Missing
from daemon.api.gate import Services, TheCaller, TheServices, guarded_router, reply
from daemon.api.health import Health
from daemon.api.pages import DEFAULT_LIMIT, Cursor, Limit, Page, cut
from daemon.api.payments import PaymentOut, view
from daemon.api.tokens import Scope
from daemon.fields import Instant, Line, Name, Strict
from storage import holds, installation, leases, oversight, payments, users
from storage.database import Transaction
from storage.holds import Stray
from storage.leases import Lease
from storage.records import Payment, User

router = guarded_router(tag="operations")
sandbox_router = guarded_router(tag="sandbox")

Severity = Literal["page", "ticket"]
_ALERTS: dict[str, tuple[Severity, str]] = {
    "releases_held": (
        "page",
        "The provider has payments that this database did not: it is a restored backup, or a "
        "clone is running. Stop any clone, redo the cancels and edits that were lost, and then "
        "POST /hold/lift.",
    ),
    "outcome_unknown": (
        "page",
        "The provider has not said what became of these. Check its status, and Duly's key.",
    ),
    "stray_charge": (
        "page",
        "The provider charged for payments that are cancelled or already paid here. "
        "See GET /strays. Refund each at the provider or accept it, and then resolve it.",
    ),
    "overdue": (
        "page",
        "These are past their value date and have not been released. Check that every shard has "
        "an owner, that no hold is in force, and that the provider can be reached.",
    ),
    "parked": ("ticket", "See GET /parked, then release or cancel each one."),
}


def _needs(*scopes: Scope) -> Callable[[TheCaller], Awaitable[str]]:
    async def actor(caller: TheCaller) -> str:
        for scope in scopes:
            if scope in caller.scopes:
                return f"{scope}:{caller.subject}"
        raise Forbidden(None, f"This needs a token with the scope {' or '.join(scopes)}.")

    return actor


Operator = Annotated[str, Depends(_needs(Scope.OPERATOR))]
Staff = Annotated[str, Depends(_needs(Scope.OPERATOR, Scope.SUPPORT))]


class ShardOut(BaseModel):
    shard: int
    owner: str | None
    epoch: int
    due: int
    in_flight: int


class Alert(BaseModel):
    kind: str
    severity: Severity
    count: int
    amount_cents: int
    since: datetime | None
    detail: str


class ReasonIn(Strict):
    reason: Line


class ClockIn(Strict):
    advance_to: Instant | None = None
    jump_to: Instant | None = None


class ClockOut(BaseModel):
    now: datetime


@router.get("/shards", operation_id="listShards", response_model=Page[ShardOut])
async def list_shards(services: TheServices, _: Staff) -> Response:
    async with services.store.database.session() as session:
        backlog = await oversight.backlog(session, (await installation.status(session)).now)
        pairs = zip(await leases.list_all(session), backlog, strict=True)
    return reply(Page(data=[ShardOut.model_validate(asdict(a) | asdict(b)) for a, b in pairs]))


@router.get("/leases", operation_id="listLeases", response_model=Page[Lease])
async def list_leases(services: TheServices, _: Staff) -> Response:
    async with services.store.database.session() as session:
        return reply(Page[Lease](data=await leases.list_all(session)))


@router.get("/alerts", operation_id="listAlerts", response_model=Page[Alert])
async def list_alerts(services: TheServices, _: Staff) -> Response:
    async with services.store.database.session() as session:
        troubles = await oversight.troubles(session)
    alerts = [
        Alert(severity=_ALERTS[t.kind][0], detail=_ALERTS[t.kind][1], **asdict(t))
        for t in troubles
        if t.count
    ]
    return reply(Page(data=alerts))


@router.get("/parked", operation_id="listParked", response_model=Page[PaymentOut])
async def list_parked(
    services: TheServices, _: Staff, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    async with services.store.database.session() as session:
        found, next_cursor = cut(await payments.parked(session, cursor, limit + 1), limit)
        return reply(Page(data=[await view(session, p) for p in found], next_cursor=next_cursor))


@router.post("/parked/{id}/release", operation_id="releaseParked", response_model=PaymentOut)
async def release_parked(services: TheServices, operator: Operator, id: UUID) -> Response:
    return await _act_on_parked(services, operator, id, instructions.unpark)


@router.post("/parked/{id}/cancel", operation_id="cancelParked", response_model=PaymentOut)
async def cancel_parked(services: TheServices, staff: Staff, id: UUID) -> Response:
    return await _act_on_parked(services, staff, id, instructions.cancel)


@router.post("/hold/lift", operation_id="liftHold", response_model=Health)
async def lift_hold(services: TheServices, operator: Operator, body: ReasonIn) -> Response:
    await services.engine.guard.lift_hold(operator, body.reason)
    return reply(Health())


@router.get("/strays", operation_id="listStrays", response_model=Page[Stray])
async def list_strays(services: TheServices, _: Staff, limit: Limit = DEFAULT_LIMIT) -> Response:
    """The oldest that are not resolved."""
    async with services.store.database.session() as session:
        return reply(Page[Stray](data=await holds.unmatched(session, limit)))


@router.post("/strays/{id}/resolve", operation_id="resolveStray", response_model=Health)
async def resolve_stray(
    services: TheServices, operator: Operator, id: Name, body: ReasonIn
) -> Response:
    async with services.store.database.transaction(operator) as tx:
        if not await holds.resolve(tx, id, body.reason):
            raise Missing("id", "No such stray waits. Use a provider_ref from GET /strays.")
    return reply(Health())


@router.get("/clock", operation_id="getClock", response_model=ClockOut)
async def get_clock(services: TheServices, _: Staff) -> Response:
    async with services.store.database.session() as session:
        return reply(ClockOut(now=(await installation.status(session)).now))


@sandbox_router.post("/clock", operation_id="moveClock", response_model=ClockOut)
async def move_clock(services: TheServices, operator: Operator, body: ClockIn) -> Response:
    database, engine = services.store.database, services.engine
    if body.advance_to and not body.jump_to:
        await time_travel.advance_to(database, engine, body.advance_to)
    elif body.jump_to and not body.advance_to:
        await time_travel.jump_to(database, engine, body.jump_to)
    else:
        raise Invalid("advance_to", "Give one of `advance_to` and `jump_to`.")
    return await get_clock(services, operator)


async def _act_on_parked(
    services: Services,
    actor: str,
    payment_id: UUID,
    instruction: Callable[[Transaction, User, UUID], Awaitable[Payment]],
) -> Response:
    async with services.store.database.transaction(actor) as tx:
        if (user_id := await payments.owner_of_parked(tx, payment_id)) is None:
            raise Missing("id", "No such payment is parked. Use an id from GET /parked.")
        payment = await instruction(tx, await users.lock(tx, user_id), payment_id)
        return reply(await view(tx, payment))
