"""One attempt at Stripe, from its claim to its result.

    create an unconfirmed charge -> commit its id -> confirm it -> settle the result

Only the charge whose id was committed is ever confirmed, and one charge succeeds at most once. So
any number of processes may run any part of this, any number of times, and money moves once, even
if Stripe forgets every idempotency key.

No reply is ever taken for a failure. The charge is read again, and a decline counts only after
the charge has been seen cancelled, when no confirm that is still on its way can succeed.

A payer who is there to authenticate the charge has ten minutes to do so in their browser. That is
still the one committed charge, and it is cancelled like any other before the attempt can fail.
"""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

import structlog

from actors.pipeline import results
from actors.pipeline.apis import own_account
from actors.pipeline.processor import Processor
from actors.runtime.group_commit import GroupCommit
from actors.runtime.quick_retries import retry_quickly
from gateway.cards import CardCharges, Charge, ChargeRequest, ChargeStatus, Decline, DeclineReason
from gateway.errors import AccountTrouble, KeyConflict, OutcomeUnknown, Refused
from storage.model.payments import Attempt
from storage.model.reasons import AnyReason, BankReason, Reason
from storage.tables.installation.restore_holds import Evidence
from storage.tables.payments import in_flight
from timers.rails import Rail

log = structlog.get_logger()

_TO_AUTHENTICATE = timedelta(minutes=10)
_BETWEEN_LOOKS_AT_THE_PAYER = timedelta(seconds=10)


@dataclass(slots=True)
class CardAttempt:
    """An attempt while this process is working on it."""

    attempt: Attempt
    request: ChargeRequest
    # The last time at which a confirm is known to have been sent, or None if the charge is pending.
    sent_at: datetime | None = None
    # If the charge turns out not to have been confirmed, it is cancelled for this reason, or waits.
    blocking_reason: Reason | None = None
    held: bool = False


