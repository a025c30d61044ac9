"""Paying a bill by its due date, and following its corrections."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from uuid import UUID

from actors.rules.conditions.expected_bills import pay_on, trigger_of
from actors.rules.conditions.triggered import back_in_line, triggered_payment, with_cap_applied
from actors.rules.notices import notice, notices_for
from actors.rules.refusals import Invalid
from actors.rules.schedules import edits, pauses
from actors.rules.schedules.plan import SchedulePlan, cancelled
from actors.rules.timing.dating import LATEST, dated, parked
from storage.model import identity
from storage.model.events import BillEvent
from storage.model.notices import Notice, NoticeKind
from storage.model.payments import IN_FLIGHT, WAITING, Payment, State, StateChange
from storage.model.reasons import Reason
from storage.model.schedules import Schedule
from timers.local import local_date

_UNPAID = (State.FAILED, State.RETURNED)
_BY_A_CORRECTION = (Reason.NOTHING_OWED, Reason.BILL_CORRECTED)
# A correction of the amount or the date can remove these causes.
_CHECKED_AFRESH = (Reason.OVER_CAP, Reason.TOO_LATE, Reason.AWAITING_FUNDS, Reason.AWAITING_BALANCE)
_FOLLOWS_SCHEDULE = ("payment_method_id", "merchant", "reference", "priority", "funding", "retry")


def payment_id(schedule_id: UUID, bill: BillEvent) -> UUID:
    """Return a bill's payment id, the same for every revision so no correction pays it twice."""
    return identity.triggered_payment(schedule_id, f"bill:{bill.id}")


def owed_cents(schedule: Schedule, bill: BillEvent) -> int:
    """Return the bill's total or its minimum, whichever the schedule pays."""
    cents = bill.total_cents if trigger_of(schedule).pay == "total" else bill.minimum_cents
    if cents is None:
        raise Invalid(
            "minimum_cents",
            f'The schedule "{schedule.name}" pays the minimum. Give `minimum_cents`.',
        )
    return max(cents, 0)


def shortfall_cents(payment: Payment, schedule: Schedule, bill: BillEvent) -> int:
    """Return what the bill asks for beyond a payment whose amount can no longer change."""
    if not payment.attempt_count or payment.state is State.CANCELLED:
        return 0
    return max(owed_cents(schedule, bill) - payment.amount_cents, 0)


def has_gone(payment: Payment) -> bool:
    return payment.state is State.SETTLED or payment.state in IN_FLIGHT


def was_stopped_by_name(payment: Payment) -> bool:
    """Whether a person stopped this payment or its date, and did not just close its schedule."""
    return payment.dismissed or payment.reason in (Reason.CANCELLED, Reason.SKIPPED)


def may_come_back(payment: Payment) -> bool:
    """Whether a revision could undo the payment's cancellation, because no person named it."""
    by_a_pause = payment.reason is Reason.SKIPPED and (payment.cause or "").startswith("bill:")
    return by_a_pause or payment.reason in _BY_A_CORRECTION


def has_left_its_pause(
    payment: Payment, bill: BillEvent, plan: SchedulePlan, now: datetime
) -> bool:
    """Whether a pause skipped the payment, and its bill now has a date that is not skipped."""
    schedule = plan.schedule
    if payment.reason is not Reason.SKIPPED or payment.dismissed or not owed_cents(schedule, bill):
        return False
    moved = new_payment(plan, bill, now)
    moved = replace(moved, captured_at=payment.captured_at)
    return moved.due_date != payment.due_date and not pauses.has_passed(moved, schedule, now)


def unskipped(
    plan: SchedulePlan, was: Payment, history: Sequence[StateChange], bill: BillEvent, now: datetime
) -> Payment:
    """Put a bill that has left its pause back in line, on its new date.

    A date that has gone by may have been in a pause that has since ended, so that one is parked.
    """
    undated = replace(was, amended=tuple(name for name in was.amended if name != "value_date"))
    payment = restored(plan, undated, history, bill, now)
    has_gone_by = payment.due_date < local_date(now, payment.captured_zone)
    if payment.state is State.WAREHOUSED and (has_gone_by or undated != was):
        return parked(payment, Reason.SCHEDULE_PAUSED)
    return payment


def new_payment(plan: SchedulePlan, bill: BillEvent, now: datetime) -> Payment:
    schedule, timetable = plan.schedule, plan.timetable
    payment = triggered_payment(
        schedule,
        payment_id(schedule.id, bill),
        f"bill:{bill.id}",
        owed_cents(schedule, bill),
        timetable,
        now,
        due_date=pay_on(schedule, bill.due_date, timetable),
    )
    return _itemised(payment, bill)


def checked_payment(
    payment: Payment, bill: BillEvent, plan: SchedulePlan, now: datetime
) -> Payment:
    """Return the payment, parked if its bill is long overdue or its amount is over the cap."""
    long_due = local_date(now - LATEST, payment.captured_zone) > bill.due_date
    if long_due and payment.state is State.WAREHOUSED:
        return parked(payment, Reason.TOO_LATE)
    return with_cap_applied(payment, plan.schedule, plan.timetable, now)


def corrected(plan: SchedulePlan, was: Payment, bill: BillEvent, now: datetime) -> Payment:
    """Return the payment as a new revision leaves it. `restored` handles a cancelled one."""
    owed = owed_cents(plan.schedule, bill)
    if was.state is State.CANCELLED:
        return was
    if was.state in WAITING and not was.attempt_count:
        return _following(was, bill, plan, now)
    exceeds = was.amount_cents > _most_to_pay(was, plan.schedule, bill)
    if exceeds and was.state in WAITING:  # its amount is frozen, and is now too much to try again
        return cancelled(was, Reason.BILL_CORRECTED if owed else Reason.NOTHING_OWED)
    return replace(was, exceeds_bill=exceeds)


