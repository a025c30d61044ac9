"""What every request passes before its handler: a token, a rate limit, and a bounded JSON body."""

import math
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import nullcontext
from functools import partial
from importlib.metadata import version
from typing import Annotated, Any

import orjson
import trio
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from starlette.exceptions import HTTPException as RoutingError
from starlette.requests import ClientDisconnect

from actors.rules.refusals import Invalid
from daemon.api import problems
from daemon.api.services import Services
from daemon.api.tokens import BadToken, Caller

MAX_BODY_BYTES = 64 * 1024
# For a route that reads its own body.
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
TAKES_A_FILE = {"requestBody": {"required": True, "content": _FILE}}
# Where the console, in this process, puts the caller whom it has signed in.
SIGNED_IN = "duly.caller"
_BODY_SECONDS = 10
_STOPS = ("/pause", "/skip", "/dismiss")
_bearer = HTTPBearer(auto_error=False, bearerFormat="JWT", scheme_name="OAuth2AccessToken")


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


async def _caller(request: Request, _documented: Annotated[object, Depends(_bearer)]) -> Caller:
    caller: Caller = request.state.caller
    return caller


Handler = Callable[[Request], Awaitable[Response]]
TheServices = Annotated[Services, Depends(_services)]
TheCaller = Annotated[Caller, Depends(_caller)]


def reply(body: object, status: int = 200) -> Response:
    """Return a model or a dataclass as a JSON response."""
    return Response(orjson.dumps(to_jsonable_python(body)), status, None, "application/json")


async def read_body(request: Request) -> bytes:
    """Read a request's body, and refuse one that is too large or too slow."""
    content = b""
    with trio.move_on_after(_BODY_SECONDS):
        async for chunk in request.stream():
            content += chunk
            if len(content) > MAX_BODY_BYTES:
                raise HTTPException(413, f"A body may have up to {MAX_BODY_BYTES:,} bytes.")
        return content
    raise HTTPException(408, f"The body did not arrive within {_BODY_SECONDS} seconds.")


def guarded_router(
    prefix: str = "", tag: str | None = None, route_class: type[APIRoute] | None = None
) -> APIRouter:
    """Return a router whose routes are each a `GuardedRoute`."""
    return APIRouter(
        prefix=prefix,
        tags=[tag] if tag else None,
        route_class=route_class or GuardedRoute,
        responses=problems.documented(),
    )


class _App(FastAPI):
    complete_document: Callable[[dict[str, Any]], None] | None = None

    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            document = super().openapi()
            document["components"]["schemas"] |= problems.schemas()
            if self.complete_document:
                self.complete_document(document)
        return super().openapi()


def build_app(
    title: str,
    services: Services,
    *routers: APIRouter,
    complete_document: Callable[[dict[str, Any]], None] | None = None,
) -> FastAPI:
    async def unrouted(_request: Request, error: Exception) -> Response:
        return problems.as_problem(error)

    # FastAPI's own documentation pages would load scripts from another site.
    app = _App(title=title, version=version("duly"), docs_url=None, redoc_url=None)
    app.state.services, app.complete_document = services, complete_document
    app.add_exception_handler(RoutingError, unrouted)
    for router in routers:
        # Included, each route would be built again, in the first request, while payments wait.
        app.router.routes += router.routes
    return app


class _JsonRequest(Request):
    _content: bytes
    _document: Any = None

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._document

    async def load(self) -> None:
        self._content = await read_body(self)
        if not self._content:
            return
        media_type = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type not in ("application/json", "application/merge-patch+json"):
            raise HTTPException(415, "Send JSON, with Content-Type: application/json.")
        try:
            self._document = orjson.loads(self._content)
        except orjson.JSONDecodeError as error:
            where = f"line {error.lineno}, column {error.colno}"
            raise HTTPException(400, f"The body is not JSON. Look at {where}.") from None


