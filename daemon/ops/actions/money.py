"""What staff can do to a payment, a batch or a user."""

from daemon.api.tokens import Scope
from daemon.imports import cells
from daemon.ops.actions.action import Action, Subject
from daemon.ops.client import Json
from daemon.ops.fields import (
    ANY_REASON,
    REASON,
    Field,
    in_words,
    naming,
)
from gateway.money import dollars
from gateway.rendering.words import counted
from storage.model.reasons import ReversalReason


def _amount_or_all(text: str) -> int | None:
    """All that is left must be asked for by name, so that an empty field refunds nothing."""
    return None if text.lower() == "all" else cells.amount_cents(text)


def _batch_reversed(batch: Json) -> str:
    made = f"{counted(batch['entries'], 'reversal')}, for {dollars(batch['reversed_cents'])}"
    left_out = [f"{counted(batch['left_out'], 'payment')} cannot be reversed."] * bool(
        batch["notes"]
    )
    return " ".join([f"Duly has made {made}.", *left_out, *batch["notes"]])


def _released(payment: Json) -> str:
    if payment["state"] == "parked":
        return "Your word is recorded. A second operator must also release this payment."
    return f"Released, for {payment['value_date']}."


_PAYMENT, _OF_A_PAYMENT = naming("Payment"), Subject("payments", "/payments", parameter="id")
_USER, _OF_A_USER = naming("User", "user_id", "id"), Subject("users", "/users/{}", "user_id")
_BATCH, _OF_A_BATCH = naming("Batch"), Subject("batches", "/batches/{}")
_ITS_USER = naming("Its user", "user_id", required=False)
_MISTAKE = Field("reason", "Mistake", choices=in_words(ReversalReason))

ACTIONS = (
    Action(
        "release",
        "Release",
        "Send a parked payment, once its cause is gone. One with a sanctions "
        "match needs two operators, whose word clears the match for good.",
        "/parked/{id}/release",
        (_PAYMENT, ANY_REASON),
        _released,
        subject=_OF_A_PAYMENT,
    ),
    Action(
        "cancel",
        "Cancel payment",
        "Cancel a payment that is waiting or parked. This is final.",
        "/payments/{id}/cancel",
        (_PAYMENT, ANY_REASON),
        "The payment is cancelled.",
        Scope.SUPPORT,
        subject=_OF_A_PAYMENT,
    ),
    Action(
        "skip",
        "Skip",
        "Skip this payment's date, or a later date of its schedule. This is final.",
        "/payments/{id}/skip",
        (_PAYMENT, Field("due_date", "Another due date", required=False, kind="date"), ANY_REASON),
        lambda payment: f"The payment due on {payment['due_date']} is skipped.",
        Scope.SUPPORT,
        subject=_OF_A_PAYMENT,
    ),
    Action(
        "freeze",
        "Freeze user",
        "Park each of a user's payments when it comes due.",
        "/users/freeze",
        (_USER, REASON),
        "The user is frozen. Each of their payments will be parked when it comes due.",
        Scope.SUPPORT,
        subject=_OF_A_USER,
    ),
    Action(
        "unfreeze",
        "Unfreeze user",
        "Let a user's payments go again. Those that were parked stay parked.",
        "/users/unfreeze",
        (_USER, REASON),
        "The user is active again. Payments that were parked stay parked.",
        subject=_OF_A_USER,
    ),
    Action(
        "fail",
        "Mark as never sent",
        "Fail a submitted bank payment or card refund, once its provider has confirmed that it "
        "never had it.",
        "/unknown/{id}/fail",
        (_PAYMENT, REASON),
        "The payment is marked as failed, and its payer will be told.",
        subject=_OF_A_PAYMENT,
    ),
    Action(
        "refund",
        "Refund",
        "Send back all or part of a card payment or an ACH debit. The same ticket refunds a "
        "payment only once.",
        "/payments/{id}/refunds",
        (
            _PAYMENT,
            Field("ticket", "Ticket or case number"),
            Field("amount_cents", "Amount in dollars, or all", parse=_amount_or_all),
            ANY_REASON,
        ),
        lambda back: f"The refund of {dollars(back['amount_cents'])} is for {back['value_date']}.",
        subject=_OF_A_PAYMENT,
    ),
    Action(
        "reverse",
        "Reverse",
        "Reverse an ACH entry that was sent by mistake, within five banking days.",
        "/payments/{id}/reversal",
        (_PAYMENT, _MISTAKE),
        lambda back: f"The reversal is for {back['value_date']}.",
        subject=_OF_A_PAYMENT,
    ),
    Action(
        "receipt",
        "Download receipt",
        "Download a payment's receipt, as a PDF.",
        "/payments/{id}/receipt",
        (_PAYMENT,),
        None,
        Scope.SUPPORT,
        _OF_A_PAYMENT,
    ),
    Action(
        "reverse-batch",
        "Reverse batch",
        "Reverse each entry of an imported batch, and cancel any that has not left.",
        "/batches/{id}/reversal",
        (_BATCH, _ITS_USER, _MISTAKE),
        _batch_reversed,
        subject=_OF_A_BATCH,
    ),
    Action(
        "cancel-batch",
        "Cancel batch",
        "Cancel all of an imported batch, if none of it has left.",
        "/batches/{id}/cancel",
        (_BATCH, _ITS_USER, ANY_REASON),
        lambda batch: f"The {counted(batch['entries'], 'payment')} of that batch will not be sent.",
        subject=_OF_A_BATCH,
    ),
    Action(
        "approve-payments",
        "Approve",
        "Approve a batch or a payment as its second person. Look at what differs in it first.",
        "/approvals/{id}/approve",
        (naming("Batch or payment"), naming("Version shown", "version", required=False)),
        lambda approved: f"The {approved['kind']} is approved.",
        subject=Subject("approvals", "/approvals/{}"),
        version="version",
    ),
)
