"""The admin API: what goes out today, and the forecast."""

from contextlib import nullcontext
from datetime import date, datetime, timedelta
from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel, Field

from actors.operations import forecast, today
from actors.operations.today import WindowTotals
from actors.rules.refusals import Invalid
from daemon.api.admin.staff import Staff, staff_router
from daemon.api.middleware import TheServices, reply
from daemon.api.pagination import Page, check_range
from daemon.fields import Date
from storage.tables.operations import monitoring
from timers.calendars import ONE_DAY
from timers.rails import Rail

router = staff_router(tag="operations")

_WEEK = timedelta(days=7)
_FURTHEST = timedelta(days=366)


class CutoffOut(BaseModel, from_attributes=True):
    """A window, and when it stops taking payments."""

    rail: Rail
    business_date: date
    window: str = Field(validation_alias="name")
    soft_cutoff: datetime
    hard_cutoff: datetime


class TodayOut(Page[WindowTotals]):
    """Today's windows."""

    next_cutoff: CutoffOut | None


class TotalsOut(BaseModel):
    """The sums of a forecast's lines."""

    count: int
    amount_cents: int
    debit_cents: int
    credit_cents: int


class ForecastOut(Page[forecast.Line]):
    """Each window's coming payments, and their totals."""

    totals: TotalsOut
    has_later_payments: bool = Field(description="False if it has only each schedule's next.")


@router.get("/today", operation_id="getToday", response_model=TodayOut)
async def get_today(services: TheServices, _: Staff) -> Response:
    async with services.store.database.connection() as conn:
        moment = await services.moment(conn)
        data = await today.windows(conn, moment.timetable, moment.now)
    window = today.next_cutoff(moment.timetable, moment.now)
    return reply(TodayOut(data=data, next_cutoff=window and CutoffOut.model_validate(window)))


@router.get("/forecast", operation_id="getForecast", response_model=ForecastOut)
async def get_forecast(
    services: TheServices,
    _: Staff,
    first: Annotated[
        Date | None, Query(alias="from", description="The first business date.")
    ] = None,
    last: Annotated[Date | None, Query(alias="to", description="The last business date.")] = None,
    quick: Annotated[bool, Query(description="On a large site, leave out later payments.")] = False,
) -> Response:
    """Forecast a range of business dates or, by default, the releases of the next seven days."""
    check_range(first, last)
    database, last = services.store.database, last or (first and first + _WEEK - ONE_DAY)
    async with database.connection() as conn:
        now, timetable = (moment := await services.moment(conn)).now, moment.timetable
        if last and last > now.date() + _FURTHEST:
            raise Invalid("to", "A forecast reaches up to a year ahead. Give an earlier date.")
        before = timetable.kickoff_at(Rail.CARD, last + 2 * ONE_DAY) if last else now + _WEEK
        is_whole = not quick or await forecast.is_quick(conn, now, before)
    turn = nullcontext() if quick else services.long_reports
    async with turn, database.connection(long=True) as conn:
        if is_whole:
            loads = await forecast.all_coming(conn, timetable, before)
        else:
            loads = await monitoring.coming(conn, before)
    lines = [
        line
        for line in forecast.lines(loads, timetable, services.settings.capacities, now)
        if (first or date.min) <= line.business_date <= (last or date.max)
    ]
    sums = {name: sum(getattr(line, name) for line in lines) for name in TotalsOut.model_fields}
    return reply(ForecastOut(data=lines, totals=TotalsOut(**sums), has_later_payments=is_whole))
