"""From the settings to each provider's processor. To add a provider, add it to `PROVIDERS`."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import anyio
import trio

from actors.commands.methods.providers import OwnAccounts
from actors.pipeline.processor import Dependencies, Processors
from actors.pipeline.settle import Settler
from actors.processors.core.processor import CoreProcessor
from actors.processors.increase.processor import IncreaseProcessor
from actors.processors.nacha.context import NachaContext
from actors.processors.nacha.processor import NachaProcessor
from actors.processors.stripe.processor import StripeProcessor
from actors.runtime.metrics import FailureKind
from actors.runtime.rate_limiter import SharedRateLimiter
from actors.runtime.restore_clearance import RestoreClearance
from daemon.errors import CannotProceed
from daemon.metrics import Metrics
from daemon.sandbox import local_keys
from daemon.sandbox.simulator import with_simulator
from daemon.settings.general import Provider, Settings
from daemon.settings.nacha import Nacha
from daemon.store import Store
from gateway.core.client import Core
from gateway.http_pool import HttpPool
from gateway.increase import client as increase
from gateway.increase.formats import Originator
from gateway.nacha.exchange import Exchange, Folder
from gateway.simulator.core.api import SETTLEMENT_ACCOUNT, SUSPENSE_ACCOUNT
from gateway.simulator.nacha_bank import SimulatedBank
from gateway.simulator.server import KEY as SIMULATOR_KEY
from gateway.stripe import client as stripe
from storage.file_record import FileRecord
from storage.postgres.database import Database
from storage.tables.core import core_transfers
from storage.tables.rails import ach_entries, ach_files
from storage.tables.users import methods
from timers.rails import Rail

# A consumer's bank can return a debit for 60 days, and some are late.
_RETURNS_COME_FOR = timedelta(days=90)


@dataclass(frozen=True, slots=True)
class Wiring:
    """What a provider is opened with."""

    settings: Settings
    store: Store
    deps: Dependencies
    # Opens connections to a provider, given its settings and its live URL, and returns its key too.
    connect: Callable[[Provider, str], Awaitable[tuple[HttpPool, str]]]


async def _open_stripe(wiring: Wiring) -> None:
    ours = wiring.settings.card
    if ours.key or wiring.settings.is_sandbox:
        http, key = await wiring.connect(ours, stripe.LIVE_URL)
        cards = stripe.Stripe(http, key, wiring.store.installation.id, _webhook_secret(ours))
        wiring.deps.processors.add(
            StripeProcessor(wiring.deps, ours.max_in_flight, cards), [Rail.CARD]
        )


async def _open_increase(wiring: Wiring) -> None:
    ours = wiring.settings.bank
    if not (ours.key or wiring.settings.is_sandbox):
        return
    us = Originator(
        ours.account_id or "account_sandbox",
        ours.account_number_id or "account_number_sandbox",
        wiring.settings.originator.company_name,
    )
    http, key = await wiring.connect(ours, increase.LIVE_URL)
    bank = increase.Increase(http, key, wiring.store.installation.id, us, _webhook_secret(ours))
    processor = IncreaseProcessor(wiring.deps, ours.max_in_flight, bank)
    wiring.deps.processors.add(processor, processor.rails)


async def _open_nacha(wiring: Wiring) -> None:
    """A site that has moved its ACH to Increase keeps this one, to read the late returns."""
    settings, store = wiring.settings, wiring.store
    if not await uses_files(settings, store):
        return
    async with store.database.connection() as conn:
        if settings.sends_files and await methods.any_account_with(conn, increase.Increase.name):
            raise CannotProceed(
                "Some of this database's bank accounts were saved at Increase, so Duly does not "
                "have the numbers that a Nacha file needs. "
                "Set DULY_BANK__PROVIDER=increase."
            )
    nacha = NachaContext(
        wiring.deps,
        store.installation.id,
        settings.originator,
        _exchange(
            settings, store, partial(wiring.deps.metrics.count_failure, FailureKind.BANK_FOLDER)
        ),
        await open_record(settings, store),
        settings.nacha.acknowledgement or "file",
    )
    processor = NachaProcessor(nacha, settings.bank.max_in_flight)
    wiring.deps.processors.add(processor, [Rail.ACH] if settings.sends_files else [])


async def _open_core(wiring: Wiring) -> None:
    ours = wiring.settings.core
    if ours.url is None:
        async with wiring.store.database.connection() as conn:
            if await core_transfers.is_core_in_use(conn):
                raise CannotProceed(
                    "This site has core accounts, or money that has yet to move in its core. "
                    "Keep its DULY_CORE__ settings."
                )
        return
    own = OwnAccounts(
        ours.suspense_account or SUSPENSE_ACCOUNT, ours.settlement_account or SETTLEMENT_ACCOUNT
    )
    core = Core(*await wiring.connect(ours, str(ours.url)))
    processor = CoreProcessor(
        wiring.deps, ours.max_in_flight, core, wiring.store.installation.id, own
    )
    wiring.deps.processors.add(processor, processor.rails)


# Each adds its processor, if the settings call for it. A later one takes a rail from an earlier.
PROVIDERS: list[Callable[[Wiring], Awaitable[None]]] = [
    _open_stripe,
    _open_increase,
    _open_nacha,
    _open_core,
]


@asynccontextmanager
async def open_processors(
    settings: Settings,
    store: Store,
    database: Database,
    actor: str = "command",
    metrics: Metrics | None = None,
) -> AsyncIterator[Dependencies]:
    """Open every provider. They use `database` for their payments and their shared rate limits."""
    metrics, shared = metrics or Metrics(), (database, store.reference_cache, store.vault)
    retry_days = {Rail.CARD: settings.card.retry_days, Rail.BOOK: settings.core.retry_days}
    settler = Settler(*shared, actor, metrics, retry_days)
    deps = Dependencies(
        *shared, store.clock, RestoreClearance(database), settler, metrics, Processors(), actor
    )
    async with AsyncExitStack() as stack:
        settings = await stack.enter_async_context(with_simulator(settings, store))
        nursery = await stack.enter_async_context(trio.open_nursery())

        async def connect(provider: Provider, live_url: str) -> tuple[HttpPool, str]:
            limiter = SharedRateLimiter(database, provider.requests_per_second)
            nursery.start_soon(limiter.run)
            http = HttpPool(
                str(provider.url or live_url),
                provider.max_in_flight,
                provider.timeout_seconds,
                limiter,
                metrics.called,
                store.clock.now if settings.is_sandbox else None,
                provider.account_max_in_flight,
            )
            await stack.enter_async_context(aclosing(http))
            return http, provider.key.get_secret_value() if provider.key else SIMULATOR_KEY

        for open_provider in PROVIDERS:
            await open_provider(Wiring(settings, store, deps, connect))
        by_rail = deps.processors.by_rail
        store.reference_cache.set_rails(
            by_rail,
            (rail for rail in by_rail if by_rail[rail].sends_files),
            by_rail[Rail.ACH].lacks_sec_codes if Rail.ACH in by_rail else (),
        )
        yield deps
        nursery.cancel_scope.cancel()


def files_of(processors: Processors) -> NachaContext | None:
    """Return what the admin API's routes for Nacha files work with, if this site has files."""
    return next((each.nacha for each in processors if isinstance(each, NachaProcessor)), None)


