"""Deciding whether a due payment is released, on the facts at the moment of its claim."""

from dataclasses import dataclass, field, replace
from datetime import datetime, time

from actors.rules import retries
from actors.rules.conditions import readiness
from actors.rules.conditions.funding import Funds
from actors.rules.money_back import sending as money_back
from actors.rules.originators.exposure import Exposure
from actors.rules.schedules import pauses
from actors.rules.schedules.plan import cancelled
from actors.rules.sending import references, sec_codes
from actors.rules.timing import dating
from actors.rules.timing.daily_limits import Spending
from actors.rules.timing.dating import parked
from actors.rules.timing.open_windows import WindowStates
from storage.model.methods import MethodStatus, PaymentMethod
from storage.model.payments import Direction, Original, Payment, State, UserStanding
from storage.model.reasons import REVOKING, AnyReason, Reason
from storage.model.schedules import Schedule, ScheduleStatus
from storage.model.users import UserStatus
from timers.calendars import ONE_DAY
from timers.local import LocalTime, local_date
from timers.rails import RAIL_ZONE, Rail
from timers.timetable import LOW_PRIORITIES, Timetable

# What a payment is parked for, once its wait has run out. For any other wait it is too late.
_UNMET: dict[AnyReason | None, Reason] = {
    Reason.AWAITING_APPROVAL: Reason.NOT_APPROVED,
    Reason.AWAITING_DEPOSIT: Reason.NOT_FUNDED,
    Reason.OVER_EXPOSURE_LIMIT: Reason.OVER_EXPOSURE_LIMIT,
}


@dataclass(frozen=True, slots=True)
class ReleaseContext:
    """Everything but the payment itself that the decision to release it depends on."""

    now: datetime
    timetable: Timetable
    schedule: Schedule | None
    standing: UserStanding
    method: PaymentMethod | None
    spending: Spending
    sanctioned: bool
    window_states: WindowStates
    funds: Funds
    first_leg: Payment | None
    original: Original | None = None  # of a refund or a reversal
    available_cents: int | None = None  # at its provider, while the operator's account is short
    exposure: Exposure = field(default_factory=Exposure)
    is_beyond_total: bool = False  # it is a retry, and its schedule's total no longer covers it


def decide_release(payment: Payment, context: ReleaseContext) -> Payment | None:
    """Return the due payment released, parked, cancelled or postponed, or None to decide later."""
    decided, original, timetable = _decide(payment, context), context.original, context.timetable
    is_to_go = decided and decided.state in (State.WAREHOUSED, State.RELEASED)
    if decided and is_to_go and original and money_back.would_be_late(decided, original, timetable):
        return money_back.hurried(payment, original, timetable, context.now, context.window_states)
    return decided


def _decide(payment: Payment, context: ReleaseContext) -> Payment | None:
    schedule, timetable, now = context.schedule, context.timetable, context.now
    if schedule and schedule.status is ScheduleStatus.CLOSED:
        return cancelled(payment, Reason.SCHEDULE_CLOSED)
    if payment.dismissed:
        return cancelled(payment, Reason.CANCELLED)
    if schedule and (in_pause := pauses.applied(payment, schedule, now)):
        return in_pause
    if schedule and retries.is_past_the_end(payment, schedule):
        return parked(payment, Reason.SCHEDULE_ENDED)
    if context.is_beyond_total or (schedule and retries.is_for_an_old_amount(payment, schedule)):
        return parked(payment, Reason.AMOUNT_LOWERED)
    if payment.is_out_of_line:
        reason = _UNMET.get(payment.reason, Reason.TOO_LATE)
        return parked(dating.in_line(payment, timetable), reason)
    if payment.window_date:
        if payment.calendar_version != timetable.calendar(payment.rail).version:
            was, payment = payment, dating.redated(payment, timetable, now)
            if dating.is_retimed(was, payment) and not is_too_late(was, now):
                return payment
            payment = replace(was, calendar_version=payment.calendar_version)
        if context.window_states.awaits_its_turn(payment):
            return None
    if stopped_by := (
        money_back.blocking_reason(payment, context.original, timetable, now)
        or blocking_reason(payment, context.standing, context.method, now)
        or _over_limit(payment, context)
        or sec_codes.blocking_reason(payment, context.method, timetable)
    ):
        return parked(payment, stopped_by)
    if context.sanctioned:
        return parked(payment, Reason.REVIEW)
    if context.standing.awaits_approval:
        return dating.out_of_line(payment, Reason.AWAITING_APPROVAL)
    if not context.funds.has_balance_for(payment):
        return None
    return (
        readiness.apply_conditions(
            payment, schedule, context.first_leg, context.funds, timetable, now
        )
        or _made_to_wait(payment, context)
        or released(payment, timetable, now)
    )


