"""The simulator, as the official Stripe SDK sees it."""

import httpx
import pytest
import stripe
import trio

from gateway.stripe.formats import descriptor
from gateway.stripe.http import API_VERSION


class Account:
    def __init__(self, process):
        self.process = process
        self.url = process.ready["url"]
        self.v1 = self.client("sk_test_anything").v1
        self.intents = self.v1.payment_intents

    def client(self, key):
        return stripe.StripeClient(key, base_addresses={"api": self.url}, max_network_retries=0)

    def faults(self, **faults):
        httpx.put(f"{self.url}/sandbox/faults", json=faults, trust_env=False).raise_for_status()

    def charges(self):
        return httpx.get(f"{self.url}/sandbox/charges", trust_env=False).json()["data"]

    def terms(self, number="4242424242424242"):
        customer = self.v1.customers.create()
        card = {"number": number, "exp_month": 12, "exp_year": 2090, "cvc": "123"}
        method = self.v1.payment_methods.create({"type": "card", "card": card})
        self.v1.payment_methods.attach(method.id, {"customer": customer.id})
        payer = {"customer": customer.id, "payment_method": method.id}
        return {"amount": 4500, "currency": "usd", "allowed_payment_method_types": ["card"]} | payer

    def confirm(self, intent, key=None):
        options = {"idempotency_key": key} if key else None
        return self.intents.confirm(intent.id, {"off_session": True}, options)


