import pytest

from tests.rig.clients import STOLEN
from tests.rig.examples import make

CHECKING = {"account": "checking", "wait_days": 3}


async def test_rent_is_paid_when_covered_waits_when_not_and_is_parked_after_three_days(world):
    user = world.user()
    await make(user, "Rent")
    await world.balance(185000)
    await world.advance("2027-02-01")
    await world.balance(184999)
    await world.advance("2027-03-02")
    assert [p["waiting_for"] for p in await user.payments()] == [None, "funds", "value_date"]
    (rent,) = await user.all("/v1/schedules")
    assert [p["waiting_for"] for p in rent["next_payments"]] == ["funds", *["value_date"] * 2]
    await world.balance(200000)
    await world.advance("2027-04-04T09:59:00Z")
    assert await user.payments(state="parked") == []
    await world.advance("2027-04-04")

    *paid, unfunded, _ = await user.payments()
    assert [p["settlement_date"] for p in paid] == ["2027-02-01", "2027-03-02"]
    assert (unfunded["state"], unfunded["reason"]) == ("parked", "not_funded")
    told = [n["kind"] for n in await user.told("awaiting_funds", "on_hold")]
    assert told == ["awaiting_funds", "awaiting_funds", "on_hold"]
    await world.balance(200000)
    await user.post(f"/v1/payments/{unfunded['id']}/retry")
    await world.settle()
    assert (world.charged(), await world.findings()) == ([185000] * 3, [])


async def test_payments_cannot_spend_the_same_reported_balance(world):
    user = world.user()
    await world.balance(10000)
    for _ in range(5):
        await user.pay(using=await user.add_card(), funding=CHECKING, value_date="2027-01-02")
    await world.advance("2027-01-02")
    assert len(world.charged()) == 2
    await world.balance(10000, occurred_at="2027-01-02T01:00:00Z")  # from before they were paid
    await world.settle()
    assert len(world.charged()) == 2
    await world.balance(5500)
    await world.settle()
    assert len(world.charged()) == 3


async def test_a_debit_on_its_way_still_counts_against_a_newer_balance(world):
    service = world.service()
    account = await service.add_account()
    await world.balance(5000)
    for _ in range(2):
        await service.pay(using=account, funding=CHECKING, value_date="2027-01-05")
    await world.advance("2027-01-04")
    await world.balance(5000)
    await world.settle()
    assert len(world.provider.transfers()) == 1
    await world.advance("2027-01-05")
    await world.balance(4500)
    await world.advance("2027-01-06")
    assert [p["settlement_date"] for p in await service.payments()] == ["2027-01-05", "2027-01-06"]


async def test_a_failure_frees_its_money_for_a_payment_that_waits(world):
    user = world.user()
    await world.balance(5000)
    on = {"funding": CHECKING, "value_date": "2027-01-02"}
    await user.pay(using=await user.add_card(STOLEN), priority=1, **on)
    await user.pay(**on)
    await world.advance("2027-01-02")
    assert world.charged() == [4500]


async def test_a_payroll_goes_whole_or_not_at_all(world):
    service = world.service()
    wages = {"direction": "credit", "payroll": True, "value_date": "2027-01-08"}
    wages["funding"] = CHECKING | {"group": "wages"}
    for _ in range(12):
        await service.pay(using=await service.add_account(), amount_cents=1000, **wages)
    await world.balance(11999)
    await world.advance("2027-01-07T15:00:00Z")
    assert world.provider.transfers() == []
    (summary,) = [
        n for n in await service.told("payroll") if n["facts"]["summary_of"] == "awaiting_funds"
    ]
    assert summary["facts"]["count"] == 12
    await world.balance(12000)
    await world.advance("2027-01-08")
    assert [p["settlement_date"] for p in await service.payments()] == ["2027-01-08"] * 12


@pytest.mark.parametrize("wait_days", [0, 1])
async def test_a_payroll_that_is_never_covered_pays_nobody(world, wait_days):
    service = world.service()
    account, funding = await service.add_account(), {"account": "checking", "group": "wages"}
    wages = {"direction": "credit", "value_date": "2027-01-06", "using": account}
    for _ in range(5):
        await service.pay(funding=funding | {"wait_days": wait_days}, **wages)
    await world.balance(4500 * 5 - 1)
    await world.advance("2027-01-08")
    assert [p["reason"] for p in await service.payments()] == ["not_funded"] * 5


async def test_money_is_kept_for_the_rest_of_a_group_that_has_begun(world):
    user = world.service()
    await world.balance(10000)
    group = {"funding": CHECKING | {"group": "both"}, "value_date": "2027-01-02"}
    await user.pay(time="06:00", amount_cents=4000, **group)
    await user.pay(time="12:00", amount_cents=4001, **group)
    await user.pay(time="09:00", amount_cents=3000, funding=CHECKING, value_date="2027-01-02")
    await world.advance("2027-01-02")
    assert world.charged() == [4000, 4001]


async def test_a_waiting_ach_payment_gets_a_window_after_a_pause_and_an_edit(world):
    service = world.service()
    schedule = await make(service, "Rent", using=await service.add_account(), start="2027-01-06")
    path = f"/v1/schedules/{schedule['id']}"
    await world.advance("2027-01-05")
    await service.post(f"{path}/pause")
    await service.post(f"{path}/resume")
    await service.patch(path, {"funding": None})
    await world.advance("2027-01-07")
    (payment,) = await service.payments(state="settled")
    assert (payment["window"] is not None, await world.findings()) == (True, [])
