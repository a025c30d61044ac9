import time

import orjson
import pytest
import stripe

from tests.rig.clients import Client, eventually
from tests.rig.examples import make

FRAUD = "4000000000000259"
SECRET = "whsec_for_this_test"


async def books(world):
    return await world.sql("select kind, debit_account, amount_cents from postings order by number")


async def test_a_dispute_shows_on_its_payment_alerts_and_is_booked_both_ways(world):
    service, paid = world.service(), await world.paid_by_card()
    opened = await world.outside("dispute", paid, reason="product_not_received", amount_cents=4000)
    assert await world.findings() == ["taken_back_differs"]
    await world.settle()

    dispute = (await service.payment(paid))["dispute"]
    assert (dispute["id"], dispute["stage"], dispute["taken_cents"]) == (
        opened["id"],
        "chargeback",
        4000,
    )
    (alert,) = await world.operator.all("/alerts")
    assert alert["examples"] == [f"{opened['id']}: evidence is due 2027-01-11 07:00 ET"]
    assert [each["payment_id"] for each in await world.operator.all("/disputes")] == [paid["id"]]
    assert "disputed" in (await service.refund(paid, 1, 409))["detail"]
    assert (await service.get("/v1/statements/2027-01"))["totals"]["debit_cents"] == 500
    assert (await service.get(f"/v1/payments/{paid['id']}/receipt"))["disputed_cents"] == 4000
    assert await world.findings() == []

    await world.outside("dispute", paid, status="won")
    await world.settle()
    assert await books(world) == [
        ("settlement", "clearing:card", 4500),
        ("dispute", "customer", 4000),
        ("reinstatement", "clearing:card", 4000),
    ]
    assert await world.notices() == ["paid", "disputed", "dispute_closed"]
    assert (await world.alerts(), await world.findings()) == ([], [])
    await service.pay(using=paid["payment_method_id"])  # this reason blocks no card
    assert (await service.refund(paid))["amount_cents"] == 4500


async def test_an_inquiry_moves_no_money_and_can_be_answered_by_a_refund(world):
    service, paid = world.service(), await world.paid_by_card()
    await world.outside("dispute", paid, status="warning_needs_response")
    await world.settle()
    await service.refund(paid)
    await world.settle()
    assert [kind for kind, *_ in await books(world)] == ["settlement", "settlement"]
    assert (await world.alerts(), await world.findings()) == (["dispute"], [])


async def test_a_lost_dispute_leaves_nothing_to_refund(world):
    service, paid = world.service(), await world.paid_by_card()
    await world.outside("dispute", paid, status="lost")
    await world.settle()
    assert "$45.00 was taken by a dispute" in (await service.refund(paid, status=409))["detail"]


async def test_a_refund_that_waited_does_not_go_once_a_dispute_has_taken_the_money(world):
    service, paid = world.service(), await world.paid_by_card()
    await world.operator.post("/rail-holds", {"reason": "So that it waits"})
    refund = await service.refund(paid)
    await world.outside("dispute", paid)
    await world.settle()
    await world.operator.post("/rail-holds/lift", {"reason": "Done"})
    await world.settle()
    assert (await service.payment(refund))["reason"] == "nothing_left"
    assert ("POST", "/v1/refunds") not in world.provider.requests


async def test_a_dispute_of_what_was_refunded_is_a_break(world):
    service, paid = world.service(), await world.paid_by_card()
    await service.refund(paid, 1000)
    await world.settle()
    await world.outside("dispute", paid)
    await world.settle()
    (found,) = await world.operator.all("/breaks")
    assert (found["kind"], found["amount_cents"]) == ("taken_back_twice", 1000)
    await world.outside("dispute", paid, status="won")
    await world.settle()
    assert await world.breaks() == []


