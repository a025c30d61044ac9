"""The Increase adapter. Increase keeps one object for each idempotency key, for good."""

from collections.abc import AsyncGenerator, Mapping
from datetime import date, datetime
from typing import Any, TypeVar
from urllib.parse import quote, urlencode
from uuid import UUID

import orjson
from pydantic import BaseModel
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from gateway.bank import (
    BankAccount,
    Prenote,
    Receiver,
    Transfer,
    TransferRequest,
    own_token,
)
from gateway.errors import (
    AccountTrouble,
    BadSignature,
    KeyConflict,
    NotAllowedNow,
    OutcomeUnknown,
    Refused,
    UnreadableWebhook,
    quotable,
)
from gateway.events import Event
from gateway.http_pool import HttpPool
from gateway.increase import formats
from timers.rails import Rail

M = TypeVar("M", bound=BaseModel)

LIVE_URL = "https://api.increase.com"

_KINDS = {Rail.ACH: "ach_transfer", Rail.WIRE: "wire_transfer", Rail.INSTANT: "fednow_transfer"}
_RAILS = {kind: rail for rail, kind in _KINDS.items()}
_PRENOTE = "ach_prenotification"
_NOT_FOUND = "object_not_found_error"
_REFUSALS = ("invalid_parameters_error", "malformed_request_error", _NOT_FOUND)
# Increase's limit is on the whole account, so all calls take their turns in one line.
_ENDPOINT = "bank"


class _KeyUsed(Exception):
    def __init__(self, ref: str) -> None:
        self.ref = ref


