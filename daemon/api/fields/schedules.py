"""A schedule as JSON, for the API and for `duly preview`."""

from dataclasses import replace
from datetime import date, datetime
from itertools import islice
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, Field, StrictBool, StrictInt

from actors.commands.schedules import ScheduleEdit
from actors.rules.refusals import Invalid
from actors.rules.schedules import intake
from daemon.api.fields.conditions import FundingIn, LineItems, When, as_line_items
from daemon.fields import (
    Cents,
    Date,
    MetadataIn,
    Name,
    Priority,
    Remittance,
    Strict,
    TimeOfDay,
    Zone,
)
from storage.model.payments import Direction, Purpose
from storage.model.users import User
from timers.calendars import Convention
from timers.rails import Rail
from timers.recurrence import Unit
from timers.repeat import Repeat
from timers.rrule import MAX_COUNT, MAX_INTERVAL
from timers.timetable import Timetable

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
MonthDay = Annotated[StrictInt, Field(ge=-31, le=31)]
BusinessDay = Annotated[StrictInt, Field(ge=-23, le=23)]


PAYER_AGREED = "From the service: the payer has agreed to this increase, so it needs no notice."
STOPS_AT = "The total at which it stops, with a smaller last payment if need be."
_MAY_BE_NULL = {
    *("reference", "repeat", "window", "funding", "line_items", "effective_from"),
    *("purpose", "remittance", "total_cents", "funded_from", "credited_to", "submitted_by"),
}
_RENAMED = {"time": "time_of_day", "window": "window_name", "when": "trigger"}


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
    line_items: LineItems | None = None
    funding: FundingIn | None = None
    retry: StrictBool | None = Field(None, description="Whether a soft decline is tried again.")
    payer_may_edit: StrictBool | None = Field(
        None, description="Set by the service: whether the payer's own token may change its terms."
    )
    metadata: MetadataIn = Field(default_factory=dict)
    purpose: Purpose | None = None
    remittance: Remittance | None = None
    funded_from: UUID | None = None
    credited_to: UUID | None = None
    submitted_by: Name | None = None

    def stated(self) -> dict[str, Any]:
        """Return the fields that were given, named as the actors name them."""
        stated = {
            _RENAMED.get(name, name): getattr(self, name)
            for name in self.model_fields_set - {"submitted_by"}
        }
        if "line_items" in stated:
            stated["line_items"] = as_line_items(self.line_items)
        return stated | ({"funding": self.funding.as_record()} if self.funding else {})

    def with_values(self) -> dict[str, Any]:
        """Return the fields that were given and are not null."""
        return {name: value for name, value in self.stated().items() if value is not None}


class RepeatIn(Strict):
    """How a schedule repeats, as separate fields or as an RRULE."""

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
    when: When | None = Field(None, description="A trigger, in place of dates.")
    max_amount_cents: Cents | None = Field(None, description="The cap on an amount that varies.")
    total_cents: StrictInt | None = Field(None, gt=0, le=10**13, description=STOPS_AT)

    def stated(self) -> dict[str, Any]:
        stated = super().stated()
        if self.repeat:
            stated["repeat"] = Repeat(**dict(self.repeat))
        if self.when:
            stated["trigger"] = self.when.as_record()
        if (cap := stated.pop("max_amount_cents", None)) is not None:
            if self.amount_cents is not None:
                raise Invalid("max_amount_cents", "Give this or a fixed `amount_cents`, not both.")
            return stated | {"amount_cents": cap, "varies": True}
        return stated | ({"varies": False} if self.amount_cents is not None else {})


class EditIn(ScheduleFields):
    """An edit of a schedule. Fields that are left out keep their values."""

    effective_from: Date | None = Field(None, description="The first due date at a new amount.")
    payer_agreed: StrictBool | None = Field(None, description=PAYER_AGREED)
    reopen: StrictBool = Field(False, description="Collect the rest of a total that fell short.")
    cut_moved: StrictBool = Field(False, description="Let this cut or cancel a moved payment.")

    def as_edit(self) -> ScheduleEdit:
        for name in self.model_fields_set - _MAY_BE_NULL:
            if getattr(self, name) is None:
                raise Invalid(name, "This cannot be null. Give a value, or leave it out.")
        fields = self.stated()
        for name in ("effective_from", "payer_agreed", "reopen", "cut_moved"):
            fields.pop(name, None)
        given = self.repeat.model_fields_set if self.repeat else set()
        ends_removed = {name for name in given if getattr(self.repeat, name) is None}
        agreed = bool(self.payer_agreed)
        return ScheduleEdit(
            fields, ends_removed, self.effective_from, agreed, self.reopen, self.cut_moved
        )


class DatesOut(BaseModel, from_attributes=True):
    """The dates of one payment in a preview."""

    due_date: date
    value_date: date
    release_at: datetime


class Preview(BaseModel):
    """The dates on which a schedule would be paid."""

    data: list[DatesOut]


class PreviewIn(ScheduleFields):
    """A schedule to preview. It needs no name, method or amount."""

    def as_terms(self) -> intake.Terms:
        if self.start is None and self.when is None:
            raise Invalid("start", "This is required, unless `when` gives a trigger.")
        if self.total_cents and self.amount_cents is None:
            raise Invalid("amount_cents", "A schedule with a `total_cents` needs this.")
        unstated = {
            "start": None,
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
        """Work out the first `count` payments' dates, on `rail` if the schedule names none."""
        if self.when:
            raise Invalid(
                "when", "Events make this schedule's payments, so it has no dates to show."
            )
        planned = intake.preview(
            user, replace(self.as_terms(), rail=self.rail or rail), timetable, now
        )
        return Preview(data=[DatesOut.model_validate(p) for p in islice(planned, count)])


class ScheduleIn(PreviewIn):
    """A new schedule."""

    name: Name
    payment_method_id: UUID

    def as_terms(self) -> intake.Terms:
        if self.amount_cents is None and self.max_amount_cents is None:
            if self.when:
                raise Invalid("max_amount_cents", "Give this cap, or a fixed `amount_cents`.")
            raise Invalid("amount_cents", "This is required.")
        terms = super().as_terms()
        if self.when and self.when.type == "bill" and self.convention is None:
            return replace(terms, convention=Convention.PRECEDING)  # or it could be paid late
        return terms
