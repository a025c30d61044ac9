"""A schedule's amount and dates, as someone would say them on the phone."""

import calendar
from datetime import date

from daemon.ops.client import Json
from gateway.money import dollars
from gateway.rendering.words import counted

_WEEKDAYS = {name[:2].lower(): name for name in calendar.day_name}
_UNITS = {"DAILY": "day", "WEEKLY": "week", "MONTHLY": "month", "YEARLY": "year"}


def terms(schedule: Json) -> str:
    """Say how much a schedule pays, and when."""
    said = _on_trigger(schedule) if schedule["when"] else _on_dates(schedule)
    if schedule["total_cents"]:
        said += f", until {dollars(schedule['total_cents'])} is paid"
    return f"{said[0].upper()}{said[1:]}"


def status(schedule: Json) -> str:
    until = schedule["paused_until"]
    return f"Paused until {until}" if until else str(schedule["status"]).capitalize()


def next_date(schedule: Json) -> str:
    return str(schedule["next_payments"][0]["value_date"]) if schedule["next_payments"] else ""


def _on_dates(schedule: Json) -> str:
    amount, start = dollars(schedule["amount_cents"]), date.fromisoformat(schedule["start"])
    if not (repeat := schedule["repeat"]):
        return f"{amount} once, on {start}"
    if "rrule" in repeat and not (repeat := _as_fields(repeat["rrule"])):
        return f"{amount} on dates of its own, from {start}"
    unit, interval = repeat["every"].replace("_", " "), repeat.get("interval", 1)
    said = (
        f"{amount} every {counted(interval, unit) if interval > 1 else unit}{_days(repeat, start)}"
    )
    if "count" in repeat:
        return f"{said}, {counted(repeat['count'], 'time')} from {start}"
    return f"{said}, through {repeat['until']}" if "until" in repeat else said


def _days(repeat: Json, start: date) -> str:
    weekdays = " and ".join(_WEEKDAYS[each[:2].lower()] for each in repeat.get("weekdays", ()))
    if "nth" in repeat:
        return f" on the {_ordinal(repeat['nth'])} {weekdays or f'{start:%A}'}"
    if "business_days" in repeat:
        return f" on the {' and '.join(map(_ordinal, repeat['business_days']))} business day"
    days = [_ordinal(each) + " day" * (each < 0) for each in repeat.get("days", [start.day])]
    return {
        "week": f" on {weekdays or f'{start:%A}'}",
        "month": f" on the {' and '.join(days)}",
        "year": f" on {start:%B} {start.day}",
    }.get(repeat["every"], "")


def _as_fields(rrule: str) -> Json | None:
    """Return a plain RRULE as the API's separate fields, or None for any other."""
    parts = dict(
        part.partition("=")[::2] for part in rrule.upper().removeprefix("RRULE:").split(";")
    )
    fields: Json = {
        "every": _UNITS.get(parts.pop("FREQ", "")),
        "interval": int(parts.pop("INTERVAL", 1)),
    }
    if "COUNT" in parts:
        fields["count"] = int(parts.pop("COUNT"))
    if fields["every"] == "month" and "BYMONTHDAY" in parts:
        fields["days"] = list(map(int, parts.pop("BYMONTHDAY").split(",")))
    if fields["every"] == "week" and "BYDAY" in parts:
        fields["weekdays"] = parts.pop("BYDAY").split(",")
    return fields if fields["every"] and not parts else None


def _ordinal(number: int) -> str:
    if number < 0:
        return "last" if number == -1 else f"{_ordinal(-number)} last"
    suffix = "th" if 11 <= number <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"


def _on_trigger(schedule: Json) -> str:
    when, cents = schedule["when"], schedule["amount_cents"]
    if when["type"] == "bill":
        before = counted(when["business_days_before"], "business day")
        varying, occasion = (
            f"the {when['pay']}",
            f"of each bill for {when['account']}, {before} before it is due",
        )
    elif when["type"] == "low_balance":
        varying = f"enough to reach {dollars(when['top_up_to_cents'] or 0)}"
        occasion = f"whenever {when['account']} falls below {dollars(when['below_cents'])}"
    elif when["type"] == "deposit":
        varying = f"{when['percent']}%"
        occasion = f"of each deposit over {dollars(when['over_cents'])} in {when['account']}"
    else:
        varying, occasion = "the same amount", "whenever the payment that it follows settles"
    if cents is not None:
        return f"{dollars(cents)} {occasion}"
    return f"{varying} {occasion}, up to {dollars(schedule['max_amount_cents'])}"
