"""The daemon: everything started in order, and stopped in the reverse."""

import os
import secrets
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta

import anyio
import structlog
import trio

from actors.almanac import load_list
from actors.engine import Parts, run_engine
from actors.leaseholder import Leaseholder
from actors.watchdog import Watchdog
from daemon import systemd
from daemon.api import (
    admin,
    admin_exceptions,
    admin_files,
    admin_payments,
    admin_post,
    admin_rails,
    admin_sandbox,
    batches,
    documents,
    events,
    health,
    methods,
    notifications,
    payments,
    rails,
    schedules,
    user,
)
from daemon.api.gate import Services, build_app
from daemon.api.tokens import Verifier
from daemon.console import pages, sign_in
from daemon.errors import CannotProceed
from daemon.metrics import Metrics
from daemon.running import spare_the_collector
from daemon.settings import Settings
from daemon.web import open_port, serving
from daemon.wiring import Store, open_channels, open_providers, open_store
from gateway.ofac import read_folder
from storage import sanctions
from storage.leases import Process

log = structlog.get_logger()

_USER_API = (user, methods, schedules, payments, batches, documents, events, notifications, rails)
_ADMIN_API = (health, admin, admin_exceptions, admin_files, admin_payments, admin_post, admin_rails)
_PAYMENT_CONNECTIONS = 4
_POST_PATIENCE_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Daemon:
    services: Services
    api_url: str
    admin_url: str


async def serve(settings: Settings, shard: int | None) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with running(settings, shard) as daemon:
            if settings.is_sandbox:
                print(f"Console: {sign_in.sandbox_link(settings, daemon.admin_url)}", flush=True)
            spare_the_collector()
            systemd.notify("READY=1")
            await anext(signals)
            systemd.notify("STOPPING=1")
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
        await _ready_sanctions(settings, store)

        # The API, the payments and the leases each have their own connections, so none can starve
        # another. A frozen process's transactions are ended well before its leases run out.
        paying = await enter(store.another_pool(_PAYMENT_CONNECTIONS, settings.lease_seconds / 2))
        leasing = await enter(store.another_pool(1, settings.lease_seconds / 4))
        posting = await enter(store.another_pool(1, _POST_PATIENCE_SECONDS))
        metrics = Metrics()
        providers = await enter(open_providers(settings, store, paying, metrics.called))
        name = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(3)}"
        me = Process(name, shard, store.vault.fingerprints)
        leaseholder = Leaseholder(leasing, me, shards, settings.lease_seconds)
        parts = Parts(
            database=paying,
            leaseholder=leaseholder,
            providers=providers,
            almanacs=store.almanacs,
            vault=store.vault,
            clock=store.clock,
            observer=metrics,
            max_in_flight={True: settings.card.max_in_flight, False: settings.bank.max_in_flight},
            sanctions_folder=settings.sanctions.folder,
            card_retry_days=sorted(settings.card.retry_days),
            post_database=posting,
            channels=await enter(open_channels(settings, store, posting)),
            reminder_lead=timedelta(days=settings.notices.reminder_days),
        )
        engine = await enter(run_engine(parts))

        watchdog = Watchdog(store.almanacs, engine.guard, settings.capacities)
        services = Services(
            settings, store, providers, engine, watchdog, metrics, Verifier(settings)
        )
        user_routers = [*(module.router for module in _USER_API), rails.webhook_router]
        admin_routers = [module.router for module in _ADMIN_API]
        admin_routers += [admin_sandbox.router] if settings.is_sandbox else []
        admin_routers += [pages.router, sign_in.router]
        stop_api = await enter(serving(build_app("Duly", services, *user_routers), api))
        stop_ops = await enter(serving(build_app("Duly admin", services, *admin_routers), ops))
        chores = await enter(trio.open_nursery())
        chores.start_soon(systemd.feed_watchdog)
        log.info("ready", mode=settings.mode, api=api.url, admin=ops.url, process=me.name)

        yield Daemon(services, api.url, ops.url)

        leaseholder.start_leaving()
        stop_api.set()
        stop_ops.set()
        chores.cancel_scope.cancel()


async def _ready_sanctions(settings: Settings, store: Store) -> None:
    """A first list is loaded now. Later ones come at kick-off, where a bad file stops nothing."""
    async with store.database.transaction("start", long=True) as tx:
        if await sanctions.latest(tx):
            return
        if settings.sanctions.folder:
            await load_list(tx, read_folder(settings.sanctions.folder))
        elif not (settings.is_sandbox or settings.sanctions.screened_by_bank):
            raise CannotProceed(
                "Duly will not start in live mode with no sanctions list. Run `duly sanctions`, or "
                "set DULY_SANCTIONS__FOLDER, or state DULY_SANCTIONS__SCREENED_BY_BANK=true."
            )
