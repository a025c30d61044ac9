"""Taking a bill or its correction, and handing bills on from a closed schedule to a new one.

A bill has at most one payment on each schedule that has watched its account. Only the open
schedule's can still be sent, and that one is made only if none of the others has gone.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from uuid import UUID

from actors.commands.conditions import firing
from actors.commands.conditions.firing import EventEffect
from actors.commands.user_transaction import UserTransaction
from actors.rules import validation
from actors.rules.conditions import bills, expected_bills, triggers
from actors.rules.refusals import Conflict, Invalid
from actors.rules.schedules.plan import SchedulePlan
from actors.rules.timing.dating import LATEST, parked
from storage.model.conditions import Account, OnBill, watch_key
from storage.model.events import BillEvent
from storage.model.payments import Payment, State
from storage.model.reasons import Reason
from storage.model.writes import Writes
from storage.tables.conditions import events, shortfalls
from storage.tables.conditions.events import ClosedSchedule, ReportedBill, StoredEvent
from storage.tables.payments import payments, schedules
from storage.tables.payments.writes import flush
from storage.tables.rails import ach_entries
from timers.local import local_date

_TAKEN_OVER_WITHIN = timedelta(days=90)
_MOST_TAKEN_OVER = 100
_MOST_CLOSED_SCHEDULES = 100


async def report(
    user_tx: UserTransaction, bill: BillEvent, earlier: Sequence[StoredEvent]
) -> EventEffect:
    """Apply a bill, or a revision of it, to the schedule that watches its account."""
    validation.check_line_items(bill.line_items, bill.total_cents)
    if (bill.minimum_cents or 0) > max(bill.total_cents, 0):
        raise Invalid("minimum_cents", "This is more than `total_cents`. Correct one of them.")
    if earlier and earlier[-1].revision > bill.revision:
        return EventEffect(is_stale=True)
    tx, account, effect = user_tx.tx, Account(user_tx.user.id, bill.account), EventEffect()
    previous = events.as_bill(earlier[-1]) if earlier else None
    reported = ReportedBill(bill, min((each.received_at for each in earlier), default=tx.now))
    if not earlier:  # a new bill includes what the earlier ones left unpaid
        await shortfalls.clear(tx, account)
    for plan in await firing.lock_watching(user_tx, OnBill, bill.account):
        if payment := await _pay(user_tx, plan, reported, previous):
            effect.fired_schedule_ids.append(plan.schedule.id)
            effect.payment_ids.append(payment.id)
            cents = bills.shortfall_cents(payment, plan.schedule, bill)
            await shortfalls.save(tx, account, bill.id, cents)
        if payment or _is_its_own(plan, reported):
            await _expect_next(user_tx, plan, reported, previous)
        await _show_shortfall(user_tx, plan, account)
        await flush(tx, plan.writes)
    return effect


async def check_is_no_repeat(user_tx: UserTransaction, bill: BillEvent) -> None:
    """Refuse a new bill that has the account and due date of one that still asks for money."""
    if first := await events.bill_due_on(user_tx.tx, user_tx.user.id, bill.account, bill.due_date):
        raise Conflict(
            "id",
            f'This looks like a repeat of bill "{first.id}", which is also due on {bill.due_date}. '
            f"To correct that one, send its `id` with `revision` {first.revision + 1}. "
            'If both are owed, send this with `"separate": true`.',
        )


async def take_over(user_tx: UserTransaction, plan: SchedulePlan, trigger: OnBill) -> None:
    """Park on a new schedule the recent bills that closed schedules left unpaid."""
    tx, account = user_tx.tx, Account(user_tx.user.id, trigger.account)
    if not (closed := await _closed_schedules(user_tx, trigger.account)):
        return
    for reported in await events.latest_bills(tx, *account, _MOST_TAKEN_OVER):
        bill = reported.bill
        if bill.due_date < user_tx.today() - _TAKEN_OVER_WITHIN:
            continue
        if bill.minimum_cents is None:  # the payer sees this amount before anything is paid
            reported = replace(reported, bill=replace(bill, minimum_cents=bill.total_cents))
        former = await _former_payments(user_tx, closed, bill)
        if not any(map(bills.has_gone, former)):
            await _park_if_left_unpaid(user_tx, plan, reported, closed, former)
    await _show_shortfall(user_tx, plan, account)
    await flush(tx, plan.writes)


async def _pay(
    user_tx: UserTransaction, plan: SchedulePlan, reported: ReportedBill, previous: BillEvent | None
) -> Payment | None:
    """Make or correct the bill's payment. Return None if the schedule has none to make."""
    schedule, bill, now = plan.schedule, reported.bill, user_tx.tx.now
    if was := await _lock(user_tx, bills.payment_id(schedule.id, bill)):
        return await _correct(user_tx, plan, was, previous, bill)
    # Even a bill that seems new is looked for: a restore can lose an event and find its payment.
    closed = await _closed_schedules(user_tx, bill.account)
    former = await _former_payments(user_tx, closed, bill)
    gone = next(filter(bills.has_gone, former), None)
    if gone and (was := await payments.get(user_tx.tx, gone.user_id, gone.id, lock=True)):
        return await _correct(user_tx, plan, was, previous, bill)
    if former or not _is_its_own(plan, reported):
        return await _park_if_left_unpaid(user_tx, plan, reported, closed, former)
    if not bills.owed_cents(schedule, bill):
        return None
    payment = plan.add(bills.new_payment(plan, bill, now))
    payment = await firing.admit(user_tx, plan, bills.checked_payment(payment, bill, plan, now))
    if payment.state is State.WAREHOUSED:
        plan.writes.notices.append(bills.announcement(payment, bill))
    return payment


