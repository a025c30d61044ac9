"""Moving a sandbox's clock. It works through the database, so it moves every process.

The clock stops for payments, for reminders and for the bank's news. A rail's own steps are caught
up in order when a payment waits for them, and at the end, which is what lets a quiet year pass in
seconds. Notices are delivered as they come, and waited for only at the end.
"""

from collections.abc import Collection
from datetime import datetime, timedelta

import trio

from actors import housekeeping
from actors.bank import events
from actors.engine import Engine
from actors.nacha import clerk
from actors.rules.refusals import Conflict, Invalid
from storage import installation, leases, methods, oversight, warehouse
from storage.database import Database
from timers.rails import Rail

# The clock runs on from where it was put, so "the same instant again" is already a little past.
_STILL_NOW = timedelta(minutes=1)
_LONGEST_WITHOUT_NEWS = timedelta(hours=12)
_STALL_SECONDS = 60
_FIRST_POLL_SECONDS = 0.003
_LONGEST_POLL_SECONDS = 0.1


async def jump_to(database: Database, engine: Engine, target: datetime) -> None:
    """Leap, as an outage would."""
    await _check_forward(database, target, "jump_to")
    await _move(database, engine, target)
    engine.hurry()
    engine.duties.hurry()


async def advance_to(database: Database, engine: Engine, target: datetime) -> None:
    """Stop at each instant at which something is due, until it is done."""
    await _check_forward(database, target, "advance_to")
    async with database.session() as session:
        news = [events.NAME] if await methods.any_bank_account(session) else []
    while True:
        outlook = await _until_done(database, engine, news)
        if engine.clerk:
            await _attend(database, engine, [clerk.SENDING], [clerk.READING])
            outlook = await _until_done(database, engine, news)
        stop = min(outlook.next_payment_at or target, target)
        stop = min(stop, await engine.clerk.next_at() or stop) if engine.clerk else stop
        for next_at in (engine.lookout.next_at, engine.courier.next_summary_at):
            stop = min(stop, await next_at() or stop)
        stop = min(stop, outlook.now + _LONGEST_WITHOUT_NEWS) if news else stop
        await _move(database, engine, stop)
        await engine.lookout.look()
        if stop == target:
            break
    await _until_done(database, engine, [*news, *Rail, housekeeping.NAME])
    # What has just been sent may be acknowledged by now, and a day may have been waiting for that.
    await _attend(database, engine, [clerk.SENDING] if engine.clerk else [], news, list(Rail))
    await engine.courier.until_idle()


async def _attend(database: Database, engine: Engine, *in_turn: Collection[str]) -> None:
    for duties in filter(None, in_turn):
        async with database.session() as session:
            await leases.hurry_duties(session, duties)
        await _until_done(database, engine, duties)


async def _until_done(
    database: Database, engine: Engine, duties: Collection[str]
) -> warehouse.Outlook:
    """Wait until nothing is due: no payment, none of these duties, no rail that is awaited."""
    seen, changed_at, pause = None, trio.current_time(), _FIRST_POLL_SECONDS
    while True:
        async with database.session() as session:
            outlook = await warehouse.outlook(session)
            paying = outlook.next_payment_at is not None and outlook.next_payment_at <= outlook.now
            attending = {*duties, *outlook.rails_awaited} & {*outlook.duties_due}
            if not (paying or attending):
                return outlook
            if pause == _LONGEST_POLL_SECONDS:
                progress = (
                    outlook.next_payment_at,
                    attending,
                    [(b.due, b.in_flight) for b in await oversight.backlog(session, outlook.now)],
                )
                if progress != seen:
                    seen, changed_at = progress, trio.current_time()
        if trio.current_time() - changed_at > _STALL_SECONDS:
            raise Conflict(
                "advance_to",
                f"The clock stopped at {outlook.now:%Y-%m-%dT%H:%M:%SZ}: work is due and is not "
                "being done. See the daemon's log, and check that the providers are up.",
            )
        if paying and not engine.users.in_hand:
            engine.hurry()
        engine.duties.hurry(attending)
        await trio.sleep(pause)
        # Asking the database about work that is going on in this process would only slow it.
        with trio.move_on_after(_LONGEST_POLL_SECONDS):
            await engine.duties.until_idle(attending)
            await engine.users.until_idle()
        pause = min(pause * 1.2, _LONGEST_POLL_SECONDS)


async def _check_forward(database: Database, target: datetime, field: str) -> None:
    async with database.session() as session:
        now = (await installation.status(session)).now
    if target < now - _STILL_NOW:
        raise Invalid(
            field, f"The clock only goes forward. Give an instant after {now:%Y-%m-%dT%H:%M:%SZ}."
        )


async def _move(database: Database, engine: Engine, instant: datetime) -> None:
    async with database.session() as session:
        await installation.move_clock(session, instant)
        engine.clock.observe((await installation.status(session)).now)
