"""The admin API: the books, the settlement report, return rates and the audit log."""

from dataclasses import asdict
from datetime import timedelta
from typing import Annotated, Any

from fastapi import Depends, Query, Request, Response

from actors.operations import return_rates
from actors.operations.reports import audit_log_file, books, settlement_report
from actors.operations.return_rates import ReturnRate
from daemon.api.admin.staff import Operator, Staff, add_to_audit_log, staff_router
from daemon.api.middleware import TheServices, reply
from daemon.api.pagination import DEFAULT_LIMIT, Limit, NumberCursor, Page, check_range
from daemon.api.user.documents import csv_reply
from daemon.fields import Date, Line, Name
from storage.tables.operations import audit_log
from storage.tables.operations.audit_log import ActionFilter, ActionOutcome, StaffAction
from timers.local import local_date
from timers.rails import RAIL_ZONE

router = staff_router(tag="reports")

_CSV: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {"text/csv": {}}}},
}
_FROM = Query(alias="from", description="The first day.")
_TO = Query(alias="to", description="The last day.")


async def _filter(
    first: Annotated[Date | None, _FROM] = None,
    last: Annotated[Date | None, _TO] = None,
    actor: Line | None = None,
    action: Name | None = None,
    outcome: ActionOutcome | None = None,
) -> ActionFilter:
    check_range(first, last)
    return ActionFilter(first, last, actor, action, outcome)


Filter = Annotated[ActionFilter, Depends(_filter)]


@router.get("/books", operation_id="getBooks", **_CSV)
async def get_books(
    request: Request,
    services: TheServices,
    _: Operator,
    first: Annotated[Date, _FROM],
    last: Annotated[Date, _TO],
) -> Response:
    """Download all that was posted on these days."""
    check_range(first, last)
    add_to_audit_log(request, first=str(first), last=str(last))
    chunks = books.as_csv(services.store.database, first, last, services.settings.ledger.accounts)
    days = first if first == last else f"{first}-to-{last}"
    return await csv_reply(chunks, f"books-{days}.csv")


@router.get("/books/{date}", operation_id="getDailyFile", **_CSV)
async def get_daily_file(
    request: Request, services: TheServices, operator: Operator, date: Date
) -> Response:
    """Download all that was posted on one day."""
    return await get_books(request, services, operator, date, date)


@router.get("/settlement-report", operation_id="getSettlementReport", **_CSV)
async def get_settlement_report(
    request: Request,
    services: TheServices,
    _: Operator,
    first: Annotated[Date, _FROM],
    last: Annotated[Date, _TO],
) -> Response:
    """Download what each provider's statement should show for each of these days."""
    check_range(first, last)
    add_to_audit_log(request, first=str(first), last=str(last))
    chunks = settlement_report.as_csv(services.store.database, first, last)
    return await csv_reply(chunks, f"settlement-{first}-to-{last}.csv")


@router.get(
    "/settlements", operation_id="listSettlements", response_model=Page[settlement_report.Line]
)
async def list_settlements(
    services: TheServices,
    _: Operator,
    first: Annotated[Date | None, _FROM] = None,
    last: Annotated[Date | None, _TO] = None,
) -> Response:
    """List the settlement report's lines. By default they are for the last seven days."""
    async with services.store.database.connection() as conn:
        last = last or local_date((await services.moment(conn)).now, RAIL_ZONE)
    check_range(first := first or last - timedelta(days=6), last)
    days = settlement_report.by_day(services.store.database, first, last)
    return reply(
        Page[settlement_report.Line](data=[line async for lines in days for line in lines])
    )


@router.get("/return-rates", operation_id="listReturnRates", response_model=Page[ReturnRate])
async def list_return_rates(services: TheServices, _: Staff) -> Response:
    """List each originator's three ACH return rates, those nearest to Nacha's levels first."""
    async with services.store.database.connection() as conn:
        rates = await return_rates.current(conn, services.settings.nacha.company_id)
    return reply(Page[ReturnRate](data=rates))


@router.get("/audit-log", operation_id="listAuditLog", response_model=Page[StaffAction])
async def list_audit_log(
    services: TheServices,
    _: Staff,
    only: Filter,
    limit: Limit = DEFAULT_LIMIT,
    cursor: NumberCursor = None,
) -> Response:
    """List what staff have done, newest first."""
    async with services.store.database.connection() as conn:
        found = await audit_log.actions(conn, only, cursor, limit + 1)
    next_cursor = str(found[limit - 1].number) if found[limit:] else None
    return reply(Page[StaffAction](data=found[:limit], next_cursor=next_cursor))


@router.get("/audit-log/export", operation_id="exportAuditLog", **_CSV)
async def export_audit_log(
    request: Request, services: TheServices, _: Operator, only: Filter
) -> Response:
    """Download what staff have done, newest first."""
    add_to_audit_log(request, **{name: str(v) for name, v in asdict(only).items() if v})
    return await csv_reply(audit_log_file.as_csv(services.store.database, only), "audit-log.csv")
