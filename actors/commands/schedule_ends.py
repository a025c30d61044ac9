"""What an edit that may move a schedule's end, in either direction, needs from the database."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from actors.commands.user_transaction import UserTransaction
from actors.rules import validation
from actors.rules.notices import notices_for
from actors.rules.schedules import edits, ends, intake
from actors.rules.schedules.plan import SchedulePlan
from actors.rules.timing.dating import parked
from storage.model.payments import Payment, State
from storage.model.reasons import Reason
from storage.model.schedules import ScheduleStatus
from storage.model.writes import Writes
from storage.postgres.database import Transaction
from storage.tables.payments import payments, schedules
from storage.tables.payments.writes import flush
from storage.tables.users import methods
from timers.calendars import ONE_DAY
from timers.series import Series


@asynccontextmanager
async def reconsidering(
    user_tx: UserTransaction, plan: SchedulePlan, changed: Mapping[str, Any]
) -> AsyncIterator[list[Payment]]:
    """Put back in the plan what its end has cancelled, for an edit of its dates to decide on.

    Those payments are yielded. One that the edit keeps is parked if another may have replaced it.
    """
    tx, schedule, series = user_tx.tx, plan.schedule, plan.schedule.series
    wanted = Series(changed.get("start", series.start), changed.get("repeat", series.repeat))
    is_same = (wanted.start, wanted.repeat) == (series.start, series.repeat)
    if is_same or series.repeat is None or schedule.status is ScheduleStatus.CLOSED:
        yield []
        return
    await _recall_used_dates(tx, plan, intake.ended(wanted, schedule.at).count)
    cancelled = ends.to_reconsider(plan, tx.now)
    may_be_paid = await payments.may_be_paid_since_cancel(tx, cancelled)
    back = [await _reinstated(user_tx, plan, was) for was in cancelled if was.id in may_be_paid]
    for payment in back:
        plan.count_again(payment)
        if not may_be_paid[payment.id]:
            ends.make_head_again(plan, payment, tx.now)

    yield back

    for payment in back:
        edited = plan.payments.get(payment.id)
        if payment.id in plan.writes.dropped_payments:  # only a warehoused row can be dropped
            await flush(tx, Writes(payments={payment.id: payment}))
        elif edited and edited.may_be_reinstated:
            del plan.writes.payments[payment.id]  # its row already says so
        elif edited and edited.state is State.WAREHOUSED and may_be_paid[payment.id]:
            plan.put(edited := parked(edited, Reason.POSSIBLE_DUPLICATE))
            plan.writes.notices += notices_for(edited)


async def _reinstated(user_tx: UserTransaction, plan: SchedulePlan, was: Payment) -> Payment:
    """Return a cancelled payment warehoused, on whatever has replaced its own method meanwhile."""
    tx = user_tx.tx
    payment = ends.reinstated(was, plan, tx.now)
    method = await methods.current(tx, payment.user_id, payment.payment_method_id)
    if method is None or method.id == payment.payment_method_id:
        return payment
    rail = validation.rail_for(method, payment.rail)
    payment = replace(payment, payment_method_id=method.id)
    return edits.on_rail(payment, rail, user_tx.timetable, tx.now)


async def _recall_used_dates(tx: Transaction, plan: SchedulePlan, count: int | None) -> None:
    """Read from the payments any dates of earlier rules that a lower `count` leaves out."""
    series = plan.schedule.series
    if count is None or (series.count and series.count <= count):
        return
    missing = series.used - count - len(series.used_dates)
    if missing > 0 and series.kept_through:
        before = min((*series.used_dates, *series.kept), default=series.kept_through + ONE_DAY)
        earlier = await schedules.last_due_dates(tx, plan.schedule, before, missing)
        series = replace(series, used_dates=(*earlier, *series.used_dates))
        plan.set(replace(plan.schedule, series=series))
