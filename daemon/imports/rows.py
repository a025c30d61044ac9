"""A file of schedules, as checked rows and as the faults of the rows that fail."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any
from uuid import UUID

from actors.instructions.imports import Row, SavedCard
from actors.rules.intake import Terms
from daemon import fields
from daemon.imports import cells
from daemon.imports.cells import DateOrder
from daemon.imports.table import Cells, Table
from gateway.cards import TOKEN_PATTERN
from storage.records import Direction
from timers.rails import Convention, Rail
from timers.recurrence import Unit
from timers.repeat import Repeat
from timers.rrule import MAX_COUNT

_REPEATS = {
    "once": None,
    "daily": Repeat(Unit.DAY),
    "weekly": Repeat(Unit.WEEK),
    "biweekly": Repeat(Unit.WEEK, interval=2),
    "semimonthly": Repeat(Unit.MONTH, days=(15, -1)),
    "monthly": Repeat(Unit.MONTH),
    "quarterly": Repeat(Unit.MONTH, interval=3),
    "yearly": Repeat(Unit.YEAR),
}
_REQUIRED = (
    "user_id",
    "name",
    "amount",
    "start",
    "gateway_customer",
    "gateway_token",
    "last4",
    "expires",
)
_AS_IN_TERMS = (
    "name",
    "start",
    "reference",
    "time_zone",
    "rail",
    "direction",
    "convention",
    "priority",
)


@dataclass(frozen=True, slots=True)
class Fault:
    line: int
    column: str | None
    detail: str


class ScheduleFile:
    def __init__(
        self, path: Path, encoding: str = "utf-8-sig", date_order: DateOrder | None = None
    ) -> None:
        def dates(column: str) -> Callable[[str], object]:
            def survey() -> DateOrder | None:
                return cells.order_of(row.by_column.get(column, "") for row in self._table)

            return partial(cells.calendar_date, order=cache(lambda: date_order or survey()))

        self._readers: dict[str, Callable[[str], object]] = {
            "user_id": lambda text: fields.check_user_id(cells.identifier(text)),
            "name": _name,
            "merchant": _name,
            "amount": lambda text: cells.amount_cents(text, self._table.delimiter == ";"),
            "start": dates("start"),
            "repeat": _repeat,
            "time_zone": fields.check_zone,
            "email": lru_cache(maxsize=64)(fields.check_email),
            "gateway_customer": _customer,
            "gateway_token": _token,
            "last4": cells.last4,
            "expires": cells.expiry,
            "reference": lambda text: _name(cells.identifier(text)),
            "time": cells.time_of_day,
            "count": partial(cells.whole_number, highest=MAX_COUNT),
            "until": dates("until"),
            "priority": partial(cells.whole_number, highest=9),
            "rail": partial(_choice, Rail),
            "direction": partial(_choice, Direction),
            "convention": partial(_choice, Convention),
            "paid_through": dates("paid_through"),
            "paused": cells.truth,
        }
        self._table = Table(path, encoding, self._readers)
        if missing := [name for name in _REQUIRED if name not in self._table.columns]:
            raise self._table.error(f"The header lacks {', '.join(missing)}. Add them.")

    def __iter__(self) -> Iterator[Row | Fault]:
        for row in self._table:
            values, faults = self._read(row)
            yield from faults
            if not faults:
                yield _row(row.line, values)

    def _read(self, row: Cells) -> tuple[dict[str, Any], list[Fault]]:
        if row.unheaded:
            detail = "There are more cells than columns. Quote any cell that holds a comma."
            return {}, [Fault(row.line, None, detail)]
        values, faults = {}, []
        for column, text in row.by_column.items():
            try:
                values[column] = self._readers[column](text)
            except ValueError as error:
                faults.append(Fault(row.line, column, str(error)))
        if empty := [name for name in _REQUIRED if name not in row.by_column]:
            faults.append(Fault(row.line, ", ".join(empty), "This cannot be empty."))
        if not faults and values.keys() & {"count", "until"} and not values.get("repeat"):
            faults.append(Fault(row.line, "repeat", "`count` and `until` need a repeat."))
        return values, faults


def _row(line: int, values: dict[str, Any]) -> Row:
    terms = {name: values[name] for name in _AS_IN_TERMS if name in values}
    if "time" in values:
        terms["time_of_day"] = values["time"]
    if repeat := values.get("repeat"):
        terms["repeat"] = replace(repeat, count=values.get("count"), until=values.get("until"))
    return Row(
        line=line,
        user_id=values["user_id"],
        email=values.get("email"),
        card=SavedCard(
            values["gateway_customer"], values["gateway_token"], values["last4"], values["expires"]
        ),
        terms=Terms(
            merchant=values.get("merchant", values["name"]),
            payment_method_id=UUID(int=0),
            amount_cents=values["amount"],
            **terms,
        ),
        paid_through=values.get("paid_through"),
        paused=values.get("paused", False),
    )


def _name(text: str) -> str:
    if len(text) > fields.MAX_NAME:
        raise ValueError(f"This may have up to {fields.MAX_NAME} characters. Shorten it.")
    return fields.clean_text(text)


def _customer(text: str) -> str:
    if not (re.fullmatch(TOKEN_PATTERN, text) and text.startswith("cus_")):
        raise ValueError("Give the provider's id for the customer, like cus_123.")
    return text


def _token(text: str) -> str:
    if not re.fullmatch(TOKEN_PATTERN, text) or text.startswith("cus_"):
        raise ValueError("Give the provider's id for the card, like pm_123, and never its number.")
    return text


def _repeat(text: str) -> Repeat | None:
    if (word := re.sub("[ -]", "", text.lower())) in _REPEATS:
        return _REPEATS[word]
    if "FREQ=" in text.upper() and re.fullmatch(r"[ -~]{1,500}", text):
        return Repeat(rrule=text)
    raise ValueError(f"Give one of {', '.join(_REPEATS)}, or an RRULE.")


def _choice(kind: type[StrEnum], text: str) -> StrEnum:
    try:
        return kind(text.lower().replace(" ", "_"))
    except ValueError:
        raise ValueError(f"Give {' or '.join(kind)}.") from None
