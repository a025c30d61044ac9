"""The admin API's values, as staff read them. Times are New York's, as the rails' are."""

import re
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from gateway.money import dollars
from gateway.rendering.words import RAIL_NAMES
from timers.rails import RAIL_ZONE

_PROCESS = re.compile(r"(.+):([0-9]+):[0-9a-f]{6}")


def in_new_york(instant: str) -> datetime:
    return datetime.fromisoformat(instant).astimezone(ZoneInfo(RAIL_ZONE))


def moment(instant: str) -> str:
    return f"{in_new_york(instant):%Y-%m-%d %H:%M}"


def minute(instant: str) -> str:
    return f"{in_new_york(instant):%a %H:%M}"


def words(code: str) -> str:
    return code.replace("_", " ")


def label(code: str) -> str:
    return words(code).capitalize()


def rail(code: Any) -> str:
    return RAIL_NAMES.get(code) or label(code)


def count(number: int) -> str:
    return f"{number:,}"


def percent(share: float) -> str:
    return f"{share:.2%}"


def span(seconds: float) -> str:
    """Write a duration in the largest unit of which it has at least two."""
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def listed(values: list[object]) -> str:
    return ", ".join(map(str, values))


def pairs(detail: dict[str, Any]) -> str:
    given = {name: value for name, value in detail.items() if value is not None}
    shown = {name: dollars(v) if name.endswith("_cents") else v for name, v in given.items()}
    return "; ".join(f"{label(name.removesuffix('_cents'))}: {v}" for name, v in shown.items())


def yes(truth: bool) -> str:
    return "yes" if truth else "no"


def day(instant: str) -> str:
    local = in_new_york(instant)
    return f"{local:%B} {local.day}"


def dollars_if_any(cents: int) -> str:
    return dollars(cents) if cents else ""


def actor(name: str) -> str:
    """Say who did something. A process of Duly's has a name that means nothing to staff."""
    if _PROCESS.fullmatch(name) or name.lower() == "duly":
        return "Duly"
    role, _, who = name.partition(":")
    return f"{who} ({role})" if who else f"Duly ({words(name)})"


def process(name: str) -> str:
    named = _PROCESS.fullmatch(name)
    return f"Process {named[2]} on {named[1]}" if named else name
