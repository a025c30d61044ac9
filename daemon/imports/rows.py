"""A file of schedules, as checked rows and as the faults of the rows that fail."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, get_args
from uuid import UUID

from actors.instructions.accounts import NewAccount
from actors.instructions.imports import Row, SavedCard
from actors.rules.intake import Terms
from daemon import fields
from daemon.imports import cells
from daemon.imports.cells import DateOrder
from daemon.imports.table import Cells, Table
from gateway.bank import AccountType, BankAccount, HolderType
from gateway.cards import TOKEN_PATTERN
from storage.records import Direction
from timers.calendars import Convention
from timers.rails import Rail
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
_REQUIRED = ("user_id", "name", "amount", "start")
_FOR_A_CARD = ("gateway_customer", "gateway_token", "last4", "expires")
_FOR_AN_ACCOUNT = ("routing_number", "account_number")
_AS_IN_TERMS = (
    "name",
    "start",
    "reference",
    "time_zone",
    "rail",
    "same_day",
    "payroll",
    "direction",
    "convention",
    "priority",
)
_RENAMED = {"time": "time_of_day", "window": "window_name"}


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
            "routing_number": cells.routing_number,
            "account_number": lambda text: fields.check_account_number(cells.identifier(text)),
            "account_type": partial(_word, get_args(AccountType)),
            "holder_name": _name,
            "holder_type": partial(_word, get_args(HolderType)),
            "verified": cells.truth,
            "same_day": cells.truth,
            "window": _name,
            "payroll": cells.truth,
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
        if missing := _lacking(self._table.columns):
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
        if row.by_column.keys() & _FOR_AN_ACCOUNT and row.by_column.keys() & _FOR_A_CARD[:2]:
            faults.append(Fault(row.line, None, "Give a card or a bank account, and not both."))
        elif empty := _lacking(row.by_column):
            faults.append(Fault(row.line, ", ".join(empty), "This cannot be empty."))
        if not faults and values.keys() & {"count", "until"} and not values.get("repeat"):
            faults.append(Fault(row.line, "repeat", "`count` and `until` need a repeat."))
        return values, faults


def _row(line: int, values: dict[str, Any]) -> Row:
    terms = {name: values[name] for name in _AS_IN_TERMS if name in values}
    terms |= {name: values[column] for column, name in _RENAMED.items() if column in values}
    if repeat := values.get("repeat"):
        terms["repeat"] = replace(repeat, count=values.get("count"), until=values.get("until"))
    return Row(
        line=line,
        user_id=values["user_id"],
        email=values.get("email"),
        method=_method(values),
        terms=Terms(
            merchant=values.get("merchant", values["name"]),
            payment_method_id=UUID(int=0),
            amount_cents=values["amount"],
            **terms,
        ),
        paid_through=values.get("paid_through"),
        paused=values.get("paused", False),
    )


def _lacking(columns: Collection[str]) -> list[str]:
    by_bank = any(name in columns for name in _FOR_AN_ACCOUNT)
    needed = (*_REQUIRED, *(_FOR_AN_ACCOUNT if by_bank else _FOR_A_CARD))
    return [name for name in needed if name not in columns]


def _method(values: dict[str, Any]) -> SavedCard | NewAccount:
    if "account_number" not in values:
        return SavedCard(*(values[name] for name in _FOR_A_CARD))
    kinds = {name: values[name] for name in ("account_type", "holder_type") if name in values}
    numbers = BankAccount(values["routing_number"], values["account_number"], **kinds)
    # Whoever runs an import speaks for the service.
    return NewAccount(numbers, values.get("holder_name", ""), values.get("verified", True))


def _word(words: tuple[str, ...], text: str) -> str:
    if text.lower() not in words:
        raise ValueError(f"Give {' or '.join(words)}.")
    return text.lower()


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
