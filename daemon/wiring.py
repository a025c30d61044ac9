"""From settings to an open database and a card provider, for every command that needs them."""

from collections.abc import AsyncIterator, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    aclosing,
    asynccontextmanager,
    closing,
    contextmanager,
)
from dataclasses import dataclass

import structlog
import trio

from actors.clock import Clock
from actors.pacer import SharedPacer
from daemon import sandbox_keys
from daemon.settings import Settings, decode_keys
from daemon.web import open_port, serving
from gateway import stripe
from gateway.cards import CardProvider
from gateway.lanes import CallObserver, Lanes
from gateway.sandbox import simulator
from gateway.sandbox.faults import Faults
from gateway.sandbox.ledger import Ledger
from storage import installation
from storage.bridge import open_bridge
from storage.cluster import embedded_cluster
from storage.database import Database
from storage.installation import Installation
from storage.vault import Vault

log = structlog.get_logger()

_CONNECTIONS = 4
_PATIENCE_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Store:
    url: str
    database: Database
    vault: Vault
    installation: Installation
    clock: Clock
    migrations_applied: list[str]

    def another_pool(
        self, size: int, patience_seconds: float
    ) -> AbstractAsyncContextManager[Database]:
        bridge = self.database.bridge
        return Database.open(bridge, self.url, size=size, patience_seconds=patience_seconds)


@asynccontextmanager
async def open_store(settings: Settings, *, migrate: bool = False) -> AsyncIterator[Store]:
    """A sandbox is always migrated. A live database is migrated only when asked."""
    if settings.encryption_keys:
        vault = Vault(decode_keys(settings.encryption_keys))
    else:
        vault = Vault([sandbox_keys.encryption_key(settings.data_dir)])
    async with AsyncExitStack() as stack:
        if settings.database_url:
            url = settings.database_url.get_secret_value()
        else:
            folder = sandbox_keys.private_folder(settings.data_dir) / "postgres"
            url = stack.enter_context(embedded_cluster(folder))
        bridge = stack.enter_context(open_bridge())
        database = await stack.enter_async_context(
            Database.open(bridge, url, size=_CONNECTIONS, patience_seconds=_PATIENCE_SECONDS)
        )
        applied = []
        if migrate or settings.is_sandbox:
            applied = await installation.migrate(
                database, vault, settings.mode, settings.shards, settings.clock_start
            )
        async with database.session() as session:
            stamp = await installation.verify(session, vault, settings.mode)
            clock = Clock((await installation.status(session)).now)
        yield Store(url, database, vault, stamp, clock, applied)


@contextmanager
def open_ledger(settings: Settings) -> Iterator[Ledger]:
    path = sandbox_keys.private_folder(settings.data_dir) / "simulator.sqlite"
    with closing(Ledger(path)) as ledger:
        yield ledger


@asynccontextmanager
async def open_cards(
    settings: Settings, store: Store, database: Database, observe: CallObserver = lambda *_: None
) -> AsyncIterator[CardProvider]:
    """`database` is the pool through which the rate limit is shared."""
    card = settings.card
    key = card.key.get_secret_value() if card.key else simulator.KEY
    pacer = SharedPacer(database, card.requests_per_second)
    async with _card_url(settings, store) as url, trio.open_nursery() as nursery:
        nursery.start_soon(pacer.run)
        lanes = Lanes(url, card.max_in_flight, card.timeout_seconds, pacer, observe)
        async with aclosing(lanes):
            yield stripe.Stripe(lanes, key, store.installation.id)
        nursery.cancel_scope.cancel()


@asynccontextmanager
async def _card_url(settings: Settings, store: Store) -> AsyncIterator[str]:
    if settings.card.url or not settings.is_sandbox:
        yield str(settings.card.url or stripe.LIVE_URL)
        return
    with open_ledger(settings) as ledger, open_port("127.0.0.1:0", "DULY_CARD__URL") as port:
        async with serving(simulator.Simulator(ledger, store.clock.now, Faults()).app, port):
            log.info("the built-in provider simulator is listening", url=port.url)
            yield port.url
