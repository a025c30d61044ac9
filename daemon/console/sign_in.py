"""Signing in, by the issuer's authorization code with PKCE or a sandbox's link, and signing out."""

import secrets
from base64 import urlsafe_b64encode
from getpass import getuser
from hashlib import sha256
from typing import Any

import httpx
from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from daemon.api.tokens import BadToken, Scope, ask_issuer, lacks_role, sandbox_token
from daemon.console import logins
from daemon.console.logins import services_of
from daemon.console.rendering import console_router, render
from daemon.ops.client import AdminRefusal
from daemon.settings.general import Settings
from storage.tables.operations import audit_log

router = console_router()

_ID_TOKEN = "duly_id_token"
_ID_TOKEN_SECONDS = 24 * 3600
_LONGEST_IN_A_COOKIE = 2500
_PENDING_SECONDS = 600
_FAILURES = (httpx.HTTPError, ValueError, KeyError, TypeError)


def sandbox_link(
    settings: Settings, admin_url: str, name: str | None = None, role: Scope = Scope.OPERATOR
) -> str:
    """Return a link that signs in to a sandbox's console."""
    token = sandbox_token(settings, name or getuser(), [role])
    base = str(settings.console.url or admin_url).rstrip("/")
    return f"{base}/console/sign-in?token={token}"


@router.get("/console/sign-in")
async def sign_in(request: Request, token: str = "", back: str = "") -> Response:
    settings = services_of(request).settings
    if token and settings.is_sandbox:
        return await _admit(request, token, back)
    if not (settings.console.client_id and settings.oauth.issuer):
        raise AdminRefusal(401, "The console has no way to sign in through an issuer.")
    state, verifier = secrets.token_urlsafe(), secrets.token_urlsafe(48)
    challenge = urlsafe_b64encode(sha256(verifier.encode()).digest()).decode().rstrip("=")
    asked = settings.console.parameters | {
        "response_type": "code",
        "client_id": settings.console.client_id,
        "redirect_uri": _way_back(settings),
        "scope": settings.console.scopes,
        "state": state,
        "code_challenge": challenge,
        "code_challenge_method": "S256",
    }
    endpoint = await _endpoint(request, "authorization_endpoint")
    response = RedirectResponse(str(httpx.URL(endpoint).copy_merge_params(asked)), 303)
    pending = [state, verifier, back[:_LONGEST_IN_A_COOKIE]]
    logins.set_cookie(request, response, _pending_cookie(state), pending, _PENDING_SECONDS)
    return response


@router.get("/console/signed-in")
async def signed_in(request: Request, state: str = "", code: str = "") -> Response:
    """Take the issuer's redirect, exchange its code for a token, and start the login."""
    settings, pending = (
        services_of(request).settings,
        logins.read_cookie(request, _pending_cookie(state)),
    )
    if not (pending and secrets.compare_digest(state.encode(), pending[0].encode())):
        raise AdminRefusal(
            401, "That sign-in did not begin in this browser, or took too long. Sign in again."
        )
    if not code:
        raise AdminRefusal(401, "The issuer did not let you in.")
    console = settings.console
    form = {"grant_type": "authorization_code", "code": code, "code_verifier": pending[1]}
    sent: dict[str, Any] = {"data": form | {"redirect_uri": _way_back(settings)}}
    if console.client_secret:
        sent["auth"] = (console.client_id, console.client_secret.get_secret_value())
    else:
        sent["data"]["client_id"] = console.client_id
    endpoint = await _endpoint(request, "token_endpoint")
    try:
        token = (granted := await ask_issuer("POST", endpoint, **sent))["access_token"]
    except _FAILURES:
        raise AdminRefusal(
            401, "The issuer gave no token. Check the client's id and secret."
        ) from None
    response = await _admit(request, token, pending[2])
    response.delete_cookie(_pending_cookie(state))
    if 0 < len(id_token := granted.get("id_token", "")) <= _LONGEST_IN_A_COOKIE:
        logins.set_cookie(request, response, _ID_TOKEN, id_token, _ID_TOKEN_SECONDS)
    return response


@router.post("/console/sign-out")
async def sign_out(request: Request) -> Response:
    """End the login, and then the issuer's session.

    This needs no form's secret, since another site's form would come without the login's cookie.
    """
    services = services_of(request)
    if (caller := await logins.end(request)) is None or caller.staff_name is None:
        return render(request, "signed_out.html", had_login=False, leaving=None)
    async with services.store.database.transaction(caller.staff_name) as tx:
        await audit_log.record_action(tx, caller.staff_name, "signOut", "the console")
    # A redirect would be blocked, since a form may lead only to the console itself.
    response = render(request, "signed_out.html", had_login=True, leaving=await _way_out(request))
    for name in (logins.LOGIN_COOKIE, _ID_TOKEN):
        response.delete_cookie(name)
    return response


async def _way_out(request: Request) -> str | None:
    """Return where the issuer ends its own session, if it offers that."""
    settings = services_of(request).settings
    if not (settings.console.client_id and settings.oauth.issuer):
        return None
    asked = {"client_id": settings.console.client_id}
    if id_token := logins.read_cookie(request, _ID_TOKEN):
        asked["id_token_hint"] = id_token
    try:
        endpoint = await _endpoint(request, "end_session_endpoint")
    except AdminRefusal:
        return None
    return str(httpx.URL(endpoint).copy_merge_params(asked))


def _pending_cookie(state: str) -> str:
    """Each sign-in has its own, so that two tabs can sign in at once."""
    return f"duly_sign_in_{sha256(state.encode()).hexdigest()[:8]}"


async def _admit(request: Request, token: str, back: str) -> Response:
    """Start a login if the token is staff's, and record that in the audit log."""
    services = services_of(request)
    try:
        caller = await services.verifier.verify(token)
    except BadToken as error:
        raise AdminRefusal(401, str(error)) from None
    if caller.staff_name is None:
        raise AdminRefusal(403, lacks_role(services.settings, Scope.OPERATOR, Scope.SUPPORT))
    async with services.store.database.transaction(caller.staff_name) as tx:
        await audit_log.record_action(tx, caller.staff_name, "signIn", "the console")
    response = RedirectResponse(logins.own_page(back), 303)
    await logins.begin(request, response, caller)
    return response


async def _endpoint(request: Request, name: str) -> str:
    if url := await services_of(request).verifier.discovery.endpoint(name):
        return url
    raise AdminRefusal(503, f"The issuer does not say what its {name} is. Check that it is up.")


def _way_back(settings: Settings) -> str:
    return f"{str(settings.console.url).rstrip('/')}/console/signed-in"
