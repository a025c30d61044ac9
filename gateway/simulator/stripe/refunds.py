"""Stripe's refunds. One that is to change later has a timer, which any read of them runs first."""

from datetime import timedelta

from gateway.simulator.ledger import Json
from gateway.simulator.stripe.account import Account, new
from gateway.simulator.stripe.parameters import Form, StripeError

# By a card's last four digits: a refund's first status, and how long until it has its last.
_LATER = {
    "7726": ("pending", timedelta(hours=1), "succeeded"),
    "5126": ("succeeded", timedelta(days=14), "failed"),
}
_REASONS = (None, "duplicate", "fraudulent", "requested_by_customer")


def create(account: Account, form: Form) -> Json:
    intent = account.find("payment_intent", form.required("payment_intent"), 400)
    left_cents = intent["amount_received"] - _refunded_cents(account, intent)
    amount, reason = form.integer("amount", left_cents), form.optional("reason")
    metadata, expand = form.metadata(), form.nested("expand").values()
    form.finish()
    account.check_enabled()
    if reason not in _REASONS:
        raise StripeError(400, "That is not a reason for a refund.", param="reason")
    if intent["status"] != "succeeded":
        raise StripeError(400, "It has no successful charge to refund.", param="payment_intent")
    if any(
        not d["is_charge_refundable"] for d in account.ledger.newest("dispute", owner=intent["id"])
    ):
        raise StripeError(400, "The charge has been disputed.", code="charge_disputed")
    if not left_cents:
        raise StripeError(400, "The charge has been refunded.", code="charge_already_refunded")
    if not 0 < amount <= left_cents:
        raise StripeError(400, f"A refund runs from 1 to the {left_cents} left.", param="amount")
    charge = account.find("charge", intent["latest_charge"], 500)
    status, wait, later = _LATER.get(charge.get("last4", ""), ("succeeded", None, None))
    refund = new(
        "refund",
        "re",
        amount=amount,
        currency="usd",
        charge=charge["id"],
        payment_intent=intent["id"],
        metadata=metadata,
        reason=reason,
        status=status,
        made_at=account.now.timestamp(),
    )
    if wait:
        due_at = (account.now + wait).timestamp()
        account.ledger.put(new("timer", "timer", refund=refund["id"], due_at=due_at, status=later))
    return account.expanded(account.announce("refund.created", refund), "payment_intent" in expand)


def read(account: Account, form: Form, refund_id: str) -> Json:
    catch_up(account)
    return account.read("refund", refund_id, form)


def page(account: Account, form: Form) -> Json:
    catch_up(account)
    return account.page("refund", form, "payment_intent")


def fail(account: Account, refund: Json) -> Json:
    failed = refund | {"status": "failed", "failure_reason": "expired_or_canceled_card"}
    return account.announce("refund.failed", failed)


def catch_up(account: Account) -> None:
    """Make each change whose time has come."""
    for timer in account.ledger.newest("timer"):
        if timer["due_at"] <= account.now.timestamp():
            account.ledger.remove(timer["id"])
            refund = account.find("refund", timer["refund"], 500)
            if timer["status"] == "failed":
                fail(account, refund)
            elif refund["status"] == "pending":
                account.announce("refund.updated", refund | {"status": timer["status"]})


def _refunded_cents(account: Account, intent: Json) -> int:
    refunds = account.ledger.newest("refund", owner=intent["id"])
    return sum(refund["amount"] for refund in refunds if refund["status"] != "failed")
