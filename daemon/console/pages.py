"""The console's pages."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib.resources import files
from urllib.parse import parse_qsl, quote, urlencode

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from daemon.api.middleware import read_body
from daemon.console import charts, logins
from daemon.console.logins import Login
from daemon.console.rendering import console_router, render
from daemon.ops.actions import ACTIONS, SEARCH_FIELDS, Action, read_fields
from daemon.ops.client import AdminClient, AdminRefusal, Json
from daemon.ops.listings import (
    DIFFERENCES,
    FOUR_DATES,
    LISTINGS,
    PAYMENT_FACTS,
    PAYMENT_PARTS,
    Listing,
    payment_offers,
)

router = console_router()

_RESULT_COOKIE = "duly_said"
_RESULT_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Section:
    """A page of the console that consists of tables, and of buttons for actions."""

    title: str
    listings: tuple[str, ...]
    actions: tuple[str, ...] = ()


SECTIONS = {
    "parked": Section("Parked", ("parked", "approvals")),
    "breaks": Section("Breaks", ("breaks", "strays")),
    "disputes": Section("Disputes and reversals", ("disputes", "return-rates"), ("reverse-batch",)),
    "dead-letters": Section("Dead letters", ("dead-letters",), ("replay",)),
    "rails": Section("Rails", ("holds", "overrides", "days", "sessions"), ("hold", "override")),
    "forecast": Section("Forecast", ("forecast",)),
    "files": Section("Files", ("files",)),
    "shards": Section("Shards", ("shards", "processes", "duties")),
    "calendars": Section(
        "Calendars",
        ("ach-versions", "ach-closures", "wire-versions", "wire-closures"),
        ("preview-closure", "change-closure"),
    ),
    "log": Section("Audit log", ("log",)),
    "mail": Section("Sandbox", ("mail",), ("advance", "jump")),
}
# Where to go next, for each alert that has such a place.
_NEXT = {
    "rails": (
        "kickoff_late",
        "cutoff_near",
        "end_of_day_late",
        "acknowledgement_late",
        "rail_held",
        "account_trouble",
        "core_down",
        "overrides_frequent",
    ),
    "shards": ("overdue", "releases_waiting"),
    "files": ("file_in_doubt", "file_unsent"),
    "breaks": ("break", "stray_charge"),
    "forecast": ("capacity", "short_balance"),
    "disputes": ("dispute", "return_rate"),
    "dead-letters": ("dead_letters",),
    "parked": ("parked", "approval_waiting"),
}
_OF_PAYMENTS = ("overdue", "outcome_unknown", "parked", "stray_charge")


@dataclass(frozen=True, slots=True)
class Table:
    """One page of a listing's rows, ready to be drawn."""

    listing: Listing
    rows: list[Json]
    more: str | None = None  # the address of its next page


@dataclass(frozen=True, slots=True)
class _PageContext:
    """The request, login and admin API client that a page is made with."""

    request: Request
    login: Login
    client: AdminClient
    now: str

    async def table(self, name: str, **params: object) -> Table:
        listing, query = LISTINGS[name], dict(self.request.query_params)
        found = await self.client.get(listing.path, cursor=query.get(f"after-{name}"), **params)
        cursor = found.get("next_cursor")
        more = cursor and f"?{urlencode(query | {f'after-{name}': cursor})}"
        return Table(listing, found[listing.key], more)

    def page(self, template: str, status: int = 200, **values: object) -> Response:
        said = logins.read_cookie(self.request, _RESULT_COOKIE)
        shared = {"login": self.login, "now": self.now, "said": said}
        response = render(self.request, template, status, **shared, **values)
        if said:
            response.delete_cookie(_RESULT_COOKIE)
        return response


@asynccontextmanager
async def _page_context(request: Request) -> AsyncIterator[_PageContext]:
    login = request.state.login = await logins.login_of(request)
    async with logins.client_for(request, login) as client:
        yield _PageContext(request, login, client, (await client.get("/clock"))["now"])


@router.get("/")
async def overview(request: Request) -> Response:
    async with _page_context(request) as context:
        client = context.client
        return context.page(
            "overview.html",
            alerts=await client.rows("/alerts"),
            shards=await client.rows("/shards"),
            timeline=charts.timeline(await client.rows("/sessions"), context.now),
            bars=charts.bars(await client.rows("/forecast")),
            next_page={kind: page for page, kinds in _NEXT.items() for kind in kinds},
            of_payments=_OF_PAYMENTS,
        )


@router.get("/console/style.css")
async def style() -> Response:
    return Response((files("daemon.console") / "style.css").read_bytes(), media_type="text/css")


