"""The routes under /v1/payment-methods, for users' cards and bank accounts."""

import re
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID, uuid4

from fastapi import Query, Response
from pydantic import (
    BaseModel,
    Field,
    SecretStr,
    StrictBool,
    StrictInt,
    ValidationInfo,
    field_validator,
)

from actors.commands.methods import accounts, cards, core_accounts, lifecycle
from actors.commands.methods.accounts import NewAccount
from actors.commands.user_transaction import UserTransaction
from actors.rules.refusals import Conflict, Invalid, Missing
from actors.rules.schedules import intake
from daemon import fields
from daemon.api.calls import Call, KeyedCall, RetryUnpaid, SubmittedBy, TheCall
from daemon.api.middleware import guarded_router, reply
from daemon.api.pagination import DEFAULT_LIMIT, Cursor, Limit, Page, cut_page
from daemon.api.services import Moment
from daemon.api.views.methods import MethodOut, view
from daemon.fields import Date, Instant, MetadataIn, Name, Strict
from gateway.bank import AccountType, BankAccount, HolderType
from gateway.cards import TOKEN_PATTERN, CardNumber
from gateway.core.contract import ACCOUNT_PATTERN
from storage.model.methods import Mandate, MethodType
from storage.postgres.database import Connection
from storage.tables.users import methods, sanctions, users
from timers.calendars import ONE_DAY

router = guarded_router("/v1/payment-methods", "payment methods")

_OF_A_CARD = ("setup_id", "token", "number", "exp_month", "exp_year", "cvc")
_NEEDED_FOR_AN_ACCOUNT = ("routing_number", "account_number", "holder_name")
_OF_AN_ACCOUNT = (*_NEEDED_FOR_AN_ACCOUNT, "account_type", "holder_type", "verified", "mandate")
_FIELDS = {
    MethodType.CARD: _OF_A_CARD,
    MethodType.BANK_ACCOUNT: _OF_AN_ACCOUNT,
    MethodType.CORE_ACCOUNT: ("account_number", "holder_name", "verified"),
}


class MandateIn(Strict):
    """An account holder's authorization of debits."""

    how: Literal["online", "written", "phone"]
    given_at: Instant | None = None
    expires: Date | None = None
    max_amount_cents: StrictInt | None = Field(None, gt=0, le=10**13)

    def as_of(self, now: datetime) -> Mandate:
        if self.given_at and self.given_at > now:
            raise Invalid("mandate.given_at", "This is in the future. Give when it was agreed.")
        if self.expires and self.expires < now.date() - ONE_DAY:
            raise Invalid("mandate.expires", "This has passed. Ask the holder for a new mandate.")
        return Mandate(self.given_at or now, self.how, self.expires, self.max_amount_cents)


class MethodEditIn(Strict):
    """Changes to a method. Fields that are left out keep their values, and null clears one."""

    name: Name | None = None
    metadata: MetadataIn = Field(default_factory=dict)

    @field_validator("name")
    @classmethod
    def _is_no_number(cls, name: str | None) -> str | None:
        if re.search(r"(\d[ -]?){12}", name or ""):
            raise ValueError("This looks like a card number, which is never kept. Give a name.")
        return name


