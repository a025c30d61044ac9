"""Making, amending, cancelling and retrying one payment. The caller has locked the user."""

from dataclasses import dataclass, replace
from datetime import date, datetime, time
from uuid import UUID

from actors.instructions import schedules
from actors.instructions.locks import LockedPayment, lock_payment
from actors.rules import edits, intake
from actors.rules.agenda import cancelled
from actors.rules.refusals import Conflict, Invalid, Missing
from actors.rules.release import rewarehoused, with_amended
from storage import identity, methods, payments
from storage.changes import Changes
from storage.database import Transaction
from storage.records import (
    IN_FLIGHT,
    WAITING,
    Direction,
    Payment,
    Reason,
    ScheduleStatus,
    State,
    User,
)
from timers.local import DEFAULT_TIME, LocalTime, local_date
from timers.rails import Rail, dates_for

# The card networks allow fewer than ten tries in a day.
MAX_ATTEMPTS = 8


@dataclass(frozen=True, slots=True)
class Order:
    """A single payment, as its user states it."""

    payment_method_id: UUID
    amount_cents: int
    merchant: str
    reference: str | None = None
    value_date: date | None = None
    release_after: datetime | None = None
    time_of_day: time | None = None
    time_zone: str | None = None
    rail: Rail = Rail.CARD
    direction: Direction = Direction.DEBIT
    priority: int = intake.DEFAULT_PRIORITY


@dataclass(frozen=True, slots=True)
class Amendment:
    amount_cents: int | None = None
    value_date: date | None = None
    payment_method_id: UUID | None = None


def no_such_payment() -> Missing:
    return Missing("id", "This user has no such payment. Use an id from GET /v1/payments.")


async def make(tx: Transaction, user: User, order: Order, idempotency_key: str) -> Payment:
    """The key names the payment for good, long after the reply to its first use is pruned."""
    payment_id = identity.single_payment(user.id, idempotency_key)
    digest = identity.request_digest(order)
    if existing := await payments.get(tx, user.id, payment_id):
        if existing.request_digest not in (digest, None):  # an adopted payment has none
            raise Invalid("Idempotency-Key", "This key made a different payment. Use a new key.")
        return existing

    at = LocalTime(order.time_of_day or DEFAULT_TIME, order.time_zone or user.time_zone)
    today = local_date(tx.now, at.zone)
    intake.check_user(user)
    intake.check_amount(order.amount_cents, order.direction)
    intake.check_method(await methods.get(tx, user.id, order.payment_method_id), today)
    not_before = max(tx.now, order.release_after or tx.now)
    if order.value_date is None and order.time_of_day is not None:
        raise Invalid("time", "`time` needs a `value_date`. For an instant, use `release_after`.")
    due_date = order.value_date or local_date(not_before, at.zone)
    intake.check_not_past(due_date, today, "value_date")
    dates = dates_for(due_date, at, not_before)
    payment = Payment(
        user_id=user.id,
        id=payment_id,
        schedule_id=None,
        payment_method_id=order.payment_method_id,
        merchant=order.merchant,
        reference=order.reference,
        amount_cents=order.amount_cents,
        rail=order.rail,
        direction=order.direction,
        priority=order.priority,
        due_date=due_date,
        value_date=dates.value_date,
        release_at=dates.release_at if order.value_date else not_before,
        release_after=order.release_after,
        captured_at=tx.now,
        captured_zone=at.zone,
        request_digest=digest,
    )
    await Changes(new_payments={payment.id: payment}).write(tx)
    return payment


async def amend(tx: Transaction, user: User, payment_id: UUID, amendment: Amendment) -> Payment:
    locked = await lock_payment(tx, user.id, payment_id)
    if locked.payment is None and _planned_date(locked, payment_id):
        raise Conflict(
            None, "Only a schedule's next payment can be amended. Edit the schedule, or skip this."
        )
    payment = _waiting(locked.payment)
    today = local_date(tx.now, payment.captured_zone)
    if amendment.amount_cents is not None and amendment.amount_cents != payment.amount_cents:
        payment = _with_amount(payment, amendment.amount_cents)
    if amendment.payment_method_id not in (None, payment.payment_method_id):
        payment = await _with_method(tx, payment, amendment.payment_method_id)
    if amendment.value_date and amendment.value_date != payment.value_date:
        intake.check_not_past(amendment.value_date, today, "value_date")
        own = LocalTime.of(payment.release_at, payment.captured_zone)
        at = locked.agenda.schedule.at if locked.agenda else own
        dates = dates_for(amendment.value_date, at, max(tx.now, payment.release_after or tx.now))
        if dates.value_date != amendment.value_date:
            raise Invalid(
                "value_date",
                f"That is before its `release_after`. Give {dates.value_date} or later.",
            )
        amended = with_amended(payment, "value_date")
        payment = replace(
            payment, value_date=dates.value_date, release_at=dates.release_at, amended=amended
        )
        if locked.agenda:
            payment = edits.marked_if_paused(payment, locked.agenda.schedule)
    return await locked.become(tx, payment)


