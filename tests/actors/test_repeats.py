"""What looks like a repeat is refused, and what a payer has dealt with is not tried again."""

import pytest

from storage.model import identity
from tests.rig.clients import CARD, NO_FUNDS, SHORT_AT_FIRST, STOLEN, Payer, eventually

TODAY = "2027-01-01"


def replacing(old, new, **options):
    return {"path": f"/v1/payment-methods/{old}", "replacement_id": new} | options


async def test_a_card_payment_made_now_is_retried_only_if_it_asks_to_be(world):
    user = world.user()
    short = await user.add_card(NO_FUNDS)
    made = {
        "now": await user.pay(using=short),
        "one-off today": (await user.schedule(TODAY, using=short))["next_payments"][0],
        "asks": await user.pay(using=short, retry=True),
        "tomorrow": await user.pay(using=short, value_date="2027-01-02"),
        "declines": await user.pay(using=short, value_date="2027-01-02", retry=False),
    }
    await world.advance("2027-01-02T11:30:00Z")
    ends = {name: await user.payment(payment) for name, payment in made.items()}
    assert {name: (p["retry"], p["state"]) for name, p in ends.items()} == {
        "now": (False, "failed"),
        "one-off today": (False, "failed"),
        "asks": (True, "warehoused"),
        "tomorrow": (True, "warehoused"),
        "declines": (False, "failed"),
    }
    (told,) = await user.told("failed", payment_id=made["now"]["id"])
    assert "will not try again" in told["text"]
    assert "replace" not in told["text"]

    await user.delete(**replacing(short, await user.card()))
    await world.advance("2027-01-10")
    assert len(world.charged()) == 2


async def test_a_schedule_sent_twice_with_no_key_is_refused_though_the_first_has_finished(world):
    user = world.user()
    first = await user.schedule(TODAY, name="Dentist")
    series = await user.schedule(TODAY, {"every": "month"}, name="Gym")
    await world.settle()
    await user.delete(f"/v1/schedules/{series['id']}")
    for earlier, again in (
        (first, {"name": "Dentist"}),
        (first, {"name": "dentist", "amount_cents": 4600}),
        (series, {"name": "Gym", "repeat": {"every": "month"}}),
    ):
        refusal = await user.schedule(TODAY, status=409, **again)
        assert earlier["id"] in refusal["detail"]
        assert "Idempotency-Key" in refusal["detail"]

    later = await user.schedule("2027-01-02", name="Dentist")
    assert later["id"] in (await user.schedule("2027-01-02", name="Dentist", status=409))["detail"]
    await user.delete(f"/v1/schedules/{later['id']}")
    body = {"name": "Dentist", "amount_cents": 4500, "start": TODAY}
    await user.post("/v1/schedules", body | {"payment_method_id": await user.card()}, key="both")
    await world.advance("2027-01-03")
    assert len(world.charged()) == 3


async def test_a_schedule_that_a_restore_lost_is_not_paid_again_when_it_is_entered_again(world):
    user = world.user()
    await user.card()
    backup = world.database.dump()
    first = await user.schedule(TODAY, name="Dentist")
    await world.settle()
    await world.restore(backup)
    await eventually(lambda: world.count("settled"))
    assert first["id"] in (await user.schedule(TODAY, name="Dentist", status=409))["detail"]


@pytest.mark.parametrize("how", ["replace", "edit", "dismiss", "amend", "turn off"])
async def test_a_waiting_retry_can_be_called_off_and_stays_so(world, how):
    user = world.user()
    short, good = await user.add_card(NO_FUNDS), await user.card()
    made = await user.schedule(TODAY, {"every": "year"}, using=short)
    schedule, payment = f"/v1/schedules/{made['id']}", made["next_payments"][0]
    await world.settle()
    assert (await user.payment(payment))["reason"] == "retry"

    await {
        "replace": lambda: user.delete(**replacing(short, good, retry=False)),
        "edit": lambda: user.patch(schedule, {"payment_method_id": good}, retry=False),
        "dismiss": lambda: user.post(f"/v1/payments/{payment['id']}/dismiss"),
        "amend": lambda: user.patch(f"/v1/payments/{payment['id']}", {"retry": False}),
        "turn off": lambda: user.patch(schedule, {"retry": False}),
    }[how]()
    await user.patch(schedule, {"payment_method_id": await user.add_card("5555555555554444")})
    await world.advance("2027-01-12")
    ended = await user.payment(payment)
    assert (ended["state"], ended["reason"]) == ("failed", "insufficient_funds")
    assert (len(ended["attempts"]), world.charged()) == (1, [])

    await user.post(f"/v1/payments/{payment['id']}/retry", {"payment_method_id": good})
    await world.settle()
    assert (world.charged(), await world.findings()) == ([4500], [])


