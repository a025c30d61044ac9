"""Sending a payment's latest notice again."""

from collections.abc import Mapping
from datetime import timedelta
from uuid import UUID, uuid4

from actors.instructions.desk import Desk
from actors.instructions.payments import no_such_payment
from actors.post.channels import Channel
from actors.rules.refusals import Conflict
from storage import deliveries, notices, payments
from storage.deliveries import Delivery
from storage.notices import Kind, StoredNotice
from storage.records import Payment, Reason, State

_COPIES_IN_A_DAY = 5
_OF_A_STATE = {
    State.SETTLED: (Kind.PAID,),
    State.FAILED: (Kind.FAILED,),
    State.RETURNED: (Kind.RETURNED,),
    State.PARKED: (Kind.ON_HOLD,),
    State.WAREHOUSED: (
        *(Kind.FAILED, Kind.RETURNED, Kind.AWAITING_FUNDS),
        *(Kind.REMINDER, Kind.DATE_CHANGED, Kind.AMOUNT_CHANGED),
    ),
}


async def resend(
    desk: Desk, channels: Mapping[str, Channel], payment_id: UUID
) -> tuple[StoredNotice, UUID]:
    """The notice, and its copy's id. That is new, or the receiver would drop it as a repeat."""
    tx, user = desk.tx, desk.user
    if (payment := await payments.get(tx, user.id, payment_id)) is None:
        raise no_such_payment()
    kinds = _OF_A_STATE.get(payment.state)
    latest = kinds and await notices.page(tx, user.id, limit=1, payment_id=payment_id, kinds=kinds)
    if not (latest and _still_holds(latest[0], payment)):
        raise Conflict(
            None, f"This payment is {payment.state}, and no notice says how it now stands."
        )
    notice, copy_id = latest[0], uuid4()
    if not (names := [name for name, channel in channels.items() if channel.reaches(user)]):
        raise Conflict(None, "No channel reaches this user. Give them an `email` in PUT /v1/user.")
    sent = await deliveries.of_notices(tx, user.id, [notice.id])
    copies = {d.id for d in sent if d.id != notice.id and tx.now - d.created_at < timedelta(days=1)}
    if len(copies) >= _COPIES_IN_A_DAY:
        raise Conflict(None, f"This has been sent again {len(copies)} times. Try tomorrow.")
    await deliveries.add(
        tx, [Delivery(user.id, copy_id, name, notice.id, tx.now, tx.now) for name in names]
    )
    return notice, copy_id


def _still_holds(notice: StoredNotice, payment: Payment) -> bool:
    facts = notice.facts
    if payment.state is not State.WAREHOUSED:
        return True
    if facts.tried_again_at or notice.kind is Kind.AWAITING_FUNDS:
        return payment.awaiting_funds or facts.tried_again_at == payment.timing.not_before
    same = (facts.amount_cents, facts.value_date) == (payment.amount_cents, payment.value_date)
    return same and not payment.attempt_count and payment.reason != Reason.PAUSED
