"""The admin API's values, as staff read them. Times are New York's, as the rails' are."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from actors.notifications.reason_wording import short_cause
from gateway.rendering.words import RAIL_NAMES
from timers.rails import RAIL_ZONE


def in_new_york(instant: str) -> datetime:
    return datetime.fromisoformat(instant).astimezone(ZoneInfo(RAIL_ZONE))


def moment(instant: str) -> str:
    return f"{in_new_york(instant):%Y-%m-%d %H:%M:%S}"


def minute(instant: str) -> str:
    return f"{in_new_york(instant):%a %H:%M}"


def words(code: str) -> str:
    return code.replace("_", " ")


def rail(code: Any) -> str:
    return RAIL_NAMES[code]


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


def pairs(detail: dict[str, object]) -> str:
    return "; ".join(f"{words(name)}: {value}" for name, value in detail.items())


def yes(truth: bool) -> str:
    return "yes" if truth else "no"


def waiting_retry(payment: dict[str, Any]) -> str | None:
    """Say why a payment waits for a retry and when that is, or return None if it does not."""
    if (payment["state"], payment["reason"]) != ("warehoused", "retry"):
        return None
    next_try = f"Next try: {_day(payment['release_at'])}."
    finished = [attempt for attempt in payment["attempts"] if attempt["finished_at"]]
    if not finished:
        return next_try
    last = max(finished, key=lambda attempt: attempt["number"])
    verb = "Returned" if last["outcome"] == "returned" else "Declined"
    return f"{verb} on {_day(last['finished_at'])}: {short_cause(last['reason'])}. {next_try}"


def _day(instant: str) -> str:
    local = in_new_york(instant)
    return f"{local:%B} {local.day}"
