"""Sending a payment's latest notice again."""

from collections.abc import Mapping
from datetime import timedelta
from uuid import UUID, uuid4

from actors.commands.payments import no_such_payment
from actors.commands.user_transaction import UserTransaction
from actors.notifications.channels import Channel
from actors.rules.refusals import Conflict
from storage.model.notices import NoticeKind
from storage.model.payments import Payment, State
from storage.model.reasons import Reason
from storage.tables.notifications import deliveries, outbox
from storage.tables.notifications.deliveries import Delivery
from storage.tables.notifications.outbox import StoredNotice
from storage.tables.payments import payments

_COPIES_IN_A_DAY = 5
_OF_A_STATE = {
    State.SETTLED: (NoticeKind.PAID,),
    State.FAILED: (NoticeKind.FAILED,),
    State.RETURNED: (NoticeKind.RETURNED,),
    State.PARKED: (NoticeKind.ON_HOLD,),
    State.WAREHOUSED: (
        *(NoticeKind.FAILED, NoticeKind.RETURNED, NoticeKind.AWAITING_FUNDS),
        *(NoticeKind.REMINDER, NoticeKind.DATE_CHANGED, NoticeKind.AMOUNT_CHANGED),
    ),
}


async def resend(
    user_tx: UserTransaction, channels: Mapping[str, Channel], payment_id: UUID
) -> tuple[StoredNotice, UUID]:
    """Queue a copy of a payment's latest notice, and return the notice and the copy's id.

    The id is new, or the receiver would drop the copy as a repeat.
    """
    tx, user = user_tx.tx, user_tx.user
    if (payment := await payments.get(tx, user.id, payment_id)) is None:
        raise no_such_payment()
    latest: list[StoredNotice] = []
    if kinds := _OF_A_STATE.get(payment.state):
        latest, _ = await outbox.page(tx, user.id, limit=1, payment_id=payment_id, kinds=kinds)
    if not (latest and _is_still_true(latest[0], payment)):
        raise Conflict(
            None, f"This payment is {payment.state}, and no notice says how it now stands."
        )
    notice, copy_id = latest[0], uuid4()
    names = [name for name, channel in channels.items() if channel.reaches(user, notice.kind)]
    if not names:
        raise Conflict(None, "No channel reaches this user. Give them an `email` in PUT /v1/user.")
    sent = await deliveries.of_notices(tx, user.id, [notice.id])
    copies = {d.id for d in sent if d.id != notice.id and tx.now - d.created_at < timedelta(days=1)}
    if len(copies) >= _COPIES_IN_A_DAY:
        raise Conflict(
            None, f"This notice has been sent again {len(copies)} times in a day. Try tomorrow."
        )
    await deliveries.add(
        tx, [Delivery(user.id, copy_id, name, notice.id, tx.now, tx.now) for name in names]
    )
    return notice, copy_id


def _is_still_true(notice: StoredNotice, payment: Payment) -> bool:
    facts = notice.facts
    if payment.state is not State.WAREHOUSED:
        return True
    if facts.tried_again_at or notice.kind is NoticeKind.AWAITING_FUNDS:
        return payment.awaiting_funds or facts.tried_again_at == payment.timing.not_before
    same = (facts.amount_cents, facts.value_date) == (payment.amount_cents, payment.value_date)
    return same and not payment.attempt_count and payment.reason is not Reason.PAUSED
