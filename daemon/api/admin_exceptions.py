"""The admin API: what waits for an operator, such as parked payments, breaks and the hold."""

from collections.abc import Awaitable, Callable
from uuid import UUID

from fastapi import Response
from pydantic import BaseModel

from actors.instructions import payments as instructions
from actors.instructions.desk import Desk
from actors.rules.refusals import Missing
from daemon.api.gate import Moment, Services, TheServices, guarded_router, reply
from daemon.api.health import Health
from daemon.api.pages import DEFAULT_LIMIT, Cursor, Limit, Page, cut
from daemon.api.payments import PaymentOut, view
from daemon.api.staff import Operator, ReasonIn, Staff
from daemon.fields import Name
from storage import exceptions, holds, payments, sanctions
from storage.exceptions import StoredBreak
from storage.holds import Stray
from storage.records import Payment

router = guarded_router(tag="exceptions")


class MatchOut(BaseModel, from_attributes=True):
    subject: str
    entry: int
    listed_name: str
    version: int


class ParkedOut(PaymentOut):
    sanctions_matches: list[MatchOut]


@router.get("/parked", operation_id="listParked", response_model=Page[ParkedOut])
async def list_parked(
    services: TheServices, _: Staff, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    data = []
    async with services.store.database.session() as session:
        found, next_cursor = cut(await payments.parked(session, cursor, limit + 1), limit)
        moment = await services.moment(session)
        for payment in found:
            matches = await sanctions.matches(session, payment.user_id, payment.id)
            shown = dict(await view(session, moment, payment))
            data.append(ParkedOut.model_validate(shown | {"sanctions_matches": matches}))
    return reply(Page(data=data, next_cursor=next_cursor))


@router.post("/parked/{id}/release", operation_id="releaseParked", response_model=PaymentOut)
async def release_parked(services: TheServices, operator: Operator, id: UUID) -> Response:
    return await _act_on_parked(services, operator, id, instructions.unpark)


@router.post("/parked/{id}/cancel", operation_id="cancelParked", response_model=PaymentOut)
async def cancel_parked(services: TheServices, staff: Staff, id: UUID) -> Response:
    return await _act_on_parked(services, staff, id, instructions.cancel)


@router.post("/unknown/{id}/fail", operation_id="failUnknown", response_model=Health)
async def fail_unknown(
    services: TheServices, operator: Operator, id: UUID, body: ReasonIn
) -> Response:
    """For a bank payment that the bank confirms it never received."""
    async with services.store.database.session() as session:
        user_id = await payments.owner_of_submitted(session, id)
        payment = await payments.get(session, user_id, id) if user_id else None
    if payment is None or services.engine.sender is None:
        raise Missing("id", "No such bank payment is submitted. Use an id from GET /alerts.")
    await services.engine.sender.give_up(f"{operator} ({body.reason})", payment)
    return reply(Health())


@router.get("/breaks", operation_id="listBreaks", response_model=Page[StoredBreak])
async def list_breaks(
    services: TheServices, _: Staff, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    async with services.store.database.session() as session:
        found, next_cursor = cut(await exceptions.open_breaks(session, cursor, limit + 1), limit)
    return reply(Page[StoredBreak](data=list(found), next_cursor=next_cursor))


@router.post("/breaks/{id}/resolve", operation_id="resolveBreak", response_model=Health)
async def resolve_break(
    services: TheServices, operator: Operator, id: UUID, body: ReasonIn
) -> Response:
    async with services.store.database.transaction(operator) as tx:
        if not await exceptions.resolve_break(tx, id, body.reason):
            raise Missing("id", "No such break is open. Use an id from GET /breaks.")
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


@router.post("/hold/lift", operation_id="liftHold", response_model=Health)
async def lift_hold(services: TheServices, operator: Operator, body: ReasonIn) -> Response:
    await services.engine.guard.lift_hold(operator, body.reason)
    return reply(Health())


async def _act_on_parked(
    services: Services,
    actor: str,
    payment_id: UUID,
    instruction: Callable[[Desk, UUID], Awaitable[Payment]],
) -> Response:
    store = services.store
    async with store.database.transaction(actor) as tx:
        if (user_id := await payments.owner_of_parked(tx, payment_id)) is None:
            raise Missing("id", "No such payment is parked. Use an id from GET /parked.")
        desk = await Desk.open(tx, user_id, store.almanacs, store.vault)
        payment = await instruction(desk, payment_id)
        return reply(await view(tx, Moment.at(desk), payment))
