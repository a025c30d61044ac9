"""Paying a bill by its due date, following its corrections, and noticing when none comes."""

from dataclasses import replace
from datetime import date, datetime, time, timedelta

from actors.rules import edits
from actors.rules.agenda import Agenda, cancelled
from actors.rules.dating import dated
from actors.rules.notices import notice, notices_for
from actors.rules.refusals import Invalid
from actors.rules.release import LATEST, parked
from actors.rules.triggered import held_to_cap, triggered_payment
from storage import identity
from storage.conditions import OnBill
from storage.events import BillEvent
from storage.notices import Kind, Notice
from storage.records import WAITING, Payment, Reason, Schedule, State
from timers.calendars import months_after
from timers.local import LocalTime, local_date
from timers.rails import Rail
from timers.timetable import Timetable

_GRACE = timedelta(days=3)
_REPORTED_AT = time(9)


def cause_of(bill: BillEvent, voided: int) -> str:
    """A correction to nothing cancels a payment for good, so the next one needs another."""
    return f"bill:{voided}:{bill.id}"


def owed_cents(schedule: Schedule, bill: BillEvent) -> int:
    cents = bill.total_cents if _trigger(schedule).pay == "total" else bill.minimum_cents
    if cents is None:
        raise Invalid("minimum_cents", f'The schedule "{schedule.name}" pays the minimum. Give it.')
    return max(cents, 0)


def new_payment(agenda: Agenda, bill: BillEvent, cause: str, now: datetime) -> Payment:
    schedule, timetable = agenda.schedule, agenda.timetable
    payment = triggered_payment(
        schedule,
        identity.triggered_payment(schedule.id, cause),
        cause,
        owed_cents(schedule, bill),
        timetable,
        now,
        due_date=_pay_on(schedule, bill.due_date, timetable),
    )
    return _itemised(payment, bill)


def judged(payment: Payment, bill: BillEvent, agenda: Agenda, now: datetime) -> Payment:
    long_due = local_date(now - LATEST, payment.captured_zone) > bill.due_date
    if long_due and payment.state is State.WAREHOUSED:
        return parked(payment, Reason.TOO_LATE)
    return held_to_cap(payment, agenda.schedule, agenda.timetable, now)


def correct(agenda: Agenda, was: Payment, bill: BillEvent, now: datetime) -> Payment:
    """A waiting payment follows its bill, but for what was amended on it. Any other is left."""
    schedule, owed = agenda.schedule, owed_cents(agenda.schedule, bill)
    payment, free = was, was.state in WAITING and not was.attempt_count
    if free and "value_date" not in was.amended:
        pay_on = _pay_on(schedule, bill.due_date, agenda.timetable)
        if pay_on != was.due_date:
            moved = replace(was, due_date=pay_on)
            payment = dated(moved, agenda.timetable, target=pay_on, not_before=now)
    if free and "amount_cents" not in was.amended:
        payment = _itemised(replace(payment, amount_cents=owed or was.amount_cents), bill)
        payment = payment if owed else cancelled(payment, Reason.NOTHING_OWED)
    if payment != was:
        payment = edits.marked_if_paused(judged(payment, bill, agenda, now), schedule)
        agenda.put(payment)
    agenda.changes.notices += _of_correction(was, payment, bill, owed, schedule)
    return payment


def announcement(payment: Payment, bill: BillEvent, **facts: object) -> Notice:
    told = {"bill_due_date": bill.due_date, "release_at": payment.release_at} | facts
    return notice(payment, Kind.AMOUNT_CHANGED, f"revision {bill.revision}", **told)


def first_expected(schedule: Schedule, now: datetime) -> datetime:
    """With no bill to go by, one period from now or from the start."""
    since = max(local_date(now, schedule.time_zone), schedule.series.start)
    return _morning(schedule, months_after(since, _trigger(schedule).every_months) + _GRACE)


def expecting_next(
    schedule: Schedule, bill: BillEvent, timetable: Timetable, now: datetime
) -> Schedule:
    """In time to pay by hand, unless this biller's bills come later than that."""
    next_due = months_after(bill.due_date, _trigger(schedule).every_months)
    in_time = _morning(schedule, _pay_on(schedule, next_due, timetable) - _GRACE)
    expected_at = max(in_time, first_expected(schedule, now))
    return replace(schedule, bill_expected_at=expected_at, bill_missing=False)


def missed(schedule: Schedule, now: datetime) -> Schedule:
    day = months_after(local_date(now, schedule.time_zone), _trigger(schedule).every_months)
    return replace(schedule, bill_expected_at=_morning(schedule, day), bill_missing=True)


def _of_correction(
    was: Payment, payment: Payment, bill: BillEvent, owed: int, schedule: Schedule
) -> list[Notice]:
    if was.state is State.CANCELLED:
        return []
    if payment.state is State.PARKED and was.state is not State.PARKED:
        return notices_for(payment, max_amount_cents=schedule.amount_cents)
    if payment.state is State.CANCELLED or payment.amount_cents != was.amount_cents:
        before = {"previous_amount_cents": was.amount_cents, "amount_cents": owed}
        return [announcement(payment, bill, **before)]
    if owed != payment.amount_cents:
        return [notice(payment, Kind.BILL_CORRECTED, str(bill.revision), bill_cents=owed)]
    return notices_for(payment, was) if payment.state is State.WAREHOUSED else []


def _itemised(payment: Payment, bill: BillEvent) -> Payment:
    whole = payment.amount_cents == bill.total_cents
    return replace(payment, line_items=bill.line_items if whole else ())


def _pay_on(schedule: Schedule, due_date: date, timetable: Timetable) -> date:
    rail = schedule.rail if schedule.rail.has_windows else Rail.ACH
    return timetable.calendar(rail).shift(due_date, -_trigger(schedule).business_days_before)


def _morning(schedule: Schedule, day: date) -> datetime:
    return LocalTime(_REPORTED_AT, schedule.time_zone).on(day)


def _trigger(schedule: Schedule) -> OnBill:
    assert isinstance(schedule.trigger, OnBill)
    return schedule.trigger
