"""/v1/payment-methods"""

import re
from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel, Field, SecretStr, StrictInt

from actors.instructions import cards
from actors.rules.refusals import Invalid
from daemon.api.calls import TheCall, ThePost
from daemon.api.gate import guarded_router
from daemon.api.pages import DEFAULT_LIMIT, Cursor, Limit, Page, cut
from daemon.fields import Name, Strict
from gateway.cards import TOKEN_PATTERN, CardNumber
from storage import methods
from storage.database import Session, Transaction
from storage.records import MethodStatus, PaymentMethod, User
from storage.vault import Vault

router = guarded_router("/v1/payment-methods", "payment methods")


class MethodIn(Strict):
    """A provider's token, or a card's details, which pass through to the provider."""

    type: Literal["card"]
    name: Name | None = None
    token: str | None = None
    number: SecretStr | None = None
    exp_month: StrictInt | None = Field(None, ge=1, le=12)
    exp_year: StrictInt | None = Field(None, ge=2000, le=2099)
    cvc: SecretStr | None = None

    def given(self) -> CardNumber | str:
        if re.search(r"(\d[ -]?){12}", self.name or ""):
            raise Invalid(
                "name", "This looks like a card number, which is never kept. Give a name."
            )
        if self.token is not None:
            if self.number or self.exp_month or self.exp_year or self.cvc:
                raise Invalid("token", "Give a token or the card's details, not both.")
            if not re.fullmatch(TOKEN_PATTERN, self.token):
                raise Invalid("token", "Give the provider's token, like pm_123.")
            return self.token
        if not (self.number and self.exp_month and self.exp_year):
            missing = next(n for n in ("number", "exp_month", "exp_year") if not getattr(self, n))
            raise Invalid(missing, "Give a token, or else number, exp_month and exp_year.")
        number = re.sub("[ -]", "", self.number.get_secret_value())
        if not re.fullmatch("[0-9]{12,19}", number):
            raise Invalid("number", "A card number has 12 to 19 digits. Check it.")
        cvc = self.cvc.get_secret_value() if self.cvc else None
        if cvc is not None and not re.fullmatch("[0-9]{3,4}", cvc):
            raise Invalid("cvc", "A security code has 3 or 4 digits. Check it.")
        return CardNumber(number, cvc, self.exp_month, self.exp_year)


class MethodOut(BaseModel):
    id: UUID
    type: str
    name: str | None
    last4: str
    exp_month: int
    exp_year: int
    brand: str | None
    funding: str | None = Field(description="credit, debit or prepaid; null if imported.")
    status: MethodStatus
    created_at: datetime


def _view(vault: Vault, method: PaymentMethod) -> MethodOut:
    return MethodOut(
        id=method.id,
        type=method.type,
        name=methods.open_name(vault, method),
        last4=method.last4,
        exp_month=method.expires.month,
        exp_year=method.expires.year,
        brand=method.brand,
        funding=method.funding,
        status=method.status,
        created_at=method.created_at,
    )


@router.post("", operation_id="addPaymentMethod", response_model=MethodOut, status_code=201)
async def add_payment_method(call: ThePost, body: MethodIn) -> Response:
    store, given = call.services.store, body.given()
    async with store.database.session() as session:
        if replayed := await call.replay(session):
            return replayed
    card = await cards.attach(
        store.database,
        call.services.cards,
        call.actor,
        call.user_id,
        given,
        vouched=call.caller.is_service,
    )

    async def change(tx: Transaction, user: User) -> MethodOut:
        return _view(store.vault, await cards.save(tx, store.vault, user, card, body.name))

    return await call.write(change, 201)


@router.get("", operation_id="listPaymentMethods", response_model=Page[MethodOut])
async def list_payment_methods(
    call: TheCall, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    async def look(session: Session) -> Page[MethodOut]:
        found, next_cursor = cut(
            await methods.page(session, call.user_id, cursor, limit + 1), limit
        )
        data = [_view(call.services.store.vault, method) for method in found]
        return Page(data=data, next_cursor=next_cursor)

    return await call.read(look)


@router.delete("/{id}", operation_id="deletePaymentMethod", response_model=MethodOut)
async def delete_payment_method(
    call: TheCall,
    id: UUID,
    replacement_id: Annotated[UUID | None, Query(description="Takes over all its uses.")] = None,
) -> Response:
    async def change(tx: Transaction, user: User) -> MethodOut:
        return _view(call.services.store.vault, await cards.delete(tx, user, id, replacement_id))

    return await call.write(change)
