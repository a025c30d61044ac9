"""Stripe's list of events."""

from gateway.simulator.ledger import Json
from gateway.simulator.stripe import refunds
from gateway.simulator.stripe.account import Account
from gateway.simulator.stripe.parameters import Form, StripeError

_MOST_TYPES = 20


def page(account: Account, form: Form) -> Json:
    if len(types := form.nested("types").values()) > _MOST_TYPES:
        raise StripeError(400, f"Give at most {_MOST_TYPES} types.", param="types")
    refunds.catch_up(account)
    found = account.page("event", form)
    return found | {"data": [each for each in found["data"] if not types or each["type"] in types]}
