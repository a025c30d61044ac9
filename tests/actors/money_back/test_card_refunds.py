import pytest
import trio

from tests.rig.clients import eventually, fields_of
from tests.rig.examples import make

FAILS_LATER, PENDING = "4000000000005126", "4000000000007726"
UNKNOWN = {"reason": "Stripe has no such refund"}


def posts(world):
    return world.provider.requests.count(("POST", "/v1/refunds"))


async def test_a_payment_is_refunded_in_parts_up_to_what_it_was_for(world):
    service, paid = world.service(), await world.paid_by_card(reference="INV-7")
    first = await service.refund(paid, 1000, key="one", reason="A towel was missing")
    assert (first["kind"], first["original_payment_id"]) == ("refund", paid["id"])
    assert await service.refund(paid, 1000, key="one", reason="A towel was missing") == first
    assert "$35.00 is left" in (await service.refund(paid, 3501, 409))["detail"]
    rest = await service.refund(paid)
    assert "Nothing is left" in (await service.refund(paid, 1, 409))["detail"]
    await world.settle()

    assert world.provider.refunds() == [(1000, "succeeded"), (3500, "succeeded")]
    paid = await service.payment(paid)
    assert (paid["state"], paid["refunded_cents"], paid["remaining_cents"]) == ("settled", 4500, 0)
    assert paid["refund_ids"] == [first["id"], rest["id"]]
    assert await world.notices() == ["paid", "refunded", "refunded"]
    assert "itself a refund" in (await service.refund(first, status=409))["detail"]
    await world.advance("2027-01-04")
    assert (await world.findings(), await world.alerts()) == ([], [])


async def test_a_key_names_its_refund_after_its_reply_is_gone(world):
    service, paid = world.service(), await world.paid_by_card()
    first = await service.refund(paid, 1000, key="one")
    await world.sql("delete from api_replies")
    assert (await service.refund(paid, 1000, key="one"))["id"] == first["id"]
    await world.sql("delete from api_replies")
    assert fields_of(await service.refund(paid, 999, 422, key="one")) == ["Idempotency-Key"]


async def test_refunds_that_race_never_come_to_more_than_the_payment(world):
    service, paid, statuses = world.service(), await world.paid_by_card(), []

    async def ask(number):
        path, body = f"/v1/payments/{paid['id']}/refunds", {"amount_cents": 2000}
        statuses.append((await service.request("POST", path, body, key=str(number))).status_code)

    async with trio.open_nursery() as nursery:
        for number in range(6):
            nursery.start_soon(ask, number)
    await world.settle()
    assert sorted(statuses) == [201, 201, 409, 409, 409, 409]
    assert len(world.provider.refunds()) == 2


async def test_only_the_service_refunds_and_only_with_a_key(world):
    service, paid = world.service(), await world.paid_by_card()
    await world.user().refund(paid, status=403)
    await world.service("u2").refund(paid, status=404)
    await service.post(f"/v1/payments/{paid['id']}/refunds", {}, 400)
    await world.operator.post("/rail-holds", {"reason": "So that it waits"})
    path = f"/v1/payments/{(await service.refund(paid))['id']}"
    await world.user().delete(path, 403)
    await world.user().patch(path, {"payment_method_id": await service.add_card()}, 403)
    await service.patch(path, {"amount_cents": 1}, 409)
    await service.delete(path)
    assert (await service.payment(paid))["remaining_cents"] == 4500


async def test_a_refund_goes_to_its_charge_whatever_has_become_of_the_card_and_its_user(world):
    service, paid = world.service(), await world.paid_by_card()
    await service.delete(f"/v1/payment-methods/{paid['payment_method_id']}")
    await service.put("/v1/user", {"daily_limit_cents": 1, "status": "closed"})
    await world.advance("2027-01-02")
    await service.refund(paid)
    await world.settle()
    assert (world.provider.refunds(), await world.findings()) == ([(4500, "succeeded")], [])


