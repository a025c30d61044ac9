"""The console's pages that only show: the overview, the sections and the records."""

from importlib.resources import files

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from daemon.console import charts
from daemon.console.rendering import console_router
from daemon.console.sections import SECTIONS, Section
from daemon.console.visits import Table, visiting
from daemon.ops.catalog import LISTINGS, RECORDS
from daemon.ops.client import AdminRefusal
from daemon.ops.views.shapes import Record

router = console_router()
last_router = console_router()  # which must come after every other

_OF_PAYMENTS = ("overdue", "outcome_unknown", "parked", "stray_charge")
_REFRESH_SECONDS = "30"


@router.get("/")
async def overview(request: Request, refresh: str = "") -> Response:
    async with visiting(request) as visit:
        client = visit.client
        today, week = await client.get("/today"), await client.get("/forecast", quick=True)
        waiting = [await visit.table(LISTINGS[name]) for name in ("waiting-overrides", "approvals")]
        response = visit.page(
            "overview.html",
            alerts=await client.rows("/alerts"),
            shards=await client.rows("/shards"),
            waiting=[table for table in waiting if table.rows],
            today=Table(LISTINGS["today"], today["data"]),
            cutoff=today["next_cutoff"],
            timeline=charts.timeline(await client.rows("/sessions"), visit.now),
            week=week,
            bars=charts.bars(week["data"]),
            section_for={kind: name for name, each in SECTIONS.items() for kind in each.alerts},
            of_payments=_OF_PAYMENTS,
            refreshes=bool(refresh),
        )
    if refresh:
        response.headers["Refresh"] = _REFRESH_SECONDS
    return response


@router.get("/console")
@router.get("/console/")
async def to_the_overview() -> Response:
    return RedirectResponse("/", 303)


@router.get("/console/style.css")
async def style() -> Response:
    return Response((files("daemon.console") / "style.css").read_bytes(), media_type="text/css")


@last_router.get("/console/{anything:path}")
async def no_such_page(request: Request) -> Response:
    async with visiting(request):
        raise AdminRefusal(404, "There is no such page.")


def _add_section(name: str, section: Section) -> None:
    @router.get(f"/console/{name}")
    async def show(request: Request) -> Response:
        async with visiting(request) as visit:
            visit.login.need(section.scope)
            tables = [await visit.table(LISTINGS[each]) for each in section.listings]
            status = 422 if any(table.refusal for table in tables) else 200
            return visit.page("section.html", status, section=section, tables=tables)


def _add_record(record: Record) -> None:
    @router.get(f"/console{record.path.format('{id:path}')}")
    async def show(request: Request, id: str) -> Response:
        async with visiting(request) as visit:
            found = await record.read(visit.client, id)
            tables = [
                await visit.table(part, id) if part.path else Table(part, found[part.key])
                for part in record.parts
            ]
            shown = [table for table in tables if table.rows or table.listing.empty]
            return visit.page("record.html", record=record, found=found, tables=shown)


for _name, _section in SECTIONS.items():
    _add_section(_name, _section)
for _record in RECORDS.values():
    _add_record(_record)
