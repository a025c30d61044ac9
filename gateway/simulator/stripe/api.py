"""Stripe's HTTP: its keys, limits and idempotency, with faults laid over them."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from hashlib import sha256

import orjson
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.simulator.fault_injector import FaultInjector, json_reply
from gateway.simulator.ledger import Json, Ledger, StoredReply
from gateway.simulator.stripe import cards, disputes, events, intents, refunds
from gateway.simulator.stripe.account import Account
from gateway.simulator.stripe.parameters import Form, StripeError

_KEYS_KEPT_FOR = timedelta(hours=24)
_Operation = Callable[..., Json]
_OPERATIONS: list[tuple[str, str, _Operation]] = [
    ("POST", "/v1/payment_intents", intents.create),
    ("POST", "/v1/payment_intents/{intent_id}/confirm", intents.confirm),
    ("POST", "/v1/payment_intents/{intent_id}/cancel", intents.cancel),
    ("GET", "/v1/payment_intents/{intent_id}", intents.read),
    ("GET", "/v1/payment_intents", intents.page),
    ("POST", "/v1/customers", cards.create_customer),
    ("POST", "/v1/payment_methods", cards.create_method),
    ("GET", "/v1/payment_methods/{token}", cards.read_method),
    ("POST", "/v1/payment_methods/{token}/attach", cards.attach_method),
    ("POST", "/v1/payment_methods/{token}/detach", cards.detach_method),
    ("POST", "/v1/setup_intents", cards.create_setup),
    ("GET", "/v1/setup_intents/{setup_id}", cards.read_setup),
    ("POST", "/v1/setup_intents/{setup_id}/confirm", cards.confirm_setup),
    ("POST", "/v1/refunds", refunds.create),
    ("GET", "/v1/refunds/{refund_id}", refunds.read),
    ("GET", "/v1/refunds", refunds.page),
    ("GET", "/v1/disputes/{dispute_id}", disputes.read),
    ("GET", "/v1/disputes", disputes.page),
    ("GET", "/v1/events", events.page),
]


class StripeApi:
    """The routes of the simulated Stripe."""

    def __init__(self, ledger: Ledger, fault_injector: FaultInjector) -> None:
        self._ledger = ledger
        self._fault_injector = fault_injector
        self._keys_running: set[str] = set()
        self.routes = [
            Route(path, partial(self._answer, operation), methods=[method], name=path)
            for method, path, operation in _OPERATIONS
        ]

    async def _answer(self, operation: _Operation, request: Request) -> Response:
        posted = request.method == "POST"
        form = (await request.body()).decode(errors="replace") if posted else request.url.query
        key = request.headers.get("idempotency-key", "") if posted else ""
        try:
            self._admit(request, operation, key)
            response = self._run_once(request, operation, form, key)
        except StripeError as error:
            return json_reply(error.body, error.status)
        self._keys_running.add(key)
        try:
            return await self._fault_injector.deliver(request, response)
        finally:
            self._keys_running.discard(key)

    def _admit(self, request: Request, operation: _Operation, key: str) -> None:
        """Raise the refusals that Stripe makes before it reads a request, and never stores."""
        if not request.headers.get("authorization", "").startswith("Bearer sk_test_"):
            raise StripeError(401, "The simulator takes any key that begins with sk_test_.")
        if self._fault_injector.faults.key_revoked:
            raise StripeError(401, "Expired API Key provided: sk_test_****", code="api_key_expired")
        if self._fault_injector.throttles(operation):
            raise StripeError(429, "Too many requests.", code="rate_limit")
        if key and key in self._keys_running:
            message = "Another request with this key is still running."
            raise StripeError(409, message, "idempotency_error", code="idempotency_key_in_use")

    def _run_once(self, request: Request, operation: _Operation, form: str, key: str) -> Response:
        now = self._fault_injector.time_of(request)
        digest = sha256(f"{request.url.path}?{sorted(form.split('&'))}".encode()).hexdigest()
        with self._ledger.transaction():
            if key and (stored := self._ledger.reply(key, now.timestamp())):
                if stored.request != digest:
                    message = "This key was first used with other parameters."
                    raise StripeError(400, message, "idempotency_error")
                headers = {"Idempotent-Replayed": "true"}
                return Response(stored.body, stored.status, headers, "application/json")
            status, body = self._run(request, operation, form, now)
            if (
                key
                and status in (200, 402, 424, 500)
                and not self._fault_injector.strikes("forgotten_keys")
            ):
                reply = StoredReply(digest, status, orjson.dumps(body))
                self._ledger.keep_reply(key, reply, (now + _KEYS_KEPT_FOR).timestamp())
        return json_reply(body, status)

    def _run(
        self, request: Request, operation: _Operation, form: str, now: datetime
    ) -> tuple[int, Json]:
        posted, fault_injector = request.method == "POST", self._fault_injector
        failure = StripeError(500, "Something went wrong at our end.", "api_error")
        if posted and fault_injector.strikes("errors_before"):
            return failure.status, failure.body
        if posted and fault_injector.strikes("dependency_errors"):
            return 424, StripeError(424, "A service that we depend on failed.", "api_error").body
        draw_decline = partial(fault_injector.strikes, "declines")
        account = Account(self._ledger, now, fault_injector.faults, draw_decline)
        try:
            status, body = 200, operation(account, Form(form), **request.path_params)
        except StripeError as error:
            status, body = error.status, error.body
        if posted and status in (200, 402) and fault_injector.strikes("errors_after"):
            return failure.status, failure.body
        return status, body
