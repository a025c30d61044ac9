"""What goes out today in each window, and which cutoff is next."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from storage.model.payments import Direction
from storage.postgres.database import Connection
from storage.tables.operations import monitoring
from timers.calendars import ONE_DAY
from timers.local import local_date
from timers.rails import ALL_DAY, RAIL_ZONE, Rail
from timers.timetable import Timetable, Window

_LONGEST_CLOSURE = timedelta(days=14)


@dataclass(slots=True)
class WindowTotals:
    """One window's payments: those that have gone and not failed, and those that still wait."""

    rail: Rail
    business_date: date
    window: str
    soft_cutoff: datetime
    hard_cutoff: datetime
    released: int = 0
    waiting: int = 0
    debit_cents: int = 0
    credit_cents: int = 0

    @classmethod
    def of(cls, window: Window) -> "WindowTotals":
        return cls(
            window.rail, window.business_date, window.name, window.soft_cutoff, window.hard_cutoff
        )


async def windows(conn: Connection, timetable: Timetable, now: datetime) -> list[WindowTotals]:
    """Return the totals of today's windows, and of any from yesterday that has yet to close."""
    today = local_date(now, RAIL_ZONE)
    by_day: dict[tuple[Rail, date], list[WindowTotals]] = defaultdict(list)
    for window in _windows(timetable, today - ONE_DAY, today + ONE_DAY):
        if window.business_date == today or window.opens_at <= now < window.hard_cutoff:
            by_day[window.rail, window.business_date].append(WindowTotals.of(window))
    totals = [each for of_day in by_day.values() for each in of_day]
    for (rail, day), of_day in by_day.items():
        for sent in await monitoring.sent(conn, rail, day):
            is_its = (w for w in of_day if w.window in (ALL_DAY, sent.window_name))
            if its := next(is_its, None):
                its.released += sent.count
                if sent.direction is Direction.CREDIT:
                    its.credit_cents += sent.amount_cents
                else:
                    its.debit_cents += sent.amount_cents
    for load in await monitoring.coming(conn, max((w.hard_cutoff for w in totals), default=now)):
        day = load.window_date or timetable.business_date(load.rail, max(load.release_at, now))
        # One that has left its window, to wait for funds or an approval, is counted in the last.
        named = [w for w in by_day[load.rail, day] if load.window_name in (None, w.window)]
        if named:
            named[-1].waiting += load.count
            named[-1].credit_cents += load.credit_cents
            named[-1].debit_cents += load.amount_cents - load.credit_cents
    return sorted(totals, key=lambda each: (each.window == ALL_DAY, each.soft_cutoff))


def next_cutoff(timetable: Timetable, now: datetime) -> Window | None:
    """Return the window whose soft cutoff comes next, or None if no rail with windows is on."""
    today = local_date(now, RAIL_ZONE)
    coming = _windows(timetable, today - ONE_DAY, today + _LONGEST_CLOSURE)
    to_close = (each for each in coming if each.rail.has_windows and each.soft_cutoff > now)
    return min(to_close, key=lambda each: each.soft_cutoff, default=None)


def _windows(timetable: Timetable, first: date, last: date) -> list[Window]:
    days = [first + timedelta(number) for number in range((last - first).days + 1)]
    return [
        window
        for rail in Rail
        if rail in timetable.served
        for day in days
        if not rail.has_windows or timetable.calendar(rail).is_open(day)
        for window in timetable.windows_on(rail, day)
    ]
