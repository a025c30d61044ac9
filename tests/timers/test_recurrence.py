"""The rules' arithmetic, against two slow and obvious ways of finding the same dates."""

from calendar import monthrange
from datetime import date, datetime, time, timedelta

import holidays
from dateutil.rrule import rrulestr
from hypothesis import given, reject
from hypothesis import strategies as st

from timers.local import LocalTime
from timers.recurrence import RuleError, Unit
from timers.repeat import WEEKDAYS, Repeat
from timers.series import Series

AT = LocalTime(time(6), "America/New_York")
FED = holidays.financial_holidays("XFED")
SPAN = timedelta(days=1200)

starts = st.dates(date(2026, 1, 1), date(2032, 12, 31))


def some(values, most=3):
    return st.lists(values, min_size=1, max_size=most, unique=True).map(tuple)


def signed(highest):
    return st.integers(-highest, highest).filter(bool)


@st.composite
def repeats(draw):
    every = draw(st.sampled_from(Unit))
    choices = [{}]
    if every is Unit.WEEK:
        choices.append({"weekdays": some(st.sampled_from(WEEKDAYS))})
    if every in (Unit.MONTH, Unit.YEAR):
        nth = st.sampled_from([1, 2, 3, 4, -1])
        choices.append({"weekdays": some(st.sampled_from(WEEKDAYS)), "nth": nth})
        choices += [{"days": some(signed(31))}, {"business_days": some(signed(23))}]
    chosen = draw(st.fixed_dictionaries(draw(st.sampled_from(choices))))
    ends = {"count": draw(st.none() | st.integers(1, 30)), "until": draw(st.none() | starts)}
    return Repeat(every, draw(st.integers(1, 5)), **chosen, **ends)


def is_open(day):
    return day.weekday() < 5 and day not in FED


def is_one_of(day, days, numbers):
    clamped = [max(-len(days), min(n, len(days))) for n in numbers]
    return day in [days[n - 1 if n > 0 else n] for n in clamped]


def is_chosen(day, start, repeat):
    month = [day.replace(day=n + 1) for n in range(monthrange(day.year, day.month)[1])]
    if repeat.every is Unit.DAY:
        return True
    if repeat.every is Unit.BUSINESS_DAY:
        return is_open(day)
    if repeat.every is Unit.WEEK:
        return WEEKDAYS[day.weekday()] in (repeat.weekdays or [WEEKDAYS[start.weekday()]])
    if repeat.every is Unit.YEAR and day.month != start.month:
        return False
    if repeat.business_days:
        return is_one_of(day, [*filter(is_open, month)], repeat.business_days)
    if repeat.weekdays:
        alike = [other for other in month if other.weekday() == day.weekday()]
        return WEEKDAYS[day.weekday()] in repeat.weekdays and is_one_of(day, alike, [repeat.nth])
    return is_one_of(day, month, repeat.days or [start.day])


def scan(start, repeat):
    """Walk the calendar a day at a time, counting units as they begin."""
    found = []
    units = -1 if repeat.every is Unit.BUSINESS_DAY and not is_open(start) else 0
    for day in (start + timedelta(n) for n in range(SPAN.days + 1)):
        begins = {
            Unit.DAY: True,
            Unit.BUSINESS_DAY: is_open(day),
            Unit.WEEK: day.weekday() == 0,
            Unit.MONTH: day.day == 1,
            Unit.YEAR: (day.month, day.day) == (1, 1),
        }
        units += day > start and begins[repeat.every]
        if units % repeat.interval == 0 and is_chosen(day, start, repeat):
            found.append(day)
    return [day for day in found[: repeat.count] if day <= (repeat.until or date.max)]


def series_of(start, repeat):
    try:
        return Series(start, repeat).ended(AT)
    except RuleError:
        reject()


@given(starts, repeats(), st.integers(-50, SPAN.days))
def test_a_repeat_names_the_dates_that_a_day_by_day_scan_finds(start, repeat, offset):
    series, expected = series_of(start, repeat), scan(start, repeat)
    assert list(series.dates(through=start + SPAN)) == expected
    since = start + timedelta(offset)
    assert list(series.dates(since, start + SPAN)) == [day for day in expected if day >= since]


@st.composite
def rrules(draw):
    weekday = st.sampled_from(["MO", "TU", "WE", "TH", "FR", "SA", "SU"])
    counted = st.tuples(signed(4), weekday).map(lambda pair: f"{pair[0]}{pair[1]}")
    months, plain_days = {"BYMONTH": some(st.integers(1, 12))}, {"BYDAY": some(weekday, 5)}
    within_month = [
        {},
        {"BYMONTHDAY": some(signed(31))},
        {"BYDAY": some(counted)},
        plain_days | {"BYSETPOS": some(signed(4))},
    ]
    choices = {
        "DAILY": [{}, plain_days, {"BYMONTHDAY": some(signed(28))}],
        "WEEKLY": [{}, plain_days, plain_days | months],
        "MONTHLY": within_month,
        "YEARLY": [
            *within_month,
            *(choice | months for choice in within_month[2:]),
            {"BYYEARDAY": some(signed(365))},
            {"BYWEEKNO": some(st.integers(2, 51))} | plain_days,
        ],
    }
    frequency = draw(st.sampled_from(list(choices)))
    parts = draw(st.fixed_dictionaries(draw(st.sampled_from(choices[frequency]))))
    parts |= {"FREQ": [frequency], "WKST": [draw(weekday)]}
    parts |= {"INTERVAL": [draw(st.sampled_from([1, 5]))]}
    return ";".join(f"{name}={','.join(map(str, values))}" for name, values in parts.items())


@given(starts, rrules())
def test_an_rrule_names_the_dates_that_dateutil_finds(start, text):
    series = series_of(start, Repeat(rrule=f"{text};SKIP=OMIT"))
    first, last = (datetime.combine(day, time()) for day in (start, start + SPAN * 2))
    expected = rrulestr(text, dtstart=first).between(first, last, inc=True)
    assert list(series.dates(through=last.date())) == [moment.date() for moment in expected]
