"""Old months' records move to the archive's tables, and are the same records there."""

from functools import partial

import asyncpg
import orjson
import pytest
import trio

from storage.errors import Duplicate
from storage.tables.operations import archive
from tests.rig.returning import start_with
from tests.rig.world import instant

LATER = "2027-06-02T12:00:00Z"
_ON_TABLESPACE = "select count(*) from pg_tables where tablespace = '{}'"


@pytest.fixture
def duly_archive(duly, empty_world):
    env = {"DULY_MODE": "sandbox", "DULY_DATABASE_URL": empty_world.database.url}
    env["DULY_DATA_DIR"] = str(empty_world.folder)

    async def run(*options, status=0):
        command = partial(duly.run, "archive", "--keep-months", "3", *options, status=status, **env)
        return await trio.to_thread.run_sync(command)

    return run


async def move_all(world):
    for table in archive.TABLES:
        async for _ in archive.move(world.services.store.database, "test", table, instant(LATER)):
            pass


def records(world, only=""):
    each = "select t::text from {} t order by 1"
    return [world.database.query(each.format(f"{only} {table}")) for table in archive.TABLES]


async def test_old_months_leave_the_working_tables_and_read_as_they_did(world, duly_archive):
    old = await world.paid_by_card()
    await world.jump(LATER)
    new = await world.paid_by_card(amount_cents=100)
    pages = [f"/v1/payments/{old['id']}{page}" for page in ("", "/receipt")]
    pages += ["/v1/notifications", "/v1/statements/2027-01"]
    before = [await world.user().get(page) for page in pages], records(world)

    assert "before 2027-03-01" in (await duly_archive()).stdout
    assert ([await world.user().get(page) for page in pages], records(world)) == before
    for left in records(world, "only"):
        assert (old["id"] in left, new["id"] in left) == (False, True)
    again = orjson.loads((await duly_archive("--json")).stdout)
    assert again["moved"] == dict.fromkeys(archive.TABLES, 0)
    assert await world.findings() == []


async def test_an_archived_debit_can_still_be_returned(empty_world, bank):
    world, other_end = empty_world, await start_with("increase", empty_world, bank)
    service = world.service()
    await service.pay(using=await service.add_account())
    await world.advance("2027-01-08")
    await move_all(world)
    await other_end.send_back((other_end.sent()[0], "R10"))
    await world.advance("2027-01-12")
    assert await world.sql("select outcome from archived_attempts") == [("returned",)]
    assert await world.sql("select kind from postings order by number") == [
        ("settlement",),
        ("return",),
    ]
    assert await world.sql("select code from debits_returned") == [("R10",)]
    assert await world.findings() == []


async def test_what_is_archived_cannot_be_changed_deleted_or_written_again(world):
    await world.paid_by_card()
    await move_all(world)
    kept = records(world)
    assert all(kept)
    for table in archive.TABLES:
        for sql in ("delete from {}", "delete from archived_{}", "truncate archived_{}"):
            with pytest.raises(asyncpg.IntegrityConstraintViolationError):
                await world.sql(sql.format(table))
        for name in (table, f"archived_{table}"):
            with pytest.raises(asyncpg.IntegrityConstraintViolationError):
                await world.sql(f"update {name} set user_id = 'another'")
    for table in ("attempts", "postings"):
        with pytest.raises(Duplicate):
            await world.sql(f"insert into {table} overriding system value table archived_{table}")
    assert records(world) == kept


async def test_the_archive_moves_to_a_tablespace_only_while_no_daemon_runs(world, duly_archive):
    await world.paid_by_card()
    name = f"cheap_{world.database.name}"
    assert "no tablespace" in (await duly_archive("--tablespace", name, status=1)).stderr
    world.database.admin(
        "set allow_in_place_tablespaces = on", f"create tablespace {name} location ''"
    )
    assert "Stop every daemon" in (await duly_archive("--tablespace", name, status=1)).stderr
    await world.stop()
    world.pass_time_while_down(LATER)
    await duly_archive("--tablespace", name)
    assert world.database.query(_ON_TABLESPACE.format(name)) == "5"
    await world.start()
    await duly_archive("--tablespace", name)
    assert len(await world.user().told("paid")) == 1
    assert await world.findings() == []
