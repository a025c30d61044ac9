"""The client of the operator's core. Every call can be repeated with no harm."""

from datetime import UTC, datetime
from typing import TypeVar
from uuid import uuid4

from pydantic import BaseModel, ValidationError
from standardwebhooks import Webhook

from gateway.core.contract import (
    UNKNOWN_ACCOUNT,
    CorePage,
    CoreRecord,
    CoreRequest,
    ListRequest,
    VoidRequest,
)
from gateway.errors import AccountTrouble, OutcomeUnknown, Refused
from gateway.http_pool import HttpPool

_Answer = TypeVar("_Answer", CoreRecord, CorePage)


def signed_headers(key: str, body: bytes, at: datetime) -> dict[str, str]:
    """Return a request's headers, signed as a Standard Webhook is, by the key's own bytes."""
    request_id = uuid4().hex
    return {
        "content-type": "application/json",
        "webhook-id": request_id,
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": Webhook(key.encode()).sign(request_id, at, body.decode()),
    }


class Core:
    """The operator's core. An answer that the contract does not allow is `OutcomeUnknown`."""

    name = "core"

    def __init__(self, http: HttpPool, key: str) -> None:
        self._http = http
        self._key = key

    async def transfer(self, request: CoreRequest) -> CoreRecord:
        """Return the record under the request's key, which another request may have made."""
        return _under(request.key, await self._call("transfer", request, CoreRecord))

    async def void(self, key: str) -> CoreRecord:
        """Return the record under a key, which is void unless a transfer had used the key."""
        return _under(key, await self._call("void", VoidRequest(key=key), CoreRecord))

    async def find(self, key: str) -> CoreRecord | None:
        """Return the record under a key. None does not rule out a request still on its way."""
        page = await self.page(ListRequest(key=key))
        return _under(key, page.data[0]) if page.data else None

    async def has_account(self, account: str) -> bool:
        try:
            await self.page(ListRequest(account=account, limit=1))
        except Refused:
            return False
        return True

    async def page(self, request: ListRequest) -> CorePage:
        return await self._call("list", request, CorePage)

    async def _call(self, name: str, request: BaseModel, answer: type[_Answer]) -> _Answer:
        body = request.model_dump_json(exclude_none=True).encode()
        headers = signed_headers(self._key, body, datetime.now(UTC))
        response = await self._http.send(f"core_{name}", "POST", f"/{name}", headers, body)
        status = response.status_code
        if status in (401, 403):
            raise AccountTrouble(f"The core answered {status}. Check DULY_CORE__KEY and its clock.")
        if status == 422 and getattr(request, "account", None) and UNKNOWN_ACCOUNT in response.text:
            raise Refused(UNKNOWN_ACCOUNT)
        if status != 200:
            raise OutcomeUnknown(f"the core answered {name} with {status}")
        try:
            return answer.model_validate_json(response.content)
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"])) or "its body"
            raise OutcomeUnknown(
                f"the core's answer to {name} is not as agreed: {where}: {fault['msg']}"
            ) from None


def _under(key: str, record: CoreRecord) -> CoreRecord:
    if record.key != key:
        raise OutcomeUnknown("the core answered with the record of another key")
    return record
