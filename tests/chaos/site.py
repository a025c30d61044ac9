"""Three daemons, each behind relays of its own, and all that can be done to them."""

import signal
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

import trio

from tests.chaos.servers import url_at
from tests.rig.relay import Relay

LEASE_SECONDS = 3
_PAST_A_LEASE = LEASE_SECONDS + 2


@dataclass
class Node:
    to_database: Relay
    to_provider: Relay
    process: object = None


async def relay_to(nursery, port):
    """`port` is asked at each connection, as a service's address is."""
    relay = Relay(lambda: trio.open_tcp_stream("127.0.0.1", port()))  # noqa: ASYNC105
    await nursery.start(relay.run)
    return relay


class Site:
    def __init__(self, commands, pair):
        self.nodes = []
        self._commands, self._pair = commands, pair

    async def add_node(self, nursery, database_port, provider_url):
        ports = (database_port, urlsplit(provider_url).port)
        node = Node(*[await relay_to(nursery, partial(int, port)) for port in ports])
        await self._start(node)
        self.nodes.append(node)

    async def sigkill(self, node):
        node.process.kill()
        await trio.sleep(1)
        await self._start(node)

    async def sigterm(self, node):
        node.process.terminate()
        assert await trio.to_thread.run_sync(node.process.wait, 40) == 0
        await self._start(node)

    async def sigstop(self, node):
        node.process.send_signal(signal.SIGSTOP)
        await trio.sleep(_PAST_A_LEASE)
        node.process.send_signal(signal.SIGCONT)

    async def connections_cut(self, node):
        for _ in range(5):
            node.to_database.cut()
            node.to_provider.cut()
            await trio.sleep(0.3)

    async def database_black_holed(self, node):
        await _black_hole(node.to_database)

    async def provider_black_holed(self, node):
        await _black_hole(node.to_provider)

    async def postgres_killed(self, _node):
        self._pair.primary.kill()
        await trio.sleep(1)
        await self._pair.primary.start()

    async def failover(self, _node):
        await trio.to_thread.run_sync(self._pair.fail_over)
        self._pair.primary.wait_for_standby(False)
        await self._pair.add_standby()

    async def _start(self, node):
        provider = f"http://127.0.0.1:{node.to_provider.port}"
        node.process = await self._commands.start(
            "serve",
            DULY_DATABASE_URL=url_at(node.to_database.port),
            DULY_CARD__URL=provider,
            DULY_BANK__URL=provider,
        )


STRIKES = (
    Site.sigkill,
    Site.sigterm,
    Site.sigstop,
    Site.connections_cut,
    Site.database_black_holed,
    Site.provider_black_holed,
    Site.postgres_killed,
    Site.failover,
)


async def _black_hole(relay):
    """All that was sent meanwhile arrives in the end, long after its sender gave up."""
    relay.hold()
    await trio.sleep(_PAST_A_LEASE)
    relay.let_flow()