@pytest.mark.parametrize(
    "faults", [{"lost_replies": 1, "forgotten_keys": 1}, {"errors_after": 1}], ids=str
)
async def test_a_refund_whose_reply_is_lost_is_found_and_not_sent_again(world, faults):
    service, paid = world.service(), await world.paid_by_card()
    world.provider.faults(**faults)
    refund = await service.refund(paid, 1000)
    await world.settle()
    assert (await service.payment(refund))["state"] == "settled"
    assert (world.provider.refunds(), posts(world)) == ([(1000, "succeeded")], 1)


async def test_a_request_that_is_slow_and_its_repeat_make_one_refund(world):
    service, paid = world.service(), await world.paid_by_card()
    trap = world.provider.trap("/v1/refunds", after_acting=False)
    refund = await service.refund(paid, 1000)
    await trap.caught.wait()
    await world.crash()
    await world.start()
    await eventually(lambda: world.provider.refunds())
    trap.opened.set()
    await world.settle()
    await eventually(lambda: not world.provider.in_flight)
    assert (await service.payment(refund))["state"] == "settled"
    assert (world.provider.refunds(), posts(world)) == ([(1000, "succeeded")], 2)


async def test_once_its_key_may_be_gone_a_refund_is_left_to_an_operator(world):
    service, paid = world.service(), await world.paid_by_card()
    world.provider.faults(errors_before=1)
    refund = await service.refund(paid, 1000)
    await world.settle()
    world.provider.faults()
    await world.advance("2027-01-01T13:00:00Z")  # Stripe replays its 500, and no new key is tried
    sent = posts(world)
    await world.jump("2027-01-02T13:00:00Z")
    await world.advance("2027-01-02T14:00:00Z")
    assert (posts(world), world.provider.refunds()) == (sent, [])
    assert "outcome_unknown" in await world.alerts()
    assert (await service.payment(paid))["remaining_cents"] == 3500

    await world.operator.post(f"/unknown/{refund['id']}/fail", UNKNOWN)
    assert (await service.payment(paid))["remaining_cents"] == 4500
    assert await world.breaks() == ["refund_failed"]


async def test_a_refund_that_fails_weeks_later_is_undone_in_the_books_and_both_are_told(world):
    service, paid = world.service(), await world.paid_by_card(FAILS_LATER)
    refund = await service.refund(paid)
    await world.advance("2027-01-10")
    assert (await service.payment(refund))["state"] == "settled"
    await world.advance("2027-01-20")

    assert (await service.payment(refund))["state"] == "returned"
    assert (await service.payment(paid))["remaining_cents"] == 4500
    statement = await service.get("/v1/statements/2027-01")
    lines = [(line["kind"], line["amount_cents"]) for line in statement["lines"]]
    assert lines == [("settlement", 4500), ("refund", -4500), ("refund", 4500)]
    assert (await world.notices())[-1] == "refund_failed"
    assert (await world.breaks(), await world.findings()) == (["refund_failed"], ["break"])
    await service.post(f"/v1/payments/{refund['id']}/retry", status=409)


async def test_a_failed_refunds_break_ends_when_as_much_has_been_refunded_again(world):
    service, paid = world.service(), await world.paid_by_card()
    await service.refund(paid, 2000)
    refund = await service.refund(paid, 1000)
    await world.settle()
    await world.outside("refund-failure", refund)
    for cents, breaks in ((999, ["refund_failed"]), (1, [])):
        await service.refund(paid, cents)
        await world.settle()
        assert await world.breaks() == breaks


async def test_a_refund_that_meets_a_dispute_at_stripe_leaves_no_break(world):
    service, paid = world.service(), await world.paid_by_card()
    await world.outside("dispute", paid)
    await service.refund(paid)
    await world.advance("2027-01-02")
    assert (world.provider.refunds(), await world.breaks()) == ([], [])


async def test_a_pending_refund_is_not_booked_until_it_succeeds(world):
    service, paid = world.service(), await world.paid_by_card(PENDING)
    refund = await service.refund(paid)
    await world.settle()
    assert (await service.payment(refund))["state"] == "acknowledged"
    await service.get(f"/v1/payments/{refund['id']}/receipt", 409)
    await world.advance("2027-01-01T15:00:00Z")
    assert ((await service.payment(refund))["state"], await world.findings()) == ("settled", [])