async def test_after_a_dispute_for_fraud_a_card_is_charged_only_on_the_services_word(world):
    service, user = world.service(), world.user()
    card = await user.add_card(FRAUD)
    await user.schedule("2027-01-05", {"every": "month"}, using=card)
    await world.advance("2027-03-06")
    first, *later, _ = await user.payments()
    assert [payment["reason"] for payment in later] == ["method_blocked"] * 2
    assert world.charged() == [4500]

    again = await user.add_card(FRAUD)
    await user.pay(422, using=again)
    await user.post(f"/v1/payment-methods/{card}/unblock", status=403)
    assert (await service.post(f"/v1/payment-methods/{card}/unblock"))["status"] == "active"
    await world.outside("dispute", first, status="under_review")
    await world.settle()
    assert [method["status"] for method in await user.all("/v1/payment-methods")] == ["active"] * 2
    await world.advance("2027-04-06")
    assert world.charged() == [4500, 4500]


async def test_a_dispute_stops_a_second_leg_until_it_is_won(world):
    service, paid = world.service(), await world.paid_by_card()
    when = {"schedule_id": None, "payment_id": paid["id"]}
    await world.operator.post("/rail-holds", {"rail": "ach", "reason": "So that it waits"})
    await make(service, "Landlord", using=await service.add_account(), when=when)
    await world.outside("dispute", paid)
    await world.settle()
    await world.operator.post("/rail-holds/lift", {"reason": "Done"})
    await world.advance("2027-01-12")
    assert (world.provider.transfers(), await world.count("parked")) == ([], 1)
    await world.outside("dispute", paid, status="won")
    await world.advance("2027-01-15")
    assert [transfer["amount"] for transfer in world.provider.transfers()] == [4500]


async def test_a_dispute_whose_events_stripe_has_forgotten_is_read_from_its_list(world):
    paid = await world.paid_by_card()
    await world.outside("dispute", paid)
    await world.stop()
    for event in world.provider.ledger.newest("event"):
        world.provider.ledger.remove(event["id"])
    world.pass_time_while_down("2027-02-15")
    await world.start()
    await world.settle()
    assert (await world.service().payment(paid))["dispute"]["taken_cents"] == 4500


async def test_a_restored_database_reads_a_dispute_again_and_books_it_once(world):
    paid = await world.paid_by_card()
    backup = world.database.dump()
    await world.outside("dispute", paid)
    await world.settle()
    await world.restore(backup)
    await world.lift_restore_hold()
    await world.advance("2027-01-03")
    assert [kind for kind, *_ in await books(world)] == ["settlement", "dispute"]


@pytest.mark.parametrize(
    ("secret", "age_seconds", "status"), [(SECRET, 0, 204), ("other", 0, 401), (SECRET, 301, 401)]
)
async def test_a_signed_webhook_brings_a_dispute_sooner(empty_world, secret, age_seconds, status):
    world = empty_world
    await world.start(card={"webhook_secret": SECRET})
    paid = await world.paid_by_card()
    await world.outside("dispute", paid)
    (event,) = world.provider.ledger.newest("event")
    event["data"]["object"]["amount"] = 1  # which is not believed
    body, at = orjson.dumps(event), int(time.time()) - age_seconds
    signed = stripe.WebhookSignature.generate_signature_header(body.decode(), secret, at)
    stripe_itself = Client(world.http, lambda: world.running[0].daemon.api_url, None)
    for _ in range(2):
        headers = {"Stripe-Signature": f"{signed},v1={'0' * 64}"}
        response = await stripe_itself.request("POST", "/webhooks/stripe", body, headers=headers)
        assert response.status_code == status
    taken = [cents for kind, _, cents in await books(world) if kind == "dispute"]
    assert taken == [4500] * (status == 204)


async def test_events_that_cannot_be_read_raise_an_alert(world):
    await world.paid_by_card()
    world.provider.down = "/v1/events"
    await world.advance("2027-01-01T15:00:00Z")
    assert await world.alerts() == ["card_events_unread"]
    world.provider.down = False
    await world.settle()
    await eventually(lambda: world.provider.requests[-1] == ("GET", "/v1/events"))
    assert await world.alerts() == []
