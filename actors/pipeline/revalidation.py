"""Whether an attempt that was claimed a while ago may still be sent, on today's facts."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from actors.commands.reference_data import ReferenceCache, ReferenceData
from actors.rules.money_back import sending as money_back
from actors.rules.release import blocking_reason, schedule_blocking_reason
from storage.crypto.vault import Vault
from storage.model.methods import PaymentMethod
from storage.model.payments import IN_FLIGHT, Attempt, Payment, State
from storage.model.reasons import Reason
from storage.postgres.database import Connection
from storage.tables.installation import installation
from storage.tables.payments import in_flight, originals, payments, schedules, warehouse
from storage.tables.payments.in_flight import HoldStatus
from storage.tables.payments.warehouse import DuePayment
from storage.tables.users import methods, sanctions


@dataclass(frozen=True, slots=True)
class UnfinishedAttempt:
    """An attempt that has no result yet, with all that decides whether it may still be sent."""

    payment: Payment
    attempt: Attempt
    method: PaymentMethod | None
    hold: HoldStatus
    blocking_reason: Reason | None
    sealed_profile: bytes | None  # its user's


async def read_unfinished(
    conn: Connection, reference_cache: ReferenceCache, vault: Vault, due: DuePayment
) -> UnfinishedAttempt | None:
    """Read a payment's latest attempt and revalidate it. None means that it has finished."""
    payment = await payments.get(conn, due.user_id, due.id)
    if payment is None or payment.state not in IN_FLIGHT:
        return None
    attempts = await payments.attempts(conn, payment.user_id, [payment.id])
    attempt = next(each for each in attempts if each.number == payment.attempt_count)
    hold, stamp = (
        await in_flight.hold_status(conn),
        (await installation.status(conn)).reference_stamp,
    )
    (found,) = await revalidate(
        conn, await reference_cache.at(conn, stamp), vault, [payment], hold.now
    )
    return UnfinishedAttempt(
        payment, attempt, found.method, hold, found.blocking_reason, found.sealed_profile
    )


@dataclass(frozen=True, slots=True)
class Revalidated:
    """A claimed payment, with its method as it now is and what would now stop it."""

    payment: Payment
    method: PaymentMethod | None
    blocking_reason: Reason | None
    sealed_profile: bytes | None


async def revalidate(
    conn: Connection,
    reference_data: ReferenceData,
    vault: Vault,
    claimed: Collection[Payment],
    now: datetime,
) -> list[Revalidated]:
    """Find what would stop each of these payments, if it were being claimed now."""
    saved = await methods.several(conn, {(p.user_id, p.payment_method_id) for p in claimed})
    known = await warehouse.standings(conn, claimed)
    unsent = (payment for payment in claimed if payment.state is State.RELEASED)
    keys = {(payment.user_id, payment.schedule_id) for payment in unsent if payment.schedule_id}
    their_schedules = await schedules.several(conn, keys)
    matches = [
        match
        for p in claimed
        for match in reference_data.matches(
            vault, p, saved.get(p.payment_method_id), known[p.id].sealed_profile
        )
    ]
    listed = {match.payment_id for match in await sanctions.uncleared(conn, matches)}
    behind, timetable, found = await originals.behind(conn, claimed), reference_data.timetable, []
    for payment in claimed:
        method = saved.get(payment.payment_method_id)
        reason = (
            money_back.blocking_reason(
                payment, behind.get(payment.original_payment_id), timetable, now
            )
            or blocking_reason(payment, known[payment.id], method, now)
            or schedule_blocking_reason(payment, their_schedules.get(payment.schedule_id), now)
            or (Reason.REVIEW if payment.id in listed else None)
        )
        found.append(Revalidated(payment, method, reason, known[payment.id].sealed_profile))
    return found
