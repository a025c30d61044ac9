"""What stands in the way of erasing a user, and the erasure itself."""

from uuid import UUID

from storage.model.payments import Payment
from storage.model.users import User
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_rows

_SQL = queries.load(__name__)


async def unfinished(conn: Connection, user_id: str, limit: int) -> list[Payment]:
    """Return the user's payments that are in flight, and then those that wait."""
    return from_rows(Payment, await conn.rows(_SQL["unfinished"], user_id, limit))


async def disputed_payment(conn: Connection, user_id: str) -> UUID | None:
    payment_id: UUID | None = await conn.value(_SQL["disputed_payment"], user_id)
    return payment_id


async def has_unfiled_prenote(conn: Connection, user_id: str) -> bool:
    return bool(await conn.value(_SQL["has_unfiled_prenote"], user_id))


async def erase(tx: Transaction, user: User) -> None:
    """Clear what is personal from every table but `users`, and delete the user's methods."""
    await tx.value(_SQL["erase"], user.id, user.card_customer)
