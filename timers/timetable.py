"""The rails' view of time.

Only this module turns an instant into a business date, or a due date into a value date, a window
and a release.
"""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta

from timers.calendars import ONE_DAY, Calendar, Convention, federal_reserve
from timers.local import LocalTime, local_date
from timers.rails import (
    ALL_DAY,
    NEXT_DAY_SETTLEMENT,
    RAIL_ZONE,
    SAME_DAY_SETTLEMENTS,
    USUAL_HOURS,
    Hours,
    Rail,
)

URGENT_PRIORITIES = range(1, 3)
DEFAULT_PRIORITY = 5
LOW_PRIORITIES = range(8, 10)


@dataclass(frozen=True, slots=True)
class Timing:
    """When a payment is wanted. Kept with it, so that it can be dated again."""

    target: date  # its due date, or the date that it was amended to
    time: time | None  # None is as early as possible
    not_before: datetime
    convention: Convention = Convention.FOLLOWING
    same_day: bool = False
    window: str | None = None


@dataclass(frozen=True, slots=True)
class Dates:
    """A payment's value date, its release time and, on a rail that has them, its window."""

    value_date: date
    release_at: datetime
    window_date: date | None = None
    window_name: str | None = None
    calendar_version: int | None = None


@dataclass(frozen=True, slots=True)
class Window:
    """One cutoff of a rail on one business date."""

    rail: Rail
    business_date: date
    name: str
    same_day: bool
    opens_at: datetime
    soft_cutoff: datetime
    hard_cutoff: datetime
    # Where the window goes as a file, its payments wait in the warehouse until that is to be made.
    releases_from: datetime | None


