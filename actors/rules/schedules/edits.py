"""Editing, pausing, resuming, skipping and closing a schedule. No released payment is touched."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any

from actors.rules.conditions import expected_bills
from actors.rules.conditions.funding import woken
from actors.rules.conditions.triggered import with_cap_applied
from actors.rules.notices import notices_for
from actors.rules.refusals import Conflict, Invalid
from actors.rules.schedules import pauses
from actors.rules.schedules.plan import SchedulePlan, cancelled, planned_payment
from actors.rules.schedules.revision import Progress, Revision, revise
from actors.rules.timing.dating import dated
from storage.model.conditions import watched_by
from storage.model.payments import WAITING, Direction, Payment, State
from storage.model.reasons import Reason
from storage.model.schedules import EarlierAmount, Schedule, ScheduleStatus
from timers.calendars import ONE_DAY
from timers.local import local_date
from timers.rails import Rail
from timers.series import Series
from timers.timetable import Timetable

# The fields that a waiting payment takes from its edited schedule, and those of one not yet tried.
_ALWAYS_FOLLOWED = ("payment_method_id", "core_account_id", "retry", "payer_may_edit", "metadata")
_FOLLOWED = (
    *_ALWAYS_FOLLOWED,
    "merchant",
    "reference",
    "priority",
    "payroll",
    "funding",
    "purpose",
    "sealed_remittance",
)
_MOST_AMOUNTS = 60
_LONGEST_PERIOD = timedelta(days=366)
_NOT_PAUSED: dict[str, Any] = {
    "paused": False,
    "paused_until": None,
    "paused_at": None,
    "paused_by_payer": False,
}


def edit(
    plan: SchedulePlan, changed: Mapping[str, Any], now: datetime, *, reopen: bool = False
) -> None:
    """Apply `changed`, new values for fields of `intake.Terms`, to a schedule and its payments.

    With `reopen`, a schedule that has finished short of its total goes on to pay the rest.
    """
    old = plan.schedule
    # Metadata is no term, so even a closed schedule takes it.
    if changed.keys() == {"metadata"} and not reopen:
        plan.set(replace(old, **changed))
        for payment in plan.waiting():
            plan.put(_following(payment, old, plan, now))
        return
    if old.status is ScheduleStatus.CLOSED:
        raise Conflict(None, "This schedule is closed. Make a new one.")
    if old.trigger:
        _edit_triggered(plan, changed, now)
        return
    if "trigger" in changed:
        raise Invalid("when", "A schedule with dates cannot be given a trigger. Make another.")
    if old.status is ScheduleStatus.FINISHED and old.series.repeat is None:
        raise Conflict(
            None,
            "This one-off's payment has been released, parked or cancelled. Look at that payment.",
        )
    terms = dict(changed)
    wanted = Series(terms.pop("start", old.series.start), terms.pop("repeat", old.series.repeat))
    new = replace(old, **terms)

    today, head = local_date(now, new.time_zone), plan.head
    # A date that the user gave this one payment stands, unless they now give its one-off another.
    redated = old.series.repeat is None and wanted.start != old.series.start
    is_moved = head is not None and head.is_moved and not redated
    keep_head = is_moved or (head is not None and plan.ended_early)
    if head and not keep_head:
        progress = Progress(today, head.due_date, plan.taken - {head.due_date})
    else:
        owed_from = head.due_date + ONE_DAY if head else old.next_due
        progress = Progress(today, max(owed_from, today), plan.taken)
    revision = revise(old.series, wanted, new.at, progress)
    is_over = not old.is_open and old.total_cents is not None
    ends_sooner = is_over and revision.series.last < plan.series_as_asked.last
    plan.set(new if _how_timed(new) == _how_timed(old) else replace(new, retimed_at=now))
    goes_on = reopen or not is_over or _has_new_dates_or_more_to_pay(old, new, wanted)
    if goes_on:
        _take_dates(plan, revision, now, keep_head=keep_head)

    for payment_id in [each.id for each in plan.waiting()]:
        if payment_id not in plan.payments or plan.payments[payment_id].state not in WAITING:
            continue  # a rise in an earlier one has used up the total
        payment = plan.payments[payment_id]
        # These are left for a person, since a later edit may put the end off again. A retry is
        # parked at its claim.
        is_spared = payment.attempt_count or payment.state is State.PARKED
        if revision.series.ends_before(payment.due_date, new.at) and not is_spared:
            plan.put(cancelled(payment, Reason.SCHEDULE_ENDED))
        else:
            plan.put(_following(payment, old, plan, now))
    for due_date in revision.skips:
        _carry_skip_to(plan, due_date)
    plan.fit_to_total(had_total=old.total_cents is not None)
    # A lower amount or a new count of the payments may have left more of the total to pay. What a
    # finished schedule was already short by is no reason to go on.
    short_cents = 0 if goes_on else max(old.left_cents or 0, 0)
    if not plan.schedule.is_open and (plan.schedule.left_cents or 0) > short_cents:
        _take_dates(plan, revision, now, keep_head=False)
    if ends_sooner and plan.schedule.is_open and (old.left_cents or 0) > 0 and not reopen:
        raise Conflict(
            "reopen",
            "It has finished short of its total, and this would collect the rest. "
            "If that is owed, send `reopen: true` too.",
        )


def check_is_reopened(old: Schedule, new: Schedule) -> None:
    """Refuse an edit with `reopen` that has left a finished schedule finished."""
    if not (old.is_open or new.is_open):
        if (new.left_cents or 0) > 0:
            raise Conflict("reopen", "Its last date has passed. Give it a later end.")
        raise Conflict(
            "reopen",
            "It has no more payments to make. If any has failed or is parked, retry that one.",
        )


def check_no_moved_payment_is_cut(plan: SchedulePlan, waiting_before: Iterable[Payment]) -> None:
    """Refuse an edit of a schedule with a total, if it has cut or cancelled a moved payment.

    Undoing the edit would collect that money on the schedule's own dates, which may be sooner.
    """
    effects = []
    for was in waiting_before:
        payment = plan.payments.get(was.id)  # a one-off's is replaced if it gets a new `start`
        owed_cents = min(was.counted_cents, plan.uncut_cents(was))
        if payment and was.is_moved and (cents := payment.counted_cents) < owed_cents:
            effect = f"leave only {cents} cents for" if cents else "cancel"
            effects.append(f"{effect} the payment that was moved to {was.value_date}")
    if effects:
        raise Conflict(
            "cut_moved",
            f"This would {', and '.join(effects)}. Undoing the edit may not put that back. Check "
            "the total, the amount and the end. If they are right, send `cut_moved: true` too.",
        )


def _take_dates(plan: SchedulePlan, revision: Revision, now: datetime, *, keep_head: bool) -> None:
    if revision.series != plan.schedule.series:
        plan.set(replace(plan.schedule, series=revision.series, retimed_at=now))
    plan.replan(revision.owed_from, keep_head=keep_head)


def _carry_skip_to(plan: SchedulePlan, due_date: date) -> None:
    """Skip a period's new date, even if it is past the end, since the end may be put back."""
    if plan.head and plan.head.due_date == due_date:
        plan.put(cancelled(plan.head, Reason.SKIPPED))
    elif due_date >= plan.schedule.next_due and due_date not in plan.taken:
        planned = plan.add(planned_payment(plan.schedule, due_date, plan.timetable))
        plan.put(cancelled(planned, Reason.SKIPPED))


