"""What a payment's user is to be told."""

from dataclasses import replace
from datetime import date, datetime
from itertools import chain, islice
from typing import Any

from actors.rules import retries
from actors.rules.schedules.plan import SchedulePlan
from storage.model import identity
from storage.model.methods import MethodStatus, PaymentMethod
from storage.model.notices import Notice, NoticeFacts, NoticeKind
from storage.model.payments import Direction, Payment, PaymentKind, State
from storage.model.reasons import Reason
from storage.model.schedules import Schedule

_KINDS = {
    PaymentKind.PAYMENT: {
        State.SETTLED: NoticeKind.PAID,
        State.FAILED: NoticeKind.FAILED,
        State.PARKED: NoticeKind.ON_HOLD,
        State.RETURNED: NoticeKind.RETURNED,
    },
    # These have kinds of their own, so that no reader of `paid` takes a refund for a payment.
    PaymentKind.REFUND: {
        State.SETTLED: NoticeKind.REFUNDED,
        State.FAILED: NoticeKind.REFUND_FAILED,
        State.PARKED: NoticeKind.ON_HOLD,
        State.RETURNED: NoticeKind.REFUND_FAILED,
        State.CANCELLED: NoticeKind.NOT_PAID,
    },
    PaymentKind.REVERSAL: {
        State.SETTLED: NoticeKind.REVERSED,
        State.FAILED: NoticeKind.NOT_REVERSED,
        State.PARKED: NoticeKind.NOT_REVERSED,
        State.RETURNED: NoticeKind.NOT_REVERSED,
        State.CANCELLED: NoticeKind.NOT_REVERSED,
    },
}
# These share a sanctions match's reason and words, so that those give nothing away.
_UNDER_REVIEW = {Reason.ERROR, Reason.PAID_ELSEWHERE, Reason.RAIL_NOT_SERVED}

MAY_BE_MUTED = (
    NoticeKind.PAID,
    NoticeKind.REMINDER,
    NoticeKind.DATE_CHANGED,
    NoticeKind.CARD_EXPIRING,
    NoticeKind.ACCOUNT_CORRECTED,
)


def notices_for(payment: Payment, was: Payment | None = None, **facts: Any) -> list[Notice]:
    """Return the notice of a payment's new state, its wait for funds, or its new value date.

    A new value date is noticed only if the caller gives what the payment `was`.
    """
    if kind := _KINDS[payment.kind].get(payment.state):
        # The id names the occasion, so a notice gets the same id from a restored database.
        occasion = str(payment.attempt_count)
        if payment.state in (State.FAILED, State.RETURNED) and not retries.is_wanted(payment):
            facts["will_be_paid"] = False  # not even by a new method
        if payment.state in (State.PARKED, State.CANCELLED):
            occasion += f" {payment.release_at.isoformat()} {payment.version}"
        return [notice(payment, kind, occasion, **facts)]
    if payment.goes_back:
        return []
    if payment.reason is Reason.OVER_EXPOSURE_LIMIT:
        occasion = payment.release_at.isoformat()
        return [
            notice(payment, NoticeKind.AWAITING_EXPOSURE, occasion, release_at=payment.release_at)
        ]
    if payment.awaiting_funds or payment.reason is Reason.AWAITING_DEPOSIT:
        deadline = payment.release_at
        occasion = deadline.isoformat()
        if payment.reason is Reason.AWAITING_BALANCE:
            occasion += " balance"
        return [notice(payment, NoticeKind.AWAITING_FUNDS, occasion, release_at=deadline)]
    if was and was.reason is payment.reason is Reason.DAILY_LIMIT:
        return []  # its user has been told that it waits until there is room
    if was and was.value_date != payment.value_date and payment.state is not State.CANCELLED:
        occasion = f"{payment.calendar_version} {was.value_date} {payment.value_date}"
        return [
            notice(payment, NoticeKind.DATE_CHANGED, occasion, previous_value_date=was.value_date)
        ]
    return []


def is_debited_sooner(payment: Payment, was: Payment) -> bool:
    """Whether a waiting debit has been brought forward, to a day its payer did not expect."""
    is_waiting = payment.state is State.WAREHOUSED and not payment.awaiting_funds
    return (
        is_waiting and payment.direction is Direction.DEBIT and payment.value_date < was.value_date
    )


