"""The admin API: the Nacha files that Duly has made, and operators' decisions about them."""

from datetime import date, datetime
from functools import partial
from uuid import UUID

from fastapi import Response
from pydantic import BaseModel, Field, StrictBool, StrictInt

from actors.processors.nacha import operator_actions
from actors.processors.nacha.context import NachaContext
from actors.processors.nacha.operator_actions import FileAction
from actors.rules.refusals import Missing
from daemon.api.admin.staff import Operator, ReasonIn, Staff, staff_router
from daemon.api.middleware import TheServices, reply
from daemon.api.pagination import DEFAULT_LIMIT, Limit, NumberCursor, Page
from daemon.api.services import Services
from daemon.api.user.documents import as_download
from daemon.fields import Name, Strict
from storage.tables.rails import ach_entries, ach_files
from storage.tables.rails.ach_files import AppliedStatus, FileState, FileTotals
from storage.tables.rails.rail_days import LogLine

router = staff_router("/files", "files")


class FileOut(BaseModel, from_attributes=True):
    """A Nacha file that Duly has made, with its totals and its log."""

    name: str
    state: FileState
    created_at: datetime
    window_date: date
    window: str = Field(validation_alias="window_name")
    round: int = Field(description="It rises each time that an operator has the file sent again.")
    hard_cutoff: datetime
    acknowledged_at: datetime | None
    settles_at: datetime
    totals: FileTotals
    log: tuple[LogLine, ...]
    applied_status: AppliedStatus | None = Field(description="What its payments have been told.")


class FileEntryOut(BaseModel, from_attributes=True):
    """One entry of a file, without its account. A prenote has no payment."""

    trace_number: str
    user_id: str | None
    payment_id: UUID | None
    merchant: str
    credit: bool
    amount_cents: int
    return_code: str | None


class TotalsIn(Strict):
    """A file's control totals, as the bank gives them."""

    entries: StrictInt
    debit_cents: StrictInt
    credit_cents: StrictInt


class ResendIn(ReasonIn):
    """An operator's record that the bank does not have a file."""

    round: StrictInt | None = Field(None, description="If given, it must still be the file's.")


class RejectIn(ReasonIn):
    """An operator's record that the bank will not pay a file."""

    withdrawn_by_bank: StrictBool = Field(
        False, description="Required once the bank has acknowledged the file."
    )


@router.get("", operation_id="listFiles", response_model=Page[FileOut])
async def list_files(
    services: TheServices,
    _: Staff,
    limit: Limit = DEFAULT_LIMIT,
    cursor: NumberCursor = None,
) -> Response:
    """List the Nacha files, newest first."""
    async with services.store.database.connection() as conn:
        found = await ach_files.newest(conn, limit + 1, cursor)
    next_cursor = str(found[limit - 1].number) if found[limit:] else None
    return reply(
        Page(data=list(map(FileOut.model_validate, found[:limit])), next_cursor=next_cursor)
    )


@router.get("/{name}", operation_id="showFile", response_model=FileOut)
async def show_file(services: TheServices, _: Staff, name: Name) -> Response:
    return reply(FileOut.model_validate(await operator_actions.find(_files(services), name)))


@router.get("/{name}/entries", operation_id="listFileEntries", response_model=Page[FileEntryOut])
async def list_entries(
    services: TheServices,
    _: Staff,
    name: Name,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Name | None = None,
) -> Response:
    """List a file's entries, in order of trace number."""
    file = await operator_actions.find(_files(services), name)
    async with services.store.database.connection() as conn:
        found = await ach_entries.of_file(conn, file.number, cursor or "", limit + 1)
    data = list(map(FileEntryOut.model_validate, found[:limit]))
    return reply(Page(data=data, next_cursor=data[-1].trace_number if found[limit:] else None))


@router.get(
    "/{name}/content",
    operation_id="getFileContent",
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}},
)
async def get_file_content(services: TheServices, operator: Operator, name: Name) -> Response:
    """Download a file. It has whole account numbers, so its log records who has read it.

    Reading a file that has not been sent takes it for sending by hand: Duly will not send it.
    """
    content = await operator_actions.download(_files(services), name, operator)
    return Response(content, 200, as_download(name), "text/plain")


@router.post("/{name}/acknowledge", operation_id="acknowledgeFile", response_model=FileOut)
async def acknowledge_file(
    services: TheServices, operator: Operator, name: Name, body: TotalsIn
) -> Response:
    return await _decide(
        services, name, partial(operator_actions.acknowledge, operator=operator, **dict(body))
    )


@router.post("/{name}/take", operation_id="takeFile", response_model=FileOut)
async def take(services: TheServices, operator: Operator, name: Name, body: ReasonIn) -> Response:
    """Take an unsent file, to send it by hand. Duly will not send it, and it becomes `in_doubt`."""
    return await _decide(
        services, name, partial(operator_actions.take, operator=operator, reason=body.reason)
    )


@router.post("/{name}/sent", operation_id="confirmFileSent", response_model=FileOut)
async def confirm_sent(
    services: TheServices, operator: Operator, name: Name, body: ReasonIn
) -> Response:
    return await _decide(
        services,
        name,
        partial(operator_actions.confirm_sent, operator=operator, reason=body.reason),
    )


@router.post("/{name}/resend", operation_id="resendFile", response_model=FileOut)
async def resend(services: TheServices, operator: Operator, name: Name, body: ResendIn) -> Response:
    return await _decide(
        services, name, partial(operator_actions.send_again, operator=operator, **dict(body))
    )


@router.post("/{name}/reject", operation_id="rejectFile", response_model=FileOut)
async def reject(services: TheServices, operator: Operator, name: Name, body: RejectIn) -> Response:
    return await _decide(
        services, name, partial(operator_actions.reject, operator=operator, **dict(body))
    )


def _files(services: Services) -> NachaContext:
    if services.files is None:
        raise Missing("name", "This installation sends no Nacha files.")
    return services.files


async def _decide(services: Services, name: str, action: FileAction) -> Response:
    return reply(FileOut.model_validate(await operator_actions.act(_files(services), name, action)))
