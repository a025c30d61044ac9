"""Loading what a command changes, with locks taken in one order: schedule, then payment."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from uuid import UUID

from actors.rules import retries
from actors.rules.notices import notices_for
from actors.rules.schedules.plan import SchedulePlan, put
from actors.rules.timing.dating import parked
from storage.model import identity
from storage.model.payments import Payment, State
from storage.model.reasons import Reason
from storage.model.schedules import Schedule, ScheduleStatus
from storage.model.writes import Writes
from storage.postgres.database import Connection, Transaction
from storage.tables.payments import payments, schedules, warehouse
from storage.tables.payments.writes import flush
from storage.tables.rails import ach_entries
from timers.calendars import ONE_DAY
from timers.rails import Rail
from timers.timetable import Timetable


async def read_plans(
    conn: Connection, timetable: Timetable, found: Sequence[Schedule], since: date
) -> list[SchedulePlan]:
    """Return a plan for each of these schedules, which must all be one user's.

    Each has its payments from `since` or its next due date on, whichever is earlier.
    """
    if not found:
        return []
    wanted = {s.id: date.max if s.trigger else min(since, s.next_due) for s in found}
    rows = await payments.of_schedules(conn, found[0].user_id, wanted)
    return [SchedulePlan(schedule, timetable, Writes(), rows[schedule.id]) for schedule in found]


async def lock_plan(
    tx: Transaction, timetable: Timetable, user_id: str, schedule_id: UUID, since: date = date.max
) -> SchedulePlan | None:
    """Lock a schedule and return its plan, or None if there is no such schedule.

    A schedule's lock covers its waiting payments: nothing changes one without it.
    """
    schedule = await schedules.get(tx, user_id, schedule_id, lock=True)
    if schedule is None:
        return None
    yesterday = tx.now.date() - ONE_DAY  # not after today in any zone
    (plan,) = await read_plans(tx, timetable, [schedule], min(since, yesterday))
    if await _withdraw_unfiled(tx, plan.payments.values()):
        (plan,) = await read_plans(tx, timetable, [schedule], min(since, yesterday))
    plan.now = tx.now
    return plan


@dataclass(slots=True)
class LockedPayment:
    """A locked payment, or None if it has no row, with its schedule's plan if it has one."""

    payment: Payment | None
    plan: SchedulePlan | None
    writes: Writes

    def schedule_is_stopped(self, today: date) -> bool:
        """Whether the payment's schedule is closed or paused, so that it is not tried again."""
        schedule = self.plan.schedule if self.plan else None
        return bool(
            schedule and (schedule.is_paused_on(today) or schedule.status is ScheduleStatus.CLOSED)
        )

    def is_past_the_end(self, payment: Payment) -> bool:
        """Whether the payment has a schedule that now ends before it is due."""
        return self.plan is not None and retries.is_past_the_end(payment, self.plan.schedule)

    async def park(self, tx: Transaction, reason: Reason) -> None:
        """Park the payment, and tell its user."""
        assert self.payment
        payment = parked(self.payment, reason)
        self.writes.notices += notices_for(payment)
        await self.save(tx, payment)

    async def stop_retrying(self, tx: Transaction, payment: Payment) -> Payment:
        """Save a payment that is not to be retried, and call off any retry that waits."""
        if retries.is_waiting_for_retry(payment):
            attempts = await payments.attempts(tx, payment.user_id, [payment.id])
            payment = retries.called_off(payment, attempts[-1])
        return await self.save(tx, payment)

    async def save(self, tx: Transaction, payment: Payment) -> Payment:
        """Save the changed payment, with everything else that is waiting in `writes`."""
        put(self.writes, self.plan, payment)
        await flush(tx, self.writes)
        self.payment = payment
        return payment


async def lock_payment(
    tx: Transaction, timetable: Timetable, user_id: str, payment_id: UUID, since: date = date.max
) -> LockedPayment:
    """Lock a payment after its schedule, and take it back from any Nacha file not yet made."""
    occurrence = identity.occurrence_of(payment_id)
    schedule_id = await payments.schedule_of(tx, user_id, payment_id)
    schedule_id = schedule_id or (occurrence[0] if occurrence else None)
    plan = await lock_plan(tx, timetable, user_id, schedule_id, since) if schedule_id else None
    payment = await payments.get(tx, user_id, payment_id, lock=True)
    if payment and await _withdraw_unfiled(tx, [payment]):
        payment = await payments.get(tx, user_id, payment_id)
    return LockedPayment(payment, plan, plan.writes if plan else Writes())


async def change_unlocked(
    tx: Transaction,
    timetable: Timetable,
    page: Sequence[Payment],
    change: Callable[[Payment], Payment],
) -> bool:
    """Change waiting payments, and tell their users. Return False if any was passed over.

    One that is locked, or has changed since it was read, is passed over and never waited for.
    """
    locked, their_schedules = await warehouse.lock_unchanged(tx, page)
    writes = Writes()
    plans: dict[UUID | None, SchedulePlan] = {}
    for schedule in their_schedules.values():
        (plan,) = await read_plans(tx, timetable, [schedule], date.max)
        plans[schedule.id] = SchedulePlan(
            schedule, timetable, writes, plan.payments.values(), now=tx.now
        )
    for was in locked.values():
        if (payment := change(was)) != was:
            put(writes, plans.get(was.schedule_id), payment)
            writes.notices += notices_for(payment, was)
    await flush(tx, writes)
    return len(locked) == len(page)


async def _withdraw_unfiled(tx: Transaction, of_one_user: Iterable[Payment]) -> bool:
    """Put back in the warehouse what is released for a Nacha file that has not been made.

    It can then be changed like any waiting payment. If it is not, it is simply claimed again.
    """
    claimed = [p for p in of_one_user if p.state is State.RELEASED and p.rail is Rail.ACH]
    ids = [payment.id for payment in claimed]
    return bool(claimed and await ach_entries.withdraw(tx, claimed[0].user_id, ids))
