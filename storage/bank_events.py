"""Which of the bank's recent events have been applied."""

from collections.abc import Mapping
from datetime import datetime

from storage import queries
from storage.database import Session

_SQL = queries.load("bank_events")


async def applied(session: Session, ids: list[str]) -> set[str]:
    return {row["id"] for row in await session.rows(_SQL["applied"], ids)}


async def add(session: Session, created: Mapping[str, datetime], forget_before: datetime) -> None:
    await session.value(_SQL["add"], list(created), list(created.values()), forget_before)
