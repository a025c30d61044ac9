"""Amounts and dates as people type them. Where a cell could mean two things, it is refused."""

import re
from calendar import month_abbr, month_name
from collections.abc import Callable, Iterable
from datetime import date, time
from decimal import Decimal
from enum import StrEnum

from actors.commands.methods.cards import last_day
from daemon.fields import check_account_number, check_date_range, check_routing_number
from daemon.imports.layout import may_show_dollars
from daemon.imports.sheets import DateCell, NumberCell
from timers.calendars import FIRST_DATE

_MONTHS = {name.lower(): n for names in (month_abbr, month_name) for n, name in enumerate(names)}
_MONTHS |= {"sept": 9}
_MIDNIGHT = r"(?:[T ]0?0:00(?::00(?:\.0+)?)?| 12:00(?::00)? AM)?"
_NUMERIC_DATE = re.compile(
    rf"([0-9]{{1,2}})[/.-]([0-9]{{1,2}})[/.-]([0-9]{{4}}|[0-9]{{2}}){_MIDNIGHT}"
)
_YEAR_FIRST = re.compile(rf"([0-9]{{4}})[/.-]([0-9]{{1,2}})[/.-]([0-9]{{1,2}}){_MIDNIGHT}")
_MONTH_NAME_FIRST = re.compile(
    r"(?:[a-z]+day,? )?([a-z]+)\.? ([0-9]{1,2})(?:st|nd|rd|th)?,? ([0-9]{4})"
)
_DAY_THEN_NAME = re.compile(r"([0-9]{1,2})[ -]([a-z]+)\.?[ -]([0-9]{4}|[0-9]{2})")
# A last group of one or two digits can only be cents, whichever mark comes before it.
_AMOUNTS = (
    re.compile(r"([0-9]*|[1-9][0-9]{0,2}(?:[,\s'][0-9]{3})+)(?:\.([0-9]{1,2}))?"),
    re.compile(r"([0-9]+|[1-9][0-9]{0,2}(?:[.\s][0-9]{3})+),([0-9]{1,2})"),
)
_LONG_FRACTION = re.compile(r"[0-9]{1,10}\.([0-9]{3,20})")
_ROUNDING_ERROR_CENTS = Decimal("0.0001")  # what binary arithmetic may leave in a formula's result
_EARLIEST_YEAR = 1900
_FIRST_YEAR_OF_1900S = 70  # of those with two digits
_TRUTH = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "0"), False
)


class DateOrder(StrEnum):
    """Whether a date like 03/04/2027 has its month or its day first."""

    MONTH_FIRST = "mdy"
    DAY_FIRST = "dmy"


def identifier(text: str) -> str:
    """Refuse an identifier that a spreadsheet has turned into a date or scientific notation."""
    if isinstance(text, DateCell):
        raise ValueError(
            "A spreadsheet has taken this for a date. Format the column as text, and retype it."
        )
    if re.fullmatch(r"[0-9](?:[.,][0-9]+)?[Ee]\+[0-9]+", text):
        raise ValueError(
            "A spreadsheet has rounded this to scientific notation. Import the .xlsx itself, or "
            "format the column as text and retype it."
        )
    return text


def account_number(text: str) -> str:
    return check_account_number(identifier(_without_point(text)))


def has_decimal_point(text: str) -> bool:
    return re.search(r"\.[0-9]{1,2}(?![0-9])", text) is not None


def amount_cents(
    text: str, comma_may_be_decimal: bool = False, beside_points: Callable[[], bool] = bool
) -> int:
    """Parse an amount of dollars into cents.

    `beside_points` says whether other amounts have a decimal point. It is asked only about an
    amount like 1,85.
    """
    if isinstance(text, NumberCell) and not may_show_dollars(text.shown_as):
        raise ValueError(
            f"This cell's format, {text.shown_as}, shows another currency or unit. Duly pays only "
            "US dollars, so give the amount in those, and format it so."
        )
    if re.search(",[0-9]{1,2}(?![0-9])", text) and not has_decimal_point(text) and beside_points():
        raise ValueError("Other amounts here have a decimal point, so this comma may be a slip.")
    if comma_may_be_decimal and re.fullmatch("[0-9]{1,3},[0-9]{3}", text):
        raise ValueError("Between semicolons, this comma could be a decimal one. Add the cents.")
    bare = re.sub(r"^(?:US)?\$|^USD|USD$|\$$", "", text, flags=re.IGNORECASE).strip()
    for pattern in _AMOUNTS:
        if 0 < len(bare) < 24 and (found := pattern.fullmatch(bare)):
            dollars, cents = re.sub("[^0-9]", "", found[1]), (found[2] or "").ljust(2, "0")
            return int(dollars + cents)
    if found := _LONG_FRACTION.fullmatch(bare):
        exact = Decimal(bare).scaleb(2)
        if abs(exact - round(exact)) >= _ROUNDING_ERROR_CENTS:
            raise ValueError(f"{bare} has a fraction of a cent. Round it to whole cents.")
        if len(found[1]) > 3:  # the point in 1.850 may mark thousands
            return round(exact)
    raise ValueError("Give a positive amount in dollars and whole cents, like 1850.00.")


