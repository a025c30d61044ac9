"""Stripe's PaymentIntents, and the rules by which they change."""

import re

from gateway.simulator.ledger import Json
from gateway.simulator.stripe import cards, disputes
from gateway.simulator.stripe.account import Account, new, with_secret
from gateway.simulator.stripe.parameters import Form, StripeError

# As with Stripe's test numbers, a card's last four digits choose how it is declined.
_DECLINES = {
    "0002": ("card_declined", "generic_decline", "try_again_later"),
    "9995": ("card_declined", "insufficient_funds", "try_again_later"),
    "6975": ("card_declined", "card_velocity_exceeded", "try_again_later"),
    "9987": ("card_declined", "lost_card", "do_not_try_again"),
    "9979": ("card_declined", "stolen_card", "do_not_try_again"),
    "0069": ("expired_card", "expired_card", "confirm_card_data"),
    "0127": ("incorrect_cvc", "incorrect_cvc", "confirm_card_data"),
    "3184": ("authentication_required", "authentication_required", None),
    "7734": ("card_declined", "do_not_honor", "do_not_try_again"),
    "7742": ("card_declined", "stop_payment_order", None),
    "7759": ("card_declined", "transaction_not_allowed", None),
}
_SHORT_AT_FIRST = "7718"
_OPEN = ("requires_payment_method", "requires_confirmation", "requires_action")


def create(account: Account, form: Form) -> Json:
    intent = new(
        "payment_intent",
        "pi",
        amount=form.integer("amount"),
        amount_received=0,
        currency=form.required("currency"),
        customer=form.optional("customer"),
        payment_method=form.optional("payment_method"),
        allowed_payment_method_types=form.card_types(),
        description=form.optional("description"),
        statement_descriptor_suffix=form.optional("statement_descriptor_suffix"),
        metadata=form.metadata(),
        latest_charge=None,
        last_payment_error=None,
        status="requires_payment_method",
    )
    confirm, off_session = form.flag("confirm"), form.flag("off_session")
    form.finish()
    account.check_enabled()
    _check_terms(intent := with_secret(intent))
    if off_session and not confirm:
        raise StripeError(400, "off_session needs confirm=true.", param="off_session")
    if intent["customer"]:
        account.find("customer", intent["customer"], 400)
    if intent["payment_method"]:
        method = cards.usable(account, intent["payment_method"], intent["customer"], 400)
        intent |= {"payment_method": method["id"], "status": "requires_confirmation"}
    return _confirm(account, intent, None, off_session) if confirm else account.ledger.put(intent)


def read(account: Account, form: Form, intent_id: str) -> Json:
    form.finish()
    return _caught_up(account, account.find("payment_intent", intent_id, 404))


def confirm(account: Account, form: Form, intent_id: str) -> Json:
    form.flag("use_stripe_sdk")
    off_session, token = form.flag("off_session"), form.optional("payment_method")
    intent = _still_open(read(account, form, intent_id))
    account.check_enabled()
    return _confirm(account, intent, token, off_session)


def cancel(account: Account, form: Form, intent_id: str) -> Json:
    reason = form.optional("cancellation_reason")
    intent = _still_open(read(account, form, intent_id))
    cancelled = {"status": "canceled", "cancellation_reason": reason}
    return account.ledger.put(intent | cancelled | {"last_payment_error": None})


def page(account: Account, form: Form) -> Json:
    found = account.page("payment_intent", form, "customer")
    return found | {"data": [_caught_up(account, intent) for intent in found["data"]]}


def authenticate(account: Account, intent: Json, *, passes: bool) -> Json:
    """End an intent's 3-D Secure step. One that passes is charged."""
    if intent["status"] != "requires_action":
        raise _unexpected_state(intent)
    if passes:
        return _charge(
            account, intent, account.find("payment_method", intent["payment_method"], 500)
        )
    error = {"type": "invalid_request_error", "code": "payment_intent_authentication_failure"}
    return account.ledger.put(
        intent | {"status": "requires_payment_method", "last_payment_error": error}
    )


