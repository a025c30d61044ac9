import itertools
import os

import pytest
from hypothesis import HealthCheck, settings

from daemon.cli.startup import tune_garbage_collector
from daemon.logs import configure_logs
from storage.postgres.cluster import embedded_cluster
from tests.rig.clients import eventually
from tests.rig.nacha import Bank
from tests.rig.postgres import TestDatabase
from tests.rig.processes import Commands
from tests.rig.world import open_world

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

_numbers = itertools.count()


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """Each spends part of its time waiting, so there is one more than there are cores."""
    count = yield
    return count if "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ else count + 1


def pytest_collection_finish():
    tune_garbage_collector()


@pytest.fixture(autouse=True)
def _logs():
    configure_logs("info")


@pytest.fixture(scope="session")
def cluster_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cluster")


@pytest.fixture(scope="session")
def cluster_url(cluster_folder):
    with embedded_cluster(cluster_folder) as url:
        TestDatabase(url, "postgres").skip_the_disk()
        (migrated := TestDatabase(url, "migrated")).create()
        migrated.load_schema()
        yield url


@pytest.fixture
def database(cluster_url, request):
    """Empty, unless it is for a world, which would only spend time migrating it."""
    database = TestDatabase(cluster_url, f"test_{next(_numbers)}")
    database.create("migrated" if "empty_world" in request.fixturenames else "template1")
    yield database
    database.drop()


@pytest.fixture
async def empty_world(database, tmp_path):
    """With no daemon yet."""
    async with open_world(database, tmp_path) as world:
        yield world


@pytest.fixture
async def world(empty_world):
    """With a daemon that is free to release, so no fault of a test's can race its first look."""
    daemon = await empty_world.start()
    await eventually(lambda: daemon.shards and daemon.engine.has_cleared())
    return empty_world


@pytest.fixture
async def core_world(empty_world):
    """With a core too."""
    daemon = await empty_world.start(core={})
    await eventually(lambda: daemon.shards and daemon.engine.has_cleared())
    return empty_world


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path)


@pytest.fixture
def duly(tmp_path):
    commands = Commands(tmp_path)
    yield commands
    commands.end_all()
