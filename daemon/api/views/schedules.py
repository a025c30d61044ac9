"""A schedule as the API shows it."""

import dataclasses
from datetime import date, datetime
from typing import Any
from uuid import UUID

import trio
from pydantic import BaseModel, Field

from actors.commands.locks import read_plans
from actors.commands.upcoming import next_payments
from actors.rules.schedules.plan import SchedulePlan
from actors.rules.timing.dating import waiting_for, warnings
from actors.rules.validation import core_field
from daemon.api.fields.schedules import STOPS_AT
from daemon.api.services import Moment
from gateway.money import dollars
from storage.model.conditions import Funding, Trigger
from storage.model.payments import Direction, LineItem, Payment, Purpose, State
from storage.model.schedules import Schedule, ScheduleStatus
from storage.model.users import Metadata
from storage.postgres.database import Connection
from storage.tables.payments import payments
from timers.calendars import Convention
from timers.local import local_date
from timers.rails import Rail

_NEXT_PAYMENTS = 3


class NextPayment(BaseModel, from_attributes=True):
    """One of a schedule's coming payments."""

    id: UUID
    state: State
    amount_cents: int
    due_date: date
    value_date: date
    release_at: datetime
    window: str | None = Field(validation_alias="window_name")
    waiting_for: str | None = None


class ScheduleOut(BaseModel):
    """A schedule, with its next payments."""

    id: UUID
    user_id: str
    name: str
    status: ScheduleStatus
    paused_until: date | None
    merchant: str
    reference: str | None
    purpose: Purpose | None
    remittance: str | None
    funded_from: UUID | None = None
    credited_to: UUID | None = None
    metadata: Metadata
    payment_method_id: UUID
    amount_cents: int | None = Field(description="Null where it varies.")
    effective_from: date | None = Field(description="Set while earlier dates have another amount.")
    max_amount_cents: int | None
    total_cents: int | None = Field(description=STOPS_AT)
    total_left_cents: int | None = Field(description="Of its total, what has yet to be tried.")
    line_items: list[LineItem]
    when: Trigger | None
    funding: Funding | None
    bill_missing: bool
    shortfall_cents: int = Field(description="By which a bill was raised after it was paid.")
    in_a_loop: bool = Field(description="It is stopped, since its deposits seem to be Duly's own.")
    retry: bool
    payer_may_edit: bool
    start: date
    repeat: dict[str, Any] | None
    time: str
    time_zone: str
    rail: Rail
    same_day: bool
    window: str | None = Field(validation_alias="window_name")
    payroll: bool
    direction: Direction
    convention: Convention
    priority: int
    captured_at: datetime
    next_payments: list[NextPayment]
    warnings: list[str]


def _next(payment: Payment, now: datetime) -> NextPayment:
    shown = NextPayment.model_validate(payment)
    shown.waiting_for = waiting_for(payment, now)
    return shown


def _left_cents(plan: SchedulePlan) -> int | None:
    if (unplanned_cents := plan.schedule.left_cents) is None:
        return None
    untried = (each for each in plan.waiting() if not (each.tries or each.dismissed))
    return max(unplanned_cents, 0) + sum(payment.counted_cents for payment in untried)


def _total_warnings(plan: SchedulePlan, today: date) -> list[str]:
    left_cents = plan.schedule.left_cents or 0
    if left_cents < 0:
        return [f"Its payments, paid or not, come to {dollars(-left_cents)} more than its total."]
    if left_cents and plan.schedule.status is ScheduleStatus.FINISHED:
        has_dates = any(plan.series_as_asked.dates(max(today, plan.schedule.next_due)))
        remedy = "`reopen` it" if has_dates else "give it a later end"
        short = f"It has finished {dollars(left_cents)} short of its total."
        return [f"{short} To go on, whoever owns its terms can {remedy}."]
    return []


def view(plan: SchedulePlan, moment: Moment) -> ScheduleOut:
    schedule, series, now = plan.schedule, plan.schedule.series, moment.now
    repeat = dataclasses.asdict(series.repeat) if series.repeat else None
    fields = {field.name: getattr(schedule, field.name) for field in dataclasses.fields(schedule)}
    fields |= {
        "amount_cents": None if schedule.varies else schedule.amount_cents,
        "max_amount_cents": schedule.amount_cents if schedule.varies else None,
        "when": schedule.trigger,
        core_field(schedule.direction): schedule.core_account_id,
        "remittance": payments.open_remittance(moment.vault, schedule),
        "total_left_cents": _left_cents(plan),
        "start": series.start,
        "repeat": repeat and {name: value for name, value in repeat.items() if value},
        "time": schedule.time_of_day.isoformat(
            "auto" if schedule.time_of_day.second else "minutes"
        ),
        "next_payments": [_next(payment, now) for payment in next_payments(plan, _NEXT_PAYMENTS)],
    }
    changes_on = max((each.before for each in schedule.earlier_amounts), default=date.min)
    is_ahead = any(p.due_date < changes_on for p in plan.waiting())
    fields["effective_from"] = changes_on if is_ahead else None
    fields["warnings"] = warnings(plan.head, plan.timetable, now) if plan.head else []
    today = local_date(now, schedule.time_zone)
    fields["warnings"] += _total_warnings(plan, today)
    fields["status"] = schedule.shown_status(today)
    if not schedule.is_paused_on(today):
        fields["paused_until"] = None
    return ScheduleOut.model_validate(fields)


async def views(conn: Connection, moment: Moment, found: list[Schedule]) -> list[ScheduleOut]:
    """Return one user's schedules as the API shows them."""
    shown = []
    for plan in await read_plans(conn, moment.timetable, found, date.max):
        await trio.lowlevel.checkpoint()  # a page of rules must not hold up the leases
        shown.append(view(plan, moment))
    return shown
