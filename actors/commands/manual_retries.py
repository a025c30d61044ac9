"""Trying a payment again, when a person asks for that by name or replaces its method."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import UUID

from actors.commands import schedules
from actors.commands.batches.duplicates import check_not_replaced
from actors.commands.locks import LockedPayment, lock_payment, lock_plan
from actors.commands.money_back import given_back
from actors.commands.originators import submitters
from actors.commands.payments import no_such_payment, with_method
from actors.commands.user_transaction import UserTransaction
from actors.rules import ownership, retries, returns, validation
from actors.rules.money_back import sending as money_back
from actors.rules.refusals import Conflict, Refusal
from actors.rules.release import lasting_reason
from actors.rules.schedules import edits, intake
from actors.rules.schedules.plan import SchedulePlan
from actors.rules.staff_wording import CAUSES
from actors.rules.timing.dating import rewarehoused
from storage.model.methods import MethodStatus, MethodType, PaymentMethod
from storage.model.payments import IN_FLIGHT, Direction, Payment, State
from storage.model.reasons import AnyReason, BankReason, Reason
from storage.model.schedules import ScheduleStatus
from storage.tables.originators import approvals
from storage.tables.payments import originals, payments, warehouse
from storage.tables.payments import schedules as stored_schedules
from storage.tables.payments.payments import MethodChangeScope
from storage.tables.users import methods, sanctions
from timers.rails import Rail


async def retry(
    user_tx: UserTransaction, payment_id: UUID, method_id: UUID | None, why: Reason = Reason.RETRY
) -> Payment:
    """Retry now a payment that has failed, awaits its next try, or is parked for its payer."""
    locked = await lock_payment(user_tx.tx, user_tx.timetable, user_tx.user.id, payment_id)
    if (payment := locked.payment) is None:
        raise no_such_payment()
    if user_tx.by_payer:
        ownership.check_retry(payment)
    _check_can_be_retried(payment)
    if locked.schedule_is_stopped(user_tx.today(payment.captured_zone)):
        if locked.plan and locked.plan.schedule.paused:
            raise Conflict(None, "Its schedule is paused. Resume that first.")
        raise Conflict(None, "Its schedule is closed. Make a single payment instead.")
    if locked.plan and payment.dismissed:
        payment = retries.at_a_lowered_amount(payment, locked.plan.schedule)
    if payment.schedule_id and not payment.cause:  # whatever its schedule's amount now is
        payment = replace(payment, agreed_cents=payment.amount_cents)
    retried = await _try_again(user_tx, locked, payment, method_id, why)
    await submitters.of_payment(user_tx, retried, payment)
    return retried


async def retry_with_payer(user_tx: UserTransaction, payment_id: UUID) -> Payment:
    """Retry a card payment so that its payer can authenticate it, unless that is under way."""
    if (payment := await payments.get(user_tx.tx, user_tx.user.id, payment_id)) is None:
        raise no_such_payment()
    if payment.state is State.FAILED and payment.reason is BankReason.AUTHENTICATION_REQUIRED:
        return await retry(user_tx, payment_id, None, Reason.AUTHENTICATING)
    attempts = await payments.attempts(user_tx.tx, payment.user_id, [payment.id])
    is_under_way = payment.reason is Reason.AUTHENTICATING or payment.state in {
        *IN_FLIGHT,
        State.SETTLED,
    }
    if is_under_way and any(a.reason is BankReason.AUTHENTICATION_REQUIRED for a in attempts):
        return payment
    raise Conflict(
        None,
        f"This payment is {payment.state}, and its card's bank is not asking for authentication. "
        "If it has failed for another reason, retry it.",
    )


async def release(user_tx: UserTransaction, payment_id: UUID) -> Payment:
    """Put a parked payment back in line for an operator, or refuse if its cause remains."""
    tx, payment = user_tx.tx, await unpark(user_tx, payment_id)
    if payment.state is State.PARKED:
        return payment
    method_id, schedule_id = payment.payment_method_id, payment.schedule_id
    method = await methods.get(tx, payment.user_id, method_id) if method_id else None
    schedule = await stored_schedules.get(tx, payment.user_id, schedule_id) if schedule_id else None
    standing = (await warehouse.standings(tx, [payment]))[payment.id]
    if reason := lasting_reason(payment, schedule, standing, method, user_tx.timetable, tx.now):
        cause = CAUSES.get(reason, "its account cannot be debited")
        raise Conflict(
            None, f"This cannot go, because {cause}. Put that right first, or cancel it."
        )
    return payment


async def unpark(user_tx: UserTransaction, payment_id: UUID) -> Payment:
    """Put a parked payment back in line. Its claim checks it again.

    Releasing one that is under review says that its sanctions matches are false, for good, so it
    takes two operators: the payment stays parked after the first.
    """
    locked = await lock_payment(user_tx.tx, user_tx.timetable, user_tx.user.id, payment_id)
    if locked.payment is None or locked.payment.state is not State.PARKED:
        raise Conflict(None, "This payment is no longer parked. Look at its history.")
    if locked.payment.dismissed:
        raise Conflict(None, "Its payer has said that it is not to be tried again. Cancel it.")
    if locked.payment.reason is Reason.REVIEW and not await _clear_matches(user_tx, locked.payment):
        return locked.payment
    await _check_schedule_covers(user_tx, locked, locked.payment)
    payment = rewarehoused(locked.payment, user_tx.timetable, user_tx.tx.now, Reason.OPERATOR)
    if locked.payment.reason is Reason.AMOUNT_LOWERED:  # or its claim would only park it again
        payment = replace(payment, agreed_cents=payment.amount_cents)
    await check_not_replaced(user_tx.tx, locked.payment, payment)
    original = (await originals.behind(user_tx.tx, [payment])).get(payment.original_payment_id)
    if original and money_back.would_be_late(payment, original, user_tx.timetable):
        payment = money_back.hurried(payment, original, user_tx.timetable, user_tx.tx.now)
    return await locked.save(user_tx.tx, payment)


async def _clear_matches(user_tx: UserTransaction, payment: Payment) -> bool:
    """Add this operator's word that a payment's matches are false, and say if they are cleared."""
    tx, user_id = user_tx.tx, user_tx.user.id
    if not await sanctions.uncleared(tx, await sanctions.of_payments(tx, [payment])):
        return True
    if not await sanctions.clear(tx, user_id, payment.id):
        raise Conflict(
            None, "You have already said that these matches are false. A second operator must too."
        )
    return not await sanctions.uncleared(tx, await sanctions.of_payments(tx, [payment]))


async def _try_again(
    user_tx: UserTransaction,
    locked: LockedPayment,
    payment: Payment,
    method_id: UUID | None,
    why: Reason = Reason.RETRY,
) -> Payment:
    tx = user_tx.tx
    intake.check_user(user_tx.user)
    await given_back.check_is_still_owed(tx, payment)
    await _check_schedule_covers(user_tx, locked, payment)
    if method_id is None and (method := await _replacement(user_tx, locked, payment)):
        method_id = method.id
    earliest = max(tx.now, payment.release_after or tx.now)
    payment = replace(payment, dismissed=False, timing=replace(payment.timing, not_before=earliest))
    was, payment = payment, rewarehoused(payment, user_tx.timetable, earliest, why)
    payment = locked.payment = await with_method(user_tx, payment, method_id)
    await check_not_replaced(tx, was, payment)
    if payment.rail is Rail.CARD and payment.attempt_count:
        recent = await payments.recent_retries(tx, payment, tx.now)
        if not retries.networks_allow_another(recent):
            raise Conflict(
                "payment_method_id",
                "This card has had all the retries allowed. Give another method.",
            )
    return await locked.save(tx, payment)


async def _check_schedule_covers(
    user_tx: UserTransaction, locked: LockedPayment, payment: Payment
) -> None:
    """Refuse a payment that is beyond its schedule's end or total."""
    if locked.is_past_the_end(payment):
        raise Conflict(
            None,
            f"It was due on {payment.due_date}, and its schedule now ends before that. "
            "If it is owed, give the schedule a later end first.",
        )
    plan = locked.plan
    if plan and await stored_schedules.is_beyond_total(user_tx.tx, plan.schedule, payment):
        raise Conflict(
            None,
            "Its schedule's total has been lowered, and no longer covers it. Raise the schedule's "
            "`total_cents` first, or make a single payment for what is owed.",
        )