@router.get("/console/payments")
async def find_payments(request: Request) -> Response:
    typed, table, refusal = request.query_params, None, None
    async with _page_context(request) as context:
        try:
            table = (
                await context.table("payments", **read_fields(SEARCH_FIELDS, typed))
                if typed
                else None
            )
        except AdminRefusal as error:
            refusal = error
        status = refusal.status if refusal else 200
        shown = {"fields": SEARCH_FIELDS, "typed": typed, "table": table, "refusal": refusal}
        return context.page("search.html", status, **shown)


@router.get("/console/payments/{id}")
async def show_payment(request: Request, id: str) -> Response:
    async with _page_context(request) as context:
        payment = await context.client.get(f"/payments/{quote(id, safe='')}")
        for_payer = {"active": ["freeze"], "frozen": ["unfreeze"]}.get(payment["user_status"], [])
        return context.page(
            "payment.html",
            payment=payment,
            dates=FOUR_DATES,
            facts=PAYMENT_FACTS,
            offers=[*payment_offers(payment), *for_payer],
            tables=[Table(part, payment[part.key]) for part in PAYMENT_PARTS if payment[part.key]],
        )


@router.get("/console/approvals/{id}")
async def show_approval(request: Request, id: str) -> Response:
    async with _page_context(request) as context:
        approval = await context.client.get(f"/approvals/{quote(id, safe='')}")
        tables = [
            Table(LISTINGS["approvals"], [approval]),
            Table(DIFFERENCES, approval["differences"]),
        ]
        return context.page("approval.html", approval=approval, tables=tables)


@router.get("/console/mail/{name}")
async def show_letter(request: Request, name: str) -> Response:
    async with _page_context(request) as context:
        letter = await context.client.get(f"/mail/{quote(name, safe='')}")
        return context.page("letter.html", letter=letter)


@router.get("/console/do/{name}")
async def offer_action(request: Request, name: str) -> Response:
    async with _page_context(request) as context:
        return await _form(context, _action(name), dict(request.query_params))


@router.post("/console/do/{name}")
async def do_action(request: Request, name: str) -> Response:
    async with _page_context(request) as context:
        action, typed = _action(name), await _posted(request, context.login)
        try:
            reply = await action.perform(context.client, typed)
        except AdminRefusal as refusal:
            return await _form(context, action, typed, refusal)
    response = RedirectResponse(_way_back(typed), 303)
    logins.set_cookie(
        request, response, _RESULT_COOKIE, action.result(typed, reply), _RESULT_SECONDS
    )
    return response


@router.post("/console/sign-out")
async def sign_out(request: Request) -> Response:
    await _posted(request, await logins.login_of(request))
    response = RedirectResponse("/", 303)
    await logins.end(request, response)
    return response


async def show_section(request: Request) -> Response:
    section = SECTIONS[request.url.path.rpartition("/")[2]]
    async with _page_context(request) as context:
        tables = [await context.table(name) for name in section.listings]
        return context.page("section.html", section=section, tables=tables)


for _name in SECTIONS:
    router.get(f"/console/{_name}")(show_section)


async def _form(
    context: _PageContext,
    action: Action,
    typed: dict[str, str],
    refusal: AdminRefusal | None = None,
) -> Response:
    """Draw an action's form. One about a payment shows it, so that nobody acts on an id alone."""
    payment = None
    if action.fields[0].label == "Payment" and typed.get("id") and not refusal:
        payment = await context.client.get(f"/payments/{quote(typed['id'], safe='')}")
    alerts = await context.client.rows("/alerts") if action.name == "lift-restore-hold" else []
    shown = {
        "action": action,
        "typed": typed,
        "payment": payment,
        "restore_holds": [alert for alert in alerts if alert["kind"] == "releases_held"],
        "back": _way_back(typed),
    }
    return context.page("action.html", refusal.status if refusal else 200, refusal=refusal, **shown)


def _action(name: str) -> Action:
    if name not in ACTIONS:
        raise AdminRefusal(404, "There is no such action.")
    return ACTIONS[name]


async def _posted(request: Request, login: Login) -> dict[str, str]:
    """Return a posted form's fields, once its secret has been checked."""
    typed = dict(parse_qsl((await read_body(request)).decode(errors="replace")))
    login.check_form(typed.get("secret", ""))
    return typed


def _way_back(typed: dict[str, str]) -> str:
    """Return the page to go back to, which is always one of the console's own."""
    back = typed.get("back", "")
    return back if back.startswith("/console/") else "/"
