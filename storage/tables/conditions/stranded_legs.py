"""First legs that have settled, and whose second legs were cancelled or never made.

The schema itself reports a credit that is cancelled, so that no way of cancelling one is missed.
"""

from collections.abc import Collection
from datetime import date
from uuid import UUID

from storage.model.conditions import OnSettlement
from storage.model.payments import Payment
from storage.model.schedules import Schedule
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_row, from_rows

_SQL = queries.load(__name__)


async def lapsed_followers(conn: Connection, firsts: Collection[Payment]) -> dict[UUID, Schedule]:
    """Find, by each payment's id, a schedule that was to pass it on and no longer follows it."""
    keys = [(first.user_id, first.id, first.schedule_id) for first in firsts]
    rows = await conn.rows(_SQL["lapsed_followers"], *zip(*keys, strict=True)) if keys else []
    return {row["first_id"]: from_row(Schedule, row) for row in rows}


async def report(tx: Transaction, first: Payment, cause: str) -> None:
    """Add a break for this first leg, unless it has one that is open."""
    await tx.value(_SQL["report"], first.user_id, first.id, cause)


async def resolve(tx: Transaction, firsts: Collection[Payment], resolution: str) -> None:
    if keys := [(first.user_id, first.id) for first in firsts]:
        await tx.value(_SQL["resolve"], *zip(*keys, strict=True), resolution)


async def lock_owed(tx: Transaction, follower: Schedule, since: date, limit: int) -> list[Payment]:
    """Lock the first legs that this new schedule watches, and that nobody has passed on."""
    trigger = follower.trigger
    assert isinstance(trigger, OnSettlement)
    watched = (follower.user_id, trigger.schedule_id or trigger.payment_id, follower.direction)
    return from_rows(Payment, await tx.rows(_SQL["lock_owed"], *watched, since, limit))


async def move(tx: Transaction, leg: Payment, schedule_id: UUID) -> None:
    """Bring a leg that was cancelled with its schedule back to the warehouse, on another."""
    await tx.value(_SQL["move"], leg.user_id, leg.id, schedule_id)