@dataclass(frozen=True, slots=True)
class NextTry:
    """When Duly will try an unpaid payment again, and on which method if that has changed."""

    at: datetime
    method: PaymentMethod | None = None  # that has replaced the one which failed


async def next_try(
    user_tx: UserTransaction, locked: LockedPayment, reason: AnyReason, usual_at: datetime | None
) -> NextTry | None:
    """Plan Duly's own retry of a payment whose attempt is about to be recorded as unpaid.

    `usual_at` is when the rail's rules would try the same method again, if they would.
    """
    payment = locked.payment
    assert payment
    if not retries.is_wanted(payment) or locked.schedule_is_stopped(user_tx.today()):
        return None
    if locked.is_past_the_end(payment):
        return None
    if (method := await _replacement(user_tx, locked, payment)) is None:
        return NextTry(usual_at) if usual_at else None
    if reason in retries.NOT_RETRIED_ON_NEW_METHOD or payment.tries >= retries.MAX_ATTEMPTS:
        return None
    if user_tx.user.approval_over_cents is not None:
        approval = (await approvals.of_payments(user_tx.tx, [payment]))[payment.id]
        if approval.approved_by or approval.is_awaited:
            return None  # a person must submit it again, so that they cannot also approve it
    attempts = await payments.attempts(user_tx.tx, payment.user_id, [payment.id])
    debits_again = payment.direction is Direction.DEBIT and method.type is MethodType.BANK_ACCOUNT
    presented = returns.presentments(attempts) + (payment.rail is Rail.ACH)
    if debits_again and presented >= returns.MAX_PRESENTMENTS:
        return None
    try:
        await with_method(user_tx, payment, method.id)
    except Refusal:
        return None  # its payer is told of the failure, and a retry by name says why
    return NextTry(usual_at or user_tx.tx.now, method)


