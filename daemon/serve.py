"""The daemon: everything started in order, and stopped in the reverse."""

import os
import secrets
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

import anyio
import structlog
import trio

from actors.engine import run_engine
from actors.leaseholder import Leaseholder
from daemon.api import admin, health, methods, payments, schedules, user
from daemon.api.gate import Services, build_app
from daemon.api.tokens import Verifier
from daemon.errors import CannotProceed
from daemon.metrics import Metrics
from daemon.settings import Settings
from daemon.web import open_port, serving
from daemon.wiring import open_cards, open_store
from storage import replies
from storage.database import Database, Unavailable
from storage.leases import Process

log = structlog.get_logger()

_PAYMENT_CONNECTIONS = 4
_PRUNE_SECONDS = 600
_PRUNE_ROWS = 1000


@dataclass(frozen=True, slots=True)
class Daemon:
    services: Services
    api_url: str
    admin_url: str


async def serve(settings: Settings, shard: int | None) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with running(settings, shard):
            await anext(signals)
            log.info("stopping: finishing the calls in flight")
    log.info("stopped")


@asynccontextmanager
async def running(settings: Settings, shard: int | None = None) -> AsyncIterator[Daemon]:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        api = stack.enter_context(open_port(settings.api_bind, "DULY_API_BIND", settings.tls))
        ops = stack.enter_context(open_port(settings.admin_bind, "DULY_ADMIN_BIND", settings.tls))
        store = await enter(open_store(settings))
        shards = store.installation.shards
        if shard is not None and shard >= shards:
            raise CannotProceed(
                f"This database has {shards} shards: give --shard 0 to {shards - 1}."
            )

        # The API, the payments and the leases each have their own connections, so none can starve
        # another. A frozen process's transactions are ended well before its leases run out.
        paying = await enter(store.another_pool(_PAYMENT_CONNECTIONS, settings.lease_seconds / 2))
        leasing = await enter(store.another_pool(1, settings.lease_seconds / 4))
        metrics = Metrics()
        cards = await enter(open_cards(settings, store, paying, metrics.called))
        me = Process(f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(3)}", shard)
        leaseholder = Leaseholder(leasing, me, shards, settings.lease_seconds)
        engine = await enter(
            run_engine(
                paying, leaseholder, cards, store.clock, metrics, settings.card.max_in_flight
            )
        )

        services = Services(settings, store, cards, engine, metrics, Verifier(settings))
        user_routers = (user.router, methods.router, schedules.router, payments.router)
        sandbox_routers = [admin.sandbox_router] if settings.is_sandbox else []
        admin_routers = (health.router, admin.router, *sandbox_routers)
        stop_api = await enter(serving(build_app("Duly", services, *user_routers), api))
        stop_ops = await enter(serving(build_app("Duly admin", services, *admin_routers), ops))
        chores = await enter(trio.open_nursery())
        chores.start_soon(_prune_replies, store.database)
        log.info("ready", mode=settings.mode, api=api.url, admin=ops.url, process=me.name)

        yield Daemon(services, api.url, ops.url)

        leaseholder.start_leaving()
        stop_api.set()
        stop_ops.set()
        chores.cancel_scope.cancel()


async def _prune_replies(database: Database) -> None:
    while True:
        await trio.sleep(_PRUNE_SECONDS)
        with suppress(Unavailable):
            async with database.session() as session:
                while await replies.prune(session, _PRUNE_ROWS) == _PRUNE_ROWS:
                    pass
