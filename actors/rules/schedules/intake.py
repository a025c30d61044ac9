"""Checking a new schedule's terms and building it, for the API and for imports alike."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time
from itertools import islice
from uuid import UUID

from actors.rules import validation
from actors.rules.refusals import Conflict, Invalid
from actors.rules.schedules.plan import SchedulePlan, planned_payment
from gateway import cards
from gateway.money import dollars
from storage.model.conditions import Funding, OnDeposit, OnLowBalance, OnSettlement, Trigger
from storage.model.methods import PaymentMethod
from storage.model.payments import Direction, LineItem, Payment, Purpose
from storage.model.schedules import Schedule
from storage.model.users import Metadata, User, UserStatus
from storage.model.writes import Writes
from timers.calendars import ONE_DAY, Convention
from timers.local import DEFAULT_TIME, LocalTime, local_date
from timers.rails import Rail
from timers.recurrence import RuleError
from timers.repeat import Repeat
from timers.series import Series
from timers.timetable import DEFAULT_PRIORITY, Timetable


@dataclass(frozen=True, slots=True, kw_only=True)
class CommonTerms:
    """What a user states of a schedule and of a single payment alike."""

    merchant: str
    payment_method_id: UUID
    amount_cents: int
    reference: str | None = None
    time_zone: str | None = None
    rail: Rail | None = None
    same_day: bool | None = None
    window_name: str | None = None
    payroll: bool = False
    direction: Direction = Direction.DEBIT
    convention: Convention = Convention.FOLLOWING
    priority: int = DEFAULT_PRIORITY
    line_items: tuple[LineItem, ...] = ()
    funding: Funding | None = None
    retry: bool | None = None
    payer_may_edit: bool | None = None
    metadata: Metadata = field(default_factory=dict)
    purpose: Purpose | None = None
    remittance: str | None = None
    funded_from: UUID | None = None
    credited_to: UUID | None = None

    @property
    def core_account_id(self) -> UUID | None:
        return core_account_of(self.direction, self.funded_from, self.credited_to)


@dataclass(frozen=True, slots=True, kw_only=True)
class Terms(CommonTerms):
    """A request for a schedule."""

    name: str
    start: date | None  # with a trigger, it may be left to be today
    trigger: Trigger | None = None
    varies: bool = False
    repeat: Repeat | None = None
    time_of_day: time = DEFAULT_TIME
    total_cents: int | None = None


def core_account_of(
    direction: Direction, funded_from: UUID | None, credited_to: UUID | None
) -> UUID | None:
    """Return the core account that suits the direction, and refuse the other if it is given."""
    if direction is Direction.DEBIT and funded_from:
        raise Invalid(
            "funded_from",
            "This is for a credit. Give `direction: credit` or, to name the account that a debit "
            "is paid into, `credited_to`.",
        )
    if direction is Direction.CREDIT and credited_to:
        raise Invalid("credited_to", "This is for a debit. A credit takes `funded_from`.")
    return funded_from or credited_to


def check_not_erased(user: User) -> None:
    if user.erased_at:
        raise Conflict("user_id", "This user has been erased, which is for good. Use a new id.")


def check_user(user: User) -> None:
    check_not_erased(user)
    if user.status is not UserStatus.ACTIVE:
        raise Conflict(
            "user_id", f"This user is {user.status}. Only the service can make them active again."
        )


def check_not_past(day: date, today: date, field: str) -> None:
    if day < today:
        raise Invalid(field, f"{day} is in the past. Give {today} or a later date.")


def ended(series: Series, at: LocalTime) -> Series:
    """Return the series with its end worked out, or refuse it if its rule makes no sense."""
    try:
        return series.ended(at)
    except RuleError as error:
        raise Invalid(error.field, str(error)) from None


def check_has_dates(series: Series, since: date) -> None:
    if series.repeat is None:
        check_not_past(series.start, since, "start")
    elif next(series.dates(since), None) is None:
        raise Invalid(
            "repeat", f"This rule has no date on or after {since}. Check its days and its end."
        )


def preview(user: User, terms: Terms, timetable: Timetable, now: datetime) -> Iterator[Payment]:
    """Return the payments that a schedule with these terms, if made now, would plan."""
    schedule = _drafted(UUID(int=0), user, terms, terms.rail or Rail.CARD, timetable, now, None)
    return SchedulePlan(schedule, timetable, Writes()).projected(schedule.next_due)


def new_schedule(
    schedule_id: UUID,
    user: User,
    terms: Terms,
    method: PaymentMethod,
    timetable: Timetable,
    now: datetime,
    paid_through: date | None = None,
) -> Schedule:
    check_user(user)
    rail = terms.rail or validation.rail_for(method)
    schedule = _drafted(schedule_id, user, terms, rail, timetable, now, paid_through)
    check_trigger(schedule)
    check_schedule(schedule, method, timetable, now)
    return schedule


def check_trigger(schedule: Schedule) -> None:
    """Refuse terms that do not suit the schedule's trigger.

    An amount varies, and so needs a cap, exactly when its trigger works it out.
    """
    trigger = schedule.trigger
    if trigger and schedule.series.repeat:
        raise Invalid("repeat", "A schedule has a rule for its dates or a trigger, not both.")
    if schedule.total_cents and not schedule.series.repeat:
        raise Invalid("total_cents", "This ends a series of payments, so it needs a `repeat`.")
    if schedule.total_cents and schedule.line_items:
        raise Invalid("line_items", "These could not add up to a smaller last payment. Omit them.")
    match trigger:
        case OnLowBalance(top_up_to_cents=None) | OnDeposit(percent=None) | None:
            varies = False
        case OnSettlement():
            varies = schedule.varies
        case _:
            varies = True
    if varies and not schedule.varies:
        raise Invalid(
            "max_amount_cents",
            "This amount varies. Give the most that the payer agrees to, and no `amount_cents`.",
        )
    if schedule.varies and not varies:
        raise Invalid("max_amount_cents", "Nothing makes this amount vary. Give `amount_cents`.")
    if varies and schedule.line_items:
        raise Invalid(
            "line_items",
            "Line items need a fixed amount. Leave them out: a bill can bring its own.",
        )


def check_schedule(
    schedule: Schedule, method: PaymentMethod, timetable: Timetable, now: datetime
) -> None:
    """Validate a schedule by its next payment at its latest amount.

    Each of its other payments is checked when it comes due.
    """
    since = max([schedule.next_due, *(earlier.before for earlier in schedule.earlier_amounts)])
    due_date = next(schedule.series.dates(since), since)
    if schedule.trigger:
        due_date = max(due_date, local_date(now, schedule.time_zone))
    payment = planned_payment(schedule, due_date, timetable)
    try:
        validation.check_payment(payment, method, timetable, local_date(now, schedule.time_zone))
    except Invalid as refusal:
        if schedule.varies and refusal.field == "amount_cents":
            refusal.field = "max_amount_cents"
        raise


def check_last_payment(
    schedule: Schedule, head: Payment | None = None, field: str = "total_cents"
) -> None:
    """Refuse terms that leave less of a total for its last payment than a card can be charged."""
    if schedule.left_cents is None or schedule.rail is not Rail.CARD or not schedule.is_open:
        return
    full_payments, last_cents = divmod(max(schedule.left_cents, 0), schedule.amount_cents)
    dates_before = full_payments + bool(head)
    if head and not schedule.left_cents:
        dates_before, last_cents = 0, head.amount_cents
    its_date = islice(schedule.series.dates(schedule.next_due), dates_before, None)
    if 0 < last_cents < cards.MIN_CENTS and any(its_date):
        raise Invalid(
            field,
            f"This leaves a last payment of {dollars(last_cents)}, which is too little for a card. "
            "Change the total or the amount.",
        )


def _drafted(
    schedule_id: UUID,
    user: User,
    terms: Terms,
    rail: Rail,
    timetable: Timetable,
    now: datetime,
    paid_through: date | None,
) -> Schedule:
    at = LocalTime(terms.time_of_day, terms.time_zone or user.time_zone)
    owed_from = local_date(now, at.zone)
    series = ended(Series(terms.start or owed_from, terms.repeat), at)
    if paid_through is None:
        check_has_dates(series, owed_from)
    elif next(series.dates(paid_through + ONE_DAY), None):
        owed_from = max(owed_from, paid_through + ONE_DAY)
        check_has_dates(series, owed_from)
    else:  # it was paid in full elsewhere
        owed_from = paid_through + ONE_DAY
    return Schedule(
        user_id=user.id,
        id=schedule_id,
        name=terms.name,
        merchant=terms.merchant,
        reference=terms.reference,
        payment_method_id=terms.payment_method_id,
        amount_cents=terms.amount_cents,
        rail=rail,
        same_day=validation.same_day_for(rail, terms.same_day, terms.window_name, timetable),
        window_name=terms.window_name,
        payroll=terms.payroll,
        direction=terms.direction,
        convention=terms.convention,
        priority=terms.priority,
        time_of_day=at.time,
        time_zone=at.zone,
        series=series,
        next_due=owed_from,
        captured_at=now,
        line_items=terms.line_items,
        funding=terms.funding,
        trigger=terms.trigger,
        varies=terms.varies,
        retry=terms.retry is not False,
        payer_may_edit=bool(terms.payer_may_edit),
        metadata=terms.metadata,
        purpose=terms.purpose,
        total_cents=terms.total_cents,
        core_account_id=terms.core_account_id,
    )
