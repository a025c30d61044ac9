"""Stripe's cards and charges, to and from Duly's terms."""

import re
import unicodedata
from datetime import UTC, datetime
from typing import Generic, Literal, TypeVar
from uuid import UUID

from pydantic import BaseModel, Field, TypeAdapter

from gateway.cards import (
    Card,
    Charge,
    ChargeRequest,
    ChargeStatus,
    ListedCharge,
    Setup,
)
from gateway.stripe.errors import Error

T = TypeVar("T")

_IN_METADATA = (
    "user_id",
    "payment_id",
    "attempt",
    "schedule_id",
    "due_date",
    "value_date",
    "business_date",
    "merchant",
    "reference",
)
_DESCRIPTOR_LENGTH = 22
_REQUEST = TypeAdapter(ChargeRequest)


def intent_form(request: ChargeRequest, installation: UUID) -> dict[str, object]:
    form: dict[str, object] = {
        "amount": request.amount_cents,
        "currency": "usd",
        "customer": request.customer,
        "payment_method": request.token,
        "allowed_payment_method_types[0]": "card",
        "description": request.merchant,
        "statement_descriptor_suffix": descriptor(request.merchant),
        "metadata[duly_installation]": installation,
    }
    return form | {f"metadata[duly_{name}]": getattr(request, name) for name in _IN_METADATA}


def descriptor(merchant: str) -> str | None:
    """Fit a name to a card statement: plain Latin text with a letter, and no angle brackets.

    Backslashes, quotes and asterisks are dropped too. Return None if no letter is left.
    """
    plain = re.sub(r"[^ -~]|[<>\\'\"*]", "", unicodedata.normalize("NFKD", merchant))
    text = " ".join(plain.split())[:_DESCRIPTOR_LENGTH].strip()
    return text if re.search("[A-Za-z]", text) else None


class Created(BaseModel):
    """Any object of Stripe's, of which only the id is read."""

    id: str


class Listed(Created):
    """Any object in one of Stripe's lists."""

    created: int

    @property
    def created_at(self) -> datetime:
        return datetime.fromtimestamp(self.created, UTC)


class Page(BaseModel, Generic[T]):
    """One page of a list."""

    data: list[T]
    has_more: bool


class _CardDetails(BaseModel):
    last4: str
    exp_month: int
    exp_year: int
    brand: str | None = None
    funding: str | None = None


class Method(Created):
    """A PaymentMethod, which may not be a card."""

    customer: str | None = None
    card: _CardDetails | None = None

    def as_card(self) -> Card | None:
        return Card(self.id, self.customer, **self.card.model_dump()) if self.card else None


class SetupIntent(Created):
    """A SetupIntent, by which a payer's browser saves a card."""

    status: str
    client_secret: str = Field(repr=False)
    customer: str | None = None
    payment_method: str | None = None

    def as_setup(self) -> Setup:
        token = self.payment_method if self.status == "succeeded" else None
        return Setup(self.id, self.client_secret, self.customer, token)


class Intent(Created):
    """A PaymentIntent's status and last error."""

    status: Literal[
        "requires_payment_method",
        "requires_confirmation",
        "requires_action",
        "processing",
        "requires_capture",
        "succeeded",
        "canceled",
    ]
    last_payment_error: Error | None = None
    client_secret: str | None = Field(None, repr=False)

    def as_charge(self) -> Charge:
        decline = self.last_payment_error.decline() if self.last_payment_error else None
        match self.status:
            case "succeeded":
                return Charge(self.id, ChargeStatus.SUCCEEDED)
            case "processing" | "requires_capture":
                return Charge(self.id, ChargeStatus.PROCESSING)
            case "requires_confirmation":
                return Charge(self.id, ChargeStatus.READY)
            case "canceled":
                return Charge(self.id, ChargeStatus.CANCELLED, decline)
            case "requires_action":
                return Charge(self.id, ChargeStatus.AWAITS_PAYER, None, self.client_secret)
            case "requires_payment_method":
                return Charge(self.id, ChargeStatus.DECLINED, decline or Error().decline())


class ListedIntent(Intent, Listed):
    """A PaymentIntent from a list, with the metadata from which its request is rebuilt."""

    amount: int
    customer: str | None = None
    payment_method: str | None = None
    latest_charge: str | None = None
    metadata: dict[str, str] = {}

    def if_made_by(self, installation: UUID) -> ListedCharge | None:
        if self.metadata.get("duly_installation") != str(installation):
            return None
        request = _REQUEST.validate_python(
            {name: self.metadata.get(f"duly_{name}") for name in _IN_METADATA}
            | {"customer": self.customer or "", "token": self.payment_method or ""}
            | {"amount_cents": self.amount}
        )
        return ListedCharge(
            self.id, self.as_charge().status, request, self.latest_charge is not None
        )
