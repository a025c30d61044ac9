"""Stripe's disputes, and the money that they take and give back."""

from datetime import timedelta

from gateway.simulator.ledger import Json
from gateway.simulator.stripe.account import Account, new
from gateway.simulator.stripe.parameters import Form, StripeError

# By a card's last four digits: the reason and the status of the dispute that follows each charge.
_OF_TEST_CARDS: dict[str | None, tuple[str, str]] = {
    "0259": ("fraudulent", "needs_response"),
    "2685": ("product_not_received", "needs_response"),
    "1976": ("fraudulent", "warning_needs_response"),
}
_TO_RESPOND = timedelta(days=10)
_FEE_CENTS = 1500
_CLOSED = ("lost", "warning_closed", "won")


def read(account: Account, form: Form, dispute_id: str) -> Json:
    return account.read("dispute", dispute_id, form)


def page(account: Account, form: Form) -> Json:
    return account.page("dispute", form, "payment_intent")


def open_for_test_card(account: Account, intent: Json, last4: str | None) -> None:
    if terms := _OF_TEST_CARDS.get(last4):
        move(account, intent, *terms)


def move(
    account: Account, intent: Json, reason: str, status: str, amount: int | None = None
) -> Json:
    """Give the intent's open dispute this status, or open one that has it."""
    if intent["status"] != "succeeded":
        raise StripeError(400, "Only a payment that has succeeded can be disputed.")
    earlier = account.ledger.newest("dispute", owner=intent["id"])
    was = next((each for each in earlier if each["status"] not in _CLOSED), None)
    dispute = was or new(
        "dispute",
        "du",
        amount=amount or intent["amount"],
        currency="usd",
        charge=intent["latest_charge"],
        payment_intent=intent["id"],
        reason=reason,
        balance_transactions=[],
        evidence_details={"due_by": int((account.now + _TO_RESPOND).timestamp())},
    )
    is_inquiry, moved = status.startswith("warning_"), dispute["balance_transactions"]
    if not (is_inquiry or moved):
        moved.append(_movement(account, -dispute["amount"], _FEE_CENTS))
    if status == "won":
        moved.append(_movement(account, dispute["amount"], 0))
    dispute |= {"status": status, "is_charge_refundable": is_inquiry or status == "won"}
    verb = "closed" if status in _CLOSED else "updated" if was else "created"
    return account.announce(f"charge.dispute.{verb}", dispute)


def _movement(account: Account, amount: int, fee: int) -> Json:
    """Return a balance transaction. It has the sandbox's time, since the books go by it."""
    movement = new("balance_transaction", "txn", amount=amount, fee=fee, net=amount - fee)
    return movement | {"created": int(account.now.timestamp())}
