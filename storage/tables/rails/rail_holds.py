"""The holds on rails: operators', and those for trouble with an account at a provider."""

from collections.abc import Collection
from datetime import datetime

from storage.model.operator.rails import RailHold
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_rows
from timers.rails import Rail

_SQL = queries.load(__name__)


async def in_force(conn: Connection) -> list[RailHold]:
    return from_rows(RailHold, await conn.rows(_SQL["rail_holds"]))


async def place(tx: Transaction, rails: Collection[Rail], reason: str) -> None:
    """Add a hold to each rail, unless the same person has one there for the same reason.

    It waits for the claims in progress, so none is committed after it.
    """
    await tx.value(_SQL["hold_rails"], list(rails), reason)
    await tx.value(_SQL["await_claims"])


async def place_once(tx: Transaction, rails: Collection[Rail], reason: str) -> bool:
    """Add a hold to each rail that has none of this actor's, and return whether any was added."""
    return bool(await tx.rows(_SQL["hold_once"], list(rails), reason))


async def times_lifted(conn: Connection, hold: RailHold, since: datetime) -> int:
    """Count the earlier holds by the same actor on the same rail, that were lifted since then."""
    return int(await conn.value(_SQL["times_lifted"], hold.rail, hold.placed_by, since))


async def lock(tx: Transaction, rails: Collection[Rail]) -> list[RailHold]:
    return from_rows(RailHold, await tx.rows(_SQL["lock_rail_holds"], list(rails)))


async def lift(tx: Transaction, lifted: Collection[RailHold], left: Collection[RailHold]) -> None:
    """Lift some holds, and note on the others that this operator left them."""
    await tx.value(_SQL["lift_holds"], [hold.id for hold in lifted])
    await tx.value(_SQL["leave_holds"], [hold.id for hold in left])
