"""The admin API: imported batches, and cancelling or reversing one."""

from uuid import UUID

from fastapi import Response

from actors.commands.batches import loading
from actors.rules.refusals import Conflict, Missing
from daemon.api.admin.staff import NoteIn, Operator, Staff, staff_router
from daemon.api.middleware import TheServices, reply
from daemon.api.pagination import DEFAULT_LIMIT, Cursor, Limit, Page, cut_page
from daemon.api.user.money_back import BatchReversalOut, ReversalIn, reverse_whole
from daemon.api.views.batches import BatchDetailOut, BatchOut, detail
from daemon.api.views.staff_payments import StaffPaymentOut, staff_views
from daemon.fields import Strict, UserId
from storage.postgres.database import Connection
from storage.tables.payments import batches
from storage.tables.payments.batches import Batch
from storage.tables.users import methods, people

router = staff_router("/batches", "batches")


class WhoseBatchIn(Strict):
    """Whose batch it is, if that is to be checked."""

    user_id: UserId | None = None


class BatchCancelIn(NoteIn, WhoseBatchIn):
    """Why a batch is cancelled."""


class BatchReversalIn(ReversalIn, WhoseBatchIn):
    """Why a batch is reversed."""


class UsersBatchOut(BatchOut):
    """A batch, with its user."""

    user_id: str


class UsersBatchDetailOut(BatchDetailOut, UsersBatchOut):
    """A batch, with its user and the number of its payments in each state."""


class StaffEntryOut(StaffPaymentOut):
    """One payment of a batch, with the name on its account."""

    holder_name: str | None


@router.get("", operation_id="listAllBatches", response_model=Page[UsersBatchOut])
async def list_batches(
    services: TheServices,
    _: Staff,
    user_id: UserId | None = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Response:
    """List every user's batches, or one user's, newest first."""
    async with services.store.database.connection() as conn:
        if user_id:
            found = await batches.page(
                conn, await people.id_as_stored(conn, user_id), cursor, limit + 1
            )
        else:
            found = await batches.newest(conn, cursor, limit + 1)
    shown, next_cursor = cut_page(found, limit)
    return reply(Page(data=list(map(UsersBatchOut.model_validate, shown)), next_cursor=next_cursor))


@router.get("/{id}", operation_id="showBatch", response_model=UsersBatchDetailOut)
async def show_batch(services: TheServices, _: Staff, id: UUID) -> Response:
    async with services.store.database.connection() as conn:
        user_id = (await _find(conn, id)).user_id
        return reply(UsersBatchDetailOut(**dict(await detail(conn, user_id, id)), user_id=user_id))


@router.get("/{id}/payments", operation_id="listEntriesOfBatch", response_model=Page[StaffEntryOut])
async def list_payments(
    services: TheServices, _: Staff, id: UUID, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    """List a batch's payments, in its file's order."""
    async with services.store.database.connection() as conn:
        found = await batches.payments(conn, await _find(conn, id), cursor, limit + 1)
        shown, next_cursor = cut_page(found, limit)
        saved = await methods.several(conn, {(p.user_id, p.payment_method_id) for p in shown})
        views = await staff_views(conn, await services.moment(conn), shown)
    holders = {id: methods.open_holder(services.store.vault, each) for id, each in saved.items()}
    names = {id: holder.name for id, holder in holders.items() if holder}
    data = [StaffEntryOut(**dict(v), holder_name=names.get(v.payment_method_id)) for v in views]
    return reply(Page(data=data, next_cursor=next_cursor))


@router.post(
    "/{id}/reversal", operation_id="reverseBatchForService", response_model=BatchReversalOut
)
async def reverse_batch(
    services: TheServices, operator: Operator, id: UUID, body: BatchReversalIn
) -> Response:
    async with services.long_work, services.store.database.transaction(operator, long=True) as tx:
        batch = await _find(tx, id, body.user_id)
        return reply(await reverse_whole(services, tx, batch.user_id, id, body.reason))


@router.post("/{id}/cancel", operation_id="cancelBatchForService", response_model=BatchDetailOut)
async def cancel_batch(
    services: TheServices, operator: Operator, id: UUID, body: BatchCancelIn | None = None
) -> Response:
    async with (
        services.long_cancels,
        services.store.database.transaction(operator, long=True) as tx,
    ):
        batch = await _find(tx, id, body.user_id if body else None)
        try:
            await loading.cancel(tx, batch, rest=False)
        except Conflict as refusal:
            if refusal.field != "rest":
                raise
            raise Conflict(
                None,
                "Some of this batch has gone to the bank, so nothing was cancelled. Reverse it.",
            ) from None
        return reply(await detail(tx, batch.user_id, id))


async def _find(conn: Connection, id: UUID, user_id: str | None = None) -> Batch:
    if user_id:
        return await loading.find(conn, user_id, id)
    if batch := await batches.by_id(conn, id):
        return batch
    raise Missing("id", "There is no such batch. Check its id.")
