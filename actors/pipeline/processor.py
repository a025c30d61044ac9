"""What the pipeline needs of a provider. Each provider supplies one subclass of `Processor`.

A processor keeps its own exactly-once protocol between the claim and the result. The pipeline
promises it one thing: the attempt, with its request, is committed before `submit` is called. It
must promise in return that `submit` and `recover`, run any number of times by any number of
processes, move an attempt's money at most once.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
)
from contextlib import aclosing
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from actors.commands.methods.accounts import receiver_of
from actors.commands.methods.providers import CoreProvider, MethodProviders
from actors.commands.reference_data import ReferenceCache
from actors.commands.user_transaction import UserTransaction
from actors.pipeline.listing import ProviderPage, ProviderPayment, ScannedList
from actors.pipeline.revalidation import UnfinishedAttempt
from actors.pipeline.settle import Settler
from actors.rules.refusals import Conflict
from actors.runtime.clock import Clock
from actors.runtime.job_runner import RunJob
from actors.runtime.metrics import PaymentMetrics
from actors.runtime.restore_clearance import RestoreClearance
from gateway.bank import BankProvider, EntryClass, Receiver
from gateway.card_refunds import Dispute
from gateway.cards import CardProvider
from gateway.errors import BadSignature
from storage.crypto.vault import Vault
from storage.model.methods import PaymentMethod
from storage.model.payments import Attempt, Original, Payment, UserStanding
from storage.postgres.database import Database, Transaction
from storage.tables.installation.restore_holds import AttemptMatch, StrayOutcome
from storage.tables.operations.audit import Finding
from timers.rails import Rail


@dataclass(frozen=True, slots=True)
class Claim:
    """A payment that has just been released, with the attempt that is to be made."""

    payment: Payment
    attempt: Attempt
    method: PaymentMethod | None  # only a card refund can go without one
    standing: UserStanding
    lateness: timedelta
    original: Original | None = None  # of a refund or a reversal
    payer_is_present: bool = False  # to authenticate a card payment

    def receiver(self, vault: Vault) -> Receiver:
        """Unseal the personal data that a bank transfer needs."""
        assert self.method
        return receiver_of(vault, self.method, self.payment, self.standing.sealed_profile)


@dataclass(frozen=True, slots=True)
class Dependencies:
    """What every step of the pipeline, and every processor, is built from."""

    database: Database
    reference_cache: ReferenceCache
    vault: Vault
    clock: Clock
    clearance: RestoreClearance
    settler: Settler
    metrics: PaymentMetrics
    processors: "Processors"
    actor: str  # this process's name, for the history of what it does

    async def lock_user(self, tx: Transaction, user_id: str) -> UserTransaction:
        return await UserTransaction.open(tx, user_id, self.reference_cache, self.vault)


# The name under which `duly check` reports a check, and a call that says what it has found.
Check = tuple[str, Callable[[], Awaitable[str]]]


class Processor(ABC):
    """Takes one provider's attempts from their claim to their result."""

    name: str  # stored with each attempt, so it can never change
    rails: tuple[Rail, ...]  # on which it can have payments
    sends_files = False  # a window's payments go together, at its cutoff
    lists_whole_account = True  # its list also has payments that Duly did not make
    lacks_sec_codes: frozenset[EntryClass] = frozenset()  # if it takes ACH
    # It has one of these if methods are saved with it.
    cards: CardProvider | None = None
    bank: BankProvider | None = None
    core: CoreProvider | None = None

    def __init__(self, deps: Dependencies, max_in_flight: int) -> None:
        self.deps = deps
        self.max_in_flight = max_in_flight
        # One that sets its own is compared apart, so that its outage holds up no other provider.
        self.clearance = deps.clearance

    def takes(self, rail: Rail) -> bool:
        """Whether the rail's new payments come to this processor."""
        return self.deps.processors.by_rail.get(rail) is self

    # Making a payment.

    @abstractmethod
    def prepare(self, claim: Claim) -> Claim:
        """Give the claim's attempt its request, which a `RequestReader` can later read back."""

    async def on_claim(self, tx: Transaction, claims: list[Claim]) -> list[Claim]:
        """Write what must commit with the claims, and return those that the commit submits."""
        return claims

    @abstractmethod
    async def submit(self, claim: Claim) -> None:
        """Send a committed claim. Settle its result, or postpone it if that is unknown."""

    @abstractmethod
    async def recover(self, unfinished: UnfinishedAttempt) -> None:
        """Find out what became of an attempt that nobody is working on, and carry on from there."""

    async def give_up(self, operator: str, attempt: Attempt) -> None:
        """Fail an attempt with an unknown outcome, on an operator's word that it never arrived."""
        raise Conflict(None, "Duly settles or cancels this payment by itself, once it can ask.")

    async def client_secret(self, attempt: Attempt) -> str | None:
        """Return what a payer's browser needs to authenticate the attempt, if it waits for that."""
        return None

    # The operator's own account.

    async def check_account(self) -> None:
        """Raise `AccountTrouble` if the provider would still turn the operator's account away."""
        await self.check_key()

    async def available_cents(self) -> int:
        """Return what the account can pay out now. By default, nothing limits that."""
        return sys.maxsize

    # Comparing the database with the provider.

    @abstractmethod
    def list_since(
        self, rail: Rail, since: datetime, before: datetime | None = None
    ) -> AsyncGenerator[ProviderPage, None]:
        """List the payments made in that time. For `scanned_lists`, the newest must come first."""

    @abstractmethod
    async def look_up(self, attempt: Attempt) -> ProviderPayment | None:
        """Fetch an attempt by its provider's id. None means that the provider has no such thing."""

    def scanned_lists(self) -> list[ScannedList]:
        """Return the lists that the restore guard searches for strays."""
        return [ScannedList(rail, rail, partial(self.list_since, rail)) for rail in self.rails]

    async def list_disputes(self, since: datetime) -> AsyncIterator[Dispute]:
        """List the disputes that were opened since then, for the audit."""
        return
        yield

    async def audit_own_record(self, since: datetime, before: datetime) -> list[Finding]:
        """For the audit, compare what it has done besides its attempts with the provider's list."""
        return []

    async def compare_own_record(self) -> None:
        """For the restore guard, compare the database with any record that is kept outside it."""
        return

    def is_stray(self, listed: ProviderPayment, match: AttemptMatch) -> bool:
        """Whether this payment of Duly's shows that the database is behind the provider."""
        return not (match.recorded or match.awaited)

    @abstractmethod
    async def adopt(self, stray: ProviderPayment) -> StrayOutcome:
        """Write a stray into the database, so that its payment is not made again."""

    # Work in the background.

    async def run(self) -> None:
        """Run the processor's own tasks, until cancelled."""
        return

    def jobs(self) -> Mapping[str, RunJob]:
        """Return by name the work that one process at a time does for this provider."""
        return {}

    async def next_job_at(self) -> datetime | None:
        """Return when its jobs next have work. A sandbox's clock stops there."""
        return None

    async def take_webhook(self, body: bytes, headers: Mapping[str, str]) -> None:
        raise BadSignature

    def checks(self) -> list[Check]:
        """Return what `duly check` tries. Each is run only if the one before has passed."""
        return []

    @property
    def new_rails(self) -> list[Rail]:
        """The rails whose new payments come to this processor."""
        return [rail for rail in self.rails if self.takes(rail)]

    async def check_key(self) -> str:
        """Check that the provider answers, by asking for its list. It sends no payment."""
        async with aclosing(self.list_since(self.rails[0], self.deps.clock.now())) as pages:
            await anext(pages, None)
        return "The provider takes the key."


class Processors:
    """This installation's processors, and which of them takes each rail's new payments."""

    def __init__(self) -> None:
        self.by_name: dict[str, Processor] = {}
        self.by_rail: dict[Rail, Processor] = {}

    def __iter__(self) -> Iterator[Processor]:
        return iter(self.by_name.values())

    def add(self, processor: Processor, takes: Iterable[Rail]) -> None:
        """It takes those rails over. One that has lost a rail still finishes what it has sent."""
        self.by_name[processor.name] = processor
        self.by_rail |= dict.fromkeys(takes, processor)

    def of(self, attempt: Attempt) -> Processor:
        if processor := self.by_name.get(attempt.provider):
            return processor
        raise Conflict(
            None, f"This payment went through {attempt.provider}, which has no settings now."
        )

    @property
    def for_methods(self) -> MethodProviders:
        card, ach, book = map(self.by_rail.get, (Rail.CARD, Rail.ACH, Rail.BOOK))
        return MethodProviders(
            card.cards if card else None, ach.bank if ach else None, book.core if book else None
        )
