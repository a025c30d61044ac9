"""Writing into a restored database a payment that a provider has already made.

The payment takes the ordinary steps, all in one commit, so its history, receipt and notice are
those of any other. Its id comes back from the provider, so its schedule cannot plan it again.
"""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from uuid import UUID

from actors.commands.batches import entries
from actors.commands.batches.comparison import DateProximity
from actors.commands.batches.duplicates import find_duplicates, may_be_an_entry
from actors.commands.locks import LockedPayment, lock_payment
from actors.commands.methods import core_accounts
from actors.commands.methods.accounts import digest_of
from actors.commands.money_back import breaks as money_back_breaks
from actors.commands.user_transaction import UserTransaction
from actors.rules.notices import notices_for
from actors.rules.release import released
from actors.rules.schedules import ends
from actors.rules.schedules.plan import SchedulePlan, planned_payment
from actors.rules.timing.dating import parked
from gateway.bank import BankAccount
from storage.errors import Unavailable
from storage.model import identity
from storage.model.methods import MethodStatus, PaymentMethod
from storage.model.payments import Attempt, Direction, Payment, PaymentKind, State
from storage.model.reasons import Reason
from storage.model.schedules import ScheduleStatus
from storage.model.writes import Writes
from storage.tables.installation import restore_holds
from storage.tables.installation.restore_holds import Stray, StrayOutcome
from storage.tables.payments import batches, in_flight, originals, payments
from storage.tables.payments.writes import flush
from storage.tables.rails import debit_counts
from storage.tables.users import methods
from timers.calendars import FIRST_DATE, LAST_DATE
from timers.local import DEFAULT_TIME, LocalTime
from timers.rails import RAIL_ZONE, Rail
from timers.timetable import DEFAULT_PRIORITY, Timing

_UNDER_A_WEEK = timedelta(days=6)  # so that next week's payroll is never taken for this one
_ADOPTABLE = (State.WAREHOUSED, State.PARKED, State.FAILED, State.RETURNED)


ACTOR = "restore guard"


@dataclass(frozen=True, slots=True, kw_only=True)
class SentPayment:
    """A payment as it was really made, which an amendment since the backup may have changed."""

    provider: str
    ref: str
    payment_id: UUID
    attempt: int  # or 0, if no bank was asked to pay it
    moves_money: bool
    schedule_id: UUID | None
    rail: Rail
    direction: Direction
    token: str | None
    account: BankAccount | None = None  # where it was sent by its numbers, and with no token
    amount_cents: int
    merchant: str
    reference: str | None
    due_date: date
    value_date: date
    business_date: date
    request: object
    original_payment_id: UUID | None = None  # of a refund or a reversal
    core_account_id: UUID | None = None  # where the provider says


async def adopt(user_tx: UserTransaction, sent: SentPayment) -> tuple[StrayOutcome, Attempt | None]:
    """Record a stray and, if its payment can take it, the submitted attempt that it was.

    The caller then settles that attempt's result, in the same transaction.
    """
    outcome, attempt = await write_in(user_tx, sent)
    if attempt or outcome is not StrayOutcome.ADOPTED:
        stray = Stray(user_tx.user.id, sent.ref, sent.payment_id, sent.amount_cents, outcome)
        await restore_holds.add_stray(user_tx.tx, stray)
    return outcome, attempt


async def write_in(
    user_tx: UserTransaction, sent: SentPayment
) -> tuple[StrayOutcome, Attempt | None]:
    """Do as `adopt` does, but record no stray, as for a refund that was made outside Duly."""
    tx, user_id = user_tx.tx, user_tx.user.id
    locked = await lock_payment(tx, user_tx.timetable, user_id, sent.payment_id)
    attempts = await payments.attempts(tx, user_id, [sent.payment_id])
    if any(attempt.provider_ref == sent.ref for attempt in attempts):
        return StrayOutcome.ADOPTED, None  # another process was first
    outcome, attempt = StrayOutcome.UNMATCHED if sent.moves_money else StrayOutcome.WITHDRAWN, None
    if sent.moves_money or sent.attempt > (locked.payment.attempt_count if locked.payment else 0):
        method = await _method_of(user_tx, sent)
        payment = locked.payment or await _recreate(user_tx, locked, sent, method)
        if (
            payment.state is State.RELEASED
            and attempts[-1].provider == sent.provider
            and payment.rail is sent.rail
        ):
            attempt = attempts[-1]
        elif payment.state in _ADOPTABLE or _was_asked_for_again(payment, locked.plan):
            attempt = await _release(user_tx, locked, payment, sent, method)
    if attempt:
        outcome, attempt = StrayOutcome.ADOPTED, replace(attempt, provider_ref=sent.ref)
        await in_flight.submit(tx, [attempt], despite_hold=True)
        if attempt.rail is Rail.ACH and attempt.direction is Direction.DEBIT:
            await debit_counts.add_adopted(tx, attempt)
        if await originals.going_back(tx, [payment]):  # its refund or reversal was found first
            await money_back_breaks.review(tx, [(user_id, payment.id)])
    return outcome, attempt