@pytest.fixture
async def account(duly, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return Account(await duly.start("sandbox", "--bind", "127.0.0.1:0"))


def key(name):
    return {"idempotency_key": name}


def test_the_adapter_pins_the_version_that_the_sdk_does():
    assert stripe.api_version == API_VERSION


async def test_an_intent_succeeds_once_and_the_ledger_outlives_the_process(account, duly):
    intent = account.intents.create(account.terms())
    assert (intent.status, account.charges()) == ("requires_confirmation", [])
    assert account.confirm(intent).status == "succeeded"
    account.process.kill()

    account = Account(await duly.start("sandbox", "--bind", "127.0.0.1:0"))
    for again in (account.confirm, lambda intent: account.intents.cancel(intent.id)):
        with pytest.raises(stripe.InvalidRequestError) as refusal:
            again(intent)
        assert refusal.value.code == "payment_intent_unexpected_state"
    assert [charge["amount"] for charge in account.charges()] == [4500]


async def test_a_decline_is_a_402_that_leaves_the_intent_confirmable(account):
    intent = account.intents.create(account.terms())
    account.faults(declines=1)
    with pytest.raises(stripe.CardError) as decline:
        account.confirm(intent, "first")
    assert decline.value.error.decline_code == "insufficient_funds"
    account.faults()
    assert account.confirm(intent, "second").status == "succeeded"
    with pytest.raises(stripe.CardError):
        account.confirm(intent, "first")  # a replay is not the current state


async def test_a_key_replays_its_first_reply_until_it_is_forgotten(account):
    terms = account.terms()
    first = account.intents.create(terms, key("one"))
    assert account.intents.create(terms, key("one")).id == first.id
    with pytest.raises(stripe.IdempotencyError):
        account.intents.create(terms | {"amount": 4600}, key("one"))
    account.faults(forgotten_keys=1)
    assert len({account.intents.create(terms, key("two")).id for _ in range(2)}) == 2


async def test_faults_strike_as_they_say(account):
    terms = account.terms()
    for fault, error, charged in (
        ("throttles", stripe.RateLimitError, False),
        ("errors_before", stripe.APIError, False),
        ("errors_after", stripe.APIError, True),
        ("lost_replies", stripe.APIConnectionError, True),
    ):
        intent = account.intents.create(terms)
        account.faults(**{fault: 1})
        with pytest.raises(error):
            account.confirm(intent, fault)
        account.faults()
        assert (account.intents.retrieve(intent.id).status == "succeeded") == charged
        if error is stripe.APIError:
            with pytest.raises(error):
                account.confirm(intent, fault)  # a 500 is replayed too
    account.faults(requests_per_second=1)
    with pytest.raises(stripe.RateLimitError):
        [account.intents.list() for _ in range(20)]


async def test_a_key_whose_request_is_still_running_is_a_409(account):
    intent = account.intents.create(account.terms())
    account.faults(latency_ms=60_000)
    async with (
        httpx.AsyncClient(trust_env=False, timeout=None) as http,
        trio.open_nursery() as tasks,
    ):
        headers = {"Authorization": "Bearer sk_test_x", "Idempotency-Key": "slow"}
        url = f"{account.url}/v1/payment_intents/{intent.id}/confirm"
        tasks.start_soon(lambda: http.post(url, headers=headers))
        while not account.charges():
            await trio.lowlevel.checkpoint()
        assert (await http.post(url, headers=headers)).status_code == 409
        tasks.cancel_scope.cancel()


async def test_intents_are_listed_newest_first_by_customer_and_in_pages(account):
    terms = account.terms()
    made = [account.intents.create(terms).id for _ in range(5)]
    account.intents.create(account.terms())
    listed = account.intents.list(
        {"customer": terms["customer"], "limit": 2, "created": {"gte": 1}}
    )
    assert [intent.id for intent in listed.auto_paging_iter()] == made[::-1]


async def test_it_refuses_what_it_does_not_know(account):
    terms = account.terms()
    for wrong in (
        {"payment_method_types": ["card"]},
        {"statement_descriptor": "GYM"},
        {"statement_descriptor_suffix": "<GYM>"},
        {"off_session": True},
        {"amount": 49},
        {"amount": 100_000_000},
        {"payment_method": "pm_unknown"},
        {"customer": account.terms()["customer"]},
    ):
        with pytest.raises(stripe.InvalidRequestError):
            account.intents.create(terms | wrong)
    with pytest.raises(stripe.InvalidRequestError):
        account.v1.refunds.create()
    with pytest.raises(stripe.CardError):
        account.terms("4242424242424241")
    with pytest.raises(stripe.AuthenticationError):
        account.client("sk_live_anything").v1.customers.create()


@pytest.mark.parametrize(
    ("merchant", "expected"),
    [
        ('O\'Brien * "Sons" <Ltd>', "OBrien Sons Ltd"),
        ("Lakeside Federal Credit Union", "Lakeside Federal Credi"),
        ("24/7", None),
        ("東京電力", None),
    ],
)
def test_a_merchants_name_never_makes_a_descriptor_that_stripe_refuses(merchant, expected):
    assert descriptor(merchant) == expected


async def test_the_sdk_refunds_in_parts_and_a_new_key_is_a_second_refund(account):
    intent = account.confirm(account.intents.create(account.terms()))
    part = {"payment_intent": intent.id, "amount": 2000, "metadata": {"ours": "1"}}
    made = [account.v1.refunds.create(part, key(name)) for name in ("a", "a", "b")]
    assert made[0].id == made[1].id != made[2].id
    with pytest.raises(stripe.InvalidRequestError) as refused:
        account.v1.refunds.create(part)
    assert refused.value.param == "amount"
    assert account.v1.refunds.create({"payment_intent": intent.id}).amount == 500
    filters = {"payment_intent": intent.id, "limit": 2, "expand": ["data.payment_intent"]}
    listed = list(account.v1.refunds.list(filters).auto_paging_iter())
    assert [(r.amount, r.payment_intent.id) for r in listed] == [
        (cents, intent.id) for cents in (500, 2000, 2000)
    ]
    assert account.v1.refunds.retrieve(made[0].id).metadata["ours"] == "1"


async def test_the_sdk_reads_a_dispute_and_its_event_and_cannot_refund_it(account):
    intent = account.confirm(account.intents.create(account.terms("4000000000000259")))
    (dispute,) = account.v1.disputes.list({"payment_intent": intent.id}).data
    assert (dispute.reason, dispute.status) == ("fraudulent", "needs_response")
    assert [(each.amount, each.fee) for each in dispute.balance_transactions] == [(-4500, 1500)]
    assert account.v1.disputes.retrieve(dispute.id).evidence_details.due_by > dispute.created
    (event,) = account.v1.events.list({"types": ["charge.dispute.created"]}).data
    assert event.data.object.id == dispute.id
    with pytest.raises(stripe.InvalidRequestError) as refused:
        account.v1.refunds.create({"payment_intent": intent.id})
    assert refused.value.code == "charge_disputed"


async def test_the_sdk_sets_a_card_up_and_a_detached_one_is_of_no_more_use(account):
    customer = account.v1.customers.create().id
    terms = {"customer": customer, "usage": "off_session", "allowed_payment_method_types": ["card"]}
    setup = account.v1.setup_intents.create(terms)
    asked = {"payment_method": "pm_card_authenticationRequired"}
    assert account.v1.setup_intents.confirm(setup.id, asked).status == "requires_action"
    account.v1.setup_intents.confirm(setup.id, {"payment_method": "pm_card_visa"})
    token = account.v1.setup_intents.retrieve(setup.id).payment_method
    assert account.v1.payment_methods.retrieve(token).customer == customer
    assert account.v1.payment_methods.detach(token).customer is None
    with pytest.raises(stripe.InvalidRequestError):
        account.v1.payment_methods.attach(token, {"customer": customer})


async def test_the_sdk_sees_a_revoked_key_and_an_account_that_takes_no_numbers(account):
    account.faults(card_numbers_refused=True)
    with pytest.raises(stripe.StripeError, match="card numbers directly"):
        account.terms()
    account.faults(key_revoked=True)
    with pytest.raises(stripe.AuthenticationError):
        account.v1.customers.create()
