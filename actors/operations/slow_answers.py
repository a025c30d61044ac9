"""Keeping the answer to a question for a while, if working it out was slow."""

import math
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import trio

T = TypeVar("T")

_SLOW_SECONDS = 0.25
_SHARE_OF_TIME = 0.01


class SlowAnswer(Generic[T]):
    """An answer that is worked out each time if that is quick, and otherwise now and then."""

    def __init__(self, first: T) -> None:
        self._answer = first
        self._again_at = -math.inf

    async def get(self, work_out: Callable[[], Awaitable[T]]) -> T:
        if (began := trio.current_time()) >= self._again_at:
            try:
                self._answer = await work_out()
            finally:  # one that times out must not take every later request with it
                if (took := trio.current_time() - began) > _SLOW_SECONDS:
                    self._again_at = began + took / _SHARE_OF_TIME
        return self._answer
