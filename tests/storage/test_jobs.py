from datetime import timedelta

import pytest
import trio

from storage.crypto.vault import Vault
from storage.postgres.asyncio_bridge import open_bridge
from storage.postgres.database import Database
from storage.tables.installation import installation, jobs
from storage.tables.installation.leases import Process
from tests.rig.clients import eventually

ME, TERM = Process("me", None), timedelta(minutes=5)
STATEMENTS = {
    "acquire": lambda conn: jobs.acquire(conn, ME, TERM),
    "release": lambda conn: jobs.release(conn, ME),
    "hurry": lambda conn: jobs.hurry(conn, ["wire", "card", "ach"]),
}
_WAITING = """select count(*) from pg_stat_activity
              where datname = current_database() and wait_event_type = 'Lock'"""
_UNLOCKED = "select count(*) from (select from jobs for no key update skip locked) as unlocked"


@pytest.mark.parametrize("name", STATEMENTS)
async def test_jobs_are_locked_in_one_order_so_that_no_two_statements_deadlock(database, name):
    with open_bridge() as bridge:
        async with Database.open(bridge, database.url, size=2, patience_seconds=5) as pool:
            await installation.migrate(pool, Vault([bytes(32)]), installation.Mode.LIVE, 8, None)

            async def run():
                async with pool.connection() as conn:
                    await STATEMENTS[name](conn)

            async with pool.connection() as other, trio.open_nursery() as nursery:
                count = len(await jobs.acquire(other, ME, TERM))
                await other.script("update jobs set expires_at = '-infinity' where name = 'card'")
                await other.script("update jobs set owner = owner where name = 'wire'")
                # The first by name is now the last on disk.
                await other.script("update jobs set owner = owner where name = 'ach'")
                await other.script("begin; select from jobs where name = 'ach' for no key update")
                nursery.start_soon(run)
                await eventually(lambda: database.query(_WAITING) == "1")
                unlocked = int(database.query(_UNLOCKED))
                await other.script("commit")
    assert unlocked == count - 1