class Confirmer:
    """Takes card attempts through the steps above, from whichever step each has reached."""

    def __init__(self, processor: Processor, cards: CardCharges) -> None:
        self._processor = processor
        self._deps = processor.deps
        self._cards = cards
        self._group_commit = GroupCommit(self._commit_refs)

    async def run(self) -> None:
        await self._group_commit.run()

    async def charge(self, card: CardAttempt) -> None:
        """Settle the attempt's result or, if Stripe does not say what that is, postpone it."""

        async def step() -> None:
            try:
                await self._carry_on(card)
            except OutcomeUnknown as error:
                generation = card.attempt.key_generation + error.key_spent
                card.attempt = replace(card.attempt, key_generation=generation)
                if not isinstance(error, AccountTrouble):
                    raise
                await self._wait_for_the_account(card.attempt, error)

        if error := await retry_quickly(step, step):
            log.warning("no answer yet", cause=str(error), checks=card.attempt.checks)
            await self.postpone(card.attempt)

    async def commit_ref(self, attempt: Attempt) -> bool:
        """Submit the attempt, and return whether its `provider_ref` is now the committed one."""
        return await self._group_commit.submit(attempt).result()

    async def postpone(self, attempt: Attempt) -> None:
        await self._deps.settler.postpone(attempt, self._deps.clock.now())

    async def _carry_on(self, card: CardAttempt) -> None:
        if ref := card.attempt.provider_ref:
            charge = await self._resume(card, ref)
        elif ref := await self._create(card):
            charge = await self._confirm(card, ref)
        else:
            return
        if charge.status is ChargeStatus.AWAITS_PAYER and not self._may_wait_for_payer(card):
            charge = await self._decline(card, ref, Decline(DeclineReason.AUTHENTICATION_REQUIRED))
        elif charge.status is ChargeStatus.DECLINED:
            assert charge.decline
            charge = await self._decline(card, ref, charge.decline)
        attempt, settler = card.attempt, self._deps.settler
        match charge.status:
            case ChargeStatus.SUCCEEDED:
                await settler.record(results.settled(attempt, self._day_paid(card)))
            case ChargeStatus.CANCELLED if attempt.reason is Reason.ACCOUNT_TROUBLE:
                await settler.record(results.put_back(attempt, Reason.ACCOUNT_TROUBLE))
            case ChargeStatus.CANCELLED:
                await settler.record(results.declined(attempt, attempt.reason or Reason.REFUSED))
            case ChargeStatus.PROCESSING:
                await settler.record(results.acknowledged(attempt))
                await self.postpone(attempt)
            case ChargeStatus.AWAITS_PAYER:
                await settler.postpone(attempt, self._deps.clock.now(), _BETWEEN_LOOKS_AT_THE_PAYER)
            case ChargeStatus.READY | ChargeStatus.DECLINED:
                raise OutcomeUnknown("the charge is still open")

    async def _wait_for_the_account(self, attempt: Attempt, trouble: AccountTrouble) -> None:
        """Hold the rail. An attempt with no committed charge has moved nothing, and is put back."""
        await own_account.hold_rails(self._processor, str(trouble))
        if attempt.provider_ref:
            await self.postpone(attempt)
        else:
            await self._deps.settler.record(results.put_back(attempt, Reason.ACCOUNT_TROUBLE))

    def _may_wait_for_payer(self, card: CardAttempt) -> bool:
        is_in_time = self._deps.clock.now() < card.attempt.claimed_at + _TO_AUTHENTICATE
        return card.request.payer_is_present and is_in_time and not card.blocking_reason

    async def _create(self, card: CardAttempt) -> str | None:
        """Create a charge, and return its id if that is the one that was committed."""
        try:
            ref = await self._cards.create_unconfirmed(card.request, card.attempt.key_generation)
        except Refused as refusal:
            log.warning("the provider refused the request", code=refusal.code)
            await self._deps.settler.record(results.failed(card.attempt, Reason.REFUSED))
            return None
        except KeyConflict:
            await self._deps.clearance.place_hold(Evidence.USED_KEY)
            # The guard adopts the other copy's charge if it was paid. If it was not, this attempt
            # goes on once the hold is lifted, and the used key would only hold it again.
            generation = card.attempt.key_generation + 1
            await self.postpone(replace(card.attempt, key_generation=generation))
            return None
        submitted = replace(card.attempt, provider_ref=ref)
        if not await self.commit_ref(submitted):
            return None
        card.attempt = submitted
        return ref

    async def _confirm(self, card: CardAttempt, ref: str) -> Charge:
        card.sent_at = self._deps.clock.now()
        return await self._cards.confirm(ref, card.request, card.attempt.key_generation)

    async def _resume(self, card: CardAttempt, ref: str) -> Charge:
        """Read a charge, and confirm or cancel it if that has not been done."""
        charge = await self._cards.read(ref)
        if charge.status is not ChargeStatus.READY:
            return charge
        if card.blocking_reason:
            card.attempt = replace(card.attempt, reason=card.blocking_reason)
            return await self._cancel(card, ref)
        if card.held or not self._deps.clearance.has_cleared():
            return charge
        return await self._confirm(card, ref)

    async def _decline(self, card: CardAttempt, ref: str, decline: Decline) -> Charge:
        card.attempt = replace(
            card.attempt,
            reason=_as_reason(decline.reason),
            retryable=decline.retryable,
            blocks_method=decline.card_is_dead,
        )
        return await self._cancel(card, ref)

    async def _cancel(self, card: CardAttempt, ref: str) -> Charge:
        # Cancelling wipes the reason at Stripe, so it is stored here first.
        async with self._deps.database.connection() as conn:
            await in_flight.save_progress(conn, card.attempt)
        return await self._cards.cancel(ref, card.request, card.attempt.key_generation)

    async def _commit_refs(self, attempts: list[Attempt]) -> list[bool]:
        async with self._deps.database.transaction(self._deps.actor) as tx:
            committed = await in_flight.submit(tx, attempts)
        return [attempt.provider_ref in committed for attempt in attempts]

    def _day_paid(self, card: CardAttempt) -> date:
        timetable = self._deps.reference_cache.loaded.timetable
        return timetable.business_date(Rail.CARD, card.sent_at or self._deps.clock.now())


def _as_reason(decline: DeclineReason) -> AnyReason:
    is_the_providers = decline in (DeclineReason.REFUSED, DeclineReason.ACCOUNT_TROUBLE)
    return Reason(decline) if is_the_providers else BankReason(decline)