async def uses_files(settings: Settings, store: Store) -> bool:
    """Whether this site sends Nacha files, or has sent some whose returns it still reads."""
    if settings.has_file_settings:
        return True
    async with store.database.connection() as conn:
        newest, unfiled = await ach_files.newest(conn, 1), await ach_entries.windows(conn)
    if settings.is_sandbox:
        return bool(newest or unfiled)
    if unfiled or (newest and store.clock.now() - newest[0].created_at < _RETURNS_COME_FOR):
        raise CannotProceed(
            "This site has sent Nacha files in the last 90 days, and their returns would be "
            "missed. Keep its DULY_NACHA__ settings, whatever DULY_BANK__PROVIDER is."
        )
    return False


async def open_record(settings: Settings, store: Store) -> FileRecord:
    """Open the record of files, and check that it is this installation's."""
    folder = settings.nacha.record_folder
    record = FileRecord(folder or local_keys.private_folder(settings.data_dir) / "record")
    async with store.database.connection() as conn:
        await record.claim(store.installation.id, is_new=not await ach_files.newest(conn, 1))
    return record


def _webhook_secret(provider: Provider) -> str | None:
    return provider.webhook_secret.get_secret_value() if provider.webhook_secret else None


def _exchange(settings: Settings, store: Store, on_failure: Callable[[], None]) -> Exchange:
    nacha = settings.nacha
    if sftp := nacha.sftp:
        from gateway.nacha.sftp import Server  # slow to import, and seldom needed

        password = sftp.password.get_secret_value() if sftp.password else None
        server = Server(sftp.host, sftp.port, sftp.host_key, sftp.username, password, sftp.key_file)
        return Exchange(nacha.places, server.connect, on_failure)
    if nacha.folder:
        return Exchange(nacha.places, Folder(nacha.folder).connect, on_failure)
    now = partial(anyio.from_thread.run_sync, store.clock.now)
    bank = SimulatedBank(settings.data_dir / "bank", now, nacha.acknowledgement in (None, "file"))
    return Exchange(Nacha().places, bank.connect, on_failure)
