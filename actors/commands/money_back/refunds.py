"""Refunding a card payment or an ACH debit, in whole or in part."""

from dataclasses import dataclass, replace
from uuid import UUID

from actors.commands.conditions import legs
from actors.commands.locks import lock_payment
from actors.commands.payments import no_such_payment
from actors.commands.user_transaction import UserTransaction
from actors.rules.money_back import making
from actors.rules.refusals import Conflict, Invalid
from actors.rules.schedules import intake
from storage.model import identity
from storage.model.payments import Payment
from storage.model.users import Metadata, User, UserStatus
from storage.model.writes import Writes
from storage.tables.payments import originals, payments
from storage.tables.payments.writes import flush
from storage.tables.users import methods


@dataclass(frozen=True, slots=True)
class RefundOrder:
    """A request for a refund. With no amount, it is for all that is left."""

    payment_id: UUID
    amount_cents: int | None = None
    reason: str | None = None
    metadata: Metadata | None = None  # by default, the payment's


def check_user(user: User) -> None:
    """Refuse a frozen user. A closed one can still be given their money back."""
    if user.status is UserStatus.FROZEN:
        raise Conflict(
            None, "This user is frozen, so no money moves for them. Unfreeze them first."
        )


async def make(user_tx: UserTransaction, order: RefundOrder, idempotency_key: str) -> Payment:
    """Make a refund, or return the one that this key has already made."""
    tx, user_id = user_tx.tx, user_tx.user.id
    refund_id, digest = identity.refund(user_id, idempotency_key), identity.request_digest(order)
    if existing := await payments.get(tx, user_id, refund_id):
        if not _is_as_ordered(existing, order, digest):
            raise Invalid("Idempotency-Key", "This key made a different refund. Use a new key.")
        return existing
    payment = (await lock_payment(tx, user_tx.timetable, user_id, order.payment_id)).payment
    if payment is None:
        raise no_such_payment()
    check_user(user_tx.user)
    if order.metadata:
        intake.check_not_erased(user_tx.user)
    original, closed = await originals.get(tx, payment), await user_tx.window_states(payment.rail)
    refund = making.refund(
        payment, original, refund_id, order.amount_cents, user_tx.timetable, tx.now, closed
    )
    saved = await methods.several(tx, [(user_id, payment.payment_method_id)])
    making.check_account(refund, saved.get(payment.payment_method_id))
    metadata = refund.metadata if order.metadata is None else order.metadata
    refund = replace(refund, stated_reason=order.reason, request_digest=digest, metadata=metadata)
    await flush(tx, Writes(new_payments={refund.id: refund}))
    await legs.review(tx, user_tx.timetable, [payment])
    return refund


def _is_as_ordered(refund: Payment, order: RefundOrder, digest: bytes) -> bool:
    if refund.request_digest is None:  # a restore has recovered it from its provider
        is_for_that = order.amount_cents in (None, refund.amount_cents)
        return is_for_that and refund.original_payment_id == order.payment_id
    return refund.request_digest == digest
