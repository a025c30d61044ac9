"""A pause goes by due dates, and nothing that was owed before it is dropped in silence."""

import pytest

from tests.rig.clients import eventually
from tests.rig.nacha import FILES


async def ach_series(service, start):
    made = await service.schedule(start, {"every": "month"}, using=await service.add_account())
    return f"/v1/schedules/{made['id']}"


@pytest.mark.parametrize("settings", [{}, FILES], ids=["increase", "files"])
async def test_ach_is_skipped_only_if_the_pause_still_stands_when_it_falls_due(
    empty_world, settings
):
    world = empty_world
    await world.start(**settings)
    resumed_at = {
        "friday": "2027-01-15T14:00:00Z",  # three hours after its release
        "sunday": "2027-01-17T14:00:00Z",  # too late for its window
        "tuesday": "2027-01-19T14:00:00Z",  # three hours after it fell due
    }
    paths = {name: await ach_series(world.service(name), "2027-01-19") for name in resumed_at}
    for name, path in paths.items():
        await world.service(name).post(f"{path}/pause")
    for name, at in resumed_at.items():
        await world.advance(at)
        await world.service(name).post(f"{paths[name]}/resume")
    await world.advance("2027-01-21")

    firsts = {name: (await world.service(name).payments())[0] for name in paths}
    assert {name: (p["state"], p["settlement_date"]) for name, p in firsts.items()} == {
        "friday": ("settled", "2027-01-19"),
        "sunday": ("settled", "2027-01-20"),
        "tuesday": ("cancelled", None),
    }
    assert len(await world.service("sunday").told("date_changed")) == 1


async def test_a_date_after_the_pause_is_not_held_up_by_those_in_it(world):
    service = world.service()
    made = await service.schedule(
        "2027-01-09",
        {"every": "day", "count": 2},
        using=await service.add_account(),
        convention="preceding",
    )
    await service.post(f"/v1/schedules/{made['id']}/pause", {"until": "2027-01-10"})
    await world.advance("2027-01-11")
    ends = {p["due_date"]: p["settlement_date"] or p["reason"] for p in await service.payments()}
    assert ends == {"2027-01-09": "skipped", "2027-01-10": "2027-01-08"}


async def test_what_was_due_before_a_pause_is_parked_and_its_payer_is_told(world):
    user = world.user()
    funding = {"account": "checking", "wait_days": 5}
    rent = await user.schedule("2027-01-05", {"every": "month"}, funding=funding)
    await world.advance("2027-01-06")
    await user.post(f"/v1/schedules/{rent['id']}/pause")
    await world.advance("2027-01-07")
    await world.balance(100_000)
    await world.advance("2027-02-06")
    states = await user.states()
    assert (states["2027-01-05"], states["2027-02-05"]) == (
        ("parked", "schedule_paused"),
        ("cancelled", "skipped"),
    )
    assert (len(await user.told("on_hold")), world.charged()) == (1, [])

    await user.post(f"/v1/schedules/{rent['id']}/resume")
    await world.balance(100_000)
    await user.post(f"/v1/payments/{rent['next_payments'][0]['id']}/retry")
    await world.settle()
    assert world.charged() == [4500]


async def test_a_pause_after_an_outage_does_not_skip_what_the_outage_left_unpaid(world):
    user = world.user()
    path = await user.monthly("2027-01-05")
    await world.operator.post("/rail-holds", {"reason": "The provider is down"})
    await world.advance("2027-01-06")
    await user.post(f"{path}/pause")
    await user.post(f"{path}/pause", {"until": "2027-01-20"})
    await user.post(f"{path}/resume")
    await world.operator.post("/rail-holds/lift", {"reason": "It is back"})
    await world.settle()
    assert world.charged() == [4500]


async def test_a_card_that_was_claimed_and_not_sent_obeys_a_later_close_or_hold(world):
    closing, holding = world.user("closes"), world.user("is held")
    path, _ = await closing.monthly("2027-01-05"), await holding.monthly("2027-01-05")
    world.provider.down = "payment_intents$"
    await world.jump("2027-01-05T11:00:00Z")
    await eventually(lambda: counts(world, "released", 2))
    await closing.delete(path)
    await world.operator.post("/rail-holds", {"rail": "card", "reason": "Suspected fraud"})
    await world.running[0].engine.users.until_idle()
    world.provider.down = False
    await world.advance("2027-01-05T13:00:00Z")
    assert world.charged() == []
    await world.operator.post("/rail-holds/lift", {"rail": "card", "reason": "It was not"})
    await world.advance("2027-01-05")
    assert (await closing.states())["2027-01-05"] == ("parked", "schedule_closed")
    assert world.charged() == [4500]


async def counts(world, state, count):
    return await world.count(state) == count


@pytest.mark.parametrize("total", [None, 600])
async def test_a_date_in_the_pause_is_skipped_even_behind_an_overdue_payment(world, total):
    service = world.service()
    terms = {"using": await service.add_account(), "amount_cents": 300, "total_cents": total}
    made = await service.schedule("2027-01-05", {"every": "day"}, **terms)
    path, hold = f"/v1/schedules/{made['id']}", {"rail": "ach", "reason": "The bank asked"}
    await world.operator.post("/rail-holds", hold)
    await world.advance("2027-01-05T17:00:00Z")
    await service.post(f"{path}/pause")
    await world.advance("2027-01-06T17:00:00Z")
    await service.post(f"{path}/resume")
    await world.operator.post("/rail-holds/lift", hold)
    await world.advance("2027-01-09")
    states = await service.states()
    assert states["2027-01-06"] == ("cancelled", "skipped")
    assert [states[day][0] for day in ("2027-01-05", "2027-01-07")] == ["settled"] * 2
    assert await world.findings() == []
