"""RFC 5545 recurrence text, with RFC 7529's SKIP, as a `Rule`."""

import re
from calendar import monthrange
from dataclasses import replace
from datetime import date, datetime, timedelta
from math import gcd

from timers.calendars import LAST_DATE, ONE_DAY
from timers.recurrence import Rule, RuleError, Skip, Unit, pick

MAX_INTERVAL = 999
MAX_COUNT = 10_000

_LONGEST_GAP = timedelta(days=4 * 366)
_UNITS = {"DAILY": Unit.DAY, "WEEKLY": Unit.WEEK, "MONTHLY": Unit.MONTH, "YEARLY": Unit.YEAR}
_WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")


def parse(text: str, start: date) -> tuple[Rule, int | None, date | datetime | None]:
    """Return the text's rule, its COUNT and its UNTIL, or raise `RuleError`."""
    parts = _parts(text)
    unit = _UNITS.get(parts.pop("FREQ", ""))
    if unit is None:
        raise _error("FREQ must be DAILY, WEEKLY, MONTHLY or YEARLY.")
    if parts.pop("RSCALE", "GREGORIAN") != "GREGORIAN":
        raise _error("RSCALE must be GREGORIAN.")
    says_skip = "SKIP" in parts
    rule = Rule(
        start=start,
        unit=unit,
        interval=_number("INTERVAL", parts.pop("INTERVAL", "1"), 1, MAX_INTERVAL),
        months=_numbers(parts, "BYMONTH", 1, 12),
        month_days=_numbers(parts, "BYMONTHDAY", -31, 31),
        weekdays=frozenset(map(_weekday, _items(parts, "BYDAY"))),
        year_days=_numbers(parts, "BYYEARDAY", -366, 366),
        week_numbers=_numbers(parts, "BYWEEKNO", -53, 53),
        positions=_numbers(parts, "BYSETPOS", -366, 366),
        skip=Skip(_word("SKIP", parts.pop("SKIP", "OMIT"), tuple(Skip))),
        week_start=_WEEKDAYS.index(_word("WKST", parts.pop("WKST", "MO"), _WEEKDAYS)),
    )
    count = _number("COUNT", parts.pop("COUNT"), 1, MAX_COUNT) if "COUNT" in parts else None
    until = _until(parts.pop("UNTIL")) if "UNTIL" in parts else None
    if parts:
        raise _error(
            f"{', '.join(parts)} cannot be used. A rule names dates only: give the first in "
            "`start` and the hour in `time`."
        )
    if count and until:
        raise _error("RFC 5545 allows COUNT or UNTIL, not both. Remove one.")
    _check_combination(rule)
    rule = _with_defaults_from_start(rule)
    _check_short_months(rule, says_skip)
    _check_not_sparse(rule)
    return rule, count, until


def _parts(text: str) -> dict[str, str]:
    if not re.fullmatch(r"\s*[ -~]+\s*", text, re.ASCII):
        raise _error("Write the rule on one line, with no DTSTART. The first date goes in `start`.")
    parts: dict[str, str] = {}
    for part in text.upper().strip().removeprefix("RRULE:").rstrip(";").split(";"):
        name, equals, value = map(str.strip, part.partition("="))
        if not equals or not name.isalpha() or name in parts:
            raise _error(
                "Write one rule, each part once and no DTSTART, like FREQ=MONTHLY;BYMONTHDAY=15."
            )
        parts[name] = value
    return parts


def _items(parts: dict[str, str], name: str) -> list[str]:
    return [item.strip() for item in parts.pop(name).split(",")] if name in parts else []


def _numbers(parts: dict[str, str], name: str, low: int, high: int) -> frozenset[int]:
    return frozenset(_number(name, item, low, high) for item in _items(parts, name))


def _number(name: str, text: str, low: int, high: int) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,5}", text) or not low <= int(text) <= high or not int(text):
        raise _error(f"{name} takes whole numbers from {low} to {high}{', but not 0' * (low < 0)}.")
    return int(text)


def _word(name: str, text: str, words: tuple[str, ...]) -> str:
    if text not in words:
        raise _error(f"{name} must be one of {', '.join(words)}.")
    return text


def _weekday(text: str) -> tuple[int, int]:
    nth = _number("BYDAY", text[:-2], -53, 53) if text[:-2] else 0
    return _WEEKDAYS.index(_word("BYDAY", text[-2:], _WEEKDAYS)), nth


