"""Requests to Stripe, and which of its answers settle anything."""

from collections.abc import AsyncGenerator, Mapping
from typing import TypeVar
from urllib.parse import urlencode

import httpx
import orjson
from pydantic import BaseModel

from gateway.errors import AccountTrouble, KeyConflict, OutcomeUnknown, Refused
from gateway.http_pool import HttpPool
from gateway.stripe.errors import Error, Failure, StripeRefused
from gateway.stripe.formats import Listed, Page

M = TypeVar("M", bound=BaseModel)
L = TypeVar("L", bound=Listed)
Form = Mapping[str, object]

API_VERSION = "2026-12-16.endive"


class StripeHttp:
    """Sends forms to Stripe. Each call names its `endpoint`, which has a rate limit of its own."""

    def __init__(self, pool: HttpPool, key: str) -> None:
        self._pool = pool
        self._headers = {
            "Authorization": f"Bearer {key}",
            "Stripe-Version": API_VERSION,
            "Content-Type": "application/x-www-form-urlencoded",
        }

    async def post(
        self, shape: type[M], endpoint: str, path: str, form: Form, key: str | None = None
    ) -> M:
        headers = self._headers | {"Idempotency-Key": key} if key else self._headers
        body = _encode(form).encode()
        response = await self._pool.send(endpoint, "POST", f"/v1/{path}", headers, body)
        return _interpret(shape, endpoint, response)

    async def get(self, shape: type[M], endpoint: str, path: str, query: Form | None = None) -> M:
        target = f"/v1/{path}?{_encode(query)}" if query else f"/v1/{path}"
        response = await self._pool.send(endpoint, "GET", target, self._headers)
        return _interpret(shape, endpoint, response)

    async def look_for(
        self, shape: type[M], endpoint: str, path: str, query: Form | None = None
    ) -> M | None:
        """Read something, or return None if Stripe says that there is no such thing."""
        try:
            return await self.get(shape, endpoint, path, query)
        except Refused as refusal:
            if refusal.code == "resource_missing":
                return None
            raise OutcomeUnknown(f"{endpoint} was refused: {refusal.code}") from None

    async def pages(
        self, shape: type[Page[L]], endpoint: str, path: str, filters: Form
    ) -> AsyncGenerator[list[L], None]:
        """Yield a list's pages, newest first. That of a customer who is gone is empty."""
        query = {"limit": 100, **filters}
        while page := await self.look_for(shape, endpoint, path, query):
            if page.data:
                yield page.data
            if not (page.data and page.has_more):
                return
            query["starting_after"] = page.data[-1].id
        if "starting_after" in query or not filters.get("customer"):
            raise OutcomeUnknown(f"{endpoint} names something that Stripe does not have")


def _encode(form: Form) -> str:
    return urlencode({name: value for name, value in form.items() if value is not None})


def _interpret(shape: type[M], endpoint: str, response: httpx.Response) -> M:
    status = response.status_code
    # A 409 is about a request that is still running. Stripe would replay a 424 or a 5xx.
    if status not in (200, 400, 401, 402, 403, 404):
        is_stored = status >= 500 or status == httpx.codes.FAILED_DEPENDENCY
        raise OutcomeUnknown(f"{endpoint} answered {status}", key_spent=is_stored)
    try:
        if status == 200:
            return shape.model_validate(orjson.loads(response.content))
        error = Failure.model_validate(orjson.loads(response.content)).error
    except ValueError:
        raise OutcomeUnknown(
            f"{endpoint} answered {status} in a form that is not Stripe's"
        ) from None
    raise _as_exception(error, endpoint, status)


def _as_exception(error: Error, endpoint: str, status: int) -> Exception:
    if error.type == "idempotency_error":
        conflict = f"{endpoint} met another request under its key"
        is_a_step = endpoint in ("confirm", "cancel")  # which are safe under any key
        return OutcomeUnknown(conflict, key_spent=True) if is_a_step else KeyConflict(conflict)
    if error.code in ("rate_limit", "lock_timeout", "balance_insufficient"):
        return OutcomeUnknown(f"{endpoint} answered {error.code}")
    if error.is_of_the_account or (status in (401, 403) and not error.refuses_numbers):
        return AccountTrouble(error.words, key_spent=status in (400, 402))
    return StripeRefused(error)
