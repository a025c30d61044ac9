"""The provider's rate limit. These check the turns handed out, and do not wait for them."""

from datetime import timedelta

import pytest
import trio

from actors.runtime.rate_limiter import SharedRateLimiter
from storage.tables.installation import rate_limits


async def next_turn_seconds(database, endpoint):
    async with database.connection() as conn:
        return (await rate_limits.take_turns(conn, endpoint, timedelta()))[0].total_seconds()


async def test_processes_share_one_limit_for_each_endpoint(world):
    database, served = world.services.store.database, []

    async def call(rate_limiter):
        await rate_limiter.wait_turn("confirm")
        served.append(rate_limiter)

    async with trio.open_nursery() as nursery:
        for rate_limiter in (SharedRateLimiter(database, 0.01), SharedRateLimiter(database, 0.01)):
            nursery.start_soon(rate_limiter.run)
            for _ in range(3):
                nursery.start_soon(call, rate_limiter)
        while not served or await next_turn_seconds(database, "confirm") < 500:
            await trio.lowlevel.checkpoint()
        assert await next_turn_seconds(database, "confirm") == pytest.approx(600, abs=30)
        assert await next_turn_seconds(database, "create") <= 0
        assert len(served) == 1
        nursery.cancel_scope.cancel()


async def test_a_429_in_one_process_delays_them_all(world):
    database = world.services.store.database
    await next_turn_seconds(database, "confirm")
    await SharedRateLimiter(database, 25).back_off("confirm", 60)
    assert await next_turn_seconds(database, "confirm") == pytest.approx(60, abs=30)
