"""What Duly needs of a card provider."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import Enum, StrEnum, auto
from typing import Protocol
from uuid import UUID

MIN_CENTS = 50
NUMBERS_REFUSED = "raw_card_numbers_not_enabled"
# Narrow enough that a card number cannot be stored by mistake as a token or a customer.
TOKEN_PATTERN = r"[a-z]{2,8}_[A-Za-z0-9_-]{1,200}"


@dataclass(frozen=True, slots=True)
class CardNumber:
    """A card's full details, which are passed to the provider and never stored."""

    number: str = field(repr=False)
    cvc: str | None = field(repr=False)
    exp_month: int
    exp_year: int


@dataclass(frozen=True, slots=True)
class Card:
    """A card as the provider knows it: a token, and what a person needs to recognise it."""

    token: str
    customer: str | None
    last4: str
    exp_month: int
    exp_year: int
    brand: str | None
    funding: str | None


@dataclass(frozen=True, slots=True)
class Setup:
    """The saving of a card in its payer's browser, which `client_secret` lets the browser do."""

    ref: str
    client_secret: str = field(repr=False)
    customer: str | None
    token: str | None  # once the browser has finished, with any authentication


@dataclass(frozen=True, slots=True)
class ChargeRequest:
    """A charge's terms.

    All go to the provider, so a restored database can be rebuilt from there.
    """

    user_id: str
    payment_id: UUID
    attempt: int
    schedule_id: UUID | None
    due_date: date
    value_date: date
    business_date: date
    customer: str
    token: str
    amount_cents: int
    merchant: str
    reference: str | None
    payer_is_present: bool = False  # and so can authenticate it


class DeclineReason(StrEnum):
    """A decline's cause, fit to show a payer.

    Fraud, and a lost or stolen card, are a plain `declined`.
    """

    DECLINED = "declined"
    INSUFFICIENT_FUNDS = "insufficient_funds"
    OVER_LIMIT = "over_limit"
    CARD_EXPIRED = "card_expired"
    INVALID_CARD = "invalid_card"
    CARD_DETAILS = "card_details"
    PAYMENT_STOPPED = "payment_stopped"
    AUTHENTICATION_REQUIRED = "authentication_required"
    # The provider gives these before any bank is asked.
    REFUSED = "refused"
    ACCOUNT_TROUBLE = "account_trouble"


@dataclass(frozen=True, slots=True)
class Decline:
    """Why a charge was declined, and what that says of the payment and of the card."""

    reason: DeclineReason
    retryable: bool = True  # this payment may be tried on this card again
    card_is_dead: bool = False  # no payment may be


class ChargeStatus(Enum):
    """Where a charge stands at the provider."""

    READY = auto()  # not confirmed, or the confirm is still on its way
    AWAITS_PAYER = auto()  # who is to authenticate it in their browser
    DECLINED = auto()  # and can be confirmed again, until it is cancelled
    CANCELLED = auto()
    PROCESSING = auto()
    SUCCEEDED = auto()


@dataclass(frozen=True, slots=True)
class Charge:
    """A charge's current state at the provider."""

    ref: str
    status: ChargeStatus
    decline: Decline | None = None
    client_secret: str | None = field(default=None, repr=False)  # while it awaits its payer


@dataclass(frozen=True, slots=True)
class ListedCharge:
    """A charge from the provider's list, with the request that made it."""

    ref: str
    status: ChargeStatus
    request: ChargeRequest
    tried: bool  # the card's bank was asked

    @property
    def is_open(self) -> bool:
        return self.status in (ChargeStatus.READY, ChargeStatus.AWAITS_PAYER, ChargeStatus.DECLINED)

    @property
    def moved_money(self) -> bool:
        return self.status in (ChargeStatus.PROCESSING, ChargeStatus.SUCCEEDED)


@dataclass(frozen=True, slots=True)
class ChargePage:
    """One page of the provider's list of charges."""

    charges: list[ListedCharge]  # those of this installation only
    newest: datetime  # by the provider's clock, of any installation


class CardProvider(Protocol):
    """A provider with which cards are saved. Any call may raise `OutcomeUnknown`."""

    name: str  # stored with each token that it makes

    async def tokenise(self, number: CardNumber) -> Card:
        """Save a card by its number. A provider that takes none refuses with `NUMBERS_REFUSED`."""

    async def begin_setup(self, customer: str) -> Setup: ...

    async def read_setup(self, ref: str) -> Setup: ...

    async def find_card(self, token: str) -> Card: ...

    async def create_customer(self, user_id: str) -> str: ...

    async def attach(self, token: str, customer: str) -> None: ...

    async def detach(self, token: str) -> None:
        """Take a card off its customer for good, unless that has been done."""


class CardCharges(Protocol):
    """A provider of card payments.

    Any call may raise `OutcomeUnknown`. A new `generation` picks a fresh idempotency key.
    """

    async def create_unconfirmed(self, request: ChargeRequest, generation: int) -> str:
        """Make a charge that moves no money until it is confirmed, and return its id."""

    async def confirm(self, ref: str, request: ChargeRequest, generation: int) -> Charge:
        """Confirm a charge. However often one `ref` is confirmed, money moves at most once."""

    async def cancel(self, ref: str, request: ChargeRequest, generation: int) -> Charge: ...

    async def withdraw(self, ref: str) -> Charge:
        """Cancel a charge that no attempt here owns."""

    async def read(self, ref: str) -> Charge: ...

    async def look_for(self, ref: str) -> Charge | None:
        """Read a charge, or return None if the provider says that it has no such charge."""

    def list_charges(
        self, since: datetime, customer: str | None = None
    ) -> AsyncGenerator[ChargePage, None]:
        """Yield pages of charges, newest first."""
