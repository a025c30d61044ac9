"""Payment methods: a provider's token and what a person needs to recognise it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from uuid import UUID

import orjson

from storage.crypto.vault import Vault
from storage.model.methods import PaymentMethod
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_row, from_rows, from_sound_rows

_SQL = queries.load(__name__)


@dataclass(frozen=True, slots=True, repr=False)
class Holder:
    """What is personal about a bank account."""

    name: str
    routing_number: str
    account_number: str | None = None  # only where no provider keeps it


def seal_holder(vault: Vault, method_id: UUID, holder: Holder) -> bytes:
    return vault.seal(orjson.dumps(holder), f"payment_methods/{method_id}/holder")


def open_holder(vault: Vault, method: PaymentMethod) -> Holder | None:
    if method.sealed_holder is None:
        return None
    plain = vault.open(method.sealed_holder, f"payment_methods/{method.id}/holder")
    return Holder(**orjson.loads(plain))


def seal_name(vault: Vault, method_id: UUID, name: str | None) -> bytes | None:
    return None if name is None else vault.seal(name.encode(), f"payment_methods/{method_id}")


def open_name(vault: Vault, method: PaymentMethod) -> str | None:
    if method.sealed_name is None:
        return None
    return vault.open(method.sealed_name, f"payment_methods/{method.id}").decode()


async def get(
    conn: Connection, user_id: str, method_id: UUID, *, lock: bool = False
) -> PaymentMethod | None:
    row = await conn.row(_SQL["lock" if lock else "get"], user_id, method_id)
    return None if row is None else from_row(PaymentMethod, row)


async def page(
    conn: Connection, user_id: str, after: UUID | None, limit: int
) -> list[PaymentMethod]:
    return from_rows(PaymentMethod, await conn.rows(_SQL["page"], user_id, after, limit))


async def by_token(tx: Transaction, tokens: Collection[str]) -> dict[str, PaymentMethod]:
    """Return any user's methods that have these tokens. None can be deleted until `tx` ends."""
    found = from_rows(PaymentMethod, await tx.rows(_SQL["by_token"], list(tokens)))
    return {method.token: method for method in found}


async def has_customer(conn: Connection, user_id: str, customer: str) -> bool:
    return bool(await conn.value(_SQL["has_customer"], user_id, customer))


async def add(tx: Transaction, methods: Sequence[PaymentMethod]) -> None:
    await tx.value(_SQL["add"], methods)


async def several(
    conn: Connection, keys: Collection[tuple[str, UUID | None]]
) -> dict[UUID | None, PaymentMethod]:
    """Return the methods that have these (user, id) keys, by id."""
    rows = await conn.rows(_SQL["several"], *zip(*keys, strict=True)) if keys else []
    return {method.id: method for method in from_rows(PaymentMethod, rows)}


async def sound(
    conn: Connection, keys: Collection[tuple[str, UUID | None]]
) -> dict[UUID | None, PaymentMethod]:
    """Do as `several` does, but leave out any method whose row is damaged."""
    rows = await conn.rows(_SQL["several"], *zip(*keys, strict=True)) if keys else []
    return {method.id: method for method in from_sound_rows(PaymentMethod, rows)}


async def by_prenote(conn: Connection, ref: str) -> PaymentMethod | None:
    return next(iter(from_rows(PaymentMethod, await conn.rows(_SQL["by_prenote"], ref))), None)


async def any_bank_account(conn: Connection) -> bool:
    return bool(await conn.value(_SQL["any_bank_account"]))


async def any_account_with(conn: Connection, provider: str) -> bool:
    """Whether any bank account that is not deleted has a token of this provider's."""
    return bool(await conn.value(_SQL["any_account_with"], provider))


async def of_accounts(
    conn: Connection, user_id: str, digests: Sequence[bytes]
) -> list[PaymentMethod]:
    return from_rows(PaymentMethod, await conn.rows(_SQL["of_accounts"], user_id, digests))


async def without_digest(
    conn: Connection,
    last4: str | None,
    user_id: str | None,
    after: PaymentMethod | None,
    limit: int,
) -> list[PaymentMethod]:
    """Return the bank accounts that cannot yet be found by their numbers.

    A filter that is None is off.
    """
    position = (after.last4, after.user_id, after.id) if after else ("", "", UUID(int=0))
    rows = await conn.rows(_SQL["without_digest"], last4, user_id, limit, *position)
    return from_sound_rows(PaymentMethod, rows)


async def set_digests(tx: Transaction, methods: Sequence[PaymentMethod]) -> None:
    rows = [(m.user_id, m.id, m.token, m.account_digest) for m in methods]
    await tx.value(_SQL["set_digests"], *zip(*rows, strict=True))


async def parked_for_correction(
    conn: Connection, user_id: str, method_id: UUID
) -> dict[UUID, bool]:
    """Return, by the id of each payment that waits for it, whether that is money going back."""
    rows = await conn.rows(_SQL["parked_for_correction"], user_id, method_id)
    return {row["id"]: row["goes_back"] for row in rows}


async def save(tx: Transaction, method: PaymentMethod) -> None:
    await tx.value(_SQL["save"], method)


async def set_funding(tx: Transaction, card: PaymentMethod, funding: str) -> None:
    await tx.value(_SQL["set_funding"], card.user_id, card.id, funding)


async def cards_like(conn: Connection, card: PaymentMethod) -> list[PaymentMethod]:
    """Return its user's cards, deleted ones too, that have its last four digits and its expiry."""
    rows = await conn.rows(_SQL["cards_like"], card.user_id, card.last4, card.expires)
    return from_rows(PaymentMethod, rows)


async def to_detach(conn: Connection, limit: int) -> list[PaymentMethod]:
    """Return deleted cards that are still attached at their provider, and have no open attempt."""
    return from_sound_rows(PaymentMethod, await conn.rows(_SQL["to_detach"], limit))


async def has_core_account(conn: Connection, user_id: str) -> bool:
    return bool(await conn.value(_SQL["has_core_account"], user_id))


async def count_uses(conn: Connection, user_id: str, method_id: UUID, most: int) -> int:
    """Count, up to `most`, the schedules and the waiting one-off payments that use a method."""
    return int(await conn.value(_SQL["count_uses"], user_id, method_id, most))
