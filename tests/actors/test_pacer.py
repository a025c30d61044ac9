"""The provider's rate limit. These check the turns handed out, and do not wait for them."""

from datetime import timedelta

import pytest
import trio

from actors.pacer import SharedPacer
from storage import leases


async def next_turn_seconds(database, endpoint):
    async with database.session() as session:
        return (await leases.take_turns(session, endpoint, timedelta())).total_seconds()


async def test_processes_share_one_limit_for_each_endpoint(world):
    database, served = world.services.store.database, []

    async def call(pacer):
        await pacer.wait_turn("confirm")
        served.append(pacer)

    async with trio.open_nursery() as nursery:
        for pacer in (SharedPacer(database, 0.01), SharedPacer(database, 0.01)):
            nursery.start_soon(pacer.run)
            for _ in range(3):
                nursery.start_soon(call, pacer)
        while not served or await next_turn_seconds(database, "confirm") < 500:
            await trio.lowlevel.checkpoint()
        assert await next_turn_seconds(database, "confirm") == pytest.approx(600, abs=30)
        assert await next_turn_seconds(database, "create") <= 0
        assert len(served) == 1
        nursery.cancel_scope.cancel()


async def test_a_429_in_one_process_delays_them_all(world):
    database = world.services.store.database
    await next_turn_seconds(database, "confirm")
    await SharedPacer(database, 25).back_off("confirm", 60)
    assert await next_turn_seconds(database, "confirm") == pytest.approx(60, abs=30)
