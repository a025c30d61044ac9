"""The routes that send money back: refunds of payments, and reversals of payments and batches."""

from uuid import UUID

from fastapi import Response
from pydantic import Field

from actors.commands.batches import loading
from actors.commands.money_back import refunds, reversals
from actors.commands.money_back.refunds import RefundOrder
from actors.commands.user_transaction import UserTransaction
from daemon.api.calls import NEEDS_A_KEY, KeyedCall
from daemon.api.middleware import guarded_router
from daemon.api.services import Services
from daemon.api.user.payments import run_command
from daemon.api.views.batches import BatchDetailOut, detail
from daemon.api.views.payments import PaymentOut
from daemon.fields import Cents, Line, MetadataIn, Strict
from storage.model.reasons import ReversalReason
from storage.postgres.database import Transaction

router = guarded_router("/v1", "refunds and reversals")


class RefundIn(Strict):
    """A refund of a card payment or an ACH debit."""

    amount_cents: Cents | None = Field(None, description="By default, all that is left.")
    reason: Line | None = Field(None, description="Kept with the refund, and sent nowhere.")
    metadata: MetadataIn = Field(
        default_factory=dict, description="By default, the refunded payment's."
    )

    def as_order(self, payment_id: UUID) -> RefundOrder:
        metadata = self.metadata if "metadata" in self.model_fields_set else None
        return RefundOrder(payment_id, self.amount_cents, self.reason, metadata)


class ReversalIn(Strict):
    """The mistake for which an ACH entry is reversed. Nacha allows no other reason."""

    reason: ReversalReason


class BatchReversalOut(BatchDetailOut):
    """The batch of a batch's reversals, and the entries that could not be reversed."""

    left_out: int
    notes: list[str] = Field(description="Why, for each of the first hundred that were left out.")


@router.post(
    "/payments/{id}/refunds",
    operation_id="refundPayment",
    response_model=PaymentOut,
    status_code=201,
    openapi_extra=NEEDS_A_KEY,
)
async def refund_payment(call: KeyedCall, id: UUID, body: RefundIn | None = None) -> Response:
    """Refund a settled card payment or ACH debit. It needs an Idempotency-Key."""
    call.need_service("id")
    key, body = call.need_key("refund"), body or RefundIn()
    order = body.as_order(id)
    return await run_command(call, lambda user_tx: refunds.make(user_tx, order, key), 201)


@router.post(
    "/payments/{id}/reversal",
    operation_id="reversePayment",
    response_model=PaymentOut,
    status_code=201,
    openapi_extra=NEEDS_A_KEY,
)
async def reverse_payment(call: KeyedCall, id: UUID, body: ReversalIn) -> Response:
    """Reverse an ACH entry that was sent by mistake. It needs an Idempotency-Key."""
    call.need_service("id")
    call.need_key("reversal")
    return await run_command(
        call, lambda user_tx: reversals.of_payment(user_tx, id, body.reason), 201
    )


@router.post(
    "/batches/{id}/reversal",
    operation_id="reverseBatch",
    response_model=BatchReversalOut,
    status_code=201,
    openapi_extra=NEEDS_A_KEY,
)
async def reverse_batch(call: KeyedCall, id: UUID, body: ReversalIn) -> Response:
    """Reverse a batch's entries, and cancel any that have not left. It needs an Idempotency-Key."""
    call.need_service("id")
    call.need_key("reversal")
    async with call.services.long_work:
        return await call.commit(
            lambda tx: reverse_whole(call.services, tx, call.user_id, id, body.reason),
            201,
            long=True,
        )


async def reverse_whole(
    services: Services, tx: Transaction, user_id: str, batch_id: UUID, reason: ReversalReason
) -> BatchReversalOut:
    """Reverse a batch in a long transaction, and return the reply."""
    store, batch = services.store, await loading.find(tx, user_id, batch_id)
    user_tx = await UserTransaction.open_long(tx, user_id, store.reference_cache, store.vault)
    result = await reversals.of_batch(user_tx, batch, reason)
    made = await detail(tx, user_id, result.batch_id)
    return BatchReversalOut(**dict(made), left_out=result.left_out, notes=result.notes)
