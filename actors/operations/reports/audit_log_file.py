"""The audit log as CSV, for an examiner."""

from collections.abc import AsyncIterator
from zoneinfo import ZoneInfo

import orjson

from gateway.rendering.spreadsheets import csv_rows
from storage.postgres.database import Database
from storage.tables.operations import audit_log
from storage.tables.operations.audit_log import ActionFilter, StaffAction
from timers.rails import RAIL_ZONE

_PAGE = 1000
_COLUMNS = ("number", "at", "actor", "action", "subject", "outcome", "detail")


async def as_csv(database: Database, only: ActionFilter) -> AsyncIterator[bytes]:
    """Stream the lines that fit the filter, newest first."""
    yield csv_rows([_COLUMNS])
    before = None
    while True:
        async with database.connection() as conn:
            page = await audit_log.actions(conn, only, before, _PAGE)
        if not page:
            return
        before = page[-1].number
        yield csv_rows(map(_row, page))


def _row(line: StaffAction) -> tuple[object, ...]:
    at = line.at.astimezone(ZoneInfo(RAIL_ZONE)).isoformat(timespec="seconds")
    detail = orjson.dumps(line.detail).decode() if line.detail else None
    return line.number, at, line.actor, line.action, line.subject, line.outcome, detail
