"""Saving, renewing, blocking and detaching cards.

The provider is called between transactions, never inside one.
"""

from calendar import monthrange
from dataclasses import replace
from datetime import date, datetime
from uuid import UUID, uuid4

import structlog

from actors.commands.methods import lifecycle
from actors.commands.user_transaction import UserTransaction
from actors.rules import validation
from actors.rules.refusals import Conflict, Invalid, Missing
from actors.rules.schedules import intake
from gateway.cards import NUMBERS_REFUSED, Card, CardNumber, CardProvider, Setup
from gateway.errors import Refused
from storage.errors import Duplicate
from storage.model.methods import MethodStatus, MethodType, PaymentMethod
from storage.model.reasons import BankReason
from storage.model.users import Metadata, User
from storage.postgres.database import Database
from storage.tables.users import methods, users
from timers.local import local_date

log = structlog.get_logger()

_FIELDS_BY_CODE = {
    "invalid_expiry_month": "exp_month",
    "invalid_expiry_year": "exp_year",
    "expired_card": "exp_year",
    "invalid_cvc": "cvc",
    "incorrect_cvc": "cvc",
}
_DETACHED_AT_ONCE = 100
# A block for any other reason is the issuer's word that the card is dead.
_CAN_BE_UNBLOCKED = (
    BankReason.DISPUTED,
    BankReason.AUTHENTICATION_REQUIRED,
    BankReason.CARD_EXPIRED,
)

WHY_NO_NUMBERS = (
    "The card provider refuses raw card numbers, unless it has enabled them for your account. "
    "Save cards in the payer's browser, beginning with POST /v1/payment-methods/setups."
)


def last_day(year: int, month: int) -> date:
    return date(year, month, monthrange(year, month)[1])


async def begin_setup(
    database: Database, provider: CardProvider, actor: str, user_id: str
) -> Setup:
    """Begin saving a card in its payer's browser, for a customer of this user."""
    async with database.connection() as conn:
        intake.check_user(user := await users.get(conn, user_id))
    try:
        customer = user.card_customer or await _new_customer(database, provider, actor, user)
        return await provider.begin_setup(customer)
    except Refused as refusal:
        raise Conflict(None, f"The card provider refused to begin ({refusal.code}).") from None


async def token_of_setup(database: Database, provider: CardProvider, user_id: str, ref: str) -> str:
    """Return the token of the card that a browser has saved for this user."""
    async with database.connection() as conn:
        user = await users.get(conn, user_id)
    try:
        setup = await provider.read_setup(ref)
    except Refused as refusal:
        log.warning("the provider refused to read a setup", code=refusal.code)
        setup = None
    if setup is None or setup.customer is None or setup.customer != user.card_customer:
        raise Missing(
            "setup_id",
            "This user has no such setup. Use the id from POST /v1/payment-methods/setups.",
        )
    if setup.token is None:
        raise Conflict(
            "setup_id",
            "The payer's browser has not finished this setup, or the card failed in it. Confirm it "
            "there with its `client_secret`, and then send this again.",
        )
    return setup.token


