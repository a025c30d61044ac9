"""The routes under /v1/batches, which import, show and cancel a Nacha file's payments."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from hashlib import sha256
from tempfile import TemporaryFile
from typing import Annotated, BinaryIO
from uuid import UUID

import orjson
import trio
from fastapi import HTTPException, Query, Request, Response

from actors.commands.batches import loading
from actors.commands.originators import approving
from actors.commands.user_transaction import UserTransaction
from actors.rules.refusals import Invalid
from actors.rules.schedules import intake
from daemon.api.calls import Call, Key, KeyedCall, SubmittedBy, TheCall
from daemon.api.middleware import TAKES_A_FILE, guarded_router, reply
from daemon.api.pagination import DEFAULT_LIMIT, Cursor, Limit, Page, cut_page
from daemon.api.services import Moment
from daemon.api.user.payments import ApprovalIn
from daemon.api.views import approvals
from daemon.api.views.approvals import ApprovalDetailOut
from daemon.api.views.batches import BatchDetailOut, BatchOut, detail
from daemon.api.views.payments import PaymentOut, views
from daemon.fields import Date, MetadataIn, Name, Strict, check_metadata
from daemon.imports.nacha_file import import_payments
from daemon.imports.nacha_order import MAX_FILE_BYTES, TOO_LARGE, NachaImport, Report
from storage.model.operator.core import Instruction
from storage.model.reasons import ReversalReason
from storage.postgres.database import Connection, Transaction
from storage.tables.payments import batches
from storage.tables.users import methods

router = guarded_router("/v1/batches", "batches")

_SILENCE_SECONDS = 30
_UPLOAD_MINUTES = 15  # in which the largest file comes at two megabits a second


class BatchEditIn(Strict):
    """New metadata for a batch, in place of what it has."""

    metadata: MetadataIn


class EntryOut(PaymentOut):
    """One payment of a batch, with the account that it goes to or comes from."""

    holder_name: str | None
    last4: str | None


@router.post(
    "",
    operation_id="importBatch",
    response_model=Report,
    status_code=201,
    responses={200: {"model": Report, "description": "What a dry run found."}},
    openapi_extra=TAKES_A_FILE,
)
async def import_batch(
    request: Request,
    call: TheCall,
    key: Key = None,
    dry_run: bool = False,
    value_date: Date | None = None,
    funding_account: Annotated[Name | None, Query()] = None,
    wait_days: Annotated[int, Query(ge=0, le=30)] = 0,
    encoding: Annotated[str, Query(pattern="^[A-Za-z0-9_-]{1,30}$")] = "utf-8-sig",
    allow_repeat: Annotated[
        bool, Query(description="Pay it although it looks like an earlier batch.")
    ] = False,
    replaces: Annotated[
        UUID | None, Query(description="A batch to cancel whole, in the same commit.")
    ] = None,
    reversal_reason: Annotated[
        ReversalReason | None, Query(description="Why its REVERSAL batches were made.")
    ] = None,
    metadata: Annotated[str, Query(description="The batch's metadata, as a JSON object.")] = "{}",
    submitted_by: SubmittedBy = None,
    funded_from: Annotated[
        UUID | None, Query(description="The core account that pays its credits.")
    ] = None,
    credited_to: Annotated[
        UUID | None, Query(description="The core account that gets its debits.")
    ] = None,
) -> Response:
    """The body is a Nacha file. The same entries, sent again, add nothing.

    A changed file that looks like a repeat of an earlier one is refused with 409.
    """
    call.need_service("user_id")
    if wait_days and funding_account is None:
        raise Invalid("wait_days", "This needs a `funding_account`.")
    services = call.services
    try:
        its_metadata = check_metadata(orjson.loads(metadata))
    except ValueError as error:
        raise Invalid(
            "metadata",
            "Give a JSON object." if isinstance(error, orjson.JSONDecodeError) else str(error),
        ) from None

    async def change(tx: Transaction) -> Report:
        async with tx.savepoint(undo=dry_run):
            return await import_payments(tx, services.store, services.providers, order)

    async with _spooled(request, call) as (content, fingerprint):
        options = (encoding, value_date, funding_account, wait_days, dry_run)
        order = NachaImport(
            call.user_id,
            content,
            *options,
            allow_repeat,
            replaces,
            reversal_reason,
            its_metadata,
            submitted_by,
            funded_from,
            credited_to,
        )
        async with services.long_work:
            keyed = replace(call, key=key, fingerprint=fingerprint)
            return await keyed.commit(change, 200 if dry_run else 201, long=True)


@router.get("", operation_id="listBatches", response_model=Page[BatchOut])
async def list_batches(
    call: TheCall, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    """List the user's batches, newest first."""

    async def query(conn: Connection, _: Moment) -> Page[BatchOut]:
        found, next_cursor = cut_page(
            await batches.page(conn, call.user_id, cursor, limit + 1), limit
        )
        return Page(data=list(map(BatchOut.model_validate, found)), next_cursor=next_cursor)

    return await call.read(query)