async def test_a_later_edit_does_not_charge_what_a_new_card_was_told_to_leave(world):
    user = world.user()
    made = await user.schedule(
        TODAY, {"every": "day", "count": 3}, using=await user.add_card(STOLEN)
    )
    path, good = f"/v1/schedules/{made['id']}", await user.card()
    await world.advance("2027-01-02")
    await user.patch(path, {"payment_method_id": good}, retry=False)
    await world.advance("2027-01-09")
    await user.patch(path, {"name": "Renamed", "payment_method_id": good})
    await user.delete(**replacing(good, await user.add_card("5555555555554444")))
    (parked,) = await user.payments(state="parked")
    await world.operator.post(f"/parked/{parked['id']}/release", status=409)
    await world.settle()
    assert world.provider.paid_dates() == ["2027-01-03"]


async def test_a_payer_and_the_service_each_have_their_own_keys(world):
    user, service = world.user(), world.service()
    card = await user.card()
    theirs = await user.pay(key="january", amount_cents=100, value_date="2027-02-01")
    ours = await service.pay(key="january", using=card, value_date="2027-02-01")
    assert ours["id"] == str(identity.single_payment("u1", "january")) != theirs["id"]
    body = {"payment_method_id": card, "amount_cents": 100, "start": "2027-02-01"}
    schedules = [
        await caller.post("/v1/schedules", body | {"name": name}, key="plan")
        for name, caller in (("Ours", service), ("Theirs", user))
    ]
    assert schedules[0]["id"] == str(identity.keyed_schedule("u1", "plan")) != schedules[1]["id"]

    other_client = Payer(
        world.http, lambda: world.running[0].daemon.api_url, world.token("batch", "service"), "u1"
    )
    first = await service.post("/v1/payment-methods", CARD, key="card")
    assert await other_client.post("/v1/payment-methods", CARD, key="card") == first

    await world.sql("delete from api_replies")
    again = await user.pay(key="january", amount_cents=100, value_date="2027-02-01")
    assert again["id"] == theirs["id"]


async def test_a_schedule_made_again_on_another_day_does_not_pay_its_period_twice(world):
    user, monthly = world.user(), {"every": "month"}
    first = await user.schedule(TODAY, monthly, name="Rent")
    await world.settle()
    await user.delete(f"/v1/schedules/{first['id']}")
    refusal = await user.schedule("2027-01-20", monthly, name="Rent", status=409)
    assert TODAY in refusal["detail"]
    for start, repeat in (("2027-02-01", monthly), ("2027-01-15", monthly | {"days": [1, 15]})):
        again = await user.schedule(start, repeat, name="Rent")
        await user.delete(f"/v1/schedules/{again['id']}")


async def test_a_retry_is_parked_once_its_amount_and_reference_are_paid_in_another_way(world):
    user = world.user()
    short = await user.add_card(SHORT_AT_FIRST)
    paid, other = [
        await user.pay(using=short, reference=reference, retry=True) for reference in ("A-1", "B-2")
    ]
    await world.settle()
    await user.pay(reference="A-1")
    await world.advance("2027-01-03")
    assert len((await user.payment(other))["attempts"]) > 1
    assert len((await user.payment(paid))["attempts"]) == 1
    (told,) = await user.told("on_hold")
    assert (told["payment_id"], told["facts"]["reason"]) == (paid["id"], "possible_duplicate")
    await user.post(f"/v1/payments/{paid['id']}/retry")


