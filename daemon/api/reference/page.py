"""The reference page at /docs. It has no script, and loads nothing."""

import re
from collections import defaultdict
from functools import lru_cache

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader
from markupsafe import Markup, escape

from daemon.api.reference.document import Json, operations

router = APIRouter(include_in_schema=False)

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


@router.get("/docs")
async def reference(request: Request) -> HTMLResponse:
    return HTMLResponse(_rendered(request.app), headers={"Content-Security-Policy": _POLICY})


@lru_cache(maxsize=1)
def _rendered(app: FastAPI) -> str:
    document, by_tag = app.openapi(), defaultdict[str, Json](dict)
    for heading, operation in operations(document):
        by_tag[operation["tags"][0]][heading] = operation
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True)
    templates.filters["prose"] = _prose
    templates.policies["json.dumps_kwargs"] = {}  # so that an example's fields keep their order
    return templates.get_template("page.html").render(
        info=document["info"],
        operations=by_tag,
        webhooks=document["webhooks"],
        schemas=document["components"]["schemas"],
    )


def _prose(text: str) -> Markup:
    """Show what is between backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))
