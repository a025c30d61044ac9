"""Turning the database's rows into records."""

from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Any, TypeVar, cast

import structlog
from pydantic import TypeAdapter, ValidationError

from storage.errors import DamagedRow
from storage.postgres.database import Row
from storage.postgres.failures import note_bad_row

log = structlog.get_logger()

R = TypeVar("R")


def from_row(kind: type[R], row: Row | Mapping[str, Any]) -> R:
    """Build a record from a row, which may have other columns too."""
    adapter, names = _shape(cast(type, kind))
    try:
        record: R = adapter.validate_python({name: row[name] for name in names})
    except ValidationError as error:
        columns = sorted({str(each["loc"][0]) for each in error.errors() if each["loc"]})
        id = str(row.get("id", kind.__name__))
        note_bad_row(user_id := row.get("user_id") or id, id)
        raise DamagedRow(user_id, id, columns) from None
    return record


def from_rows(kind: type[R], rows: list[Row]) -> list[R]:
    return [from_row(kind, row) for row in rows]


@cache
def _shape(kind: type) -> tuple[TypeAdapter[Any], list[str]]:
    return TypeAdapter(kind), [field.name for field in fields(kind)]


def from_sound_rows(kind: type[R], rows: list[Row], **blanks: object) -> list[R]:
    """Build records for a loop over many users' rows. A damaged row is logged and left out.

    It is kept if it is sound with `blanks` in place of those columns.
    """
    records = []
    for row in rows:
        try:
            records.append(from_row(kind, row))
        except DamagedRow as damaged:
            log.error("a damaged row was passed over", **vars(damaged))
            if blanks and blanks.keys() >= set(damaged.columns):
                records.append(from_row(kind, {**row, **blanks}))
    return records


def page_of_sound_rows(
    kind: type[R], rows: list[Row], limit: int, key: str, **blanks: object
) -> tuple[list[R], Any]:
    """Return a page's records, given up to `limit + 1` rows, and its last `key` if more follow.

    A damaged row that is left out still counts, so that it cannot end the list early.
    """
    last = rows[limit - 1][key] if rows[limit:] else None
    return from_sound_rows(kind, rows[:limit], **blanks), last
