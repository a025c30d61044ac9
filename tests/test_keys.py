"""Changing the encryption key of a running site."""

from base64 import b64decode, b64encode

import pytest
import trio

from daemon.cli.rekey import rekey
from daemon.errors import CannotProceed
from storage.crypto import key_rotation
from storage.crypto.vault import Vault
from storage.errors import WrongDatabase
from storage.tables.installation.installation import begin_import
from tests.rig.nacha import Bank, amounts, payroll, records, reply

OLD, NEW = (b64encode(bytes([n]) * 32).decode() for n in (1, 2))
WAGES = payroll([("22", "1001", 1000, "WORKER", "A NOTE")], "270105")
ROW = "u2,Gym,45.00,2027-01-20,once,021000021,5555,debit"
HEADER = "user_id,name,amount,start,repeat,routing_number,account_number,direction"


def refusal(kind, words):
    return pytest.RaisesGroup(
        pytest.RaisesExc(kind, match=words), allow_unwrapped=True, flatten_subgroups=True
    )


async def test_every_sealed_column_is_encrypted_again(world):
    sql = """select table_name::text, column_name::text from information_schema.columns
             where table_schema = 'public' and column_name like 'sealed%'
               and (select relkind from pg_class where relname = table_name) = 'r'"""
    assert set(await world.sql(sql)) == {
        (column.table, column.name) for column in key_rotation.COLUMNS
    }


async def test_a_key_is_changed_while_running_and_the_change_can_be_interrupted(
    empty_world, tmp_path
):
    world, bank = empty_world, Bank(tmp_path)
    service, files = world.service(), bank.settings(acknowledgement="none") | {"core": {}}

    async def roll(*keys):
        await world.start(encryption_keys=",".join(keys), **files)
        await world.stop()

    async def change_key(on_progress=lambda _: None):
        services = world.running[-1].daemon.services
        return await rekey(services.settings, services.store, on_progress)

    await world.start(encryption_keys=OLD, **files)
    empty = world.database.dump()
    await service.put("/v1/user", {"name": "Zoë"})
    await service.add_account(name="Joint")
    old = await service.post("/v1/batches", payroll([("22", "99991234", 7, "ANN", "A REMITTANCE")]))
    await service.delete(f"/v1/batches/{old['batch_id']}")
    credit = {
        "using": await service.add_account("5678"),
        "direction": "credit",
        "remittance": "NO 7",
    }
    await service.delete(
        f"/v1/payments/{(await service.pay(value_date='2027-01-05', **credit))['id']}"
    )
    await world.sql("update payments set archived = true")
    await service.post("/v1/batches", WAGES, key="wages")
    await world.load([ROW], HEADER)
    await service.schedule(
        "2027-01-05", funded_from=await service.add_core_account("10001"), **credit
    )
    await world.advance("2027-01-05")
    await bank.deliver(world, reply(records(bank.pick_up()[0], "6")[0], "R03"))
    for column in key_rotation.COLUMNS:
        assert await world.sql(f"select from {column.table} where {column.name} is not null"), (
            column
        )

    with refusal(WrongDatabase, "could not read what this one would encrypt"):
        await roll(NEW, OLD)
    await roll(OLD, NEW)
    await world.start(encryption_keys=f"{NEW},{OLD}", **files)
    with pytest.raises(CannotProceed, match="would go on encrypting with another key"):
        await change_key()
    await world.stop()
    with trio.CancelScope() as interrupted:
        await change_key(lambda count: count > 2 and interrupted.cancel())
    assert interrupted.cancelled_caught
    assert (await service.get("/v1/user"))["name"] == "Zoë"
    with refusal(WrongDatabase, "encrypted under another key"):
        await roll(NEW)

    assert (await change_key() > 0, await change_key()) == (True, 0)
    with pytest.raises(WrongDatabase, match="has just been changed"):
        async with world.services.store.database.transaction("a slow import") as tx:
            await begin_import(tx, Vault([b64decode(OLD)]))
    await roll(NEW)
    assert (await service.get("/v1/user"))["name"] == "Zoë"
    assert (await service.post("/v1/batches", WAGES))["added"] == 0
    assert (await world.load([ROW], HEADER)).added == 0
    await world.advance("2027-01-21")
    assert [amounts(content) for content in bank.pick_up()] == [[1000, 4500], [4500]]
    assert await world.findings() == []

    await world.restore(empty, encryption_keys=f"{NEW},{OLD}", **files)
    await world.settle()
    assert sorted(each["state"] for each in await service.payments()) == ["returned", "settled"]
