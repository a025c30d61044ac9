"""The admin API: refunds, reversals and open disputes."""

from uuid import UUID

from fastapi import Response
from pydantic import Field

from actors.commands.money_back import refunds, reversals
from actors.rules.refusals import Invalid
from daemon.api.admin.money.payments import act_on
from daemon.api.admin.staff import Operator, Staff, staff_router
from daemon.api.calls import KEY_HEADER
from daemon.api.middleware import TheServices, reply
from daemon.api.pagination import DEFAULT_LIMIT, Limit, Page
from daemon.api.user.money_back import RefundIn, ReversalIn
from daemon.api.views.payments import DisputeOut, PaymentOut
from daemon.fields import Name
from storage.tables.payments import disputes

router = staff_router(tag="refunds and reversals")


class StaffRefundIn(RefundIn):
    """A refund by an operator."""

    ticket: Name = Field(description="Your own id for it. A payment is refunded once for each.")


class OpenDisputeOut(DisputeOut):
    """A dispute, with the user whose payment it is about."""

    user_id: str


@router.post("/payments/{id}/refunds", operation_id="refundForService", response_model=PaymentOut)
async def refund(
    services: TheServices, operator: Operator, id: UUID, body: StaffRefundIn
) -> Response:
    order, key = (
        body.as_order(id),
        f"staff {id} {body.ticket.casefold().lstrip('# ')}",
    )
    try:
        return await act_on(
            services, operator, id, lambda user_tx, _: refunds.make(user_tx, order, key)
        )
    except Invalid as refusal:
        if refusal.field != KEY_HEADER:
            raise
        raise Invalid(
            "ticket",
            "This payment has a different refund under this ticket. For another, give a new one.",
        ) from None


@router.post("/payments/{id}/reversal", operation_id="reverseForService", response_model=PaymentOut)
async def reverse(
    services: TheServices, operator: Operator, id: UUID, body: ReversalIn
) -> Response:
    return await act_on(
        services, operator, id, lambda user_tx, _: reversals.of_payment(user_tx, id, body.reason)
    )


@router.get("/disputes", operation_id="listDisputes", response_model=Page[OpenDisputeOut])
async def list_disputes(
    services: TheServices, _: Staff, limit: Limit = DEFAULT_LIMIT, cursor: Name | None = None
) -> Response:
    """List the disputes that are not closed."""
    async with services.store.database.connection() as conn:
        found = await disputes.open_disputes(conn, cursor, limit + 1)
    data = [OpenDisputeOut.model_validate(dispute) for dispute in found[:limit]]
    return reply(Page(data=data, next_cursor=data[-1].id if found[limit:] else None))
