"""The rails' view of time: from a due date to a value date, a release and a business date."""

from dataclasses import dataclass
from datetime import date, datetime, time
from enum import StrEnum

from timers.calendars import ONE_DAY
from timers.local import LocalTime, local_date


class Rail(StrEnum):
    CARD = "card"


class Convention(StrEnum):
    """Where a due date goes when its rail is closed. Cards run every day, so theirs stay."""

    FOLLOWING = "following"
    MODIFIED_FOLLOWING = "modified_following"
    PRECEDING = "preceding"
    MODIFIED_PRECEDING = "modified_preceding"
    NEAREST = "nearest"


_ROLLS = {Rail.CARD: LocalTime(time(0), "America/New_York")}


@dataclass(frozen=True, slots=True)
class Dates:
    due_date: date
    value_date: date
    release_at: datetime


def dates_for(due_date: date, at: LocalTime, not_before: datetime) -> Dates:
    """A value date that cannot be met by `not_before` becomes the first that can."""
    return Dates(
        due_date=due_date,
        value_date=max(due_date, local_date(not_before, at.zone)),
        release_at=max(at.on(due_date), not_before),
    )


def business_date(rail: Rail, instant: datetime) -> date:
    return _ROLLS[rail].last_date_by(instant)


def next_roll(rail: Rail, instant: datetime) -> datetime:
    """When the business date after this instant's begins."""
    return _ROLLS[rail].on(business_date(rail, instant) + ONE_DAY)
