"""`duly ops`: a command for each of the console's tables and actions."""

from collections.abc import Awaitable, Callable
from getpass import getuser
from inspect import Parameter, Signature
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

import httpx
import typer

from daemon.api.tokens import Scope, sandbox_token
from daemon.cli import display
from daemon.cli.startup import run_command
from daemon.errors import CannotProceed
from daemon.ops import formats
from daemon.ops.actions import ACTIONS, SEARCH_FIELDS, Action, Field, read_fields
from daemon.ops.client import AdminClient, AdminRefusal, Json
from daemon.ops.listings import (
    DIFFERENCES,
    FOUR_DATES,
    LISTINGS,
    PAYMENT_FACTS,
    PAYMENT_PARTS,
    Listing,
)
from daemon.settings.general import Settings, load_settings, split_bind
from daemon.settings.modes import is_safe_url
from gateway.money import dollars
from gateway.rendering.words import counted

T = TypeVar("T")
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]

app = typer.Typer(help="See and do all that the console does.", no_args_is_help=True)

_SEE, _DO = "See", "Do"
_STATUS = ("alerts", "holds", "shards", "processes")


def _call_api(request: Callable[[AdminClient], Awaitable[T]]) -> T:
    """Run `request` against a daemon's admin API, as the member of staff at this terminal."""

    async def run() -> T:
        headers = {"Authorization": f"Bearer {_token(settings)}"}
        timeout = httpx.Timeout(None, connect=5)
        async with httpx.AsyncClient(base_url=url, headers=headers, timeout=timeout) as http:
            return await request(AdminClient(http))

    url = _url(settings := load_settings())
    try:
        return run_command(run)
    except AdminRefusal as refusal:
        raise CannotProceed(str(refusal)) from None
    except httpx.HTTPError as error:
        raise CannotProceed(
            f"No daemon answers at {url}: {error}. Start one, or set DULY_CONSOLE__URL."
        ) from None


def _url(settings: Settings) -> str:
    host, port = split_bind(settings.admin_bind)
    host = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    url = str(settings.console.url or f"http{'s' * bool(settings.tls.cert_file)}://{host}:{port}")
    if not (is_safe_url(url) or settings.is_sandbox):
        raise CannotProceed(f"{url} would carry a token in the clear. Give an https address.")
    return url


def _token(settings: Settings) -> str:
    if settings.console.token:
        return settings.console.token.get_secret_value()
    if settings.is_sandbox:
        return sandbox_token(settings, getuser(), [Scope.OPERATOR])
    raise CannotProceed("Set DULY_CONSOLE__TOKEN to your own access token from the issuer.")


def _show(listing: Listing, document: Json) -> None:
    if rows := document[listing.key]:
        headings = [column.heading for column in listing.columns]
        display.table(headings, ([column.text(row) for column in listing.columns] for row in rows))
    else:
        display.say(listing.empty)
    if cursor := document.get("next_cursor"):
        display.say(f"For more, add --cursor {cursor}")


