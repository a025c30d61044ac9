"""The operator's accounts at providers that are short, and the credits that wait for them."""

from collections.abc import Collection

from storage.model.payments import Payment
from storage.postgres import queries
from storage.postgres.database import Connection
from storage.postgres.rows import from_sound_rows
from timers.rails import Rail

_SQL = queries.load(__name__)


async def available_cents(conn: Connection) -> dict[str, int]:
    """Return, by provider, the last known balance of each account that is short."""
    return {row["provider"]: row["available_cents"] for row in await conn.rows(_SQL["available"])}


async def report(conn: Connection, provider: str, available_cents: int, refusal: str) -> None:
    await conn.value(_SQL["report"], provider, available_cents, refusal)


async def set_available(conn: Connection, provider: str, cents: int) -> None:
    await conn.value(_SQL["set_available"], provider, cents)


async def end_unless_awaited(conn: Connection, provider: str, rails: Collection[Rail]) -> None:
    await conn.value(_SQL["end"], provider, list(rails))


async def waiting(
    conn: Connection, rails: Collection[Rail], most_cents: int, limit: int
) -> list[Payment]:
    """Return the waiting credits that are for no more than that, in their order of release."""
    return from_sound_rows(
        Payment, await conn.rows(_SQL["waiting"], list(rails), most_cents, limit)
    )


async def waiting_rails(conn: Connection) -> set[Rail]:
    return {Rail(row["rail"]) for row in await conn.rows(_SQL["waiting_rails"])}
