"""Each document's content. The API gives these as JSON, and `pdf` prints them."""

from dataclasses import dataclass
from datetime import date
from typing import Literal
from uuid import UUID

from timers.rails import Rail

Status = Literal["paid", "returned", "scheduled", "processing", "unpaid", "cancelled"]
LineKind = Literal["settlement", "return", "refund", "reversal", "dispute", "pending"]


@dataclass(frozen=True, slots=True)
class Issuer:
    """The business that issues a document."""

    name: str
    contact: str | None


@dataclass(frozen=True, slots=True, repr=False)
class Customer:
    """The user to whom a document is addressed."""

    id: str
    name: str | None
    address: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Item:
    """A line item of a receipt or an invoice."""

    description: str
    amount_cents: int


@dataclass(frozen=True, slots=True, kw_only=True)
class PaymentDocument:
    """The receipt or the invoice for one payment."""

    kind: Literal["receipt", "invoice"]
    invoice_number: str
    receipt_number: str | None
    status: Status
    issuer: Issuer
    customer: Customer
    payment_id: UUID
    merchant: str
    reference: str | None
    amount_cents: int
    currency: Literal["USD"] = "USD"
    rail: Rail
    direction: str
    last4: str | None
    due_date: date
    value_date: date
    business_date: date | None
    settlement_date: date | None
    return_date: date | None
    line_items: tuple[Item, ...]
    payment_kind: str = "payment"  # or `refund` or `reversal`
    original_payment_id: UUID | None = None
    original_receipt_number: str | None = None
    # What has since gone back of a payment that stays paid.
    refunded_cents: int = 0
    reversed_cents: int = 0
    disputed_cents: int = 0
    returned_cents: int = 0

    @property
    def file_name(self) -> str:
        number = self.receipt_number if self.kind == "receipt" else self.invoice_number
        return f"{self.kind}-{number}.pdf"


@dataclass(frozen=True, slots=True, kw_only=True)
class Line:
    """One line of a statement. Money that goes back has its original's direction."""

    date: date
    kind: LineKind
    receipt_number: str | None
    payment_id: UUID
    merchant: str
    reference: str | None
    rail: Rail
    direction: str
    last4: str | None
    amount_cents: int  # negative for money that goes back
    note: str | None  # why it came back, or where a pending one stands


@dataclass(frozen=True, slots=True)
class Totals:
    """A statement's totals for the whole month. Debits and credits are net of what went back."""

    debit_cents: int
    credit_cents: int
    returned_cents: int
    pending_cents: int
    refunded_cents: int
    reversed_cents: int
    disputed_cents: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Statement:
    """One user's statement for one month."""

    month: str
    first_date: date
    last_date: date
    prepared_on: date
    issuer: Issuer
    customer: Customer
    currency: Literal["USD"] = "USD"
    totals: Totals
    lines: list[Line]
    pending: list[Line]
    next_cursor: str | None
