"""Entries for Nacha files: claimed for a file that is about to be made, or in one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple
from uuid import UUID

from storage.model.payments import Attempt, State
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_row, from_rows

_SQL = queries.load(__name__)


class WindowKey(NamedTuple):
    """The business date and the name that identify an ACH window."""

    date: date
    name: str


class FiledPayment(NamedTuple):
    """A payment, and its entry in a file."""

    user_id: str
    payment_id: UUID
    ref: str
    trace_number: str


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredEntry:
    """The entry for an ACH attempt or a prenote, and the file that it has joined, if any."""

    ref: str
    number: int = 0
    # A prenote has none of these three.
    user_id: str | None = None
    payment_id: UUID | None = None
    attempt: int | None = None
    scheduled: bool = False
    token: str
    merchant: str
    credit: bool
    amount_cents: int
    batch: str
    sealed_record: bytes
    window_date: date
    window_name: str
    created_at: datetime
    file_number: int | None = None
    trace_number: str | None = None
    abandoned: bool = False  # as damaged or too late, before it joined any file
    return_code: str | None = None
    original_payment_id: UUID | None = None  # of a refund or a reversal


async def add(tx: Transaction, entries: Sequence[StoredEntry]) -> set[UUID | None]:
    """Store entries, and return the ids of the payments whose entries were stored.

    One that is already here stays as it is, but joins the file that it is said to be in.
    """
    return {payment_id for (payment_id,) in await tx.rows(_SQL["add"], entries)}


async def several(conn: Connection, refs: Collection[str]) -> dict[str, StoredEntry]:
    found = from_rows(StoredEntry, await conn.rows(_SQL["several"], list(refs)))
    return {entry.ref: entry for entry in found}


async def by_trace(conn: Connection, trace_number: str) -> list[StoredEntry]:
    return from_rows(StoredEntry, await conn.rows(_SQL["by_trace"], trace_number))


async def of_file(conn: Connection, number: int, after_trace: str, limit: int) -> list[StoredEntry]:
    return from_rows(StoredEntry, await conn.rows(_SQL["of_file"], number, after_trace, limit))


async def payments_in(
    conn: Connection, number: int, after_trace: str, limit: int
) -> list[FiledPayment]:
    rows = await conn.rows(_SQL["payments_in"], number, after_trace, limit)
    return [FiledPayment(*row) for row in rows]


async def lock_going_as_planned(
    tx: Transaction, refs: Collection[str], business_date: date, value_date: date
) -> list[tuple[Attempt, State]]:
    """Lock these entries' payments, and return the attempts of those that share their file's fate.

    Such a payment is in flight with these dates, and its entry has not come back. Each attempt
    comes with its payment's state.
    """
    rows = await tx.rows(_SQL["lock_going_as_planned"], list(refs), business_date, value_date)
    return [(from_row(Attempt, row), State(row["state"])) for row in rows]


async def of_changed_users(conn: Connection, number: int, since: datetime) -> list[StoredEntry]:
    """Return a file's entries whose user, or a method or schedule of theirs, has changed since."""
    return from_rows(StoredEntry, await conn.rows(_SQL["of_changed_users"], number, since))


async def windows(conn: Connection) -> list[WindowKey]:
    """Return the windows that have entries waiting for a file."""
    return [WindowKey(*row) for row in await conn.rows(_SQL["windows"])]


async def count_unfiled(conn: Connection, window: WindowKey, at_most: int) -> int:
    return int(await conn.value(_SQL["count_unfiled"], *window, at_most))


async def try_lock_filing(tx: Transaction) -> bool:
    """Take the lock on making files, or return False if another process is making one."""
    return bool(await tx.value(_SQL["try_lock_filing"]))


async def lock_unfiled(
    tx: Transaction, window: WindowKey, after: StoredEntry | None, limit: int
) -> list[StoredEntry]:
    """Lock a page of the window's waiting entries, in order of batch header.

    Nobody else can withdraw them until `tx` ends.
    """
    position = (after.batch, after.number) if after else ("", 0)
    return from_rows(StoredEntry, await tx.rows(_SQL["lock_unfiled"], *window, *position, limit))


async def file(
    tx: Transaction, number: int, traces: Sequence[tuple[str, str]], check_at: datetime
) -> None:
    """Put each locked (ref, trace number) in this file, and so make its payment `submitted`."""
    await tx.value(_SQL["file"], number, *zip(*traces, strict=True), tx.now, check_at)


async def move_prenotes(conn: Connection, old: WindowKey, new: WindowKey, limit: int) -> int:
    count: int = await conn.value(_SQL["move"], *old, *new, limit)
    return count


async def set_aside(tx: Transaction, ref: str) -> None:
    """Leave a prenote out of every file."""
    await tx.value(_SQL["set_aside"], ref)


async def withdraw_window(tx: Transaction, window: WindowKey, limit: int) -> int:
    rows = await tx.rows(_SQL["refs_unfiled"], *window, limit)
    return await withdraw_refs(tx, [ref for (ref,) in rows])


async def withdraw_refs(tx: Transaction, refs: Collection[str]) -> int:
    """Undo the claims of those that are in no file, so that their payments wait again.

    No bank can have heard of such an entry, so it and its attempt are deleted.
    """
    return int(await tx.value(_SQL["withdraw"], list(refs))) if refs else 0


async def withdraw(tx: Transaction, user_id: str, payment_ids: Collection[UUID]) -> int:
    """Do as `withdraw_refs` does, for those of these payments that are released for a file."""
    rows = await tx.rows(_SQL["refs_of_payments"], user_id, list(payment_ids))
    return await withdraw_refs(tx, [ref for (ref,) in rows])


async def withdraw_batch(tx: Transaction, user_id: str, batch_id: UUID) -> int:
    rows = await tx.rows(_SQL["refs_of_batch"], user_id, batch_id)
    return await withdraw_refs(tx, [ref for (ref,) in rows])


async def withdraw_method(tx: Transaction, user_id: str, method_id: UUID) -> int:
    rows = await tx.rows(_SQL["refs_of_method"], user_id, method_id)
    return await withdraw_refs(tx, [ref for (ref,) in rows])


async def any_returned(conn: Connection, file_number: int) -> bool:
    return bool(await conn.value(_SQL["any_returned"], file_number))


async def mark_returned(conn: Connection, ref: str, code: str) -> None:
    await conn.value(_SQL["mark_returned"], ref, code)


async def file_name(conn: Connection, payment_id: UUID, trace_number: str) -> str | None:
    """Return the name of the file in which a payment had this trace number."""
    name: str | None = await conn.value(_SQL["file_name"], payment_id, trace_number)
    return name
