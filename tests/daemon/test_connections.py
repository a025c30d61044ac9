"""Callers who connect and say nothing cannot keep others out."""

from contextlib import AsyncExitStack, asynccontextmanager

import httpx
import pytest
import trio
from starlette.responses import Response

from daemon import web

MOST = 4


@pytest.fixture(autouse=True)
def _few_connections(monkeypatch):
    monkeypatch.setattr(web, "_MOST_CONNECTIONS", MOST)


@asynccontextmanager
async def served(app):
    """Yields the address, and a function that opens a connection to it."""
    with web.open_port("127.0.0.1:0", "a test") as port:
        url, address = port.url, port.listener.getsockname()
        async with web.serving(app, port), AsyncExitStack() as stack:

            async def connect():
                return await stack.enter_async_context(await trio.open_tcp_stream(*address))

            yield url, connect


async def get(url):
    async with httpx.AsyncClient(trust_env=False) as http:
        return (await http.get(url)).text


async def test_the_longest_silent_connections_make_room_and_a_request_in_progress_stays():
    arrived, may_answer = trio.Event(), trio.Event()

    async def app(scope, receive, send):
        if scope["path"] == "/slow":
            arrived.set()
            await may_answer.wait()
        await Response("answered")(scope, receive, send)

    async with served(app) as (url, connect):
        await (slow := await connect()).send_all(b"GET /slow HTTP/1.1\r\nHost: a\r\n\r\n")
        await arrived.wait()
        silent = [await connect() for _ in range(5 * MOST)]
        assert await get(url) == "answered"
        with trio.fail_after(10):
            assert {await each.receive_some() for each in silent[:-MOST]} == {b""}
        may_answer.set()
        assert (await slow.receive_some()).startswith(b"HTTP/1.1 200")


async def test_callers_who_do_not_read_their_replies_make_room_too():
    sending = trio.Semaphore(0)

    async def app(scope, receive, send):
        sending.release()
        await Response(bytes(2**24) if scope["path"] == "/large" else "ok")(scope, receive, send)

    async with served(app) as (url, connect):
        for _ in range(MOST):
            await (await connect()).send_all(b"GET /large HTTP/1.1\r\nHost: a\r\n\r\n")
            await sending.acquire()
        assert await get(url) == "ok"


def test_two_ports_leave_half_of_a_low_limit_on_files(monkeypatch):
    monkeypatch.setattr(web, "_MOST_CONNECTIONS", 2048)
    monkeypatch.setattr(web.resource, "getrlimit", lambda _: (1024, 1024))
    assert web._most_connections() == 256