def blocking_reason(
    payment: Payment, standing: UserStanding, method: PaymentMethod | None, now: datetime
) -> Reason | None:
    """Return what stops a payment, also after its claim for as long as no money can have moved."""
    if standing.paid_elsewhere:
        return Reason.PAID_ELSEWHERE
    if is_too_late(payment, now):
        return Reason.TOO_LATE
    if standing.user_status is UserStatus.FROZEN:
        return Reason.USER_FROZEN
    if standing.user_status is UserStatus.CLOSED and not payment.goes_back:
        return Reason.USER_CLOSED
    return method_blocking_reason(payment, method)


def lasting_reason(
    payment: Payment,
    schedule: Schedule | None,
    standing: UserStanding,
    method: PaymentMethod | None,
    timetable: Timetable,
    now: datetime,
) -> AnyReason | None:
    """Return why a payment that is put back in line now would only be stopped again."""
    if schedule and schedule.status is ScheduleStatus.CLOSED:
        return Reason.SCHEDULE_CLOSED
    if schedule and pauses.applied(payment, schedule, now):
        return Reason.SCHEDULE_PAUSED
    daily_cents = None if payment.goes_back else standing.daily_limit_cents
    if daily_cents is not None and payment.amount_cents > daily_cents:
        return Reason.OVER_DAILY_LIMIT
    return (
        blocking_reason(payment, standing, method, now)
        or _why_rail_cannot_take(payment, timetable)
        or sec_codes.blocking_reason(payment, method, timetable)
    )


def schedule_blocking_reason(
    payment: Payment, schedule: Schedule | None, now: datetime
) -> Reason | None:
    """Return how its schedule has stopped a claimed payment that has not yet been submitted."""
    if schedule is None or payment.state is not State.RELEASED:
        return None
    if schedule.status is ScheduleStatus.CLOSED:
        return Reason.SCHEDULE_CLOSED
    if retries.is_past_the_end(payment, schedule):
        return Reason.SCHEDULE_ENDED
    return Reason.SCHEDULE_PAUSED if pauses.applied(payment, schedule, now) else None


def method_blocking_reason(payment: Payment, method: PaymentMethod | None) -> Reason | None:
    """Return why the method or its mandate does not allow this payment, or None if they do."""
    if payment.goes_back:
        return money_back.account_blocking_reason(payment, method)
    if method is None or method.status is MethodStatus.DELETED:
        return Reason.METHOD_DELETED
    if method.status is MethodStatus.BLOCKED:
        is_revoked = method.blocked_reason in REVOKING and payment.direction is Direction.DEBIT
        return Reason.MANDATE_REVOKED if is_revoked else Reason.METHOD_BLOCKED
    if method.awaits_correction:
        return Reason.AWAITING_CORRECTION
    if payment.rail in (Rail.CARD, Rail.BOOK) or payment.direction is Direction.CREDIT:
        return None
    if method.verified_at is None or method.mandate is None:
        return Reason.NOT_VERIFIED
    if method.mandate.expires and method.mandate.expires < payment.value_date:
        return Reason.MANDATE_EXPIRED
    largest = method.mandate.max_amount_cents
    return Reason.OVER_MANDATE if largest and payment.amount_cents > largest else None


def is_too_late(payment: Payment, now: datetime) -> bool:
    return now - payment.release_at > dating.LATEST


