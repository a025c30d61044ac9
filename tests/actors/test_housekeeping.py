"""Finished payments move to the archive, and are the same payments there."""

import subprocess

import asyncpg
import pytest
import trio

from storage.errors import Duplicate
from storage.postgres.cluster import find_binaries
from tests.rig.clients import NO_FUNDS, eventually
from tests.rig.history import add_history
from tests.rig.world import csv_row

_PLACES = "select state, archived from payments order by due_date"
_COPY = """
insert into payments select (jsonb_populate_record(p, $1)).* from payments p where state = 'settled'
"""
_AS_NEW = {"state": "warehoused", "attempt_count": 0, "archived": False, "receipt_number": None}


async def test_a_payment_is_archived_after_a_week_and_reads_as_it_did(world):
    user = world.user()
    await user.monthly("2027-01-05")
    await world.advance("2027-01-12")
    assert await world.sql(_PLACES) == [("settled", False), ("warehoused", False)]
    ((id,),) = await world.sql("select id from payments where state = 'settled'")
    pages = [f"/v1/payments/{id}", f"/v1/payments/{id}/receipt", "/v1/payments"]
    before = [await user.get(page) for page in pages], await world.sql("table payment_history")
    await world.advance("2027-01-13")
    assert await world.sql(_PLACES) == [("settled", True), ("warehoused", False)]
    assert (
        [await user.get(page) for page in pages],
        await world.sql("table payment_history"),
    ) == before
    assert await world.findings() == []


async def test_an_archived_payment_cannot_be_made_again_changed_on_its_way_or_deleted(world):
    await world.user().monthly("2027-01-05")
    await world.advance("2027-01-05")
    for sql in (
        "update payments set archived = true where state = 'warehoused'",
        "update payments set archived = true, state = 'returned' where state = 'settled'",
    ):
        with pytest.raises(asyncpg.CheckViolationError):
            await world.sql(sql)
    with pytest.raises(Duplicate):
        await world.sql(_COPY, {"archived": True})
    await world.advance("2027-01-13")
    with pytest.raises(Duplicate):
        await world.sql(_COPY, _AS_NEW)
    for sql in (
        "update payments set archived = false where archived",
        "update archived_payments set amount_cents = 1",
        "delete from archived_payments",
        "truncate archived_payments",
        """insert into attempts
           select (jsonb_populate_record(a, '{"number": 2}')).* from attempts a""",
    ):
        with pytest.raises(asyncpg.IntegrityConstraintViolationError, match=r"refused|cannot"):
            await world.sql(sql)


async def test_an_insert_that_races_the_move_is_refused(world):
    await world.user().schedule("2027-01-05")
    await world.advance("2027-01-05")

    async def insert():
        with pytest.raises(Duplicate):
            await world.sql(_COPY, _AS_NEW)

    async with trio.open_nursery() as nursery, world.services.store.database.transaction("") as tx:
        await tx.value("update payments set archived = true")
        nursery.start_soon(insert)
        await eventually(world.database.has_a_blocked_query)
    assert await world.sql(_PLACES) == [("settled", True)]


async def test_replies_are_pruned_once_they_expire(world):
    for _ in range(2):
        await world.user().pay(value_date="2027-06-01")
    kept = await world.sql("select key_digest from api_replies order by created_at desc limit 1")
    await world.sql(
        "update api_replies set created_at = now() - interval '8 days' where key_digest <> $1",
        *kept[0],
    )
    await world.advance("2027-01-02")
    assert await world.sql("select key_digest from api_replies") == kept


async def test_paying_and_watching_read_no_history(world):
    await world.load([csv_row(f"u{n}", repeat="monthly") for n in range(10)])
    add_history(world.database, months=1000, recent=500)
    await world.stop()
    world.database.query("analyze")
    # As if the tables were large, when only a query with no index to use would read them whole.
    world.database.admin(f"alter database {world.database.name} set seq_page_cost = 1000")
    world.database.query("select pg_stat_reset()")
    daemon = (await world.start()).daemon
    await world.advance("2027-01-06")
    assert "duly_database_up 1" in (await world.http.get(f"{daemon.admin_url}/metrics")).text
    await world.stop()
    others = "select count(*) from pg_stat_activity where datname = current_database()"
    await eventually(lambda: world.database.query(others) == "1")
    reads = "select relname, seq_tup_read + idx_tup_fetch from pg_stat_user_tables"
    read = dict(line.split("|") for line in world.database.query(reads).split())
    assert len(world.charged()) == 10
    assert int(read["attempts"]) > 0
    for table in (
        "recent_payments",
        "archived_payments",
        "attempts",
        "payment_history",
        "postings",
        "outbox",
    ):
        assert int(read[table]) < 2500, table


async def test_an_archived_payment_is_counted_again_while_it_is_tried_again(world):
    counted = "select state, count from payment_counts"
    payment = await world.paid_by_card(NO_FUNDS)
    assert await world.sql(counted) == [("failed", 1)]
    await world.advance("2027-01-13")
    assert (await world.sql(_PLACES), await world.sql(counted)) == ([("failed", True)], [])
    await world.operator.post("/rail-holds", {"reason": "A test"})
    await world.service().post(f"/v1/payments/{payment['id']}/retry")
    assert await world.sql(counted) == [("warehoused", 1)]


async def test_a_long_statement_in_the_background_does_not_delay_a_stop(world):
    psql = [find_binaries() / "psql", "-Xq", world.database.url]
    waiting = """select pid from pg_stat_activity where datname = current_database()
                 and wait_event_type = 'Lock' and query like '%extend_feed%'"""
    with subprocess.Popen(psql, stdin=subprocess.PIPE, text=True) as other:  # noqa: ASYNC220
        print("begin; lock table feed_progress;", file=other.stdin, flush=True)
        await eventually(lambda: world.database.query(waiting))
        with trio.fail_after(60):
            await world.stop()
    assert world.database.query("select count(*) from leases where expires_at > now()") == "0"
