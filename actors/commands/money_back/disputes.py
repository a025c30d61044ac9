"""Recording a cardholder's dispute, with its postings, its notices and any block of the card."""

from datetime import datetime

from actors.commands.conditions import legs
from actors.commands.methods import cards
from actors.commands.money_back import breaks
from actors.commands.user_transaction import UserTransaction
from actors.rules.notices import notice
from gateway.card_refunds import Dispute, DisputeStage
from storage.model.notices import NoticeKind
from storage.model.payments import Payment
from storage.model.writes import Writes
from storage.tables.payments import disputes, postings
from storage.tables.payments.disputes import StoredDispute
from storage.tables.payments.postings import PostingKind
from storage.tables.payments.writes import flush


async def record(
    user_tx: UserTransaction, payment: Payment, dispute: Dispute, read_at: datetime
) -> None:
    """Record a dispute of a locked, settled payment, as its provider had it at `read_at`."""
    tx = user_tx.tx
    known = await disputes.of_payments(tx, [payment])
    was = next((each for each in known if each.id == dispute.ref), None)
    if was and was.read_at > read_at:
        return
    await disputes.save(tx, _as_stored(payment, dispute, read_at))
    for movement in dispute.movements:
        kind = PostingKind.DISPUTE if movement.taken_cents > 0 else PostingKind.REINSTATEMENT
        cents = abs(movement.taken_cents)
        await postings.post_part(tx, payment, kind, movement.ref, cents, movement.on)
    # Only the first news of it blocks the card, so that none undoes the service's unblocking.
    is_new_denial = dispute.denies_consent and (was is None or was.reason != dispute.reason)
    if is_new_denial and payment.payment_method_id:
        await cards.block_for_dispute(user_tx, payment.payment_method_id)
    await _tell(user_tx, payment, dispute)
    await legs.review(tx, user_tx.timetable, [payment])
    await breaks.review(tx, [(payment.user_id, payment.id)])


async def _tell(user_tx: UserTransaction, payment: Payment, dispute: Dispute) -> None:
    is_closed = dispute.stage is DisputeStage.CLOSED
    told = notice(
        payment,
        NoticeKind.DISPUTE_CLOSED if is_closed else NoticeKind.DISPUTED,
        f"{dispute.ref} {dispute.status}" if is_closed else dispute.ref,
        dispute_id=dispute.ref,
        taken_cents=dispute.taken_cents,
        method_blocked=dispute.denies_consent and not is_closed,
    )
    await flush(user_tx.tx, Writes(notices=[told]))


def _as_stored(payment: Payment, dispute: Dispute, read_at: datetime) -> StoredDispute:
    return StoredDispute(
        user_id=payment.user_id,
        payment_id=payment.id,
        id=dispute.ref,
        amount_cents=dispute.amount_cents,
        reason=dispute.reason,
        status=dispute.status,
        stage=dispute.stage,
        needs_response=dispute.needs_response,
        evidence_due_at=dispute.evidence_due_at,
        taken_cents=dispute.taken_cents,
        opened_at=dispute.opened_at,
        read_at=read_at,
    )
