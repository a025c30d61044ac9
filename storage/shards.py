"""Changing the number of shards."""

from storage import queries
from storage.database import Transaction

_SQL = queries.load("shards")


async def reshard(tx: Transaction, count: int) -> int | None:
    """How many payments changed shard. None if a daemon is running, and then nothing changes."""
    await tx.script(_SQL["lock"])
    if await tx.value(_SQL["is_in_use"]):
        return None
    await tx.value(_SQL["set_count"], count)
    moved: int = await tx.value(_SQL["move_payments"], count)
    await tx.script(_SQL["analyze"])
    return moved
