"""Why a payment may rightly be unpaid. Each cause is in the diary or in a provider's ledger."""

from datetime import timedelta

_LATEST = timedelta(days=3)
_TO_CATCH_UP = timedelta(days=1)
# A replacement pays by itself what was due in the last 30 days.
_SURELY_RESCUED = timedelta(days=25)


def has_a_cause(payment, evidence):
    """Whether a payment that is failed, returned or parked has a reason that the plan gave it."""
    diary, reason = evidence.diary, payment.reason
    debt, order = diary.debt_of(payment.amount_cents), diary.schedules.get(payment.schedule_id)
    if debt and reason in {*debt.may_end_as, debt.must_end_as}:
        return True
    return (
        was_turned_down(payment, evidence)
        or was_kept_by_a_fault(payment, evidence)
        or {
            "review": payment.merchant == evidence.rules.listed_name,
            "user_frozen": payment.user_id in diary.freezes,
            "method_blocked": _is_on_a_blocked_method(payment, evidence),
            "schedule_paused": order and _is_paused(order, payment.since),
            "schedule_closed": order and order.closed_at,
            "amount_lowered": order and _was_lowered_after_a_try(order, payment),
        }.get(reason)
    )


def was_turned_down(payment, evidence):
    """Whether the provider declined or returned its last attempt."""
    sent = evidence.sent(payment)
    declined = payment.state == "failed" and payment.rail in ("card", "book")
    return bool(sent) and not sent[-1].stands and (declined or payment.state == "returned")


def was_kept_by_a_fault(payment, evidence):
    """Whether a fault kept it from being sent, until it was too late or no longer allowed."""
    diary = evidence.diary
    after = [s for s in diary.stoppages if s.began_at <= payment.since <= s.ended_at + _TO_CATCH_UP]
    if payment.reason in ("too_late", "not_approved"):
        return bool(after) and payment.since - payment.release_at > _LATEST
    if payment.state != "failed":
        return False
    if payment.reason == "never_sent":
        return _could_not_be_sent_again(payment, evidence)
    if payment.reason == "method_deleted":  # a card's charge, which was cut short
        return _was_replaced_in_flight(payment, diary)
    # A restore loses the reason for a decline, so the card is not tried again.
    return any(stoppage.restored for stoppage in after) and was_turned_down(payment, evidence)


def _could_not_be_sent_again(payment, evidence):
    """A transfer's request was lost. Before it could be repeated, that was no longer allowed."""
    diary, claimed_at = evidence.diary, payment.claims[-1].claimed_at
    debt, order = diary.debt_of(payment.amount_cents), diary.schedules.get(payment.schedule_id)
    return bool(
        any(
            abs(s.began_at - claimed_at) < _TO_CATCH_UP
            and s.ended_at - payment.release_at > _LATEST
            for s in diary.stoppages
        )
        or payment.user_id in diary.freezes
        or (debt and debt.stopped_at)
        or (order and (order.closed_at or _is_paused(order, claimed_at + timedelta(minutes=10))))
        or _is_on_a_blocked_method(payment, evidence)
        or _was_replaced_in_flight(payment, diary)
    )


def _was_replaced_in_flight(payment, diary):
    return any(
        each.method_id == payment.payment_method_id
        and payment.claims[-1].claimed_at < each.moment.answered_at
        for each in diary.replacements
    )


def _is_on_a_blocked_method(payment, evidence):
    """Its method was one that gets blocked, and no replacement ought to have paid it since."""
    diary, order = evidence.diary, evidence.diary.schedules.get(payment.schedule_id)
    asked = order or diary.singles.get(payment.id)
    if not (asked and asked.ending in evidence.rules.blocking_endings):
        return False
    replaced = [
        each.moment
        for each in diary.replacements
        if each.method_id == asked.method_id
        and each.moment.asked_at.date() - payment.due_date < _SURELY_RESCUED
    ]
    return (
        not replaced
        or payment.state != "parked"
        or payment.user_id in diary.freezes
        or (order and _is_paused(order, replaced[0].answered_at))
    )


def _was_lowered_after_a_try(order, payment):
    lowered = (moment for moment, cents in order.new_amounts if cents < payment.amount_cents)
    return payment.attempt_count > 0 and any(moment.asked_at <= payment.since for moment in lowered)


def _is_paused(order, at):
    return any(
        pause.began.asked_at <= at and (pause.ended is None or at <= pause.ended.answered_at)
        for pause in order.pauses
    )
