"""Rendering the console's templates, and turning any error into a page that says what to do."""

import re
from collections.abc import Callable, Coroutine, Mapping
from functools import cache
from typing import Any
from urllib.parse import urlencode

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined

from daemon.api.problems import as_problem
from daemon.console.logins import services_of
from daemon.console.sections import SECTIONS
from daemon.ops import formats
from daemon.ops.catalog import ACTIONS
from daemon.ops.client import AdminRefusal, in_url
from daemon.ops.fields import in_words_of
from gateway.money import dollars
from gateway.rendering.words import counted

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
        "frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def console_router() -> APIRouter:
    """Return a router whose routes add the security headers, and show errors as pages."""
    return APIRouter(route_class=_PageRoute, include_in_schema=False)


def render(request: Request, template: str, status: int = 200, **values: object) -> Response:
    path, query = request.scope["raw_path"].decode("ascii", "replace"), request.url.query
    shared = {
        "settings": services_of(request).settings,
        "here": f"{path}?{query}".removesuffix("?"),
        "query": request.query_params,
        **dict.fromkeys(("login", "now", "said")),
    }
    return HTMLResponse(_templates().get_template(template).render(shared | values), status)


def action_url(name: str, row: Mapping[str, object], back: str) -> str:
    """Return the address of an action's form, with what a row or a page's filters say filled in."""
    is_download = ACTIONS[name].done is None
    given = {
        field.option: value
        for field in ACTIONS[name].fields
        if (
            value := next(
                filter(None, map(row.get, field.row_keys or [field.option] * is_download)), None
            )
        )
    }
    return f"/console/do/{name}?{urlencode(given | {'back': back})}"


def _shortened(text: str) -> str:
    """Cut each id in a text to as much as tells it from its neighbours."""
    return re.sub(r"\b([0-9a-f]{8})[0-9a-f-]{22}([0-9a-f]{6})\b", r"\1…\2", text)


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def page(request: Request) -> Response:
            try:
                response = await handle(request)
            except Exception as error:
                refusal = error if isinstance(error, AdminRefusal) else _as_refusal(error)
                shown = {"refusal": refusal, "login": getattr(request.state, "login", None)}
                response = render(request, "refusal.html", refusal.status, **shown)
            response.headers.update(HEADERS)
            return response

        return page


def _as_refusal(error: Exception) -> AdminRefusal:
    problem = as_problem(error)
    return in_words_of((), AdminRefusal.of(problem.status_code, orjson.loads(problem.body)))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("daemon.console"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "dollars": dollars,
        "counted": counted,
        "moment": formats.moment,
        "minute": formats.minute,
        "label": formats.label,
        "rail": formats.rail,
        "actor": formats.actor,
        "shortened": _shortened,
        "in_url": in_url,
        "offered": lambda row, listing: listing.offers(row),
    }
    templates.globals |= {"actions": ACTIONS, "action_url": action_url, "sections": SECTIONS}
    return templates
