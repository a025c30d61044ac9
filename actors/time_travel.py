"""Moving a sandbox's clock. It works through the database, so it moves every process."""

from datetime import datetime, timedelta

import trio

from actors.engine import Engine
from actors.rules.refusals import Conflict, Invalid
from storage import installation, oversight, warehouse
from storage.database import Database

# The clock runs on from where it was put, so "the same instant again" is already a little past.
_STILL_NOW = timedelta(minutes=1)
_STALL_SECONDS = 60
_FIRST_POLL_SECONDS = 0.005
_LONGEST_POLL_SECONDS = 0.1


async def jump_to(database: Database, engine: Engine, target: datetime) -> None:
    """Leap, as an outage would."""
    await _check_forward(database, target, "jump_to")
    await _move(database, engine, target)


async def advance_to(database: Database, engine: Engine, target: datetime) -> None:
    """Stop at each instant at which something is due, until it is done."""
    await _check_forward(database, target, "advance_to")
    while True:
        next_work = await _until_done(database, engine)
        if next_work is None or next_work > target:
            break
        await _move(database, engine, next_work)
    await _move(database, engine, target)


async def _until_done(database: Database, engine: Engine) -> datetime | None:
    """Wait until nothing is due, and return when something next will be."""
    seen, changed_at, pause = None, trio.current_time(), _FIRST_POLL_SECONDS
    while True:
        async with database.session() as session:
            now = (await installation.status(session)).now
            next_work = await warehouse.next_work(session)
            if next_work is None or next_work > now:
                return next_work
            progress = (next_work, await oversight.backlog(session, now))
        if progress != seen:
            seen, changed_at = progress, trio.current_time()
        elif trio.current_time() - changed_at > _STALL_SECONDS:
            raise Conflict(
                "advance_to",
                f"The clock stopped at {now:%Y-%m-%dT%H:%M:%SZ}: work is due and is not being "
                "done. See the daemon's log, and check that the provider is up.",
            )
        if not engine.users.in_hand:
            engine.hurry()
        await trio.sleep(pause)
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
    engine.hurry()