def _was_asked_for_again(payment: Payment, plan: SchedulePlan | None) -> bool:
    """Whether a cancelled payment is sent as that very payment, if someone changes their mind.

    An entry has one reversal, and a later end reinstates what an earlier one cancelled.
    """
    if plan and ends.is_cancelled_by_the_end(payment, plan.schedule):
        return True
    return payment.state is State.CANCELLED and payment.kind is PaymentKind.REVERSAL


async def _recreate(
    user_tx: UserTransaction, locked: LockedPayment, sent: SentPayment, method: PaymentMethod | None
) -> Payment:
    release_at = LocalTime(DEFAULT_TIME, user_tx.user.time_zone).on(sent.business_date)
    payment = Payment(
        user_id=user_tx.user.id,
        id=sent.payment_id,
        schedule_id=sent.schedule_id,
        payment_method_id=None,
        merchant=sent.merchant,
        reference=sent.reference,
        amount_cents=sent.amount_cents,
        rail=sent.rail,
        direction=sent.direction,
        priority=DEFAULT_PRIORITY,
        due_date=sent.due_date,
        value_date=sent.value_date,
        release_at=release_at,
        timing=Timing(sent.value_date, DEFAULT_TIME, release_at),
        captured_at=user_tx.tx.now,
        captured_zone=user_tx.user.time_zone,
        reason=Reason.ADOPTED,
    )
    if original_id := sent.original_payment_id:
        is_reversal = payment.id == identity.reversal(original_id)
        kind = PaymentKind.REVERSAL if is_reversal else PaymentKind.REFUND
        payment = replace(payment, kind=kind, original_payment_id=original_id, retry=False)
        if original := await payments.get(user_tx.tx, payment.user_id, original_id):
            payment = replace(payment, core_account_id=original.core_account_id)
    if sent.schedule_id and not identity.names_its_schedule(payment.id, sent.schedule_id):
        payment = replace(payment, cause=f"adopted:{payment.id}")  # by an event that was lost
    if locked.plan:
        schedule = locked.plan.schedule
        payment = replace(payment, core_account_id=schedule.core_account_id)
        if sent.rail is not Rail.CARD:  # a bank keeps too little to say these
            payment = replace(payment, merchant=schedule.merchant, reference=schedule.reference)
        if schedule.trigger:  # a top-up, which its schedule must remember
            locked.plan.add(payment := replace(payment, cause=f"balance:adopted:{payment.id}"))
            fired_on = max(sent.due_date, schedule.fired_on or sent.due_date)
            locked.plan.set(replace(schedule, disarmed=True, fired_on=fired_on))
        else:
            locked.plan.add(payment)
            _park_same_period(locked.plan, sent.due_date, user_tx.tx.now)
            _park_excess(locked.plan)
    else:
        locked.writes.new_payments[payment.id] = payment
        await _park_its_reimport(
            user_tx, replace(payment, payment_method_id=method.id if method else None)
        )
    await flush(user_tx.tx, locked.writes)
    if not (locked.plan or payment.goes_back or sent.core_account_id) and sent.moves_money:
        await core_accounts.mark_as_unknown(user_tx.tx, payment)
    return payment


