"""The report of a seed whose clock has stopped."""

from types import SimpleNamespace

import pytest
import trio

from tests.simulation import stalls


async def test_a_clock_that_stops_ends_the_seed_and_says_who_is_waiting(nursery, autojump_clock):
    async def sql(_):
        return "idle in transaction"

    async def advance_for_ten_minutes():
        for site.advances in range(1, 11):
            await trio.sleep(60)
        await trio.sleep_forever()

    site = SimpleNamespace(advances=0, sql=sql, network=SimpleNamespace(now=lambda: "noon"))
    nursery.start_soon(advance_for_ten_minutes)
    with pytest.raises(AssertionError, match=r"(?s)at noon.*advance_for_ten.*idle in transaction"):
        await stalls.watch(site)
    assert 600 < trio.current_time() <= 840
