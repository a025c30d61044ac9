"""All the due dates of one schedule: its rule, its end, and what an edit kept of the old rule."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime
from itertools import islice

from timers.calendars import FIRST_DATE, LAST_DATE, ONE_DAY
from timers.local import LocalTime
from timers.recurrence import Rule
from timers.repeat import Repeat, translate


@dataclass(frozen=True, slots=True)
class Series:
    """The due dates of one schedule. With no `repeat`, the only one is `start`."""

    start: date
    repeat: Repeat | None
    # The end that `count` and `until` come to, worked out once by `ended`.
    last: date = LAST_DATE
    # After an edit, the dates up to `kept_through` are `kept`, and the rule speaks only beyond.
    kept: tuple[date, ...] = ()
    kept_through: date | None = None
    # How much of `count` went on dates before the kept ones, and the latest of those dates.
    used: int = 0
    used_dates: tuple[date, ...] = ()

    @property
    def rule(self) -> Rule | None:
        return translate(self.repeat, self.start).rule if self.repeat else None

    @property
    def count(self) -> int | None:
        return translate(self.repeat, self.start).count if self.repeat else None

    def __contains__(self, day: date) -> bool:
        return any(self.dates(day, day))

    def dates(self, since: date = date.min, through: date = LAST_DATE) -> Iterator[date]:
        end = min(through, self.last)
        yield from (day for day in self.kept if since <= day <= end)
        if self.kept_through:
            since = max(since, self.kept_through + ONE_DAY)
        if rule := self.rule:
            yield from rule.dates(since, end)
        elif since <= self.start <= end:
            yield self.start

    def endless(self) -> "Series":
        return replace(self, last=LAST_DATE)

    def until(self, at: LocalTime) -> date:
        """Return the last date that the series' `until` allows."""
        until = translate(self.repeat, self.start).until or LAST_DATE if self.repeat else LAST_DATE
        return min(at.last_date_by(until) if isinstance(until, datetime) else until, LAST_DATE)

    def ended(self, at: LocalTime) -> "Series":
        """Return this series, with `last` set from its `count` and `until`."""
        if self.repeat is None:
            return replace(self, last=self.start)
        last = self.until(at)
        if (count := self.count) is not None:
            counted = islice(self.endless().dates(through=last), max(count - self.used, 0))
            last = max(counted, default=date.min)
        return replace(self, last=max(last, FIRST_DATE - ONE_DAY))

    def ends_before(self, day: date, at: LocalTime) -> bool:
        """Whether `count` or `until` leaves out a due date, which may be one of an earlier rule."""
        if self.repeat is None or day <= self.last:
            return False
        if self.kept_through is None or day > self.kept_through or day in self.kept:
            return day > self.ended(at).last
        if self.count and day >= min(self.used_dates, default=date.max):
            earlier = self.used - sum(each >= day for each in self.used_dates)
            if earlier >= self.count:
                return True
        return day > self.until(at)