@dataclass(frozen=True, slots=True)
class Timetable:
    """The rails' hours and calendars, from which every payment is dated."""

    hours: Mapping[Rail, Hours] = field(default_factory=USUAL_HOURS.copy)
    calendars: Mapping[Rail, Calendar] = field(default_factory=dict)
    served: frozenset[Rail] = frozenset(Rail)  # those that have a provider
    near: timedelta = timedelta(minutes=15)  # how long before a soft cutoff it is near
    high_value_cents: int = 100_000_00
    by_file: frozenset[Rail] = frozenset()  # those that send each window as a file
    lacks_sec_codes: frozenset[str] = frozenset()  # those that the provider of ACH cannot send

    def calendar(self, rail: Rail) -> Calendar:
        return self.calendars.get(rail) or federal_reserve()

    def next_date(self, rail: Rail, day: date) -> date:
        return self.calendar(rail).shift(day, 1) if rail.has_windows else day + ONE_DAY

    def previous_date(self, rail: Rail, day: date) -> date:
        return self.calendar(rail).shift(day, -1) if rail.has_windows else day - ONE_DAY

    def kickoff_at(self, rail: Rail, day: date) -> datetime:
        kickoff = self.hours[rail].kickoff
        return LocalTime(kickoff, RAIL_ZONE).on(day - ONE_DAY if kickoff > time(12) else day)

    def business_date(self, rail: Rail, instant: datetime) -> date:
        """Return the rail's first business date that has not ended at that instant."""
        day = self.next_date(rail, local_date(instant, RAIL_ZONE) - ONE_DAY)
        while self.windows_on(rail, day)[-1].hard_cutoff <= instant:
            day = self.next_date(rail, day)
        return day

    def windows_on(self, rail: Rail, day: date) -> list[Window]:
        kickoff_at = self.kickoff_at(rail, day)
        if not rail.has_windows:
            roll = self.kickoff_at(rail, day + ONE_DAY)
            return [Window(rail, day, ALL_DAY, True, kickoff_at, roll, roll, None)]
        windows: list[Window] = []
        for hours in self.hours[rail].windows:
            # Windows of one kind follow one another, each opening as the last stops taking more.
            earlier = [
                window.soft_cutoff for window in windows if window.same_day == hours.same_day
            ]
            hard = LocalTime(hours.hard_cutoff, RAIL_ZONE).on(day)
            soft = hard - hours.buffer
            times = (
                max([kickoff_at, *earlier]),
                soft,
                hard,
                soft if rail in self.by_file else None,
            )
            windows.append(Window(rail, day, hours.name, hours.same_day, *times))
        return windows

    def next_window(self, rail: Rail, after: datetime, same_day: bool | None = None) -> Window:
        """Return the first window, of that kind or any, whose hard cutoff is still to come."""
        day = self.business_date(rail, after)
        windows = (*self.windows_on(rail, day), *self.windows_on(rail, self.next_date(rail, day)))
        return next(w for w in windows if w.hard_cutoff > after and same_day in (None, w.same_day))

    def ach_settles_at(self, window: Window) -> datetime:
        day, cutoff = window.business_date, LocalTime.of(window.hard_cutoff, RAIL_ZONE).time
        if not window.same_day:
            return LocalTime(NEXT_DAY_SETTLEMENT, RAIL_ZONE).on(self.next_date(Rail.ACH, day))
        settles = next((at for last, at in SAME_DAY_SETTLEMENTS if cutoff <= last), cutoff)
        return LocalTime(settles, RAIL_ZONE).on(day)

    def near_cutoff(self, now: datetime) -> list[Window]:
        """Return the windows that are near their soft cutoff, or between it and the hard one."""
        rails = [rail for rail in Rail if rail.has_windows]
        windows = [
            window
            for rail in rails
            for window in self.windows_on(rail, self.business_date(rail, now))
        ]
        return [
            window
            for window in windows
            if window.soft_cutoff - self.near <= now < window.hard_cutoff
        ]

    def limit_cents(self, rail: Rail, same_day: bool, day: date) -> int:
        hours = self.hours[rail]
        limits = hours.limits if same_day or rail is not Rail.ACH else hours.next_day_limits
        in_force = [limit for limit in limits if limit.since <= day]
        return max(in_force, key=lambda limit: limit.since).cents

    def wanted_date(self, rail: Rail, timing: Timing) -> date:
        """Return the value date that a payment gets if there is still time to meet it."""
        if not rail.has_windows:
            return timing.target
        return self.calendar(rail).adjust(timing.target, timing.convention)

    def closes_to(self, priority: int, soft_cutoff: datetime) -> datetime:
        """Return when a window closes to this priority.

        Near a soft cutoff, low priorities leave the window to more pressing payments.
        """
        return soft_cutoff - self.near if priority in LOW_PRIORITIES else soft_cutoff

    def dates(
        self,
        rail: Rail,
        timing: Timing,
        zone: str,
        priority: int,
        closed_windows: Container[tuple[Rail, date, str]] = (),
    ) -> Dates:
        """Date a payment. A value date that can no longer be met becomes the first that can."""
        if not rail.has_windows:
            release_at = LocalTime(timing.time or time(0), zone).on(timing.target)
            value_date = max(timing.target, local_date(timing.not_before, zone))
            return Dates(value_date, max(release_at, timing.not_before))
        calendar, same_day = self.calendar(rail), timing.same_day or rail is not Rail.ACH
        value_date = max(
            self.wanted_date(rail, timing),
            calendar.adjust(local_date(timing.not_before, RAIL_ZONE)),
        )
        while True:
            day = value_date if same_day else calendar.shift(value_date, -1)
            windows = [
                window for window in self.windows_on(rail, day) if window.same_day == same_day
            ]
            windows = [window for window in windows if window.name == timing.window] or windows
            wanted = windows[0].opens_at
            if timing.time is not None:
                wanted = LocalTime(timing.time, zone).on(day)
            for window in windows:
                closes = self.closes_to(priority, window.soft_cutoff)
                fits = timing.not_before < closes and (wanted < closes or window is windows[-1])
                if fits and (rail, day, window.name) not in closed_windows:
                    # A low priority must be claimed, and not only due, before the window closes.
                    latest = closes if closes == window.soft_cutoff else closes - self.near
                    release_at = max(min(wanted, latest), window.opens_at, timing.not_before)
                    return Dates(value_date, release_at, day, window.name, calendar.version)
            value_date = calendar.shift(value_date, 1)
