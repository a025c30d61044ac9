"""How much of this process each caller may have: its requests, its time and its connections."""

import time
import types
from collections import OrderedDict
from collections.abc import AsyncIterator, Coroutine, Generator
from contextlib import asynccontextmanager, closing
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

import trio
from fastapi import HTTPException

_BURST_SECONDS = 4
_MAX_CALLERS = 100_000
_FREE_SECONDS = 0.02  # of each stretch in which a request keeps the event loop
_SHARE_OF_TIME = 0.1
_BURST_OF_TIME_SECONDS = 20  # which allows two seconds of work at once
_WRITES_AT_ONCE = 2
_WAIT_TO_WRITE_SECONDS = 10

T = TypeVar("T")


class CallerLimiter:
    """A rate limiter that keeps, for each caller, when their calls would end if spread evenly."""

    def __init__(self) -> None:
        self._caught_up_at: OrderedDict[object, float] = OrderedDict()

    def wait_seconds(self, caller: object, per_second: float, now: float) -> float:
        """Return how long the caller must wait. Zero admits the call, and counts it."""
        caught_up_at = max(self._caught_up_at.get(caller, now), now)
        if (wait := caught_up_at - now - _BURST_SECONDS) > 0:
            return wait
        _remember(self._caught_up_at, caller, caught_up_at + 1 / per_second)
        return 0


class TimeLimiter:
    """Keeps each caller to a share of the event loop, whatever makes their requests costly."""

    def __init__(self) -> None:
        self._caught_up_at: OrderedDict[object, float] = OrderedDict()

    def wait_seconds(self, caller: object, now: float) -> float:
        return max(self._caught_up_at.get(caller, now) - now - _BURST_OF_TIME_SECONDS, 0)

    @types.coroutine
    def metered(self, caller: object, work: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
        """Await `work`, and count against the caller each long stretch between its awaits."""
        resume = None
        with closing(work):
            while True:
                began = time.thread_time()
                try:
                    awaited = work.send(resume)
                except StopIteration as finished:
                    return cast(T, finished.value)
                finally:
                    self._charge(caller, time.thread_time() - began - _FREE_SECONDS)
                resume = yield awaited  # trio resumes with `send` alone, even to cancel

    def _charge(self, caller: object, seconds: float) -> None:
        if seconds > 0:
            now = trio.current_time()
            since = max(self._caught_up_at.get(caller, now), now)
            _remember(self._caught_up_at, caller, since + seconds / _SHARE_OF_TIME)


class WriteTurns:
    """Has one user's writes wait here for each other, and not each with a connection."""

    def __init__(self) -> None:
        self._turns: WeakValueDictionary[str, trio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def of(self, user_id: str) -> AsyncIterator[None]:
        turns = self._turns.setdefault(user_id, trio.Semaphore(_WRITES_AT_ONCE))
        with trio.move_on_after(_WAIT_TO_WRITE_SECONDS) as waiting:
            await turns.acquire()
        if waiting.cancelled_caught:
            detail = "This user's earlier changes are still being made. Send this again shortly."
            raise HTTPException(429, detail, {"Retry-After": "5"})
        try:
            yield
        finally:
            turns.release()


def _remember(times: OrderedDict[object, float], caller: object, at: float) -> None:
    times[caller] = at
    times.move_to_end(caller)
    if len(times) > _MAX_CALLERS:
        times.popitem(last=False)
