"""What only a payer's browser, a card's bank or a provider's dashboard could do, as routes.

Each names a payment by the `provider_ref` of its attempt.
"""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Literal
from urllib.parse import urlencode

from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.core.contract import ACCOUNT_PATTERN
from gateway.simulator.core.api import account_of
from gateway.simulator.core.ledger import AccountStatus, CoreAccount
from gateway.simulator.fault_injector import FaultInjector, json_reply
from gateway.simulator.increase.api import IncreaseApi
from gateway.simulator.increase.objects import Bank
from gateway.simulator.increase.parameters import IncreaseError
from gateway.simulator.ledger import Json, Ledger
from gateway.simulator.stripe import cards, disputes, intents, refunds
from gateway.simulator.stripe.account import Account
from gateway.simulator.stripe.parameters import Form, StripeError


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Browser(_Body):
    client_secret: str
    token: str = "pm_card_visa"  # the card that is typed in, for a setup
    authenticates: bool = True


class _OfAPayment(_Body):
    provider_ref: str


class _ForAnAmount(_OfAPayment):
    amount_cents: int | None = Field(None, gt=0, lt=10**15)  # by default, all of it


class _Dispute(_ForAnAmount):
    reason: str = "fraudulent"
    status: Literal[
        "warning_needs_response", "warning_closed", "needs_response", "under_review", "won", "lost"
    ] = "needs_response"


class _Renewal(_Body):
    last4: str
    exp_month: int = Field(ge=1, le=12)
    exp_year: int = Field(ge=2000, le=2099)


class _Balance(_Body):
    available_cents: int | None = Field(ge=0, lt=10**15)  # or None, for an ample one


class _CoreAccount(_Body):
    account: str = Field(pattern=f"^{ACCOUNT_PATTERN}$")
    balance_cents: int | None = Field(None, gt=-(10**15), lt=10**15)
    status: AccountStatus | None = None


def _browser(account: Account, _: Bank, asked: _Browser) -> Json:
    """Do what Stripe.js does with a client secret: confirm a setup, and authenticate."""
    ref, _separator, _secret = asked.client_secret.partition("_secret_")
    is_setup = ref.startswith("seti_")
    intent = account.find("setup_intent" if is_setup else "payment_intent", ref, 400)
    if intent.get("client_secret") != asked.client_secret:
        raise StripeError(400, "That is not its client secret.", param="client_secret")
    if not is_setup:
        return intents.authenticate(account, intent, passes=asked.authenticates)
    setup = cards.confirm_setup(account, Form(urlencode({"payment_method": asked.token})), ref)
    if setup["status"] == "succeeded":
        return setup
    return cards.authenticate_setup(account, setup, passes=asked.authenticates)


def _dispute(account: Account, _: Bank, asked: _Dispute) -> Json:
    intent = account.find("payment_intent", asked.provider_ref, 400)
    return disputes.move(account, intent, asked.reason, asked.status, asked.amount_cents)


def _refund(account: Account, _: Bank, asked: _ForAnAmount) -> Json:
    amount = {"amount": asked.amount_cents} if asked.amount_cents else {}
    return refunds.create(
        account, Form(urlencode({"payment_intent": asked.provider_ref, **amount}))
    )


def _refund_failure(account: Account, _: Bank, asked: _OfAPayment) -> Json:
    return refunds.fail(account, account.find("refund", asked.provider_ref, 400))


def _renewal(account: Account, _: Bank, asked: _Renewal) -> Json:
    found = [
        m for m in account.ledger.newest("payment_method") if m["card"]["last4"] == asked.last4
    ]
    return {"data": [cards.renew(account, m, asked.exp_month, asked.exp_year) for m in found]}


def _balance(_: Account, bank: Bank, asked: _Balance) -> Json:
    bank.ledger.set_balance(asked.available_cents)
    return asked.model_dump()


def _part_return(_: Account, bank: Bank, asked: _ForAnAmount) -> Json:
    is_a_wire = asked.provider_ref.startswith("wire")
    transfer = bank.find("wire_transfer" if is_a_wire else "fednow_transfer", asked.provider_ref)
    return bank.send_part_back(transfer, asked.amount_cents or transfer["amount"])


def _core_account(account: Account, _: Bank, asked: _CoreAccount) -> Json:
    """Change what is given of an account in the core, and show the account."""
    core, changed = account.ledger.core, asked.model_dump(exclude={"account"}, exclude_none=True)
    found = account_of(core, asked.account)
    if found is None and not changed:
        raise StripeError(400, "The core has no such account. Give a balance, to open it.")
    core.put(asked.account, found := replace(found or CoreAccount(0), **changed))
    return {"account": asked.account, **asdict(found)}


_Control = Callable[[Account, Bank, Any], Json]
_CONTROLS: dict[str, tuple[type[_Body], _Control]] = {
    "browser": (_Browser, _browser),
    "dispute": (_Dispute, _dispute),
    "refund": (_ForAnAmount, _refund),
    "refund-failure": (_OfAPayment, _refund_failure),
    "renewal": (_Renewal, _renewal),
    "balance": (_Balance, _balance),
    "part-return": (_ForAnAmount, _part_return),
    "core-account": (_CoreAccount, _core_account),
}


def routes(ledger: Ledger, fault_injector: FaultInjector, increase: IncreaseApi) -> list[Route]:
    """Return a route under `/sandbox` for each control. No fault strikes these."""

    async def answer(shape: type[_Body], control: _Control, request: Request) -> Response:
        asked, bank = shape.model_validate_json(await request.body()), increase.bank_for(request)
        account = Account(ledger, bank.now, fault_injector.faults, lambda: False)
        try:
            with ledger.transaction():
                bank.catch_up()
                return json_reply(control(account, bank, asked))
        except (StripeError, IncreaseError) as error:
            return json_reply(error.body, error.status)

    return [
        Route(f"/sandbox/{name}", partial(answer, *each), methods=["POST"], name=name)
        for name, each in _CONTROLS.items()
    ]
