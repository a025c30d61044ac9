"""The restore guard: a database that is behind the provider must not release anything.

Duly commits a claim before it creates a charge, and the charge's id before it confirms it. So a
charge of this installation with no claim here, or that moved money and whose id is not here, proves
that this database is a restored backup or has a running clone. The guard then holds all releases,
cancels what could still be confirmed, adopts what was paid or declined, and leaves the hold for an
operator to lift.

A process may claim only after a comparison that began after its last new lease, new connection or
database error, since a restore shows itself as one of those. That comparison can stop at the first
charge that is recorded here: every older charge was claimed before that one was committed, so the
backup has its claim, and the reconciler checks such claims one by one. A fuller comparison, back to
where the last one ended, runs now and then to catch a clone.
"""

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import structlog
import trio

from actors.adoption import adopt
from actors.bell import Bell
from actors.leaseholder import Leaseholder
from actors.rules.refusals import Conflict
from gateway.cards import CardProvider, ChargePage, ChargeRequest, ListedCharge
from gateway.errors import Unanswered
from storage import holds, installation
from storage.database import Database, Unavailable
from storage.holds import Acquaintance

log = structlog.get_logger()

_ACTOR = "restore guard"
_FULL_COMPARISON_SECONDS = 60
_RETRY_SECONDS = 0.5
# A charge may be confirmed, or appear in the provider's list, a while after it was created.
_OVERLAP = timedelta(minutes=1)


@dataclass(frozen=True, slots=True)
class _Seen:
    recorded: bool
    strays: bool
    new_strays: bool


class RestoreGuard:
    def __init__(self, database: Database, leaseholder: Leaseholder, cards: CardProvider) -> None:
        self._database = database
        self._leaseholder = leaseholder
        self._cards = cards
        self._cleared: tuple[int, int] | None = None
        self._bell = Bell()

    def has_cleared(self) -> bool:
        """Whether the comparison is current. If it placed a hold, the database enforces that."""
        return self._cleared == self._exposure()

    def ask_to_clear(self) -> None:
        if not self.has_cleared():
            self._bell.ring()

    async def run(self, on_cleared: Callable[[], None]) -> None:
        full_at = trio.current_time() + _FULL_COMPARISON_SECONDS
        failing = False
        while True:
            await self._bell.wait(full_at - trio.current_time())
            if full := trio.current_time() >= full_at:
                full_at = trio.current_time() + _FULL_COMPARISON_SECONDS
            if not self._leaseholder.epochs or (self.has_cleared() and not full):
                continue
            exposure = self._exposure()
            try:
                await self._compare(full=full)
            except Exception as error:
                if not failing and not isinstance(error, Unavailable):
                    log.error(
                        "the restore guard cannot compare with the provider",
                        cause=str(error),
                        releases_wait=not self.has_cleared(),
                        exc_info=not isinstance(error, Unanswered),
                    )
                failing = True
                await trio.sleep(_RETRY_SECONDS)
            else:
                self._cleared, failing = exposure, False
                on_cleared()

    async def loose_charges(self, request: ChargeRequest, since: datetime) -> list[str] | None:
        """This attempt's open charges, newest first, or None if its customer has new strays."""
        loose, new_strays = [], False
        async for page in self._cards.list_charges(since, request.customer):
            new_strays |= (await self._examine(page)).new_strays
            loose += [
                charge.ref
                for charge in page.charges
                if charge.is_open and charge.request.payment_id == request.payment_id
                if charge.request.attempt == request.attempt
            ]
        return None if new_strays else loose

    async def lift_hold(self, operator: str, because: str) -> None:
        await self._compare(full=True)
        async with self._database.transaction(operator) as tx:
            if count := await holds.payable_strays(tx):
                raise Conflict(
                    None,
                    f"{count} payments that the provider has already paid are still open here. "
                    "The reconciler is withdrawing them: try again in a few minutes.",
                )
            if not await holds.lift(tx, because):
                raise Conflict(None, "There is no hold to lift.")
        log.warning("the hold was lifted", operator=operator)

    def _exposure(self) -> tuple[int, int]:
        return self._database.disruptions, self._leaseholder.acquisitions

    async def _compare(self, *, full: bool) -> None:
        async with self._database.session() as session:
            since = await holds.compared_through(session) - _OVERLAP
            full |= (await installation.status(session)).held
        newest = None
        async with aclosing(self._cards.list_charges(since)) as pages:
            async for page in pages:
                newest = newest or page.newest
                seen = await self._examine(page)
                full |= seen.strays
                if seen.recorded and not full:
                    return
        if newest:
            async with self._database.session() as session:
                await holds.mark_compared(session, newest)

    async def _examine(self, page: ChargePage) -> _Seen:
        keys = [
            (c.request.user_id, c.request.payment_id, c.request.attempt, c.ref)
            for c in page.charges
        ]
        async with self._database.session() as session:
            known = await holds.acquaintance(session, keys)
            strays = [charge for charge in page.charges if _is_stray(charge, known[charge.ref])]
            new = [charge for charge in strays if not known[charge.ref].known_stray]
            if new and await holds.place(session):
                log.critical("releases are held: the provider has payments that are not here")
        for charge in strays:
            await self._take_in(charge)
        return _Seen(any(k.recorded for k in known.values()), bool(strays), bool(new))

    async def _take_in(self, charge: ListedCharge) -> None:
        if charge.is_open:  # its confirm may still be on the way
            charge = replace(charge, status=(await self._cards.withdraw(charge.ref)).status)
        if charge.is_open:
            raise Unanswered("a stray charge is still open")
        async with self._database.transaction(_ACTOR) as tx:
            outcome = await adopt(tx, charge)
        payment = str(charge.request.payment_id)
        log.warning("stray charge", payment=payment, provider_ref=charge.ref, outcome=outcome)


def _is_stray(charge: ListedCharge, known: Acquaintance) -> bool:
    if charge.moved_money:
        return not known.recorded
    return not (known.recorded or known.claimed or known.known_stray)