async def test_a_refund_made_in_the_dashboard_is_recorded_and_places_no_hold(world):
    service, paid = world.service(), await world.paid_by_card()
    await world.outside("refund", paid, amount_cents=4000)
    await world.running[0].engine.guard.compare(full=True)
    assert await world.findings() == ["unrecorded_charge"]
    await world.advance("2027-01-03")

    paid = await service.payment(paid)
    assert (paid["refunded_cents"], len(paid["refund_ids"])) == (4000, 1)
    await service.refund(paid, 501, 409)
    assert await world.notices() == ["paid", "refunded"]
    assert (await world.is_held(), await world.findings()) == (False, [])


@pytest.mark.parametrize("backed_up", ["before the payment", "before the refund", "as it waited"])
async def test_a_restored_database_finds_its_refund_and_does_not_make_it_again(world, backed_up):
    service, backups = world.service(), {}
    await service.card()
    backups["before the payment"] = world.database.dump()
    paid = await service.pay()
    await world.settle()
    backups["before the refund"] = world.database.dump()
    await world.operator.post("/rail-holds", {"reason": "So that it waits"})
    refund = await service.refund(paid, 1000, key="one")
    backups["as it waited"] = world.database.dump()
    await world.operator.post("/rail-holds/lift", {"reason": "Done"})
    await world.settle()
    await world.outside("refund", paid, amount_cents=5)
    await world.advance("2027-01-03")

    await world.restore(backups[backed_up])
    await world.sql("delete from rail_holds")
    await world.lift_restore_hold()
    assert (await service.refund(paid, 1000, key="one"))["id"] == refund["id"]
    await world.advance("2027-01-05")
    assert world.provider.refunds() == [(1000, "succeeded"), (5, "succeeded")]
    assert (await service.payment(paid))["refunded_cents"] == 1005
    assert await world.findings() == []


async def test_a_refund_stops_a_second_leg_that_would_pass_its_money_on(world):
    service, paid = world.service(), await world.paid_by_card()
    when = {"schedule_id": None, "payment_id": paid["id"]}
    await make(service, "Landlord", using=await service.add_account(), when=when)
    await service.refund(paid, 1)
    await world.advance("2027-01-08")
    (leg,) = [payment for payment in await service.payments() if payment["first_leg_id"]]
    await world.operator.post(f"/parked/{leg['id']}/release")
    await world.advance("2027-01-12")
    assert (await service.payment(leg))["reason"] == "first_leg_returned"
    assert world.provider.transfers() == []


@pytest.mark.parametrize("cents", [0, -5])
async def test_a_refund_of_nothing_is_refused_and_is_not_one_of_everything(world, cents):
    service, paid = world.service(), await world.paid_by_card()
    refused = await service.refund(paid, status=422, amount_cents=cents)
    assert (refused["errors"][0]["field"], len(await service.payments())) == ("amount_cents", 1)


@pytest.mark.parametrize("metadata", [{}, {"duly_original_payment_id": "?", "duly_attempt": "one"}])
async def test_a_refund_whose_metadata_is_edited_at_stripe_is_still_that_refund(world, metadata):
    service, paid = world.service(), await world.paid_by_card()
    refund = await service.refund(paid, 1000)
    await world.settle()
    (made,) = world.provider.ledger.newest("refund")
    world.provider.ledger.put(made | {"metadata": metadata})
    await world.services.engine.guard.compare(full=True)
    await world.outside("refund-failure", refund)
    await world.settle()
    assert (await service.payment(paid))["refund_ids"] == [refund["id"]]
    assert ((await service.payment(refund))["state"], await world.is_held()) == ("returned", False)


async def test_a_second_leg_goes_after_all_if_the_refund_that_stopped_it_is_cancelled(world):
    service, paid = world.service(), await world.paid_by_card()
    await world.operator.post("/rail-holds", {"reason": "So that both wait"})
    when = {"schedule_id": None, "payment_id": paid["id"]}
    await make(service, "Landlord", using=await service.add_account(), when=when)
    await service.delete(f"/v1/payments/{(await service.refund(paid, 1))['id']}")
    await world.operator.post("/rail-holds/lift", {"reason": "Done"})
    await world.advance("2027-01-08")
    assert len(world.provider.transfers()) == 1
