"""The simulated core: accounts with balances, behind the contract in `gateway/core/`.

Any number of four digits or more is an account, with a suffix such as `-S1` or with none. Its last
four digits decide how it begins, until the `core-account` control changes it.
"""

import re
from datetime import datetime
from functools import partial

from standardwebhooks import Webhook, WebhookVerificationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.core.contract import (
    CALLS,
    UNKNOWN_ACCOUNT,
    CoreRequest,
    Decline,
    ListRequest,
    TransferStatus,
    VoidRequest,
)
from gateway.simulator.core.ledger import CoreAccount, CoreLedger
from gateway.simulator.fault_injector import FaultInjector, json_reply
from gateway.simulator.ledger import Ledger

SUSPENSE_ACCOUNT = "suspense"
SETTLEMENT_ACCOUNT = "settlement"
_OWN = (SUSPENSE_ACCOUNT, SETTLEMENT_ACCOUNT)  # which begin empty, and may go below zero
_USUAL = CoreAccount(100_000_00)
_BY_ENDING = {"0000": None, "9995": CoreAccount(0), "7702": CoreAccount(0, "closed")}
_DECLINES = {"closed": Decline.ACCOUNT_CLOSED, "frozen": Decline.ACCOUNT_FROZEN}


def account_of(ledger: CoreLedger, number: str) -> CoreAccount | None:
    if stored := ledger.account(number):
        return stored
    if digits := re.fullmatch(r"[0-9]*([0-9]{4})(-\w+)?", number):
        return _BY_ENDING.get(digits[1], _USUAL)
    return CoreAccount(0) if number in _OWN else None


class CoreApi:
    """Serves the contract's calls under `/core`, to requests that are signed with `key`."""

    def __init__(self, ledger: Ledger, fault_injector: FaultInjector, key: str) -> None:
        self._ledger, self._core = ledger, ledger.core
        self._fault_injector = fault_injector
        self._signature = Webhook(key.encode())
        self.routes = [
            Route(f"/core/{name}", partial(self._answer, name), methods=["POST"], name=name)
            for name in CALLS
        ]

    async def _answer(self, name: str, request: Request) -> Response:
        body, injector = await request.body(), self._fault_injector
        if injector.faults.core_down or injector.strikes("errors_before"):
            return json_reply({}, 503)
        if injector.throttles("core"):
            return json_reply({}, 429, {"Retry-After": "1"})
        try:
            self._signature.verify(body, dict(request.headers))
        except WebhookVerificationError:
            return json_reply({}, 401)
        with self._ledger.transaction():
            response = self._run(
                CALLS[name][0].model_validate_json(body), injector.time_of(request)
            )
        if injector.strikes("errors_after"):
            response = json_reply({}, 500)
        return await injector.deliver(request, response)

    def _run(self, asked: object, now: datetime) -> Response:
        if isinstance(asked, ListRequest):
            if asked.account and not account_of(self._core, asked.account):
                return json_reply({"error": UNKNOWN_ACCOUNT}, 422)
            return json_reply(self._core.page(asked))
        assert isinstance(asked, VoidRequest)
        for record in self._core.page(ListRequest(key=asked.key))["data"]:
            return json_reply(record)
        reason = self._post(asked) if isinstance(asked, CoreRequest) else None
        status = TransferStatus.DECLINED if reason else TransferStatus.POSTED
        status = status if isinstance(asked, CoreRequest) else TransferStatus.VOID
        return json_reply(self._core.add(dict(asked) | {"status": status, "reason": reason}, now))

    def _post(self, asked: CoreRequest) -> Decline | None:
        """Move the money, or return why not."""
        source, target = (account_of(self._core, n) for n in (asked.from_account, asked.to_account))
        if source is None or target is None:
            return Decline.UNKNOWN_ACCOUNT
        if reason := _DECLINES.get(source.status) or _DECLINES.get(target.status):
            return reason
        if asked.from_account == asked.to_account:
            return Decline.NOT_ALLOWED
        if source.balance_cents < asked.amount_cents and asked.from_account not in _OWN:
            return Decline.INSUFFICIENT_FUNDS
        self._core.put(asked.from_account, CoreAccount(source.balance_cents - asked.amount_cents))
        self._core.put(asked.to_account, CoreAccount(target.balance_cents + asked.amount_cents))
        return None