async def _park_its_reimport(user_tx: UserTransaction, paid: Payment) -> None:
    """Park the entry that would pay this one's payee again, under another id.

    Its file may have been imported again before it was found, or may have replaced a batch that
    the backup still has waiting.
    """
    if not may_be_an_entry(paid):
        return
    if (duplicates := await find_duplicates(user_tx.tx, paid, entries.dates_of(paid))) is None:
        raise Unavailable("an import is running")
    calendar, day = user_tx.timetable.calendar(Rail.ACH), paid.value_date
    reach = DateProximity.for_user(user_tx.user, calendar, user_tx.today(RAIL_ZONE)).business_days
    first, last = calendar.shift(day, -reach), calendar.shift(day, reach)
    span = (max(first, day - _UNDER_A_WEEK), min(last, day + _UNDER_A_WEEK))
    replaced = await batches.waiting_on_account(user_tx.tx, paid, span)
    for key in [*((t.user_id, t.id) for t in duplicates), *((paid.user_id, id) for id in replaced)]:
        duplicate = await payments.get(user_tx.tx, *key, lock=True)
        if duplicate and duplicate.state is State.WAREHOUSED:
            duplicate = parked(duplicate, Reason.PAID_ELSEWHERE)
            await flush(
                user_tx.tx,
                Writes(payments={duplicate.id: duplicate}, notices=notices_for(duplicate)),
            )
            return


async def _method_of(user_tx: UserTransaction, sent: SentPayment) -> PaymentMethod | None:
    tx, user_id = user_tx.tx, user_tx.user.id
    original_id = sent.original_payment_id
    original = await payments.get(tx, user_id, original_id) if original_id else None
    if original and original.payment_method_id:  # which may have been deleted since
        return await methods.get(tx, user_id, original.payment_method_id)
    if sent.token is None and sent.account:
        holders = await methods.of_accounts(tx, user_id, [digest_of(user_tx.vault, sent.account)])
        return next((each for each in holders if each.status is not MethodStatus.DELETED), None)
    method = (await methods.by_token(tx, [sent.token or ""])).get(sent.token or "")
    return method if method and method.user_id == user_id else None


def _park_same_period(plan: SchedulePlan, paid_for: date, now: datetime) -> None:
    """Park the payment with which the schedule would pay the same period again, on its old day.

    A due date that the schedule does not have means an edit that the backup missed. That edit may
    also have put off its end, and will be entered again, so dates beyond the end count too.
    """
    schedule, owed = plan.schedule, plan.series_as_asked
    series = owed if paid_for in owed.endless() else owed.endless()
    first, last = series.rule.period(paid_for) if series.rule else (FIRST_DATE, LAST_DATE)
    if paid_for in series or paid_for < first:
        return
    for due_date in series.dates(first, last):
        is_to_come = due_date >= schedule.next_due and due_date not in plan.taken
        if is_to_come and schedule.status is not ScheduleStatus.CLOSED:
            plan.add(planned_payment(schedule, due_date, plan.timetable))
        duplicate = plan.on(due_date)
        if duplicate and ends.is_cancelled_by_the_end(duplicate, schedule):
            duplicate = ends.reinstated(duplicate, plan, now)
        if duplicate and duplicate.state is State.WAREHOUSED:
            duplicate = parked(duplicate, Reason.PAID_ELSEWHERE)
            plan.put(duplicate)
            plan.writes.notices += notices_for(duplicate)
            return


def _park_excess(plan: SchedulePlan) -> None:
    for excess in plan.park_excess():
        plan.writes.notices += notices_for(excess)


async def _release(
    user_tx: UserTransaction,
    locked: LockedPayment,
    payment: Payment,
    sent: SentPayment,
    method: PaymentMethod | None,
) -> Attempt:
    payment = replace(
        payment,
        state=State.WAREHOUSED,
        reason=Reason.ADOPTED,
        rail=sent.rail,
        value_date=sent.value_date,
        amount_cents=payment.amount_cents if payment.attempt_count else sent.amount_cents,
        payment_method_id=method.id if method else None,
        core_account_id=sent.core_account_id or payment.core_account_id,
    )
    if locked.plan:
        locked.plan.put(payment)
        _park_excess(locked.plan)
    await locked.save(user_tx.tx, payment)
    payment = replace(
        released(payment, user_tx.timetable, user_tx.tx.now),
        reason=Reason.ADOPTED,
        attempt_count=max(
            sent.attempt, payment.attempt_count + 1
        ),  # so its key is never used again
        released_on=sent.business_date,
        business_date=sent.business_date,
    )
    attempt = Attempt.latest_of(
        payment, method, sent.provider, sent.request, user_tx.tx.now, epoch=None
    )
    locked.writes.attempts.append(attempt)
    await locked.save(user_tx.tx, payment)
    return attempt
