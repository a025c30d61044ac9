"""Card payments and their refunds, through Stripe.

`confirmation` has the protocol that makes each charge exactly once, and `refunds` each refund.
"""

import math
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing
from dataclasses import replace
from datetime import datetime, timedelta

import trio

from actors.commands.methods import cards
from actors.pipeline.apis import resends
from actors.pipeline.listing import (
    ProviderPage,
    ProviderPayment,
    ScannedList,
)
from actors.pipeline.processor import Check, Claim, Dependencies, Processor
from actors.pipeline.revalidation import UnfinishedAttempt
from actors.processors.stripe import charge_recovery, refunds
from actors.processors.stripe.charge_recovery import ChargeRecovery
from actors.processors.stripe.confirmation import CardAttempt, Confirmer
from actors.processors.stripe.refunds import Refunder
from actors.processors.stripe.updates import CardUpdates
from actors.rules.sending.provider_requests import charge_request, refund_request
from actors.runtime.job_runner import RunJob
from gateway.card_refunds import CardApi, Dispute, Refund
from storage.model.payments import Attempt, Direction
from storage.postgres.database import Transaction
from storage.tables.installation.jobs import Job
from storage.tables.installation.restore_holds import AttemptMatch, StrayOutcome
from timers.rails import Rail

_KEYS_PER_STRAY = 100_000
_EVENTS_JOB = "card_events"
# Stripe allows 500 reads for each payment, but only 10,000 a month if there are few. So its lists
# are read every minute only just after a payment. While idle, they take under 6,000 reads a month.
_BUSY_FOR_SECONDS = 120
_IDLE_COMPARISONS_APART = 30
_BETWEEN_EVENTS, _BETWEEN_EVENTS_IF_IDLE = timedelta(minutes=1), timedelta(minutes=15)