async def attach(
    database: Database,
    provider: CardProvider,
    actor: str,
    user_id: str,
    given: CardNumber | str,
    *,
    vouched: bool,
) -> Card:
    """Return the provider's card for a number or a token, attached to a customer of this user.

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
        if refusal.code == NUMBERS_REFUSED:
            raise Invalid("number", WHY_NO_NUMBERS) from None
        raise Invalid(
            _FIELDS_BY_CODE.get(refusal.code, field),
            f"The card provider refused this card ({refusal.code}). Check it, or use another.",
        ) from None
    if not vouched and card.customer != user.card_customer:
        async with database.connection() as conn:
            if not await methods.has_customer(conn, user_id, card.customer):
                raise _someone_elses()
    return card


async def save(
    user_tx: UserTransaction, provider: str, card: Card, name: str | None, metadata: Metadata
) -> PaymentMethod:
    """Store a card as a method. For a token that the user already has, return its method."""
    tx, user = user_tx.tx, user_tx.user
    intake.check_not_erased(user)
    if existing := (await methods.by_token(tx, [card.token])).get(card.token):
        if existing.user_id != user.id:
            raise _someone_elses()
        return existing
    method_id = uuid4()
    method = PaymentMethod(
        user_id=user.id,
        id=method_id,
        type=MethodType.CARD,
        provider=provider,
        customer=card.customer,
        token=card.token,
        last4=card.last4,
        expires=last_day(card.exp_year, card.exp_month),
        created_at=tx.now,
        brand=card.brand,
        funding=card.funding,
        sealed_name=methods.seal_name(user_tx.vault, method_id, name),
        metadata=metadata,
    )
    if any(_is_disputed(other) for other in await methods.cards_like(tx, method)):
        method = replace(method, status=MethodStatus.BLOCKED, blocked_reason=BankReason.DISPUTED)
    try:
        await methods.add(tx, [method])
    except Duplicate:
        raise _someone_elses() from None
    return method


async def renew(user_tx: UserTransaction, method_id: UUID, card: Card) -> None:
    """Give a method the number and the expiry with which its issuer has replaced the card."""
    method = await lifecycle.lock(user_tx, method_id)
    expires = last_day(card.exp_year, card.exp_month)
    method = replace(method, last4=card.last4, expires=expires, brand=card.brand)
    is_good_again = method.blocked_reason is BankReason.CARD_EXPIRED
    await methods.save(user_tx.tx, _unblocked(method) if is_good_again else method)


async def block_for_dispute(user_tx: UserTransaction, method_id: UUID) -> None:
    """Block a card whose holder denies that it was to be charged, under each of its tokens."""
    for card in await methods.cards_like(user_tx.tx, await lifecycle.lock(user_tx, method_id)):
        if card.blocked_reason is None:  # a deleted one remembers it, in case it is added again
            status = MethodStatus.BLOCKED if card.status is MethodStatus.ACTIVE else card.status
            blocked = replace(card, status=status, blocked_reason=BankReason.DISPUTED)
            await methods.save(user_tx.tx, blocked)


async def unblock(user_tx: UserTransaction, method_id: UUID) -> PaymentMethod:
    """Let a card be charged again, on the service's word. What was parked meanwhile stays so."""
    method = await lifecycle.lock(user_tx, method_id)
    if method.type is not MethodType.CARD:
        raise Invalid(
            "id", "This is a bank account. Verify it with a new mandate, or add it again."
        )
    if method.blocked_reason not in (None, *_CAN_BE_UNBLOCKED):
        raise Conflict("id", "Its bank has refused this card for good. Ask the payer for another.")
    for card in await methods.cards_like(user_tx.tx, method):
        if card.id == method.id or _is_disputed(card):
            await methods.save(user_tx.tx, _unblocked(card))
    return _unblocked(method)


async def detach_deleted(database: Database, provider: CardProvider, actor: str) -> None:
    """Detach each deleted card that Duly saved, once it has no attempt open."""
    while True:
        async with database.connection() as conn:
            deleted = await methods.to_detach(conn, _DETACHED_AT_ONCE)
        if not deleted:
            return
        for card in deleted:
            async with database.transaction(actor) as tx:
                is_added_again = await methods.by_token(tx, [card.token])
            if not is_added_again:
                await provider.detach(card.token)
            async with database.transaction(actor) as tx:
                current = await methods.get(tx, card.user_id, card.id, lock=True) or card
                await methods.save(tx, replace(current, to_detach=False))


def _is_disputed(card: PaymentMethod) -> bool:
    return card.blocked_reason is BankReason.DISPUTED


def _unblocked(card: PaymentMethod) -> PaymentMethod:
    status = MethodStatus.ACTIVE if card.status is MethodStatus.BLOCKED else card.status
    return replace(card, status=status, blocked_reason=None)


async def _look_up(
    provider: CardProvider, given: CardNumber | str, user: User, now: datetime
) -> Card:
    today = local_date(now, user.time_zone)
    if isinstance(given, CardNumber):
        validation.check_expiry(last_day(given.exp_year, given.exp_month), today, "exp_year")
        return await provider.tokenise(given)
    card = await provider.find_card(given)
    validation.check_expiry(last_day(card.exp_year, card.exp_month), today, "token")
    return card


async def _new_customer(database: Database, provider: CardProvider, actor: str, user: User) -> str:
    """Create the user's customer at the provider, and return its id.

    It is committed before any card is attached to it, so that a repeat knows the card as its own.
    """
    customer = await provider.create_customer(user.id)
    async with database.transaction(actor) as tx:
        user = await users.lock(tx, user.id)
        await users.save(tx, [replace(user, card_customer=user.card_customer or customer)])
    return user.card_customer or customer


def _someone_elses() -> Invalid:
    return Invalid("token", "This token belongs to someone else. Tokenise the card again.")
