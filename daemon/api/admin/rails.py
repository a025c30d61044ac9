"""The admin API: sessions, business days, calendars, overrides and sanctions lists."""

from dataclasses import asdict
from datetime import date, datetime, timedelta
from typing import Annotated
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel, Field, StrictBool

from actors.business_day import calendar_changes, overrides, reopening
from actors.business_day.calendar_changes import CalendarChange, Effect
from actors.business_day.overrides import OverrideState
from actors.rules.refusals import Invalid
from daemon.api.admin.staff import NoteIn, Operator, ReasonIn, Staff, staff_router
from daemon.api.middleware import TheServices, reply
from daemon.api.pagination import DEFAULT_LIMIT, Limit, Page
from daemon.api.services import Services
from daemon.fields import Date, Line, Name, Strict
from storage.model.operator.rails import SessionState
from storage.postgres.database import Connection
from storage.tables.rails import calendars, override_requests, rail_days
from storage.tables.rails.calendars import Closure, Version
from storage.tables.rails.override_requests import Action, Override
from storage.tables.rails.rail_days import Day, Step
from storage.tables.users import sanctions
from timers.rails import Rail

router = staff_router(tag="rails")

OnDate = Annotated[Date | None, Query(description="A business date. By default, those near now.")]
_AROUND = timedelta(days=4)


class SessionOut(BaseModel, from_attributes=True):
    """A session: the stored state of one window on one business date."""

    rail: Rail
    business_date: date
    window: str = Field(validation_alias="name")
    state: SessionState
    opens_at: datetime
    soft_cutoff: datetime
    hard_cutoff: datetime
    stopped: bool
    limit_cents: int | None
    is_served: bool = Field(True, description="False if the rail is off, so that nothing goes.")


class CalendarOut(BaseModel):
    """A rail's calendar: one year's closures, and every version."""

    rail: Rail
    version: int
    closures: list[Closure]
    versions: list[Version]


class ChangeIn(Strict):
    """A day to close or to open on a rail's calendar."""

    date: Date
    closed: StrictBool
    reason: Line


class OverrideIn(ReasonIn):
    """A request to open or close a window, or to run a step again."""

    action: Action
    rail: Rail
    business_date: Date
    window: Name | None = None
    step: Step | None = None

    def subject(self) -> str:
        """Return the window or the step that the override acts on."""
        needed = "step" if self.action is Action.RERUN else "window"
        if (subject := self.step if needed == "step" else self.window) is None or (
            self.step and self.window
        ):
            raise Invalid(needed, f"Name the {needed} to {self.action}, and leave the other empty.")
        return subject


class OverrideOut(BaseModel):
    """A request for an override, where it stands, and the waiting payments that it bears on."""

    id: UUID
    action: Action
    rail: Rail
    business_date: date
    subject: str
    reason: str
    requested_by: str
    requested_at: datetime
    expires_at: datetime
    state: OverrideState
    approved_by: str | None
    approved_at: datetime | None
    withdrawn_by: str | None
    count: int | None = Field(description="Null once it no longer waits.")
    amount_cents: int | None


class ListOut(BaseModel, from_attributes=True):
    """One loaded version of the sanctions list."""

    version: int
    entries: int
    aliases: int
    loaded_at: datetime
    actor: str


@router.get("/sessions", operation_id="listSessions", response_model=Page[SessionOut])
async def list_sessions(
    services: TheServices, _: Staff, rail: Rail | None = None, date: OnDate = None
) -> Response:
    async with services.store.database.connection() as conn:
        found = await rail_days.sessions(conn, rail, *await _span(services, conn, date))
        served = (await services.moment(conn)).timetable.served
    shown = [
        SessionOut.model_validate(each).model_copy(update={"is_served": each.rail in served})
        for each in found
    ]
    return reply(Page(data=shown))


@router.get("/days", operation_id="listDays", response_model=Page[Day])
async def list_days(
    services: TheServices, _: Staff, rail: Rail | None = None, date: OnDate = None
) -> Response:
    """List business days: how far each kick-off and end of day has come, its log and statement."""
    async with services.store.database.connection() as conn:
        found = await rail_days.between(conn, rail, *await _span(services, conn, date))
    return reply(Page[Day](data=found))


@router.get("/days/unfinished", operation_id="listUnfinishedDays", response_model=Page[Day])
async def list_unfinished_days(services: TheServices, _: Staff) -> Response:
    """List the business days that have not closed, however old, the oldest first."""
    async with services.store.database.connection() as conn:
        found = [day for rail in Rail for day in await rail_days.unfinished(conn, rail)]
    return reply(Page[Day](data=sorted(found, key=lambda day: day.kickoff_at)))