async def _correct(
    user_tx: UserTransaction,
    plan: SchedulePlan,
    was: Payment,
    previous: BillEvent | None,
    bill: BillEvent,
) -> Payment:
    """Apply a bill's revision to its payment, which it may bring back from being cancelled."""
    tx, schedule = user_tx.tx, plan.schedule
    has_left_its_pause = bills.has_left_its_pause(was, bill, plan, tx.now)
    if has_left_its_pause or bills.is_owed_again(was, schedule, bill):
        history = await payments.history(tx, [was])
        bring_back = bills.unskipped if has_left_its_pause else bills.restored
        payment = bring_back(plan, was, history, bill, tx.now)
        if payment.state is State.PARKED:  # which the schema allows only of one that waits
            waiting = replace(payment, state=State.WAREHOUSED, reason=None)
            await flush(tx, Writes(payments={waiting.id: waiting}))
    else:
        payment = bills.corrected(plan, was, bill, tx.now)
    if payment != was:
        plan.put(payment)
    plan.writes.notices += bills.notices_of_correction(was, payment, schedule, previous, bill)
    return payment


async def _park_if_left_unpaid(
    user_tx: UserTransaction,
    plan: SchedulePlan,
    reported: ReportedBill,
    closed: Sequence[ClosedSchedule],
    former: Sequence[Payment],
) -> Payment | None:
    """Make a parked payment for a bill that a closed schedule left unpaid.

    It is parked and not paid, since its payer may have paid the bill in another way.
    """
    schedule, bill = plan.schedule, reported.bill
    if former:
        is_left = not bills.was_stopped_by_name(former[0]) or await _has_left_its_pause(
            user_tx, former[0], bill
        )
    else:  # it may have come for nothing, or between the two schedules
        came_between = any(
            each.captured_at <= reported.arrived_at < schedule.captured_at for each in closed
        )
        still_due = bill.due_date >= local_date(schedule.captured_at - LATEST, schedule.time_zone)
        is_left = came_between and still_due
    if not (is_left and bills.owed_cents(schedule, bill)):
        return None
    payment = plan.add(bills.new_payment(plan, bill, user_tx.tx.now))
    return await firing.admit(user_tx, plan, parked(payment, Reason.SCHEDULE_REPLACED))


async def _has_left_its_pause(user_tx: UserTransaction, former: Payment, bill: BillEvent) -> bool:
    """Whether a skipped bill has a new date, by the closed schedule that skipped it."""
    if former.reason is not Reason.SKIPPED or former.dismissed or former.schedule_id is None:
        return False
    closed = await schedules.get(user_tx.tx, former.user_id, former.schedule_id)
    assert closed
    return expected_bills.pay_on(closed, bill.due_date, user_tx.timetable) != former.due_date


async def _expect_next(
    user_tx: UserTransaction, plan: SchedulePlan, reported: ReportedBill, previous: BillEvent | None
) -> None:
    """Set when the next bill is expected, by the due date of the last to arrive, as corrected."""
    tx, bill = user_tx.tx, reported.bill
    if previous:
        if previous.due_date == bill.due_date:
            return
        (last,) = await events.latest_bills(tx, user_tx.user.id, bill.account, 1)
        if last.bill.id != bill.id:
            return
    plan.set(
        expected_bills.expecting_next(
            plan.schedule, bill.due_date, reported.arrived_at, user_tx.timetable, tx.now
        )
    )


async def _show_shortfall(user_tx: UserTransaction, plan: SchedulePlan, account: Account) -> None:
    cents = sum((await shortfalls.of_account(user_tx.tx, account)).values())
    if cents != plan.schedule.shortfall_cents:
        plan.set(replace(plan.schedule, shortfall_cents=cents))


def _is_its_own(plan: SchedulePlan, reported: ReportedBill) -> bool:
    """Whether the bill is this schedule's to pay. An earlier one is not, even when corrected."""
    schedule, arrived_at = plan.schedule, reported.arrived_at
    is_due_after_start = reported.bill.due_date >= schedule.series.start
    has_begun = triggers.has_begun(schedule, arrived_at) or is_due_after_start
    return has_begun and schedule.captured_at <= arrived_at


async def _lock(user_tx: UserTransaction, payment_id: UUID) -> Payment | None:
    await ach_entries.withdraw(user_tx.tx, user_tx.user.id, [payment_id])
    return await payments.get(user_tx.tx, user_tx.user.id, payment_id, lock=True)


async def _closed_schedules(user_tx: UserTransaction, account: str) -> list[ClosedSchedule]:
    watches = watch_key(OnBill, account)
    return await events.closed_watchers(
        user_tx.tx, user_tx.user.id, watches, _MOST_CLOSED_SCHEDULES
    )


async def _former_payments(
    user_tx: UserTransaction, closed: Sequence[ClosedSchedule], bill: BillEvent
) -> list[Payment]:
    """Return the bill's payments on these closed schedules, in the same order."""
    ids = [bills.payment_id(each.id, bill) for each in closed]
    found = await payments.several(user_tx.tx, [(user_tx.user.id, each) for each in ids])
    return [found[each] for each in ids if each in found]
