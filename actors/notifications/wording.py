"""Each notice in words: what happened, why, and what happens next."""

from collections.abc import Callable

from actors.notifications import money_back_wording
from actors.notifications.corrections import account_corrected
from actors.notifications.notice_text import NoticeText
from actors.notifications.reason_wording import remedy_for_parked, short_cause
from actors.rules.retries import NOT_RETRIED_ON_NEW_METHOD
from gateway.money import dollars
from gateway.rendering.emails import Message
from gateway.rendering.words import counted, method_name
from storage.model.notices import Notice, NoticeKind
from storage.model.payments import Direction
from storage.model.reasons import BankReason, Reason


def message_for(notice: Notice, zone: str) -> Message:
    """Put a notice into words, with its dates in the user's time zone."""
    text = NoticeText(notice.facts, zone)
    return (money_back_wording.writer_for(notice) or _WRITERS[notice.kind])(text)


def _paid(t: NoticeText) -> Message:
    return t.message(
        f"Paid: {t.amount} to {t.facts.merchant}",
        "Your payment was made",
        f"Your {t.payment} was made on {t.on_date}. "
        f"Its receipt number is {t.facts.receipt_number}.",
    )


def _failed(t: NoticeText) -> Message:
    return t.message(
        f"Not paid: {t.amount} to {t.facts.merchant}",
        "Your payment did not go through",
        f"We could not make your {t.payment}, because {short_cause(t.facts.reason)}.",
        _what_next(t),
        urgent=True,
    )


def _returned(t: NoticeText) -> Message:
    return t.message(
        f"Returned: {t.amount} to {t.facts.merchant}",
        "Your payment was returned",
        f"The bank returned your {t.payment}, because {short_cause(t.facts.reason)}. "
        "It is not paid.",
        _what_next(t),
        urgent=True,
    )


def _what_next(t: NoticeText) -> str:
    facts = t.facts
    if facts.tried_again_at:
        return (
            f"We will try again on {t.day(facts.tried_again_at)}. You can also retry it now or "
            "change how it is paid. If you pay it another way, cancel it here first."
        )
    if facts.given_back_by:
        return (
            f"A {facts.given_back_by} of it had been asked for, so we will not try it again. "
            "We will be in touch if anything is still owed."
        )
    if facts.reason is BankReason.AUTHENTICATION_REQUIRED:
        return "To make this payment, sign in and confirm it, or pay it another way."
    opening = "We will not try again unless you ask."
    if facts.method_blocked:
        opening = f"We will not use the {t.method} again."
    if facts.reason in NOT_RETRIED_ON_NEW_METHOD:
        return f"{opening} If you still owe this, please get in touch."
    if facts.will_be_paid is False:
        return f"{opening} If you still owe this, retry it or pay it another way."
    return (
        f"{opening} If you replace the {t.method} within 30 days, we will make this payment with "
        "the new one. If you pay it another way, dismiss it here first."
    )


def _on_hold(t: NoticeText) -> Message:
    cap = f" ({dollars(t.facts.max_amount_cents)})" if t.facts.max_amount_cents else ""
    return t.message(
        f"On hold: {t.amount} to {t.facts.merchant}",
        "Your payment is on hold",
        f"We have not made your {t.payment}, because {short_cause(t.facts.reason)}{cap}.",
        f"{remedy_for_parked(t.facts.reason)} If you pay it another way, cancel it here first.",
        urgent=True,
    )


def _not_paid(t: NoticeText) -> Message:
    return t.message(
        f"Cancelled: {t.amount} to {t.facts.merchant}",
        "Your payment was cancelled",
        f"We will not make your {t.payment}, because {short_cause(t.facts.reason)}.",
    )


def _awaiting_funds(t: NoticeText) -> Message:
    if t.facts.reason is Reason.AWAITING_BALANCE:
        return t.message(
            f"Waiting for a new balance: {t.amount} to {t.facts.merchant}",
            "Your payment is waiting for a new balance",
            f"We have not made your {t.payment} yet, because the last balance we have is too old.",
            f"We will make it as soon as a new one covers it, up to {t.day(t.facts.release_at)}.",
            urgent=True,
        )
    return t.message(
        f"Waiting for funds: {t.amount} to {t.facts.merchant}",
        "Your payment is waiting for funds",
        f"We have not made your {t.payment} yet, because the balance does not cover it.",
        f"We will make it as soon as the balance does, up to {t.day(t.facts.release_at)}.",
        urgent=True,
    )


