"""The accounts that a notification of change has corrected, found by their old numbers' digest.

The new numbers are not kept here. They are those of the method that was corrected.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from storage.model.methods import PaymentMethod
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_row, from_sound_rows

_SQL = queries.load(__name__)


@dataclass(frozen=True, slots=True)
class AccountCorrection:
    """What a notification of change has corrected an account to."""

    method: PaymentMethod  # that has the right numbers
    new_type: str | None  # if the bank has corrected that


async def add(tx: Transaction, old: PaymentMethod, new_type: str | None) -> None:
    """Record that this method's account is wrong. Call it before the method is corrected."""
    await tx.value(_SQL["add"], old.user_id, old.account_digest, old.id, new_type)


async def of_methods(
    conn: Connection, methods: Collection[PaymentMethod]
) -> dict[UUID, AccountCorrection]:
    """Return the correction that each one lacks, if any. The methods need not be stored yet."""
    keys = [(m.user_id, m.id, m.account_digest, m.account_type) for m in methods]
    rows = await conn.rows(_SQL["of_methods"], *zip(*keys, strict=True)) if keys else []
    return {
        row["outdated_id"]: AccountCorrection(from_row(PaymentMethod, row), row["new_type"])
        for row in rows
    }


async def outdated(
    conn: Connection, user_id: str | None, since: datetime | None, limit: int
) -> list[PaymentMethod]:
    """Return the methods that lack a correction of this user's, or one watched since then."""
    return from_sound_rows(PaymentMethod, await conn.rows(_SQL["outdated"], user_id, since, limit))


async def watch(tx: Transaction, methods: Collection[PaymentMethod]) -> None:
    """Have `outdated` look again at these methods' accounts, whose digests are new."""
    keys = [(method.user_id, method.account_digest) for method in methods]
    await tx.value(_SQL["watch"], *zip(*keys, strict=True))
