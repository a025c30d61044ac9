import pytest

from tests.rig.console import visiting


@pytest.fixture
async def visitor(world):
    async with visiting(world) as nobody:
        yield nobody


@pytest.fixture
async def ana(world):
    async with visiting(world, "operator") as operator:
        yield operator