@pytest.mark.parametrize(
    ("paid_on", "reference", "times"),
    [("2027-01-06", "A-1", 1), ("2027-01-06", "B-2", 2), ("2027-01-04", "A-1", 2)],
)
async def test_a_new_method_does_not_pay_a_failure_that_has_been_paid_in_another_way(
    world, paid_on, reference, times
):
    user = world.user()
    terms = {"reference": "A-1", "amount_cents": 700, "using": await user.add_card(STOLEN)}
    made = await user.schedule("2027-01-05", {"every": "month"}, **terms)
    await world.advance(paid_on)
    await user.pay(reference=reference, amount_cents=700, using=await user.add_card())
    await world.advance("2027-01-07")
    await user.patch(f"/v1/schedules/{made['id']}", {"payment_method_id": await user.add_card()})
    await world.advance("2027-01-10")
    assert (world.charged(), await world.findings()) == ([700] * times, [])
    held = [told["facts"]["reason"] for told in await user.told("on_hold")]
    assert held == (["possible_duplicate"] if times == 1 else [])
    if held:
        await user.post(f"/v1/payments/{made['next_payments'][0]['id']}/retry")
        await world.settle()
        assert world.charged() == [700, 700]


@pytest.mark.parametrize(
    ("card", "by_operator"), [(NO_FUNDS, True), (NO_FUNDS, False), (STOLEN, False)]
)
async def test_an_amount_that_has_since_been_lowered_is_tried_again_only_by_name(
    world, card, by_operator
):
    user = world.user()
    terms = {"using": await user.add_card(card), "amount_cents": 450_000}
    made = await user.schedule("2027-01-02", {"every": "month"}, **terms)
    await world.advance("2027-01-02T12:00:00Z")
    corrected = {"amount_cents": 4500, "payment_method_id": await user.card()}
    await user.patch(f"/v1/schedules/{made['id']}", corrected)
    await world.advance("2027-01-10")
    assert world.charged() == []
    assert [n["facts"]["reason"] for n in await user.told("on_hold")] == ["amount_lowered"]
    parked = made["next_payments"][0]["id"]
    await (
        world.operator.post(f"/parked/{parked}/release")
        if by_operator
        else user.post(f"/v1/payments/{parked}/retry")
    )
    await world.settle()
    assert world.charged() == [450_000]


async def test_a_bill_that_was_corrected_down_is_not_retried_for_its_old_amount(world):
    service = world.service()
    bill = {"type": "bill", "account": "power", "pay": "total"}
    terms = {"using": await service.add_card(STOLEN), "amount_cents": None, "when": bill}
    await service.schedule(None, max_amount_cents=10_000, **terms)
    sent = {"id": "b1", "account": "power", "due_date": "2027-01-04"}
    await service.event("bill", total_cents=9000, **sent)
    await world.advance("2027-01-05")
    await service.event("bill", total_cents=900, revision=2, status=None, **sent)
    (payment,) = await service.payments()
    body = {"payment_method_id": await service.card()}
    await service.post(f"/v1/payments/{payment['id']}/retry", body, status=409)


async def test_a_dismissed_bill_is_paid_when_it_is_approved_and_not_by_a_new_cap(world):
    user, service = world.user(), world.service()
    bill = {"type": "bill", "account": "power", "pay": "total"}
    made = await user.schedule(None, max_amount_cents=5000, amount_cents=None, when=bill)
    await service.event("bill", account="power", total_cents=9000, due_date="2027-01-04")
    (payment,) = await user.payments()
    await user.post(f"/v1/payments/{payment['id']}/dismiss")
    await user.patch(f"/v1/schedules/{made['id']}", {"max_amount_cents": 10_000})
    assert (await user.payment(payment))["state"] == "parked"
    await user.patch(f"/v1/payments/{payment['id']}", {"amount_cents": 9000})
    await world.advance("2027-01-05")
    assert world.charged() == [9000]