class GuardedRoute(APIRoute):
    """A route that checks the token, rate, parameters and body, and turns errors into problems."""

    paces_payments = True

    async def dispatch(self, request: Request, handle: Handler) -> Response:
        """Run the handler of a request that has passed the checks. A subclass may wrap this."""
        return await handle(request)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle: Handler = super().get_route_handler()
        parameters = set(_query_parameters(self.dependant))

        async def guarded(request: Request) -> Response:
            request = _JsonRequest(request.scope, request.receive)
            try:
                request.state.caller = await _admit(request)
                for name in request.query_params:
                    if name not in parameters:
                        raise Invalid(name, "This parameter is not known. Check its spelling.")
                    if len(request.query_params.getlist(name)) > 1:
                        raise Invalid(name, "This parameter takes one value. Give it once.")
                if self.openapi_extra == TAKES_A_FILE:
                    return await handle(request)
                await request.load()
                if self.body_field is None and await request.json():
                    raise Invalid("body", "This request takes no fields. Send it with no body.")
                pacer = (await _services(request)).engine.pacer
                with pacer.answering() if self.paces_payments else nullcontext():
                    return await _within_its_share(request, partial(self.dispatch, request, handle))
            except ClientDisconnect:
                return Response(status_code=400)
            except Exception as error:
                return problems.as_problem(error)

        return guarded


def _query_parameters(dependant: Dependant) -> Iterator[str]:
    yield from (parameter.alias for parameter in dependant.query_params)
    for inner in dependant.dependencies:
        yield from _query_parameters(inner)


async def bearer_of(request: Request) -> Caller:
    """Verify the request's bearer token, and return its caller."""
    if (credentials := await _bearer(request)) is None:
        detail = "Send an access token, as Authorization: Bearer <token>."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    try:
        return await (await _services(request)).verifier.verify(credentials.credentials)
    except BadToken as error:
        challenge = {"WWW-Authenticate": 'Bearer error="invalid_token"'}
        raise HTTPException(401, str(error), challenge) from None


async def _admit(request: Request) -> Caller:
    """Identify the caller, and count the request against their rate limit."""
    services = await _services(request)
    caller: Caller = request.scope.get(SIGNED_IN) or await bearer_of(request)
    limits = services.settings.rate_limit
    rate = limits.service_per_second if caller.is_service else limits.user_per_second
    key = (caller.subject, caller.is_service)
    if wait := math.ceil(services.limiter.wait_seconds(key, rate, trio.current_time())):
        detail = f"The limit is {rate:g} requests a second. Wait {wait} s and send it again."
        raise HTTPException(429, detail, {"Retry-After": str(wait)})
    return caller


async def _within_its_share(
    request: Request, handle: Callable[[], Coroutine[Any, Any, Response]]
) -> Response:
    """Run a request for one user in that user's turn, unless they have taken too much time."""
    services, caller = await _services(request), request.state.caller
    user_id = request.query_params.get("user_id") if caller.is_service else caller.subject
    if user_id is None or caller.staff_name:
        return await handle()
    is_read = request.method == "GET"
    makes = request.method == "POST" and not request.url.path.endswith(_STOPS)
    # A stop or an amendment waits behind neither of the other kinds, and has a share of its own.
    turns = services.read_turns if is_read else services.making_turns if makes else None
    key = (caller.subject, user_id, turns)
    async with turns.of(user_id) if turns else nullcontext():
        if wait := math.ceil(services.time_limiter.wait_seconds(key, trio.current_time())):
            detail = f"Recent requests like this have been costly. Wait {wait} s and send it again."
            raise HTTPException(429, detail, {"Retry-After": str(wait)})
        with trio.CancelScope() as running:
            may_stop = is_read and not caller.is_service
            on_costly = running.cancel if may_stop else lambda: None
            return await services.time_limiter.metered(key, handle(), on_costly)
    raise Invalid(None, "This takes too long to work out. Ask for a nearer date, or one schedule.")


class Ack(BaseModel):
    """The reply of a request that succeeded and has nothing else to report."""

    status: str = "ok"