class MethodIn(MethodEditIn):
    """A card, by its setup, token or details, a bank account, or an account in the core."""

    type: MethodType
    setup_id: str | None = Field(None, description="Of a setup that the browser has confirmed.")
    token: str | None = None
    number: SecretStr | None = None
    exp_month: StrictInt | None = Field(None, ge=1, le=12)
    exp_year: StrictInt | None = Field(None, ge=2000, le=2099)
    cvc: SecretStr | None = None
    routing_number: fields.RoutingNumber | None = None
    account_number: str | None = Field(None, repr=False, max_length=100)
    account_type: AccountType | None = None
    holder_name: Name | None = None
    holder_type: HolderType | None = None
    verified: StrictBool | None = Field(None, description="The service vouches for its owner.")
    mandate: MandateIn | None = None

    @field_validator("account_number")
    @classmethod
    def _is_as_its_type_has_them(cls, number: str | None, info: ValidationInfo) -> str | None:
        if number is None:
            return None
        if info.data.get("type") is not MethodType.CORE_ACCOUNT:
            return fields.check_account_number(number)
        if not re.fullmatch(ACCOUNT_PATTERN, number.strip()):
            raise ValueError("Give up to 64 letters, digits, spaces or any of . / : _ -")
        return number.strip()

    def check(self) -> None:
        """Refuse fields of the other types of method."""
        for name in (*_OF_A_CARD, *_OF_AN_ACCOUNT):
            if getattr(self, name) is not None and name not in _FIELDS[self.type]:
                raise Invalid(name, f"This is not for a {self.type.replace('_', ' ')}. Remove it.")

    def check_setup(self, setup_id: str) -> None:
        if any(getattr(self, name) is not None for name in _OF_A_CARD[1:]):
            raise Invalid("setup_id", "Give this alone, with no token and no details of the card.")
        if not re.fullmatch(TOKEN_PATTERN, setup_id) or "_secret_" in setup_id:
            raise Invalid("setup_id", "Give the `id` from POST /v1/payment-methods/setups.")

    def as_card(self) -> CardNumber | str:
        if self.token is not None:
            if self.number or self.exp_month or self.exp_year or self.cvc:
                raise Invalid("token", "Give a token or the card's details, not both.")
            if not re.fullmatch(TOKEN_PATTERN, self.token):
                raise Invalid("token", "Give the provider's token, like pm_123.")
            return self.token
        if not (self.number and self.exp_month and self.exp_year):
            missing = next(n for n in ("number", "exp_month", "exp_year") if not getattr(self, n))
            raise Invalid(
                missing, "Give a setup_id or a token, or else number, exp_month and exp_year."
            )
        number = re.sub("[ -]", "", self.number.get_secret_value())
        if not re.fullmatch("[0-9]{12,19}", number):
            raise Invalid("number", "A card number has 12 to 19 digits. Check it.")
        cvc = self.cvc.get_secret_value() if self.cvc else None
        if cvc is not None and not re.fullmatch("[0-9]{3,4}", cvc):
            raise Invalid("cvc", "A security code has 3 or 4 digits. Check it.")
        return CardNumber(number, cvc, self.exp_month, self.exp_year)

    def as_account(self, by_service: bool, now: datetime) -> NewAccount:
        if not (self.routing_number and self.account_number and self.holder_name):
            missing = next(name for name in _NEEDED_FOR_AN_ACCOUNT if not getattr(self, name))
            raise Invalid(missing, "A bank account needs this.")
        kinds = (self.account_type or "checking", self.holder_type or "individual")
        numbers = BankAccount(self.routing_number, self.account_number, *kinds)
        # A user who adds their own account is agreeing to its debits, online and now.
        stated = self.mandate or (None if by_service else MandateIn(how="online"))
        mandate = stated.as_of(now) if stated else None
        described = (self.holder_name, bool(self.verified), mandate, self.name)
        return NewAccount(numbers, *described, metadata=self.metadata)


class VerifyIn(Strict):
    """The options with which the service vouches for a bank account."""

    mandate: MandateIn | None = Field(None, description="In place of the one on record.")
    prenote: StrictBool = Field(False, description="Send one first, and have debits wait for it.")


class SetupOut(BaseModel):
    """The saving of a card that a payer's browser is to confirm with the card provider."""

    id: str = Field(description="Give this as `setup_id`, once the browser has confirmed it.")
    client_secret: str = Field(description="For the provider's script in the browser.")


class CorrectionOut(BaseModel):
    """What a notification of change has corrected. A field that it left as it was is null."""

    code: str | None
    routing_number: str | None = None
    account_number: str | None = None
    account_type: str | None = None


@router.post("", operation_id="addPaymentMethod", response_model=MethodOut, status_code=201)
async def add_payment_method(call: KeyedCall, body: MethodIn) -> Response:
    """Save a card, a bank account or, for the service alone, an account in the core."""
    body.check()
    call.check_metadata(body)
    if body.verified:
        call.need_service("verified")
    async with call.services.store.database.connection() as conn:
        if replayed := await call.replay(conn):
            return replayed
    add = {MethodType.CARD: _add_card, MethodType.CORE_ACCOUNT: _add_core_account}
    return await add.get(body.type, _add_account)(call, body)


