"""The simulator: every provider on one port, and the routes that control it."""

from collections.abc import Callable
from datetime import datetime

from pydantic import TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.simulator import controls
from gateway.simulator.core.api import CoreApi
from gateway.simulator.fault_injector import FaultInjector, json_reply
from gateway.simulator.faults import Faults
from gateway.simulator.increase.api import IncreaseApi
from gateway.simulator.increase.objects import TRANSFERS
from gateway.simulator.increase.parameters import IncreaseError
from gateway.simulator.ledger import Ledger
from gateway.simulator.stripe.api import StripeApi
from gateway.simulator.stripe.cards import KnownCard, make_known
from gateway.simulator.stripe.parameters import StripeError

KEY = "sk_test_sandbox"


class Simulator:
    """The web app that serves the simulated providers and the `/sandbox` routes."""

    def __init__(self, ledger: Ledger, now: Callable[[], datetime], faults: Faults) -> None:
        self.ledger = ledger
        self.fault_injector = FaultInjector(now, faults)
        increase = IncreaseApi(ledger, self.fault_injector)
        self.app = Starlette(
            routes=[
                *StripeApi(ledger, self.fault_injector).routes,
                *increase.routes,
                *CoreApi(ledger, self.fault_injector, KEY).routes,
                *controls.routes(ledger, self.fault_injector, increase),
                Route("/sandbox/faults", self._faults, methods=["GET", "PUT", "POST"]),
                Route("/sandbox/cards", self._cards, methods=["POST"]),
                Route("/sandbox/charges", self._charges),
                Route("/sandbox/refunds", self._refunds),
                Route("/sandbox/transfers", self._transfers),
            ],
            exception_handlers={
                404: _unknown_route,
                405: _unknown_route,
                ValidationError: _bad_control_request,
                ClientDisconnect: _unknown_route,
            },
        )

    async def _faults(self, request: Request) -> Response:
        if request.method != "GET":
            self.fault_injector.set_faults(Faults.model_validate_json(await request.body()))
        return json_reply(
            {
                "faults": self.fault_injector.faults.model_dump(),
                "struck": +self.fault_injector.struck,
            }
        )

    async def _cards(self, request: Request) -> Response:
        cards = TypeAdapter(list[KnownCard]).validate_json(await request.body())
        make_known(self.ledger, cards)
        return json_reply({"known": len(cards)})

    async def _charges(self, _request: Request) -> Response:
        return json_reply({"data": self.ledger.newest("charge")})

    async def _refunds(self, _request: Request) -> Response:
        return json_reply({"data": self.ledger.newest("refund")})

    async def _transfers(self, _request: Request) -> Response:
        return json_reply(
            {"data": [t for kind in TRANSFERS for _, t in self.ledger.bank.page(kind)]}
        )


async def _unknown_route(request: Request, _error: Exception) -> Response:
    message = f"The simulator does not know {request.method} {request.url.path}."
    if request.url.path.startswith("/v1/"):
        return json_reply(StripeError(404, message).body, 404)
    return json_reply(IncreaseError(404, "api_method_not_found_error", message).body, 404)


async def _bad_control_request(_request: Request, error: Exception) -> Response:
    assert isinstance(error, ValidationError)
    faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors())
    return json_reply(StripeError(400, " ".join(faults)).body, 400)
