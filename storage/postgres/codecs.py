"""How JSON, dates and instants cross between PostgreSQL and Python.

PostgreSQL can hold values that Python cannot, such as a year that was typed with five digits.
asyncpg's own codecs would fail the whole query for one of those, with every other user's rows.
These give `UNREADABLE` instead, which no record accepts, so that only its own row is damaged.
"""

from datetime import UTC, date, datetime, timedelta
from typing import Any

import asyncpg
import orjson

UNREADABLE = object()

# PostgreSQL counts days and microseconds from here.
_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_EPOCH_DAY = _EPOCH.toordinal()
_MICROSECOND = timedelta(microseconds=1)
_INFINITE_DATES = {-(2**31): date.min, 2**31 - 1: date.max}  # its lowest and highest counts
_DAYS_OF_INFINITE = {day: days for days, day in _INFINITE_DATES.items()}


async def install(connection: Any) -> None:
    """Have a new connection use these codecs."""
    for name, form, encoder, decoder in (
        ("jsonb", "binary", _to_jsonb, _from_jsonb),
        ("date", "tuple", _to_days, _from_days),
        ("timestamptz", "tuple", _to_microseconds, _from_microseconds),
    ):
        await connection.set_type_codec(
            name, schema="pg_catalog", format=form, encoder=encoder, decoder=decoder
        )


def _to_jsonb(value: object) -> bytes:
    return b"\x01" + orjson.dumps(value, default=_as_text)


def _from_jsonb(data: bytes) -> object:
    try:
        return orjson.loads(data[1:])
    except orjson.JSONDecodeError:
        return UNREADABLE


def _as_text(value: object) -> str:
    if isinstance(value, bytes):
        return "\\x" + value.hex()
    if isinstance(value, asyncpg.pgproto.pgproto.UUID):
        return str(value)
    raise TypeError


def _to_days(day: date) -> tuple[int]:
    return (_DAYS_OF_INFINITE.get(day) or day.toordinal() - _EPOCH_DAY,)


def _from_days(count: tuple[int]) -> object:
    try:
        return date.fromordinal(_EPOCH_DAY + count[0])
    except (ValueError, OverflowError):
        return _INFINITE_DATES.get(count[0], UNREADABLE)


def _to_microseconds(instant: datetime) -> tuple[int]:
    return ((instant - _EPOCH) // _MICROSECOND,)


def _from_microseconds(count: tuple[int]) -> object:
    try:
        return _EPOCH + _MICROSECOND * count[0]
    except OverflowError:
        return UNREADABLE
