"""Moving old rows to the archive's tables, where every query still finds them.

The database refuses to delete a row that is not in the archive, so an error here can lose nothing.
"""

from collections.abc import AsyncIterator
from datetime import datetime
from zoneinfo import ZoneInfo

from storage.postgres import queries
from storage.postgres.database import Connection, Database
from timers.rails import RAIL_ZONE

_SQL = queries.load(__name__)

TABLES = ("attempts", "payment_history", "postings", "outbox")
_PAGES_PER_COMMIT = 64  # of the table's file, which hold a few thousand rows


def first_kept(now: datetime, months: int) -> datetime:
    """Return the start of the month that is so many before this one, in New York."""
    now = now.astimezone(zone := ZoneInfo(RAIL_ZONE))
    year, month = divmod(now.year * 12 + now.month - 1 - months, 12)
    return datetime(year, month + 1, 1, tzinfo=zone)


async def move(database: Database, actor: str, table: str, before: datetime) -> AsyncIterator[int]:
    """Read one of `TABLES` through, move its old rows, and yield how many each commit moved."""
    async with database.connection() as conn:
        ((pages, columns),) = await conn.rows(_SQL["describe"], table)
    copy, delete, analyze = (
        _SQL[name].format(table=table, columns=columns) for name in ("copy", "delete", "analyze")
    )
    moved = analyzed = 0
    for first in range(0, pages, _PAGES_PER_COMMIT):
        async with database.transaction(actor) as tx:
            await tx.value(_SQL["take_turn"])
            span = (first, 0), (first + _PAGES_PER_COMMIT, 0)
            if places := [row[0] for row in await tx.rows(_SQL[f"old_{table}"], *span, before)]:
                await tx.value(copy, places)
                await tx.value(delete, places)
        if (moved := moved + len(places)) > 4 * analyzed:
            # The daemons keep their plans until then, and one for an empty table reads all of it.
            async with database.connection(long=True) as conn:
                await conn.script(analyze)
            analyzed = moved
        yield len(places)


async def may_use_tablespace(conn: Connection, name: str) -> bool:
    return bool(await conn.value(_SQL["may_use_tablespace"], name))


async def moves_to_tablespace(conn: Connection, name: str) -> list[str]:
    """Return a statement for each of the archive's tables and indexes that is not yet there."""
    tables = [f"archived_{table}" for table in ("payments", *TABLES)]
    return [row[0] for row in await conn.rows(_SQL["moves_to_tablespace"], tables, name)]