def _until(text: str) -> date | datetime:
    try:
        until = datetime.fromisoformat(text) if "T" in text else date.fromisoformat(text)
    except ValueError:
        raise _error("UNTIL must be a date, like 20271231.") from None
    if not 1 < until.year < 9999:
        raise _error("UNTIL is out of range. Leave it out for a series with no end.")
    return until


def _check_combination(rule: Rule) -> None:
    counted = any(nth for _, nth in rule.weekdays)
    if counted and (rule.unit in (Unit.DAY, Unit.WEEK) or rule.week_numbers):
        raise _error("A numbered BYDAY, like 2TU, needs FREQ=MONTHLY or YEARLY, and no BYWEEKNO.")
    if (rule.year_days or rule.week_numbers) and rule.unit is not Unit.YEAR:
        raise _error("BYYEARDAY and BYWEEKNO need FREQ=YEARLY.")
    if rule.month_days and rule.unit is Unit.WEEK:
        raise _error("BYMONTHDAY cannot go with FREQ=WEEKLY. Use FREQ=MONTHLY.")
    if rule.skip is not Skip.OMIT and rule.unit in (Unit.DAY, Unit.WEEK):
        raise _error(f"SKIP={rule.skip} needs FREQ=MONTHLY or YEARLY.")


def _with_defaults_from_start(rule: Rule) -> Rule:
    if rule.month_days or rule.weekdays or rule.year_days or rule.unit is Unit.DAY:
        return rule
    if rule.unit is Unit.WEEK or rule.week_numbers:
        return replace(rule, weekdays=frozenset({(rule.start.weekday(), 0)}))
    if rule.unit is Unit.YEAR and not rule.months:
        rule = replace(rule, months=frozenset({rule.start.month}))
    return replace(rule, month_days=frozenset({rule.start.day}))


def _check_short_months(rule: Rule, says_skip: bool) -> None:
    lengths = _month_lengths(rule)
    lacking = [n for n in rule.month_days if abs(n) > min(lengths, default=31)]
    # BYMONTHDAY=28,29,30,31;BYSETPOS=-1 is the usual way to write "the last", and skips nothing.
    if rule.positions and max(map(abs, rule.positions)) <= len(rule.month_days) - len(lacking):
        lacking = []
    within_month = rule.unit is Unit.MONTH or rule.months
    if within_month and any(abs(nth) > 4 for _, nth in rule.weekdays):
        if not says_skip or rule.skip is not Skip.OMIT:
            raise _error(
                "Most months have no fifth such weekday. Use -1 for the last, or add SKIP=OMIT."
            )
    elif lacking and not says_skip:
        raise _error(
            f"This rule would skip months that have no day {abs(lacking[0])}. Add SKIP=BACKWARD "
            "to pay on their last day, SKIP=FORWARD for the next day, or SKIP=OMIT to skip them."
        )
    if lacking and rule.skip is not Skip.OMIT and _can_coincide(rule, lengths):
        raise _error("Two of these days fall on one date in a short month. Remove one.")


def _check_not_sparse(rule: Rule) -> None:
    """Refuse a rule with gaps of years, whose next date would take a long search at every read."""
    first, last = rule.period(rule.start)
    since, gap = rule.start, max(_LONGEST_GAP, 4 * (last - first + ONE_DAY))
    for _ in range(3):
        if gap > LAST_DATE - since:
            return
        if (day := next(rule.dates(since, since + gap), None)) is None:
            raise _error("This rule has no date for years on end. Check its days and months.")
        since = day + ONE_DAY


def _month_lengths(rule: Rule) -> set[int]:
    """Return the lengths of the months that the rule can reach, in leap years and in others."""
    step = gcd(rule.interval, 12) if rule.unit is Unit.MONTH else 1
    months = [m for m in rule.months or range(1, 13) if (m - rule.start.month) % step == 0]
    return {monthrange(year, month)[1] for year in (2023, 2024) for month in months}


def _can_coincide(rule: Rule, lengths: set[int]) -> bool:
    def landing(n: int, length: int) -> int:
        return 1 if n > length and rule.skip is Skip.FORWARD else pick(range(1, length + 1), n)

    days = rule.month_days
    return any(len({landing(n, length) for n in days}) < len(days) for length in lengths)


def _error(message: str) -> RuleError:
    return RuleError("repeat.rrule", message)
