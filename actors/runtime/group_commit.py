"""Grouped commits: work from many tasks, written in one transaction.

A group closes when it is full or its oldest item is `age_seconds` old, and items gather while the
one before is being written. If a group fails, its items are tried one at a time, so that one bad
row costs only itself.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, TypeVar

import trio

from actors.runtime.wakeup import Wakeup
from storage.errors import Unavailable

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

# Small enough for a group's rows to fit in a socket's buffer. A server blocked on writing to a
# frozen process is not idle, and no timeout would make it give up its locks.
GROUP_SIZE = 128


@dataclass(slots=True)
class PendingCommit(Generic[ItemT, ResultT]):
    """An item that has been submitted, whose result can be awaited."""

    item: ItemT
    submitted_at: float
    _done: trio.Event = field(default_factory=trio.Event)
    _result: ResultT = field(init=False)
    _error: Exception | None = None

    async def result(self) -> ResultT:
        """Wait for the commit. This cannot be cancelled, so the caller learns how it ended."""
        with trio.CancelScope(shield=True):
            await self._done.wait()
        if self._error:
            raise self._error
        return self._result

    def succeed(self, result: ResultT) -> None:
        self._result = result
        self._done.set()

    def fail(self, error: Exception) -> None:
        self._error = error
        self._done.set()


class GroupCommit(Generic[ItemT, ResultT]):
    """Gathers items from many tasks, and passes them to `write` in groups.

    Its queue is bounded by its callers, each of whom waits for one item at a time.
    """

    def __init__(
        self,
        write: Callable[[list[ItemT]], Awaitable[Sequence[ResultT]]],
        age_seconds: float = 0.001,
        pace: Callable[[list[ItemT]], Awaitable[int]] | None = None,
    ) -> None:
        self._pace = pace  # is shown the next group, and returns how many of it may go
        self._write = write
        self._age_seconds = age_seconds
        self._queue: deque[PendingCommit[ItemT, ResultT]] = deque()
        self._wakeup = Wakeup()
        self._closed = False

    def submit(self, item: ItemT) -> PendingCommit[ItemT, ResultT]:
        """Queue an item. Items are written in the order of these calls."""
        pending: PendingCommit[ItemT, ResultT] = PendingCommit(item, trio.current_time())
        if self._closed:
            pending.fail(Unavailable("the process is stopping"))
            return pending
        self._queue.append(pending)
        if len(self._queue) in (1, GROUP_SIZE):
            self._wakeup.wake()
        return pending

    async def run(self) -> None:
        try:
            while True:
                await self._until_group_closes()
                size = GROUP_SIZE
                if self._pace:
                    size = await self._pace([each.item for each in islice(self._queue, size)])
                group = [self._queue.popleft() for _ in range(min(len(self._queue), size))]
                with trio.CancelScope(shield=True):
                    await self._write_group(group)
        finally:
            self._closed = True
            for pending in self._queue:
                pending.fail(Unavailable("the process is stopping"))

    async def _until_group_closes(self) -> None:
        await trio.lowlevel.checkpoint()
        while not self._queue:
            await self._wakeup.wait()
        closes_at = self._queue[0].submitted_at + self._age_seconds
        while len(self._queue) < GROUP_SIZE and trio.current_time() < closes_at:
            await self._wakeup.wait(closes_at - trio.current_time())

    async def _write_group(self, group: list[PendingCommit[ItemT, ResultT]]) -> None:
        try:
            results = await self._write([pending.item for pending in group])
        except Exception as error:
            for pending in group:
                if len(group) == 1 or isinstance(error, Unavailable):
                    pending.fail(error)
                else:
                    await self._write_group([pending])
        else:
            for pending, result in zip(group, results, strict=True):
                pending.succeed(result)