@router.get("/calendars/{rail}", operation_id="getCalendar", response_model=CalendarOut)
async def get_calendar(
    services: TheServices,
    _: Staff,
    rail: Rail,
    year: Annotated[int | None, Query(ge=2000, le=2099)] = None,
) -> Response:
    if not rail.has_windows:
        raise Invalid("rail", f"The {rail} rail runs every day, and has no calendar.")
    async with services.store.database.connection() as conn:
        year = year or (await services.moment(conn)).now.year
        closures = await calendars.closures(conn, rail, date(year, 1, 1), date(year, 12, 31))
        versions = await calendars.versions(conn, rail)
    return reply(
        CalendarOut(rail=rail, version=versions[-1].version, closures=closures, versions=versions)
    )


@router.post("/calendars/{rail}/preview", operation_id="previewCalendar", response_model=Effect)
async def preview_change(services: TheServices, _: Staff, rail: Rail, body: ChangeIn) -> Response:
    store, change = services.store, CalendarChange(rail, body.date, body.closed, body.reason)
    async with services.long_reports:
        return reply(await calendar_changes.preview(store.database, store.reference_cache, change))


@router.post("/calendars/{rail}/changes", operation_id="changeCalendar", response_model=Effect)
async def apply_change(
    services: TheServices, operator: Operator, rail: Rail, body: ChangeIn
) -> Response:
    store, change = services.store, CalendarChange(rail, body.date, body.closed, body.reason)
    return reply(
        await calendar_changes.apply(store.database, store.reference_cache, operator, change)
    )


@router.get("/overrides", operation_id="listOverrides", response_model=Page[OverrideOut])
async def list_overrides(
    services: TheServices,
    _: Staff,
    state: OverrideState | None = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Response:
    """List the latest overrides, newest first."""
    async with services.store.database.connection() as conn:
        now, found = (
            (await services.moment(conn)).now,
            await override_requests.overrides(conn, limit),
        )
        data = [await _view(conn, each, now) for each in found]
    return reply(Page(data=[each for each in data if state in (None, each.state)]))


@router.get("/overrides/{id}", operation_id="showOverride", response_model=OverrideOut)
async def show_override(services: TheServices, _: Staff, id: UUID) -> Response:
    async with services.store.database.connection() as conn:
        found = overrides.existing(await override_requests.get(conn, id))
        return reply(await _view(conn, found, (await services.moment(conn)).now))


@router.post("/overrides", operation_id="askOverride", response_model=OverrideOut, status_code=201)
async def ask_override(services: TheServices, operator: Operator, body: OverrideIn) -> Response:
    asked = (body.action, body.rail, body.business_date, body.subject(), body.reason)
    async with services.store.database.transaction(operator) as tx:
        return reply(await _view(tx, await overrides.request(tx, *asked), tx.now), 201)


@router.post("/overrides/{id}/approve", operation_id="approveOverride", response_model=OverrideOut)
async def approve_override(services: TheServices, operator: Operator, id: UUID) -> Response:
    store = services.store
    async with store.database.transaction(operator) as tx:
        approved = await _view(tx, await overrides.approve(tx, operator, id), tx.now)
    await reopening.refill(store.database, store.reference_cache, approved.rail, operator)
    return reply(approved)


@router.post(
    "/overrides/{id}/withdraw", operation_id="withdrawOverride", response_model=OverrideOut
)
async def withdraw_override(
    services: TheServices, operator: Operator, id: UUID, _body: NoteIn | None = None
) -> Response:
    """Take back a request that waits, or turn down another operator's."""
    async with services.store.database.transaction(operator) as tx:
        return reply(await _view(tx, await overrides.withdraw(tx, id), tx.now))


async def _view(conn: Connection, override: Override, now: datetime) -> OverrideOut:
    state = overrides.state_of(override, now)
    count, cents = (
        await override_requests.at_stake(conn, override) if state == "waiting" else (None, None)
    )
    expires_at = override.requested_at + overrides.APPROVE_WITHIN
    return OverrideOut(
        **asdict(override), expires_at=expires_at, state=state, count=count, amount_cents=cents
    )


@router.get("/sanctions", operation_id="listSanctions", response_model=Page[ListOut])
async def list_sanctions(services: TheServices, _: Staff, limit: Limit = DEFAULT_LIMIT) -> Response:
    async with services.store.database.connection() as conn:
        return reply(
            Page(data=[ListOut.model_validate(v) for v in await sanctions.lists(conn, limit)])
        )


async def _span(services: Services, conn: Connection, day: date | None) -> tuple[date, date]:
    today = (await services.moment(conn)).now.date()
    return (day, day) if day else (today - _AROUND, today + _AROUND)