def released(payment: Payment, timetable: Timetable, now: datetime) -> Payment:
    return replace(
        payment,
        state=State.RELEASED,
        reason=None,
        funds_deadline=None,
        awaiting_funds=False,
        released_on=local_date(now, RAIL_ZONE),
        business_date=payment.window_date or timetable.business_date(payment.rail, now),
        attempt_count=payment.attempt_count + 1,
    )


def put_back(refused: Payment) -> Payment:
    """Return a payment that is back in the warehouse for trouble with the operator's account."""
    payment = replace(refused, released_on=None, business_date=None)
    return _waiting_for_balance(payment) if payment.reason is Reason.SHORT_BALANCE else payment


def _waiting_for_balance(credit: Payment) -> Payment:
    waiting = dating.out_of_line(replace(credit, reason=None), Reason.SHORT_BALANCE)
    return replace(waiting, amended=dating.with_amended(credit, "value_date"))


def _daily_limit_cents(payment: Payment, context: ReleaseContext) -> int | None:
    return None if payment.goes_back else context.standing.daily_limit_cents


def _why_rail_cannot_take(
    payment: Payment, timetable: Timetable, limit_cents: int | None = None
) -> Reason | None:
    if payment.rail not in timetable.served:
        return Reason.RAIL_NOT_SERVED
    if references.why_not_carried(payment):
        return Reason.REFERENCE_TOO_LONG
    usual_cents = timetable.limit_cents(payment.rail, payment.timing.same_day, payment.value_date)
    return Reason.OVER_RAIL_LIMIT if payment.amount_cents > (limit_cents or usual_cents) else None


def _over_limit(payment: Payment, context: ReleaseContext) -> Reason | None:
    timetable, session = context.timetable, context.window_states.session_of(payment)
    if reason := _why_rail_cannot_take(
        payment, timetable, session.limit_cents if session else None
    ):
        return reason
    daily_cents = _daily_limit_cents(payment, context)
    if daily_cents is not None and context.spending.needed_cents(payment) > daily_cents:
        return Reason.OVER_DAILY_LIMIT
    return None


def _made_to_wait(payment: Payment, context: ReleaseContext) -> Payment | None:
    """Return the payment postponed, if it must wait for anything but its conditions."""
    timetable, now, window_states = context.timetable, context.now, context.window_states
    session = window_states.session_of(payment)
    if payment.window_date:
        if session is None or not session.takes_payments(now):
            return dating.rolled(payment, timetable, now, Reason.MISSED_WINDOW, window_states)
        closed_to_it = now >= timetable.closes_to(payment.priority, session.soft_cutoff)
        # All of a file's payments are released at its cutoff, so there only their order differs.
        if payment.priority in LOW_PRIORITIES and closed_to_it and not session.releases_from:
            return dating.rolled(
                payment, timetable, now, Reason.HELD_FOR_NEXT_WINDOW, window_states
            )
    if context.method and (
        waiting := dating.after_prenote(payment, context.method, timetable, now, window_states)
    ):
        return waiting
    if context.original and (
        waiting := money_back.after_return_period(
            payment, context.original, timetable, now, window_states
        )
    ):
        return waiting
    today = local_date(now, RAIL_ZONE)
    daily_cents = _daily_limit_cents(payment, context)
    if daily_cents is not None and not context.spending.fits_today(payment, daily_cents):
        midnight = LocalTime(time(0), RAIL_ZONE).on(today + ONE_DAY)
        return dating.rewarehoused(payment, timetable, midnight, Reason.DAILY_LIMIT, window_states)
    is_short = (
        context.available_cents is not None and context.available_cents < payment.amount_cents
    )
    if is_short and payment.direction is Direction.CREDIT:
        return _waiting_for_balance(payment)
    if not context.exposure.fits(payment):
        return dating.out_of_line(payment, Reason.OVER_EXPOSURE_LIMIT)
    return dating.out_of_line(payment, Reason.AWAITING_CORE) if payment.needs_funding else None