class StripeProcessor(Processor):
    """Charges cards and refunds them. On this rail, every credit is a refund.

    A charge is `submitted` once its intent's id is committed, and a refund at its claim.
    """

    name = "stripe"
    rails = (Rail.CARD,)
    lists_whole_account = False
    cards: CardApi

    def __init__(self, deps: Dependencies, max_in_flight: int, cards: CardApi) -> None:
        super().__init__(deps, max_in_flight)
        self.cards = cards
        self._confirmer = Confirmer(self, cards)
        self._recovery = ChargeRecovery(self, cards, self._confirmer)
        self._refunder = Refunder(self, cards)
        self._updates = CardUpdates(deps, cards, self._refunder)
        self._busy_until = -math.inf

    def prepare(self, claim: Claim) -> Claim:
        if claim.original:
            refund = refund_request(claim.payment, claim.original)
            attempt = replace(claim.attempt, request=refund, submitted_at=claim.attempt.claimed_at)
            return replace(claim, attempt=attempt)
        assert claim.method
        # The keys that a lost database used would only replay its dead charges.
        generation = claim.standing.strays * _KEYS_PER_STRAY
        request = charge_request(claim.payment, claim.method, claim.payer_is_present)
        return replace(
            claim, attempt=replace(claim.attempt, request=request, key_generation=generation)
        )

    async def on_claim(self, tx: Transaction, claims: list[Claim]) -> list[Claim]:
        return [claim for claim in claims if _is_refund(claim.attempt)]

    async def submit(self, claim: Claim) -> None:
        self._busy_until = trio.current_time() + _BUSY_FOR_SECONDS
        if _is_refund(claim.attempt):
            await self._refunder.submit(claim.attempt)
        else:
            await self._confirmer.charge(CardAttempt(claim.attempt, claim.attempt.request))

    async def recover(self, unfinished: UnfinishedAttempt) -> None:
        if _is_refund(unfinished.attempt):
            await self._refunder.recover(unfinished)
        else:
            await self._recovery.recover(unfinished)

    async def give_up(self, operator: str, attempt: Attempt) -> None:
        if _is_refund(attempt):
            await resends.give_up(self.deps, operator, attempt, self._refunder.find)
        else:
            await super().give_up(operator, attempt)

    async def client_secret(self, attempt: Attempt) -> str | None:
        ref = attempt.provider_ref
        return (await self.cards.read(ref)).client_secret if ref else None

    async def check_account(self) -> None:
        await self.cards.check_account()

    async def list_since(
        self, rail: Rail, since: datetime, before: datetime | None = None
    ) -> AsyncGenerator[ProviderPage, None]:
        for scanned in self.scanned_lists():
            async with aclosing(scanned.pages_since(since)) as pages:
                async for page in pages:
                    yield page

    def scanned_lists(self) -> list[ScannedList]:
        apart = 1 if self._is_busy() else _IDLE_COMPARISONS_APART
        return [
            ScannedList(Rail.CARD, Rail.CARD, self._list_charges, apart),
            ScannedList("refunds", Rail.CARD, self._list_refunds, apart),
        ]

    async def list_disputes(self, since: datetime) -> AsyncIterator[Dispute]:
        async for page in self.cards.list_disputes(since):
            for dispute in page:
                yield dispute

    async def look_up(self, attempt: Attempt) -> ProviderPayment | None:
        if _is_refund(attempt):
            refund = await self.cards.look_for_refund(attempt.provider_ref or "")
            return refunds.as_listed(refund) if refund else None
        if (charge := await self.cards.look_for(attempt.provider_ref or "")) is None:
            return None
        terms = (attempt.direction, attempt.amount_cents, charge_recovery.STATUSES[charge.status])
        return ProviderPayment(charge.ref, Rail.CARD, None, *terms)

    def is_stray(self, listed: ProviderPayment, match: AttemptMatch) -> bool:
        """Whether a charge moves money with its id not stored here, or else is wholly unknown here.

        A claim is committed before its charge is created, and the id before it is confirmed. A
        refund that was made outside Duly says nothing about the database.
        """
        if isinstance(listed.original, Refund):
            return listed.original.payment_id is not None and super().is_stray(listed, match)
        if listed.moves_money:
            return not match.recorded
        return not (match.recorded or match.claimed or match.known_stray)

    async def adopt(self, stray: ProviderPayment) -> StrayOutcome:
        if isinstance(stray.original, Refund):
            return await self._refunder.adopt(stray.original)
        return await self._recovery.adopt(stray)

    async def run(self) -> None:
        await self._confirmer.run()

    def jobs(self) -> Mapping[str, RunJob]:
        return {_EVENTS_JOB: self._read_events}

    async def take_webhook(self, body: bytes, headers: Mapping[str, str]) -> None:
        await self._updates.take_webhook(body, headers)

    def checks(self) -> list[Check]:
        return [("Cards", self._check_cards)]

    async def _check_cards(self) -> str:
        """Read each list that Duly needs, since a restricted key may be allowed only some."""
        now = self.deps.clock.now()
        for listed in (self.cards.list_refunds, self.cards.list_disputes, self.cards.list_events):
            async with aclosing(listed(now)) as pages:
                await anext(pages, None)
        return f"{await self.check_key()} {cards.WHY_NO_NUMBERS}"

    async def _read_events(self, _job: Job) -> datetime:
        await self._updates.read_new()
        await cards.detach_deleted(self.deps.database, self.cards, self.deps.actor)
        return self.deps.clock.now() + (
            _BETWEEN_EVENTS if self._is_busy() else _BETWEEN_EVENTS_IF_IDLE
        )

    def _is_busy(self) -> bool:
        return trio.current_time() < self._busy_until

    async def _list_charges(self, since: datetime) -> AsyncGenerator[ProviderPage, None]:
        async with aclosing(self.cards.list_charges(since)) as pages:
            async for page in pages:
                yield charge_recovery.as_page(page)

    async def _list_refunds(self, since: datetime) -> AsyncGenerator[ProviderPage, None]:
        async with aclosing(self.cards.list_refunds(since)) as pages:
            async for page in pages:
                yield ProviderPage(list(map(refunds.as_listed, page.refunds)), page.newest)


def _is_refund(attempt: Attempt) -> bool:
    return attempt.direction is Direction.CREDIT
