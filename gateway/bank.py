"""What Duly needs of a provider of ACH, wire and instant payments."""

import re
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from hashlib import sha256
from typing import Literal, Protocol, get_args
from urllib.parse import quote
from uuid import UUID

from gateway.events import Event, EventSource
from timers.rails import Rail

AccountType = Literal["checking", "savings", "loan", "general_ledger"]
HolderType = Literal["individual", "business"]

ACCOUNT_NUMBER = "[0-9A-Za-z-]{1,17}"

# A user's id goes whole into each transfer's idempotency key, which has 200 characters.
MAX_ESCAPED_USER = 120


def own_token(name: str) -> str:
    """Return the token of an account whose numbers Duly itself keeps, as Nacha files need."""
    return "nacha_" + sha256(name.encode()).hexdigest()[:32]


def account_type_of(name: str | None) -> AccountType:
    """Return the type that is stored or reported under this name. The usual one is checking."""
    types: tuple[AccountType, ...] = get_args(AccountType)
    return next((each for each in types if each == name), "checking")


def escaped_user(user_id: str) -> str:
    return quote(user_id, safe="@|:+")


def is_marked_questionable(addenda_information: str) -> bool:
    """Return whether an R17's addenda has the word by which an RDFI says it suspects fraud."""
    return "QUESTIONABLE" in addenda_information.upper()


def is_routing_number(text: str) -> bool:
    if not re.fullmatch("[0-9]{9}", text) or not int(text):
        return False
    return (
        sum(int(digit) * weight for digit, weight in zip(text, (3, 7, 1) * 3, strict=True)) % 10
        == 0
    )


@dataclass(frozen=True, slots=True)
class BankAccount:
    """A bank account's numbers, which Duly stores, encrypted, only if no provider keeps them."""

    routing_number: str = field(repr=False)
    account_number: str = field(repr=False)
    account_type: AccountType = "checking"
    holder_type: HolderType = "individual"


@dataclass(frozen=True, slots=True)
class UnusableCorrection:
    """A notification of change that says that an account is wrong, but not what is right."""

    id: str
    cause: str


# What a notification of change comes to.
Correction = BankAccount | UnusableCorrection


def plain_account_number(account_number: str) -> str:
    """Return an account number without the padding and punctuation that vary between banks."""
    return re.sub("[ -]", "", account_number).lstrip("0").upper()


class EntryClass(StrEnum):
    """The SEC code of an ACH entry."""

    CCD = "CCD"
    CIE = "CIE"  # a consumer's bill payment
    CTX = "CTX"  # between businesses, with many addenda
    PPD = "PPD"
    TEL = "TEL"  # a debit that was authorised by telephone
    WEB = "WEB"


@dataclass(frozen=True, slots=True)
class Company:
    """The originator of an entry that came in a Nacha file, as that file had it."""

    name: str
    id: str
    entry_class: EntryClass
    description: str
    discretionary_data: str = ""
    descriptive_date: str = ""


@dataclass(frozen=True, slots=True, repr=False)
class Receiver:
    """The personal data of a transfer, which is passed beside its request."""

    name: str
    account: BankAccount | None = None
    addenda: str | None = None
    is_business: bool = False
    payer_name: str | None = (
        None  # only a bill payment has one, by which the biller knows its customer
    )


@dataclass(frozen=True, slots=True)
class TransferRequest:
    """What a bank is asked to send.

    It is stored in the clear, so personal data is in `Receiver`.
    """

    user_id: str
    payment_id: UUID
    attempt: int
    scheduled: bool
    rail: Rail
    credit: bool
    value_date: date
    token: str
    amount_cents: int
    merchant: str
    reference: str | None
    entry_class: EntryClass | None = None
    entry_description: str | None = None
    company: Company | None = None
    window_date: date | None = None
    window_name: str | None = None
    original_payment_id: UUID | None = None  # of a refund or a reversal

    @property
    def is_in_operators_name(self) -> bool:
        """Whether an ACH entry bears the operator's company name, and not its merchant's.

        A credit does. Money that goes back bears the name that its original did.
        """
        return self.credit != (self.original_payment_id is not None)


@dataclass(frozen=True, slots=True)
class Origin:
    """The attempt that a transfer was made for."""

    user_id: str
    payment_id: UUID
    attempt: int
    scheduled: bool
    original_payment_id: UUID | None = None  # of a refund or a reversal


@dataclass(frozen=True, slots=True)
class Transfer:
    """All that is known of a transfer. It only gains facts, so copies apply in any order."""

    ref: str
    rail: Rail
    origin: Origin | None  # None if Duly did not make it
    credit: bool
    amount_cents: int
    token: str | None
    merchant: str
    created_at: datetime
    acknowledged_at: datetime | None = None
    cycle_date: date | None = None  # the business date, where the rail states it
    effective_date: date | None = None
    trace_number: str | None = None
    settles_at: datetime | None = None
    settled_at: datetime | None = None
    rejected: bool = False
    return_code: str | None = None
    questionable: bool = False  # the returning bank suspects fraud
    returned_on: date | None = None  # when the return settled, where the bank says
    part_returned_cents: int | None = None  # what came back, if that was not the whole amount
    account: BankAccount | None = None  # as it was sent, where the bank's reply has its numbers
    company: Company | None = None  # the same, of an ACH entry's batch header
    correction: Correction | None = None
    noc_code: str | None = None
    pushed: bool = False  # its updates come unasked and in bulk, so it need not be polled for


@dataclass(frozen=True, slots=True)
class Prenote:
    """A prenote as the bank reports it, with any return or notification of change."""

    ref: str
    account: BankAccount  # as it was sent
    return_code: str | None
    correction: Correction | None
    noc_code: str | None = None


class BankProvider(Protocol):
    """A provider of bank payments.

    Any call may raise `OutcomeUnknown`. Calls with the same `name` make one object, for good.
    """

    name: str  # stored with each token that it makes

    def keeps(self, account: BankAccount) -> bool:
        """Whether it keeps this account's numbers behind a token. If it does not, Duly does."""

    async def tokenise(self, account: BankAccount, name: str) -> str: ...

    async def account_of(self, token: str) -> BankAccount | None:
        """Return the account numbers behind a token, if the provider keeps them."""

    async def send_prenote(self, token: str, receiver: Receiver, name: str, day: date) -> str: ...

    async def read(self, rail: Rail, ref: str) -> Transfer | None: ...


class BankApi(BankProvider, EventSource, Protocol):
    """A bank provider with an API.

    It lists transfers newest first, and reports changes as events.
    """

    def list_transfers(
        self, rail: Rail, since: datetime, before: datetime | None = None
    ) -> AsyncGenerator[list[Transfer], None]:
        """Yield pages of the account's transfers, leaving out other installations'."""

    async def send(self, request: TransferRequest, receiver: Receiver) -> Transfer:
        """Send a request, which makes one transfer however often it is sent."""

    async def find(self, request: TransferRequest) -> Transfer | None:
        """Find the request's transfer. None does not rule out a request still on its way."""

    async def subject_of(self, event: Event) -> Transfer | Prenote | None: ...

    async def available_cents(self) -> int:
        """Return how much the operator's own account can pay out now."""

    async def check_account(self) -> None:
        """Raise `AccountTrouble` unless the key works and the operator's account is open."""