def _awaiting_approval(t: NoticeText) -> Message:
    facts = t.facts
    assert facts.release_at
    what = (
        f"batch of {counted(facts.count or 0, 'payment')}, {t.amount} in all,"
        if facts.batch_id
        else t.payment
    )
    by = f"{t.time(facts.release_at)} on {t.day(facts.release_at)}"
    return t.message(
        f"Approval needed by {by}: {t.amount}",
        "A second person must approve this",
        f"Your {what} will not go until someone other than its submitter approves it.",
        f"To be paid on {t.on_date}, it must be approved by {by}.",
        urgent=True,
    )


def _awaiting_exposure(t: NoticeText) -> Message:
    return t.message(
        f"Waiting for room in your limit: {t.amount} to {t.facts.merchant}",
        "Your payment is waiting",
        f"We have not made your {t.payment} yet, because {short_cause(t.facts.reason)}.",
        f"We will make it as soon as there is room, up to {t.day(t.facts.release_at)}.",
        urgent=True,
    )


_UNTIL_THERE_IS_ROOM = (
    " If your daily limit has no room for it then, it goes on the first day that has."
)


def _date_changed(t: NoticeText) -> Message:
    return t.message(
        f"New date: {t.amount} to {t.facts.merchant}",
        "Your payment has a new date",
        f"Your {t.payment} has moved from {t.day(t.facts.previous_value_date)} to {t.on_date}."
        + (_UNTIL_THERE_IS_ROOM if t.facts.reason is Reason.DAILY_LIMIT else ""),
    )


def _amount_changed(t: NoticeText) -> Message:
    facts, before = t.facts, t.facts.previous_amount_cents
    was = f", not {dollars(before)}" if before else ""
    due = f"The bill is due on {t.day(facts.bill_due_date)}." if facts.bill_due_date else ""
    if facts.max_amount_cents:
        what_happened = (
            f"Payments to {facts.merchant} may now be up to {dollars(facts.max_amount_cents)}{was}."
        )
    elif facts.reason is Reason.PAUSED:
        what_happened = f"Your {t.payment} will be skipped, unless you resume its schedule."
    else:
        when = f" on {t.on_date}" if facts.value_date else ""
        what_happened = f"Your payment to {facts.merchant}{when} will be {t.amount}{was}."
    heading = "Your bill has arrived" if due and not before else "Your payment has a new amount"
    heading = "Your payments have a new limit" if facts.max_amount_cents else heading
    return t.message(f"{heading}: {facts.merchant}", heading, what_happened, due)


def _bill_corrected(t: NoticeText) -> Message:
    owed = t.facts.bill_cents or 0
    then = f"We will not make the payment of {t.amount}."
    is_settled = t.facts.will_be_paid and owed == t.facts.amount_cents
    if is_settled:
        then = "Your payment is for that amount, so there is no difference to settle."
    elif t.facts.will_be_paid:
        short = t.facts.shortfall_cents
        leaves = f", which leaves {dollars(short)} unpaid" if short else ""
        then = (
            f"Your payment is still for {t.amount}{leaves}. Please settle the difference with them."
        )
    elif owed:
        then += (
            " Please pay this bill yourself, and dismiss that payment here, so that a later "
            "correction or a new card or account does not bring it back."
        )
    return t.message(
        f"Your bill was corrected: {t.facts.merchant}",
        "Your bill was corrected",
        f"The amount to pay to {t.facts.merchant} is now {dollars(owed)}.",
        then,
        urgent=bool(owed or t.facts.will_be_paid) and not is_settled,
    )


def _bill_missing(t: NoticeText) -> Message:
    return t.message(
        f"No bill yet from {t.facts.merchant}",
        "Your bill has not arrived",
        f"We expected a bill from {t.facts.merchant} by now, and have had none.",
        "We will pay nothing until it comes. Please ask them whether a payment is due.",
        urgent=True,
    )


def _reminder(t: NoticeText) -> Message:
    return t.message(
        f"Coming up: {t.amount} to {t.facts.merchant}",
        "You have a payment coming up",
        f"Your {t.payment} is set for {t.on_date}.",
        f"We can no longer use the {t.method}. Replace it, or this will not be paid."
        if t.facts.method_blocked
        else f"To change or cancel it, do so before {t.day(t.facts.release_at)}.",
    )


