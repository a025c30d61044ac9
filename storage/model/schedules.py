"""A schedule: the terms from which payments are made, on dates or by a trigger."""

from dataclasses import dataclass, field
from datetime import date, datetime, time
from enum import StrEnum
from uuid import UUID

from storage.model.conditions import Funding, Trigger
from storage.model.payments import Direction, LineItem, Purpose
from storage.model.users import Metadata
from timers.calendars import Convention
from timers.local import LocalTime
from timers.rails import Rail
from timers.series import Series


class ScheduleStatus(StrEnum):
    """Whether a schedule is still making payments."""

    ACTIVE = "active"
    PAUSED = "paused"  # shown, but never stored: see `Schedule.shown_status`
    FINISHED = "finished"
    CLOSED = "closed"


@dataclass(frozen=True, slots=True)
class EarlierAmount:
    """What a schedule still pays on due dates before a change of amount takes effect."""

    before: date
    amount_cents: int
    line_items: tuple[LineItem, ...] = ()


@dataclass(frozen=True, slots=True)
class Schedule:
    """The terms from which a user's payments are made, on dates or by a trigger."""

    user_id: str
    id: UUID
    name: str
    merchant: str
    reference: str | None
    payment_method_id: UUID
    amount_cents: int  # if it `varies`, the most that it may be
    rail: Rail
    direction: Direction
    convention: Convention
    priority: int
    time_of_day: time
    time_zone: str
    series: Series
    next_due: date
    captured_at: datetime
    same_day: bool = False
    window_name: str | None = None
    payroll: bool = False
    retimed_at: datetime | None = None
    status: ScheduleStatus = ScheduleStatus.ACTIVE
    paused: bool = False
    paused_until: date | None = None
    paused_at: datetime | None = None  # None if it has been paused since it was made
    paused_by_payer: bool = False
    retry: bool = True
    payer_may_edit: bool = False
    earlier_amounts: tuple[EarlierAmount, ...] = ()  # in order of date
    varies: bool = False
    line_items: tuple[LineItem, ...] = ()
    funding: Funding | None = None
    trigger: Trigger | None = None
    # What its trigger remembers.
    fired_on: date | None = None
    disarmed: bool = False
    bill_expected_at: datetime | None = None
    bill_missing: bool = False
    shortfall_cents: int = 0  # by which a bill was raised after its payment had gone
    in_a_loop: bool = False  # its deposits seem to be Duly's own payments, so it is stopped
    sealed_import_digest: bytes | None = None
    request_digest: bytes | None = None
    metadata: Metadata = field(default_factory=dict)
    purpose: Purpose | None = None
    sealed_remittance: bytes | None = None
    total_cents: int | None = None  # at which it stops
    planned_cents: int = 0  # if it has a total, what its payments count towards that
    core_account_id: UUID | None = None

    @property
    def left_cents(self) -> int | None:
        """What its total leaves for payments that have not yet been planned."""
        return None if self.total_cents is None else self.total_cents - self.planned_cents

    @property
    def at(self) -> LocalTime:
        return LocalTime(self.time_of_day, self.time_zone)

    @property
    def is_open(self) -> bool:
        return self.status is ScheduleStatus.ACTIVE

    def is_paused_on(self, day: date) -> bool:
        return self.paused and (self.paused_until is None or day < self.paused_until)

    def amount_on(self, due_date: date) -> tuple[int, tuple[LineItem, ...]]:
        """Return the amount and the line items of the payment that is due on that date."""
        terms = next((each for each in self.earlier_amounts if due_date < each.before), self)
        return terms.amount_cents, terms.line_items

    def shown_status(self, today: date) -> ScheduleStatus:
        return ScheduleStatus.PAUSED if self.is_open and self.is_paused_on(today) else self.status


@dataclass(frozen=True, slots=True)
class SeriesVersion:
    """A schedule's series as it stood from a given time."""

    at: datetime  # when it came into force
    series: Series
