"""Who is signed in to the console.

A login is a sealed cookie and a row in the database. So any process can serve any page, and signing
out, which deletes the row, ends every copy of the cookie.
"""

import secrets
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

import httpx
import orjson
from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from daemon.api.middleware import SIGNED_IN, bearer_of
from daemon.api.services import Services
from daemon.api.tokens import Caller
from daemon.api.tokens import Scope as TokenScope
from daemon.ops.client import AdminClient, AdminRefusal
from storage.crypto.vault import Unreadable
from storage.tables.operations import console_logins

LOGIN_COOKIE = "duly_visit"
_LONGEST_SECONDS = 12 * 3600


@dataclass(frozen=True, slots=True)
class Login:
    """A member of staff who is signed in."""

    caller: Caller
    secret: str  # which every form must send back, and no other site can know

    def may(self, scope: TokenScope) -> bool:
        return not self.caller.scopes.isdisjoint((TokenScope.OPERATOR, scope))

    def need(self, scope: TokenScope) -> None:
        if not self.may(scope):
            raise AdminRefusal(403, f"This needs the role {scope}, which you do not have.")

    def check_form(self, sent: str) -> None:
        """Refuse a form that does not carry this login's secret, as a forged one would not."""
        if not secrets.compare_digest(sent.encode(), self.secret.encode()):
            raise AdminRefusal(403, "This form is from an earlier sign-in. Load the page again.")


def services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


def set_cookie(
    request: Request, response: Response, name: str, value: object, seconds: float
) -> None:
    """Set a cookie that is encrypted, and that carries its own expiry."""
    services = services_of(request)
    sealed = services.store.vault.seal(orjson.dumps([time.time() + seconds, value]), name)
    public = services.settings.console.url
    secure = (public.scheme if public else request.url.scheme) == "https"
    text = urlsafe_b64encode(sealed).decode().rstrip("=")
    response.set_cookie(name, text, int(seconds), secure=secure, httponly=True, samesite="lax")


def read_cookie(request: Request, name: str) -> Any:
    """Return a sealed cookie's value, or None if it is absent, unreadable or expired."""
    try:
        sealed = urlsafe_b64decode(request.cookies[name] + "==")
        expires_at, value = orjson.loads(services_of(request).store.vault.open(sealed, name))
    except (KeyError, ValueError, Unreadable):
        return None
    return value if time.time() < expires_at else None


async def begin(request: Request, response: Response, caller: Caller) -> None:
    """Start a login, which lasts no longer than the caller's token."""
    scopes = [
        scope for scope in (TokenScope.OPERATOR, TokenScope.SUPPORT) if scope in caller.scopes
    ]
    seconds = min(caller.expires_at - time.time(), _LONGEST_SECONDS)
    earlier = _login_cookie(request) or {}
    is_same = (earlier.get("subject"), earlier.get("scopes")) == (caller.subject, scopes)
    await _forget(request)  # or the login that this cookie replaces could never be signed out of
    async with services_of(request).store.database.connection() as conn:
        id = await console_logins.begin(conn, timedelta(seconds=seconds))
    value = {
        "id": str(id),
        "subject": caller.subject,
        "scopes": scopes,
        "expires_at": caller.expires_at,
        "secret": earlier["secret"] if is_same else secrets.token_urlsafe(),  # for their other tabs
    }
    set_cookie(request, response, LOGIN_COOKIE, value, seconds)


async def end(request: Request) -> Caller | None:
    """End the request's login, and return whose it was. With none, nothing changes."""
    if (found := _login_cookie(request)) is None:
        return None
    await _forget(request)
    return _caller(found)


def own_page(address: str | None) -> str:
    """Return the page to go back to, which is always one of the console's own."""
    return address if address and address.startswith(("/console/", "/?")) else "/"


async def login_of(request: Request) -> Login:
    """Return the request's login, from its cookie or else from a bearer token."""
    if found := _login_cookie(request):
        async with services_of(request).store.database.connection() as conn:
            if await console_logins.is_open(conn, UUID(found["id"])):
                return Login(_caller(found), found["secret"])
    if "authorization" in request.headers:  # it can read, but cannot submit a form
        return Login(await bearer_of(request), secrets.token_urlsafe())
    raise AdminRefusal(401, "Sign in to use the console.")


def _caller(cookie: dict[str, Any]) -> Caller:
    return Caller(cookie["subject"], frozenset(cookie["scopes"]), cookie["expires_at"])


def _login_cookie(request: Request) -> dict[str, Any] | None:
    found = read_cookie(request, LOGIN_COOKIE)
    return found if isinstance(found, dict) else None


async def _forget(request: Request) -> None:
    if found := _login_cookie(request):
        async with services_of(request).store.database.connection() as conn:
            await console_logins.end(conn, UUID(found["id"]))


@asynccontextmanager
async def client_for(request: Request, login: Login) -> AsyncIterator[AdminClient]:
    """Open a client of this process's own admin API, which acts as whoever is signed in."""

    async def as_caller(scope: Scope, receive: Receive, send: Send) -> None:
        await request.app({**scope, SIGNED_IN: login.caller}, receive, send)

    transport = httpx.ASGITransport(as_caller)
    async with httpx.AsyncClient(transport=transport, base_url="http://duly", timeout=None) as http:
        yield AdminClient(http)
