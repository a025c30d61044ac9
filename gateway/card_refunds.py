"""What Duly needs of a card provider for money that goes back: refunds and disputes."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from enum import Enum, StrEnum, auto
from typing import Protocol
from uuid import UUID

from gateway.cards import Card, CardCharges, CardProvider, ListedCharge
from gateway.events import Event, EventSource

NOTHING_LEFT = "nothing_left"  # the code of a refusal: the charge no longer has that much
KEYS_KEPT_FOR = timedelta(hours=24)
EVENTS_KEPT_FOR = timedelta(days=30)


@dataclass(frozen=True, slots=True)
class RefundRequest:
    """A refund's terms. The provider keeps the ids, so a restored database can find its refund."""

    user_id: str
    payment_id: UUID
    attempt: int
    original_payment_id: UUID
    charge_ref: str
    amount_cents: int


class RefundStatus(Enum):
    """Where a refund stands at the provider. One that has succeeded can still fail."""

    PENDING = auto()
    SUCCEEDED = auto()
    FAILED = auto()


@dataclass(frozen=True, slots=True)
class Refund:
    """A refund of one of this installation's charges."""

    ref: str
    status: RefundStatus
    amount_cents: int
    charge: ListedCharge
    # These are None if it was made outside Duly, as in the provider's dashboard.
    payment_id: UUID | None
    attempt: int | None
    card_is_gone: bool = False  # which is why it failed


@dataclass(frozen=True, slots=True)
class RefundPage:
    """One page of the provider's list of refunds."""

    refunds: list[Refund]  # of this installation's charges only
    newest: datetime  # by the provider's clock, of any installation


class DisputeStage(StrEnum):
    """How far a dispute has gone. An inquiry is a bank's question, and moves no money."""

    INQUIRY = "inquiry"
    CHARGEBACK = "chargeback"
    CLOSED = "closed"


@dataclass(frozen=True, slots=True)
class DisputeMovement:
    """Money that a dispute has taken from the operator or, if it is negative, given back."""

    ref: str
    taken_cents: int
    on: date


@dataclass(frozen=True, slots=True)
class Dispute:
    """A dispute of one of this installation's charges. `reason` and `status` are the provider's."""

    ref: str
    charge: ListedCharge
    amount_cents: int
    reason: str
    status: str
    stage: DisputeStage
    needs_response: bool
    denies_consent: bool  # the holder says that the card was not to be charged at all
    evidence_due_at: datetime | None
    opened_at: datetime
    movements: tuple[DisputeMovement, ...]

    @property
    def taken_cents(self) -> int:
        return sum(movement.taken_cents for movement in self.movements)


class CardRefunds(Protocol):
    """A card provider's refunds and disputes. Any call may raise `OutcomeUnknown`."""

    async def refund(self, request: RefundRequest) -> Refund:
        """Make a refund. A repeat makes no other for as long as the provider keeps its key."""

    async def find_refund(self, request: RefundRequest) -> Refund | None:
        """Look among the charge's refunds. None does not rule out a request still on its way."""

    async def look_for_refund(self, ref: str) -> Refund | None: ...

    def list_refunds(self, since: datetime) -> AsyncGenerator[RefundPage, None]:
        """Yield pages of refunds, newest first."""

    def list_disputes(self, since: datetime) -> AsyncGenerator[list[Dispute], None]:
        """Yield pages of the disputes that were opened since then."""

    async def subject_of(self, event: Event) -> Refund | Dispute | Card | None:
        """Fetch what an event is about. A card is one that its issuer has renewed."""


class CardApi(CardProvider, CardCharges, CardRefunds, EventSource, Protocol):
    """All that a card provider's processor needs of it."""

    async def check_account(self) -> None:
        """Raise `AccountTrouble` unless the key works and the account can take payments."""
