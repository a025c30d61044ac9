"""Dates and instants mean the same to Duly as to PostgreSQL."""

from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import asyncpg
import pytest

from storage.postgres.codecs import UNREADABLE

BOTH_WAYS = [
    ("date", "2027-01-05", date(2027, 1, 5)),
    ("date", "2000-01-01", date(2000, 1, 1)),
    ("date", "1999-12-31", date(1999, 12, 31)),
    ("date", "infinity", date.max),
    ("date", "-infinity", date.min),
    ("date[]", "{2027-01-05,NULL}", [date(2027, 1, 5), None]),
    ("timestamptz", "1999-12-31 23:59:59.999999Z", datetime(1999, 12, 31, 23, 59, 59, 999999, UTC)),
    ("timestamptz", "2027-07-05 13:00Z", datetime(2027, 7, 5, 9, tzinfo=ZoneInfo("US/Eastern"))),
]
TOO_LARGE = [
    ("date", "20270-01-05"),
    ("date", "0001-01-01 BC"),
    ("timestamptz", "20270-01-05"),
    ("timestamptz", "infinity"),
    ("jsonb", "[1e999]"),
]


async def test_a_value_crosses_unchanged_both_ways(world):
    async with world.running[0].engine.deps.database.connection() as conn:
        for kind, text, value in BOTH_WAYS:
            row = await conn.row(f"select '{text}'::{kind}, '{text}' = $1::{kind}", value)
            assert tuple(row) == (value, True)


async def test_a_value_that_python_cannot_hold_spoils_only_its_own_column(world):
    async with world.running[0].engine.deps.database.connection() as conn:
        for kind, text in TOO_LARGE:
            assert tuple(await conn.row(f"select '{text}'::{kind}, 7")) == (UNREADABLE, 7)


async def test_a_time_with_no_zone_is_refused(world):
    async with world.running[0].engine.deps.database.connection() as conn:
        with pytest.raises(asyncpg.DataError, match="offset-naive"):
            await conn.value("select $1::timestamptz", datetime.fromisoformat("2027-01-05T09:00"))