def _has_new_dates_or_more_to_pay(old: Schedule, new: Schedule, wanted: Series) -> bool:
    is_raised = new.total_cents is None or new.total_cents > (old.total_cents or 0)
    return is_raised or (wanted.start, wanted.repeat) != (old.series.start, old.series.repeat)


def earlier_amounts(
    plan: SchedulePlan, changed: Mapping[str, Any], effective_from: date | None
) -> dict[str, tuple[EarlierAmount, ...]]:
    """Return what an edit does to the schedule's `earlier_amounts`, as a field for `changed`."""
    old = plan.schedule
    if effective_from is None:
        is_new = changed.get("amount_cents", old.amount_cents) != old.amount_cents
        return {"earlier_amounts": ()} if is_new else {}
    if "amount_cents" not in changed or old.trigger:
        raise Invalid(
            "effective_from", "This goes with a new `amount_cents`, on a schedule that has dates."
        )
    first_owed = min([old.next_due, *(payment.due_date for payment in plan.waiting())])
    if changed["amount_cents"] == old.amount_cents:
        last = old.earlier_amounts[-1] if old.earlier_amounts else None
        if last is None or any(old.series.dates(last.before, first_owed - ONE_DAY)):
            return {}  # that amount is in effect already
        if last.before < effective_from:
            postponed = replace(last, before=effective_from)
            return {"earlier_amounts": (*old.earlier_amounts[:-1], postponed)}
    amounts = [each for each in old.earlier_amounts if each.before < effective_from]
    amounts.append(EarlierAmount(effective_from, *old.amount_on(effective_from - ONE_DAY)))
    # A new day of the month can bring a due date forward, but not by more than a period.
    amounts = [each for each in amounts if each.before > first_owed - _LONGEST_PERIOD]
    if len(amounts) > _MOST_AMOUNTS:
        raise Invalid(
            "effective_from",
            f"A schedule may have {_MOST_AMOUNTS} changes of amount. Add this one nearer its time.",
        )
    return {"earlier_amounts": tuple(amounts)}


