"""Reading payments, including those that are planned but are not yet next in line."""

from collections.abc import AsyncIterator, Iterator
from datetime import date, datetime, timedelta
from heapq import merge
from itertools import islice
from uuid import UUID

import trio

from actors.commands.locks import read_plans
from actors.commands.payments import no_such_payment
from actors.rules.schedules.plan import SchedulePlan
from actors.runtime.bad_rows import passing_over
from storage.model import identity
from storage.model.payments import IN_FLIGHT, WAITING, Payment
from storage.model.reasons import Reason
from storage.model.schedules import Schedule
from storage.postgres.database import Connection
from storage.tables.payments import listing, payments, schedules
from storage.tables.payments.listing import PaymentFilter, Position
from timers.rails import Rail
from timers.timetable import Timetable

_SCHEDULES_PER_PAGE = 1000
_FURTHEST_MOVE = timedelta(days=10)  # from a due date to its value date
_LOWEST_ID = UUID(int=0)


def next_payments(plan: SchedulePlan, count: int) -> list[Payment]:
    """Return what the schedule will pay or is paying, leaving out what a pause will skip."""
    schedule = plan.schedule
    waiting = [p for p in plan.payments.values() if p.state in WAITING | IN_FLIGHT]
    planned: Iterator[Payment] = iter(())
    if not schedule.paused or schedule.paused_until:
        planned = plan.projected(schedule.paused_until or date.min)
    in_order = merge(sorted(waiting, key=_release_at), planned, key=_release_at)
    return list(islice((p for p in in_order if p.reason is not Reason.PAUSED), count))


async def find(conn: Connection, timetable: Timetable, user_id: str, payment_id: UUID) -> Payment:
    """Return a payment by its id, whether it is stored or only planned."""
    if payment := await payments.get(conn, user_id, payment_id):
        return payment
    if planned := await find_planned(conn, timetable, payment_id, user_id):
        return planned
    raise no_such_payment()


async def find_planned(
    conn: Connection, timetable: Timetable, payment_id: UUID, user_id: str | None = None
) -> Payment | None:
    """Return a payment that is planned and has no row yet: this user's, or else anyone's."""
    if (occurrence := identity.occurrence_of(payment_id)) is None:
        return None
    schedule_id, due_date = occurrence
    if user_id is None:
        schedule = await schedules.by_id(conn, schedule_id)
    else:
        schedule = await schedules.get(conn, user_id, schedule_id)
    if schedule is None:
        return None
    (plan,) = await read_plans(conn, timetable, [schedule], due_date)
    return plan.projected_on(due_date)


async def planned_for(
    conn: Connection, timetable: Timetable, user_id: str, day: date
) -> list[Payment]:
    """Return a user's planned payments that have this as their due date or their value date."""
    planned, after = [], None
    while found := await schedules.page(
        conn, user_id, after=after, only_open=True, limit=_SCHEDULES_PER_PAGE
    ):
        for plan in await read_plans(conn, timetable, found, day - _FURTHEST_MOVE):
            await trio.lowlevel.checkpoint()
            near = plan.projected(day - _FURTHEST_MOVE, day + _FURTHEST_MOVE)
            planned += [each for each in near if day in (each.due_date, each.value_date)]
        after = found[-1].id
    return planned


async def all_planned(
    conn: Connection, timetable: Timetable, since: date, through: date, rail: Rail | None = None
) -> AsyncIterator[Payment]:
    """Yield every schedule's payments for these due dates that have no row, and are to be paid."""
    async for page in schedules.repeating_by(conn, through, _SCHEDULES_PER_PAGE):
        for schedule in page:
            await trio.lowlevel.checkpoint()
            planned = []
            with passing_over("forecast", schedule.user_id, schedule.id):
                planned = await _planned_of(conn, timetable, schedule, since, through, rail)
            for payment in planned:
                yield payment


async def _planned_of(
    conn: Connection,
    timetable: Timetable,
    schedule: Schedule,
    since: date,
    through: date,
    rail: Rail | None,
) -> list[Payment]:
    after_its_next = max(since, schedule.next_due + timedelta(days=1))
    if rail not in (None, schedule.rail) or not any(schedule.series.dates(after_its_next, through)):
        return []
    (plan,) = await read_plans(conn, timetable, [schedule], date.max)
    return [each for each in plan.projected(since, through) if each.reason is not Reason.PAUSED]


async def search(
    conn: Connection,
    timetable: Timetable,
    wanted: PaymentFilter,
    after: Position | None,
    limit: int,
) -> tuple[list[Payment], Position | None]:
    """Return a page of payments, and where the next one begins.

    One user's list for one date, oldest first, also has the payments that are only planned.
    """
    day = wanted.first if wanted.first == wanted.last and not wanted.newest_first else None
    if wanted.user_id is None or day is None or (after and after.value_date != day):
        return await listing.page(conn, wanted, after, limit)
    start = after or Position(day, _LOWEST_ID)
    planned, reach = await _planned(conn, timetable, wanted.user_id, wanted.schedule_id, start)
    # Read second, and preferred: a payment that gains its row meanwhile is then seen once.
    stored, stored_reach = await listing.page(conn, wanted, after, limit)
    reach = min(filter(None, (reach, stored_reach)), key=lambda each: each.id, default=None)
    by_id = {p.id: p for p in [*(p for p in planned if _passes(p, wanted)), *stored]}
    found = [by_id[id] for id in sorted(by_id) if reach is None or id <= reach.id]
    return found[:limit], Position.of(found[limit - 1]) if found[limit:] else reach


def _passes(planned: Payment, wanted: PaymentFilter) -> bool:
    has_reference = (planned.reference or "").upper() == (wanted.reference or "").upper()
    return (
        wanted.state in (None, planned.state)
        and wanted.kind in (None, planned.kind)
        and (wanted.reference is None or has_reference)
    )


async def _planned(
    conn: Connection, timetable: Timetable, user_id: str, schedule_id: UUID | None, after: Position
) -> tuple[list[Payment], Position | None]:
    """Return one date's planned payments and, if schedules remain to be read, how far it got."""
    day, after_id = after.value_date, after.id
    if schedule_id:
        schedule = await schedules.get(conn, user_id, schedule_id)
        found = [schedule] if schedule else []
    else:
        # A day's payments sort as their schedules do, so one cursor serves for both.
        after_schedule = identity.just_before_schedule_of(after_id)
        found = await schedules.page(
            conn,
            user_id,
            after=after_schedule,
            only_open=True,
            limit=_SCHEDULES_PER_PAGE,
        )
    planned = []
    for plan in await read_plans(conn, timetable, found, day - _FURTHEST_MOVE):
        await trio.lowlevel.checkpoint()  # a thousand rules must not hold up the leases
        reach = _FURTHEST_MOVE if plan.schedule.rail.has_windows else timedelta()
        planned += [
            payment
            for payment in plan.projected(day - reach, day + reach)
            if payment.value_date == day and payment.id > after_id
            if payment.reason is not Reason.PAUSED
        ]
    if len(found) < _SCHEDULES_PER_PAGE:
        return planned, None
    return planned, Position(day, identity.scheduled_payment(found[-1].id, date.max))


def _release_at(payment: Payment) -> datetime:
    return payment.release_at
