"""The restore guard: a database that is behind its providers must not release anything.

Duly commits a claim before any provider hears of it. So a payment of this installation's that a
provider has and this database did not send, called a stray, proves that the database is a restored
backup or has a running copy. The guard then holds all releases, has each stray adopted, and leaves
the hold for an operator to lift. A restore that left no stray is noticed by `StampCheck`.

A process may send only after a comparison that began after its last new lease, new connection or
database error (see `RestoreClearance`). That comparison can stop at the first payment that is
recorded here: every older one was claimed before that one was committed, so the backup has its
claim, and recovery checks such claims one by one. A full comparison, back to where the last one
ended, runs every minute to catch a running copy. The processes take turns to read each list for
that, since providers ration reads.

The core is compared apart, under its own clearance, so that only its payments wait for it.
"""

from collections.abc import Callable
from contextlib import aclosing
from datetime import timedelta
from zoneinfo import ZoneInfoNotFoundError

import structlog
import trio

from actors.pipeline.apis import own_account
from actors.pipeline.listing import ScannedList
from actors.pipeline.processor import Dependencies, Processor
from actors.pipeline.strays import adopt_strays
from actors.recovery.stamp_check import StampCheck
from actors.rules.refusals import Conflict
from actors.runtime.leaseholder import Leaseholder
from actors.runtime.restore_clearance import RestoreClearance
from gateway.errors import AccountTrouble, OutcomeUnknown
from storage.errors import DamagedRow, Unavailable
from storage.file_record import RecordError
from storage.tables.installation import installation, rate_limits, restore_holds, stamps

log = structlog.get_logger()

FULL_COMPARISON_SECONDS = 60
_RETRY_SECONDS = 0.5
# A payment may be confirmed, or appear in its provider's list, a while after it was created.
_OVERLAP = timedelta(minutes=1)


class RestoreGuard:
    """Compares the database with its stamp and its providers, and clears this process to send."""

    def __init__(self, deps: Dependencies, leaseholder: Leaseholder) -> None:
        self._deps = deps
        self._leaseholder = leaseholder
        self._stamp_check = StampCheck(deps.database, deps.actor)
        self._asking: dict[RestoreClearance, str] = {}  # the rail that each last turned to

    async def run(self, on_cleared: Callable[[], None]) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._stamp_check.run)
            for clearance in {self._deps.clearance, *(p.clearance for p in self._deps.processors)}:
                nursery.start_soon(self._keep_comparing, clearance, on_cleared)

    async def lift_hold(self, operator: str, because: str) -> None:
        """Lift the restore hold, unless a payment that a provider has made could still go again."""
        try:
            await self.compare(full=True)
        except (DamagedRow, ZoneInfoNotFoundError) as error:
            raise Conflict(
                None,
                f"A payment that a provider has made cannot be adopted: {error.args[0]}. It could "
                "be paid again, so the hold stays, and the alert `bad_rows` names it. Correct what "
                "is stored, and try again.",
            ) from None
        async with self._deps.database.transaction(operator) as tx:
            if count := await restore_holds.payable_strays(tx):
                raise Conflict(
                    None,
                    f"{count} payments that the provider has already paid are still open here. "
                    "Duly is withdrawing them. Try again in a few minutes.",
                )
            await stamps.renew(tx)
            if not await restore_holds.lift(tx, because):
                raise Conflict(None, "There is no hold to lift.")
        log.warning("the hold was lifted", operator=operator)

    async def compare(
        self, *, full: bool, is_routine: bool = False, only: RestoreClearance | None = None
    ) -> None:
        """Compare once with every provider. A stray places the restore hold, and is adopted.

        A routine comparison leaves out each list that any process has read lately.
        """
        await self._stamp_check.until_decided()
        for processor in (p for p in self._deps.processors if only in (None, p.clearance)):
            self._asking[processor.clearance] = processor.rails[0]
            await processor.compare_own_record()
            for scanned in processor.scanned_lists():
                self._asking[processor.clearance] = scanned.rail
                if is_routine and not await self._has_its_turn(processor, scanned):
                    continue
                try:
                    await self._scan(processor, scanned, full)
                except AccountTrouble as trouble:
                    await own_account.hold_rails(processor, str(trouble))
                    raise

    async def _keep_comparing(
        self, clearance: RestoreClearance, on_cleared: Callable[[], None]
    ) -> None:
        full_at = trio.current_time() + FULL_COMPARISON_SECONDS
        failing_with: type[Exception] | None = None
        while True:
            await clearance.wanted.wait(full_at - trio.current_time())
            if full := trio.current_time() >= full_at:
                full_at = trio.current_time() + FULL_COMPARISON_SECONDS
            idle = not (self._leaseholder.epochs or self._leaseholder.job_epochs)
            if (idle and full) or (clearance.has_cleared() and not full):
                continue
            exposure = clearance.exposure()
            try:
                await self.compare(full=full, is_routine=clearance.has_cleared(), only=clearance)
            except Exception as error:
                if type(error) is not failing_with and not isinstance(error, Unavailable):
                    log.error(
                        "the restore guard cannot compare with the provider",
                        rail=self._asking.get(clearance),
                        cause=str(error),
                        releases_wait=not clearance.has_cleared(),
                        exc_info=not isinstance(error, OutcomeUnknown | RecordError),
                    )
                failing_with = type(error)
                clearance.failing_on = self._asking.get(clearance, "")
                await trio.sleep(_RETRY_SECONDS)
            else:
                failing_with = None
                clearance.grant(exposure)
                on_cleared()

    async def _has_its_turn(self, processor: Processor, scanned: ScannedList) -> bool:
        # A little under the whole time, or a lone process would find every other turn too soon.
        rest = timedelta(seconds=FULL_COMPARISON_SECONDS * (scanned.comparisons_apart - 0.1))
        async with self._deps.database.connection() as conn:
            return await rate_limits.take_if_rested(conn, f"{processor.name}:{scanned.name}", rest)

    async def _scan(self, processor: Processor, scanned: ScannedList, full: bool) -> None:
        """Search one list for strays. Unless `full`, stop at a page with a known payment."""
        database, watermark, newest = self._deps.database, f"{processor.name}:{scanned.name}", None
        async with database.connection() as conn:
            since = await installation.watermark(conn, watermark) - _OVERLAP
            full |= (await installation.status(conn)).held
        async with aclosing(scanned.pages_since(since)) as pages:
            async for page in pages:
                found = await adopt_strays(processor, page)
                newest = newest or page.newest
                full |= found.has_strays
                if found.has_recorded and not full:
                    return
        async with database.connection() as conn:
            # Not under a hold, so that each comparison until it is lifted covers the whole gap.
            if newest and not (await installation.status(conn)).held:
                await installation.set_watermark(conn, watermark, newest)
