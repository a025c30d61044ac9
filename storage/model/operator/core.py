"""The transfers in the operator's core that go with a payment on another rail."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Literal, NamedTuple
from uuid import UUID

from storage.model.payments import Payment


class CoreStep(StrEnum):
    """What a transfer is for. It is part of the transfer's key, so no value can ever change."""

    PAY = "pay"  # a book payment, which is its own transfer
    FUND = "fund"  # from the user's account to suspense, before a credit is sent
    COVER = "cover"  # the same, for a credit that is found to have left without that
    UNFUND = "unfund"  # back again, for a credit that is not going or has come back
    CLEAR = "clear"  # from suspense to settlement, once a credit has settled
    UNCLEAR = "unclear"  # back again, once it has been returned
    CREDIT = "credit"  # from settlement to the user's account, once a debit has settled
    TAKE_BACK = "take_back"  # back again, once it has been returned or disputed


class Instruction(NamedTuple):
    """The key of what is approved and funded as a whole: a batch, or a payment that is in none."""

    user_id: str
    id: UUID
    is_batch: bool

    @classmethod
    def of(cls, payment: Payment) -> "Instruction":
        return cls(payment.user_id, payment.instruction_id, payment.batch_id is not None)


@dataclass(frozen=True, slots=True)
class CoreTransfer:
    """One transfer for an instruction. It is committed as `pending` before the core hears of it."""

    user_id: str
    instruction_id: UUID
    is_batch: bool
    number: int  # among the instruction's
    step: CoreStep
    core_account_id: UUID
    amount_cents: int
    sealed_request: bytes
    at: datetime  # when it was asked for and, once it has an outcome, when the core had it
    state: Literal["pending", "posted", "declined", "void"] = "pending"
    reason: str | None = None  # a decline's

    @property
    def instruction(self) -> Instruction:
        return Instruction(self.user_id, self.instruction_id, self.is_batch)


@dataclass(frozen=True, slots=True, kw_only=True)
class CorePosition:
    """What an instruction's payments need of one core account, and what has moved for them."""

    core_account_id: UUID
    merchant: str = ""
    # Its credits that are due and not yet funded, and whether any has yet to be told of a decline.
    wanted_cents: int = 0
    has_new_wants: bool = False
    held_cents: int = 0  # its credits that are funded and waiting, or are in flight
    paid_cents: int = 0  # its credits that have settled, less what has come back
    collected_cents: int = 0  # the same, of its debits
    # What its transfers come to, each less those that went the other way.
    drawn_cents: int = 0
    cleared_cents: int = 0
    credited_cents: int = 0
    # Its latest funding, if that was declined.
    declined_cents: int | None = None
    declined_at: datetime | None = None

    @property
    def free_cents(self) -> int:
        """What has been drawn from the account, and is not for any payment."""
        return self.drawn_cents - self.held_cents - self.paid_cents
