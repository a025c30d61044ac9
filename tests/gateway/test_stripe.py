"""How the adapter reads replies that the simulator never gives."""

from contextlib import aclosing
from datetime import date
from uuid import uuid4

import orjson
import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from daemon.web import open_port, serving
from gateway.cards import ChargeRequest, ChargeStatus, Decline
from gateway.errors import AccountTrouble, OutcomeUnknown, Refused
from gateway.http_pool import HttpPool
from gateway.stripe.client import Stripe

DAY = date(2027, 1, 5)
REQUEST = ChargeRequest("u1", uuid4(), 1, None, DAY, DAY, DAY, "cus_1", "pm_1", 4500, "Gym", None)


class Script:
    """A provider that gives these replies in turn, and a pacer that only takes notes."""

    processes = 1

    def __init__(self):
        self.replies, self.keys, self.backoffs = [], [], []

    def reply(self, status, body, **headers):
        self.replies.append(Response(orjson.dumps(body), status, headers))

    async def answer(self, request):
        self.keys.append(request.headers.get("idempotency-key"))
        return self.replies.pop(0)

    async def wait_turn(self, endpoint):
        pass

    async def back_off(self, endpoint, seconds):
        self.backoffs.append((endpoint, seconds))


@pytest.fixture
async def script():
    script = Script()
    with open_port("127.0.0.1:0", "the test's provider") as port:
        http = HttpPool(port.url, 1, 30, script, lambda *_: None)
        app = Starlette(routes=[Route("/{path:path}", script.answer, methods=["GET", "POST"])])
        async with serving(app, port), aclosing(http):
            script.stripe = Stripe(http, "sk_test_x", uuid4())
            yield script


async def test_a_429_is_heeded_and_the_same_request_is_sent_again(script):
    script.reply(429, {}, **{"Retry-After": "7"})
    script.reply(429, {})
    script.reply(200, {"id": "pi_1"})
    assert await script.stripe.create_unconfirmed(REQUEST, 0) == "pi_1"
    assert script.backoffs == [("create", 7), ("create", 0.5)]
    assert len(set(script.keys)) == 1


@pytest.mark.parametrize(
    ("status", "body", "key_spent"),
    [
        (500, {"error": {"type": "api_error"}}, True),
        (502, "a proxy's page", True),
        (424, {"error": {"type": "api_error"}}, True),
        (401, {"error": {"type": "invalid_request_error"}}, False),
        (409, {"error": {"type": "idempotency_error"}}, False),
        (402, "a proxy's page", False),
        (200, {"id": "pi_1", "status": "something new"}, False),
    ],
)
async def test_a_reply_that_proves_nothing_is_never_a_decline(script, status, body, key_spent):
    script.reply(status, body)
    with pytest.raises(OutcomeUnknown) as unanswered:
        await script.stripe.confirm("pi_1", REQUEST, 0)
    assert unanswered.value.key_spent == key_spent


@pytest.mark.parametrize(
    ("codes", "reason", "retryable", "card_is_dead"),
    [
        ({"decline_code": "card_velocity_exceeded"}, "over_limit", True, False),
        (
            {"decline_code": "do_not_honor", "advice_code": "do_not_try_again"},
            "declined",
            False,
            False,
        ),
        (
            {"code": "incorrect_cvc", "advice_code": "confirm_card_data"},
            "card_details",
            True,
            False,
        ),
        ({"code": "expired_card", "advice_code": "confirm_card_data"}, "card_expired", True, False),
        ({"decline_code": "lost_card", "advice_code": "try_again_later"}, "declined", False, True),
        ({"code": "authentication_required"}, "authentication_required", True, False),
        ({"decline_code": "stop_payment_order"}, "payment_stopped", False, False),
        ({"decline_code": "transaction_not_allowed"}, "declined", False, True),
        ({"decline_code": "never_seen_before"}, "declined", True, False),
    ],
)
async def test_declines_are_sorted_by_what_may_be_said_and_tried(
    script, codes, reason, retryable, card_is_dead
):
    script.reply(402, {"error": {"type": "card_error"} | codes})
    decline = (await script.stripe.confirm("pi_1", REQUEST, 0)).decline
    assert decline == Decline(reason, retryable, card_is_dead)


@pytest.mark.parametrize(
    ("status", "error", "is_the_accounts"),
    [
        (401, {"message": "Invalid API Key provided: sk_live_51Habc***wxyz"}, True),
        (403, {"message": "The provided key does not have access to this."}, True),
        (400, {"code": "testmode_charges_only"}, True),
        (400, {"message": "Your account cannot currently make live charges."}, True),
        (400, {"message": "Invalid Stripe API version: 1999-01-01"}, True),
        (400, {"code": "resource_missing", "message": "No such customer in your account."}, False),
        (400, {"param": "payment_method", "message": "It is not in your account."}, False),
        (400, {"message": "That PaymentMethod was detached."}, False),
    ],
)
async def test_trouble_with_the_account_is_told_from_a_refusal_of_one_payment(
    script, status, error, is_the_accounts
):
    script.reply(status, {"error": {"type": "invalid_request_error"} | error})
    with pytest.raises(AccountTrouble if is_the_accounts else Refused) as raised:
        await script.stripe.create_unconfirmed(REQUEST, 0)
    assert "sk_live" not in str(raised.value)


@pytest.mark.parametrize("step", ["confirm", "cancel"])
async def test_a_refused_step_reads_the_intent_again(script, step):
    script.reply(400, {"error": {"code": "payment_intent_unexpected_state"}})
    script.reply(200, {"id": "pi_1", "status": "succeeded"})
    charge = await getattr(script.stripe, step)("pi_1", REQUEST, 0)
    assert charge.status is ChargeStatus.SUCCEEDED
