"""The provider simulator that a sandbox runs inside its own process."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager

import structlog
from pydantic import AnyHttpUrl

from actors.commands.schedule_imports.rows import SavedCard
from daemon.sandbox import local_keys
from daemon.settings.general import Settings
from daemon.store import Store
from daemon.web import open_port, serving
from gateway.simulator import server
from gateway.simulator.faults import Faults
from gateway.simulator.ledger import Ledger
from gateway.simulator.stripe.cards import KnownCard, make_known

log = structlog.get_logger()


@contextmanager
def open_ledger(settings: Settings) -> Iterator[Ledger]:
    path = local_keys.private_folder(settings.data_dir) / "simulator.sqlite"
    with closing(Ledger(path)) as ledger:
        yield ledger


@asynccontextmanager
async def with_simulator(settings: Settings, store: Store) -> AsyncIterator[Settings]:
    """Run the simulator for a sandbox's providers that have no URL, and yield settings that do.

    A sandbox that gives both the card provider's URL and the bank's has a core only if it names
    one.
    """
    if not settings.is_sandbox or (settings.card.url and settings.bank.url):
        yield settings
        return
    with open_ledger(settings) as ledger, open_port("127.0.0.1:0", "DULY_CARD__URL") as port:
        async with serving(server.Simulator(ledger, store.clock.now, Faults()).app, port):
            log.info("the built-in provider simulator is listening", url=port.url)
            urls = {"card": port.url, "bank": port.url, "core": f"{port.url}/core"}
            providers = {
                name: each.model_copy(update={"url": each.url or AnyHttpUrl(urls[name])})
                for name, each in ((name, getattr(settings, name)) for name in urls)
            }
            yield settings.model_copy(update=providers)


def register_cards(settings: Settings, cards: list[SavedCard]) -> None:
    """Tell a sandbox's simulator of imported cards, since it refuses unknown tokens."""
    if settings.is_sandbox:
        known = (
            KnownCard(c.customer, c.token, c.last4, c.expires.month, c.expires.year) for c in cards
        )
        with open_ledger(settings) as ledger:
            make_known(ledger, known)