def planned_retry(user_tx: UserTransaction, unpaid: Payment, planned: NextTry) -> Payment:
    """Return the unpaid payment, warehoused again for its next try."""
    payment = rewarehoused(unpaid, user_tx.timetable, planned.at, Reason.RETRY)
    if planned.method is None:
        return payment
    payment = replace(payment, payment_method_id=planned.method.id)
    rail = validation.rail_for(planned.method, payment.rail)
    return edits.on_rail(payment, rail, user_tx.timetable, user_tx.tx.now)


async def _replacement(
    user_tx: UserTransaction, locked: LockedPayment, payment: Payment
) -> PaymentMethod | None:
    """Return the method that has replaced this payment's since it was tried, if any has."""
    method_id, method = payment.payment_method_id, None
    if locked.plan and "payment_method_id" not in payment.amended:
        method_id = locked.plan.schedule.payment_method_id
    while method_id and (method := await methods.get(user_tx.tx, payment.user_id, method_id)):
        method_id = method.replaced_by if method.status is MethodStatus.DELETED else None
    return method if method and method.id != payment.payment_method_id else None


async def edit_schedule(
    user_tx: UserTransaction, schedule_id: UUID, edit: schedules.ScheduleEdit, *, retry_unpaid: bool
) -> SchedulePlan:
    """Edit a schedule and, if it gets another method, deal with what the old one left unpaid."""
    before = await lock_plan(user_tx.tx, user_tx.timetable, user_tx.user.id, schedule_id)
    method_id = edit.fields.get("payment_method_id")
    if before is None or method_id in (None, before.schedule.payment_method_id):
        return await schedules.edit(user_tx, schedule_id, edit)
    assert method_id
    async with replacing(user_tx, method_id, retry_unpaid=retry_unpaid, schedule_id=schedule_id):
        plan = await schedules.edit(user_tx, schedule_id, edit)
    return await lock_plan(user_tx.tx, user_tx.timetable, user_tx.user.id, schedule_id) or plan


