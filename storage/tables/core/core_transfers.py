"""The transfers in the core that go with other rails' payments, and the reviews that plan them."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from storage.model.operator.core import CorePosition, CoreTransfer, Instruction
from storage.model.payments import Direction, Payment
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_rows

_SQL = queries.load(__name__)
_PAGE = 500


@dataclass(frozen=True, slots=True)
class SuspenseMovements:
    """What Duly moved into the suspense account and out of it, in some span of time."""

    count: int
    in_cents: int
    out_cents: int


async def due(conn: Connection, now: datetime, limit: int) -> list[Instruction]:
    """Return the instructions that are due to be reviewed, the longest due first."""
    return [Instruction(*row) for row in await conn.rows(_SQL["due"], now, limit)]


async def next_review_at(conn: Connection) -> datetime | None:
    at: datetime | None = await conn.value(_SQL["next_review_at"])
    return at


async def lock(tx: Transaction, instruction: Instruction) -> None:
    """Keep any other process from planning or recording the instruction's transfers."""
    await tx.value(_SQL["lock"], instruction.user_id, instruction.id)


async def take_reviews(tx: Transaction, instruction: Instruction) -> None:
    """Remove the reviews that are due. Whatever commits later leaves one of its own."""
    await tx.value(_SQL["take_reviews"], instruction.user_id, instruction.id, tx.now)


async def add_review(conn: Connection, instruction: Instruction, at: datetime) -> None:
    await conn.value(_SQL["add_review"], *instruction, at)


async def of_instructions(conn: Connection, keys: Collection[Instruction]) -> list[CoreTransfer]:
    """Return these instructions' transfers, oldest first."""
    ids = [key.user_id for key in keys], [key.id for key in keys]
    return from_rows(CoreTransfer, await conn.rows(_SQL["of_instructions"], *ids)) if keys else []


async def save(tx: Transaction, transfer: CoreTransfer) -> bool:
    """Store a transfer or its outcome, and return False if it had an outcome already."""
    return await tx.value(_SQL["save"], transfer) is not None


async def positions(
    conn: Connection, instruction: Instruction, now: datetime
) -> list[CorePosition]:
    return from_rows(CorePosition, await conn.rows(_SQL["positions"], *instruction, now))


async def mark_funded(tx: Transaction, instruction: Instruction, account_id: UUID) -> int:
    """Mark as funded the credits that are wanted from this account, and return their sum."""
    return int(await tx.value(_SQL["mark_funded"], *instruction, tx.now, account_id))


async def wanted(
    tx: Transaction, instruction: Instruction, account_id: UUID
) -> AsyncIterator[list[Payment]]:
    """Yield pages of the credits that are due, and are to be funded from this account."""
    asked, after = (*instruction, tx.now, account_id), 0
    while rows := await tx.rows(_SQL["wanted"], *asked, after, _PAGE):
        yield from_rows(Payment, rows)
        after = rows[-1]["capture_order"]


async def to_wake(tx: Transaction, instruction: Instruction) -> AsyncIterator[list[Payment]]:
    """Yield pages of the credits that are out of line for their funding, and no longer need be."""
    after = 0
    while rows := await tx.rows(_SQL["to_wake"], *instruction, after, _PAGE):
        yield from_rows(Payment, rows)
        after = rows[-1]["capture_order"]


async def lapse(tx: Transaction, instruction: Instruction) -> None:
    """Remove the mark of funding from all the instruction's credits that are still waiting."""
    await tx.value(_SQL["lapse"], *instruction)


async def lapse_beside_wanted(tx: Transaction, instruction: Instruction, account_id: UUID) -> None:
    """Remove it from those that share a date with a credit that is due and not funded."""
    await tx.value(_SQL["lapse_beside_wanted"], *instruction, tx.now, account_id)


async def has_core_account(conn: Connection, instruction: Instruction) -> bool:
    return bool(await conn.value(_SQL["has_core_account"], *instruction))


async def is_waiting(conn: Connection, instruction: Instruction) -> bool:
    """Whether any of the instruction's credits is out of line for its funding."""
    return bool(await conn.value(_SQL["is_waiting"], *instruction))


async def link_adopted(
    tx: Transaction, instruction: Instruction, account_id: UUID, direction: Direction
) -> list[UUID]:
    """Give this account to the instruction's adopted payments that have none, and return them."""
    rows = await tx.rows(_SQL["link_adopted"], *instruction, account_id, direction)
    return [row["id"] for row in rows]


async def in_doubt(conn: Connection, user_id: str, batch_id: UUID) -> set[Direction]:
    """Return the directions for which the core moved money for another batch, which is lost."""
    return {Direction(row[0]) for row in await conn.rows(_SQL["in_doubt"], user_id, batch_id)}


async def is_core_in_use(conn: Connection) -> bool:
    return bool(await conn.value(_SQL["is_core_in_use"]))


async def count_posted(conn: Connection, since: datetime, before: datetime) -> int:
    return int(await conn.value(_SQL["count_posted"], since, before))


async def suspense_movements(
    conn: Connection, since: datetime, before: datetime
) -> SuspenseMovements:
    return from_rows(SuspenseMovements, await conn.rows(_SQL["suspense_movements"], since, before))[
        0
    ]
