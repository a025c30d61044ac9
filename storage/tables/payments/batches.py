"""Batches: the payments that came in one Nacha file."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from uuid import UUID

import orjson

from storage.crypto.vault import Vault
from storage.model import identity
from storage.model.payments import Direction, Payment, State
from storage.model.users import Metadata
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_rows
from storage.tables.users import methods

_SQL = queries.load(__name__)
_PAGE = 1000


@dataclass(frozen=True, slots=True)
class Batch:
    """The payments of one imported Nacha file, or the reversals of such a batch, with totals."""

    user_id: str
    id: UUID
    created_at: datetime
    company_name: str
    value_date: date
    entries: int
    debit_cents: int
    credit_cents: int
    given_date: date | None
    file_id: str | None = None  # the creation date, time and modifier in its file's header
    last_stated_date: date | None = None
    terms_digest: bytes | None = None  # of its entries with their names, descriptions and funding
    replaces: UUID | None = None
    reverses: UUID | None = None
    metadata: Metadata = field(default_factory=dict)
    cancelled_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class ReversalSums:
    """What a batch's reversals are bringing back, and what they have failed to."""

    reversed_cents: int
    unrecovered_cents: int


@dataclass(frozen=True, slots=True)
class SimilarEntry:
    """A payment that pays what some entry does. One that a restore recovered has no batch."""

    user_id: str
    id: UUID
    batch_id: UUID | None
    state: State
    due_date: date
    value_date: date


@dataclass(frozen=True, slots=True)
class EarlierPayment:
    """An entry that has been paid or is to be, with what is known of its account."""

    id: UUID
    batch_id: UUID | None
    company_id: str | None
    description: str | None
    direction: Direction
    amount_cents: int
    state: State
    due_date: date
    value_date: date
    payment_method_id: UUID | None
    account_digest: bytes | None
    sealed_holder: bytes | None
    last4: str | None
    account_type: str | None
    holder_type: str | None

    def holder(self, vault: Vault) -> methods.Holder | None:
        if self.payment_method_id is None or self.sealed_holder is None:
            return None
        plain = vault.open(self.sealed_holder, f"payment_methods/{self.payment_method_id}/holder")
        return methods.Holder(**orjson.loads(plain))


@dataclass(frozen=True, slots=True)
class AccountComparison:
    """Counts of payments, by which a batch differs from the one that it replaces."""

    cancelled: int
    dropped: int  # of the old batch, to accounts that the new one lacks
    dropped_cents: int
    added: int  # of the new batch, to accounts that the old one lacked


async def add(tx: Transaction, batch: Batch) -> None:
    await tx.value(_SQL["add"], batch)


async def add_up(tx: Transaction, user_id: str, batch_id: UUID) -> None:
    """Take a batch's totals from its payments, as one that has no file must."""
    await tx.value(_SQL["add_up"], user_id, batch_id)


async def get(conn: Connection, user_id: str, batch_id: UUID) -> Batch | None:
    return next(iter(from_rows(Batch, await conn.rows(_SQL["get"], user_id, batch_id))), None)


async def page(conn: Connection, user_id: str, after: UUID | None, limit: int) -> list[Batch]:
    """Return a page of a user's batches, newest first."""
    return from_rows(Batch, await conn.rows(_SQL["page"], user_id, after, limit))


async def with_file_id(conn: Connection, user_id: str, file_id: str) -> list[Batch]:
    """Return the user's batches whose files had this id, newest first."""
    return from_rows(Batch, await conn.rows(_SQL["with_file_id"], user_id, file_id, _PAGE))


async def replacement(conn: Connection, batch: Batch) -> Batch | None:
    """Return the latest batch that has taken this one's place, directly or through others."""
    rows = await conn.rows(_SQL["replacement"], batch.user_id, batch.id)
    return next(iter(from_rows(Batch, rows)), None)


async def earlier_payments(
    conn: Connection,
    user_id: str,
    span: tuple[date, date],
    recovered: bool,
    after: EarlierPayment | None,
) -> list[EarlierPayment]:
    """Return a page of the entries that are in batches, or else of those that were recovered.

    Each was stated for, wanted on or paid on one of these dates, or is still waiting from before.
    """
    first, last = span
    if after:
        position = (after.value_date, after.id)
    else:
        position = (await conn.value(_SQL["first_date_to_compare"], user_id, first), UUID(int=0))
    stated = map(identity.stated_bytes, span)
    rows = await conn.rows(
        _SQL["earlier_payments"], user_id, *position, last, recovered, _PAGE, first, *stated
    )
    return from_rows(EarlierPayment, rows)


async def states(conn: Connection, batch: Batch) -> dict[State, int]:
    rows = await conn.rows(_SQL["states"], batch.user_id, batch.id)
    return {State(row["state"]): row["count"] for row in rows}


async def is_unpaid(conn: Connection, batch: Batch) -> bool:
    """Whether every one of the batch's payments was cancelled, has failed or is reversed."""
    return bool(await conn.value(_SQL["is_unpaid"], batch.user_id, batch.id))


async def reversal_sums(conn: Connection, batch: Batch) -> ReversalSums:
    rows = await conn.rows(_SQL["reversal_sums"], batch.user_id, batch.id)
    return from_rows(ReversalSums, rows)[0]