@asynccontextmanager
async def replacing(
    user_tx: UserTransaction,
    new_method_id: UUID,
    *,
    retry_unpaid: bool,
    old_method_id: UUID | None = None,
    schedule_id: UUID | None = None,
) -> AsyncIterator[None]:
    """Wrap a change of method, and then try on the new one what the old one left unpaid.

    Without `retry_unpaid` those payments are dismissed, so that no later change tries them either.
    """
    since = user_tx.today() - retries.RETRIED_ON_NEW_METHOD_WITHIN
    replaced = MethodChangeScope(user_tx.user.id, old_method_id, schedule_id, since)
    unpaid = await payments.unpaid(user_tx.tx, replaced, new_method_id)
    if not retry_unpaid:
        await payments.dismiss_settled(user_tx.tx, replaced)
        for payment_id in unpaid:
            await _dismiss_if_it_would_follow(user_tx, payment_id)
    yield
    for payment_id, is_still_owed in unpaid.items() if retry_unpaid else ():
        if is_still_owed:
            await _follow_replacement(user_tx, payment_id, new_method_id)


async def _follow_replacement(user_tx: UserTransaction, payment_id: UUID, method_id: UUID) -> None:
    """Retry an unpaid payment on the new method, if it may follow.

    During a pause it is put in line all the same, so that its release parks it and says so.
    """
    locked = await lock_payment(user_tx.tx, user_tx.timetable, user_tx.user.id, payment_id)
    is_closed = locked.plan and locked.plan.schedule.status is ScheduleStatus.CLOSED
    if (payment := locked.payment) and retries.follows_new_method(payment) and not is_closed:
        retried = payment
        with suppress(Refusal):  # it stays as it is, and a retry by name says why
            _check_can_be_retried(payment)
            retried = await _try_again(user_tx, locked, payment, method_id)
        await submitters.of_payment(user_tx, retried, payment)
        if retried is not payment and await payments.has_a_later_like_it(user_tx.tx, retried):
            locked = await lock_payment(user_tx.tx, user_tx.timetable, user_tx.user.id, payment_id)
            await locked.park(user_tx.tx, Reason.POSSIBLE_DUPLICATE)


async def _dismiss_if_it_would_follow(user_tx: UserTransaction, payment_id: UUID) -> None:
    locked = await lock_payment(user_tx.tx, user_tx.timetable, user_tx.user.id, payment_id)
    payment = locked.payment
    assert payment
    if payment.state in IN_FLIGHT or retries.follows_new_method(payment):
        await locked.stop_retrying(user_tx.tx, replace(payment, dismissed=True))


def _check_can_be_retried(payment: Payment) -> None:
    if payment.goes_back:
        raise Conflict(
            None,
            f"A {payment.kind} is not retried. If it has failed, ask for it again on payment "
            f"{payment.original_payment_id}. If it is parked, an operator can release it.",
        )
    if payment.state in IN_FLIGHT:
        raise Conflict(
            None, "The provider has not yet said what became of the last attempt. Wait for that."
        )
    if payment.state is State.PARKED and not retries.can_be_retried(payment):
        remedy = (
            "Give it an `amount_cents`"
            if payment.reason is Reason.OVER_CAP
            else "Wait for an operator"
        )
        raise Conflict(None, f"This payment is parked. {remedy}, or cancel it.")
    if not retries.can_be_retried(payment):
        raise Conflict(None, f"This payment is {payment.state}, and has no failure to try again.")
    if payment.exceeds_bill:
        raise Conflict(
            None,
            "Its bill has been corrected to less than it was tried for. "
            "Make a single payment for what is owed.",
        )
    if payment.tries >= retries.MAX_ATTEMPTS:
        raise Conflict(
            None, f"This payment has been tried {retries.MAX_ATTEMPTS} times. Make a new one."
        )