@router.get("/{id}", operation_id="getBatch", response_model=BatchDetailOut)
async def get_batch(call: TheCall, id: UUID) -> Response:
    """Read a batch, with the number of its payments in each state."""
    return await call.read(lambda conn, _: detail(conn, call.user_id, id))


@router.patch("/{id}", operation_id="updateBatch", response_model=BatchDetailOut)
async def update_batch(call: TheCall, id: UUID, body: BatchEditIn) -> Response:
    """Replace a batch's metadata. Only the service may."""
    call.need_service("metadata")

    async def change(user_tx: UserTransaction) -> BatchDetailOut:
        intake.check_not_erased(user_tx.user)
        batch = await loading.find(user_tx.tx, call.user_id, id)
        await batches.set_metadata(user_tx.tx, batch, body.metadata)
        return await detail(user_tx.tx, call.user_id, id)

    return await call.write(change)


@router.get("/{id}/payments", operation_id="listBatchPayments", response_model=Page[EntryOut])
async def list_batch_payments(
    call: TheCall, id: UUID, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    """List a batch's payments, in the file's order."""

    async def query(conn: Connection, moment: Moment) -> Page[EntryOut]:
        batch = await loading.find(conn, call.user_id, id)
        found, next_cursor = cut_page(await batches.payments(conn, batch, cursor, limit + 1), limit)
        saved = await methods.several(conn, {(p.user_id, p.payment_method_id) for p in found})
        data = []
        for view in await views(conn, moment, found):
            method = saved.get(view.payment_method_id)
            holder = methods.open_holder(call.services.store.vault, method) if method else None
            whose = {"holder_name": holder and holder.name, "last4": method and method.last4}
            data.append(EntryOut.model_validate(dict(view) | whose))
        return Page(data=data, next_cursor=next_cursor)

    return await call.read(query)


@router.delete("/{id}", operation_id="cancelBatch", response_model=BatchDetailOut)
async def cancel_batch(
    call: TheCall,
    id: UUID,
    rest: Annotated[bool, Query(description="Even if some have gone to the bank.")] = False,
) -> Response:
    """Cancel all of a batch, or none of it. Only the service may."""
    call.need_service("id")

    async def change(tx: Transaction) -> BatchDetailOut:
        await loading.cancel(tx, await loading.find(tx, call.user_id, id), rest=rest)
        return await detail(tx, call.user_id, id)

    async with call.services.long_cancels:
        return await call.commit(change, 200, long=True)


@router.get("/{id}/approval", operation_id="getBatchApproval", response_model=ApprovalDetailOut)
async def get_approval(call: TheCall, id: UUID) -> Response:
    """Read what an approver should see: how a batch differs from its company's last."""
    call.need_service("id")
    store = call.services.store
    async with store.database.connection() as conn:
        await loading.find(conn, call.user_id, id)
    return reply(await approvals.detail(store, Instruction(call.user_id, id, is_batch=True)))


@router.post("/{id}/approve", operation_id="approveBatch", response_model=BatchDetailOut)
async def approve_batch(call: KeyedCall, id: UUID, body: ApprovalIn) -> Response:
    """Approve a batch that is over its user's threshold, for someone who did not submit it."""
    call.need_service("approved_by")

    async def change(user_tx: UserTransaction) -> BatchDetailOut:
        await loading.find(user_tx.tx, call.user_id, id)
        instruction = Instruction(call.user_id, id, is_batch=True)
        await approving.approve(user_tx, instruction, body.approved_by, body.version)
        return await detail(user_tx.tx, call.user_id, id)

    return await call.write(change)


@asynccontextmanager
async def _spooled(request: Request, call: Call) -> AsyncIterator[tuple[BinaryIO, str]]:
    """Yield the body, in a file that has no name and is then gone, and a digest of the request."""
    async with call.services.upload_turns.of(call.user_id), call.services.uploads:
        with TemporaryFile() as file:
            yield file, await _spool(request, file)


async def _spool(request: Request, file: BinaryIO) -> str:
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "Send the file itself as the body, as curl --data-binary does.")
    if int(request.headers.get("content-length", 0)) > MAX_FILE_BYTES:
        raise HTTPException(413, TOO_LARGE)
    digest = sha256(f"{request.url.path}?{request.url.query}\n".encode())
    with trio.move_on_after(_UPLOAD_MINUTES * 60):
        with trio.move_on_after(_SILENCE_SECONDS) as silence:
            async for chunk in request.stream():
                silence.relative_deadline = _SILENCE_SECONDS
                digest.update(chunk)
                file.write(chunk)
                if file.tell() > MAX_FILE_BYTES:
                    raise HTTPException(413, TOO_LARGE)
            return digest.hexdigest()
        raise HTTPException(408, f"Nothing of the body arrived for {_SILENCE_SECONDS} seconds.")
    raise HTTPException(408, f"The file did not arrive within {_UPLOAD_MINUTES} minutes.")
