"""Writing into a restored database a payment that the provider has already made.

The payment takes the ordinary steps, all in one commit, so its history, receipt and notice are
those of any other. Its id comes back from the provider, so its schedule cannot plan it again.
"""

from dataclasses import replace
from datetime import date, datetime

from actors import outcomes
from actors.instructions.locks import LockedPayment, lock_payment
from actors.rules.agenda import Agenda
from actors.rules.intake import DEFAULT_PRIORITY
from actors.rules.notices import notices_for
from actors.rules.release import parked, released
from gateway.cards import ChargeRequest, ChargeStatus, DeclineReason, ListedCharge
from storage import flights, holds, methods, payments, users
from storage.database import Transaction
from storage.holds import Stray, StrayOutcome
from storage.records import Attempt, Direction, Payment, Reason, State, User
from timers.calendars import FIRST_DATE, LAST_DATE
from timers.local import DEFAULT_TIME, LocalTime
from timers.rails import Rail

_ADOPTABLE = (State.WAREHOUSED, State.PARKED, State.FAILED)


async def adopt(tx: Transaction, charge: ListedCharge) -> StrayOutcome:
    """Of a charge that can no longer be confirmed."""
    request = charge.request
    user = await users.lock(tx, request.user_id)
    locked = await lock_payment(tx, user.id, request.payment_id)
    attempts = await payments.attempts(tx, user.id, [request.payment_id])
    if any(attempt.provider_ref == charge.ref for attempt in attempts):
        return StrayOutcome.ADOPTED  # another process was first
    outcome = StrayOutcome.UNMATCHED if charge.moved_money else StrayOutcome.WITHDRAWN
    # A decline is adopted too, or a card that must never be tried again would be.
    if charge.moved_money or (charge.tried and request.attempt > len(attempts)):
        payment = locked.payment or await _recreate(tx, locked, user, request)
        if payment.state is State.RELEASED:
            outcome = await _finish(tx, attempts[-1], charge)
        elif payment.state in _ADOPTABLE:
            outcome = await _finish(tx, await _release(tx, locked, payment, request), charge)
    stray = Stray(user.id, charge.ref, request.payment_id, request.amount_cents, outcome)
    await holds.add_stray(tx, stray)
    return outcome


async def _finish(tx: Transaction, attempt: Attempt, charge: ListedCharge) -> StrayOutcome:
    attempt = replace(attempt, provider_ref=charge.ref)
    await flights.submit(tx, [attempt], despite_hold=True)
    if charge.status is ChargeStatus.SUCCEEDED:
        outcome = outcomes.success(attempt, charge.request.business_date)
    elif charge.status is ChargeStatus.PROCESSING:
        outcome = outcomes.pending(attempt)
    else:  # cancelling wiped its reason, so the worst is assumed
        outcome = outcomes.failure(replace(attempt, retryable=False), DeclineReason.DECLINED)
    await outcomes.apply(tx, [outcome])
    return StrayOutcome.ADOPTED


async def _recreate(
    tx: Transaction, locked: LockedPayment, user: User, request: ChargeRequest
) -> Payment:
    payment = _payment_from(request, user, tx.now)
    if locked.agenda:
        locked.agenda.add(payment)
        _park_its_twin(locked.agenda, request.due_date)
    else:
        locked.changes.new_payments[payment.id] = payment
    await locked.changes.write(tx)
    return payment


def _payment_from(request: ChargeRequest, user: User, now: datetime) -> Payment:
    return Payment(
        user_id=user.id,
        id=request.payment_id,
        schedule_id=request.schedule_id,
        payment_method_id=None,
        merchant=request.merchant,
        reference=request.reference,
        amount_cents=request.amount_cents,
        rail=Rail.CARD,
        direction=Direction.DEBIT,
        priority=DEFAULT_PRIORITY,
        due_date=request.due_date,
        value_date=request.value_date,
        release_at=LocalTime(DEFAULT_TIME, user.time_zone).on(request.value_date),
        captured_at=now,
        captured_zone=user.time_zone,
        reason=Reason.ADOPTED,
    )


def _park_its_twin(agenda: Agenda, paid_for: date) -> None:
    """A date that the schedule does not have means an edit that the backup missed.

    The schedule would pay the same period again on its old day, so that payment is parked.
    """
    series = agenda.schedule.series
    first, last = series.rule.period(paid_for) if series.rule else (FIRST_DATE, LAST_DATE)
    if paid_for in series or paid_for < first:
        return
    for due_date in series.dates(first, last):
        planned = agenda.projected_on(due_date)
        twin = agenda.add(planned) if planned else agenda.payments.get(due_date)
        if twin and twin.state is State.WAREHOUSED:
            twin = parked(twin, Reason.PAID_ELSEWHERE)
            agenda.put(twin)
            agenda.changes.notices += notices_for(twin)
            return


async def _release(
    tx: Transaction, locked: LockedPayment, payment: Payment, request: ChargeRequest
) -> Attempt:
    """Claim it as it was really paid, which an amendment since the backup may have changed."""
    method = (await methods.by_token(tx, [request.token])).get(request.token)
    payment = replace(
        payment,
        state=State.WAREHOUSED,
        reason=Reason.ADOPTED,
        value_date=request.value_date,
        amount_cents=payment.amount_cents if payment.attempt_count else request.amount_cents,
        payment_method_id=method.id if method and method.user_id == payment.user_id else None,
    )
    await locked.become(tx, payment)
    payment = released(payment, tx.now, Reason.ADOPTED)
    payment = replace(payment, business_date=request.business_date)
    attempt = Attempt.latest_of(payment, request, tx.now, epoch=None)
    locked.changes.attempts.append(attempt)
    await locked.become(tx, payment)
    return attempt