async def _add_card(call: Call, body: MethodIn) -> Response:
    database, provider = call.services.store.database, call.services.providers.for_cards()
    if body.setup_id is None:
        given = body.as_card()
    else:
        body.check_setup(body.setup_id)
        given = await cards.token_of_setup(database, provider, call.user_id, body.setup_id)
    vouched = call.caller.is_service
    card = await cards.attach(database, provider, call.actor, call.user_id, given, vouched=vouched)

    async def change(user_tx: UserTransaction) -> MethodOut:
        method = await cards.save(user_tx, provider.name, card, body.name, body.metadata)
        return view(user_tx.vault, method)

    return await call.write(change, 201)


async def _add_account(call: Call, body: MethodIn) -> Response:
    async with call.services.store.database.transaction(call.actor) as tx:
        intake.check_user(await users.get(tx, call.user_id))
    account, method_id = body.as_account(call.caller.is_service, tx.now), uuid4()
    bank = call.services.providers.for_accounts()
    token = await accounts.tokenise(bank, account.numbers, method_id)

    async def change(user_tx: UserTransaction) -> MethodOut:
        method = accounts.as_method(
            bank, user_tx.vault, user_tx.user.id, method_id, account, token, tx.now
        )
        await accounts.add(user_tx, method)
        return view(user_tx.vault, method)

    return await call.write(change, 201)


async def _add_core_account(call: Call, body: MethodIn) -> Response:
    call.need_service("type")
    if body.account_number is None:
        raise Invalid("account_number", "A core account needs this.")
    providers, holder = (
        call.services.providers,
        methods.Holder(body.holder_name or "", "", body.account_number),
    )
    await core_accounts.check_exists(providers, body.account_number)

    async def change(user_tx: UserTransaction) -> MethodOut:
        method = await core_accounts.add(
            user_tx,
            providers.for_core().name,
            holder,
            name=body.name,
            verified=bool(body.verified),
            metadata=body.metadata,
        )
        return view(user_tx.vault, method)

    return await call.write(change, 201)


@router.post("/setups", operation_id="beginCardSetup", response_model=SetupOut, status_code=201)
async def begin_card_setup(call: KeyedCall) -> Response:
    """Begin saving a card in the payer's browser, so that its number never reaches Duly."""
    database, provider = call.services.store.database, call.services.providers.for_cards()
    async with database.connection() as conn:
        if replayed := await call.replay(conn):
            return replayed
    setup = await cards.begin_setup(database, provider, call.actor, call.user_id)

    async def change(_: UserTransaction) -> SetupOut:
        return SetupOut(id=setup.ref, client_secret=setup.client_secret)

    return await call.write(change, 201)


@router.post("/{id}/unblock", operation_id="unblockCard", response_model=MethodOut)
async def unblock_card(call: KeyedCall, id: UUID) -> Response:
    """Let a card be charged again after a dispute has blocked it."""
    call.need_service("id")

    async def change(user_tx: UserTransaction) -> MethodOut:
        return view(user_tx.vault, await cards.unblock(user_tx, id))

    return await call.write(change)


@router.post("/{id}/verify", operation_id="verifyPaymentMethod", response_model=MethodOut)
async def verify_payment_method(
    call: KeyedCall, id: UUID, body: VerifyIn | None = None
) -> Response:
    """Vouch for a bank account's owner, so that it can be debited. Only the service may."""
    call.need_service("verified")
    store, body = call.services.store, body or VerifyIn()
    async with store.database.connection() as conn:
        method = await lifecycle.find(conn, call.user_id, id)
    if method.type is MethodType.CORE_ACCOUNT:
        return await _verify_core_account(call, id, body)
    async with store.database.transaction(call.actor) as tx:
        mandate = body.mandate.as_of(tx.now) if body.mandate else None
        await accounts.check_can_be_vouched_for(tx, method, mandate)
        reference_data = await store.reference_cache.of(tx)
        listed = await sanctions.uncleared(tx, reference_data.holder_matches(store.vault, method))
    if body.prenote and listed:
        raise Conflict(
            "prenote", "This account needs an operator's review. Vouch for it with no prenote."
        )
    if body.prenote:
        method = await accounts.with_prenote(
            call.services.providers.for_accounts(),
            store.vault,
            reference_data.timetable,
            method,
            tx.now,
        )

    async def change(user_tx: UserTransaction) -> MethodOut:
        return view(user_tx.vault, await accounts.vouch(user_tx, method, mandate))

    return await call.write(change)


