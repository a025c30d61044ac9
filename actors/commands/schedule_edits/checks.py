"""Refusing a schedule's edit that the payer's notice, the method or the rail does not allow."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from itertools import chain
from uuid import UUID

from actors.commands import consent
from actors.commands.user_transaction import UserTransaction
from actors.rules import debit_increases, validation
from actors.rules.refusals import Conflict, Invalid
from actors.rules.schedules import intake
from actors.rules.schedules.plan import SchedulePlan
from storage.model.methods import MethodStatus, PaymentMethod
from storage.model.payments import Payment, State
from storage.model.schedules import Schedule
from storage.tables.notifications import outbox
from timers.rails import Rail

# An edit of any of these is checked as a new schedule would be.
_CHECKED = (
    "payment_method_id",
    "amount_cents",
    "rail",
    "same_day",
    "window_name",
    "payroll",
    "status",
    "line_items",
    "core_account_id",
    "funding",
    "purpose",
    "sealed_remittance",
)
_NOTICE_SEARCHED = timedelta(days=400)  # for the first due date that has had enough notice


def lack_of_notice(
    user_tx: UserTransaction, plan: SchedulePlan, old: Schedule, amounts_before: Mapping[UUID, int]
) -> Invalid | None:
    """Return the refusal of this edit, if it raises a payment that is less than ten days off."""
    new = plan.schedule
    if new.trigger:
        return debit_increases.for_trigger(old, new)
    today = user_tx.today(new.time_zone)
    waiting = sorted(plan.waiting(), key=lambda payment: payment.value_date)
    raised = (
        payment
        for payment in chain(waiting, plan.projected(date.min, today + _NOTICE_SEARCHED))
        if payment.amount_cents > amounts_before.get(payment.id, old.amount_on(payment.due_date)[0])
    )
    return debit_increases.for_dates(raised, today)


def within_notice(user_tx: UserTransaction, plan: SchedulePlan) -> list[Payment]:
    """Return the payments that are to be made within the next ten days, in order."""
    end = user_tx.today(plan.schedule.time_zone) + debit_increases.NOTICE
    planned = plan.projected(date.min, end + debit_increases.NOTICE)  # a rail can move a date back
    soon = (payment for payment in chain(plan.waiting(), planned) if payment.value_date < end)
    return sorted(soon, key=lambda payment: payment.value_date)


async def check_debits_brought_forward(
    user_tx: UserTransaction,
    plan: SchedulePlan,
    method: PaymentMethod,
    soon_before: Sequence[Payment],
) -> None:
    """Refuse a new date, method or total that cuts short the notice of an earlier increase."""
    schedule = plan.schedule
    largest_last = sorted(soon_before, key=lambda payment: payment.amount_cents)
    known_cents = {(p.value_date, p.payment_method_id): p.amount_cents for p in largest_last}
    moved = [
        p
        for p in within_notice(user_tx, plan)
        if p.amount_cents > known_cents.get((p.value_date, p.payment_method_id), 0)
    ]
    if moved:
        today = user_tx.today(schedule.time_zone)
        running = await outbox.increases(user_tx.tx, schedule.user_id, schedule.id, None, today)
        refusal = debit_increases.for_earlier_increases(moved, running)
        consent.check(user_tx, moved[0], method, refusal)


def check_method_takes_it(
    user_tx: UserTransaction,
    plan: SchedulePlan,
    old: Schedule,
    method: PaymentMethod,
    reinstated: Sequence[Payment],
) -> None:
    """Check an edited schedule as a new one, or else each payment that is new to its method."""
    new, is_new_method = plan.schedule, method.id != old.payment_method_id
    is_checked = any(getattr(old, name) != getattr(new, name) for name in _CHECKED)
    has_addenda = new.purpose or new.sealed_remittance  # which leaves less room for a reference
    if not is_new_method and method.status is MethodStatus.BLOCKED:
        method = replace(method, status=MethodStatus.ACTIVE)  # no fault of this edit's
    if new.is_open and (is_checked or (has_addenda and new.reference != old.reference)):
        intake.check_schedule(new, _not_deleted(method), user_tx.timetable, user_tx.tx.now)
        return
    today, back = user_tx.today(new.time_zone), {each.id for each in reinstated}
    for payment in plan.waiting():
        goes_on_it = payment.payment_method_id == method.id and not payment.dismissed
        if goes_on_it and (is_new_method or payment.id in back):
            validation.check_payment(payment, _not_deleted(method), user_tx.timetable, today)


def _not_deleted(method: PaymentMethod) -> PaymentMethod:
    if method.status is MethodStatus.DELETED:
        raise Conflict("payment_method_id", "Its method has been deleted. Give another.")
    return method


def check_none_is_being_filed(plan: SchedulePlan) -> None:
    """Refuse an edit while one of the schedule's entries is going into a Nacha file.

    Locking the schedule has withdrawn all its other entries.
    """
    for payment in plan.payments.values():
        if payment.state is State.RELEASED and payment.rail is Rail.ACH:
            raise Conflict(
                None,
                f"Its payment for {payment.due_date} is going into the bank's file just now, as it "
                "was. Send this again in a minute, to change the later ones.",
            )
