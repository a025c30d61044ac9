"""A notice: something that a user is to be told."""

from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from uuid import UUID

from storage.model.payments import Direction, PaymentKind
from storage.model.reasons import AnyReason
from timers.rails import Rail


class NoticeKind(StrEnum):
    """What a notice is about."""

    PAID = "paid"
    FAILED = "failed"
    RETURNED = "returned"
    ON_HOLD = "on_hold"
    NOT_PAID = "not_paid"
    AWAITING_FUNDS = "awaiting_funds"
    AWAITING_APPROVAL = "awaiting_approval"
    AWAITING_EXPOSURE = "awaiting_exposure"
    DATE_CHANGED = "date_changed"
    AMOUNT_CHANGED = "amount_changed"
    BILL_CORRECTED = "bill_corrected"
    BILL_MISSING = "bill_missing"
    REMINDER = "reminder"
    CARD_EXPIRING = "card_expiring"
    ACCOUNT_CORRECTED = "account_corrected"
    PAYROLL = "payroll"
    REFUNDED = "refunded"
    REFUND_FAILED = "refund_failed"
    REVERSING = "reversing"
    REVERSED = "reversed"
    NOT_REVERSED = "not_reversed"
    PART_RETURNED = "part_returned"
    DISPUTED = "disputed"
    DISPUTE_CLOSED = "dispute_closed"


@dataclass(frozen=True, slots=True)
class Example:
    """One of the payments in a summary."""

    merchant: str
    amount_cents: int
    reason: AnyReason | None = None
    last4: str | None = None
    reversal_reason: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class NoticeFacts:
    """All that a notice says, as it stood then. It holds nothing that must be encrypted."""

    merchant: str | None = None
    reference: str | None = None
    amount_cents: int | None = None
    value_date: date | None = None
    rail: Rail | None = None
    direction: Direction | None = None
    payroll: bool = False
    payment_method_id: UUID | None = None
    last4: str | None = None
    reason: AnyReason | None = None
    receipt_number: str | None = None
    # What happens next.
    release_at: datetime | None = None
    tried_again_at: datetime | None = None
    method_blocked: bool | None = None
    return_code: str | None = None
    # What has changed, or is about to.
    previous_value_date: date | None = None
    previous_amount_cents: int | None = None
    notice_ends: date | None = None  # a higher amount that was not agreed is debited from then
    max_amount_cents: int | None = None
    bill_due_date: date | None = None
    bill_cents: int | None = None
    shortfall_cents: int | None = None
    will_be_paid: bool | None = None
    expires: date | None = None
    # Only money that goes back has these.
    payment_kind: PaymentKind | None = None
    original_payment_id: UUID | None = None
    reversal_reason: str | None = None
    taken_cents: int | None = None  # by a dispute, or by a return of part of the amount
    dispute_id: str | None = None
    given_back_by: PaymentKind | None = None  # what had been asked for when a payment came back
    # Only a notification of change has these. The last two are personal, so they are never stored,
    # and are filled in from the method whenever the notice is read.
    noc_code: str | None = None
    corrected: tuple[str, ...] | None = None
    previous_last4: str | None = None
    account_type: str | None = None
    batch_id: UUID | None = None
    holder_name: str | None = None
    routing_number: str | None = None
    # Only a summary has these, though a batch that awaits approval has a count too.
    summary_of: NoticeKind | None = None
    count: int | None = None
    examples: tuple[Example, ...] | None = None


@dataclass(frozen=True, slots=True)
class Notice:
    """Something that a user is to be told, usually about a payment or a schedule."""

    user_id: str
    id: UUID
    payment_id: UUID | None
    schedule_id: UUID | None
    kind: NoticeKind
    facts: NoticeFacts
