"""Changing the number of shards, which needs every daemon stopped."""

from storage.postgres import queries
from storage.postgres.database import Transaction

_SQL = queries.load(__name__)


async def keep_daemons_out(tx: Transaction) -> bool:
    """Let no daemon start until the transaction ends. Return False if one is already running."""
    if await tx.value(_SQL["is_in_use"]):  # before the lock too, so that a refusal holds up nothing
        return False
    await tx.script(_SQL["lock"])
    return not await tx.value(_SQL["is_in_use"])


async def reshard(tx: Transaction, count: int) -> int | None:
    """Change the number of shards, and return how many payments moved.

    If a daemon is running, change nothing and return None.
    """
    if not await keep_daemons_out(tx):
        return None
    await tx.value(_SQL["set_count"], count)
    moved: int = await tx.value(_SQL["move_payments"], count)
    await tx.script(_SQL["analyze"])
    return moved