def _edit_triggered(plan: SchedulePlan, changed: Mapping[str, Any], now: datetime) -> None:
    """Edit a triggered schedule. A new trigger is for later events, but a new cap applies now."""
    old, terms = plan.schedule, dict(changed)
    series = Series(terms.pop("start", old.series.start), terms.pop("repeat", None))
    new = replace(old, series=replace(series, last=series.start), **terms)
    assert old.trigger
    assert new.trigger
    if watched_by(new.trigger) != watched_by(old.trigger):
        raise Invalid("when", "What it watches cannot change. Close it, and make another.")
    new = expected_bills.after_edit(old, new, now)
    plan.set(replace(new, disarmed=new.disarmed and new.trigger == old.trigger))
    for was in plan.waiting():
        payment = with_cap_applied(_following(was, old, plan, now), new, plan.timetable, now)
        plan.put(payment)
        if payment.state is State.PARKED and was.state is not State.PARKED:
            plan.writes.notices += notices_for(payment, max_amount_cents=new.amount_cents)


def on_rail(payment: Payment, rail: Rail, timetable: Timetable, now: datetime) -> Payment:
    """Return the payment moved to this rail, and dated afresh if the rail is new to it."""
    if rail is payment.rail:
        return payment
    not_before = max(now, payment.timing.not_before)
    moved = replace(payment, rail=rail)
    return dated(moved, timetable, not_before=not_before, same_day=False, window=None)


def _how_timed(schedule: Schedule) -> tuple[object, ...]:
    route = (schedule.rail, schedule.same_day, schedule.window_name)
    return (*route, schedule.at, schedule.convention, schedule.priority)


def _following(payment: Payment, old: Schedule, plan: SchedulePlan, now: datetime) -> Payment:
    """Return a waiting payment, brought into line with its edited schedule."""
    new = plan.schedule
    names = _ALWAYS_FOLLOWED if payment.attempt_count else _FOLLOWED
    # An amendment outlasts edits of a series. A one-off is its payment, so the later word wins.
    kept = payment.amended if old.series.repeat or old.trigger else ()
    kept += ("amount_cents",) if old.trigger else ()  # it was worked out from its event
    values = {
        name: getattr(new, name)
        for name in names
        if name not in kept and getattr(old, name) != getattr(new, name)
    }
    was_due, (cents, line_items) = old.amount_on(payment.due_date), new.amount_on(payment.due_date)
    if not payment.counts_as_tried and was_due != (cents, line_items):
        if was_due[0] != cents and "amount_cents" not in kept:
            values["amount_cents"] = cents
        if values.get("amount_cents", payment.amount_cents) == cents:
            values["line_items"] = line_items
    payment = replace(payment, **values)
    if "funding" in values and payment.awaiting_funds:
        payment = woken(replace(payment, funds_deadline=None), plan.timetable, now)
    on_its_method = payment.payment_method_id == new.payment_method_id
    if _how_timed(old) == _how_timed(new) and not (on_its_method and payment.rail is not new.rail):
        return payment
    timing: dict[str, Any] = {"convention": new.convention}
    if payment.cause is None or payment.timing.time:
        timing["time"] = new.time_of_day
    if on_its_method:
        payment = replace(payment, rail=new.rail)
        timing |= {"same_day": new.same_day, "window": new.window_name}
    if payment.value_date >= local_date(now, new.time_zone):  # else it stays as late as it was
        timing["not_before"] = max(now, payment.timing.not_before)
    payment = dated(replace(payment, captured_zone=new.time_zone), plan.timetable, **timing)
    return pauses.marked(payment, new, plan.timetable, now)


def pause(plan: SchedulePlan, until: date | None, now: datetime, *, by_payer: bool = False) -> None:
    """Pause a schedule. Payments start again on `until`, if that is given.

    Each date in the pause is recorded as skipped when its time comes.
    """
    today = local_date(now, plan.schedule.time_zone)
    if until is not None and until <= today:
        raise Invalid(
            "until",
            f"Give a date after {today}: the day on which payments start again. "
            "To stop an earlier payment that is still waiting, skip it.",
        )
    was = plan.schedule
    goes_on = was.is_paused_on(today)  # so this changes only the pause's end
    since = was.paused_at if goes_on else now
    if goes_on and was.direction is Direction.DEBIT and was.paused_by_payer:
        by_payer = True  # it stays the payer's stop, whoever lengthens it
    else:
        by_payer &= was.paused_by_payer or not goes_on
    _set_pause(
        plan, now, paused=True, paused_until=until, paused_at=since, paused_by_payer=by_payer
    )


