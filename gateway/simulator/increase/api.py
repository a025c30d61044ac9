"""Increase's HTTP: one object for each key, lists by cursor, and faults laid over them."""

from collections.abc import Callable
from contextlib import nullcontext
from datetime import timedelta
from functools import partial

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.simulator.fault_injector import FaultInjector, json_reply
from gateway.simulator.increase import parameters
from gateway.simulator.increase.objects import Bank
from gateway.simulator.increase.parameters import IncreaseError
from gateway.simulator.ledger import Json, Ledger

_Operation = Callable[[Bank, Request, bytes], Json]
_FORMS: dict[str, type[parameters.Parameters]] = {
    "external_account": parameters.ExternalAccount,
    "ach_transfer": parameters.AchTransfer,
    "wire_transfer": parameters.WireTransfer,
    "fednow_transfer": parameters.FednowTransfer,
    "ach_prenotification": parameters.Prenotification,
}
_SIMULATIONS = "/simulations/ach_transfers/{id}"


class IncreaseApi:
    """The routes of the simulated Increase."""

    def __init__(self, ledger: Ledger, fault_injector: FaultInjector) -> None:
        self._ledger = ledger
        self._fault_injector = fault_injector
        operations: list[tuple[str, str, _Operation]] = [
            *(("POST", f"/{kind}s", partial(_create, kind)) for kind in _FORMS),
            *(("GET", f"/{kind}s", partial(_list, kind)) for kind in [*_FORMS, "event"]),
            *(("GET", f"/{kind}s/{{id}}", partial(_read, kind)) for kind in [*_FORMS, "event"]),
            ("GET", "/accounts/{id}", _account),
            ("GET", "/accounts/{id}/balance", _balance),
            ("POST", f"{_SIMULATIONS}/return", _send_back),
            ("POST", f"{_SIMULATIONS}/create_notification_of_change", _correct),
        ]
        self.routes = [
            Route(path, partial(self._answer, operation), methods=[method], name=path)
            for method, path, operation in operations
        ]

    def bank_for(self, request: Request) -> Bank:
        faults, now = self._fault_injector.faults, self._fault_injector.time_of(request)
        delay = timedelta(seconds=faults.acknowledgement_delay_seconds)
        return Bank(self._ledger.bank, now, delay, faults.account_disabled)

    async def _answer(self, operation: _Operation, request: Request) -> Response:
        body, fault_injector = await request.body(), self._fault_injector
        posted = request.method == "POST"
        failure = IncreaseError(500, "internal_server_error", "Something went wrong at our end.")
        try:
            if not request.headers.get("authorization", "").removeprefix("Bearer").strip():
                raise IncreaseError(401, "invalid_api_key_error", "The simulator takes any key.")
            if fault_injector.faults.key_revoked:
                raise IncreaseError(401, "invalid_api_key_error", "The API key has been revoked.")
            if fault_injector.throttles("increase"):
                error = IncreaseError(429, "rate_limited_error", "Too many requests.")
                return json_reply(error.body, error.status, {"Retry-After": "1"})
            if posted and fault_injector.strikes("errors_before"):
                raise failure
            response = json_reply(self._run(operation, request, body))
            if posted and fault_injector.strikes("errors_after"):
                raise failure
        except IncreaseError as error:
            return json_reply(error.body, error.status)
        return await fault_injector.deliver(request, response)

    def _run(self, operation: _Operation, request: Request, body: bytes) -> Json:
        bank = self.bank_for(request)
        # A plain read takes no lock, so a daemon frozen in one cannot stall another's simulator.
        writes = request.method == "POST" or bank.ledger.next_due(bank.now)
        try:
            with self._ledger.transaction() if writes else nullcontext():
                bank.catch_up()
                return operation(bank, request, body)
        except ValidationError as error:
            fields = ", ".join(".".join(map(str, fault["loc"])) for fault in error.errors())
            raise IncreaseError(400, "invalid_parameters_error", f"Invalid: {fields}.") from None


def _create(kind: str, bank: Bank, request: Request, body: bytes) -> Json:
    form, key = _FORMS[kind].model_validate_json(body), request.headers.get("idempotency-key")
    if key and len(key) > 200:
        raise IncreaseError(400, "invalid_parameters_error", "A key has up to 200 characters.")
    if not (key and (first := bank.ledger.by_key(key))):
        return bank.create(kind, form, key)
    asked = form.model_dump(mode="json")
    if token := asked.get("external_account_id"):  # the first was given that account's numbers
        asked |= bank.numbers_of(token)
    if first["type"] == kind and first.items() >= asked.items():
        return first
    detail = "This key was first used with other parameters."
    raise IncreaseError(409, "idempotency_key_already_used_error", detail, resource_id=first["id"])


def _read(kind: str, bank: Bank, request: Request, _body: bytes) -> Json:
    return bank.find(kind, request.path_params["id"])


def _list(kind: str, bank: Bank, request: Request, _body: bytes) -> Json:
    wanted = parameters.Listing.model_validate(dict(request.query_params))
    if wanted.idempotency_key:
        resource = bank.ledger.by_key(wanted.idempotency_key)
        return {
            "data": [resource] if resource and resource["type"] == kind else [],
            "next_cursor": None,
        }
    found = bank.ledger.page(
        kind,
        wanted.limit + 1,
        since=wanted.since,
        before=wanted.before,
        after_number=wanted.cursor,
        ascending=wanted.direction == "ascending",
    )
    cursor = str(found[wanted.limit - 1][0]) if len(found) > wanted.limit else None
    return {"data": [resource for _, resource in found[: wanted.limit]], "next_cursor": cursor}


def _account(bank: Bank, request: Request, _body: bytes) -> Json:
    status = "closed" if bank.is_closed else "open"
    return {"id": request.path_params["id"], "type": "account", "status": status}


def _balance(bank: Bank, request: Request, _body: bytes) -> Json:
    cents = dict.fromkeys(("available_balance", "current_balance"), bank.available_cents())
    return {"account_id": request.path_params["id"], "type": "balance_lookup", **cents}


def _send_back(bank: Bank, request: Request, body: bytes) -> Json:
    asked = parameters.Return.model_validate_json(body or b"{}")
    return bank.send_back(_read("ach_transfer", bank, request, body), asked, bank.now)


def _correct(bank: Bank, request: Request, body: bytes) -> Json:
    change = parameters.Change.model_validate_json(body)
    return bank.correct(_read("ach_transfer", bank, request, body), change)
