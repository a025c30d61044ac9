"""A relay in front of PostgreSQL, which can cut, hold or watch what passes."""

import os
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

        async def pass_on(source, sink, when):
            nonlocal committing
            with suppress(OSError, trio.ClosedResourceError):
                while data := await _receive(source):
                    committing = data == _COMMIT if when == "before" else committing
                    if committing and self._at_commit(when):
                        break
                    if not self._flowing.is_set():
                        await self._flowing.wait()
                    await _send(sink, data)
            nursery.cancel_scope.cancel()

        if self.refuses:
            return
        with suppress(OSError):
            async with await self.connect() as server, trio.open_nursery() as nursery:
                self._connections.add(nursery.cancel_scope)
                nursery.start_soon(pass_on, client.socket, server.socket, "before")
                nursery.start_soon(pass_on, server.socket, client.socket, "after")
            self._connections.discard(nursery.cancel_scope)


# These two cost less than a stream's methods, and every statement of a simulation passes here.
async def _receive(socket):
    while True:
        await trio.lowlevel.wait_readable(socket)
        with suppress(BlockingIOError):
            return os.read(socket.fileno(), 2**16)


async def _send(socket, data):
    while True:
        with suppress(BlockingIOError):
            data = data[os.write(socket.fileno(), data) :]
        if not data:
            return
        await trio.lowlevel.wait_writable(socket)