def resume(plan: SchedulePlan, now: datetime) -> None:
    _set_pause(plan, now, **_NOT_PAUSED)


def skip(plan: SchedulePlan, due_date: date) -> None:
    if plan.schedule.trigger:
        raise Conflict(
            None, "This schedule has no dates. Cancel its payment by its id, or pause it."
        )
    payment = plan.on(due_date)
    if payment is None:
        _check_open(plan.schedule)
        if (planned := plan.projected_on(due_date)) is None:
            waiting = ", ".join(str(payment.due_date) for payment in plan.waiting()[:3])
            raise Invalid(
                "due_date",
                f"No payment is due on {due_date}. Give a payment's due date, not the day that it "
                f"was moved to. Those now waiting are due on {waiting}.",
            )
        payment = plan.add(planned)
    if payment.state in WAITING or payment.may_be_reinstated:
        plan.put(cancelled(payment, Reason.SKIPPED))
    elif payment.reason is Reason.CANCELLED and payment.counted_cents and plan.schedule.total_cents:
        raise Conflict(
            "due_date",
            "That payment has been cancelled, and still counts towards the total. "
            "If it is owed, make a single payment for it.",
        )
    elif payment.state is not State.CANCELLED:
        raise Conflict(
            "due_date", f"That payment is already {payment.state}. It is too late to skip it."
        )


def close(plan: SchedulePlan) -> None:
    plan.set(replace(plan.schedule, status=ScheduleStatus.CLOSED, **_NOT_PAUSED))
    for payment in plan.waiting():
        plan.put(cancelled(payment, Reason.SCHEDULE_CLOSED))


def _set_pause(plan: SchedulePlan, now: datetime, **pause: Any) -> None:
    closed = plan.schedule.status is ScheduleStatus.CLOSED
    if closed or not (plan.waiting() or plan.schedule.paused):
        _check_open(plan.schedule)
    plan.set(replace(plan.schedule, **pause))
    for was in plan.waiting():
        plan.put(payment := pauses.marked(was, plan.schedule, plan.timetable, now))
        if payment.value_date != was.value_date:
            plan.writes.notices += notices_for(payment, was)


def skip_what_the_pause_passed(plan: SchedulePlan, now: datetime) -> None:
    """Record as skipped the dates that have come during the pause.

    This comes before any other change. A running daemon has done it already, but after an outage
    or a hold, resuming must not pay those dates, and an edit must not start from them.
    """

    def passed(payment: Payment) -> bool:
        may_go = payment.state is State.WAREHOUSED or payment.may_be_reinstated
        return may_go and pauses.has_passed(payment, plan.schedule, now)

    for payment in list(filter(passed, plan.payments.values())):
        plan.put(cancelled(payment, Reason.SKIPPED))
    while (head := plan.head) and passed(head):
        plan.put(cancelled(head, Reason.SKIPPED))
    if plan.schedule.paused:  # a head that was due before the pause hides the dates behind it
        today = local_date(now, plan.schedule.time_zone)
        for planned in list(filter(passed, plan.projected(date.min, today))):
            plan.put(cancelled(plan.add(planned), Reason.SKIPPED))


def end_at_overdue_total(plan: SchedulePlan, now: datetime) -> None:
    """End the series of a schedule with a total, if dates have passed since its last was due.

    This comes before any other change. A running daemon has ended it already, but after an outage
    or a hold, a change that leaves more to pay must not make those dates owed.
    """
    skip_what_the_pause_passed(plan, now)
    if (head := plan.head) is None:
        return
    yesterday = local_date(now, plan.schedule.time_zone) - ONE_DAY
    owed = [each.due_date for each in (head, *plan.projected(head.due_date, yesterday))]
    if first_unowed := next(plan.free_dates(owed[-1] + ONE_DAY, yesterday), None):
        for due_date in (*owed, first_unowed):
            if due_date > plan.schedule.next_due:
                plan.replan(due_date, keep_head=True)
                skip_what_the_pause_passed(plan, now)


def _check_open(schedule: Schedule) -> None:
    if not schedule.is_open:
        raise Conflict(None, f"This schedule is {schedule.status}, and has no dates to come.")
