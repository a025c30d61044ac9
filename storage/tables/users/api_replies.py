"""Replies kept for replay to requests that repeat an Idempotency-Key."""

from collections.abc import Collection
from datetime import timedelta

from storage.crypto.vault import Vault
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction

_SQL = queries.load(__name__)

KEPT_FOR = timedelta(days=7)


async def try_lock(tx: Transaction, key_digest: bytes) -> bool:
    """Lock an idempotency key, or return False while another request with it is running."""
    return bool(await tx.value(_SQL["try_lock"], int.from_bytes(key_digest[:8], signed=True)))


async def get(
    conn: Connection, vault: Vault, user_id: str, key_digests: Collection[bytes]
) -> bytes | None:
    """Return the reply that is kept under any of these keys."""
    row = await conn.row(_SQL["get"], user_id, list(key_digests), KEPT_FOR)
    return vault.open(row["sealed_reply"], _place(row["key_digest"])) if row else None


async def put(tx: Transaction, vault: Vault, user_id: str, key_digest: bytes, reply: bytes) -> None:
    await tx.value(_SQL["put"], user_id, key_digest, vault.seal(reply, _place(key_digest)))


async def prune(conn: Connection, limit: int) -> int:
    return int(await conn.value(_SQL["prune"], KEPT_FOR, limit))


def _place(key_digest: bytes) -> str:
    return f"api_replies/{key_digest.hex()}"
