"""The console's forms: showing an action's, and doing it once however often it is sent."""

import secrets
from contextlib import suppress
from hashlib import sha256
from urllib.parse import parse_qsl, unquote, urlencode

import orjson
import trio
from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.types import Message, Receive, Scope, Send

from daemon.api.middleware import SIGNED_IN, read_body
from daemon.console.logins import own_page, services_of
from daemon.console.rendering import HEADERS, console_router
from daemon.console.visits import Table, Visit, visiting
from daemon.ops.actions.action import Action
from daemon.ops.catalog import ACTIONS, LISTINGS
from daemon.ops.client import AdminRefusal, Json
from daemon.ops.fields import in_words_of
from storage.tables.operations import console_logins

router = console_router()

_PATIENCE_SECONDS = 20
_POLL_SECONDS = 0.05


@router.get("/console/do/{name}")
async def offer_action(request: Request, name: str) -> Response:
    async with visiting(request) as visit:
        return await _form(visit, _action(visit, name), dict(request.query_params))


@router.post("/console/do/{name}")
async def do_action(request: Request, name: str) -> Response:
    async with visiting(request) as visit:
        action, posted = _action(visit, name), (await read_body(request)).decode(errors="replace")
        typed = dict(parse_qsl(posted))
        visit.login.check_form(typed.get("secret", ""))
        try:
            if action.done is None:
                return _Download(visit, action, typed)
            said, reply = await _once(visit, action, typed)
        except AdminRefusal as refusal:
            return await _form(visit, action, typed, refusal)
        back = own_page(typed.get("back"))
        if not (action.shows and reply):
            return visit.say_on_the_next_page(RedirectResponse(back, 303), said)
        return visit.page(
            "result.html",
            action=action,
            said=said,
            table=Table(action.shows, reply[action.shows.key]),
            then=ACTIONS.get(action.then or ""),
            typed=typed,
            back=back,
            nonce=secrets.token_urlsafe(),
        )


async def _once(visit: Visit, action: Action, typed: dict[str, str]) -> tuple[str, Json | None]:
    """Do an action and say what it did. A repeat of its form only waits, and says the same."""
    database = services_of(visit.request).store.database
    digest = sha256(orjson.dumps([action.name, typed])).digest()
    if not typed.get("nonce") or action.then:  # a preview changes nothing
        reply = await action.perform(visit.client, typed)
        return action.result(typed, reply), reply
    give_up_at = trio.current_time() + _PATIENCE_SECONDS
    while True:
        async with database.connection() as conn:
            if await console_logins.claim_form(conn, digest):
                break
            if said := await console_logins.result_of(conn, digest):
                return said, None
        if trio.current_time() > give_up_at:
            raise AdminRefusal(409, "This was sent already, and may have been done. Look first.")
        await trio.sleep(_POLL_SECONDS)
    try:
        reply = await action.perform(visit.client, typed)
    except AdminRefusal as refusal:
        if refusal.status < 500:  # after a failure, it may have been done
            async with database.connection() as conn:
                await console_logins.forget_form(conn, digest)
        raise
    async with database.connection() as conn:
        await console_logins.finish_form(conn, digest, said := action.result(typed, reply))
    return said, reply


async def _form(
    visit: Visit, action: Action, typed: dict[str, str], refusal: AdminRefusal | None = None
) -> Response:
    """Draw an action's form, with what it is about in place of the fields that name that."""
    row, about = None, None
    with suppress(AdminRefusal):  # then its id is shown, to be put right
        if action.subject and (row := await action.subject.read(visit.client, typed)):
            about = Table(LISTINGS[action.subject.listing], [row])
    alerts = await visit.client.rows("/alerts") if action.name == "lift-restore-hold" else []
    named = {
        each.option: typed.get(each.option, "") for each in action.fields if row and each.row_keys
    }
    back = own_page(typed.get("back"))
    return visit.page(
        "action.html",
        refusal.status if refusal else 200,
        action=action,
        typed=typed,
        named=named,
        about=about,
        is_stale=bool(row and action.is_stale(typed, row)),
        refusal=refusal,
        restore_holds=[alert for alert in alerts if alert["kind"] == "releases_held"],
        back=back,
        address=f"/console/do/{action.name}?{urlencode(named | {'back': back})}",
        nonce=secrets.token_urlsafe(),
    )


def _action(visit: Visit, name: str) -> Action:
    if name not in ACTIONS:
        raise AdminRefusal(404, "There is no such action.")
    visit.login.need(ACTIONS[name].scope)
    return ACTIONS[name]


class _Download(Response):
    """A download from the admin API, passed on as it comes. A refusal shows its form again."""

    def __init__(self, visit: Visit, action: Action, typed: dict[str, str]) -> None:
        super().__init__()
        self._request, self._action, self._typed = visit.request, action, typed
        path, asked = action.request(typed)
        self._asked = {
            **{
                name: visit.request.scope[name]
                for name in ("type", "asgi", "http_version", "scheme")
            },
            "method": "GET",
            "path": unquote(path),
            "raw_path": path.encode(),
            "headers": [],
            "query_string": urlencode(asked).encode(),
            SIGNED_IN: visit.login.caller,
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, problem, no_body = 200, b"", [{"type": "http.request"}]

        async def ask() -> Message:
            return no_body.pop() if no_body else await receive()

        async def pass_on(message: Message) -> None:
            nonlocal status, problem
            if (status := message.get("status", status)) < 400:
                await send(message)
            else:
                problem += message.get("body", b"")

        await self._request.app(self._asked, ask, pass_on)
        if status >= 400:
            refusal = in_words_of(
                self._action.fields, AdminRefusal.of(status, orjson.loads(problem))
            )
            async with visiting(self._request) as visit:
                form = await _form(visit, self._action, self._typed, refusal)
            form.headers.update(HEADERS)
            await form(scope, receive, send)