def calendar_date(
    text: str,
    order: Callable[[], DateOrder | None],
    stated: DateOrder | None = None,
    *,
    may_be_old: bool = False,
) -> date:
    """Parse a date in any of the usual forms.

    `order` is asked only about a date like 03/04/2027, and only if none is `stated`. A date that
    `may_be_old` says when something began, which may have been before 2000.
    """
    words = " ".join(text.lower().split())
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day = map(int, found.groups())
    elif found := _NUMERIC_DATE.fullmatch(text):
        first, second, year = map(int, found.groups())
        if stated and _order_shown(text) not in (None, stated):
            raise ValueError(f"{text} is not in the order {stated}. Write it as YYYY-MM-DD.")
        chosen = (
            stated or _order_shown(text) or (DateOrder.MONTH_FIRST if first == second else order())
        )
        if chosen is None:
            raise ValueError(
                f"{text} could have its month or its day first, and its column does not settle "
                "which. Give --date-order mdy or --date-order dmy, or write dates as YYYY-MM-DD."
            )
        if chosen is DateOrder.DAY_FIRST and year < 100:
            raise ValueError(f"{text} could begin with its day or its year. Write YYYY-MM-DD.")
        month, day = (first, second) if chosen is DateOrder.MONTH_FIRST else (second, first)
    elif found := _MONTH_NAME_FIRST.fullmatch(words):
        year, month, day = int(found[3]), _MONTHS.get(found[1], 0), int(found[2])
    elif found := _DAY_THEN_NAME.fullmatch(words):
        year, month, day = int(found[3]), _MONTHS.get(found[2], 0), int(found[1])
    else:
        raise ValueError("This is not a date. Write it as YYYY-MM-DD.")
    if may_be_old and _FIRST_YEAR_OF_1900S <= year < 100:
        year += 1900
    try:
        parsed = date(_full_year(year), month, day)
    except ValueError:
        raise ValueError(f"There is no such date as {text}. Write it as YYYY-MM-DD.") from None
    is_old = _EARLIEST_YEAR <= parsed.year < FIRST_DATE.year
    return parsed if may_be_old and is_old else check_date_range(parsed)


def order_of(column: Iterable[str]) -> DateOrder | None:
    """Return the order that a column's dates show, if some show one and none shows the other."""
    shown = set(map(_order_shown, column)) - {None}
    return shown.pop() if len(shown) == 1 else None


def expiry(text: str) -> date:
    """Parse a card's expiry. A spreadsheet turns 2030-12 into Dec-30, or that month's first day."""
    if found := re.fullmatch(rf"([0-9]{{4}})[/-]([0-9]{{1,2}})(?:[/-][0-9]+{_MIDNIGHT})?", text):
        year, month = int(found[1]), int(found[2])
    elif found := re.fullmatch(r"([0-9]{1,2})(?:/0?1(?=/....))? ?[/-] ?([0-9]{4}|[0-9]{2})", text):
        year, month = int(found[2]), int(found[1])
    elif found := re.fullmatch(r"([A-Za-z]+)[ -]([0-9]{4}|[0-9]{2})", text):
        year, month = int(found[2]), _MONTHS.get(found[1].lower(), 0)
    else:
        year = month = 0
    if not (1 <= month <= 12 and 2000 <= _full_year(year) <= 2099):
        raise ValueError("Give the card's expiry as YYYY-MM.")
    return last_day(_full_year(year), month)


def last4(text: str) -> str:
    """Parse the last four digits, and restore the leading zeros that a spreadsheet drops."""
    if not re.fullmatch("[0-9]{1,4}", text := _without_point(text)):
        raise ValueError("Give the card's last four digits, and never its whole number.")
    return text.zfill(4)


def routing_number(text: str) -> str:
    """Parse a routing number, and restore the leading zero that a spreadsheet drops.

    The check digit shows whether that is all that the spreadsheet did.
    """
    text = _without_point(text)
    is_short = re.fullmatch("[0-9]{8}", text)
    return check_routing_number(text.zfill(9) if is_short else re.sub("[ -]", "", text))


def time_of_day(text: str) -> time:
    found = re.fullmatch(r"([0-9]{1,2}):([0-5][0-9])(?::([0-5][0-9]))?\s*([AP]M)?", text.upper())
    if not found or int(found[1]) not in (range(1, 13) if found[4] else range(24)):
        raise ValueError("Give a time like 06:00 or 6:00 PM.")
    hour = int(found[1]) % 12 + 12 * (found[4] == "PM") if found[4] else int(found[1])
    return time(hour, int(found[2]), int(found[3] or 0))


def truth(text: str) -> bool:
    if (word := _without_point(text).lower()) not in _TRUTH:
        raise ValueError("Give yes or no.")
    return _TRUTH[word]


def whole_number(text: str, highest: int) -> int:
    text = _without_point(text)
    if not re.fullmatch("[0-9]{1,9}", text) or not 1 <= int(text) <= highest:
        raise ValueError(f"Give a whole number from 1 to {highest}.")
    return int(text)


def _without_point(text: str) -> str:
    """Turn 12.0 back into 12, unless it has over fifteen digits and so will have been rounded."""
    return found[1] if (found := re.fullmatch(r"([0-9]{1,15})\.0{1,2}", text)) else text


def _order_shown(text: str) -> DateOrder | None:
    if not (found := _NUMERIC_DATE.fullmatch(text)):
        return None
    if int(found[2]) > 12:
        return DateOrder.MONTH_FIRST
    return DateOrder.DAY_FIRST if int(found[1]) > 12 else None


def _full_year(year: int) -> int:
    return year + 2000 if year < 100 else year
