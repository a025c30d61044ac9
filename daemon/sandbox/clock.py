"""Moving a sandbox's clock. It works through the database, so it moves every process.

The clock stops for payments, for reminders and for the banks' updates. A rail's own steps are
caught up in order when a payment waits for them, and at the end, which is what lets a quiet year
pass in seconds. Notices are delivered as they come, and waited for only at the end.
"""

from collections.abc import Collection
from datetime import datetime, timedelta

import trio

from actors.engine import Engine
from actors.operations import housekeeping
from actors.pipeline.apis import own_account
from actors.pipeline.banks import update_job
from actors.rules.refusals import Conflict, Invalid
from storage.postgres.database import Database
from storage.tables.installation import installation, jobs
from storage.tables.operations import monitoring
from storage.tables.payments import warehouse
from storage.tables.users import methods
from timers.rails import Rail

# The clock runs on from where it was put, so "the same instant again" is already a little past.
_STILL_NOW = timedelta(minutes=1)
_LONGEST_WITHOUT_UPDATES = timedelta(hours=12)
_STALL_SECONDS = 60
_FIRST_POLL_SECONDS = 0.003
_LONGEST_POLL_SECONDS = 0.1


async def jump_to(database: Database, engine: Engine, target: datetime) -> None:
    """Move the clock in one leap and do nothing on the way, as in an outage."""
    await _check_forward(database, target, "jump_to")
    await _move(database, engine, target)
    engine.hurry()
    engine.jobs.hurry()


async def advance_to(database: Database, engine: Engine, target: datetime) -> None:
    """Move the clock, stopping at each instant at which something is due until that is done."""
    await _check_forward(database, target, "advance_to")
    async with database.connection() as conn:
        bank_jobs = [update_job.NAME] if await methods.any_bank_account(conn) else []
    provider_jobs, has_paid = engine.provider_jobs(), True
    sends_files = any(processor.sends_files for processor in engine.deps.processors)
    with_payments = [*bank_jobs, own_account.NAME]
    # These come first, since a dispute can stop a payment, and an account that is right send one.
    await _run_jobs(database, engine, [*provider_jobs, own_account.NAME])
    while True:
        await _until_done(database, engine, with_payments)
        if has_paid or sends_files:
            await _run_jobs(database, engine, provider_jobs, [update_job.NAME] * sends_files)
            await _until_done(database, engine, with_payments)
        _, originators_at = await engine.originators.look()
        async with database.connection() as conn:  # since that may have woken payments
            pending = await warehouse.pending_work(conn)
        work_at = [
            pending.next_payment_at,
            *[await p.next_job_at() for p in engine.deps.processors],
        ]
        others_at = (await engine.reminders.next_at(), await engine.delivery.next_summary_at())
        stop = min(filter(None, (target, *work_at, *others_at, originators_at)))
        stop = min(stop, pending.now + _LONGEST_WITHOUT_UPDATES) if bank_jobs else stop
        has_paid = stop in work_at
        await _move(database, engine, stop)
        await engine.reminders.look()
        if stop == target:
            break
    await _until_done(database, engine, [*with_payments, *Rail, housekeeping.NAME])
    # What has just been sent may be acknowledged by now, and a day may have been waiting for that.
    await _run_jobs(database, engine, provider_jobs, bank_jobs, list(Rail))
    await _finish_what_that_began(database, engine)
    await engine.feed.catch_up()
    await engine.delivery.until_idle()


async def _finish_what_that_began(database: Database, engine: Engine) -> None:
    """A settlement can make room for a held payment, or leave money for a provider to move."""
    while True:
        await engine.originators.look()
        now = (await _until_done(database, engine, ())).now
        due = [
            p
            for p in engine.deps.processors
            if p.core and (at := await p.next_job_at()) and at <= now
        ]
        if not due:
            return
        await _run_jobs(database, engine, *(p.jobs() for p in due))


async def _run_jobs(database: Database, engine: Engine, *in_turn: Collection[str]) -> None:
    for names in filter(None, in_turn):
        async with database.connection() as conn:
            await jobs.hurry(conn, names)
        await _until_done(database, engine, names)


async def _until_done(
    database: Database, engine: Engine, names: Collection[str]
) -> warehouse.PendingWork:
    """Wait until nothing is due: no payment, none of the named jobs, no rail that is awaited."""
    seen, changed_at, pause = None, trio.current_time(), _FIRST_POLL_SECONDS
    while True:
        async with database.connection() as conn:
            pending = await warehouse.pending_work(conn)
            paying = pending.next_payment_at <= pending.now
            awaited = {*names, *pending.rails_awaited} & {*pending.jobs_due}
            if not (paying or awaited):
                return pending
            if pause == _LONGEST_POLL_SECONDS:
                progress = (
                    paying and pending.next_payment_at,
                    awaited,
                    [(b.due, b.in_flight) for b in await monitoring.backlog(conn, pending.now)],
                )
                if progress != seen:
                    seen, changed_at = progress, trio.current_time()
        if trio.current_time() - changed_at > _STALL_SECONDS:
            raise Conflict(
                "advance_to",
                f"The clock stopped at {pending.now:%Y-%m-%dT%H:%M:%SZ}: work is due and is not "
                "being done. See the daemon's log, and check that the providers are up.",
            )
        if paying and not engine.users.queued_ids:
            engine.hurry()
        engine.jobs.hurry(awaited)
        await trio.sleep(pause)
        # Asking the database about work that is going on in this process would only slow it.
        with trio.move_on_after(_LONGEST_POLL_SECONDS):
            await engine.jobs.until_idle(awaited)
            await engine.users.until_idle()
        pause = min(pause * 1.2, _LONGEST_POLL_SECONDS)


async def _check_forward(database: Database, target: datetime, field: str) -> None:
    async with database.connection() as conn:
        now = (await installation.status(conn)).now
    if target < now - _STILL_NOW:
        raise Invalid(
            field, f"The clock only goes forward. Give an instant after {now:%Y-%m-%dT%H:%M:%SZ}."
        )


async def _move(database: Database, engine: Engine, instant: datetime) -> None:
    async with database.connection() as conn:
        await installation.move_clock(conn, instant)
        engine.deps.clock.observe((await installation.status(conn)).now)