class Increase:
    """Increase's API, as a `BankApi`."""

    name = "increase"

    def __init__(
        self,
        http: HttpPool,
        key: str,
        installation: UUID,
        originator: formats.Originator,
        webhook_secret: str | None,
    ) -> None:
        self._http = http
        self._installation = installation
        self._originator = originator
        # Unlike other Standard Webhooks, these are keyed by the secret's raw bytes.
        self._webhook = Webhook(webhook_secret.encode()) if webhook_secret else None
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    def keeps(self, account: BankAccount) -> bool:
        """An external account cannot be a loan, though a transfer that names its numbers can."""
        return account.account_type != "loan"

    async def tokenise(self, account: BankAccount, name: str) -> str:
        if not self.keeps(account):
            return own_token(name)
        body = {
            **formats.numbers_form(account),
            "funding": account.account_type,
            "account_holder": account.holder_type,
            "description": f"Duly {name}",
        }
        key = f"duly:{self._installation.hex}:account:{name}"
        return (await self._create(formats.Created, "external_account", body, key)).id

    async def account_of(self, token: str) -> BankAccount | None:
        reply = await self._fetch(formats.Account, "external_account", token)
        return BankAccount(reply.routing_number, reply.account_number) if reply else None

    async def send_prenote(self, token: str, receiver: Receiver, name: str, day: date) -> str:
        if (account := receiver.account) is None:
            account = (
                await self._get(formats.Account, f"external_accounts/{quote(token)}")
            ).numbers()
        body = {
            "account_id": self._originator.account_id,
            **formats.numbers_form(account),
            "funding": account.account_type,
            "credit_debit_indicator": "debit",
            "effective_date": day,
            "individual_name": formats.printable(receiver.name, 22),
            "standard_entry_class_code": formats.prenote_class(receiver),
        }
        key = f"duly:{self._installation.hex}:prenote:{name}"
        return (await self._create(formats.Created, _PRENOTE, body, key)).id

    async def send(self, request: TransferRequest, receiver: Receiver) -> Transfer:
        body = formats.transfer_body(request, receiver, self._originator)
        key = formats.transfer_key(request, self._installation)
        try:
            reply = await self._post(formats.TransferReply, _KINDS[request.rail], body, key)
        except _KeyUsed as used:
            raise KeyConflict(f"{used.ref} was made under this key, by another request") from None
        return reply.as_transfer(request.rail, self._installation)

    async def find(self, request: TransferRequest) -> Transfer | None:
        query = {"idempotency_key": formats.transfer_key(request, self._installation)}
        page = await self._page(formats.Page[formats.TransferReply], _KINDS[request.rail], query)
        return page.data[0].as_transfer(request.rail, self._installation) if page.data else None

    async def read(self, rail: Rail, ref: str) -> Transfer | None:
        reply = await self._fetch(formats.TransferReply, _KINDS[rail], ref)
        return reply.as_transfer(rail, self._installation) if reply else None

    async def list_transfers(
        self, rail: Rail, since: datetime, before: datetime | None = None
    ) -> AsyncGenerator[list[Transfer], None]:
        query = {"account_id": self._originator.account_id}
        query["created_at.on_or_after"] = since.isoformat()
        if before:
            query["created_at.before"] = before.isoformat()
        while True:
            page = await self._page(formats.Page[formats.TransferReply], _KINDS[rail], query)
            yield [
                reply.as_transfer(rail, self._installation)
                for reply in page.data
                if not reply.is_another_installations(self._installation)
            ]
            if not (page.data and page.next_cursor):
                return
            query["cursor"] = page.next_cursor

    async def list_events(self, since: datetime) -> AsyncGenerator[list[Event], None]:
        query = {"order_by.field": "created_at", "order_by.direction": "ascending"}
        query["created_at.on_or_after"] = since.isoformat()
        while (page := await self._page(formats.Page[formats.EventReply], "event", query)).data:
            yield [reply.as_event() for reply in page.data]
            if not page.next_cursor:
                return
            query["cursor"] = page.next_cursor

    async def subject_of(self, event: Event) -> Transfer | Prenote | None:
        if rail := _RAILS.get(event.subject_kind):
            return await self.read(rail, event.subject_ref)
        if event.subject_kind != _PRENOTE:
            return None
        reply = await self._fetch(formats.PrenoteReply, _PRENOTE, event.subject_ref)
        return reply.as_prenote() if reply else None

    def open_webhook(self, body: bytes, headers: Mapping[str, str]) -> Event:
        if self._webhook is None:
            raise BadSignature
        try:
            self._webhook.verify(body, {**headers}, json_parse=False)
        except (WebhookVerificationError, ValueError):
            raise BadSignature from None
        try:
            return formats.EventReply.model_validate(orjson.loads(body)).as_event()
        except ValueError:
            raise UnreadableWebhook from None

    async def available_cents(self) -> int:
        return (await self._own(formats.Balance, "/balance")).available_balance

    async def check_account(self) -> None:
        if (status := (await self._own(formats.OwnAccount)).status) != "open":
            raise AccountTrouble(
                f"The account {self._originator.account_id} is {quotable(status)}."
            )

    async def _own(self, shape: type[M], part: str = "") -> M:
        account_id = self._originator.account_id
        try:
            return await self._get(shape, f"accounts/{quote(account_id, safe='')}{part}")
        except Refused as refusal:
            raise AccountTrouble(
                f"The account {account_id} cannot be read: {refusal.code}."
            ) from None

    async def _post(self, shape: type[M], kind: str, body: dict[str, Any], key: str) -> M:
        headers = self._headers | {"Idempotency-Key": key}
        response = await self._http.send(
            _ENDPOINT, "POST", f"/{kind}s", headers, orjson.dumps(body)
        )
        return _interpret(shape, response.status_code, response.content)

    async def _create(self, shape: type[M], kind: str, body: dict[str, Any], key: str) -> M:
        try:
            return await self._post(shape, kind, body, key)
        except _KeyUsed as used:  # with other arguments, but that object is still the one
            if existing := await self._fetch(shape, kind, used.ref):
                return existing
            raise OutcomeUnknown("a key is in use by an object that cannot be read") from None

    async def _fetch(self, shape: type[M], kind: str, ref: str) -> M | None:
        try:
            return await self._get(shape, f"{kind}s/{quote(ref, safe='')}")
        except Refused as refusal:
            if refusal.code == _NOT_FOUND:
                return None
            raise OutcomeUnknown(f"a read was refused: {refusal.code}") from None

    async def _page(self, shape: type[M], kind: str, query: Mapping[str, str]) -> M:
        try:
            return await self._get(shape, f"{kind}s?{urlencode({'limit': 100, **query})}")
        except Refused as refusal:
            raise OutcomeUnknown(f"a list was refused: {refusal.code}") from None

    async def _get(self, shape: type[M], path: str) -> M:
        response = await self._http.send(_ENDPOINT, "GET", f"/{path}", self._headers)
        return _interpret(shape, response.status_code, response.content)


def _interpret(shape: type[M], status: int, body: bytes) -> M:
    try:
        if status in (200, 201):
            return shape.model_validate(orjson.loads(body))
        failure = formats.Failure.model_validate(orjson.loads(body))
    except ValueError:
        raise OutcomeUnknown(
            f"the bank answered {status} in a form that is not Increase's"
        ) from None
    if failure.type == "idempotency_key_already_used_error" and failure.resource_id:
        raise _KeyUsed(failure.resource_id)
    if status in (401, 403):
        raise AccountTrouble(failure.words)
    if status < 500 and failure.type == "invalid_operation_error":
        raise NotAllowedNow(failure.type, failure.words)
    if status < 500 and failure.type in _REFUSALS:
        raise Refused(failure.type)
    raise OutcomeUnknown(f"the bank answered {status} {failure.type}")
