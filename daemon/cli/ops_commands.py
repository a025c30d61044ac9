"""`duly ops`: a command for each of the console's tables, records and actions."""

import sys
from collections.abc import Awaitable, Callable
from getpass import getuser
from inspect import Parameter, Signature
from typing import Annotated, Any, TypeVar

import httpx
import typer

from daemon.api.tokens import Scope, sandbox_token
from daemon.cli import display
from daemon.cli.startup import run_command
from daemon.errors import CannotProceed, why_unreachable
from daemon.ops import formats
from daemon.ops.actions.action import Action
from daemon.ops.catalog import ACTIONS, LISTINGS, RECORDS
from daemon.ops.client import AdminClient, AdminRefusal, Json, document_of
from daemon.ops.fields import Field, refusals_in_words
from daemon.ops.views.shapes import Listing, Record
from daemon.settings.general import Settings, load_settings, split_bind
from daemon.settings.modes import is_safe_url
from gateway.money import dollars
from gateway.rendering.words import counted

T = TypeVar("T")
Typed = dict[str, str | None]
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
            f"The daemon at {url} cannot be reached: {why_unreachable(error)}. If none is there, "
            "start one, or set DULY_CONSOLE__URL."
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
        cells = ([column.text(row) for column in listing.columns] for row in rows)
        display.table(headings, cells, listing.totals(rows))
    elif listing.empty:
        display.say(listing.empty)


def _command(
    name: str, words: str, panel: str, fields: tuple[Field, ...], run: Callable[[Typed, bool], None]
) -> None:
    """Register a command. The field that identifies a row is its argument, and the rest options."""
    parameters = [Parameter("as_json", Parameter.KEYWORD_ONLY, default=False, annotation=AsJson)]
    for field in fields:
        help_text = f"{field.label}{': ' * bool(field.choices)}{', '.join(field.choices)}."
        names_the_row = field.name == "rail" or (
            field.required and field.name not in ("reason", "from")
        )
        kind: Any = typer.Option(f"--{field.option.replace('_', '-')}", help=help_text)
        if field is fields[0] and names_the_row:
            kind = typer.Argument(metavar=field.option.upper(), help=help_text)
        default, annotation = (
            Parameter.empty if field.required else None,
            Annotated[str | None, kind],
        )
        parameters.append(  # with an underscore, since `from` is a keyword
            Parameter(
                f"{field.option}_", Parameter.KEYWORD_ONLY, default=default, annotation=annotation
            )
        )

    def command(as_json: bool, **typed: str | None) -> None:
        run({option[:-1]: text for option, text in typed.items()}, as_json)

    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(name, help=words, rich_help_panel=panel)(command)


def _add_listing(name: str, listing: Listing) -> None:
    def run(typed: Typed, as_json: bool) -> None:
        found = _call_api(lambda client: listing.read(client, typed, typed["cursor"]))
        display.json(found) if as_json else _show(listing, found)
        if not as_json and (cursor := found.get("next_cursor")):
            display.say(f"For more, add --cursor {cursor}")

    fields = (*listing.filters, Field("cursor", "From the page before", False))
    _command(name, f"{listing.title}.", _SEE, fields, run)


def _add_record(name: str, record: Record) -> None:
    async def read(client: AdminClient, id: str) -> tuple[Json, list[Json]]:
        found = await record.read(client, id)
        return found, [
            await part.read(client, {}, of=id) if part.path else found for part in record.parts
        ]

    def run(typed: Typed, as_json: bool) -> None:
        found, pages = _call_api(lambda client: read(client, typed["id"] or ""))
        if as_json:
            listed = zip(record.parts, pages, strict=True)
            parts = {part.path.rpartition("/")[2]: page for part, page in listed if part.path}
            display.json(found | parts)
            return
        display.say(
            ": ".join(
                filter(
                    None, (record.title(found), record.badge.text(found) if record.badge else "")
                )
            )
        )
        display.say("".join(f"{sentence}\n" for sentence in record.story(found)))
        for column in (*record.tiles, *record.facts):
            if text := column.text(found):
                display.say(f"{column.heading:20}{text}")
        if record.text:
            display.say(f"\n{found[record.text]}")
        for part, page in zip(record.parts, pages, strict=True):
            if page[part.key] or part.empty:
                display.say(f"\n{part.title}{' (the first page)' * bool(page.get('next_cursor'))}")
                _show(part, page)

    _command(name, record.does, _SEE, (Field("id", "Its id or name"),), run)


def _add_action(action: Action) -> None:
    async def download(client: AdminClient, typed: Typed) -> None:
        path, asked = action.request(typed)
        async with client.http.stream("GET", path, params=asked) as response:
            if response.is_error:
                await response.aread()
                with refusals_in_words(action.fields):
                    document_of(response)
            async for chunk in response.aiter_bytes():
                sys.stdout.buffer.write(chunk)

    def run(typed: Typed, as_json: bool) -> None:
        if action.done is None:
            _call_api(lambda client: download(client, typed))
            return
        reply = _call_api(lambda client: action.perform(client, typed))
        display.json(reply) if as_json else display.say(action.result(typed, reply))
        if action.shows and not as_json:
            _show(action.shows, reply)

    _command(action.name, action.does, _DO, action.fields, run)


@app.command(rich_help_panel=_SEE)
def status(as_json: AsJson = False) -> None:
    """Show what is wrong, and what is waiting. Exits 1 if any alert is a page."""

    async def gather(client: AdminClient) -> Json:
        tables = {name: (await LISTINGS[name].read(client, {}))["data"] for name in _STATUS}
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
            if examples := alert["examples"]:
                label = "Among them: " if alert["count"] > len(examples) else ""
                label = "Evidence: " if alert["kind"] == "releases_held" else label
                display.say(f"  {label}{formats.listed(examples)}")
        for name in _STATUS[bool(found["alerts"]) :]:
            display.say("")
            _show(LISTINGS[name], {"data": found[name]})
    if any(alert["severity"] == "page" for alert in found["alerts"]):
        raise typer.Exit(1)


for _name, _record in RECORDS.items():
    _add_record(_name, _record)
for _name, _listing in LISTINGS.items():
    _add_listing(_name, _listing)
for _action in ACTIONS.values():
    _add_action(_action)
