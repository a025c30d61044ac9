"""Trouble with the operator's own account at a provider, which is no payer's failure.

A revoked key or a disabled account holds the provider's rails. A short balance holds only the
credits that do not fit. Either pages with the provider's own words, and the payments that met it go
back to the warehouse. The job here keeps asking the provider, and lets them go once it is put
right.
"""

from datetime import datetime, timedelta

import structlog

from actors.pipeline.processor import Dependencies, Processor
from actors.pipeline.settle import OWN_ACCOUNTS_JOB
from actors.rules.notices import notices_for
from actors.rules.timing.dating import rewarehoused
from actors.runtime.bad_rows import Keys, skipping_bad_rows
from gateway.errors import OutcomeUnknown, Refused
from storage.model.operator.rails import RailHold
from storage.model.payments import Payment
from storage.model.reasons import Reason
from storage.model.writes import Writes
from storage.tables.installation import installation, jobs
from storage.tables.installation.jobs import Job
from storage.tables.payments import warehouse
from storage.tables.payments.writes import flush
from storage.tables.rails import rail_holds, short_balances

log = structlog.get_logger()

NAME = OWN_ACCOUNTS_JOB

_WHILE_IN_TROUBLE = timedelta(minutes=1)
_OTHERWISE = timedelta(days=1)  # new trouble hurries the job
_LIFTS_COUNT_FOR = timedelta(hours=6)
_PAGE = 500


async def hold_rails(processor: Processor, words: str) -> None:
    """Hold the rails of a provider that has turned the operator's key or account away."""
    async with processor.deps.database.transaction(_actor(processor)) as tx:
        if await rail_holds.place_once(tx, processor.new_rails, words):
            await jobs.hurry(tx, [NAME])
            log.critical("a provider refuses our account", provider=processor.name, said=words)


async def report_short(processor: Processor, available_cents: int, words: str) -> None:
    """Have later claims hold back each credit that is for more than the account has."""
    async with processor.deps.database.transaction(_actor(processor)) as tx:
        await short_balances.report(tx, processor.name, available_cents, words)
        await jobs.hurry(tx, [NAME])


class OwnAccountJob:
    """Lifts each provider's hold, and wakes the credits that wait for it, as soon as it can."""

    def __init__(self, deps: Dependencies) -> None:
        self._deps = deps

    async def run_once(self, _job: Job) -> datetime:
        async with self._deps.database.connection() as conn:
            now = (await installation.status(conn)).now
            holds, short = (
                await rail_holds.in_force(conn),
                await short_balances.available_cents(conn),
            )
            awaited = await short_balances.waiting_rails(conn)
        in_trouble = bool(awaited or short)
        for processor in self._deps.processors:
            its_holds = [hold for hold in holds if hold.placed_by == _actor(processor)]
            in_trouble |= bool(its_holds)
            try:
                if its_holds:
                    await self._lift_if_put_right(processor, its_holds, now)
                if processor.name in short or awaited.intersection(processor.new_rails):
                    await self._wake_what_fits(processor)
            except (OutcomeUnknown, Refused) as error:
                log.warning(
                    "an account is not yet right", provider=processor.name, cause=str(error)
                )
        return now + (_WHILE_IN_TROUBLE if in_trouble else _OTHERWISE)

    async def _lift_if_put_right(
        self, processor: Processor, holds: list[RailHold], now: datetime
    ) -> None:
        """Each hold that comes back after the check has passed lasts twice as long as the last."""
        async with self._deps.database.connection() as conn:
            lifts = await rail_holds.times_lifted(conn, holds[0], now - _LIFTS_COUNT_FOR)
        if now < holds[0].placed_at + _WHILE_IN_TROUBLE * (2 ** min(lifts, 6) - 1):
            return
        await processor.check_account()
        async with self._deps.database.transaction(_actor(processor)) as tx:
            await rail_holds.lift(tx, holds, left=[])
        log.warning("a provider takes our account again", provider=processor.name)

    async def _wake_what_fits(self, processor: Processor) -> None:
        database, rails = self._deps.database, processor.new_rails
        left_cents = await processor.available_cents()
        async with database.connection() as conn:
            await short_balances.set_available(conn, processor.name, left_cents)
        while True:
            async with database.connection() as conn:
                page = await short_balances.waiting(conn, rails, left_cents, _PAGE)
            if not (woken_cents := await self._wake(page, left_cents)):
                break
            left_cents -= woken_cents
        async with database.connection() as conn:
            await short_balances.end_unless_awaited(conn, processor.name, rails)

    async def _wake(self, page: list[Payment], most_cents: int) -> int:
        """Put back in line as many of these credits as fit, and return what they come to."""
        by_key, woken_cents = {(payment.user_id, payment.id): payment for payment in page}, 0

        async def wake(keys: Keys) -> None:
            nonlocal woken_cents
            async with self._deps.database.transaction(NAME) as tx:
                timetable, writes = (await self._deps.reference_cache.of(tx)).timetable, Writes()
                locked, _ = await warehouse.lock_unchanged(tx, [by_key[key] for key in keys])
                cents = woken_cents
                for was in (locked[id] for _, id in keys if id in locked):
                    if was.release_at > tx.now and cents + was.amount_cents <= most_cents:
                        payment = rewarehoused(was, timetable, tx.now, Reason.SHORT_BALANCE)
                        writes.payments[was.id] = payment
                        writes.notices += notices_for(payment, was)
                        cents += was.amount_cents
                await flush(tx, writes)
            woken_cents = cents

        await skipping_bad_rows(wake, list(by_key), NAME)
        return woken_cents


def _actor(processor: Processor) -> str:
    return f"provider:{processor.name}"
