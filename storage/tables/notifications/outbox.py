"""The outbox: what users are to be told, kept for good."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from uuid import UUID

from storage.model.notices import Example, Notice, NoticeFacts, NoticeKind
from storage.model.payments import Direction
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_rows, from_sound_rows, page_of_sound_rows

_SQL = queries.load(__name__)


@dataclass(frozen=True, slots=True)
class StoredNotice(Notice):
    """A notice in the outbox, with the summary that it went into, if any."""

    number: int
    created_at: datetime
    summary_id: UUID | None


@dataclass(frozen=True, slots=True)
class Summary:
    """A summary of a payroll's notices that is still being gathered."""

    user_id: str
    kind: NoticeKind
    value_date: date
    direction: Direction
    id: UUID
    count: int
    amount_cents: int
    examples: tuple[Example, ...]
    first_at: datetime
    last_at: datetime


async def page(
    conn: Connection,
    user_id: str,
    *,
    limit: int,
    before: int | None = None,
    kinds: Collection[NoticeKind] = (),
    payment_id: UUID | None = None,
    summary_id: UUID | None = None,
) -> tuple[list[StoredNotice], int | None]:
    """Return a page of a user's notices, newest first, and its last number if more follow.

    Those in a summary are listed only under it, or under their payment.
    """
    name = "of_payment" if payment_id else "of_summary" if summary_id else "page"
    under = filter(None, [payment_id or summary_id])
    rows = await conn.rows(_SQL[name], user_id, before, list(kinds), limit + 1, *under)
    return page_of_sound_rows(StoredNotice, rows, limit, "number")


async def several(conn: Connection, keys: Collection[tuple[str, UUID]]) -> dict[UUID, StoredNotice]:
    """Return the notices that have these (user, id) keys, by id."""
    rows = await conn.rows(_SQL["several"], *zip(*keys, strict=True)) if keys else []
    return {notice.id: notice for notice in from_sound_rows(StoredNotice, rows)}


async def try_lock_fan_out(tx: Transaction) -> bool:
    return bool(await tx.value(_SQL["try_lock_fan_out"]))


async def awaiting_fan_out(
    conn: Connection, limit: int
) -> tuple[list[StoredNotice], dict[int, tuple[str, UUID]]]:
    """Return a page of notices, and by number the keys of any others in it that are damaged."""
    page = from_sound_rows(StoredNotice, rows := await conn.rows(_SQL["awaiting_fan_out"], limit))
    sound = {notice.id for notice in page}
    return page, {r["number"]: (r["user_id"], r["id"]) for r in rows if r["id"] not in sound}


async def mark_fanned_out(tx: Transaction, summary_ids: Mapping[int, UUID | None]) -> None:
    """Mark the notices that have these numbers, each with any summary that it went into."""
    if summary_ids:
        await tx.value(_SQL["mark_fanned_out"], list(summary_ids), list(summary_ids.values()))


async def open_summaries(conn: Connection, user_ids: Collection[str]) -> list[Summary]:
    rows = await conn.rows(_SQL["open_summaries"], list(user_ids)) if user_ids else []
    return from_sound_rows(Summary, rows, examples=())


async def save_summaries(tx: Transaction, summaries: Sequence[Summary]) -> None:
    if summaries:
        await tx.value(_SQL["save_summaries"], summaries)


async def take_due_summaries(tx: Transaction, limit: int) -> list[Summary]:
    """Remove and return the summaries that are due to be sent."""
    return from_sound_rows(
        Summary, await tx.rows(_SQL["take_due_summaries"], limit, tx.now), examples=()
    )


async def fan_out_due(conn: Connection) -> tuple[bool, datetime]:
    """Return whether anything is to be fanned out now, and when to look again if not."""
    ((now, due_at),) = await conn.rows(_SQL["fan_out_due"])
    return due_at <= now, due_at


async def increases(
    conn: Connection, user_id: str, schedule_id: UUID | None, payment_id: UUID | None, today: date
) -> list[NoticeFacts]:
    """Return the increases of a schedule or a payment whose ten days' notice is still running."""
    rows = await conn.rows(_SQL["increases"], user_id, schedule_id, payment_id, today)
    return [notice.facts for notice in from_rows(StoredNotice, rows)]
