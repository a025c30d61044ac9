"""The notices of money that goes back, in words: refunds, reversals, disputes and part returns."""

from collections.abc import Callable

from actors.notifications.notice_text import NoticeText
from actors.notifications.reason_wording import short_cause
from gateway.money import dollars
from gateway.rendering.emails import Message
from gateway.rendering.words import counted
from storage.model.notices import Notice, NoticeKind
from storage.model.payments import Direction
from storage.model.reasons import BankReason, Reason, ReversalReason

Writer = Callable[[NoticeText], Message]

_MISTAKES: dict[str | None, str] = {
    ReversalReason.DUPLICATE: "it was sent twice",
    ReversalReason.WRONG_ACCOUNT: "it went to the wrong account",
    ReversalReason.WRONG_AMOUNT: "it was for the wrong amount",
    ReversalReason.WRONG_DATE: "it was for the wrong date",
}
_OF_A_BATCH: dict[NoticeKind | None, str] = {
    NoticeKind.REVERSING: "being reversed",
    NoticeKind.REVERSED: "reversed",
    NoticeKind.NOT_REVERSED: "not reversed",
}


def writer_for(notice: Notice) -> Writer | None:
    """Return the function that words this notice, if it is about money that goes back."""
    if notice.facts.summary_of in _OF_A_BATCH:
        return _batch_of_reversals
    if notice.facts.payment_kind and notice.kind in (NoticeKind.ON_HOLD, NoticeKind.NOT_PAID):
        return _refund_stopped
    return _WRITERS.get(notice.kind)


def _refund(t: NoticeText) -> str:
    return f"refund of {t.amount} from {t.facts.merchant}"


def _refunded(t: NoticeText) -> Message:
    return t.message(
        f"Refunded: {t.amount} from {t.facts.merchant}",
        "Your refund was sent",
        f"Your {_refund(t)} was sent to the {t.method} on {t.on_date}. "
        "Your bank may take a few days to show it.",
    )


def _refund_failed(t: NoticeText) -> Message:
    if t.facts.reason is Reason.NOTHING_LEFT:
        return _refund_stopped(t)
    is_plain = t.facts.reason is BankReason.RETURNED
    cause = "the bank would not take it" if is_plain else short_cause(t.facts.reason)
    return t.message(
        f"Not refunded: {t.amount} from {t.facts.merchant}",
        "Your refund did not go through",
        f"Your {_refund(t)} did not reach the {t.method}, because {cause}.",
        "We will look into it. Please get in touch if that card or account has changed.",
        urgent=True,
    )


def _refund_stopped(t: NoticeText) -> Message:
    is_moot = t.facts.reason is Reason.NOTHING_LEFT
    return t.message(
        f"Refund not sent: {t.amount} from {t.facts.merchant}",
        "Your refund has not been sent",
        f"We have not sent your {_refund(t)}, because {short_cause(t.facts.reason)}.",
        "" if is_moot else "We will look into it, and send it or cancel it.",
    )


def _entry(t: NoticeText) -> str:
    """Name the original. The notice's own direction is its reversal's."""
    is_of_a_debit = t.facts.direction is Direction.CREDIT
    how = "taken from" if is_of_a_debit else "sent to"
    return f"payment of {t.amount} that was {how} the {t.method} for {t.facts.merchant}"


def _reversing(t: NoticeText) -> Message:
    mistake = _MISTAKES.get(t.facts.reversal_reason, "it was sent in error")
    is_taken = t.facts.direction is Direction.DEBIT
    moves = "taken back from" if is_taken else "put back in"
    return t.message(
        f"Being reversed: {t.amount}, {t.facts.merchant}",
        "A payment is being reversed",
        f"We are reversing the {_entry(t)}, because {mistake}.",
        f"The money will be {moves} that account on {t.on_date}. "
        "If the account is someone else's, please tell them before then.",
        urgent=is_taken,
    )