def _card_expiring(t: NoticeText) -> Message:
    return t.message(
        f"Your {t.method} expires before its next payment",
        "Your card needs replacing",
        f"The last month of your {t.method} is {t.facts.expires:%B %Y}, "
        f"and your {t.payment} is set for {t.on_date}.",
        "Replace the card before then, so that the payment goes through.",
    )


_SUMMARIES = {
    NoticeKind.PAID: "paid",
    NoticeKind.FAILED: "not paid",
    NoticeKind.RETURNED: "returned",
    NoticeKind.ON_HOLD: "on hold",
    NoticeKind.NOT_PAID: "cancelled",
    NoticeKind.AWAITING_FUNDS: "waiting for funds",
    NoticeKind.AWAITING_EXPOSURE: "waiting for room in your exposure limit",
    NoticeKind.DATE_CHANGED: "moved to this date",
    NoticeKind.AMOUNT_CHANGED: "given a new amount",
    NoticeKind.REMINDER: "coming up",
    NoticeKind.ACCOUNT_CORRECTED: "with corrected account details",
}
_AFTER_A_SUMMARY = {
    NoticeKind.FAILED: "Check each one's account, and then retry it or pay it another way.",
    NoticeKind.RETURNED: "Look at each one to see whether it will be tried again.",
    NoticeKind.ON_HOLD: "None of these will be paid until it is retried or released.",
    NoticeKind.AWAITING_FUNDS: (
        "They will go once a new balance covers them, unless their wait runs out."
    ),
    NoticeKind.AWAITING_EXPOSURE: (
        "They will go once earlier payments make room or the limit is raised, within three days."
    ),
}
_UNPAID_KINDS = (NoticeKind.FAILED, NoticeKind.RETURNED, NoticeKind.ON_HOLD)


def _payroll(t: NoticeText) -> Message:
    facts, examples = t.facts, t.facts.examples or ()
    assert facts.summary_of
    assert facts.count
    what_happened = (
        f"{counted(facts.count, 'payment')} {_SUMMARIES.get(facts.summary_of, 'changed')}"
    )
    is_unpaid = facts.summary_of in _UNPAID_KINDS
    details = [("Payments", f"{facts.count:,}"), ("Total", t.amount), ("Date", t.on_date)]
    if is_unpaid:
        details += [
            (
                f"{each.merchant}, {method_name(None, each.last4)}",
                f"{dollars(each.amount_cents)}: {short_cause(each.reason)}",
            )
            for each in examples
        ]
    more = is_unpaid and facts.count > len(examples)
    what = "Payroll" if facts.direction is Direction.CREDIT else "Batch of debits"
    paragraphs = [f"Your {what.lower()} for {t.on_date} has {what_happened}, {t.amount} in all."]
    if is_unpaid:
        causes = sorted({short_cause(each.reason) for each in examples})
        paragraphs.append(f"This is because {', or because '.join(causes)}.")
    paragraphs += [f"The first {len(examples)} are listed here."] if more else []
    paragraphs += filter(None, [_AFTER_A_SUMMARY.get(facts.summary_of)])
    urgent = facts.summary_of in _AFTER_A_SUMMARY
    subject = f"{what} for {t.on_date}: {what_happened}"
    return Message(subject, f"{what}: {what_happened}", tuple(paragraphs), tuple(details), urgent)


_WRITERS: dict[NoticeKind, Callable[[NoticeText], Message]] = {
    NoticeKind.PAID: _paid,
    NoticeKind.FAILED: _failed,
    NoticeKind.RETURNED: _returned,
    NoticeKind.ON_HOLD: _on_hold,
    NoticeKind.NOT_PAID: _not_paid,
    NoticeKind.AWAITING_FUNDS: _awaiting_funds,
    NoticeKind.AWAITING_APPROVAL: _awaiting_approval,
    NoticeKind.AWAITING_EXPOSURE: _awaiting_exposure,
    NoticeKind.DATE_CHANGED: _date_changed,
    NoticeKind.AMOUNT_CHANGED: _amount_changed,
    NoticeKind.BILL_CORRECTED: _bill_corrected,
    NoticeKind.BILL_MISSING: _bill_missing,
    NoticeKind.REMINDER: _reminder,
    NoticeKind.CARD_EXPIRING: _card_expiring,
    NoticeKind.ACCOUNT_CORRECTED: account_corrected,
    NoticeKind.PAYROLL: _payroll,
}
