"""Reading payments, with their attempts and history. Writing is in `writes` and `in_flight`."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, date, datetime, time
from typing import NamedTuple
from uuid import UUID

from storage.crypto.vault import Vault
from storage.model.payments import Attempt, Payment, RecentRetries, StateChange
from storage.model.schedules import Schedule
from storage.model.users import Metadata
from storage.postgres import queries
from storage.postgres.database import Connection, Row, Transaction
from storage.postgres.rows import from_row, from_rows, from_sound_rows
from timers.calendars import FIRST_DATE
from timers.timetable import Timing

_SQL = queries.load(__name__)


class MethodChangeScope(NamedTuple):
    """Which payments a change of method bears on: a method's or a schedule's, from a value date."""

    user_id: str
    method_id: UUID | None
    schedule_id: UUID | None
    since: date


def seal_addenda(vault: Vault, payment_id: UUID, text: str | None) -> bytes | None:
    """Encrypt a payment's addenda, which can hold tax ids and the like."""
    return vault.seal(text.encode(), f"payments/{payment_id}") if text else None


def seal_remittance(vault: Vault, user_id: str, text: str | None) -> bytes | None:
    """Encrypt remittance text for its user, so that a schedule's payments can share the value."""
    return vault.seal(text.encode(), f"users/{user_id}/remittance") if text else None


def open_remittance(vault: Vault, terms: Payment | Schedule) -> str | None:
    sealed = terms.sealed_remittance
    return vault.open(sealed, f"users/{terms.user_id}/remittance").decode() if sealed else None


def open_addenda(vault: Vault, payment: Payment) -> str | None:
    sealed = payment.sealed_addenda
    return vault.open(sealed, f"payments/{payment.id}").decode() if sealed else None


async def get(
    conn: Connection, user_id: str, payment_id: UUID, *, lock: bool = False
) -> Payment | None:
    row = await conn.row(_SQL["lock" if lock else "get"], user_id, payment_id)
    return None if row is None else from_row(Payment, row)


async def several(conn: Connection, keys: Collection[tuple[str, UUID]]) -> dict[UUID, Payment]:
    """Return the payments that have these (user, id) keys, by id."""
    rows = await conn.rows(_SQL["several"], *zip(*keys, strict=True)) if keys else []
    return {payment.id: payment for payment in from_rows(Payment, rows)}


async def schedule_of(conn: Connection, user_id: str, payment_id: UUID) -> UUID | None:
    schedule_id: UUID | None = await conn.value(_SQL["schedule_of"], user_id, payment_id)
    return schedule_id


async def set_metadata(
    tx: Transaction, user_id: str, payment_id: UUID, metadata: Metadata
) -> Payment | None:
    rows = await tx.rows(_SQL["set_metadata"], user_id, payment_id, metadata)
    return next(iter(from_rows(Payment, rows)), None)


async def of_schedules(
    conn: Connection, user_id: str, since: Mapping[UUID, date]
) -> dict[UUID | None, list[Payment]]:
    """Return each schedule's unfinished payments, and all its others from the given due date on."""
    rows = await conn.rows(_SQL["of_schedules"], user_id, list(since), list(since.values()))
    found = defaultdict(list)
    for payment in from_rows(Payment, rows):
        found[payment.schedule_id].append(payment)
    return found


async def waiting_on_method(
    conn: Connection, user_id: str, method_id: UUID, limit: int
) -> list[Payment]:
    rows = await conn.rows(_SQL["waiting_on_method"], user_id, method_id, limit)
    return from_rows(Payment, rows)


async def was_made_by_payer(conn: Connection, payment: Payment) -> bool:
    return bool(await conn.value(_SQL["was_made_by_payer"], payment.user_id, payment.id))


async def unpaid(
    conn: Connection, replaced: MethodChangeScope, new_method_id: UUID
) -> dict[UUID, bool]:
    """Return whether each payment that is parked, or tried and not paid, is still owed, by id."""
    rows = await conn.rows(_SQL["unpaid"], *replaced, new_method_id)
    return {row["id"]: row["is_still_owed"] for row in rows}


async def dismiss_settled(tx: Transaction, replaced: MethodChangeScope) -> None:
    """Keep these settled ACH payments from being retried automatically if they are returned."""
    await tx.value(_SQL["dismiss_settled"], *replaced)


async def follow_schedule(tx: Transaction, schedule: Schedule) -> None:
    """Give the schedule's `retry` and `payer_may_edit` to its payments that may yet be retried."""
    terms = (schedule.retry, schedule.payer_may_edit)
    await tx.value(_SQL["follow_schedule"], schedule.user_id, schedule.id, *terms)


