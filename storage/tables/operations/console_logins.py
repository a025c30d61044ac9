"""The console's logins that have not been signed out of, and the forms that they have sent."""

from datetime import timedelta
from uuid import UUID

from storage.postgres import queries
from storage.postgres.database import Connection

_SQL = queries.load(__name__)


async def begin(conn: Connection, lifetime: timedelta) -> UUID:
    """Record a new login, and forget those that have expired."""
    id: UUID = await conn.value(_SQL["begin"], lifetime)
    return id


async def is_open(conn: Connection, id: UUID) -> bool:
    return bool(await conn.value(_SQL["is_open"], id))


async def end(conn: Connection, id: UUID) -> None:
    await conn.value(_SQL["end"], id)


async def claim_form(conn: Connection, digest: bytes) -> bool:
    """Record that a form has been sent, and return False if it was sent before."""
    return bool(await conn.value(_SQL["claim_form"], digest))


async def result_of(conn: Connection, digest: bytes) -> str | None:
    result: str | None = await conn.value(_SQL["result_of"], digest)
    return result


async def finish_form(conn: Connection, digest: bytes, result: str) -> None:
    await conn.value(_SQL["finish_form"], digest, result)


async def forget_form(conn: Connection, digest: bytes) -> None:
    await conn.value(_SQL["forget_form"], digest)
