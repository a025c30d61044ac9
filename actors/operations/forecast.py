"""The forecast: what each window has coming, if that will go in time, and the money it needs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from actors.commands import upcoming
from storage.model.payments import Direction
from storage.postgres.database import Connection
from storage.tables.operations import monitoring
from storage.tables.operations.monitoring import ReleaseVolume
from storage.tables.payments import schedules
from timers.rails import Rail
from timers.timetable import Timetable

_QUICK_DAYS = 1400  # of one schedule each
_RELEASED_AHEAD = timedelta(days=10)  # a release can come this long before its due date


@dataclass(frozen=True, slots=True)
class Capacity:
    """How fast a provider takes payments. Rails that have the same provider share it."""

    provider: str
    per_second: float
    retry_cycle: timedelta


@dataclass(frozen=True, slots=True)
class Line:
    """One window's coming payments, and when its provider will have taken them all."""

    business_date: date
    rail: Rail
    window: str
    count: int
    amount_cents: int
    drain_seconds: float
    drained_at: datetime
    hard_cutoff: datetime
    share: float  # of the time from its first release to its cutoff, that draining takes
    fits: bool
    debit_cents: int
    credit_cents: int
    # What the operator's account at this provider pays out on this business date, in all windows.
    # The day's debits do not lessen it, since their money is held for days.
    needed_cents: int


def lines(
    loads: Iterable[ReleaseVolume],
    timetable: Timetable,
    capacities: Mapping[Rail, Capacity],
    now: datetime,
) -> list[Line]:
    """Forecast each window, with each provider taking its releases in order, at its rate limit."""
    busy_until: dict[str, datetime] = defaultdict(lambda: now)
    windows: dict[tuple[date, Rail, str], list[tuple[ReleaseVolume, datetime]]] = defaultdict(list)
    needed_cents: Counter[tuple[date, str]] = Counter()
    for load in sorted(loads, key=lambda load: load.release_at):
        provider, starts_at = capacities[load.rail].provider, max(load.release_at, now)
        takes = timedelta(seconds=load.count / capacities[load.rail].per_second)
        busy_until[provider] = max(busy_until[provider], starts_at) + takes
        day = load.window_date or timetable.business_date(load.rail, starts_at)
        # One that has left its window, to wait for funds or an approval, is counted in the last.
        name = load.window_name or timetable.windows_on(load.rail, day)[-1].name
        windows[day, load.rail, name].append((load, busy_until[provider]))
        needed_cents[day, provider] += load.credit_cents
    forecast = []
    for (day, rail, name), queued in sorted(windows.items()):
        rail_windows, count = timetable.windows_on(rail, day), sum(load.count for load, _ in queued)
        cutoff = next(
            (window for window in rail_windows if window.name == name), rail_windows[-1]
        ).hard_cutoff
        capacity, drained_at = capacities[rail], queued[-1][1]
        # A rail with no windows has nothing to miss, unless the work itself outlasts the day.
        takes_seconds = count / capacity.per_second
        slight = not rail.has_windows and takes_seconds < capacity.retry_cycle.total_seconds()
        fits = slight or cutoff <= now or drained_at + capacity.retry_cycle <= cutoff
        cents = sum(load.amount_cents for load, _ in queued)
        begins = max(queued[0][0].release_at, now)
        share = (drained_at - begins) / max(cutoff - begins, capacity.retry_cycle)
        draining = (takes_seconds, drained_at, cutoff, share, fits)
        credit_cents = sum(load.credit_cents for load, _ in queued)
        money = (cents - credit_cents, credit_cents, needed_cents[day, capacity.provider])
        forecast.append(Line(day, rail, name, count, cents, *draining, *money))
    return forecast


async def all_coming(
    conn: Connection, timetable: Timetable, before: datetime
) -> list[ReleaseVolume]:
    """Return the volume of the stored payments, and of those that schedules will plan."""
    totals: dict[tuple[Rail, date | None, str | None, datetime], list[int]] = defaultdict(
        lambda: [0, 0, 0]
    )
    async for payment in upcoming.all_planned(conn, timetable, date.min, _due_by(before)):
        if payment.release_at < before:
            minute = payment.release_at.replace(second=0, microsecond=0)
            total = totals[payment.rail, payment.window_date, payment.window_name, minute]
            total[0] += 1
            total[1] += payment.amount_cents
            total[2] += payment.amount_cents * (payment.direction is Direction.CREDIT)
    planned = [
        ReleaseVolume(*key, count, cents, credits)
        for key, (count, cents, credits) in totals.items()
    ]
    return [*await monitoring.coming(conn, before), *planned]


async def is_quick(conn: Connection, now: datetime, before: datetime) -> bool:
    """Whether so few schedules repeat by then that their later payments are quick to work out."""
    few = _QUICK_DAYS // max((before - now).days, 1)
    async with aclosing(schedules.repeating_by(conn, _due_by(before), few + 1)) as pages:
        return len(await anext(pages, [])) <= few


def _due_by(before: datetime) -> date:
    return (before + _RELEASED_AHEAD).date()
