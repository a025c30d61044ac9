"""The admin API: breaks, stray charges and the restore hold."""

from uuid import UUID

from fastapi import Response

from actors.commands.methods import corrections
from actors.commands.user_transaction import UserTransaction
from actors.rules.refusals import Missing
from daemon.api.admin.staff import Operator, ReasonIn, Staff, staff_router
from daemon.api.middleware import Ack, TheServices, reply
from daemon.api.pagination import DEFAULT_LIMIT, Cursor, Limit, Page, cut_page
from daemon.fields import Name
from storage.tables.installation import restore_holds
from storage.tables.installation.restore_holds import Stray
from storage.tables.operations import breaks
from storage.tables.operations.breaks import StoredBreak

router = staff_router(tag="exceptions")


@router.get("/breaks", operation_id="listBreaks", response_model=Page[StoredBreak])
async def list_breaks(
    services: TheServices,
    _: Staff,
    resolved: bool = False,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Response:
    """List the open breaks or, with `resolved`, the others."""
    read = breaks.resolved_breaks if resolved else breaks.open_breaks
    async with services.store.database.connection() as conn:
        found, next_cursor = cut_page(await read(conn, cursor, limit + 1), limit)
    return reply(Page[StoredBreak](data=list(found), next_cursor=next_cursor))


@router.get("/breaks/{id}", operation_id="showBreak", response_model=StoredBreak)
async def show_break(services: TheServices, _: Staff, id: UUID) -> Response:
    async with services.store.database.connection() as conn:
        if found := await breaks.get_break(conn, id):
            return reply(found)
    raise Missing("id", "There is no such break. Check its id.")


@router.post("/breaks/{id}/resolve", operation_id="resolveBreak", response_model=Ack)
async def resolve_break(
    services: TheServices, operator: Operator, id: UUID, body: ReasonIn
) -> Response:
    store, user_tx = services.store, None
    async with store.database.transaction(operator) as tx:
        found = await breaks.get_break(tx, id)
        if found and found.user_id and found.waiting_method_id:  # a user is always locked first
            user_tx = await UserTransaction.open(
                tx, found.user_id, store.reference_cache, store.vault
            )
        if not (found and await breaks.resolve_break(tx, id, body.reason)):
            raise Missing("id", "No such break is open. It may have been resolved.")
        if user_tx and found.waiting_method_id:
            await corrections.end_wait(user_tx, found.waiting_method_id)
    return reply(Ack())


@router.get("/strays", operation_id="listStrays", response_model=Page[Stray])
async def list_strays(services: TheServices, _: Staff, limit: Limit = DEFAULT_LIMIT) -> Response:
    """List the oldest stray charges that are not resolved."""
    async with services.store.database.connection() as conn:
        return reply(Page[Stray](data=await restore_holds.unmatched(conn, limit)))


@router.post("/strays/{id}/resolve", operation_id="resolveStray", response_model=Ack)
async def resolve_stray(
    services: TheServices, operator: Operator, id: Name, body: ReasonIn
) -> Response:
    async with services.store.database.transaction(operator) as tx:
        if not await restore_holds.resolve(tx, id, body.reason):
            raise Missing("id", "No such stray charge is open. It may have been resolved.")
    return reply(Ack())


@router.post("/hold/lift", operation_id="liftHold", response_model=Ack)
async def lift_hold(services: TheServices, operator: Operator, body: ReasonIn) -> Response:
    """Lift the restore hold. Rail holds are lifted at /rail-holds/lift."""
    await services.engine.lift_restore_hold(operator, body.reason)
    return reply(Ack())
