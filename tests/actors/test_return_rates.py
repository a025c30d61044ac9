"""Each originator's ACH return rates, and the alert that comes before Nacha's levels."""

import pytest

from actors.operations import return_rates
from storage.tables.rails.debit_counts import DebitCount
from tests.rig.nacha import pay, payroll
from tests.rig.returning import FileBank, by_either_provider, start_with

DUES = [("27", f"20{number:02}", 100 + number, f"MEMBER {number}") for number in range(10)]


@pytest.mark.parametrize(
    ("debits", "returns", "standings", "alerts"),
    [
        (1000, {"R10": 3}, "ok ok ok", False),
        (1000, {"R10": 3, "R51": 1}, "near ok ok", True),
        (1000, {"R05": 1, "R07": 1, "R11": 1, "R29": 2}, "near ok ok", True),
        (1000, {"R10": 6}, "over ok ok", True),
        (1000, {"R02": 8, "R03": 8, "R04": 7, "R01": 96}, "ok ok ok", False),
        (1000, {"R02": 8, "R03": 8, "R04": 8, "R01": 96}, "ok near near", True),
        (1000, {"R01": 150, "R08": 1}, "ok ok over", True),
        (9, {"R10": 1}, "over ok ok", False),
        (0, {"R10": 10}, "over ok over", True),
    ],
)
def test_a_rate_is_near_from_four_fifths_of_its_level(debits, returns, standings, alerts):
    rates = list(return_rates.rates_of(DebitCount(None, None, debits, returns)))
    assert [rate.standing for rate in rates] == standings.split()
    assert bool(return_rates.alerts(rates)) is alerts


async def rates(world, kind):
    listed = (await world.staff("support").get("/return-rates"))["data"]
    return {r["company_id"]: (r["debits"], r["returns"]) for r in listed if r["kind"] == kind}


async def alerted(world):
    alerts = (await world.operator.get("/alerts"))["data"]
    return [text for each in alerts if each["kind"] == "return_rate" for text in each["examples"]]


@by_either_provider
async def test_each_originator_has_its_own_rates_for_sixty_days(
    empty_world, bank, provider, monkeypatch
):
    monkeypatch.setattr("storage.tables.rails.debit_counts.PAGE", 4)
    world = empty_world
    other_end = await start_with(provider, world, bank)
    await pay(world)
    await pay(world, direction="credit", amount_cents=77)
    await (await world.service("gym").originator()).send_file(payroll(DUES, "270105", about="DUES"))
    await world.advance("2027-01-07")
    assert (await rates(world, "overall"), await alerted(world)) == (
        {None: (1, 0), "1987654321": (10, 0)},
        [],
    )
    sent = {entry.amount_cents: entry for entry in other_end.sent()}
    await other_end.send_back((sent[100], "R10"), (sent[77], "R02"))
    assert await rates(world, "unauthorized") == {None: (1, 0), "1987654321": (10, 1)}
    assert await rates(world, "administrative") == {None: (1, 0), "1987654321": (10, 0)}
    assert await alerted(world) == ["ACME BAKERY: 10.00% unauthorized, against 0.5%"]
    await world.jump("2027-03-09T12:00:00Z")
    assert (await rates(world, "overall"), await alerted(world)) == ({}, [])


async def test_files_under_the_operators_own_company_id_count_as_its_own(empty_world, bank):
    world = empty_world
    settings = FileBank(world, bank).settings
    await world.start(**settings | {"nacha": settings["nacha"] | {"company_id": "1987654321"}})
    await pay(world)
    await (await world.service("gym").originator()).send_file(payroll(DUES, "270105", about="DUES"))
    await world.advance("2027-01-07")
    assert await rates(world, "overall") == {None: (11, 0)}


@by_either_provider
async def test_a_restore_counts_the_debits_that_it_finds_again(empty_world, bank, provider):
    world = empty_world
    other_end = await start_with(provider, world, bank)
    backup = world.database.dump()
    await (await world.service("gym").originator()).send_file(payroll(DUES, "270105", about="DUES"))
    await world.advance("2027-01-07")
    await world.restore(backup, **other_end.settings)
    await world.settle()
    await world.lift_restore_hold()
    await world.advance("2027-01-12")
    assert list((await rates(world, "overall")).values()) == [(10, 0)]
