"""A payment, its attempts and its history. Each field is named as its column is."""

from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from typing import Any
from uuid import UUID

from storage.model.conditions import Funding
from storage.model.methods import PaymentMethod
from storage.model.reasons import OUT_OF_LINE, AnyReason, Reason
from storage.model.users import Metadata, UserStatus
from timers.rails import Rail
from timers.timetable import Timing


class State(StrEnum):
    """A payment's state. The schema lists the legal moves between states, and refuses any other."""

    WAREHOUSED = "warehoused"
    PARKED = "parked"
    CANCELLED = "cancelled"
    RELEASED = "released"
    SUBMITTED = "submitted"
    ACKNOWLEDGED = "acknowledged"
    SETTLED = "settled"
    FAILED = "failed"
    RETURNED = "returned"


WAITING = frozenset({State.WAREHOUSED, State.PARKED})
IN_FLIGHT = frozenset({State.RELEASED, State.SUBMITTED, State.ACKNOWLEDGED})


class Direction(StrEnum):
    """A debit collects money from a card or an account, and a credit sends money to one."""

    DEBIT = "debit"
    CREDIT = "credit"

    @property
    def opposite(self) -> "Direction":
        return Direction.CREDIT if self is Direction.DEBIT else Direction.DEBIT


class PaymentKind(StrEnum):
    """Whether a payment stands by itself, or sends an earlier payment's money back."""

    PAYMENT = "payment"
    REFUND = "refund"
    REVERSAL = "reversal"


class Purpose(StrEnum):
    """What a payment is for, where Nacha's rules ask that an ACH entry say so."""

    BILL_PAYMENT = "bill_payment"  # a consumer's credit to a biller
    PURCHASE = "purchase"  # a debit for goods that a consumer has bought online


@dataclass(frozen=True, slots=True)
class LineItem:
    """One part of a payment's amount, as its invoice shows it."""

    description: str
    amount_cents: int  # a discount is negative


@dataclass(frozen=True, slots=True)
class Payment:
    """One payment: its terms, its dates and its state."""

    user_id: str
    id: UUID
    schedule_id: UUID | None
    payment_method_id: UUID | None
    merchant: str
    reference: str | None
    amount_cents: int
    rail: Rail
    direction: Direction
    priority: int
    due_date: date
    value_date: date
    release_at: datetime
    captured_at: datetime
    captured_zone: str
    timing: Timing
    window_date: date | None = None
    window_name: str | None = None
    calendar_version: int | None = None
    payroll: bool = False
    cause: str | None = None  # the event or the first leg that made it
    first_leg_id: UUID | None = None
    batch_id: UUID | None = None
    company: Any = None  # a batch header's fields, which storage does not look inside
    sealed_addenda: bytes | None = None
    line_items: tuple[LineItem, ...] = ()
    funding: Funding | None = None
    agreed_cents: int | None = None
    dismissed: bool = False  # so that only a retry by name tries it again
    exceeds_bill: bool = False  # it was tried for more than its bill now asks
    retry: bool = True
    payer_may_edit: bool = False
    funds_deadline: datetime | None = None
    awaiting_funds: bool = False  # and so without a window, and released only at its deadline
    state: State = State.WAREHOUSED
    reason: AnyReason | None = None
    release_after: datetime | None = None
    released_on: date | None = None
    business_date: date | None = None
    settlement_date: date | None = None
    receipt_number: str | None = None
    check_at: datetime | None = None  # when it is next looked at, while it is on its way
    attempt_count: int = 0
    amended: tuple[str, ...] = ()
    request_digest: bytes | None = None
    version: int = 1
    kind: PaymentKind = PaymentKind.PAYMENT
    original_payment_id: UUID | None = None
    stated_reason: str | None = None  # why a refund or a reversal was asked for
    put_backs: int = 0  # its attempts that met trouble with the operator's own account
    metadata: Metadata = field(default_factory=dict)
    purpose: Purpose | None = None
    sealed_remittance: bytes | None = None
    core_account_id: UUID | None = None  # that a credit is paid from, or a debit is paid into
    is_funded: bool = False  # its money is in suspense. The database keeps this

    @property
    def needs_funding(self) -> bool:
        """Whether it is to be paid from a core account, and its money is not yet in suspense."""
        is_drawn = self.direction is Direction.CREDIT and self.rail is not Rail.BOOK
        return is_drawn and self.core_account_id is not None and not self.is_funded

    @property
    def is_out_of_line(self) -> bool:
        """Whether it has come due, and waits apart from the queue for something to wake it."""
        return self.state is State.WAREHOUSED and self.reason in OUT_OF_LINE

    @property
    def is_paid_elsewhere(self) -> bool:
        """Whether a restore has parked it, as one that others have probably paid already."""
        return self.state is State.PARKED and self.reason is Reason.PAID_ELSEWHERE

    @property
    def is_moved(self) -> bool:
        """Whether someone has given it a date of its own, in place of its schedule's."""
        return "value_date" in self.amended

    @property
    def counts_as_tried(self) -> bool:
        """Whether edits must leave its amount alone. A dismissed one may have been paid apart."""
        return bool(self.attempt_count or self.dismissed)

    @property
    def may_be_reinstated(self) -> bool:
        """Whether it was cancelled, untried, by its schedule's end and by nobody's own word."""
        is_ended = self.state is State.CANCELLED and self.reason is Reason.SCHEDULE_ENDED
        return is_ended and not self.counts_as_tried

    @property
    def counted_cents(self) -> int:
        """What it counts towards its schedule's total. A dismissed one is not made up later."""
        is_put_off = self.state is State.CANCELLED and not self.dismissed
        return 0 if is_put_off or self.is_paid_elsewhere else self.amount_cents

    @property
    def instruction_id(self) -> UUID:
        """The id of what is approved and funded as a whole: its batch, or else itself."""
        return self.batch_id or self.id

    @property
    def tries(self) -> int:
        """How many of its attempts have been put to its card or account."""
        return self.attempt_count - self.put_backs

    @property
    def goes_back(self) -> bool:
        """Whether it is a refund or a reversal."""
        return self.kind is not PaymentKind.PAYMENT

    @property
    def outlasts_a_pause(self) -> bool:
        """Whether a pause of its schedule leaves it standing.

        A payment that was tried is still owed, and a second leg's money has been collected.
        """
        return self.attempt_count > 0 or self.first_leg_id is not None


