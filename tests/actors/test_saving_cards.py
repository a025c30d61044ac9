"""Cards as Stripe has them: set up in a browser, authenticated, renewed, declined and detached."""

import pytest

from tests.rig.clients import CARD, fields_of

ALWAYS_AUTHENTICATED = "4000002760003184"


def at_stripe(world):
    return world.provider.ledger.newest("payment_method")


async def set_up(world, user, **browser):
    setup = await user.post("/v1/payment-methods/setups", status=201)
    await world.outside("browser", client_secret=setup["client_secret"], **browser)
    return {"type": "card", "setup_id": setup["id"]}


async def test_a_card_that_a_browser_has_set_up_is_charged_with_no_more_authentication(world):
    user = world.user()
    world.provider.faults(card_numbers_refused=True)
    refused = await user.post("/v1/payment-methods", CARD, 422)
    assert "POST /v1/payment-methods/setups" in refused["detail"]
    finished = await set_up(world, user, token="pm_card_authenticationRequiredOnSetup")
    card = await user.post("/v1/payment-methods", finished, 201)
    assert (await user.post("/v1/payment-methods", finished))["id"] == card["id"]
    await user.pay(using=card["id"])
    await world.settle()
    assert (card["last4"], world.charged(), await world.alerts()) == ("3155", [4500], [])
    (setup,) = world.provider.ledger.newest("setup_intent")
    assert setup["usage"] == "off_session"


async def test_a_setup_counts_only_if_it_is_this_users_and_has_succeeded(world):
    user, path = world.user(), "/v1/payment-methods"
    failed = await set_up(world, user, token="pm_card_authenticationRequired", authenticates=False)
    assert "has not finished" in (await user.post(path, failed, 409))["detail"]
    finished = await set_up(world, user)
    await world.user("u2").add_card()
    for caller in (world.user("u2"), world.service("u2"), world.service("u3")):
        assert fields_of(await caller.post(path, finished, 404)) == ["setup_id"]
    await user.post(path, finished | {"setup_id": "seti_nothing"}, 404)
    await user.post(path, finished | {"token": "pm_card_visa"}, 422)
    assert await user.all(path) == []


async def test_a_payment_that_needs_its_payer_is_finished_in_their_browser_and_paid_once(world):
    user, payment = world.user(), await world.paid_by_card(ALWAYS_AUTHENTICATED)
    assert (payment["state"], payment["reason"]) == ("failed", "authentication_required")
    path = f"/v1/payments/{payment['id']}/authentication"
    secret = (await user.post(path))["client_secret"]
    assert (await user.post(path))["client_secret"] == secret
    await user.post(f"/v1/payments/{payment['id']}/retry", status=409)
    assert secret not in world.database.dump()
    await world.outside("browser", client_secret=secret)
    await world.advance("2027-01-01T12:01:00Z")

    finished = await user.post(path)
    assert (finished["client_secret"], finished["payment"]["state"]) == (None, "settled")
    assert (world.charged(), await world.findings()) == ([4500], [])


@pytest.mark.parametrize("payer", ["leaves", "fails"])
async def test_an_authentication_that_is_not_finished_can_pay_nothing_later(world, payer):
    user, payment = world.user(), await world.paid_by_card(ALWAYS_AUTHENTICATED)
    path = f"/v1/payments/{payment['id']}/authentication"
    first = (await user.post(path))["client_secret"]
    if payer == "fails":
        await world.outside("browser", client_secret=first, authenticates=False)
    await world.advance("2027-01-01T12:11:00Z")
    assert (await user.payment(payment))["reason"] == "authentication_required"

    second = (await user.post(path))["client_secret"]
    await world.operator.post("/simulator/browser", {"client_secret": first}, 422)
    await world.outside("browser", client_secret=second)
    await world.advance("2027-01-01T12:13:00Z")
    assert ((await user.payment(payment))["state"], world.charged()) == ("settled", [4500])


async def test_a_payment_that_does_not_need_its_payer_is_not_tried_again_for_them(world):
    payment = await world.paid_by_card("4000000000009995")
    await world.user().post(f"/v1/payments/{payment['id']}/authentication", status=409)


@pytest.mark.parametrize(
    ("last4", "status", "by_name"),
    [
        pytest.param("7734", "active", 409, id="do_not_try_again"),
        pytest.param("0127", "active", 200, id="confirm_card_data"),
        pytest.param("3184", "active", 200, id="authentication_required"),
        pytest.param("7742", "active", 409, id="stop_payment_order"),
        pytest.param("7759", "blocked", 409, id="transaction_not_allowed"),
    ],
)
async def test_a_decline_that_is_not_retried_blocks_only_a_dead_card(world, last4, status, by_name):
    await world.load([f"u1,Gym,45.00,2027-01-05,once,cus_1,pm_1,{last4},2035-12"])
    await world.advance("2027-01-20")
    user = world.user()
    (payment,), (card,) = await user.payments(), await user.all("/v1/payment-methods")
    assert (payment["state"], len(payment["attempts"]), card["status"]) == ("failed", 1, status)
    await user.post(f"/v1/payments/{payment['id']}/retry", status=by_name)


async def test_a_card_that_its_issuer_renews_is_followed_and_its_payer_is_not_warned(world):
    user = world.user()
    card = await user.add_card(exp_month=2, exp_year=2027)
    await user.schedule("2027-03-05", using=card)
    await world.outside("renewal", last4="4242", exp_month=2, exp_year=2031)
    await world.advance("2027-03-06")
    (method,) = await user.all("/v1/payment-methods")
    assert (method["exp_year"], world.charged(), await world.notices()) == (2031, [4500], ["paid"])


async def test_a_deleted_card_is_detached_once_no_attempt_is_open(world):
    user = world.user()
    world.provider.faults(pending_seconds=3600)
    await user.pay()
    await world.settle()
    await user.delete(f"/v1/payment-methods/{await user.card()}")
    await world.settle()
    assert at_stripe(world)[0]["customer"]
    await world.advance("2027-01-02")
    assert (at_stripe(world)[0]["customer"], world.charged()) == (None, [4500])


async def test_an_imported_token_is_left_attached(world):
    await world.load(["u1,Gym,45.00,2027-01-05,once,cus_1,pm_1,4242,2035-12"])
    user = world.user()
    (imported,) = await user.all("/v1/payment-methods")
    await user.delete(f"/v1/payment-methods/{imported['id']}", replacement_id=await user.card())
    await world.advance("2027-01-02")
    assert world.provider.ledger.get("payment_method", "pm_1")["customer"] == "cus_1"