def notice(payment: Payment, kind: NoticeKind, occasion: str, **more: Any) -> Notice:
    """Return a notice about a payment. The same kind and occasion always give the same id."""
    facts: dict[str, Any] = {
        "merchant": payment.merchant,
        "reference": payment.reference,
        "amount_cents": payment.amount_cents,
        "value_date": payment.settlement_date or payment.value_date,
        "rail": payment.rail,
        "direction": payment.direction,
        "payroll": payment.payroll or payment.batch_id is not None,
        "payment_method_id": payment.payment_method_id,
        "reason": Reason.REVIEW if payment.reason in _UNDER_REVIEW else payment.reason,
        "receipt_number": payment.receipt_number,
    }
    if payment.goes_back:
        facts |= {"payment_kind": payment.kind, "original_payment_id": payment.original_payment_id}
    if payment.kind is PaymentKind.REVERSAL:  # a refund's reason is the service's own note
        facts["reversal_reason"] = payment.stated_reason
    notice_id = identity.notice(payment.id, kind, occasion)
    about = (payment.id, payment.schedule_id)
    return Notice(payment.user_id, notice_id, *about, kind, NoticeFacts(**facts | more))


def amount_changed(
    plan: SchedulePlan, old: Schedule, now: datetime, notice_ends: date | None
) -> Notice:
    """Return the notice of a schedule's new amount or cap, with the first payment that has it."""
    new = plan.schedule
    since = new.earlier_amounts[-1].before if new.earlier_amounts else date.min
    waiting = (payment for payment in plan.waiting() if payment.due_date >= since)
    coming = chain(waiting, islice(plan.projected(since), 1))
    first = next((p for p in coming if p.amount_cents == new.amount_cents), None)
    previous_cents = old.amount_on(first.due_date if first else date.max)[0]
    if previous_cents == new.amount_cents and new.earlier_amounts:  # the change is only postponed
        previous_cents = new.earlier_amounts[-1].amount_cents
    is_raised = new.direction is Direction.DEBIT and new.amount_cents > previous_cents
    facts = NoticeFacts(
        merchant=new.merchant,
        reference=new.reference,
        amount_cents=None if new.varies else new.amount_cents,
        max_amount_cents=new.amount_cents if new.varies else None,
        previous_amount_cents=previous_cents if old.varies == new.varies else None,
        notice_ends=notice_ends if is_raised and not new.trigger else None,
        value_date=first.value_date if first and not new.trigger else None,
        rail=new.rail,
        direction=new.direction,
        payroll=new.payroll,
        payment_method_id=new.payment_method_id,
    )
    notice_id = identity.notice(new.id, NoticeKind.AMOUNT_CHANGED, now.isoformat())
    return Notice(new.user_id, notice_id, None, new.id, NoticeKind.AMOUNT_CHANGED, facts)


def reminder(payment: Payment, method: PaymentMethod | None) -> Notice:
    blocked = method is not None and method.status is MethodStatus.BLOCKED
    facts = {"release_at": payment.release_at, "method_blocked": blocked or None}
    return notice(payment, NoticeKind.REMINDER, str(payment.value_date), **facts)


def card_expiring(card: PaymentMethod, first_after: Payment) -> Notice:
    """Return the notice that a card expires, with one id whichever payment shows it."""
    of_payment = notice(first_after, NoticeKind.CARD_EXPIRING, "", expires=card.expires)
    notice_id = identity.notice(card.id, NoticeKind.CARD_EXPIRING, str(card.expires))
    return replace(of_payment, id=notice_id)


def account_corrected(payment: Payment, method: PaymentMethod, source: str) -> Notice:
    """Return the notice of a NOC. Even a payroll's goes alone, since it says what to correct."""
    noc = method.correction
    assert noc
    return notice(
        payment,
        NoticeKind.ACCOUNT_CORRECTED,
        source,
        payroll=False,
        payment_method_id=method.id,
        batch_id=payment.batch_id,
        noc_code=noc.code,
        corrected=noc.corrected,
        previous_last4=noc.previous_last4,
        account_type=method.account_type,
    )


def bill_missing(schedule: Schedule) -> Notice:
    notice_id = identity.notice(
        schedule.id, NoticeKind.BILL_MISSING, str(schedule.bill_expected_at)
    )
    facts = NoticeFacts(merchant=schedule.merchant, reference=schedule.reference)
    return Notice(schedule.user_id, notice_id, None, schedule.id, NoticeKind.BILL_MISSING, facts)
