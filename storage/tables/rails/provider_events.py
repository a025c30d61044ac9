"""Which of the providers' recent events have been applied."""

from collections.abc import Mapping
from datetime import datetime

from storage.postgres import queries
from storage.postgres.database import Connection

_SQL = queries.load(__name__)


async def applied(conn: Connection, ids: list[str]) -> set[str]:
    return {row["id"] for row in await conn.rows(_SQL["applied"], ids)}


async def add(
    conn: Connection, provider: str, created: Mapping[str, datetime], forget_before: datetime
) -> None:
    await conn.value(_SQL["add"], provider, list(created), list(created.values()), forget_before)
