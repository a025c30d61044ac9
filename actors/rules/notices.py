"""What a payment's user is to be told when it reaches a state."""

from storage import identity
from storage.changes import Notice
from storage.records import Payment, Reason, State

_KINDS = {State.SETTLED: "paid", State.FAILED: "failed", State.PARKED: "on_hold"}


def notices_for(payment: Payment) -> list[Notice]:
    waits = payment.state is State.WAREHOUSED and payment.reason == Reason.DAILY_LIMIT
    if (kind := "date_changed" if waits else _KINDS.get(payment.state)) is None:
        return []
    # The id names the occasion, so the same news gets the same id even from a restored database.
    occasion = "" if kind == "paid" else f"{payment.attempt_count} {payment.release_at.isoformat()}"
    facts = {
        "merchant": payment.merchant,
        "reference": payment.reference,
        "amount_cents": payment.amount_cents,
        "value_date": payment.value_date,
        "reason": payment.reason,
        "receipt_number": payment.receipt_number,
    }
    notice_id = identity.notice(payment.id, kind, occasion)
    return [Notice(payment.user_id, payment.id, notice_id, kind, facts)]
