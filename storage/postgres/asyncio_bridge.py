"""asyncpg needs an asyncio loop, and Duly runs on trio. This module is all that knows it.

One uvloop thread runs the coroutines and hands each result back through trio's token. A call
cannot be cancelled once made, so a caller always learns how its commit ended; every coroutine
sent here must therefore carry a timeout of its own, unless it is run as `interruptible`.
"""

import asyncio
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import trio
import uvloop

T = TypeVar("T")


class Bridge:
    """Runs asyncio coroutines on another thread's loop, for trio tasks."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop

    async def run(self, coroutine: Coroutine[Any, Any, T], *, interruptible: bool = False) -> T:
        token, caller = trio.lowlevel.current_trio_token(), trio.lowlevel.current_task()
        started: list[asyncio.Task[T]] = []  # the loop itself keeps only a weak reference
        cancels: list[trio.lowlevel.RaiseCancelT] = []

        def start() -> None:
            started.append(task := self._loop.create_task(coroutine))
            task.add_done_callback(lambda _: token.run_sync_soon(trio.lowlevel.reschedule, caller))

        def on_cancel(raise_cancel: trio.lowlevel.RaiseCancelT) -> trio.lowlevel.Abort:
            if interruptible:
                cancels.append(raise_cancel)
                self._loop.call_soon_threadsafe(lambda: started[0].cancel())
            return trio.lowlevel.Abort.FAILED

        self._loop.call_soon_threadsafe(start)
        await trio.lowlevel.wait_task_rescheduled(on_cancel)
        if started[0].cancelled():
            cancels[0]()
        return started[0].result()


@contextmanager
def open_bridge() -> Iterator[Bridge]:
    loop = uvloop.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="asyncpg", daemon=True)
    thread.start()
    try:
        yield Bridge(loop)
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
