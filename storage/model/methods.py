"""Payment methods, their mandates, and the blocks on bank accounts."""

from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from typing import Literal
from uuid import UUID

from storage.model.reasons import AnyReason, BankReason
from storage.model.users import Metadata

# `service` is one that the operator's backend holds, without saying how it was given.
MandateKind = Literal["online", "written", "phone", "service"]
CorrectedField = Literal["routing_number", "account_number", "account_type"]


class MethodType(StrEnum):
    """Whether a payment method is a card, an account at any bank, or one in the operator's core."""

    CARD = "card"
    BANK_ACCOUNT = "bank_account"
    CORE_ACCOUNT = "core_account"


class MethodStatus(StrEnum):
    """Whether a payment method can be used."""

    ACTIVE = "active"
    BLOCKED = "blocked"
    DELETED = "deleted"


@dataclass(frozen=True, slots=True)
class Mandate:
    """The holder's authorisation of debits."""

    given_at: datetime
    how: MandateKind
    expires: date | None = None
    max_amount_cents: int | None = None


@dataclass(frozen=True, slots=True)
class Noc:
    """A notification of change, as the corrected method keeps it. It has none of the numbers."""

    code: str | None
    received_at: datetime
    payment_id: UUID | None  # of the entry that it answered, unless that was a prenote
    corrected: tuple[CorrectedField, ...]  # empty if it could not be read
    previous_last4: str


@dataclass(frozen=True, slots=True)
class PaymentMethod:
    """A user's card or bank account, held as a provider's token."""

    user_id: str
    id: UUID
    type: MethodType
    provider: str  # that made the token
    token: str
    last4: str
    created_at: datetime
    status: MethodStatus = MethodStatus.ACTIVE
    sealed_name: bytes | None = None
    blocked_reason: AnyReason | None = None  # of the decline, return or dispute that blocked it
    replaced_by: UUID | None = None
    metadata: Metadata = field(default_factory=dict)
    # Only a card has these.
    customer: str | None = None
    expires: date | None = None  # the last day on which it is good
    brand: str | None = None
    funding: str | None = None
    to_detach: bool = False  # it is deleted here, and not yet at its provider
    # Only an account has these.
    sealed_holder: bytes | None = None
    account_type: str | None = None
    holder_type: str | None = None
    mandate: Mandate | None = None
    verified_at: datetime | None = None
    prenote_ref: str | None = None
    debits_from: date | None = None
    account_digest: bytes | None = None  # a keyed digest of its routing and account numbers
    awaits_correction: bool = False  # the bank has corrected it, in words that are not clear
    correction: Noc | None = None  # the latest


@dataclass(frozen=True, slots=True)
class AccountBlock:
    """A return that blocks a bank account, whichever method holds the account."""

    subject: str
    reason: BankReason
    user_id: str
    payment_method_id: UUID | None
    last4: str | None
    account_digest: bytes | None
    returned_at: datetime
    reopened: bool = False  # the account has since been added again, or given a new mandate
