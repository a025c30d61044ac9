"""A schedule as JSON, for the API and for `duly preview`."""

from dataclasses import replace
from datetime import date, datetime
from itertools import islice
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, Field, StrictBool, StrictInt

from actors.rules import intake
from actors.rules.refusals import Invalid
from daemon.fields import Cents, Date, Name, Priority, Strict, TimeOfDay, Zone
from storage.records import Direction, User
from timers.calendars import Convention
from timers.rails import Rail
from timers.recurrence import Unit
from timers.repeat import Repeat
from timers.rrule import MAX_COUNT, MAX_INTERVAL
from timers.timetable import Timetable

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
MonthDay = Annotated[StrictInt, Field(ge=-31, le=31)]
BusinessDay = Annotated[StrictInt, Field(ge=-23, le=23)]


_RENAMED = {"time": "time_of_day", "window": "window_name"}


class RouteFields(Strict):
    """How and when a payment goes, for a schedule and a single payment alike."""

    reference: Name | None = None
    time: TimeOfDay | None = None
    time_zone: Zone | None = None
    rail: Rail | None = None
    same_day: StrictBool | None = None
    window: Name | None = None
    payroll: StrictBool | None = None
    direction: Direction | None = None
    convention: Convention | None = None
    priority: Priority | None = None

    def stated(self) -> dict[str, Any]:
        """The fields that were given, named as the actors name them."""
        return {_RENAMED.get(name, name): getattr(self, name) for name in self.model_fields_set}

    def with_values(self) -> dict[str, Any]:
        return {name: value for name, value in self.stated().items() if value is not None}


class RepeatIn(Strict):
    every: Unit | None = None
    interval: StrictInt | None = Field(None, ge=1, le=MAX_INTERVAL)
    days: tuple[MonthDay, ...] | None = Field(None, min_length=1, max_length=31)
    weekdays: tuple[Weekday, ...] | None = Field(None, min_length=1, max_length=7)
    nth: Literal[1, 2, 3, 4, -1] | None = None
    business_days: tuple[BusinessDay, ...] | None = Field(None, min_length=1, max_length=23)
    count: StrictInt | None = Field(None, ge=1, le=MAX_COUNT)
    until: Date | None = None
    rrule: str | None = Field(None, max_length=500)


class ScheduleFields(RouteFields):
    """Every field of a schedule, none of them required. An edit changes those that it gives."""

    name: Name | None = None
    merchant: Name | None = None
    payment_method_id: UUID | None = None
    amount_cents: Cents | None = None
    start: Date | None = None
    repeat: RepeatIn | None = None

    def stated(self) -> dict[str, Any]:
        return super().stated() | ({"repeat": Repeat(**dict(self.repeat))} if self.repeat else {})

    def as_edit(self) -> dict[str, Any]:
        for name in self.model_fields_set - {"reference", "repeat", "window"}:
            if getattr(self, name) is None:
                raise Invalid(name, "This cannot be null. Give a value, or leave it out.")
        return self.stated()


class DatesOut(BaseModel, from_attributes=True):
    due_date: date
    value_date: date
    release_at: datetime


class Preview(BaseModel):
    data: list[DatesOut]


class PreviewIn(ScheduleFields):
    start: Date

    def as_terms(self) -> intake.Terms:
        unstated = {
            "name": "",
            "merchant": self.name,
            "payment_method_id": UUID(int=0),
            "amount_cents": 0,
        }
        stated: dict[str, Any] = unstated | self.with_values()
        return intake.Terms(**stated)

    def preview(
        self, user: User, rail: Rail, timetable: Timetable, now: datetime, count: int
    ) -> Preview:
        """`rail` is the one to assume if none is given."""
        planned = intake.preview(
            user, replace(self.as_terms(), rail=self.rail or rail), timetable, now
        )
        return Preview(data=[DatesOut.model_validate(p) for p in islice(planned, count)])


class ScheduleIn(PreviewIn):
    name: Name
    payment_method_id: UUID
    amount_cents: Cents
