"""What an edit that may move a schedule's end, in either direction, needs from the database."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from actors.rules.notices import notices_for
from actors.rules.schedules import ends, intake
from actors.rules.schedules.plan import SchedulePlan
from actors.rules.timing.dating import parked
from storage.model.payments import Payment, State
from storage.model.reasons import Reason
from storage.model.schedules import ScheduleStatus
from storage.model.writes import Writes
from storage.postgres.database import Transaction
from storage.tables.payments import payments, schedules
from storage.tables.payments.writes import flush
from timers.calendars import ONE_DAY
from timers.series import Series


@asynccontextmanager
async def reconsidering(
    tx: Transaction, plan: SchedulePlan, changed: Mapping[str, Any]
) -> AsyncIterator[list[Payment]]:
    """Put back in the plan what its end has cancelled, for an edit of its dates to decide on.

    Those payments are yielded. One that the edit keeps is parked if it may have been made up.
    """
    schedule, series = plan.schedule, plan.schedule.series
    wanted = Series(changed.get("start", series.start), changed.get("repeat", series.repeat))
    is_same = (wanted.start, wanted.repeat) == (series.start, series.repeat)
    if is_same or series.repeat is None or schedule.status is ScheduleStatus.CLOSED:
        yield []
        return
    await _recall_used_dates(tx, plan, intake.ended(wanted, schedule.at).count)
    back, in_doubt = [], set()
    for was in ends.to_reconsider(plan, tx.now):
        # Format 1 also cancelled parked payments, and a restore may have found those paid.
        if (cancelled_at := await payments.when_cancelled_from_warehouse(tx, was)) is None:
            continue
        back.append(payment := ends.reinstated(was, plan, tx.now))
        plan.count_again(payment)
        if await payments.may_have_been_made_up(tx, was, cancelled_at):
            in_doubt.add(payment.id)
        else:
            ends.make_head_again(plan, payment, tx.now)

    yield back

    for payment in back:
        edited = plan.payments.get(payment.id)
        if payment.id in plan.writes.dropped_payments:  # only a warehoused row can be dropped
            await flush(tx, Writes(payments={payment.id: payment}))
        elif edited and edited.may_be_reinstated:
            del plan.writes.payments[payment.id]  # its row already says so
        elif edited and edited.state is State.WAREHOUSED and payment.id in in_doubt:
            plan.put(edited := parked(edited, Reason.POSSIBLE_DUPLICATE))
            plan.writes.notices += notices_for(edited)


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
