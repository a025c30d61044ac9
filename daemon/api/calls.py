"""One call to the user API: whom it is for, and its transaction, with idempotent replay.

A reply is stored in the commit that makes its change, so there is never one without the other. A
refusal changes nothing and is not stored, so the same key can be used to try again.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Annotated

import orjson
from fastapi import Depends, Header, HTTPException, Query, Request, Response
from pydantic import BaseModel

from actors.commands import consent
from actors.commands.user_transaction import UserTransaction
from actors.rules.refusals import Conflict, Forbidden, Invalid
from daemon.api.fields.schedules import RouteFields
from daemon.api.middleware import TheCaller, TheServices, reply
from daemon.api.services import Moment, Services
from daemon.api.tokens import Caller
from daemon.fields import Name, UserId
from storage.model.payments import Direction
from storage.postgres.database import Connection, Transaction
from storage.tables.users import api_replies

KEY_HEADER = "Idempotency-Key"
NEEDS_A_KEY = {"x-needs-idempotency-key": True}  # marks a route that calls `need_key`

ForUser = Annotated[UserId | None, Query(description="The user whom the service acts for.")]
ForAnyUser = Annotated[UserId | None, Query(description="By default, the service gets all users'.")]
RetryUnpaid = Annotated[bool, Query(description="Try on the new method what the old left unpaid.")]
SubmittedBy = Annotated[Name | None, Query(description="The person whom the service acts for.")]
Key = Annotated[str | None, Header(alias=KEY_HEADER, min_length=1, max_length=255)]


@dataclass(frozen=True, slots=True)
class Call:
    """One request to the user API: its caller, the user whom it is for, and its idempotency key."""

    services: Services
    caller: Caller
    user_id: str
    key: str | None = None
    fingerprint: str = ""
    submitted_by: str | None = None

    @property
    def actor(self) -> str:
        return f"{'service' if self.caller.is_service else 'user'}:{self.caller.subject}"

    def need_service(self, field: str) -> None:
        """Refuse the request, naming `field`, unless the caller is the service."""
        if not self.caller.is_service:
            raise Forbidden(field, "Only the service may do this. Use a token with that scope.")

    def acting_for(self, submitted_by: str | None) -> "Call":
        """Return this call as made for the person whom the service names, if it names one."""
        if submitted_by:
            self.need_service("submitted_by")
        return replace(self, submitted_by=submitted_by)

    def need_key(self, subject: str) -> str:
        """Return the idempotency key, and refuse a request that has none."""
        if self.key is None:
            why = "so that a repeat of this request moves no more money"
            raise HTTPException(
                400, f"Send an {KEY_HEADER} header, unique to this {subject}, {why}."
            )
        return self.key

    def check_stated(self, body: RouteFields) -> None:
        """Refuse a payer who gives a field or a value that only the service may give."""
        if body.direction is Direction.CREDIT:
            self.need_service("direction")
        if body.funding and body.funding.group:  # one more in a payroll's group could stop it
            self.need_service("funding.group")
        if body.payer_may_edit is not None:
            self.need_service("payer_may_edit")
        self.check_metadata(body)

    def check_metadata(self, body: BaseModel) -> None:
        """Refuse a payer who gives metadata, since the service's own records rest on it."""
        if "metadata" in body.model_fields_set:
            self.need_service("metadata")

    async def lock_user(self, tx: Transaction) -> UserTransaction:
        store = self.services.store
        user_tx = await UserTransaction.open(tx, self.user_id, store.reference_cache, store.vault)
        return replace(user_tx, by_payer=not self.caller.is_service, submitted_by=self.submitted_by)

    async def read(self, query: Callable[[Connection, Moment], Awaitable[BaseModel]]) -> Response:
        """Run a query, and reply with its result."""
        async with self.services.store.database.connection() as conn:
            return reply(await query(conn, await self.services.moment(conn)))

    async def write(
        self, change: Callable[[UserTransaction], Awaitable[BaseModel]], status: int = 200
    ) -> Response:
        """Make a change in the user's transaction, and reply with its result."""

        async def as_user(tx: Transaction) -> BaseModel:
            return await change(await self.lock_user(tx))

        store = self.services.store
        async with self.services.write_turns.of(self.user_id):
            try:
                return await self.commit(as_user, status)
            except consent.FundingUnknown as unknown:  # no provider is called inside a transaction
                cards = self.services.providers.for_cards()
                await consent.learn_funding(store.database, cards, self.actor, unknown.card)
            return await self.commit(as_user, status)

    async def commit(
        self, change: Callable[[Transaction], Awaitable[object]], status: int, *, long: bool = False
    ) -> Response:
        """Make a change and store its reply in one commit, or replay the reply to an earlier try.

        A `long` change takes no lock on its user, who can go on meanwhile.
        """
        store = self.services.store
        async with store.database.transaction(self.actor, long=long) as tx:
            if self.key and not await api_replies.try_lock(tx, self._key_digest):
                raise Conflict(KEY_HEADER, "A request with this key is still running. Try again.")
            if replayed := await self.replay(tx):
                return replayed
            body = await change(tx)
            response = reply(body, status)
            if self.key:
                kept = orjson.dumps([self.fingerprint, status, bytes(response.body).decode()])
                await api_replies.put(tx, store.vault, self.user_id, self._key_digest, kept)
        return response

    async def replay(self, conn: Connection) -> Response | None:
        """Return the stored reply for this call's idempotency key, if there is one."""
        if not self.key:
            return None
        digests = {self._key_digest, self._digest_in(self.actor)}  # as format 1 stored it, too
        kept = await api_replies.get(conn, self.services.store.vault, self.user_id, digests)
        if not kept:
            return None
        fingerprint, status, body = orjson.loads(kept)
        if fingerprint != self.fingerprint:
            raise Invalid(KEY_HEADER, "This key was used for a different request. Use a new key.")
        return Response(body, status, {"Idempotent-Replayed": "true"}, "application/json")

    @property
    def _namespace(self) -> str:
        """The namespace of this caller's idempotency keys.

        All the service's clients share one, since any of them may repeat another's request.
        """
        return "service" if self.caller.is_service else self.actor

    @property
    def _key_digest(self) -> bytes:
        return self._digest_in(self._namespace)

    def _digest_in(self, namespace: str) -> bytes:
        return sha256(orjson.dumps([namespace, self.user_id, self.key])).digest()


