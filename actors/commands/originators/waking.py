"""Putting back in line the payments that waited for approval, or for room in an exposure limit."""

from collections.abc import Collection, Mapping
from datetime import datetime
from functools import partial
from uuid import UUID

from actors.commands.locks import change_unlocked
from actors.rules.originators.exposure import Exposure, debits_exposed_from, is_counted
from actors.rules.timing import dating
from storage.model.payments import Payment, UserStanding
from storage.model.reasons import Reason
from storage.postgres.database import Connection, Transaction
from storage.tables.originators import originators
from storage.tables.payments import warehouse
from timers.timetable import Timetable


async def exposure_of(
    conn: Connection,
    timetable: Timetable,
    payments: Collection[Payment],
    standings: Mapping[UUID, UserStanding],
    now: datetime,
) -> Exposure:
    """Read the exposure of those of these payments' users who have a limit."""
    limits = {
        payment.user_id: cents
        for payment in filter(is_counted, payments)
        if (cents := standings[payment.id].exposure_limit_cents) is not None
    }
    if not limits:
        return Exposure()
    return Exposure(
        limits, await originators.exposure(conn, limits, debits_exposed_from(timetable, now))
    )


async def wake_held(tx: Transaction, timetable: Timetable, user_id: str) -> None:
    """Wake a user's payments whose wait is over. Their claims decide on them again."""
    held = await originators.held(tx, user_id)
    standings = await warehouse.standings(tx, held)
    exposure = await exposure_of(tx, timetable, held, standings, tx.now)
    for one in held:
        if one.reason is Reason.AWAITING_APPROVAL:
            is_free = not standings[one.id].awaits_approval
        elif is_free := exposure.fits(one):
            exposure.take(one)
        if is_free:
            async for page in originators.held_with(tx, one):
                await change_unlocked(
                    tx, timetable, page, partial(dating.in_line, timetable=timetable)
                )
