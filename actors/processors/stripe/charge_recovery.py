"""Charges that nobody is working on: after a crash, and those that only Stripe remembers."""

from dataclasses import replace
from datetime import timedelta

import structlog

from actors.pipeline import adoption, results
from actors.pipeline.adoption import SentPayment
from actors.pipeline.apis.stored_requests import RequestReader
from actors.pipeline.listing import ProviderPage, ProviderPayment, ProviderStatus, amount_breaks
from actors.pipeline.processor import Processor
from actors.pipeline.results import Result
from actors.pipeline.revalidation import UnfinishedAttempt
from actors.pipeline.strays import adopt_strays
from actors.processors.stripe.confirmation import CardAttempt, Confirmer
from gateway.bank import Origin
from gateway.cards import CardCharges, ChargePage, ChargeRequest, ChargeStatus, ListedCharge
from gateway.errors import OutcomeUnknown
from storage.model.payments import Attempt, Direction, State
from storage.model.reasons import BankReason
from storage.tables.installation.restore_holds import StrayOutcome
from storage.tables.operations.breaks import add_breaks
from timers.rails import Rail

log = structlog.get_logger()
_REQUESTS = RequestReader(ChargeRequest)
_CLOCK_SKEW = timedelta(hours=1)
STATUSES = {
    ChargeStatus.READY: ProviderStatus.OPEN,
    ChargeStatus.AWAITS_PAYER: ProviderStatus.OPEN,
    ChargeStatus.DECLINED: ProviderStatus.OPEN,
    ChargeStatus.CANCELLED: ProviderStatus.FAILED,
    ChargeStatus.PROCESSING: ProviderStatus.PENDING,
    ChargeStatus.SUCCEEDED: ProviderStatus.SETTLED,
}


class ChargeRecovery:
    """Finds where an unfinished charge stands, and adopts a stray one."""

    def __init__(self, processor: Processor, cards: CardCharges, confirmer: Confirmer) -> None:
        self._processor = processor
        self._deps = processor.deps
        self._cards = cards
        self._confirmer = confirmer

    async def recover(self, unfinished: UnfinishedAttempt) -> None:
        attempt: Attempt | None = unfinished.attempt
        request, held = _REQUESTS.of(unfinished.attempt), unfinished.hold.held
        if unfinished.attempt.provider_ref is None:
            if held or not self._deps.clearance.has_cleared():
                return
            try:
                attempt = await self._resolve_open_charges(unfinished, request)
            except OutcomeUnknown as error:
                log.warning("no answer yet", cause=str(error))
                await self._confirmer.postpone(unfinished.attempt)
                return
        if attempt:
            is_pending = unfinished.payment.state is State.ACKNOWLEDGED
            sent_at = None if is_pending else attempt.submitted_at
            await self._confirmer.charge(
                CardAttempt(attempt, request, sent_at, unfinished.blocking_reason, held)
            )

    async def adopt(self, stray: ProviderPayment) -> StrayOutcome:
        charge: ListedCharge = stray.original
        if charge.is_open:  # its confirm may still be on the way
            charge = replace(charge, status=(await self._cards.withdraw(charge.ref)).status)
        if charge.is_open:
            raise OutcomeUnknown("a stray charge is still open")
        async with self._deps.database.transaction(adoption.ACTOR) as tx:
            user_tx = await self._deps.lock_user(tx, charge.request.user_id)
            outcome, attempt = await adoption.adopt(user_tx, self._as_sent(charge))
            if attempt:
                await add_breaks(tx, amount_breaks(stray, attempt) if charge.moved_money else [])
                await self._deps.settler.settle(tx, [_result_of_stray(charge, attempt)])
        return outcome

    async def _resolve_open_charges(
        self, unfinished: UnfinishedAttempt, request: ChargeRequest
    ) -> Attempt | None:
        """Return the attempt to go on with, if any, for one that has no charge's id here.

        A backup taken between the two commits looks just like this, so a charge may have been
        confirmed, or be about to be. Of its open charges, one is used and the rest are cancelled.
        """
        attempt, blocking_reason = unfinished.attempt, unfinished.blocking_reason
        since, found, new_strays = (
            attempt.claimed_at - unfinished.hold.clock_offset - _CLOCK_SKEW,
            [],
            False,
        )
        async for page in self._cards.list_charges(since, request.customer):
            new_strays |= (await adopt_strays(self._processor, as_page(page))).has_new_strays
            found += [c for c in page.charges if c.is_open and _same_attempt(c.request, request)]
        if new_strays:
            return None
        # A copy of this database may have made a charge for another amount, or on another card.
        terms = (request.amount_cents, request.token)
        fitting = (c.ref for c in found if (c.request.amount_cents, c.request.token) == terms)
        chosen = None if blocking_reason else next(fitting, None)
        for ref in (charge.ref for charge in found if charge.ref != chosen):
            if (await self._cards.withdraw(ref)).status is not ChargeStatus.CANCELLED:
                return None  # it has been confirmed, and the next recovery will adopt it
        if blocking_reason:
            await self._deps.settler.record(results.parked(attempt, blocking_reason))
            return None
        if chosen is None:
            return attempt
        attempt = replace(attempt, provider_ref=chosen, submitted_at=unfinished.hold.now)
        return attempt if await self._confirmer.commit_ref(attempt) else None

    def _as_sent(self, charge: ListedCharge) -> SentPayment:
        request = charge.request
        return SentPayment(
            provider=self._processor.name,
            ref=charge.ref,
            payment_id=request.payment_id,
            # A decline is adopted too, or a card that must never be tried again would be.
            attempt=request.attempt if charge.tried else 0,
            moves_money=charge.moved_money,
            schedule_id=request.schedule_id,
            rail=Rail.CARD,
            direction=Direction.DEBIT,
            token=request.token,
            amount_cents=request.amount_cents,
            merchant=request.merchant,
            reference=request.reference,
            due_date=request.due_date,
            value_date=request.value_date,
            business_date=request.business_date,
            request=request,
        )


def _origin(request: ChargeRequest) -> Origin:
    return Origin(
        request.user_id, request.payment_id, request.attempt, request.schedule_id is not None
    )


def as_page(page: ChargePage) -> ProviderPage:
    def as_listed(charge: ListedCharge) -> ProviderPayment:
        terms = (Direction.DEBIT, charge.request.amount_cents, STATUSES[charge.status])
        return ProviderPayment(charge.ref, Rail.CARD, _origin(charge.request), *terms, charge)

    return ProviderPage(list(map(as_listed, page.charges)), page.newest)


def _result_of_stray(charge: ListedCharge, attempt: Attempt) -> Result:
    if charge.status is ChargeStatus.SUCCEEDED:
        return results.settled(attempt, charge.request.business_date)
    if charge.status is ChargeStatus.PROCESSING:
        return results.acknowledged(attempt)
    # Cancelling has wiped the reason for its decline, so the worst is assumed.
    return results.failed(replace(attempt, retryable=False), BankReason.DECLINED)


def _same_attempt(one: ChargeRequest, other: ChargeRequest) -> bool:
    return (one.payment_id, one.attempt) == (other.payment_id, other.attempt)
