"""The routes for receipts, invoices and statements."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import date
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Header, Path, Query, Response
from fastapi.responses import StreamingResponse

from actors.commands import receipts, upcoming
from actors.operations.reports import statements
from actors.rules.refusals import Conflict, Invalid
from daemon.api.calls import Call, TheCall
from daemon.api.middleware import guarded_router, reply
from daemon.api.services import Services
from gateway.rendering.documents import Issuer, PaymentDocument, Statement
from gateway.rendering.render_pool import as_pdf
from storage.model.payments import Payment
from storage.postgres.database import Connection
from storage.tables.users import users
from storage.tables.users.users import Profile

router = guarded_router("/v1", "documents")

_MEDIA_TYPES = {"json": "application/json", "pdf": "application/pdf", "csv": "text/csv"}
_Accept = Annotated[str, Header(include_in_schema=False)]
_BY_ACCEPT = Query(description="By default, as the Accept header asks, or else JSON.")


def _also_as(*formats: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {_MEDIA_TYPES[name]: {} for name in formats}}}


def _chosen(format: str | None, accept: str, *offered: str) -> str:
    asked = (name for name in offered if _MEDIA_TYPES[name] in accept.partition(",")[0])
    return format or next(asked, "json")


def as_download(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}


async def csv_reply(chunks: AsyncIterator[bytes], name: str) -> Response:
    """Stream a CSV file. Its first chunk is read now, while a failure can still get its status."""
    first = await anext(chunks)

    async def whole() -> AsyncIterator[bytes]:
        yield first
        async for chunk in chunks:
            yield chunk

    return StreamingResponse(whole(), 200, as_download(name), "text/csv")


async def pdf_reply(
    services: Services, document: PaymentDocument | Statement, name: str
) -> Response:
    content = await services.render_pool.render(as_pdf, document)
    return Response(content, 200, as_download(name), "application/pdf")


async def _payment_document(
    call: Call,
    payment_id: UUID,
    format: str,
    write: Callable[[Connection, Issuer, Profile, Payment], Awaitable[PaymentDocument]],
) -> Response:
    store = call.services.store
    async with store.database.snapshot() as tx:
        timetable = (await call.services.moment(tx)).timetable
        payment = await upcoming.find(tx, timetable, call.user_id, payment_id)
        profile = users.open_profile(store.vault, await users.get(tx, call.user_id))
        document = await write(tx, call.services.settings.notices.issuer, profile, payment)
    return (
        reply(document)
        if format == "json"
        else await pdf_reply(call.services, document, document.file_name)
    )


@router.get(
    "/payments/{id}/receipt",
    operation_id="getReceipt",
    response_model=PaymentDocument,
    responses=_also_as("pdf"),
)
async def get_receipt(
    call: TheCall,
    id: UUID,
    format: Annotated[Literal["json", "pdf"] | None, _BY_ACCEPT] = None,
    accept: _Accept = "",
) -> Response:
    """Read the receipt of a payment that has settled."""
    return await _payment_document(call, id, _chosen(format, accept, "pdf"), receipts.receipt)


@router.get(
    "/payments/{id}/invoice",
    operation_id="getInvoice",
    response_model=PaymentDocument,
    responses=_also_as("pdf"),
)
async def get_invoice(
    call: TheCall,
    id: UUID,
    format: Annotated[Literal["json", "pdf"] | None, _BY_ACCEPT] = None,
    accept: _Accept = "",
) -> Response:
    """Read the invoice of a payment in any state."""
    return await _payment_document(call, id, _chosen(format, accept, "pdf"), receipts.invoice)


@router.get(
    "/statements/{month}",
    operation_id="getStatement",
    response_model=Statement,
    responses=_also_as("csv", "pdf"),
)
async def get_statement(
    call: TheCall,
    month: Annotated[str, Path(examples=["2027-01"])],
    format: Annotated[Literal["json", "csv", "pdf"] | None, _BY_ACCEPT] = None,
    cursor: str | None = None,
    accept: _Accept = "",
) -> Response:
    """Read the user's statement for one month."""
    if not re.fullmatch("20[0-9]{2}-(0[1-9]|1[0-2])", month):
        raise Invalid("month", "Give a month from 2000 to 2099, as YYYY-MM.")
    store, chosen = call.services.store, _chosen(format, accept, "csv", "pdf")
    wanted = statements.Month(call.user_id, date.fromisoformat(f"{month}-01"))
    if cursor and chosen != "json":
        raise Invalid("cursor", "Only JSON comes in pages. Leave this out.")
    if chosen == "csv":
        return await csv_reply(statements.as_csv(store.database, wanted), f"statement-{month}.csv")
    issuer = call.services.settings.notices.issuer
    statement = await statements.statement(store.database, store.vault, issuer, wanted, cursor)
    if chosen == "json":
        return reply(statement)
    if statement.next_cursor:
        raise Conflict("format", f"A PDF takes under {statements.PAGE:,} lines. Ask for CSV.")
    return await pdf_reply(call.services, statement, f"statement-{month}.pdf")
