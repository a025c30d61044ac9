"""What every page is made with: its request, whoever is signed in, and their admin API client."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import urlencode

from fastapi import Request, Response

from daemon.console import logins
from daemon.console.logins import Login
from daemon.console.rendering import render
from daemon.ops.client import AdminClient, AdminRefusal, Json
from daemon.ops.views.shapes import Listing

_RESULT_COOKIE = "duly_said"
_RESULT_SECONDS = 30
_LONGEST_RESULT = 1500  # so that it fits a cookie


@dataclass(frozen=True, slots=True)
class Table:
    """One page of a listing's rows, ready to be drawn. It has none before a search is made."""

    listing: Listing
    rows: list[Json] | None = None
    more: str | None = None  # the address of its next page
    refusal: AdminRefusal | None = None  # of what was typed in its filters


@dataclass(frozen=True, slots=True)
class Visit:
    """One request for a page, by someone who is signed in."""

    request: Request
    login: Login
    client: AdminClient
    now: str

    async def table(self, listing: Listing, of: str = "") -> Table:
        query, after = dict(self.request.query_params), f"after-{listing.title}"
        if listing.hint and not any(query.get(each.option) for each in listing.filters):
            return Table(listing)
        try:
            found = await listing.read(self.client, query, query.get(after), of)
        except AdminRefusal as refusal:
            if refusal.status != 422:
                raise
            return Table(listing, refusal=refusal)
        cursor = found.get("next_cursor")
        return Table(
            listing, found[listing.key], cursor and f"?{urlencode(query | {after: cursor})}"
        )

    def page(self, template: str, status: int = 200, **values: object) -> Response:
        said = logins.read_cookie(self.request, _RESULT_COOKIE)
        shared = {"login": self.login, "now": self.now, "said": said}
        response = render(self.request, template, status, **shared | values)
        if said:
            response.delete_cookie(_RESULT_COOKIE)
        return response

    def say_on_the_next_page(self, response: Response, said: str) -> Response:
        logins.set_cookie(
            self.request, response, _RESULT_COOKIE, said[:_LONGEST_RESULT], _RESULT_SECONDS
        )
        return response


@asynccontextmanager
async def visiting(request: Request) -> AsyncIterator[Visit]:
    login = request.state.login = await logins.login_of(request)
    async with logins.client_for(request, login) as client:
        yield Visit(request, login, client, (await client.get("/clock"))["now"])