async def _verify_core_account(call: Call, id: UUID, body: VerifyIn) -> Response:
    if body.mandate or body.prenote:
        raise Invalid("mandate" if body.mandate else "prenote", "This is not for a core account.")

    async def change(user_tx: UserTransaction) -> MethodOut:
        return view(user_tx.vault, await core_accounts.vouch(user_tx, id))

    return await call.write(change)


@router.get("", operation_id="listPaymentMethods", response_model=Page[MethodOut])
async def list_payment_methods(
    call: TheCall, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    """List the user's methods that are not deleted."""

    async def query(conn: Connection, _: Moment) -> Page[MethodOut]:
        found, next_cursor = cut_page(
            await methods.page(conn, call.user_id, cursor, limit + 1), limit
        )
        data = [view(call.services.store.vault, method) for method in found]
        return Page(data=data, next_cursor=next_cursor)

    return await call.read(query)


@router.get("/{id}", operation_id="getPaymentMethod", response_model=MethodOut)
async def get_payment_method(call: TheCall, id: UUID) -> Response:
    """Read a method, even one that has been deleted."""

    async def query(conn: Connection, _: Moment) -> MethodOut:
        return view(call.services.store.vault, await lifecycle.find(conn, call.user_id, id))

    return await call.read(query)


@router.patch("/{id}", operation_id="updatePaymentMethod", response_model=MethodOut)
async def update_payment_method(call: TheCall, id: UUID, body: MethodEditIn) -> Response:
    """Change a method's name or metadata. For other numbers, add a method and replace this one."""
    call.check_metadata(body)

    async def change(user_tx: UserTransaction) -> MethodOut:
        intake.check_not_erased(user_tx.user)
        method = await lifecycle.lock(user_tx, id)
        if "name" in body.model_fields_set and body.name != methods.open_name(
            user_tx.vault, method
        ):
            method = replace(method, sealed_name=methods.seal_name(user_tx.vault, id, body.name))
        if "metadata" in body.model_fields_set:
            method = replace(method, metadata=body.metadata)
        await methods.save(user_tx.tx, method)
        return view(user_tx.vault, method)

    return await call.write(change)


@router.get("/{id}/correction", operation_id="getCorrection", response_model=CorrectionOut)
async def get_correction(call: TheCall, id: UUID) -> Response:
    """Read the numbers that the bank has corrected an account to, for the originator's records."""
    call.need_service("id")
    vault = call.services.store.vault
    async with call.services.store.database.connection() as conn:
        method = await lifecycle.find(conn, call.user_id, id)
    if method.correction and method.correction.corrected and method.sealed_holder:
        bank = call.services.providers.for_accounts()
        if numbers := await accounts.numbers_of(bank, vault, method):
            values = {name: getattr(numbers, name) for name in method.correction.corrected}
            response = reply(CorrectionOut(code=method.correction.code, **values))
            response.headers["Cache-Control"] = "no-store"
            return response
    raise Missing("id", "The bank has sent no corrected details for this method.")


@router.delete("/{id}", operation_id="deletePaymentMethod", response_model=MethodOut)
async def delete_payment_method(
    call: TheCall,
    id: UUID,
    replacement_id: Annotated[UUID | None, Query(description="Takes over all its uses.")] = None,
    retry: RetryUnpaid = True,
    submitted_by: SubmittedBy = None,
) -> Response:
    """Delete a method. One that is in use needs a replacement, which takes over its payments."""

    async def change(user_tx: UserTransaction) -> MethodOut:
        if await lifecycle.receives_credit(user_tx, id):
            call.need_service("id")
        return view(
            user_tx.vault, await lifecycle.delete(user_tx, id, replacement_id, retry_unpaid=retry)
        )

    async with call.services.store.database.connection() as conn:
        is_long = replacement_id and await lifecycle.has_many_uses(conn, call.user_id, id)
    async with call.services.long_replacements if is_long else nullcontext():
        return await call.acting_for(submitted_by).write(change)