def user_of(caller: Caller, user_id: str | None) -> str:
    """Return the user whom a request is for: the caller, or whomever the service names."""
    if caller.is_service:
        if user_id is None:
            raise Invalid("user_id", "The service acts for a user. Add ?user_id= to the address.")
        return user_id
    if user_id not in (None, caller.subject):
        raise Forbidden(
            "user_id",
            "Only the service may act for another user. Leave this out, or use the token of a "
            "client in DULY_OAUTH__SERVICE_CLIENTS, with the scope service.",
        )
    return caller.subject


def user_or_all(caller: Caller, user_id: str | None) -> str | None:
    """Return the user whom a list is for, or None if the service wants every user's."""
    return user_id if caller.is_service else user_of(caller, user_id)


async def _call(services: TheServices, caller: TheCaller, user_id: ForUser = None) -> Call:
    return Call(services, caller, user_of(caller, user_id))


TheCall = Annotated[Call, Depends(_call)]


async def _keyed_call(request: Request, call: TheCall, key: Key = None) -> Call:
    body = await request.json() or {}
    if isinstance(body, dict):
        # Not even a hash of these is kept: there are too few of them to hide behind one.
        tails = {
            name: str(body[name])[-4:] for name in ("number", "account_number") if name in body
        }
        body = body | tails | {"cvc": None}
    try:
        canonical = orjson.dumps([request.url.path, body], option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        raise Invalid("body", "This is nested far too deeply for any request.") from None
    return replace(call, key=key, fingerprint=sha256(canonical).hexdigest())


KeyedCall = Annotated[Call, Depends(_keyed_call)]
