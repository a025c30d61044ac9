"""What a payment's user is to be told."""

from storage import identity
from storage.changes import Notice
from storage.records import Payment, State

_KINDS = {
    State.SETTLED: "paid",
    State.FAILED: "failed",
    State.PARKED: "on_hold",
    State.RETURNED: "returned",
}


def notices_for(payment: Payment, was: Payment | None = None, **facts: object) -> list[Notice]:
    """Of the state that it has reached or, given what it `was`, of a new value date."""
    if kind := _KINDS.get(payment.state):
        # The id names the occasion, so the same news gets the same id from a restored database.
        finished = payment.state is not State.PARKED
        occasion = f"{payment.attempt_count} {'' if finished else payment.release_at.isoformat()}"
        return [notice(payment, kind, occasion, **facts)]
    if was and was.value_date != payment.value_date and payment.state is not State.CANCELLED:
        occasion = f"{payment.calendar_version} {was.value_date} {payment.value_date}"
        return [notice(payment, "date_changed", occasion, previous_value_date=was.value_date)]
    return []


def notice(payment: Payment, kind: str, occasion: str, **more: object) -> Notice:
    facts = {
        "merchant": payment.merchant,
        "reference": payment.reference,
        "amount_cents": payment.amount_cents,
        "value_date": payment.value_date,
        "reason": payment.reason,
        "receipt_number": payment.receipt_number,
    }
    notice_id = identity.notice(payment.id, kind, occasion)
    return Notice(payment.user_id, payment.id, notice_id, kind, facts | more)