async def recent_retries(conn: Connection, payment: Payment, at: datetime) -> RecentRetries:
    """Count the retries on this payment's card, as its own next retry at that time will."""
    key = (payment.user_id, payment.payment_method_id, payment.id)
    return from_rows(RecentRetries, await conn.rows(_SQL["recent_retries"], *key, at))[0]


def despite_damage(rows: list[Row]) -> list[Payment]:
    """Build payments to show or to tell of, even damaged ones. They are never to be saved."""
    timing = Timing(FIRST_DATE, None, datetime.combine(FIRST_DATE, time(), UTC))
    return from_sound_rows(Payment, rows, timing=timing, line_items=(), funding=None, metadata={})


async def get_despite_damage(conn: Connection, user_id: str, payment_id: UUID) -> Payment | None:
    return next(iter(despite_damage(await conn.rows(_SQL["get"], user_id, payment_id))), None)


async def parked(
    conn: Connection, after: UUID | None, limit: int, reason: str | None = None
) -> tuple[list[Payment], UUID | None]:
    """Return a page of parked payments, and its last id if more follow."""
    rows = await conn.rows(_SQL["parked"], after, limit + 1, reason)
    return despite_damage(rows[:limit]), rows[limit - 1]["id"] if rows[limit:] else None


async def credits_use(conn: Connection, user_id: str, method_id: UUID, since: date) -> bool:
    """Return whether a credit that may yet be sent, or a credit schedule, uses this method."""
    return bool(await conn.value(_SQL["credits_use"], user_id, method_id, since))


async def history(conn: Connection, of: Collection[Payment]) -> list[StateChange]:
    keys = [payment.user_id for payment in of], [payment.id for payment in of]
    return from_rows(StateChange, await conn.rows(_SQL["history"], *keys))


async def attempts(conn: Connection, user_id: str, ids: Sequence[UUID]) -> list[Attempt]:
    return from_rows(Attempt, await conn.rows(_SQL["attempts"], user_id, ids))


async def archive(conn: Connection, before: date, limit: int) -> int:
    """Archive finished payments with an earlier value date, and return how many were moved."""
    return int(await conn.value(_SQL["archive"], before, limit))


async def retries_like(conn: Connection, new: Payment) -> list[UUID]:
    """Find the waiting retries that have this payment's reference, amount and direction."""
    if new.reference is None:
        return []
    terms = (new.reference, new.amount_cents, new.direction)
    return [row["id"] for row in await conn.rows(_SQL["retries_like"], new.user_id, *terms)]


async def when_cancelled_from_warehouse(conn: Connection, payment: Payment) -> datetime | None:
    """Return when a payment was last cancelled, or None if it was not warehoused then."""
    query = _SQL["when_cancelled_from_warehouse"]
    cancelled_at: datetime | None = await conn.value(query, payment.user_id, payment.id)
    return cancelled_at


async def may_have_been_made_up(conn: Connection, payment: Payment, cancelled_at: datetime) -> bool:
    """Whether a payment outside its schedule looks like one made in this cancelled one's place."""
    key = (payment.user_id, payment.id)
    return bool(await conn.value(_SQL["may_have_been_made_up"], *key, cancelled_at))


async def has_a_later_like_it(conn: Connection, unpaid: Payment) -> bool:
    """Whether a single payment with its reference and amount has been made since it was due."""
    if unpaid.reference is None:
        return False
    terms = (unpaid.reference, unpaid.amount_cents, unpaid.direction)
    place = (unpaid.due_date, unpaid.captured_zone, unpaid.id)
    return bool(await conn.value(_SQL["has_a_later_like_it"], unpaid.user_id, *terms, *place))


async def dismiss_unpaid_entries(tx: Transaction, user_id: str, batch_id: UUID) -> None:
    """Keep a new method from paying the entries of a batch that have failed or come back."""
    await tx.value(_SQL["dismiss_unpaid_entries"], user_id, batch_id)


async def soonest(conn: Connection, user_id: str, limit: int) -> list[Payment]:
    """Return the first of a user's payments that have not left."""
    return from_rows(Payment, await conn.rows(_SQL["soonest"], user_id, limit))


async def latest(conn: Connection, user_id: str, limit: int) -> list[Payment]:
    """Return the last of a user's payments that have left or ended."""
    return from_rows(Payment, await conn.rows(_SQL["latest"], user_id, limit))
