"""The types of what people send, and plain words for what is wrong with it."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time
from typing import Annotated, Any

from email_validator import EmailNotValidError, validate_email
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictInt

from gateway.bank import is_routing_number
from gateway.remittance import ADDENDA_WIDTH, in_ascii
from timers.calendars import FIRST_DATE, LAST_DATE
from timers.local import zone_names

MAX_NAME = 140
_METADATA_KEYS, _METADATA_KEY, _METADATA_VALUE, _METADATA_IN_ALL = 50, 40, 500, 4000

# Pydantic puts these in a field's path, where the sender wrote no such thing.
_UNION_TAGS = {"balance", "bill", "deposit", "low_balance", "settled"}
_PLAIN_WORDS = {
    "missing": "This is required.",
    "extra_forbidden": "This is not known. Check its spelling, or remove it.",
    "int_type": "Give a whole number, with no quotes and no fraction.",
    "uuid_parsing": "Give an id exactly as the API returned it.",
    "model_attributes_type": "Give a JSON object.",
    "too_short": "Give at least one, or leave this out.",
    "model_type": "Give a JSON object.",
    "union_tag_not_found": "Give its `type`.",
}


class Strict(BaseModel):
    """The base of request bodies. It refuses unknown fields, and never echoes input in errors."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


class Section(BaseModel):
    """The base of each section of the settings. It is frozen, and refuses unknown names."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


def explain(errors: Iterable[Mapping[str, Any]]) -> list[tuple[str, str]]:
    """Return each error's field and message. The input is never echoed: it may be a card number."""
    explained: list[tuple[str, str]] = []
    for error in errors:
        if error["type"] == "too_short" and explained:
            continue  # the list is short only because its items were refused
        unknown = error["loc"][-1:] if error["type"] == "extra_forbidden" else ()
        path = [part for part in error["loc"] if part not in _UNION_TAGS or part in unknown]
        field = ".".join(str(part) for part in path)
        message = _PLAIN_WORDS.get(error["type"]) or error["msg"].removeprefix("Value error, ")
        if field.endswith("_cents") and error["type"] == "int_type":
            message = "Give whole cents, as a number with no fraction: 4500 is $45.00."
        if error["type"] == "too_long":
            message = f"Give up to {error['ctx']['max_length']:,} of these."
        if error["type"] == "union_tag_invalid":
            message = f"Its `type` must be one of {error['ctx']['expected_tags']}."
        explained.append((field, message.removesuffix(".") + "."))
    return explained


def clean_text(text: str) -> str:
    """Trim and normalize one line of text, and refuse it if empty or it has control characters."""
    text = unicodedata.normalize("NFC", text.strip())
    if not text:
        raise ValueError("This cannot be empty.")
    if re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", text):
        raise ValueError("Give one line of text, with no control characters.")
    return text


def check_user_id(text: str) -> str:
    """Check a user's id. It is not trimmed, since it must equal the subject of their tokens."""
    if not re.fullmatch(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,255}", text):
        raise ValueError("A user's id has 1 to 255 characters, and no control characters.")
    return text


def check_zone(name: str) -> str:
    if name not in zone_names():
        raise ValueError("This is not a time zone. Use an IANA name, like America/Chicago.")
    return name


def check_email(address: str) -> str:
    try:
        checked = validate_email(address.strip(), check_deliverability=False, test_environment=True)
    except EmailNotValidError:
        raise ValueError("This is not an email address. Give one like ana@example.com.") from None
    return checked.normalized


def check_routing_number(text: str) -> str:
    if not is_routing_number(text.strip()):
        raise ValueError(
            "This is not nine digits with the right check digit. Look for a mistyped one."
        )
    return text.strip()


def check_account_number(text: str) -> str:
    if not re.fullmatch("[0-9]{4,17}", digits := re.sub("[ -]", "", text)):
        raise ValueError("An account number has 4 to 17 digits.")
    return digits