async def payments(conn: Connection, batch: Batch, after: UUID | None, limit: int) -> list[Payment]:
    return from_rows(
        Payment, await conn.rows(_SQL["payments"], batch.user_id, batch.id, after, limit)
    )


async def similar_entries(
    conn: Connection, ids: Collection[UUID], dates: Collection[date | None]
) -> dict[tuple[UUID, UUID], list[SimilarEntry]]:
    """Find any user's payments like these entries, by `entry_family`.

    Each was stated for, wanted on or paid on one of these dates.
    """
    families, found = set(map(identity.entry_family, ids)), defaultdict(list)
    when = (list(filter(None, dates)), list(map(identity.stated_bytes, dates)))
    rows = (
        await conn.rows(_SQL["similar_entries"], *zip(*families, strict=True), *when) if ids else []
    )
    for each in from_rows(SimilarEntry, rows):
        found[identity.entry_family(each.id)].append(each)
    return found


async def correction_of(
    conn: Connection, unpaid: Payment, new_method_id: UUID | None, dates: Collection[date | None]
) -> list[SimilarEntry]:
    """Find a later batch's entry that pays this one's payee in its place."""
    days = list(filter(None, dates))
    when = (days, list(map(identity.stated_bytes, days)), min(days))
    rows = await conn.rows(_SQL["correction_of"], unpaid.user_id, unpaid.id, *when, new_method_id)
    return from_rows(SimilarEntry, rows)


async def waiting_on_account(
    conn: Connection, paid: Payment, span: tuple[date, date]
) -> list[UUID]:
    """Find the waiting entries for this payment's account and direction, in that span."""
    account = (paid.user_id, paid.payment_method_id, paid.direction)
    return [row["id"] for row in await conn.rows(_SQL["waiting_on_account"], *account, *span)]


async def changed_by_hand(conn: Connection, batch: Batch) -> list[UUID]:
    """Return the ids of its payments that were cancelled, or given another amount or account."""
    return [row["id"] for row in await conn.rows(_SQL["changed_by_hand"], batch.user_id, batch.id)]


async def same_entries(conn: Connection, batch: Batch, earlier: Sequence[UUID]) -> list[UUID]:
    """Return those of the earlier payments whose entries this batch has too, on any date."""
    families = zip(*map(identity.entry_family, earlier), strict=True) if earlier else ((), ())
    rows = await conn.rows(_SQL["same_entries"], batch.user_id, batch.id, earlier, *families)
    return [row["earlier"] for row in rows]


async def compare_accounts(
    conn: Connection, old: Batch, new: Batch, changed_before: Sequence[UUID]
) -> AccountComparison:
    """Compare a batch with its replacement, leaving out what had been cancelled before."""
    rows = await conn.rows(_SQL["compare_accounts"], old.user_id, old.id, new.id, changed_before)
    return from_rows(AccountComparison, rows)[0]


async def under_another_user(conn: Connection, batch: Batch) -> tuple[str, UUID] | None:
    """Find another user's batch that has this company, and most of these accounts and dates."""
    row = await conn.row(_SQL["under_another_user"], batch.user_id, batch.id)
    return (row["user_id"], row["batch_id"]) if row else None


async def has_core_account(conn: Connection, batch: Batch) -> dict[Direction, bool]:
    """Return, for each direction that the batch has, whether it names a core account."""
    rows = await conn.rows(_SQL["has_core_account"], batch.user_id, batch.id)
    return {Direction(row[0]): row[1] for row in rows}


async def attach(
    tx: Transaction,
    user_id: str,
    batch_id: UUID,
    ids: list[UUID],
    core_account_ids: Mapping[Direction, UUID],
) -> None:
    accounts = map(core_account_ids.get, (Direction.DEBIT, Direction.CREDIT))
    await tx.value(_SQL["attach"], user_id, batch_id, ids, *accounts)


async def cancel_waiting(tx: Transaction, batch: Batch) -> None:
    await tx.value(_SQL["cancel_waiting"], batch.user_id, batch.id)


async def several(conn: Connection, keys: Collection[tuple[str, UUID]]) -> list[Batch]:
    return from_rows(Batch, await conn.rows(_SQL["several"], *zip(*keys, strict=True)))


async def set_metadata(tx: Transaction, batch: Batch, metadata: Metadata) -> None:
    await tx.value(_SQL["set_metadata"], batch.user_id, batch.id, metadata)


async def mark_cancelled(tx: Transaction, batch: Batch) -> None:
    await tx.value(_SQL["mark_cancelled"], batch.user_id, batch.id, tx.now)


async def lock_waiting_reversals(tx: Transaction, batch: Batch) -> list[Payment]:
    """Lock a page of the batch's reversals that have not left."""
    return from_rows(
        Payment, await tx.rows(_SQL["waiting_reversals"], batch.user_id, batch.id, _PAGE)
    )


async def by_id(conn: Connection, batch_id: UUID) -> Batch | None:
    """Return a batch for staff, who may not know whose it is."""
    return next(iter(from_rows(Batch, await conn.rows(_SQL["by_id"], batch_id))), None)


async def newest(conn: Connection, after: UUID | None, limit: int) -> list[Batch]:
    """Return a page of every user's batches, newest first."""
    return from_rows(Batch, await conn.rows(_SQL["newest"], after, limit))
