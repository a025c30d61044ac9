"""The client through which the console and `duly ops` call the admin API."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import httpx
import orjson

Json = dict[str, Any]


class AdminRefusal(Exception):
    """A request was refused or failed. The message is for staff to read."""

    def __init__(self, status: int, detail: str, errors: Sequence[Json] = ()) -> None:
        super().__init__(detail)
        self.status = status
        self.errors = errors  # each names a field, and says what is wrong with it

    @classmethod
    def of(cls, status: int, problem: Json) -> "AdminRefusal":
        return cls(status, problem.get("detail", "This was refused."), problem.get("errors", ()))


@dataclass(frozen=True, slots=True)
class AdminClient:
    """A client of the admin API that returns JSON, and raises `AdminRefusal` for an error."""

    http: httpx.AsyncClient

    async def get(self, path: str, **params: object) -> Json:
        given = {name: str(value) for name, value in params.items() if value not in (None, "")}
        return document_of(await self.http.get(path, params=given))

    async def rows(self, path: str, **params: object) -> list[Json]:
        found: list[Json] = (await self.get(path, **params))["data"]
        return found

    async def post(self, path: str, body: Json) -> Json:
        headers = {"Content-Type": "application/json"}
        return document_of(await self.http.post(path, content=orjson.dumps(body), headers=headers))


def document_of(response: httpx.Response) -> Json:
    if "json" not in response.headers.get("content-type", ""):
        raise AdminRefusal(
            502,
            f"{response.url} answered {response.status_code}, and not as Duly does. "
            "Check that this is the address of the admin port.",
        )
    document: Json = orjson.loads(response.content)
    if response.is_error:
        raise AdminRefusal.of(response.status_code, document)
    return document


def in_url(value: object) -> str:
    """Return a value as one segment of a path."""
    return quote(str(value), safe="").replace(".", "%2E")