def _reversed(t: NoticeText) -> Message:
    return t.message(
        f"Reversed: {t.amount}, {t.facts.merchant}",
        "A payment was reversed",
        f"The {_entry(t)} was reversed on {t.on_date}.",
    )


def _not_reversed(t: NoticeText) -> Message:
    is_moot = t.facts.reason in (Reason.NOTHING_LEFT, Reason.CANCELLED)
    return t.message(
        f"Not reversed: {t.amount}, {t.facts.merchant}",
        "A payment was not reversed",
        f"We have not reversed the {_entry(t)}, because {short_cause(t.facts.reason)}.",
        "" if is_moot else "Unless the payment itself came back, please get in touch to settle it.",
        urgent=not is_moot,
    )


def _batch_of_reversals(t: NoticeText) -> Message:
    facts, examples = t.facts, t.facts.examples or ()
    what_happened = f"{counted(facts.count or 0, 'payment')} {_OF_A_BATCH[facts.summary_of]}"
    paragraphs = [f"Your batch has {what_happened}, {t.amount} in all, dated {t.on_date}."]
    details = [("Payments", f"{facts.count:,}"), ("Total", t.amount), ("Date", t.on_date)]
    if facts.summary_of is NoticeKind.REVERSING:
        mistake = _MISTAKES.get(examples[0].reversal_reason if examples else None)
        paragraphs.append(
            f"For each, the reason is that {mistake or 'it was sent in error'}. Nacha's rules "
            "require you to tell each account's holder of this, and why, by then."
        )
        details += [(f"Account ending {e.last4}", dollars(e.amount_cents)) for e in examples]
    elif facts.summary_of is NoticeKind.NOT_REVERSED:
        paragraphs.append("Unless the payment itself came back, that money has not been recovered.")
        details += [
            (f"Account ending {e.last4}", f"{dollars(e.amount_cents)}: {short_cause(e.reason)}")
            for e in examples
        ]
    heading, urgent = f"Batch: {what_happened}", facts.summary_of is not NoticeKind.REVERSED
    return Message(heading, heading, tuple(paragraphs), tuple(details), urgent)


def _part_returned(t: NoticeText) -> Message:
    part = dollars(t.facts.taken_cents or 0)
    return t.message(
        f"Partly returned: {part} of {t.amount} to {t.facts.merchant}",
        "Part of your payment was returned",
        f"The bank returned {part} of your {t.payment}. That part is not paid.",
        "We will not send it again. If you still owe it, please make a new payment.",
        urgent=True,
    )


def _disputed(t: NoticeText) -> Message:
    return t.message(
        f"Disputed: {t.amount} to {t.facts.merchant}",
        "Your payment is disputed",
        f"Your card's bank has told us that your {t.payment} is disputed.",
        f"We will not charge the {t.method} again unless you ask us to."
        if t.facts.method_blocked
        else "",
        "If you did not mean to dispute it, please tell your bank.",
    )


def _dispute_closed(t: NoticeText) -> Message:
    taken = t.facts.taken_cents
    outcome = f"Your bank has taken back {dollars(taken)} for you." if taken else "It stays paid."
    return t.message(
        f"Dispute closed: {t.amount} to {t.facts.merchant}",
        "The dispute of your payment is closed",
        f"The dispute of your {t.payment} is closed. {outcome}",
    )


_WRITERS: dict[NoticeKind, Writer] = {
    NoticeKind.REFUNDED: _refunded,
    NoticeKind.REFUND_FAILED: _refund_failed,
    NoticeKind.REVERSING: _reversing,
    NoticeKind.REVERSED: _reversed,
    NoticeKind.NOT_REVERSED: _not_reversed,
    NoticeKind.PART_RETURNED: _part_returned,
    NoticeKind.DISPUTED: _disputed,
    NoticeKind.DISPUTE_CLOSED: _dispute_closed,
}
