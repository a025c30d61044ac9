"""When a decline is tried again, and which unpaid payments a payer can retry."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from storage.model.payments import Attempt, Payment, RecentRetries, State
from storage.model.reasons import REVOKING, AnyReason, BankReason, Reason
from storage.model.schedules import Schedule
from timers.rails import Rail

USUAL_CARD_DAYS = (1, 3, 7)
USUAL_BOOK_DAYS = (1, 2, 3)
MAX_ATTEMPTS = 8
# A failure that is older may have been paid by other means, so it is retried only when named.
RETRIED_ON_NEW_METHOD_WITHIN = timedelta(days=30)

_LEAST_GAP = timedelta(hours=12)
_SOFT = {BankReason.DECLINED, BankReason.INSUFFICIENT_FUNDS, BankReason.OVER_LIMIT}
# The payer has stopped or disputed these, or the cause was not the method.
NOT_RETRIED_ON_NEW_METHOD = {
    *REVOKING,
    BankReason.DUPLICATE,
    BankReason.OUTSIDE_TERMS,
    BankReason.PAYMENT_STOPPED,
    BankReason.RETURNED,
    Reason.NEVER_SENT,
    Reason.PAID_ELSEWHERE,
    Reason.REVIEW,
    Reason.TOO_LATE,
    Reason.USER_CLOSED,
    Reason.USER_FROZEN,
}
_PARKED_FOR_ITS_METHOD = {
    Reason.AWAITING_CORRECTION,
    Reason.MANDATE_EXPIRED,
    Reason.METHOD_BLOCKED,
    Reason.METHOD_DELETED,
    Reason.NOT_VERIFIED,
    Reason.OVER_MANDATE,
    Reason.SEC_CODE_NOT_SERVED,
    BankReason.NOT_A_TRANSACTION_ACCOUNT,
}
_PARKED_FOR_ITS_PAYER = {
    *_PARKED_FOR_ITS_METHOD,
    Reason.AMOUNT_LOWERED,
    Reason.CORE_REFUSED,
    Reason.DEPOSIT_LOOP,
    Reason.MANDATE_REVOKED,
    Reason.NOT_FUNDED,
    Reason.POSSIBLE_DUPLICATE,
    Reason.SCHEDULE_ENDED,
    Reason.SCHEDULE_PAUSED,
    Reason.SCHEDULE_REPLACED,
    Reason.STALE_BALANCE,
}


def after_decline(
    declined: Attempt,
    reason: AnyReason,
    earlier: Sequence[Attempt],
    days: Sequence[int],
    now: datetime,
) -> datetime | None:
    """Return when a declined card or book payment is tried again, or None if it is not.

    The days count from this method's first failure, so a retry by hand does not stretch them.
    """
    tries = [attempt for attempt in earlier if attempt.reason is not Reason.ACCOUNT_TROUBLE]
    put_backs = len(earlier) - len(tries)
    if not declined.retryable or reason not in _SOFT or declined.number - put_backs >= MAX_ATTEMPTS:
        return None
    on_it = [a.finished_at for a in tries if a.payment_method_id == declined.payment_method_id]
    first_at = min(filter(None, on_it), default=now)
    times = (first_at + timedelta(days=day) for day in days)
    return next((at for at in times if at >= now + _LEAST_GAP), None)


def networks_allow_another(recent: RecentRetries) -> bool:
    """Whether a card stays under the networks' limits on retries, over all its payments."""
    return recent.in_a_day + 1 < 10 and recent.in_30_days + 1 < 15


def is_wanted(payment: Payment) -> bool:
    """Whether Duly may try the payment again without being asked to by name."""
    if payment.dismissed or payment.exceeds_bill:
        return False
    return payment.retry or not payment.tries


def is_waiting_for_retry(payment: Payment) -> bool:
    return payment.state is State.WAREHOUSED and payment.tries > 0


def is_for_an_old_amount(payment: Payment, schedule: Schedule) -> bool:
    """Whether a payment was tried for more than its schedule now asks, and nobody has agreed."""
    if not payment.attempt_count or payment.cause or "amount_cents" in payment.amended:
        return False
    asked_cents = max(schedule.amount_on(payment.due_date)[0], payment.agreed_cents or 0)
    return payment.amount_cents > asked_cents


def is_past_the_end(payment: Payment, schedule: Schedule) -> bool:
    """Whether its schedule's `count` or `until` no longer reaches a payment's due date."""
    return payment.cause is None and schedule.series.ends_before(payment.due_date, schedule.at)


def at_a_lowered_amount(payment: Payment, schedule: Schedule) -> Payment:
    """Return a dismissed payment that was never tried, for no more than its schedule now asks."""
    cents, line_items = schedule.amount_on(payment.due_date)
    has_its_own = payment.attempt_count or payment.cause or "amount_cents" in payment.amended
    if has_its_own or cents >= payment.amount_cents:
        return payment
    return replace(payment, amount_cents=cents, line_items=line_items)


def called_off(payment: Payment, last: Attempt) -> Payment:
    """Return a payment whose retry is no longer wanted, as its last attempt left it."""
    if last.outcome not in (State.FAILED, State.RETURNED):
        return replace(payment, state=State.CANCELLED, reason=Reason.CANCELLED)
    return replace(payment, state=last.outcome, reason=last.reason, awaiting_funds=False)


def by_default(payment: Payment, now: datetime) -> bool:
    """Whether a payment is retried when its request does not say.

    Duly retries only where nobody is there to see the decline, and pay in another way.
    """
    return payment.rail is not Rail.CARD or payment.release_at > now


def can_be_retried(payment: Payment) -> bool:
    """Whether the payment's state and reason allow its payer to retry it by name."""
    if payment.state is State.PARKED:
        return payment.reason in _PARKED_FOR_ITS_PAYER
    return is_waiting_for_retry(payment) or payment.state in (State.FAILED, State.RETURNED)


def follows_new_method(payment: Payment) -> bool:
    """Whether replacing an unpaid payment's method tries the payment on the new one."""
    if not is_wanted(payment):
        return False
    if payment.state is State.PARKED:
        return payment.reason in _PARKED_FOR_ITS_METHOD
    return can_be_retried(payment) and payment.reason not in NOT_RETRIED_ON_NEW_METHOD
