"""The simulator's HTTP face: Stripe's keys, limits and idempotency, with faults laid over them."""

from collections import Counter
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from functools import partial
from hashlib import sha256
from random import Random

import anyio
import orjson
from pydantic import TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from gateway.sandbox.faults import Faults
from gateway.sandbox.ledger import Json, Ledger, StoredReply
from gateway.sandbox.stripe_forms import Form, StripeError
from gateway.sandbox.stripe_objects import Account, KnownCard, make_known

KEY = "sk_test_sandbox"

_KEYS_KEPT_FOR = timedelta(hours=24)
_Operation = Callable[..., Json]
_OPERATIONS: list[tuple[str, str, _Operation]] = [
    ("POST", "/v1/payment_intents", Account.create_intent),
    ("POST", "/v1/payment_intents/{intent_id}/confirm", Account.confirm_intent),
    ("POST", "/v1/payment_intents/{intent_id}/cancel", Account.cancel_intent),
    ("GET", "/v1/payment_intents/{intent_id}", Account.read_intent),
    ("GET", "/v1/payment_intents", Account.list_intents),
    ("POST", "/v1/customers", Account.create_customer),
    ("POST", "/v1/payment_methods", Account.create_method),
    ("GET", "/v1/payment_methods/{token}", Account.read_method),
    ("POST", "/v1/payment_methods/{token}/attach", Account.attach_method),
]


class _CutOff(Response):
    """Promises a body and never sends it, so the server drops the connection."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send(
            {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
        )
        await send({"type": "http.response.body", "more_body": True})


class Simulator:
    def __init__(self, ledger: Ledger, now: Callable[[], datetime], faults: Faults) -> None:
        self.ledger = ledger
        self._now = now
        self._keys_running: set[str] = set()
        self._allowances: dict[_Operation, tuple[float, float]] = {}
        self._struck: Counter[str] = Counter()
        self.set_faults(faults)
        self.app = Starlette(
            routes=[
                *(
                    Route(path, self._endpoint(operation), methods=[method])
                    for method, path, operation in _OPERATIONS
                ),
                Route("/sandbox/faults", self._control_faults, methods=["GET", "PUT"]),
                Route("/sandbox/cards", self._control_cards, methods=["POST"]),
                Route("/sandbox/charges", self._control_charges),
            ],
            exception_handlers={
                404: _unknown_route,
                405: _unknown_route,
                ValidationError: _bad_control_request,
                ClientDisconnect: _unknown_route,
            },
        )

    def set_faults(self, faults: Faults) -> None:
        self.faults = faults
        self._random = Random(faults.seed)

    def _strikes(self, fault: str) -> bool:
        share: float = getattr(self.faults, fault)
        strikes = share > 0 and self._random.random() < share
        self._struck[fault] += strikes
        return strikes

    def _endpoint(self, operation: _Operation) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            posted = request.method == "POST"
            form = (await request.body()).decode(errors="replace") if posted else request.url.query
            key = request.headers.get("idempotency-key", "") if posted else ""
            try:
                self._admit(request, operation, key)
                response = self._run_once(request, operation, form, key)
            except StripeError as error:
                return _json(error.body, error.status)
            await self._dawdle(key)
            if posted and self._strikes("lost_replies"):
                return _CutOff(response.body, response.status_code)
            return response

        return answer

    def _admit(self, request: Request, operation: _Operation, key: str) -> None:
        """The refusals that Stripe makes before it looks at a request, and never stores."""
        if not request.headers.get("authorization", "").startswith("Bearer sk_test_"):
            raise StripeError(401, "The simulator takes any key that begins with sk_test_.")
        if self._strikes("throttles") or self._over_limit(operation):
            raise StripeError(429, "Too many requests.", code="rate_limit")
        if key in self._keys_running:
            message = "Another request with this key is still running."
            raise StripeError(409, message, "idempotency_error", code="idempotency_key_in_use")

    def _over_limit(self, operation: _Operation) -> bool:
        if not (rate := self.faults.requests_per_second):
            return False
        now = anyio.current_time()
        allowance, since = self._allowances.get(operation, (rate, now))
        allowance = min(rate, allowance + (now - since) * rate)
        over = allowance < 1
        self._allowances[operation] = (allowance - (not over), now)
        self._struck["requests_per_second"] += over
        return over

    def _run_once(self, request: Request, operation: _Operation, form: str, key: str) -> Response:
        now = self._now()
        digest = sha256(f"{request.url.path}?{sorted(form.split('&'))}".encode()).hexdigest()
        with self.ledger.transaction():
            if key and (stored := self.ledger.reply(key, now.timestamp())):
                if stored.request != digest:
                    message = "This key was first used with other parameters."
                    raise StripeError(400, message, "idempotency_error")
                headers = {"Idempotent-Replayed": "true"}
                return Response(stored.body, stored.status, headers, "application/json")
            status, body = self._run(request, operation, form, now)
            if key and status in (200, 402, 500) and not self._strikes("forgotten_keys"):
                reply = StoredReply(digest, status, orjson.dumps(body))
                self.ledger.keep_reply(key, reply, (now + _KEYS_KEPT_FOR).timestamp())
        return _json(body, status)

    def _run(
        self, request: Request, operation: _Operation, form: str, now: datetime
    ) -> tuple[int, Json]:
        posted = request.method == "POST"
        failure = StripeError(500, "Something went wrong at our end.", "api_error")
        if posted and self._strikes("errors_before"):
            return failure.status, failure.body
        draw_decline = partial(self._strikes, "declines")
        account = Account(self.ledger, now, self.faults.pending_seconds, draw_decline)
        try:
            status, body = 200, operation(account, Form(form), **request.path_params)
        except StripeError as error:
            status, body = error.status, error.body
        if posted and status in (200, 402) and self._strikes("errors_after"):
            return failure.status, failure.body
        return status, body

    async def _dawdle(self, key: str) -> None:
        if not self.faults.latency_ms:
            return
        if key:
            self._keys_running.add(key)
        try:
            await anyio.sleep(self.faults.latency_ms / 1000)
        finally:
            self._keys_running.discard(key)

    async def _control_faults(self, request: Request) -> Response:
        if request.method == "PUT":
            self.set_faults(Faults.model_validate_json(await request.body()))
        return _json({"faults": self.faults.model_dump(), "struck": +self._struck})

    async def _control_cards(self, request: Request) -> Response:
        cards = TypeAdapter(list[KnownCard]).validate_json(await request.body())
        make_known(self.ledger, cards)
        return _json({"known": len(cards)})

    async def _control_charges(self, _request: Request) -> Response:
        return _json({"data": self.ledger.newest("charge")})


def _json(body: Json, status: int = 200) -> Response:
    return Response(orjson.dumps(body), status, media_type="application/json")


async def _unknown_route(request: Request, _error: Exception) -> Response:
    message = f"The simulator does not know {request.method} {request.url.path}."
    return _json(StripeError(404, message).body, 404)


async def _bad_control_request(_request: Request, error: Exception) -> Response:
    assert isinstance(error, ValidationError)
    faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors())
    return _json(StripeError(400, " ".join(faults)).body, 400)