def check_company_id(text: str) -> str:
    if not re.fullmatch("[ -~]{1,10}", text.strip()):
        raise ValueError("Give up to ten characters, as a Nacha file's batch header has them.")
    return text.strip()


def check_remittance(text: str) -> str:
    if not 0 < len(in_ascii(text)) <= ADDENDA_WIDTH:
        raise ValueError(f"Give up to {ADDENDA_WIDTH} characters, as they are spelt in ASCII.")
    return text


def check_date_range(day: date) -> date:
    if not FIRST_DATE <= day <= LAST_DATE:
        raise ValueError(f"Give a date from {FIRST_DATE} to {LAST_DATE}.")
    return day


def check_metadata(given: object) -> dict[str, str]:
    """Keys and values are kept exactly as they are given. Null is the same as no keys."""
    given = {} if given is None else given
    if not isinstance(given, dict) or not all(isinstance(v, str) for v in given.values()):
        raise ValueError('Give an object whose values are strings, like {"order": "1001"}.')
    texts = [*given, *given.values()]
    if (
        len(given) > _METADATA_KEYS
        or not all(
            0 < len(k) <= _METADATA_KEY and len(v) <= _METADATA_VALUE for k, v in given.items()
        )
        or sum(map(len, texts)) > _METADATA_IN_ALL
    ):
        raise ValueError(
            f"Give up to {_METADATA_KEYS} keys of 1 to {_METADATA_KEY} characters, with values of "
            f"up to {_METADATA_VALUE}, and {_METADATA_IN_ALL:,} characters in all."
        )
    if re.search(r"[\x00\ud800-\udfff]", "".join(texts)):
        raise ValueError("Give text, with no null characters.")
    return given


def _date(value: object) -> date:
    try:
        day = date.fromisoformat(value if isinstance(value, str) and len(value) == 10 else "")
    except ValueError:
        raise ValueError("Give a date that exists, as YYYY-MM-DD.") from None
    return check_date_range(day)


def parse_instant(value: object) -> datetime:
    try:
        instant = value if isinstance(value, datetime) else datetime.fromisoformat(str(value))
    except ValueError:
        instant = None
    if instant is None or instant.tzinfo is None:
        raise ValueError("Give an instant with its offset, like 2027-01-31T14:00:00Z.")
    if not FIRST_DATE < instant.date() < LAST_DATE:
        raise ValueError(f"Give an instant between {FIRST_DATE} and {LAST_DATE}.")
    return instant.astimezone(UTC)


def _time_of_day(value: object) -> time:
    if isinstance(value, time):  # as TOML gives it
        return value
    if not (isinstance(value, str) and re.fullmatch(r"([01]\d|2[0-3])(:[0-5]\d){1,2}", value)):
        raise ValueError("Give a time on the 24-hour clock, as HH:MM.")
    return time.fromisoformat(value)


Name = Annotated[str, Field(max_length=MAX_NAME), AfterValidator(clean_text)]
Line = Annotated[str, Field(max_length=500), AfterValidator(clean_text)]
Remittance = Annotated[Line, AfterValidator(check_remittance)]
CompanyId = Annotated[str, AfterValidator(check_company_id)]
UserId = Annotated[str, AfterValidator(check_user_id)]
Zone = Annotated[str, AfterValidator(check_zone)]
RoutingNumber = Annotated[str, AfterValidator(check_routing_number)]
AccountNumber = Annotated[str, AfterValidator(check_account_number)]
Email = Annotated[str, Field(max_length=254), AfterValidator(check_email)]
Date = Annotated[date, BeforeValidator(_date)]
Instant = Annotated[datetime, BeforeValidator(parse_instant)]
TimeOfDay = Annotated[time, BeforeValidator(_time_of_day), Field(examples=["06:00"])]
Cents = Annotated[StrictInt, Field(description="Whole cents, within the rail's limit.")]
Priority = Annotated[StrictInt, Field(ge=1, le=9, description="1 goes first.")]
MetadataIn = Annotated[dict[str, str], BeforeValidator(check_metadata)]
