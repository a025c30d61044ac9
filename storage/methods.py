"""Payment methods: a provider's token and what a person needs to recognise it."""

from collections.abc import Collection, Sequence
from uuid import UUID

from storage import queries
from storage.database import Session, Transaction
from storage.records import PaymentMethod, from_row, from_rows
from storage.vault import Vault

_SQL = queries.load("methods")


def seal_name(vault: Vault, method_id: UUID, name: str | None) -> bytes | None:
    return None if name is None else vault.seal(name.encode(), f"payment_methods/{method_id}")


def open_name(vault: Vault, method: PaymentMethod) -> str | None:
    if method.sealed_name is None:
        return None
    return vault.open(method.sealed_name, f"payment_methods/{method.id}").decode()


async def get(
    session: Session, user_id: str, method_id: UUID, *, lock: bool = False
) -> PaymentMethod | None:
    row = await session.row(_SQL["lock" if lock else "get"], user_id, method_id)
    return None if row is None else from_row(PaymentMethod, row)


async def page(
    session: Session, user_id: str, after: UUID | None, limit: int
) -> list[PaymentMethod]:
    return from_rows(PaymentMethod, await session.rows(_SQL["page"], user_id, after, limit))


async def by_token(tx: Transaction, tokens: Collection[str]) -> dict[str, PaymentMethod]:
    """The active methods, of any user, that have these tokens. None can be deleted meanwhile."""
    found = from_rows(PaymentMethod, await tx.rows(_SQL["by_token"], list(tokens)))
    return {method.token: method for method in found}


async def has_customer(session: Session, user_id: str, customer: str) -> bool:
    return bool(await session.value(_SQL["has_customer"], user_id, customer))


async def add(tx: Transaction, methods: Sequence[PaymentMethod]) -> None:
    await tx.value(_SQL["add"], methods)


async def delete(tx: Transaction, method: PaymentMethod) -> None:
    await tx.value(_SQL["delete"], method.user_id, method.id)
