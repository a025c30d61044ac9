"""A provider's rate limit, shared by all processes through the database.

Each endpoint's time is cut into turns. The calls waiting in this process reserve the next free
turns in one statement, so a busy process can use the whole limit while the others are idle.
"""

from collections import Counter
from datetime import timedelta

import trio

from actors.runtime.group_commit import GroupCommit
from storage.postgres.database import Database
from storage.tables.installation import rate_limits

# Under a very high limit, asking for each turn costs more than taking a few that may go unused.
_TURNS_PER_SPARE = 5000
_SPARE_KEPT_SECONDS = 0.5
_MOST_SPARE = 128


class SharedRateLimiter:
    """Spaces out the calls that all processes make to each of a provider's endpoints."""

    def __init__(self, database: Database, requests_per_second: float) -> None:
        self.processes = 1
        self._database = database
        self._turn_seconds = 1 / requests_per_second
        self._spares_at_once = min(int(requests_per_second // _TURNS_PER_SPARE), _MOST_SPARE)
        self._spare: Counter[str] = Counter()
        self._spare_until: dict[str, float] = {}
        self._resume_at: dict[str, float] = {}
        self._reservations = GroupCommit(self._reserve, age_seconds=0)

    async def run(self) -> None:
        await self._reservations.run()

    async def wait_turn(self, endpoint: str) -> None:
        if self._spare[endpoint] and trio.current_time() < self._spare_until[endpoint]:
            self._spare[endpoint] -= 1
            return
        while True:
            await trio.sleep_until(await self._reservations.submit(endpoint).result())
            resume_at = self._resume_at.get(endpoint, 0)
            if trio.current_time() >= resume_at:
                return
            await trio.sleep_until(resume_at)  # a 429 has voided the turns already handed out

    async def back_off(self, endpoint: str, seconds: float) -> None:
        """Delay every process's calls to an endpoint, after the provider has answered 429."""
        resume_at, self._spare[endpoint] = trio.current_time() + seconds, 0
        self._resume_at[endpoint] = max(resume_at, self._resume_at.get(endpoint, 0))
        async with self._database.connection() as conn:
            await rate_limits.delay_turns(conn, endpoint, timedelta(seconds=seconds))

    async def _reserve(self, endpoints: list[str]) -> list[float]:
        next_at = {}
        async with self._database.connection() as conn:
            for endpoint, count in Counter(endpoints).items():
                span = timedelta(seconds=(count + self._spares_at_once) * self._turn_seconds)
                wait, running = await rate_limits.take_turns(conn, endpoint, span)
                self.processes = max(running, 1)
                next_at[endpoint] = trio.current_time() + wait.total_seconds()
                if wait <= timedelta(0):
                    self._spare[endpoint] = self._spares_at_once
                    self._spare_until[endpoint] = next_at[endpoint] + _SPARE_KEPT_SECONDS
        turns = []
        for endpoint in endpoints:
            turns.append(next_at[endpoint])
            next_at[endpoint] += self._turn_seconds
        return turns
