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
_RECENT_SECONDS = 0.1


class Pacer:
    """Counts the requests in progress, and sizes and spaces a backlog's claims around them."""

    def __init__(self) -> None:
        self._in_progress = 0
        self._last_began_at = -math.inf
        self._ended = Wakeup()

    @contextmanager
    def answering(self) -> Iterator[None]:
        """Count a request as in progress until the block ends."""
        self._in_progress += 1
        self._last_began_at = trio.current_time()
        try:
            yield
        finally:
            self._in_progress -= 1
            self._ended.wake()

    async def next_group_size(self, waiting: int) -> int:
        """Wait until the next group of these claims may go, and return its size."""
        if waiting <= SMALL_GROUP or trio.current_time() > self._last_began_at + _RECENT_SECONDS:
            return waiting
        with trio.move_on_after(LONGEST_WAIT_SECONDS):
            while self._in_progress:
                await self._ended.wait()
        return SMALL_GROUP
