"""Notifications of change that are oddly spaced or unclear, or that bear on other methods."""

import pytest

from daemon.errors import CannotProceed
from tests.rig.nacha import REASON, payroll
from tests.rig.returning import by_either_provider, start_with

TWICE = {"every": "week", "count": 2}


async def schedule_for(world, *endings):
    for ending in endings:
        service = world.service(ending)
        await service.schedule("2027-01-05", TWICE, using=await service.add_account(ending))
    await world.advance("2027-01-06")


async def test_a_change_is_applied_if_it_has_one_reading_and_otherwise_its_account_waits(
    empty_world, bank
):
    world, other_end = empty_world, await start_with("nacha", empty_world, bank)
    changes = {
        "1001": ("C03", "121000248 1234567"),
        "1002": ("C06", f"{'2345678':27}37"),
        "1003": ("C07", f"121000248{'3456789':18}37"),
        "1004": ("C03", "121000248 45 67890"),
        "1005": ("C06", f"{'567 8901':20}37"),
        "1006": ("C07", f"121000248{'678 9012':17}27"),
    }
    await schedule_for(world, *changes)
    first = {entry.account_number[-4:]: entry for entry in other_end.sent()}
    await other_end.send_back(*[(first[ending], *change) for ending, change in changes.items()])
    await world.advance("2027-01-13")
    assert sorted(entry.original[1:29].strip() for entry in other_end.sent()[6:]) == [
        "271210002481234567",
        "370210000212345678",
        "371210002483456789",
    ]
    breaks = {each["user_id"]: each for each in await world.operator.all("/breaks")}
    assert sorted(breaks) == ["1004", "1005", "1006"]
    for ending in breaks:
        states = await world.service(ending).states()
        assert states["2027-01-12"] == ("parked", "awaiting_correction")

    await other_end.send_back((first["1004"], "C03", "121000248   4567890"))
    await world.operator.post(f"/breaks/{breaks['1005']['id']}/resolve", REASON)
    await other_end.send_back((first["1005"], *changes["1005"]))
    service = world.service("1006")
    old, new = breaks["1006"]["waiting_method_id"], await service.add_account("9012")
    await service.delete(f"/v1/payment-methods/{old}", replacement_id=new)
    await world.advance("2027-01-16")
    paid = sorted(entry.account_number for entry in other_end.sent()[9:])
    assert paid == ["4567890", "987651005", "987659012"]
    assert [each["user_id"] for each in await world.operator.all("/breaks")] == ["1006"]


async def test_an_account_waits_if_increase_passes_on_a_number_with_a_space_in_it(
    empty_world, bank
):
    world, other_end = empty_world, await start_with("increase", empty_world, bank)
    await schedule_for(world, "1001")
    change = {"corrected_account_number": "45 67890"}
    await other_end.simulate(other_end.sent()[0], "create_notification_of_change", change)
    await world.advance("2027-01-13")
    assert (await world.service("1001").states())["2027-01-12"] == ("parked", "awaiting_correction")
    (found,) = await world.operator.all("/breaks")
    assert ("67890" in found["detail"], len(other_end.sent())) == (False, 1)
    await world.operator.post(f"/breaks/{found['id']}/resolve", REASON)
    await world.advance("2027-01-16")
    assert [entry.account_number for entry in other_end.sent()] == ["987651001"] * 2


async def correct(other_end, entry, account_number):
    if isinstance(entry.original, str) and entry.original.startswith("ach_transfer"):
        change = {"corrected_account_number": account_number}
        await other_end.simulate(entry, "create_notification_of_change", change)
        await other_end.world.settle()
    else:
        await other_end.send_back((entry, "C01", account_number))


@by_either_provider
@pytest.mark.parametrize(
    ("code", "reason"), [("R10", "mandate_revoked"), ("R02", "method_blocked")]
)
async def test_a_change_onto_a_blocked_account_blocks_the_method(
    empty_world, bank, provider, code, reason
):
    world, other_end = empty_world, await start_with(provider, empty_world, bank)
    await schedule_for(world, "1001", "1002")
    first = {entry.account_number[-4:]: entry for entry in other_end.sent()}
    await other_end.send_back((first["1002"], code))
    await world.advance("2027-01-08")
    await correct(other_end, first["1001"], "987651002")
    await world.advance("2027-01-13")
    assert (await world.service("1001").states())["2027-01-12"] == ("parked", reason)
    assert len(other_end.sent()) == 2


@by_either_provider
async def test_nothing_more_goes_to_the_old_account_after_a_change(empty_world, bank, provider):
    world, other_end = empty_world, await start_with(provider, empty_world, bank)
    service = world.service("1001")
    second = await service.add_account("1001", holder_name="Another Spelling")
    await service.pay(using=second, value_date="2027-01-12")
    await world.sql("update payment_methods set account_digest = null")
    await schedule_for(world, "1001")
    await correct(other_end, other_end.sent()[0], "55550001")
    await world.advance("2027-01-13")
    assert [entry.account_number for entry in other_end.sent()[1:]] == ["55550001"] * 2

    await correct(other_end, other_end.sent()[1], "55550002")
    await world.advance("2027-01-18")
    assert "ending in 0002" in str(await service.add_account("1001", 422))
    with pytest.raises(CannotProceed, match=r"line 2, account_number: .*ending in 0002"):
        await world.load(
            ["1001,Gym,45,2027-01-21,debit,021000021,987651001"],
            "user_id,name,amount,start,direction,routing_number,account_number",
        )
    entries = [("22", "987651001", 5, "A"), ("27", "987651001", 6, "A"), ("22", "55550001", 7, "B")]
    await service.originator()
    report = await service.post("/v1/batches", payroll(entries, "270121"))
    assert "has corrected this account" in str(report["notes"])
    await world.advance("2027-01-22")
    assert [entry.account_number for entry in other_end.sent()[3:]] == ["55550002"] * 3
    assert {method["last4"] for method in await service.all("/v1/payment-methods")} == {"0002"}


async def test_a_token_for_the_old_account_that_is_imported_later_is_corrected(empty_world, bank):
    world, other_end = empty_world, await start_with("increase", empty_world, bank)
    await schedule_for(world, "1001")
    old_token = world.provider.transfers()[0]["external_account_id"]
    await correct(other_end, other_end.sent()[0], "55550001")
    await world.advance("2027-01-09")
    await world.load(
        [f"1001,Gym,45,2027-01-12,debit,021000021,{old_token},1001"],
        "user_id,name,amount,start,direction,routing_number,gateway_token,last4",
    )
    await world.advance("2027-01-13")
    assert [entry.account_number for entry in other_end.sent()[1:]] == ["55550001"] * 2


async def test_every_method_for_the_account_waits_after_a_change_that_cannot_be_read(
    empty_world, bank
):
    world, other_end = empty_world, await start_with("nacha", empty_world, bank)
    service = world.service("1001")
    await service.pay(using=await service.add_account("1001"), value_date="2027-01-11")
    await schedule_for(world, "1001")
    await correct(other_end, other_end.sent()[0], "45 67890")
    await world.advance("2027-01-13")
    assert (await service.states())["2027-01-11"] == ("parked", "awaiting_correction")
    await correct(other_end, other_end.sent()[0], "4567890")
    await world.advance("2027-01-16")
    assert [entry.account_number for entry in other_end.sent()[1:]] == ["4567890"] * 2
    assert await world.operator.all("/breaks") == []
