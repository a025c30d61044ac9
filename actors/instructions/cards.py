"""Saving and deleting cards. The provider is called between transactions, never inside one."""

from calendar import monthrange
from dataclasses import replace
from datetime import date, datetime
from uuid import UUID, uuid4

from actors.instructions import payments, schedules
from actors.rules import intake
from actors.rules.refusals import Conflict, Invalid, Missing
from gateway.cards import Card, CardNumber, CardProvider
from gateway.errors import Refused
from storage import methods, users
from storage import payments as stored_payments
from storage import schedules as stored_schedules
from storage.database import Database, Duplicate, Transaction
from storage.records import MethodStatus, PaymentMethod, User
from storage.vault import Vault
from timers.local import local_date

_PAGE = 100
_NAMED_IN_REFUSAL = 10
_FIELDS_BY_CODE = {
    "invalid_expiry_month": "exp_month",
    "invalid_expiry_year": "exp_year",
    "expired_card": "exp_year",
    "invalid_cvc": "cvc",
    "incorrect_cvc": "cvc",
}


def last_day(year: int, month: int) -> date:
    return date(year, month, monthrange(year, month)[1])


async def attach(
    database: Database,
    provider: CardProvider,
    actor: str,
    user_id: str,
    given: CardNumber | str,
    *,
    vouched: bool,
) -> Card:
    """The provider's card for a number or a token, attached to a customer of this user.

    A token that is on another customer is taken only if the service has `vouched` for it.
    """
    async with database.transaction(actor) as tx:
        user = await users.get(tx, user_id)
    intake.check_user(user)
    field = "token" if isinstance(given, str) else "number"
    try:
        card = await _look_up(provider, given, user, tx.now)
        if card.customer is None:
            customer = user.card_customer or await _new_customer(database, provider, actor, user)
            await provider.attach(card.token, customer)
            return replace(card, customer=customer)
    except Refused as refusal:
        raise Invalid(
            _FIELDS_BY_CODE.get(refusal.code, field),
            f"The card provider refused this card ({refusal.code}). Check it, or use another.",
        ) from None
    if not vouched and card.customer != user.card_customer:
        async with database.session() as session:
            if not await methods.has_customer(session, user_id, card.customer):
                raise _someone_elses()
    return card


async def save(
    tx: Transaction, vault: Vault, user: User, card: Card, name: str | None
) -> PaymentMethod:
    """Saving a token that the user already has gives back the method that holds it."""
    assert card.customer is not None
    if existing := (await methods.by_token(tx, [card.token])).get(card.token):
        if existing.user_id != user.id:
            raise _someone_elses()
        return existing
    method_id = uuid4()
    method = PaymentMethod(
        user_id=user.id,
        id=method_id,
        customer=card.customer,
        token=card.token,
        last4=card.last4,
        expires=last_day(card.exp_year, card.exp_month),
        created_at=tx.now,
        brand=card.brand,
        funding=card.funding,
        sealed_name=methods.seal_name(vault, method_id, name),
    )
    try:
        await methods.add(tx, [method])
    except Duplicate:
        raise _someone_elses() from None
    return method


async def delete(
    tx: Transaction, user: User, method_id: UUID, replacement_id: UUID | None
) -> PaymentMethod:
    method = await methods.get(tx, user.id, method_id, lock=True)
    if method is None:
        raise Missing("id", "This user has no such method. Use an id from GET /v1/payment-methods.")
    if replacement_id is None:
        await _check_unused(tx, method)
    else:
        await _replace(tx, user, method, replacement_id)
    await methods.delete(tx, method)
    return replace(method, status=MethodStatus.DELETED)


async def _look_up(
    provider: CardProvider, given: CardNumber | str, user: User, now: datetime
) -> Card:
    today = local_date(now, user.time_zone)
    if isinstance(given, CardNumber):
        intake.check_expiry(last_day(given.exp_year, given.exp_month), today, "exp_year")
        return await provider.tokenise(given)
    card = await provider.find_card(given)
    intake.check_expiry(last_day(card.exp_year, card.exp_month), today, "token")
    return card


async def _new_customer(database: Database, provider: CardProvider, actor: str, user: User) -> str:
    """Committed before any card is attached to it, so that a repeat knows the card as its own."""
    customer = await provider.create_customer(user.id)
    async with database.transaction(actor) as tx:
        user = await users.lock(tx, user.id)
        await users.save(tx, [replace(user, card_customer=user.card_customer or customer)])
    return user.card_customer or customer


async def _check_unused(tx: Transaction, method: PaymentMethod) -> None:
    using = await stored_schedules.page(
        tx,
        method.user_id,
        only_open=True,
        method_id=method.id,
        limit=_NAMED_IN_REFUSAL,
    )
    names = [f'schedule "{schedule.name}" ({schedule.id})' for schedule in using] or [
        f"payment {payment.id}"
        for payment in await stored_payments.waiting_on_method(
            tx, method.user_id, method.id, _NAMED_IN_REFUSAL
        )
    ]
    if names:
        raise Conflict(
            "replacement_id",
            f"This card is used by {', '.join(names)}. Give ?replacement_id= with another "
            "method's id, or close or cancel them first.",
        )


async def _replace(tx: Transaction, user: User, old: PaymentMethod, new_id: UUID) -> None:
    if new_id == old.id:
        raise Invalid("replacement_id", "A card cannot replace itself. Give another method's id.")
    today = local_date(tx.now, user.time_zone)
    intake.check_method(await methods.get(tx, user.id, new_id), today, "replacement_id")
    while using := await stored_schedules.page(
        tx, user.id, only_open=True, method_id=old.id, limit=_PAGE
    ):
        for schedule in using:
            await schedules.edit(tx, user, schedule.id, {"payment_method_id": new_id})
    while waiting := await stored_payments.waiting_on_method(tx, user.id, old.id, _PAGE):
        for payment in waiting:
            await payments.amend(tx, user, payment.id, payments.Amendment(payment_method_id=new_id))


def _someone_elses() -> Invalid:
    return Invalid("token", "This token belongs to someone else. Tokenise the card again.")
