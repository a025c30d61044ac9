"""The admin API: what waits for a second person, and an operator's approval of it."""

from uuid import UUID

from fastapi import Response

from actors.commands.originators import approving
from actors.commands.user_transaction import UserTransaction
from actors.rules.refusals import Missing
from daemon.api.admin.staff import Operator, Staff, staff_router
from daemon.api.middleware import TheServices, reply
from daemon.api.pagination import DEFAULT_LIMIT, Cursor, Limit, Page, cut_page
from daemon.api.views import approvals as views
from daemon.api.views.approvals import ApprovalDetailOut, ApprovalOut
from daemon.fields import Name, Strict
from storage.model.operator.core import Instruction
from storage.postgres.database import Connection
from storage.tables.originators import approvals

router = staff_router(tag="approvals")


class SeenIn(Strict):
    """Which version the operator was shown."""

    version: Name | None = None


@router.get("/approvals", operation_id="listApprovals", response_model=Page[ApprovalOut])
async def list_approvals(
    services: TheServices, _: Staff, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    """List the batches and payments that wait for approval."""
    async with services.store.database.connection() as conn:
        found, next_cursor = cut_page(await approvals.awaited(conn, cursor, limit + 1), limit)
        requests = await approving.requests(conn, (await services.moment(conn)).timetable, found)
    return reply(Page(data=list(map(views.view, requests)), next_cursor=next_cursor))


@router.get("/approvals/{id}", operation_id="showApproval", response_model=ApprovalDetailOut)
async def show_approval(services: TheServices, _: Staff, id: UUID) -> Response:
    """Show how a batch or a payment differs from what its originator sent before."""
    async with services.store.database.connection() as conn:
        instruction = await _find(conn, id)
    return reply(await views.detail(services.store, instruction))


@router.post(
    "/approvals/{id}/approve", operation_id="approveAsOperator", response_model=ApprovalOut
)
async def approve(
    services: TheServices, operator: Operator, id: UUID, body: SeenIn | None = None
) -> Response:
    store = services.store
    async with store.database.transaction(operator) as tx:
        instruction = await _find(tx, id)
        user_tx = await UserTransaction.open(
            tx, instruction.user_id, store.reference_cache, store.vault
        )
        await approving.approve(user_tx, instruction, operator, body.version if body else None)
        return reply(views.view(await approving.find(tx, user_tx.timetable, instruction)))


async def _find(conn: Connection, id: UUID) -> Instruction:
    if instruction := await approvals.instruction(conn, id):
        return instruction
    raise Missing("id", "Nothing with this id waits for approval. Check the id.")
