"""All the actors of one process: how they are wired, started and stopped."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import structlog
import trio

from actors.bell import Bell
from actors.claims import Claims
from actors.clock import Clock
from actors.dispatcher import Dispatcher
from actors.guard import RestoreGuard
from actors.leaseholder import Leaseholder
from actors.loader import Loader
from actors.observer import Observer
from actors.outcomes import Outcomes
from actors.payer import Payer
from actors.reconciler import Reconciler
from actors.user import UserActors
from gateway.cards import CardProvider
from storage.database import Database

log = structlog.get_logger()

# Under the 30 seconds that Kubernetes and most supervisors allow before SIGKILL.
STOP_SECONDS = 25


@dataclass(frozen=True, slots=True)
class Engine:
    clock: Clock
    leaseholder: Leaseholder
    guard: RestoreGuard
    loader: Loader
    users: UserActors
    _loader_bell: Bell

    def hurry(self) -> None:
        """Look for work now, and not at the next poll."""
        self._loader_bell.ring()


@asynccontextmanager
async def run_engine(
    database: Database,
    leaseholder: Leaseholder,
    cards: CardProvider,
    clock: Clock,
    observer: Observer,
    max_in_flight: int,
) -> AsyncIterator[Engine]:
    """On a clean exit, the calls in flight are finished and the leases are handed over."""
    bell = Bell()
    guard = RestoreGuard(database, leaseholder, cards)
    claims = Claims(database, leaseholder, guard, observer)
    outcomes = Outcomes(database, leaseholder.me.name, observer)
    payer = Payer(cards, outcomes, guard, clock)
    reconciler = Reconciler(database, cards, payer, outcomes, guard)
    dispatcher = Dispatcher(database, leaseholder, claims, payer, reconciler, observer)

    await leaseholder.join()
    async with trio.open_nursery() as nursery:
        users = UserActors(nursery, dispatcher.begin, max_in_flight, on_room=bell.ring)
        loader = Loader(database, clock, leaseholder, guard, users, bell)
        for task in (claims.run, outcomes.submissions.run, outcomes.results.run, loader.run):
            nursery.start_soon(task)
        nursery.start_soon(guard.run, bell.ring)
        nursery.start_soon(leaseholder.run, users.is_busy, bell.ring)

        yield Engine(clock, leaseholder, guard, loader, users, bell)

        leaseholder.start_leaving()
        with trio.move_on_after(STOP_SECONDS) as waiting:
            await users.until_idle()
        if waiting.cancelled_caught:
            log.warning("calls are left to the next owner", calls=users.statistics().in_flight)
        nursery.cancel_scope.cancel()
    await leaseholder.leave()