async def cancel(tx: Transaction, user: User, payment_id: UUID) -> Payment:
    locked = await lock_payment(tx, user.id, payment_id)
    if locked.payment is None and locked.agenda and (due := _planned_date(locked, payment_id)):
        return (await schedules.skip(tx, user, locked.agenda.schedule.id, due)).payments[due]
    if locked.payment and locked.payment.state is State.CANCELLED:
        return locked.payment
    return await locked.become(tx, cancelled(_waiting(locked.payment), Reason.CANCELLED))


async def retry(tx: Transaction, user: User, payment_id: UUID, method_id: UUID | None) -> Payment:
    locked = await lock_payment(tx, user.id, payment_id)
    if (payment := locked.payment) is None:
        raise no_such_payment()
    if payment.state in IN_FLIGHT:
        raise Conflict(
            None, "The provider has not yet said what became of the last attempt. Wait for that."
        )
    if payment.state is not State.FAILED:
        raise Conflict(None, f"This payment is {payment.state}. Only a failed one can be retried.")
    if payment.attempt_count >= MAX_ATTEMPTS:
        raise Conflict(None, f"This payment has been tried {MAX_ATTEMPTS} times. Make a new one.")
    schedule = locked.agenda.schedule if locked.agenda else None
    today = local_date(tx.now, payment.captured_zone)
    if schedule and (schedule.status is ScheduleStatus.CLOSED or schedule.is_paused_on(today)):
        raise Conflict(None, "Its schedule is closed or paused. Make a single payment instead.")
    intake.check_user(user)
    if schedule and "payment_method_id" not in payment.amended:
        method_id = method_id or schedule.payment_method_id
    payment = await _with_method(tx, payment, method_id or payment.payment_method_id)
    return await locked.become(tx, rewarehoused(payment, tx.now, Reason.RETRY))


async def unpark(tx: Transaction, user: User, payment_id: UUID) -> Payment:
    """An operator's release. The claim judges it again, so a cause that remains parks it again."""
    locked = await lock_payment(tx, user.id, payment_id)
    if locked.payment is None or locked.payment.state is not State.PARKED:
        raise Conflict(None, "This payment is no longer parked. Look at its history.")
    release_at = max(tx.now, locked.payment.release_at)
    return await locked.become(tx, rewarehoused(locked.payment, release_at, Reason.OPERATOR))


def _waiting(payment: Payment | None) -> Payment:
    if payment is None:
        raise no_such_payment()
    if payment.state not in WAITING:
        raise Conflict(
            None, f"This payment is {payment.state}. Only one that is still waiting can be changed."
        )
    return payment


def _planned_date(locked: LockedPayment, payment_id: UUID) -> date | None:
    """The due date, if this is the id of a payment that is planned but has no row yet."""
    occurrence = identity.occurrence_of(payment_id)
    if occurrence is None or locked.agenda is None:
        return None
    return occurrence[1] if locked.agenda.projected_on(occurrence[1]) else None


def _with_amount(payment: Payment, amount_cents: int) -> Payment:
    if payment.attempt_count:
        raise Conflict("amount_cents", "It was tried for its amount. Cancel it and make another.")
    intake.check_amount(amount_cents, payment.direction)
    return replace(
        payment, amount_cents=amount_cents, amended=with_amended(payment, "amount_cents")
    )


async def _with_method(tx: Transaction, payment: Payment, method_id: UUID | None) -> Payment:
    method = await methods.get(tx, payment.user_id, method_id) if method_id else None
    intake.check_method(method, local_date(tx.now, payment.captured_zone))
    attempts = await payments.attempts(tx, payment.user_id, [payment.id])
    if any(a.payment_method_id == method_id and not a.retryable for a in attempts):
        raise Conflict(
            "payment_method_id", "The card's bank has refused this for good. Give another card."
        )
    if method_id == payment.payment_method_id:
        return payment
    amended = with_amended(payment, "payment_method_id")
    return replace(payment, payment_method_id=method_id, amended=amended)
