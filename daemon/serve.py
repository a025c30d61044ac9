"""The daemon: everything started in order, and stopped in the reverse."""

import os
import secrets
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

import anyio
import structlog
import trio

from actors.commands.reference_data import load_list
from actors.engine import EngineOptions, run_engine
from actors.runtime.leaseholder import Leaseholder
from daemon import systemd
from daemon.api.admin.app import admin_app
from daemon.api.services import Services
from daemon.api.tokens import Verifier
from daemon.api.user.app import user_app
from daemon.channels import open_channels
from daemon.cli.startup import tune_garbage_collector
from daemon.console import forms, pages, sign_in
from daemon.errors import CannotProceed
from daemon.metrics import Metrics
from daemon.sandbox.simulator import with_simulator
from daemon.settings.general import Settings
from daemon.store import Store, open_store
from daemon.web import RENEW_WITHIN, allow_many_connections, certificate_expiry, open_port, serving
from daemon.wiring import files_of, open_processors
from gateway.ofac import read_folder
from storage.tables.installation.leases import Process
from storage.tables.operations.monitoring import AlertTotal
from storage.tables.users import sanctions

log = structlog.get_logger()

_PAYMENT_CONNECTIONS = 4
_BACKGROUND_PATIENCE_SECONDS = 5
_CONSOLE = (pages.router, forms.router, sign_in.router, pages.last_router)


@dataclass(frozen=True, slots=True)
class Daemon:
    """A running daemon, with the addresses of its two APIs."""

    services: Services
    api_url: str
    admin_url: str


async def serve(settings: Settings, shard: int | None) -> None:
    """Run the daemon until SIGTERM or SIGINT."""
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with running(settings, shard) as daemon:
            if settings.is_sandbox:
                print(f"Console: {sign_in.sandbox_link(settings, daemon.admin_url)}", flush=True)
            tune_garbage_collector()
            allow_many_connections()
            systemd.notify("READY=1")
            await anext(signals)
            systemd.notify("STOPPING=1")
            log.info("stopping: finishing the calls in flight")
    log.info("stopped")


@asynccontextmanager
async def running(settings: Settings, shard: int | None = None) -> AsyncIterator[Daemon]:
    """Start every part of the daemon, and stop them all on exit."""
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
        settings = await enter(with_simulator(settings, store))

        # The API, the payments and the leases each have their own connections, so none can starve
        # another. A frozen process's transactions are ended well before its leases run out.
        paying = await enter(store.another_pool(_PAYMENT_CONNECTIONS, settings.lease_seconds / 2))
        leasing = await enter(store.another_pool(1, settings.lease_seconds / 4))
        background = await enter(store.another_pool(2, _BACKGROUND_PATIENCE_SECONDS))
        name, metrics = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(3)}", Metrics()
        deps = await enter(open_processors(settings, store, paying, name, metrics))
        me = Process(name, shard, store.vault.fingerprints)
        leaseholder = Leaseholder(leasing, me, shards, settings.lease_seconds, deps.clearance)
        verifier, expires_at = Verifier(settings), certificate_expiry(settings.tls)
        options = EngineOptions(
            background_database=background,
            channels=await enter(open_channels(settings, store, background)),
            reminder_lead=timedelta(days=settings.notices.reminder_days),
            sanctions_folder=settings.sanctions.folder,
            capacities=settings.capacities,
            own_company_id=settings.nacha.company_id,
            alerts_of_process=partial(_alerts_of_process, verifier, expires_at),
        )
        engine = await enter(run_engine(deps, leaseholder, options))
        services = Services(
            settings,
            store,
            deps.processors.for_methods,
            files_of(deps.processors),
            engine,
            metrics,
            verifier,
        )
        stop_api = await enter(serving(user_app(services), api))
        stop_ops = await enter(serving(admin_app(services, *_CONSOLE), ops))
        chores = await enter(trio.open_nursery())
        chores.start_soon(systemd.feed_watchdog)
        chores.start_soon(verifier.fetch_first_keys)
        log.info("ready", mode=settings.mode, api=api.url, admin=ops.url, process=me.name)

        yield Daemon(services, api.url, ops.url)

        engine.stop_taking_work()
        stop_api.set()
        stop_ops.set()
        chores.cancel_scope.cancel()


def _alerts_of_process(verifier: Verifier, expires_at: datetime | None) -> list[AlertTotal]:
    alerts = [AlertTotal("issuer_down", 1, 0, None, [])] if verifier.lacks_keys else []
    if expires_at and expires_at - datetime.now(UTC) < RENEW_WITHIN:
        alerts.append(AlertTotal("certificate_expiring", 1, 0, None, [f"{expires_at:%Y-%m-%d}"]))
    return alerts


async def _ready_sanctions(settings: Settings, store: Store) -> None:
    """Load a first sanctions list. Later ones come at kick-off, where a bad file stops nothing."""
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
