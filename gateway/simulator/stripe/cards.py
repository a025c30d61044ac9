"""Stripe's customers and cards, and the SetupIntents by which a browser saves a card."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from gateway.simulator.ledger import Json, Ledger
from gateway.simulator.stripe.account import Account, new, with_secret
from gateway.simulator.stripe.parameters import Form, StripeError

# Each use of one of these tokens makes a new card, as in Stripe's test mode.
_TEST_TOKENS = {
    "pm_card_visa": "4242",
    "pm_card_chargeDeclined": "0002",
    "pm_card_chargeDeclinedInsufficientFunds": "9995",
    "pm_card_authenticationRequired": "3184",
    "pm_card_authenticationRequiredOnSetup": "3155",
    "pm_card_createDispute": "0259",
    "pm_card_createDisputeProductNotReceived": "2685",
    "pm_card_createDisputeInquiry": "1976",
    "pm_card_pendingRefund": "7726",
    "pm_card_refundFail": "5126",
}
_ALWAYS_AUTHENTICATED, _AUTHENTICATED_UNTIL_SET_UP = "3184", "3155"
_BRANDS = {"3": "amex", "4": "visa", "5": "mastercard", "6": "discover"}


@dataclass(frozen=True, slots=True)
class KnownCard:
    """A card that was tokenised elsewhere, for the simulator to accept."""

    customer: str
    token: str
    last4: str
    exp_month: int
    exp_year: int


def make_known(ledger: Ledger, cards: Iterable[KnownCard]) -> None:
    """Add cards that were tokenised elsewhere, as an account being moved would already have."""
    with ledger.transaction():
        for card in cards:
            method = _card(card.last4, card.exp_month, card.exp_year, "visa")
            ledger.put(new("customer", "cus", metadata={}) | {"id": card.customer})
            ledger.put(method | {"id": card.token, "customer": card.customer})


def create_customer(account: Account, form: Form) -> Json:
    customer = new("customer", "cus", metadata=form.metadata())
    form.finish()
    return account.ledger.put(customer)


def create_method(account: Account, form: Form) -> Json:
    if form.required("type") != "card":
        raise StripeError(400, "The simulator knows only cards.", param="type")
    number, cvc = form.required("card[number]"), form.optional("card[cvc]")
    month, year = form.integer("card[exp_month]"), form.integer("card[exp_year]")
    form.finish()
    if account.faults.card_numbers_refused:
        raise StripeError(402, "This account may not send credit card numbers directly to the API.")
    for code, wrong in (
        ("incorrect_number", not _passes_luhn(number)),
        ("invalid_expiry_month", not 1 <= month <= 12),
        ("invalid_expiry_year", (year, month) < (account.now.year, account.now.month)),
        ("invalid_cvc", cvc is not None and not re.fullmatch("[0-9]{3,4}", cvc)),
    ):
        if wrong:
            raise StripeError(402, "The card's details are not valid.", "card_error", code=code)
    return account.ledger.put(_card(number[-4:], month, year, _BRANDS.get(number[0], "unknown")))


def read_method(account: Account, form: Form, token: str) -> Json:
    form.finish()
    return _method(account, token, 404)


def attach_method(account: Account, form: Form, token: str) -> Json:
    customer = account.find("customer", form.required("customer"), 400)["id"]
    form.finish()
    return account.ledger.put(usable(account, token, customer, 404) | {"customer": customer})


def detach_method(account: Account, form: Form, token: str) -> Json:
    method = read_method(account, form, token)
    if method["customer"] is None:
        raise StripeError(400, "The payment method is not attached to a customer.")
    return account.ledger.put(method | {"customer": None, "detached": True})


def renew(account: Account, method: Json, exp_month: int, exp_year: int) -> Json:
    """Give a card the expiry of the one that its issuer has sent in its place."""
    card = method["card"] | {"exp_month": exp_month, "exp_year": exp_year}
    return account.announce("payment_method.automatically_updated", method | {"card": card})


def create_setup(account: Account, form: Form) -> Json:
    setup = new(
        "setup_intent",
        "seti",
        customer=form.optional("customer"),
        usage=form.optional("usage") or "off_session",
        allowed_payment_method_types=form.card_types(),
        metadata=form.metadata(),
        payment_method=None,
        status="requires_payment_method",
    )
    form.finish()
    if setup["customer"]:
        account.find("customer", setup["customer"], 400)
    return account.ledger.put(with_secret(setup))


def read_setup(account: Account, form: Form, setup_id: str) -> Json:
    return account.read("setup_intent", setup_id, form)


def confirm_setup(account: Account, form: Form, setup_id: str) -> Json:
    token = form.required("payment_method")
    setup = read_setup(account, form, setup_id)
    if setup["status"] == "succeeded":
        raise StripeError(400, "It has succeeded already.", code="setup_intent_unexpected_state")
    method = usable(account, token, setup["customer"], 400)
    setup |= {"payment_method": method["id"], "status": "requires_action"}
    if needs_authentication(method):
        return account.ledger.put(setup)
    return authenticate_setup(account, setup, passes=True)


def authenticate_setup(account: Account, setup: Json, *, passes: bool) -> Json:
    """End a setup's 3-D Secure step. One that passes attaches its card."""
    if not passes:
        return account.ledger.put(
            setup | {"status": "requires_payment_method", "payment_method": None}
        )
    method = account.find("payment_method", setup["payment_method"], 500)
    account.ledger.put(method | {"customer": setup["customer"], "set_up": True})
    return account.ledger.put(setup | {"status": "succeeded"})


def needs_authentication(method: Json) -> bool:
    last4 = method["card"]["last4"]
    until_set_up = last4 == _AUTHENTICATED_UNTIL_SET_UP and not method.get("set_up")
    return bool(last4 == _ALWAYS_AUTHENTICATED or until_set_up)


def usable(account: Account, token: str, customer: str | None, status_if_missing: int) -> Json:
    """Return a card, unless it is another customer's or has been detached."""
    method = _method(account, token, status_if_missing)
    if method["customer"] not in (None, customer) or method.get("detached"):
        message = "The payment method belongs to another customer, or has been detached."
        raise StripeError(400, message, param="payment_method")
    return method


def _method(account: Account, token: str, status_if_missing: int) -> Json:
    if token in _TEST_TOKENS:
        return account.ledger.put(_card(_TEST_TOKENS[token], 12, account.now.year + 5, "visa"))
    return account.find("payment_method", token, status_if_missing)


def _card(last4: str, month: int, year: int, brand: str) -> Json:
    funding = "debit" if last4 == "5556" else "credit"
    card = {"last4": last4, "exp_month": month, "exp_year": year, "brand": brand}
    return new("payment_method", "pm", type="card", customer=None, card=card | {"funding": funding})


def _passes_luhn(number: str) -> bool:
    if not re.fullmatch("[0-9]{12,19}", number):
        return False
    digits = [int(digit) for digit in reversed(number)]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
