"""Under a daily limit, a payroll goes whole or waits whole."""

from datetime import timedelta

import pytest

from actors.commands.originators import limit_sums
from storage.tables.payments import warehouse
from tests.rig.nacha import FILES, payroll

WAGES = [("22", f"{n}1234", cents, f"WORKER {n}") for n, cents in enumerate((1500, 1200, 800), 1)]


async def paid_on(service):
    return {
        p["amount_cents"]: p["settlement_date"] or p["reason"] for p in await service.payments()
    }


@pytest.mark.parametrize("settings", [{}, FILES], ids=["increase", "files"])
async def test_a_payroll_goes_whole_waits_whole_or_is_parked_whole(empty_world, settings):
    world = empty_world
    await world.start(**settings)
    limits = {"waits": 4000, "goes first": 4000, "is parked": 3000}
    for number, (name, limit_cents) in enumerate(limits.items()):
        service = await world.service(name).originator()
        wages = [(code, f"{number}{account}", *rest) for code, account, *rest in WAGES]
        await service.post("/v1/batches", payroll(wages, made=f"270101090{number}"))
        await service.put("/v1/user", {"daily_limit_cents": limit_cents})
        terms = {"amount_cents": 1000, "value_date": "2027-01-08", "direction": "credit"}
        priority = 1 if name == "waits" else 7
        await service.pay(using=await service.add_account(), priority=priority, **terms)
    await world.advance("2027-01-13")

    friday, monday, wages = "2027-01-08", "2027-01-11", (1500, 1200, 800)
    assert {name: await paid_on(world.service(name)) for name in limits} == {
        "waits": {1000: friday} | dict.fromkeys(wages, monday),
        "goes first": {1000: monday} | dict.fromkeys(wages, friday),
        "is parked": {1000: friday} | dict.fromkeys(wages, "over_daily_limit"),
    }


async def test_a_payroll_that_waited_a_day_goes_though_its_payments_have_different_times(world):
    service = world.service()
    await service.put("/v1/user", {"daily_limit_cents": 4000})
    terms = {
        "using": await service.add_account(),
        "direction": "credit",
        "value_date": "2027-01-08",
    }
    terms |= {"same_day": True}
    await service.pay(amount_cents=3000, time="05:00", **terms)
    for cents, time in ((1500, "06:00"), (1200, "09:00")):
        await service.pay(amount_cents=cents, time=time, payroll=True, **terms)
    await world.advance("2027-01-13")
    assert await paid_on(service) == {3000: "2027-01-08", 1500: "2027-01-11", 1200: "2027-01-11"}


async def test_a_batch_that_takes_many_claims_is_summed_once_and_stops_at_the_limit(
    empty_world, monkeypatch
):
    async def counting(conn, user_ids, day, real=warehouse.spent_cents):
        summed.extend(user_ids)
        return await real(conn, user_ids, day)

    world, summed = empty_world, []
    monkeypatch.setattr(warehouse, "spent_cents", counting)
    monkeypatch.setattr(f"{limit_sums.__name__}._READ_AGAIN_AFTER", timedelta(hours=1))
    await world.start(bank={"max_in_flight": 1})
    service = await world.service().originator()
    await service.put("/v1/user", {"daily_limit_cents": 500})
    dues = [("27", f"{n}1234", 100, f"MEMBER {n}") for n in range(1, 9)]
    await service.send_file(payroll(dues, "270106", about="DUES"))
    await world.advance("2027-01-05")
    assert (len(world.provider.transfers()), len(summed)) == (5, 1)
    await world.advance("2027-01-06")
    assert (len(world.provider.transfers()), len(summed)) == (8, 2)
