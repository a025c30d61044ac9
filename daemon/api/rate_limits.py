"""How much of this process each caller may have: its requests, its time and its connections."""

import time
import types
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from contextlib import asynccontextmanager
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

import trio
from fastapi import HTTPException

_BURST_SECONDS = 4
_MAX_CALLERS = 100_000
_FREE_SECONDS = 0.01  # of each request's time on the event loop
_SHARE_OF_TIME = 0.1
_BURST_OF_TIME_SECONDS = 20  # which allows two seconds of work at once
_COSTLY_SECONDS = 2  # no request counts for more, so one large job does not shut its user out
_WAIT_FOR_TURN_SECONDS = 10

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
    def metered(
        self, caller: object, work: Coroutine[Any, Any, T], on_costly: Callable[[], None]
    ) -> Generator[Any, Any, T]:
        """Await `work`, and count its time on the event loop against the caller."""
        resume, spent = None, -_FREE_SECONDS
        try:
            while True:
                began = time.thread_time()
                try:
                    awaited = work.send(resume)
                except StopIteration as finished:
                    return cast(T, finished.value)
                finally:
                    spent += time.thread_time() - began
                if spent > _COSTLY_SECONDS:
                    on_costly()
                resume = yield awaited  # trio resumes with `send` alone, even to cancel
        finally:
            work.close()
            self._charge(caller, min(spent, _COSTLY_SECONDS))

    def _charge(self, caller: object, seconds: float) -> None:
        if seconds > 0:
            now = trio.current_time()
            since = max(self._caught_up_at.get(caller, now), now)
            _remember(self._caught_up_at, caller, since + seconds / _SHARE_OF_TIME)


class Turns:
    """Has one user's requests wait here for each other, and not each with a connection."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._turns: WeakValueDictionary[str, trio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def of(self, user_id: str) -> AsyncIterator[None]:
        turns = self._turns.setdefault(user_id, trio.Semaphore(self._at_once))
        with trio.move_on_after(_WAIT_FOR_TURN_SECONDS) as waiting:
            await turns.acquire()
        if waiting.cancelled_caught:
            detail = "This user's earlier requests are still running. Send this again shortly."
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
