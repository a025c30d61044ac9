"""Business days, and the span of dates that Duly can plan in."""

from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterator
from datetime import date, timedelta
from functools import cache

import holidays

FIRST_DATE = date(2000, 1, 1)
LAST_DATE = date(2099, 12, 31)
ONE_DAY = timedelta(days=1)


def each_day(first: date, last: date) -> Iterator[date]:
    return map(date.fromordinal, range(first.toordinal(), last.toordinal() + 1))


class Calendar:
    """The weekdays on which a rail is open, numbered in order."""

    def __init__(self, closures: Container[date]) -> None:
        self._open = [
            day
            for day in each_day(FIRST_DATE, LAST_DATE)
            if day.weekday() < 5 and day not in closures
        ]

    def between(self, first: date, last: date) -> list[date]:
        return self._open[bisect_left(self._open, first) : bisect_right(self._open, last)]

    def number(self, day: date) -> int:
        """The number of the first business day on or after `day`."""
        return bisect_left(self._open, day)

    def day(self, number: int) -> date:
        """The business day of that number; past the calendar's end, a day after `LAST_DATE`."""
        return self._open[max(number, 0)] if number < len(self._open) else LAST_DATE + ONE_DAY


@cache
def federal_reserve() -> Calendar:
    years = range(FIRST_DATE.year, LAST_DATE.year + 1)
    return Calendar(frozenset(holidays.financial_holidays("XFED", years=years)))
