"""A schedule and its payments, in memory, while one transaction decides about them.

It keeps one promise: an open schedule always has a warehoused payment for `next_due`, called its
head. Whatever takes the head out of line (a claim, a cancel, a parking, a new date) plans the next
one in the same commit, so no payment ever holds up its successor.

A schedule with a trigger has no dates, and so no head. One with a total counts each payment that is
owed or paid, and its head is never for more than the others leave. Its series is ended once the
total's last payment has gone, been moved or is overdue. No date that passes after that is owed.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date, datetime

from actors.rules.refusals import Conflict
from actors.rules.schedules import pauses
from actors.rules.timing.dating import dated, parked
from storage.model import identity
from storage.model.payments import WAITING, Payment, State
from storage.model.reasons import Reason
from storage.model.schedules import Schedule, ScheduleStatus
from storage.model.writes import Writes
from timers.calendars import LAST_DATE, ONE_DAY
from timers.local import local_date
from timers.series import Series
from timers.timetable import Timetable, Timing


def timing_for(schedule: Schedule, due_date: date) -> Timing:
    # An edit cannot plan a release for before itself. Dates that were already owed keep theirs.
    retimed_at = schedule.retimed_at or schedule.captured_at
    owed_before = due_date < local_date(retimed_at, schedule.time_zone)
    not_before = schedule.captured_at if owed_before else retimed_at
    how = (schedule.convention, schedule.same_day, schedule.window_name)
    return Timing(due_date, schedule.time_of_day, not_before, *how)


def planned_payment(schedule: Schedule, due_date: date, timetable: Timetable) -> Payment:
    timing = timing_for(schedule, due_date)
    dates = timetable.dates(schedule.rail, timing, schedule.time_zone, schedule.priority)
    amount_cents, line_items = schedule.amount_on(due_date)
    payment = Payment(
        user_id=schedule.user_id,
        id=identity.scheduled_payment(schedule.id, due_date),
        schedule_id=schedule.id,
        payment_method_id=schedule.payment_method_id,
        merchant=schedule.merchant,
        reference=schedule.reference,
        amount_cents=amount_cents,
        rail=schedule.rail,
        direction=schedule.direction,
        priority=schedule.priority,
        due_date=due_date,
        value_date=dates.value_date,
        release_at=dates.release_at,
        timing=timing,
        window_date=dates.window_date,
        window_name=dates.window_name,
        calendar_version=dates.calendar_version,
        payroll=schedule.payroll,
        line_items=line_items,
        funding=schedule.funding,
        captured_at=schedule.captured_at,
        captured_zone=schedule.time_zone,
        retry=schedule.retry,
        payer_may_edit=schedule.payer_may_edit,
        metadata=schedule.metadata,
        purpose=schedule.purpose,
        sealed_remittance=schedule.sealed_remittance,
        core_account_id=schedule.core_account_id,
    )
    return replace(payment, reason=Reason.PAUSED) if pauses.skips(payment, schedule) else payment


def amended_like(planned: Payment, old: Payment, timetable: Timetable) -> Payment:
    """Return a planned payment with another's amendments, apart from its value date."""
    amended = tuple(name for name in old.amended if name != "value_date")
    new = replace(planned, amended=amended, **{name: getattr(old, name) for name in amended})
    if "amount_cents" in amended:
        new = replace(new, line_items=old.line_items)
    if "payment_method_id" in amended:
        route = {"same_day": old.timing.same_day, "window": old.timing.window}
        new = dated(replace(new, rail=old.rail), timetable, (), **route)
    return new


def cancelled(payment: Payment, reason: Reason) -> Payment:
    if payment.is_paid_elsewhere and payment.cause is None:
        payment = replace(payment, dismissed=False)  # or a total would count both it and its stray
    return replace(payment, state=State.CANCELLED, reason=reason)


