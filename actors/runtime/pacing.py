"""Sharing one event loop between a backlog of payments and the requests that people wait for.

The loop runs whatever is ready, so a backlog would take nearly all of it. While requests are
coming, a backlog is therefore claimed in small groups, each of which waits for a gap between them.
It waits only so long, so that no number of requests can stop payments.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import trio

from actors.runtime.wakeup import Wakeup

SMALL_GROUP = 8
LONGEST_WAIT_SECONDS = 0.1
REQUEST_SECONDS = 0.025  # after which one is taken to be waiting for a lock or a provider
_RECENT_SECONDS = 0.1


class Pacer:
    """Knows the requests in progress, and sizes and spaces a backlog's claims around them."""

    def __init__(self) -> None:
        self._began_at: dict[object, float] = {}  # of those in progress, oldest first
        self._last_began_at = -math.inf
        self._ended = Wakeup()

    @contextmanager
    def answering(self) -> Iterator[None]:
        """Count a request as in progress until the block ends."""
        self._began_at[request := object()] = self._last_began_at = trio.current_time()
        try:
            yield
        finally:
            del self._began_at[request]
            self._ended.wake()

    async def next_group_size(self, waiting: int) -> int:
        """Wait until the next group of these claims may go, and return its size."""
        if waiting <= SMALL_GROUP or trio.current_time() > self._last_began_at + _RECENT_SECONDS:
            return waiting
        with trio.move_on_after(LONGEST_WAIT_SECONDS):
            while (seconds := self._until_a_gap()) > 0:
                await self._ended.wait(seconds)
        return SMALL_GROUP

    def _until_a_gap(self) -> float:
        newest = next(reversed(self._began_at.values()), -math.inf)
        return newest + REQUEST_SECONDS - trio.current_time()
