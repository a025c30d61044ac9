"""A file of schedules, as checked rows and as the faults of the rows that fail."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict, dataclass, replace
from datetime import date, datetime, time
from enum import StrEnum
from functools import cache, lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args
from uuid import UUID

import orjson
from pydantic import TypeAdapter, ValidationError

from actors.commands.methods.accounts import NewAccount
from actors.commands.schedule_imports.rows import SavedCard, ScheduleRow
from actors.rules.schedules.intake import Terms
from daemon import fields
from daemon.api.fields.conditions import FundingIn, LineItems, as_line_items
from daemon.api.fields.schedules import RepeatIn
from daemon.imports import cells
from daemon.imports.cells import DateOrder
from daemon.imports.sheets import Unusable
from daemon.imports.table import TOO_MANY_CELLS, Cells, ReadOptions, Table
from gateway.bank import AccountType, BankAccount, HolderType
from gateway.cards import TOKEN_PATTERN
from storage.model.methods import Mandate, MandateKind
from storage.model.payments import Direction
from timers.calendars import FIRST_DATE, Convention
from timers.local import LocalTime
from timers.rails import RAIL_ZONE, Rail
from timers.recurrence import Unit
from timers.repeat import Repeat
from timers.rrule import MAX_COUNT

REPEATS = {
    "once": None,
    "daily": Repeat(Unit.DAY),
    "weekly": Repeat(Unit.WEEK),
    "biweekly": Repeat(Unit.WEEK, interval=2),
    "semimonthly": Repeat(Unit.MONTH, days=(15, -1)),
    "monthly": Repeat(Unit.MONTH),
    "quarterly": Repeat(Unit.MONTH, interval=3),
    "yearly": Repeat(Unit.YEAR),
}
_WORDS = {repeat: word for word, repeat in REPEATS.items()}
_OTHER_REPEATS = {
    **dict.fromkeys(("onetime", "oneoff"), REPEATS["once"]),
    **dict.fromkeys(("fortnightly", "everytwoweeks", "every2weeks"), REPEATS["biweekly"]),
    **dict.fromkeys(("twiceamonth", "twicemonthly"), REPEATS["semimonthly"]),
    **dict.fromkeys(("semiannual", "semiannually", "halfyearly"), Repeat(Unit.MONTH, interval=6)),
    **dict.fromkeys(("annual", "annually"), REPEATS["yearly"]),
}
_REQUIRED = ("user_id", "name", "amount", "start")
_FOR_A_CARD = ("gateway_customer", "gateway_token", "last4", "expires")
_FOR_AN_ACCOUNT = ("routing_number", "account_number")
_FOR_A_SAVED_ACCOUNT = ("routing_number", "gateway_token", "last4")
_OF_BOTH = {"routing_number", "gateway_customer"}
_OF_A_MANDATE = ("mandate_how", "mandate_given_at", "mandate_expires", "mandate_max_amount")
_AS_IN_TERMS = (
    "funding",
    "line_items",
    "metadata",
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
_MANDATE_AND_CREDIT = (
    "This row has a mandate, which is for collecting, and --direction credit says to pay it. "
    "Give debit or credit in its `direction` column."
)


@dataclass(frozen=True, slots=True)
class Fault:
    """What is wrong with one row, or with one of its cells."""

    line: int
    column: str | None
    detail: str


class ScheduleFile:
    """A spreadsheet of schedules. Iterating over it gives each checked row, or its faults."""

    def __init__(self, path: Path, reading: ReadOptions | None = None) -> None:
        self.path, reading = path, reading or ReadOptions()

        def dates(column: str, may_be_old: bool = False) -> Callable[[str], date]:
            def survey() -> DateOrder | None:
                return cells.order_of(row.by_column.get(column, "") for row in self._table)

            return partial(
                cells.calendar_date,
                order=cache(survey),
                stated=reading.date_order,
                may_be_old=may_be_old,
            )

        @cache
        def has_points() -> bool:
            return any(cells.has_decimal_point(r.by_column.get("amount", "")) for r in self._table)

        def amount(text: str) -> int:
            return cells.amount_cents(text, self._table.by_semicolons, has_points)

        skipped = dates("skip")

        self._readers: dict[str, Callable[[str], object]] = {
            "user_id": lambda text: fields.check_user_id(cells.identifier(text)),
            "name": _name,
            "merchant": _name,
            "amount": amount,
            "start": dates("start", may_be_old=True),
            "repeat": _repeat,
            "time_zone": fields.check_zone,
            "email": lru_cache(maxsize=64)(fields.check_email),
            "gateway_customer": _customer,
            "gateway_token": _token,
            "last4": cells.last4,
            "expires": cells.expiry,
            "routing_number": cells.routing_number,
            "account_number": cells.account_number,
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
            "paused_until": dates("paused_until"),
            "skip": lambda text: tuple(skipped(day.strip()) for day in text.split(";")),
            "mandate_how": partial(_word, get_args(MandateKind)),
            "mandate_given_at": partial(_instant, dates("mandate_given_at", may_be_old=True)),
            "mandate_expires": dates("mandate_expires"),
            "mandate_max_amount": amount,
            "funding": lambda text: _json(FundingIn, text).as_record(),
            "line_items": lambda text: as_line_items(_json(LineItems, text)),
            "metadata": lambda text: _json(fields.MetadataIn, text),
            "user_metadata": lambda text: _json(fields.MetadataIn, text),
            "method_metadata": lambda text: _json(fields.MetadataIn, text),
            "retry": cells.truth,
            "payer_may_edit": cells.truth,
            "daily_limit": amount,
        }
        self._table = Table(path, reading, self._readers)
        self._defaults = {"direction": reading.direction} if reading.direction else {}
        self._pays_by_default = reading.direction is Direction.CREDIT
        self.sheet_read, self.sheets_not_read = self._table.sheet_read, self._table.sheets_not_read
        columns = self._table.columns
        self._only_method = None if "gateway_token" in columns else _FOR_AN_ACCOUNT
        if missing := min(_lacking(columns, _FOR_A_CARD), _lacking(columns), key=len):
            raise self._table.error(f"The header lacks {', '.join(missing)}. Add them.")

    def __iter__(self) -> Iterator[ScheduleRow | Fault]:
        for row in self._table:
            values, faults = self._read(row)
            yield from faults
            if not faults:
                yield _row(row.line, self._defaults | values)

    def _read(self, row: Cells) -> tuple[dict[str, Any], list[Fault]]:
        if row.fault:
            return {}, [Fault(row.line, None, row.fault)]
        values: dict[str, Any] = {}
        faults = []
        for column, text in row.by_column.items():
            try:
                if isinstance(text, Unusable):
                    raise ValueError(text)
                values[column] = self._readers[column](text)
            except ValueError as error:
                faults.append(Fault(row.line, column, str(error)))
        if row.overlong and (faults or _splits_an_amount(row)):
            return {}, [Fault(row.line, None, TOO_MANY_CELLS)]
        given = row.by_column.keys()
        if ("gateway_token" in given and "account_number" in given) or given >= _OF_BOTH:
            faults.append(Fault(row.line, None, "Give a card or a bank account, and not both."))
        elif empty := _lacking(given, self._only_method):
            remedy = " If this row is a total or a note, delete it." * ("start" in empty)
            faults.append(Fault(row.line, ", ".join(empty), f"This cannot be empty.{remedy}"))
        elif given & _OF_A_MANDATE and "routing_number" not in given:
            faults.append(Fault(row.line, "mandate_how", "Only a bank account has a mandate."))
        elif given & _OF_A_MANDATE and (empty := [n for n in _OF_A_MANDATE[:2] if n not in given]):
            faults.append(Fault(row.line, ", ".join(empty), "A mandate needs this."))
        if "mandate_how" in given and "direction" not in given and self._pays_by_default:
            faults.append(Fault(row.line, "direction", _MANDATE_AND_CREDIT))
        if not faults and values.keys() & {"count", "until"} and not values.get("repeat"):
            faults.append(Fault(row.line, "repeat", "`count` and `until` need a repeat."))
        if not faults and values["start"] < FIRST_DATE and _needs_a_calendar(values.get("repeat")):
            remedy = f"Duly knows business days only from {FIRST_DATE}. Give a later due date."
            faults.append(Fault(row.line, "start", remedy))
        return values, faults


def repeat_as_text(repeat: Repeat | None) -> str | None:
    """Write a repeat as the `repeat` column takes it."""
    if repeat is None or repeat in _WORDS:
        return _WORDS[repeat]
    stated = {name: value for name, value in asdict(repeat).items() if value}
    return repeat.rrule if stated.keys() == {"rrule"} else orjson.dumps(stated).decode()


def _needs_a_calendar(repeat: Repeat | None) -> bool:
    return repeat is not None and (repeat.every is Unit.BUSINESS_DAY or bool(repeat.business_days))


def _splits_an_amount(row: Cells) -> bool:
    """Return whether an unquoted amount like 1,850.00 seems to have been split into two cells."""
    return any(
        column.endswith("amount") and re.fullmatch(r"\$?[0-9]{1,3},[0-9]{3}(\.[0-9]+)?", f"{a},{b}")
        for (column, a), (_, b) in pairwise(row.by_column.items())
    )


def _row(line: int, values: dict[str, Any]) -> ScheduleRow:
    terms = {name: values[name] for name in _AS_IN_TERMS if name in values}
    terms |= {name: values[column] for column, name in _RENAMED.items() if column in values}
    if repeat := values.get("repeat"):
        terms["repeat"] = replace(
            repeat, **{n: values[n] for n in ("count", "until") if n in values}
        )
    return ScheduleRow(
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
        paused=values.get("paused", "paused_until" in values),
        paused_until=values.get("paused_until"),
        skip=values.get("skip", ()),
        never_retry=values.get("retry") is False,
        payer_may_edit=values.get("payer_may_edit", False),
        daily_limit_cents=values.get("daily_limit"),
        user_metadata=values.get("user_metadata", {}),
        method_metadata=values.get("method_metadata", {}),
        lacks_direction="routing_number" in values
        and not values.keys() & {"direction", "mandate_how"},
    )


def _lacking(columns: Collection[str], method: tuple[str, ...] | None = None) -> list[str]:
    if method is None and any(name in columns for name in _FOR_AN_ACCOUNT):
        saved = "gateway_token" in columns and "account_number" not in columns
        method = _FOR_A_SAVED_ACCOUNT if saved else _FOR_AN_ACCOUNT
    return [name for name in (*_REQUIRED, *(method or _FOR_A_CARD)) if name not in columns]


def _method(values: dict[str, Any]) -> SavedCard | NewAccount:
    if "routing_number" not in values:
        return SavedCard(*(values[name] for name in _FOR_A_CARD))
    kinds = {name: values[name] for name in ("account_type", "holder_type") if name in values}
    number = values.get("account_number") or values["last4"]
    numbers, mandate = BankAccount(values["routing_number"], number, **kinds), None
    if "mandate_how" in values:
        limits = (values.get("mandate_expires"), values.get("mandate_max_amount"))
        mandate = Mandate(values["mandate_given_at"], values["mandate_how"], *limits)
    # Whoever runs an import speaks for the service. Being paid is no consent to being debited.
    debited = values.get("direction") is not Direction.CREDIT
    holder, verified = values.get("holder_name", ""), values.get("verified", debited)
    return NewAccount(numbers, holder, verified, mandate, token=values.get("gateway_token"))


def _instant(day: Callable[[str], date], text: str) -> datetime:
    """Parse an instant. With no zone it is in New York, and a date alone means its start."""
    if re.search(r":[0-9.]+(Z|[+-][0-9:]{5})$", text):
        return fields.parse_instant(text)
    if found := re.fullmatch(r"(.+?)[T ]([0-9]{1,2}:[0-9:]+)(?:\.[0-9]+)?( ?[AP]M)?", text):
        at = cells.time_of_day(found[2] + (found[3] or ""))
        return LocalTime(at, RAIL_ZONE).on(day(found[1]))
    return LocalTime(time(0), RAIL_ZONE).on(day(text))


def _json(kind: Any, text: str) -> Any:
    try:
        return _adapter(kind).validate_python(orjson.loads(text))
    except ValidationError as error:
        field, message = fields.explain(error.errors())[0]
        raise ValueError(f"{field}: {message}" if field else message) from None
    except orjson.JSONDecodeError:
        raise ValueError("Give this as JSON, as the API takes it.") from None


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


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
    if (word := re.sub("[ -]", "", text.lower())) in REPEATS:
        return REPEATS[word]
    if word in _OTHER_REPEATS:
        return _OTHER_REPEATS[word]
    if text.startswith("{"):
        return Repeat(**dict(_json(RepeatIn, text)))
    if "FREQ=" in text.upper() and re.fullmatch(r"[ -~]{1,500}", text):
        return Repeat(rrule=text)
    raise ValueError(f"Give one of {', '.join(REPEATS)}, or an RRULE.")


def _choice(kind: type[StrEnum], text: str) -> StrEnum:
    try:
        return kind(text.lower().replace(" ", "_"))
    except ValueError:
        raise ValueError(f"Give {' or '.join(kind)}.") from None