@dataclass(frozen=True, slots=True)
class Attempt:
    """One try at sending a payment through a provider, and what came of it."""

    user_id: str
    payment_id: UUID
    number: int
    provider: str
    payment_method_id: UUID | None
    request: Any  # the provider's request, frozen; stored without what the fields here say
    rail: Rail
    direction: Direction
    amount_cents: int
    business_date: date
    claimed_at: datetime
    epoch: int | None
    last4: str | None = None
    hard_cutoff: datetime | None = None
    provider_ref: str | None = None
    trace_number: str | None = None
    submitted_at: datetime | None = None
    outcome: State | None = None
    reason: AnyReason | None = None
    retryable: bool = True
    finished_at: datetime | None = None
    key_generation: int = 0
    checks: int = 0
    resent_at: datetime | None = None
    given_up: bool = False
    return_code: str | None = None
    blocks_method: bool = False  # its decline says that the card is dead

    @classmethod
    def latest_of(
        cls,
        payment: Payment,
        method: PaymentMethod | None,
        provider: str,
        request: object,
        claimed_at: datetime,
        epoch: int | None,
    ) -> "Attempt":
        """Build the payment's latest attempt.

        An adopted attempt has no epoch: its claim was lost with the database.
        """
        key = (payment.user_id, payment.id, payment.attempt_count)
        assert payment.business_date
        terms = (payment.rail, payment.direction, payment.amount_cents)
        return cls(
            *key,
            provider,
            payment.payment_method_id,
            request,
            *terms,
            payment.business_date,
            claimed_at,
            epoch,
            method.last4 if method else None,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Original:
    """A payment as its refunds, its reversal and its second leg see it.

    Refunds, reversals, returns and disputes all come out of its one amount.
    """

    id: UUID
    state: State
    amount_cents: int
    settles_on: date
    # Of its latest attempt.
    provider_ref: str | None = None
    request: Any = None
    # Its refunds and its reversal that have settled, are in flight, or will go by themselves.
    refunded_cents: int = 0
    reversed_cents: int = 0
    waiting_cents: int = 0  # of those two, what is still warehoused
    parked_cents: int = 0  # apart from those two
    unrecovered_cents: int = 0  # by a reversal that failed or came back
    returned_cents: int = 0  # by the bank, while the rest stands
    disputed_cents: int = 0  # taken by disputes, or about to be
    has_open_chargeback: bool = False

    @property
    def kept_cents(self) -> int:
        """What has not gone back, and is not on its way back."""
        if self.state not in (State.ACKNOWLEDGED, State.SETTLED):
            return 0
        sent = self.refunded_cents + self.reversed_cents - self.waiting_cents
        return self.amount_cents - sent - self.returned_cents - self.disputed_cents

    @property
    def remaining_cents(self) -> int:
        """What nobody has yet taken back or asked to send back."""
        return max(self.kept_cents - self.waiting_cents - self.parked_cents, 0)


@dataclass(frozen=True, slots=True)
class StateChange:
    """A row of a payment's history. A payment that was re-planned away has no `to_state`."""

    payment_id: UUID
    at: datetime
    actor: str
    from_state: State | None
    to_state: State | None
    reason: str | None


@dataclass(frozen=True, slots=True)
class RecentRetries:
    """The counts of recent retries on one card. Those that are waiting count as made."""

    in_a_day: int
    in_30_days: int


@dataclass(frozen=True, slots=True)
class UserStanding:
    """What a release depends on, besides the payment and its schedule."""

    id: UUID
    user_status: UserStatus
    daily_limit_cents: int | None
    sealed_profile: bytes | None
    returned_before: bool  # by the account that it is now on
    paid_elsewhere: bool  # by a stray that nobody has resolved
    later_dates: list[date]  # the schedule's later due dates that already have a payment
    strays: int  # charges made for it by a database that was lost
    awaits_approval: bool = False
    exposure_limit_cents: int | None = None


@dataclass(frozen=True, slots=True)
class Payroll:
    """One user's credits that are to go together, as they stand against a daily limit."""

    user_id: str
    name: str
    day: date
    waiting_cents: int
    has_begun: bool  # some have been released today
    is_postponed: bool  # some have been put off to a later day