def is_owed_again(payment: Payment, schedule: Schedule, bill: BillEvent) -> bool:
    """Whether an earlier correction cancelled the payment, and this revision undoes that."""
    by_a_correction = payment.state is State.CANCELLED and payment.reason in _BY_A_CORRECTION
    if not by_a_correction or payment.dismissed:
        return False
    most = _most_to_pay(payment, schedule, bill)
    if not payment.attempt_count:
        return most > 0
    # Whoever changed the method meanwhile had no chance to say whether it should be retried.
    has_its_method = (
        payment.payment_method_id == schedule.payment_method_id
        or "payment_method_id" in payment.amended
    )
    return payment.retry and has_its_method and payment.amount_cents <= most


def restored(
    plan: SchedulePlan, was: Payment, history: Sequence[StateChange], bill: BillEvent, now: datetime
) -> Payment:
    """Return a payment that is owed again, waiting as it did before it was cancelled."""
    schedule, timetable = plan.schedule, plan.timetable
    before = next(move for move in reversed(history) if move.to_state in WAITING)
    parked_as = Reason(before.reason or "") if before.to_state is State.PARKED else None
    if was.attempt_count:
        payment = replace(was, state=State.WAREHOUSED, reason=Reason.RETRY)
        return parked(payment, parked_as) if parked_as else payment
    terms = {name: getattr(schedule, name) for name in _FOLLOWS_SCHEDULE if name not in was.amended}
    payment = replace(was, funds_deadline=None, **terms)
    if "payment_method_id" in terms:
        payment = edits.on_rail(payment, schedule.rail, timetable, now)
    payment = back_in_line(_revised(payment, bill, plan, now), timetable, now)
    if parked_as and parked_as not in _CHECKED_AFRESH:
        return parked(payment, parked_as)
    return pauses.marked(checked_payment(payment, bill, plan, now), schedule, timetable, now)


def announcement(payment: Payment, bill: BillEvent, **facts: object) -> Notice:
    """Return the notice that tells the payer a bill's amount, and when it will be paid."""
    all_facts = {"bill_due_date": bill.due_date, "release_at": payment.release_at} | facts
    return notice(payment, NoticeKind.AMOUNT_CHANGED, f"revision {bill.revision}", **all_facts)


def notices_of_correction(
    was: Payment, payment: Payment, schedule: Schedule, previous: BillEvent | None, bill: BillEvent
) -> list[Notice]:
    """Return what the payer is told of a revision that has followed the `previous` one."""
    owed, shortfall = owed_cents(schedule, bill), shortfall_cents(payment, schedule, bill)
    if payment.state is State.PARKED and payment != was:
        cap = schedule.amount_cents if payment.reason is Reason.OVER_CAP else None
        return notices_for(payment, max_amount_cents=cap)
    comes_back = was.state is not State.WAREHOUSED and payment.state is State.WAREHOUSED
    if payment.amount_cents != was.amount_cents and was.state is not State.CANCELLED:
        return [announcement(payment, bill, previous_amount_cents=was.amount_cents)]
    if comes_back and not shortfall:
        return [announcement(payment, bill)]
    is_stopped = payment.state is State.CANCELLED
    if is_stopped and payment.reason not in _BY_A_CORRECTION:
        return []
    asks_another_amount = previous is None or _amounts(previous) != _amounts(bill)
    follows_bill = not (is_stopped or payment.attempt_count or "amount_cents" in payment.amended)
    if payment.state is not was.state or (asks_another_amount and not follows_bill):
        facts = {
            "bill_cents": owed,
            "shortfall_cents": shortfall or None,
            "will_be_paid": not is_stopped and payment.state not in _UNPAID,
        }
        return [notice(payment, NoticeKind.BILL_CORRECTED, str(bill.revision), **facts)]
    return notices_for(payment, was) if payment.state is State.WAREHOUSED else []


def _following(was: Payment, bill: BillEvent, plan: SchedulePlan, now: datetime) -> Payment:
    """Return a waiting payment that has not been tried, brought into line with its bill."""
    schedule, timetable = plan.schedule, plan.timetable
    if not _most_to_pay(was, schedule, bill):
        return cancelled(was, Reason.NOTHING_OWED)
    if (payment := _revised(was, bill, plan, now)) == was:
        return was
    if was.reason in _CHECKED_AFRESH:
        payment = back_in_line(payment, timetable, now)
    return pauses.marked(checked_payment(payment, bill, plan, now), schedule, timetable, now)


def _revised(was: Payment, bill: BillEvent, plan: SchedulePlan, now: datetime) -> Payment:
    """Give the payment the bill's amount and date. An amendment stands, unless it would overpay."""
    payment, most = was, _most_to_pay(was, plan.schedule, bill)
    if "amount_cents" not in was.amended or was.amount_cents > most:
        payment = _itemised(replace(payment, amount_cents=most), bill)
    day = pay_on(plan.schedule, bill.due_date, plan.timetable)
    if "value_date" not in was.amended and day != was.due_date:
        payment = dated(replace(payment, due_date=day), plan.timetable, target=day, not_before=now)
    return payment


def _most_to_pay(payment: Payment, schedule: Schedule, bill: BillEvent) -> int:
    is_amended = "amount_cents" in payment.amended
    return max(bill.total_cents, 0) if is_amended else owed_cents(schedule, bill)


def _amounts(bill: BillEvent) -> tuple[int, int | None]:
    return bill.total_cents, bill.minimum_cents


def _itemised(payment: Payment, bill: BillEvent) -> Payment:
    whole = payment.amount_cents == bill.total_cents
    return replace(payment, line_items=bill.line_items if whole else ())
