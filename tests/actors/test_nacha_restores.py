"""Nacha files, when the database is a restored backup or a clone."""

import shutil

import pytest
import trio

from storage.file_record import RecordError
from tests.rig.clients import eventually
from tests.rig.nacha import (
    FILES,
    FIRST,
    MONDAY_NIGHT,
    REASON,
    amounts,
    pay,
    payroll,
    records,
    reply,
    states,
)


@pytest.mark.parametrize(
    "taken", ["before the import", "warehoused", "waiting for the file", "made"]
)
async def test_a_restored_backup_never_sends_a_payroll_again(empty_world, bank, taken):
    world, settings, backups = empty_world, bank.settings(acknowledgement="none"), {}
    wages = payroll([("22", f"100{n}", 1000 + n, f"WORKER {n}") for n in range(3)], "270105")
    await world.start(**settings)
    backups["before the import"] = world.database.dump()
    await world.service().post("/v1/batches", wages)
    backups["warehoused"] = world.database.dump()
    await world.advance("2027-01-04")
    backups["waiting for the file"] = world.database.dump()
    (bank.root / "staging").write_text("in the way")
    await world.advance(MONDAY_NIGHT)
    backups["made"] = world.database.dump()
    (bank.root / "staging").unlink()
    await world.advance("2027-01-05")
    (content,) = bank.pick_up()
    bank.leave("returns", reply(records(content, "6")[0], "R02"))
    await world.settle()
    await world.settle()
    before = await states(world)
    assert before == ["returned", "settled", "settled"]
    (bank.root / "incoming" / "returns").unlink()

    await world.restore(backups[taken], **settings)
    assert (await world.service().post("/v1/batches", wages, value_date="2027-01-07"))["added"] == 0
    await world.operator.post("/hold/lift", REASON)
    await world.advance("2027-01-08")
    assert (await states(world), await world.findings()) == (before, [])
    await pay(world, value_date="2027-01-12")
    await world.advance("2027-01-12")
    assert [amounts(each) for each in bank.pick_up()] == [amounts(content), [4500]]
    assert records(bank.received[1], "6")[0][87:] == "0000004"


@pytest.mark.parametrize("first_ended", ["returned", "rejected"])
async def test_a_restore_recovers_a_payment_that_took_two_attempts(empty_world, bank, first_ended):
    world, settings = empty_world, bank.settings(acknowledgement="none")
    await world.start(**settings)
    payment, backup = await pay(world), world.database.dump()
    await world.advance(MONDAY_NIGHT)
    (entry,) = records(bank.pick_up()[0], "6")
    if first_ended == "returned":
        await world.advance("2027-01-05")
        await bank.deliver(world, reply(entry, "R01"))
    else:
        await world.operator.post(f"{FIRST}/reject", REASON)
        await world.settle()
        await world.service().post(f"/v1/payments/{payment['id']}/retry", {})
    await world.advance("2027-01-13")
    await world.restore(backup, **settings)
    await world.settle()
    await world.operator.post("/hold/lift", REASON)
    await world.advance("2027-01-20")
    assert (len(bank.pick_up()), await states(world)) == (2, ["settled"])
    assert (await world.alerts(), await world.findings()) == ([], [])


@pytest.mark.parametrize("user", ["u1", "u2"])
async def test_a_payroll_imported_again_before_a_restore_is_noticed_is_parked(
    empty_world, bank, user
):
    world, settings = empty_world, bank.settings(acknowledgement="none")
    wages = payroll([("22", "1001", 1000, "WORKER")], "270105")
    await world.start(**settings)
    await world.service().originator()
    first = await (await world.service(user).originator()).send_file(wages)
    backup = world.database.dump()
    await world.service(user).delete(f"/v1/batches/{first['batch_id']}")
    await world.service().post("/v1/batches", wages, value_date="2027-01-05")
    await world.advance("2027-01-05")
    await world.restore(backup, **settings)
    (parked,) = await world.operator.all("/parked")
    await world.operator.post(f"/parked/{parked['id']}/release", status=409)
    await world.operator.post("/hold/lift", REASON)
    await world.advance("2027-01-08")
    assert (parked["reason"], len(bank.pick_up())) == ("paid_elsewhere", 1)


async def test_of_a_database_and_its_clone_only_one_sends_the_file(empty_world, bank):
    world, settings = empty_world, bank.settings(acknowledgement="none")
    await world.start(**settings)
    await pay(world)
    await world.advance("2027-01-04")
    async with world.clone(**settings) as clone:
        async with trio.open_nursery() as together:
            for each in (world, clone):
                together.start_soon(each.advance, MONDAY_NIGHT)
        await eventually(
            lambda: any(
                each.database.query("select 1 from restore_holds") for each in (world, clone)
            )
        )
        for each in (world, clone):
            await each.advance("2027-01-06")
        assert sorted([await world.is_held(), await clone.is_held()]) == [False, True]
    assert [amounts(content) for content in bank.pick_up()] == [[4500]]


async def test_duly_will_not_start_without_its_record_whoever_takes_ach(empty_world, tmp_path):
    world = empty_world
    await world.start(**FILES)
    await pay(world)
    await world.advance("2027-01-05")
    await world.stop()
    shutil.rmtree(tmp_path / "record")
    for provider in FILES, {}:
        with pytest.RaisesGroup(RecordError, allow_unwrapped=True, flatten_subgroups=True):
            await world.start(**provider)
