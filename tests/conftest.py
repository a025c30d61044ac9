import itertools

import pytest
from hypothesis import HealthCheck, settings

from daemon.logs import configure_logs
from storage.cluster import embedded_cluster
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
        yield url


@pytest.fixture
def database(cluster_url):
    database = TestDatabase(cluster_url, f"test_{next(_numbers)}")
    database.create()
    yield database
    database.drop()


@pytest.fixture
async def empty_world(database, tmp_path):
    """With no daemon yet."""
    async with open_world(database, tmp_path) as world:
        yield world


@pytest.fixture
async def world(empty_world):
    await empty_world.start()
    return empty_world


@pytest.fixture
def duly(tmp_path):
    commands = Commands(tmp_path)
    yield commands
    commands.end_all()
