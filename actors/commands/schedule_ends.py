"""Getting a schedule ready for an edit that may move its end, in either direction."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from actors.rules.schedules import ends, intake
from actors.rules.schedules.plan import SchedulePlan
from storage.model.schedules import ScheduleStatus
from storage.model.writes import Writes
from storage.postgres.database import Transaction
from storage.tables.payments import schedules
from storage.tables.payments.writes import flush
from timers.calendars import ONE_DAY
from timers.series import Series


async def prepare(tx: Transaction, plan: SchedulePlan, changed: Mapping[str, Any]) -> None:
    """Give the plan all that new dates are judged against, if `changed` has any."""
    schedule, series = plan.schedule, plan.schedule.series
    wanted = Series(changed.get("start", series.start), changed.get("repeat", series.repeat))
    is_same = (wanted.start, wanted.repeat) == (series.start, series.repeat)
    if is_same or series.repeat is None or schedule.status is ScheduleStatus.CLOSED:
        return
    count = intake.ended(wanted, schedule.at).count
    if count and (series.count is None or count < series.count):
        await _recall_used_dates(tx, plan, count)
    # They are saved at once, since only a warehoused row can be dropped for one with a new date.
    await flush(tx, Writes(payments={each.id: each for each in ends.reinstate(plan, tx.now)}))


async def _recall_used_dates(tx: Transaction, plan: SchedulePlan, count: int) -> None:
    """Read from the payments any dates of earlier rules that this `count` leaves out."""
    series = plan.schedule.series
    missing = series.used - count - len(series.used_dates)
    if missing > 0 and series.kept_through:
        before = min((*series.used_dates, *series.kept), default=series.kept_through + ONE_DAY)
        earlier = await schedules.last_due_dates(tx, plan.schedule, before, missing)
        series = replace(series, used_dates=(*earlier, *series.used_dates))
        plan.set(replace(plan.schedule, series=series))
