"""Originators' company ids and exposure, and the payments that are held for either limit."""

from collections.abc import AsyncIterator, Collection
from datetime import date

from storage.model.operator.core import Instruction
from storage.model.operator.originators import ExposureGroup
from storage.model.payments import Payment
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_rows, from_sound_rows

_SQL = queries.load(__name__)
_PAGE = 500


async def ids_of_others(conn: Connection, user_id: str, company_ids: Collection[str]) -> set[str]:
    """Return those of the company ids that any other user has."""
    return {row[0] for row in await conn.rows(_SQL["ids_of_others"], user_id, list(company_ids))}


async def bind(tx: Transaction, user_id: str, company_ids: Collection[str]) -> None:
    """Give these company ids to a user who has none."""
    await tx.value(_SQL["bind"], user_id, sorted(company_ids))


async def has_sent_a_file(conn: Connection, user_id: str) -> bool:
    return bool(await conn.value(_SQL["has_sent_a_file"], user_id))


async def has_used_name(conn: Connection, user_id: str, company_name: str) -> bool:
    return bool(await conn.value(_SQL["has_used_name"], user_id, company_name))


async def exposure(
    conn: Connection, user_ids: Collection[str], debits_from: date
) -> list[ExposureGroup]:
    """Return these users' recent ACH. A debit counts if it settled on `debits_from` or later."""
    rows = await conn.rows(_SQL["exposure"], list(user_ids), debits_from) if user_ids else []
    return from_rows(ExposureGroup, rows)


async def users_held(conn: Connection) -> list[str]:
    return [row[0] for row in await conn.rows(_SQL["users_held"])]


async def held(conn: Connection, user_id: str) -> list[Payment]:
    """Return one payment of each instruction and date that waits for approval or for exposure."""
    return from_sound_rows(Payment, await conn.rows(_SQL["held"], user_id))


async def held_with(conn: Connection, one: Payment) -> AsyncIterator[list[Payment]]:
    """Yield pages of the payments that wait with this one, for the same reason."""
    asked, after = (*Instruction.of(one), one.reason, one.timing.target), 0
    while rows := await conn.rows(_SQL["held_with"], *asked, after, _PAGE):
        yield from_rows(Payment, rows)
        after = rows[-1]["capture_order"]
