"""What an instruction must satisfy to be taken, from the API and from a file alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time
from uuid import UUID

from actors.rules.refusals import Conflict, Invalid, Missing
from gateway import cards
from storage.records import (
    Direction,
    MethodStatus,
    PaymentMethod,
    Schedule,
    User,
    UserStatus,
)
from timers.calendars import ONE_DAY
from timers.local import DEFAULT_TIME, LocalTime, local_date
from timers.rails import Convention, Dates, Rail, dates_for
from timers.recurrence import RuleError
from timers.repeat import Repeat
from timers.series import Series

DEFAULT_PRIORITY = 5


@dataclass(frozen=True, slots=True)
class Terms:
    """A schedule, as its user states it."""

    name: str
    merchant: str
    payment_method_id: UUID
    amount_cents: int
    start: date
    repeat: Repeat | None = None
    reference: str | None = None
    time_of_day: time = DEFAULT_TIME
    time_zone: str | None = None
    rail: Rail = Rail.CARD
    direction: Direction = Direction.DEBIT
    convention: Convention = Convention.FOLLOWING
    priority: int = DEFAULT_PRIORITY


def check_user(user: User) -> None:
    if user.status is not UserStatus.ACTIVE:
        raise Conflict(
            "user_id", f"This user is {user.status}. Only the service can make them active again."
        )


def check_method(
    method: PaymentMethod | None, today: date, field: str = "payment_method_id"
) -> None:
    if method is None or method.status is not MethodStatus.ACTIVE:
        raise Missing(
            field,
            "This user has no such payment method. Use an id from GET /v1/payment-methods.",
        )
    check_expiry(method.expires, today, field)


def check_expiry(expires: date, today: date, field: str) -> None:
    if expires < today:
        raise Invalid(field, f"The card expired in {expires:%B %Y}. Use one that is still valid.")


def check_amount(amount_cents: int, direction: Direction) -> None:
    if direction is not Direction.DEBIT:
        raise Invalid("direction", "A card can only be debited. Leave `direction` out.")
    if not cards.MIN_CENTS <= amount_cents <= cards.MAX_CENTS:
        raise Invalid(
            "amount_cents",
            f"A card payment runs from {dollars(cards.MIN_CENTS)} to {dollars(cards.MAX_CENTS)}. "
            "Give an amount in that range.",
        )


def check_not_past(day: date, today: date, field: str) -> None:
    if day < today:
        raise Invalid(field, f"{day} is in the past. Give {today} or a later date.")


def dollars(cents: int) -> str:
    return f"${cents // 100:,}.{cents % 100:02}"


def ended(series: Series, at: LocalTime) -> Series:
    """The series with its end worked out, or a refusal if its rule makes no sense."""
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


def preview(start: date, repeat: Repeat | None, at: LocalTime, now: datetime) -> Iterator[Dates]:
    """The dates that a schedule with these terms, if made now, would be paid on."""
    series, today = ended(Series(start, repeat), at), local_date(now, at.zone)
    check_has_dates(series, today)
    return (dates_for(due_date, at, now) for due_date in series.dates(today))


def new_schedule(
    schedule_id: UUID, user: User, terms: Terms, now: datetime, paid_through: date | None = None
) -> Schedule:
    at = LocalTime(terms.time_of_day, terms.time_zone or user.time_zone)
    series, owed_from = ended(Series(terms.start, terms.repeat), at), local_date(now, at.zone)
    check_user(user)
    check_amount(terms.amount_cents, terms.direction)
    if paid_through is None:
        check_has_dates(series, owed_from)
    elif next(series.dates(paid_through + ONE_DAY), None):  # else it was paid in full elsewhere
        owed_from = max(owed_from, paid_through + ONE_DAY)
        check_has_dates(series, owed_from)
    else:
        owed_from = paid_through + ONE_DAY
    return Schedule(
        user_id=user.id,
        id=schedule_id,
        name=terms.name,
        merchant=terms.merchant,
        reference=terms.reference,
        payment_method_id=terms.payment_method_id,
        amount_cents=terms.amount_cents,
        rail=terms.rail,
        direction=terms.direction,
        convention=terms.convention,
        priority=terms.priority,
        time_of_day=at.time,
        time_zone=at.zone,
        series=series,
        next_due=owed_from,
        captured_at=now,
    )