class SchedulePlan:
    """One schedule and its payments. Each change is collected in `writes`, to be flushed."""

    def __init__(
        self,
        schedule: Schedule,
        timetable: Timetable,
        writes: Writes,
        payments: Iterable[Payment] = (),
        taken: Iterable[date] = (),
        *,
        now: datetime | None = None,
    ) -> None:
        """Between them, `payments` and `taken` cover every row from `next_due` on.

        A plan needs `now` if it has dates and is to be changed.
        """
        self.now = now
        self.schedule = schedule
        self.timetable = timetable
        self.writes = writes
        self.payments = {payment.id: payment for payment in payments}
        self.taken = {*taken, *(payment.due_date for payment in self.payments.values())}

    @classmethod
    def begin(
        cls, schedule: Schedule, timetable: Timetable, writes: Writes, taken: Iterable[date] = ()
    ) -> "SchedulePlan":
        """Return the plan of a new schedule, with its first payment if it has dates."""
        writes.new_schedules[schedule.id] = schedule
        plan = cls(schedule, timetable, writes, taken=taken, now=schedule.captured_at)
        if schedule.trigger is None:
            plan._advance(schedule.next_due)
        return plan

    @property
    def head(self) -> Payment | None:
        """The warehoused payment for the schedule's next due date, if there is one."""
        has_dates = self.schedule.is_open and self.schedule.trigger is None
        payment = self.on(self.schedule.next_due) if has_dates else None
        return payment if payment and payment.state is State.WAREHOUSED else None

    @property
    def ended_early(self) -> bool:
        """Whether its total has ended the series before the date that `count` and `until` give."""
        schedule, series = self.schedule, self.schedule.series
        return schedule.total_cents is not None and series.last < series.ended(schedule.at).last

    @property
    def series_as_asked(self) -> Series:
        """Its series, to the end that `count` and `until` give, whatever its total has cut off."""
        series = self.schedule.series
        return series.ended(self.schedule.at) if self.ended_early else series

    def room_for(self, payment: Payment) -> int | None:
        """Return how many more cents a payment may count, if an unmoved head is cut for it."""
        if (left_cents := self.schedule.left_cents) is None:
            return None
        if (head := self.head) and head.id != payment.id and not head.is_moved:
            left_cents += head.amount_cents
        return max(left_cents, 0)

    def on(self, due_date: date) -> Payment | None:
        return self.payments.get(identity.scheduled_payment(self.schedule.id, due_date))

    def waiting(self) -> list[Payment]:
        return [payment for payment in self.payments.values() if payment.state in WAITING]

    def projected(self, since: date, through: date = LAST_DATE) -> Iterator[Payment]:
        """Yield the payments to come that have no row yet."""
        schedule = self.schedule
        if not schedule.is_open or schedule.trigger:
            return
        if (left_cents := schedule.left_cents) is None:
            for due_date in self.free_dates(max(since, schedule.next_due), through):
                yield planned_payment(schedule, due_date, self.timetable)
            return
        for due_date in self.free_dates(schedule.next_due, through):
            if (cents := min(schedule.amount_on(due_date)[0], left_cents)) <= 0:
                return
            is_skipped = schedule.is_paused_on(due_date) and pauses.skips(
                planned_payment(schedule, due_date, self.timetable), schedule
            )
            left_cents -= 0 if is_skipped else cents
            if due_date >= since:
                yield replace(
                    planned_payment(schedule, due_date, self.timetable), amount_cents=cents
                )

    def projected_on(self, due_date: date) -> Payment | None:
        return next(self.projected(due_date, due_date), None)

    def set(self, schedule: Schedule) -> None:
        """Record a change to the schedule."""
        self.schedule = schedule
        new = schedule.id in self.writes.new_schedules
        (self.writes.new_schedules if new else self.writes.schedules)[schedule.id] = schedule

    def add(self, payment: Payment) -> Payment:
        """Record a new payment."""
        self._count(payment.counted_cents)
        self.writes.new_payments[payment.id] = self.payments[payment.id] = payment
        self.taken.add(payment.due_date)
        return payment

    def count_again(self, payment: Payment) -> None:
        """Take back a payment that was cancelled. An edit then saves it, or cancels it again."""
        self._count(payment.counted_cents)
        self.payments[payment.id] = payment

    def put(self, payment: Payment) -> None:
        """Record a change to a payment, and plan the next if it takes the head out of line."""
        was = self.payments.get(payment.id)
        change = payment.counted_cents - (was.counted_cents if was else payment.amount_cents)
        by_a_restore = payment.reason in (Reason.ADOPTED, Reason.PAID_ELSEWHERE)
        if was and was.is_paid_elsewhere and not by_a_restore:
            self._check_room(was, change)
        self._count(change)
        self.writes.payments[payment.id] = self.payments[payment.id] = payment
        schedule = self.schedule
        if not schedule.is_open or schedule.trigger:
            return
        if payment.due_date == schedule.next_due:
            self._follow(payment)
        elif change and not by_a_restore:  # a restore calls `park_excess` instead
            self.fit_to_total()

    def fit_to_total(self, *, had_total: bool = False) -> None:
        """Give the head what the others leave of the total, and then cut the latest if need be.

        Under a total a moved head never grows, since cutting it back would need its user's word.
        """
        head, left_cents = self.head, self.schedule.left_cents
        if left_cents is None:
            for payment in filter(_can_be_cut, self.waiting() if had_total else ()):
                self._fit(payment, self.uncut_cents(payment))
        elif head and _can_be_cut(head):
            self._fit(head, head.amount_cents if head.is_moved else self.uncut_cents(head))
        while excess := self._excess():
            self._fit(excess, excess.amount_cents)
        if (head := self.head) and self.ended_early:
            self._follow(head)

    def park_excess(self) -> list[Payment]:
        """Fit the payments to the total, but park and return any that this would cancel.

        The total may have been raised after a backup, so they may be owed in full, or be strays.
        """
        found = []
        while (excess := self._excess()) and excess.amount_cents <= self._over_cents:
            uncut = replace(excess, amount_cents=self.uncut_cents(excess))
            found.append(parked(uncut, Reason.PAID_ELSEWHERE))
            self.put(found[-1])
        if excess:
            self._fit(excess, excess.amount_cents)
        self.fit_to_total()
        return found

    @property
    def _over_cents(self) -> int:
        return max(-(self.schedule.left_cents or 0), 0)

    def _excess(self) -> Payment | None:
        """Return the latest payment that can be cut, if the payments come to over the total."""
        untried = filter(_can_be_cut, self.waiting()) if self._over_cents else ()
        return max(untried, key=lambda each: each.due_date, default=None)

    def uncut_cents(self, payment: Payment) -> int:
        """Return what a payment would be for if the schedule had no total."""
        usual_cents = self.schedule.amount_on(payment.due_date)[0]
        return payment.amount_cents if "amount_cents" in payment.amended else usual_cents

    def _check_room(self, payment: Payment, cents: int) -> None:
        if (room_cents := self.room_for(payment)) is not None and cents > room_cents:
            raise Conflict(
                None,
                f"Its schedule's total leaves {room_cents} cents for this payment. "
                "Raise the schedule's `total_cents` or lower the payment first, or cancel it.",
            )

    def _fit(self, payment: Payment, cents: int) -> None:
        if (left_cents := self.schedule.left_cents) is not None:
            cents = min(cents, payment.amount_cents + left_cents)
        if cents <= 0 and payment == self.head and not payment.amended:
            self._drop(payment)  # so that its date is paid after all if the total is put back
            self.taken.remove(payment.due_date)
            self._advance(payment.due_date)
        elif cents <= 0:
            self.put(cancelled(payment, Reason.AMOUNT_LOWERED))
        elif cents != payment.amount_cents:
            self.put(replace(payment, amount_cents=cents))

    def replan(self, since: date, *, keep_head: bool) -> None:
        """Make the first free date from `since` the head, after the series has changed."""
        old = self.head
        if old is None or keep_head:
            self._go_on(since)
            return
        self.taken.remove(old.due_date)
        due_date = next(self.free_dates(since), None)
        if due_date == old.due_date:
            self.taken.add(old.due_date)
            return
        if due_date is None and old.amended:
            self._cancel_past_the_end(old, since)
            return
        self._drop(old)
        self._advance(since)
        if old.amended and (new := self.head):
            self.put(amended_like(new, old, self.timetable))

    def _cancel_past_the_end(self, head: Payment, since: date) -> None:
        """Cancel an amended head on the date that it now has, so that a later end reinstates it."""
        dates = self.schedule.series.endless().dates(since)
        due_date = next((day for day in dates if day not in self.taken), head.due_date)
        if due_date != head.due_date:
            self._drop(head)
            self.set(replace(self.schedule, next_due=due_date))
            planned = self.add(planned_payment(self.schedule, due_date, self.timetable))
            head = amended_like(planned, head, self.timetable)
        self.taken.add(due_date)
        self.put(cancelled(head, Reason.SCHEDULE_ENDED))

    def _drop(self, payment: Payment) -> None:
        """Take a payment out of the plan. One that has no row yet must not be given one."""
        self._count(-payment.amount_cents)
        del self.payments[payment.id]
        self.writes.payments.pop(payment.id, None)
        if self.writes.new_payments.pop(payment.id, None) is None:
            self.writes.dropped_payments[payment.id] = payment

    def _follow(self, head: Payment) -> None:
        """Plan the payment after this head, if it has gone or is waiting out of its turn.

        If the total had ended the series and now has room, the series goes on from today.
        """
        has_no_window = head.rail.has_windows and head.window_date is None
        is_waiting = head.awaiting_funds or head.is_out_of_line
        moved = head.is_moved or is_waiting or has_no_window
        if head.state is State.WAREHOUSED and not (moved or self.ended_early):
            return
        since, schedule = head.due_date + ONE_DAY, self.schedule
        if self._has_room and self.ended_early:
            assert self.now
            since = max(since, local_date(self.now, schedule.time_zone))
            series = schedule.series.ended(schedule.at)
            self.set(replace(schedule, series=series, retimed_at=self.now))
        self._go_on(since)

    def _go_on(self, since: date) -> None:
        """Plan the next payment. If none is owed, a head that still waits ends the series."""
        head = self.head
        if head is None or (self._has_room and any(self.free_dates(since))):
            self._advance(since)
            return
        # A new rule may have moved a date to before the head, and the total has no room for it.
        if unowed := set(self.free_dates(since, head.due_date)):
            series = self.schedule.series
            kept = tuple(day for day in series.kept if day not in unowed)
            self.set(replace(self.schedule, series=replace(series, kept=kept)))
        if any(self.free_dates(head.due_date + ONE_DAY)):
            self._end_series(head.due_date)

    @property
    def _has_room(self) -> bool:
        return (left_cents := self.schedule.left_cents) is None or left_cents > 0

    def _end_series(self, last: date) -> None:
        series = self.schedule.series
        self.set(replace(self.schedule, series=replace(series, last=min(series.last, last))))

    def _advance(self, since: date) -> None:
        if not self._has_room:
            self._end_series(since - ONE_DAY)
        schedule, left_cents = self.schedule, self.schedule.left_cents
        if due_date := next(self.free_dates(since), None):
            self.set(replace(schedule, next_due=due_date, status=ScheduleStatus.ACTIVE))
            head = planned_payment(self.schedule, due_date, self.timetable)
            if left_cents is not None:
                head = replace(head, amount_cents=min(head.amount_cents, left_cents))
            self.add(head)
        else:
            self.set(replace(schedule, next_due=since, status=ScheduleStatus.FINISHED))

    def _count(self, cents: int) -> None:
        if cents and (schedule := self.schedule).total_cents is not None:
            self.set(replace(schedule, planned_cents=schedule.planned_cents + cents))

    def free_dates(self, since: date, through: date = LAST_DATE) -> Iterator[date]:
        return (day for day in self.schedule.series.dates(since, through) if day not in self.taken)


def _can_be_cut(payment: Payment) -> bool:
    """Whether it counts, and its amount is still open. One that is being adopted has been sent."""
    is_adopted = payment.reason is Reason.ADOPTED
    return not (payment.counts_as_tried or is_adopted or payment.is_paid_elsewhere)


def put(writes: Writes, plan: SchedulePlan | None, payment: Payment) -> None:
    """Record a change to a payment that may or may not have a schedule."""
    if plan:
        plan.put(payment)
    else:
        writes.payments[payment.id] = payment
