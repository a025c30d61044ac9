"""A relay in front of PostgreSQL, which can cut, hold or watch what passes."""

from contextlib import suppress
from functools import partial

import trio

_COMMIT = b"Q\x00\x00\x00\x0bcommit\x00"


class Relay:
    def __init__(self, connect, at_commit=None):
        """`at_commit` is told "before" and "after" each commit, and says whether to cut there."""
        self.connect = connect
        self.port = None
        self.refuses = False
        self._at_commit = at_commit or (lambda when: False)
        self._flowing = trio.Event()
        self._flowing.set()
        self._connections = set()

    async def run(self, task_status):
        async with trio.open_nursery() as nursery:
            (listener,) = await nursery.start(
                partial(trio.serve_tcp, self._relay, 0, host="127.0.0.1")
            )
            self.port = listener.socket.getsockname()[1]
            task_status.started()

    def cut(self):
        for scope in self._connections:
            scope.cancel()

    def hold(self):
        self._flowing = trio.Event()

    def let_flow(self):
        self._flowing.set()

    async def _relay(self, client):
        committing = False

        async def upwards():
            nonlocal committing
            async for data in client:
                committing = data == _COMMIT
                if committing and self._at_commit("before"):
                    return
                await self._flowing.wait()
                await server.send_all(data)

        async def downwards():
            async for data in server:
                if committing and self._at_commit("after"):
                    return
                await self._flowing.wait()
                await client.send_all(data)

        async def until_it_ends(direction):
            with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                await direction()
            nursery.cancel_scope.cancel()

        if self.refuses:
            return
        with suppress(OSError):
            async with await self.connect() as server, trio.open_nursery() as nursery:
                self._connections.add(nursery.cancel_scope)
                nursery.start_soon(until_it_ends, upwards)
                nursery.start_soon(until_it_ends, downwards)
            self._connections.discard(nursery.cancel_scope)