def _command(
    name: str, words: str, panel: str, fields: tuple[Field, ...], run: Callable[..., None]
) -> None:
    """Register a command. The field that identifies a row is its argument, and the rest options."""
    parameters = [Parameter("as_json", Parameter.KEYWORD_ONLY, default=False, annotation=AsJson)]
    for field in fields:
        help_text = f"{field.label}{': ' * bool(field.choices)}{', '.join(field.choices)}."
        names_the_row = field.name == "rail" or (field.required and field.name != "reason")
        leads = field is fields[0] and names_the_row
        kind: Any = typer.Argument(help=help_text) if leads else typer.Option(help=help_text)
        default = Parameter.empty if field.required else None
        annotation = Annotated[str | None, kind]
        parameters.append(
            Parameter(field.option, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(name, help=words, rich_help_panel=panel)(run)


def _add_listing(name: str, listing: Listing) -> None:
    fields = (
        *(SEARCH_FIELDS if name == "payments" else ()),
        Field("cursor", "From the page before", False),
    )

    def run(as_json: bool, **typed: str | None) -> None:
        found = _call_api(lambda client: client.get(listing.path, **read_fields(fields, typed)))
        display.json(found) if as_json else _show(listing, found)

    _command(name, f"{listing.title}.", _SEE, fields, run)


def _add_action(action: Action) -> None:
    def run(as_json: bool, **typed: str | None) -> None:
        reply = _call_api(lambda client: action.perform(client, typed))
        display.json(reply) if as_json else display.say(action.result(typed, reply))

    _command(action.name, action.does, _DO, action.fields, run)


@app.command(rich_help_panel=_SEE)
def status(as_json: AsJson = False) -> None:
    """Show what is wrong, and what is waiting. Exits 1 if any alert is a page."""

    async def gather(client: AdminClient) -> Json:
        tables = {name: await client.rows(LISTINGS[name].path) for name in _STATUS}
        return await client.get("/clock") | tables

    found = _call_api(gather)
    if as_json:
        display.json(found)
    else:
        display.say(f"It is {formats.moment(found['now'])} in New York.")
        due, cents = (
            sum(shard[name] for shard in found["shards"]) for name in ("due", "due_cents")
        )
        display.say(f"Due, and not yet released: {counted(due, 'payment')}, {dollars(cents)}.")
        for alert in found["alerts"]:
            figures = f"{alert['count']:,}, {dollars(alert['amount_cents'])}"
            display.say(f"\n{alert['severity'].upper()} {alert['kind']}: {figures}")
            display.say(f"  {alert['detail']}")
            if alert["examples"]:
                label = "Evidence: " if alert["kind"] == "releases_held" else ""
                display.say(f"  {label}{formats.listed(alert['examples'])}")
        for name in _STATUS[bool(found["alerts"]) :]:
            display.say("")
            _show(LISTINGS[name], {"data": found[name]})
    if any(alert["severity"] == "page" for alert in found["alerts"]):
        raise typer.Exit(1)


@app.command(rich_help_panel=_SEE)
def payment(id: str, as_json: AsJson = False) -> None:
    """Show one payment's dates, attempts and history."""
    found = _call_api(lambda client: client.get(f"/payments/{quote(id, safe='')}"))
    if as_json:
        display.json(found)
        return
    state = ", ".join(filter(None, (found["state"], found["reason"])))
    state = formats.waiting_retry(found) or state
    display.say(f"{dollars(found['amount_cents'])} to {found['merchant']}: {state}\n")
    for column in (*FOUR_DATES, *(fact for fact in PAYMENT_FACTS if fact.text(found))):
        display.say(f"{column.heading:17}{column.text(found) or 'not yet'}")
    for part in (part for part in PAYMENT_PARTS if found[part.key]):
        display.say(f"\n{part.title}")
        _show(part, found)


@app.command(rich_help_panel=_SEE)
def approval(id: str, as_json: AsJson = False) -> None:
    """Show how a batch or a payment that needs approval differs from what was sent before."""
    found = _call_api(lambda client: client.get(f"/approvals/{quote(id, safe='')}"))
    if as_json:
        display.json(found)
        return
    _show(LISTINGS["approvals"], {"data": [found]})
    display.say(f"\nThis is version {found['version']}.\n")
    _show(DIFFERENCES, found)


@app.command(rich_help_panel=_SEE)
def letter(name: str, as_json: AsJson = False) -> None:
    """Show one email from a sandbox's mailbox."""
    found = _call_api(lambda client: client.get(f"/mail/{quote(name, safe='')}"))
    text = f"To: {found['to']}\nSubject: {found['subject']}\n\n{found['text']}"
    display.json(found) if as_json else display.say(text)


for _name, _listing in LISTINGS.items():
    _add_listing(_name, _listing)
for _action in ACTIONS.values():
    _add_action(_action)