def _confirm(account: Account, intent: Json, token: str | None, off_session: bool) -> Json:
    if not (token := token or intent["payment_method"]):
        raise StripeError(400, "There is no payment method.", code="parameter_missing")
    method = cards.usable(account, token, intent["customer"], 400)
    is_unauthenticated = cards.needs_authentication(method)
    if is_unauthenticated and not off_session:
        return account.ledger.put(
            intent | {"status": "requires_action", "payment_method": method["id"]}
        )
    intent = _charge(account, intent, method, is_unauthenticated=is_unauthenticated)
    if failure := intent["last_payment_error"]:
        raise StripeError(402, **failure, charge=intent["latest_charge"], payment_intent=intent)
    return intent


def _charge(
    account: Account, intent: Json, method: Json, *, is_unauthenticated: bool = False
) -> Json:
    last4 = "3184" if is_unauthenticated else _declined_as(account, method, intent["metadata"])
    failure = None
    if last4:
        codes = dict(zip(("code", "decline_code", "advice_code"), _DECLINES[last4], strict=True))
        failure = {"type": "card_error", "message": "The card was declined."} | codes
    charge = new(
        "charge",
        "ch",
        **{name: intent[name] for name in ("amount", "customer", "description", "metadata")},
        payment_intent=intent["id"],
        payment_method=method["id"],
        last4=method["card"]["last4"],
        status="pending",
        failure=failure,
        decided_at=account.now.timestamp() + account.faults.pending_seconds,
    )
    account.ledger.put(charge)
    intent |= {"status": "processing", "latest_charge": charge["id"], "last_payment_error": None}
    return _caught_up(account, account.ledger.put(intent))


def _caught_up(account: Account, intent: Json) -> Json:
    """Return the intent, after deciding any pending charge whose time has come."""
    if intent["status"] != "processing":
        return intent
    charge = account.find("charge", intent["latest_charge"], 500)
    if charge["decided_at"] > account.now.timestamp():
        return intent
    account.ledger.put(charge | {"status": "failed" if charge["failure"] else "succeeded"})
    if charge["failure"]:
        decided = {"status": "requires_payment_method", "last_payment_error": charge["failure"]}
        return account.ledger.put(intent | decided)
    intent = account.ledger.put(
        intent | {"status": "succeeded", "amount_received": intent["amount"]}
    )
    disputes.open_for_test_card(account, intent, charge.get("last4"))
    return intent


def _declined_as(account: Account, method: Json, metadata: Json) -> str | None:
    """Return the last four digits that stand for this charge's decline, if it is to have one."""
    card, now = method["card"], account.now
    last4: str = card["last4"]
    if (card["exp_year"], card["exp_month"]) < (now.year, now.month):
        return "0069"
    if last4 in _DECLINES and not cards.needs_authentication(method):
        return last4
    is_short = last4 == _SHORT_AT_FIRST and metadata.get("duly_attempt") == "1"
    return "9995" if is_short or account.draw_decline() else None


def _still_open(intent: Json) -> Json:
    if intent["status"] not in _OPEN:
        raise _unexpected_state(intent)
    return intent


def _unexpected_state(intent: Json) -> StripeError:
    message = f"This PaymentIntent's status is {intent['status']}."
    return StripeError(400, message, code="payment_intent_unexpected_state", payment_intent=intent)


def _check_terms(intent: Json) -> None:
    if intent["currency"] != "usd":
        raise StripeError(400, "The simulator knows only usd.", param="currency")
    if not 50 <= intent["amount"] <= 99_999_999:
        code = "amount_too_small" if intent["amount"] < 50 else "amount_too_large"
        raise StripeError(400, "Amounts run from 50 to 99999999.", code=code, param="amount")
    suffix = intent["statement_descriptor_suffix"]
    if suffix is not None and not re.fullmatch(
        r"(?=.*[A-Za-z])(?!.*[<>\\'\"*])[ -~]{1,22}", suffix
    ):
        message = "A descriptor has up to 22 Latin characters, a letter, and none of <>\\'\"*."
        raise StripeError(400, message, param="statement_descriptor_suffix")
