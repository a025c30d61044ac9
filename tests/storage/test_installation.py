import asyncpg
import pytest
import trio

from storage.crypto.vault import Unreadable, Vault
from storage.errors import Unavailable, WrongDatabase
from storage.postgres import migration_files
from storage.postgres.asyncio_bridge import open_bridge
from storage.postgres.database import Database
from storage.tables.installation import installation
from storage.tables.installation.installation import Mode
from tests.rig.clients import eventually
from tests.rig.world import instant

OLD, NEW = b"o" * 32, b"n" * 32


@pytest.fixture
async def pool(database):
    with open_bridge() as bridge:
        async with Database.open(bridge, database.url, size=4, patience_seconds=5) as pool:
            yield pool


def migrate(pool, mode=Mode.LIVE, keys=(OLD,)):
    return installation.migrate(pool, Vault(keys), mode, 8, None)


async def test_migrations_run_once_however_many_are_started_together(pool):
    applied = []

    async def run():
        applied.extend(await migrate(pool))

    async with trio.open_nursery() as nursery:
        for _ in range(4):
            nursery.start_soon(run)
    assert applied == list(migration_files.NAMES)


@pytest.mark.parametrize("made", Mode)
async def test_a_database_refuses_the_other_mode(pool, made):
    await migrate(pool, made)
    (other,) = set(Mode) - {made}
    with pytest.raises(WrongDatabase, match=f"created in {made} mode"):
        await migrate(pool, other)


async def test_a_live_clock_cannot_be_moved(pool):
    await migrate(pool)
    async with pool.connection() as conn:
        with pytest.raises(asyncpg.CheckViolationError):
            await installation.move_clock(conn, instant("2090-01-01"))


async def test_a_wrong_key_is_refused_and_a_new_one_may_go_in_front(pool):
    await migrate(pool)
    with pytest.raises(WrongDatabase, match="another key"):
        await migrate(pool, keys=[NEW])
    assert await migrate(pool, keys=[NEW, OLD]) == []


async def test_a_missing_or_newer_schema_is_refused(pool, database):
    async with pool.connection() as conn:
        with pytest.raises(WrongDatabase, match="duly migrate"):
            await installation.verify(conn, Vault([OLD]), Mode.LIVE)
    await migrate(pool)
    database.query("insert into migrations values ('9999_future.sql')")
    with pytest.raises(WrongDatabase, match="newer"):
        await migrate(pool)


async def test_a_long_transaction_may_be_slow_but_may_not_idle_for_ever(pool):
    await migrate(pool)
    async with pool.transaction("import", long=True) as tx:
        assert await tx.value("show statement_timeout") == "0"
        assert await tx.value("show idle_in_transaction_session_timeout") == "10min"


async def test_the_server_ends_the_transaction_of_a_process_that_has_frozen(pool, database):
    await migrate(pool)
    locked = "select count(*) from (select from leases for update skip locked) free"

    async def freeze(impatient):
        async with impatient.transaction("frozen") as tx:
            await tx.rows("select from leases for update")
            await eventually(lambda: database.query(locked) == "8")

    async with Database.open(pool.bridge, database.url, size=1, patience_seconds=0.3) as impatient:
        with pytest.raises(Unavailable):
            await freeze(impatient)
        async with impatient.connection() as conn:
            assert await conn.value("select 1") == 1


def test_a_sealed_value_opens_only_in_its_place_and_under_its_key():
    sealed = Vault([OLD]).seal(b"ana@example.com", "users/u1")
    assert Vault([NEW, OLD]).open(sealed, "users/u1") == b"ana@example.com"
    for keys, place in ([OLD], "users/u2"), ([NEW], "users/u1"):
        with pytest.raises(Unreadable):
            Vault(keys).open(sealed, place)
