"""A schedule as JSON, for the API and for `duly preview`."""

from datetime import datetime
from itertools import islice
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AfterValidator, BaseModel, Field, StrictBool, StrictInt

from actors.rules import intake
from actors.rules.refusals import Invalid
from daemon.fields import Cents, Date, Name, Priority, Strict, TimeOfDay, Zone
from storage.records import Direction
from timers.local import DEFAULT_TIME, LocalTime
from timers.rails import Convention, Dates, Rail
from timers.recurrence import Unit
from timers.repeat import Repeat
from timers.rrule import MAX_COUNT, MAX_INTERVAL

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
MonthDay = Annotated[StrictInt, Field(ge=-31, le=31)]
BusinessDay = Annotated[StrictInt, Field(ge=-23, le=23)]


def _not_same_day(same_day: bool) -> bool:
    if same_day:
        raise ValueError("This is for ACH. A card is always charged on its day, so leave it out.")
    return same_day


SameDay = Annotated[StrictBool, AfterValidator(_not_same_day)]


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


class ScheduleFields(Strict):
    """Every field of a schedule, none of them required. An edit changes those that it gives."""

    name: Name | None = None
    merchant: Name | None = None
    reference: Name | None = None
    payment_method_id: UUID | None = None
    amount_cents: Cents | None = None
    start: Date | None = None
    repeat: RepeatIn | None = None
    time: TimeOfDay | None = None
    time_zone: Zone | None = None
    rail: Rail | None = None
    same_day: SameDay | None = None
    direction: Direction | None = None
    convention: Convention | None = None
    priority: Priority | None = None

    def stated(self) -> dict[str, Any]:
        """The fields that were given, named as in `intake.Terms`."""
        values = {name: getattr(self, name) for name in self.model_fields_set - {"same_day"}}
        if self.repeat:
            values["repeat"] = Repeat(**dict(self.repeat))
        if "time" in values:
            values["time_of_day"] = values.pop("time")
        return values

    def as_edit(self) -> dict[str, Any]:
        for name in self.model_fields_set - {"reference", "repeat"}:
            if getattr(self, name) is None:
                raise Invalid(name, "This cannot be null. Give a value, or leave it out.")
        return self.stated()


class PreviewIn(ScheduleFields):
    start: Date

    def preview(self, default_zone: str, now: datetime, count: int) -> "Preview":
        at = LocalTime(self.time or DEFAULT_TIME, self.time_zone or default_zone)
        dates = intake.preview(self.start, self.stated().get("repeat"), at, now)
        return Preview(data=list(islice(dates, count)))


class ScheduleIn(PreviewIn):
    name: Name
    payment_method_id: UUID
    amount_cents: Cents

    def as_terms(self) -> intake.Terms:
        stated = {name: value for name, value in self.stated().items() if value is not None}
        stated.setdefault("merchant", self.name)
        return intake.Terms(**stated)


class Preview(BaseModel):
    data: list[Dates]
