"""The report of a seed that has stalled or run out of time."""

from types import SimpleNamespace

import pytest
import trio

from tests.simulation import stalls


@pytest.mark.parametrize(
    ("most_seconds", "why", "ends_by"), [(900, "not been moved", 840), (300, "not ended", 300)]
)
async def test_a_seed_that_does_not_end_says_who_is_waiting(
    nursery, autojump_clock, most_seconds, why, ends_by
):
    async def sql(query):
        return "idle in transaction" if "pg_stat_activity" in query else "5028 checks"

    async def advance_for_ten_minutes():
        for site.advances in range(1, 11):
            await trio.sleep(60)
        await trio.sleep_forever()

    site = SimpleNamespace(advances=0, sql=sql, network=SimpleNamespace(now=lambda: "noon"))
    nursery.start_soon(advance_for_ten_minutes)
    with pytest.raises(AssertionError, match=rf"(?s){why}.*noon.*advance_for_ten.*idle in.*checks"):
        await stalls.watch(site, most_seconds)
    assert ends_by - 240 < trio.current_time() <= ends_by
