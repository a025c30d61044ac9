"""One refund at Stripe, from its claim to its result.

    commit `submitted` with the claim -> send the stored request -> settle what Stripe says

A refund has no unconfirmed step, so the request itself moves the money. Stripe forgets its key
after a day, and would then make a partial refund a second time. It is still made at most once:

1. The attempt is committed before the first send, and its ids are in the refund's metadata.
2. Before any repeat, the charge's refunds are listed. One with those ids is this one.
3. A list does not show a request that is still on its way. So a repeat goes only under the first
   key, whatever Stripe answered to that, and only while Stripe is sure to have kept it.
4. After that Duly only looks. What stays unknown pages an operator, who can fail it.

A refusal counts only under the rules in `pipeline/apis/resends.py`. After a restore, the metadata
and the charge lead back to the refund and its original, and the restore guard adopts it.
"""

from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from functools import partial

import structlog
import trio

from actors.commands.conditions import legs
from actors.commands.locks import lock_payment
from actors.commands.user_transaction import UserTransaction
from actors.pipeline import adoption, results
from actors.pipeline.adoption import SentPayment
from actors.pipeline.apis import own_account, resends
from actors.pipeline.apis.stored_requests import RequestReader
from actors.pipeline.listing import ProviderPayment, ProviderStatus, amount_breaks, attempt_of
from actors.pipeline.processor import Processor
from actors.pipeline.revalidation import UnfinishedAttempt
from actors.runtime.quick_retries import retry_quickly
from gateway.bank import Origin
from gateway.card_refunds import (
    KEYS_KEPT_FOR,
    NOTHING_LEFT,
    CardRefunds,
    Refund,
    RefundRequest,
    RefundStatus,
)
from gateway.cards import ChargeStatus, ListedCharge
from gateway.errors import AccountTrouble, KeyConflict, OutcomeUnknown, Refused
from storage.model import identity
from storage.model.payments import Attempt, Direction, Payment, State
from storage.model.reasons import BankReason, Reason
from storage.postgres.database import Transaction
from storage.tables.installation.restore_holds import Evidence, StrayOutcome
from storage.tables.operations.breaks import add_breaks
from storage.tables.payments import in_flight, originals, payments
from timers.rails import Rail

log = structlog.get_logger()

_REQUESTS = RequestReader(RefundRequest)
# From the claim, which is before the key's first use. The rest is for a request that is slow.
_SENT_WITHIN = KEYS_KEPT_FOR - timedelta(hours=2)
_FIRST_CHECK = timedelta(seconds=5)
_LONGEST_BETWEEN_CHECKS = timedelta(hours=1)  # of a pending refund, whose event comes sooner
_STATUSES = {
    RefundStatus.PENDING: ProviderStatus.PENDING,
    RefundStatus.SUCCEEDED: ProviderStatus.SETTLED,
    RefundStatus.FAILED: ProviderStatus.RETURNED,  # since it may have succeeded first
}


class Refunder:
    """Takes refunds through the steps above, and records what Stripe says of any refund."""

    def __init__(self, processor: Processor, stripe: CardRefunds) -> None:
        self._processor = processor
        self._deps = processor.deps
        self._stripe = stripe

    async def submit(self, attempt: Attempt) -> None:
        again = partial(self._find_or_resend, attempt, may_send=True)
        if await retry_quickly(partial(self._send_first, attempt), again):
            await self._deps.settler.postpone(attempt, self._deps.clock.now())

    async def recover(self, unfinished: UnfinishedAttempt) -> None:
        may_send = not (unfinished.hold.held or unfinished.blocking_reason)
        # An id that was recorded before the guard had looked could hide strays that are older.
        if self._deps.clearance.has_cleared():
            with suppress(OutcomeUnknown):
                await self._find_or_resend(unfinished.attempt, may_send=may_send)
                return
        await self._deps.settler.postpone(unfinished.attempt, self._deps.clock.now())

    async def find(self, attempt: Attempt) -> bool:
        """Record the attempt's refund, and return whether Stripe has one."""
        if attempt.provider_ref:
            refund = await self._stripe.look_for_refund(attempt.provider_ref)
        else:
            request = _REQUESTS.of(attempt)
            refund = await self._stripe.find_refund(request)
            if refund and refund.amount_cents != request.amount_cents:
                await self._deps.clearance.place_hold(Evidence.USED_KEY)
        if refund:
            await self.record(refund)
        return refund is not None

    async def record(self, refund: Refund) -> None:
        """Settle a refund as far as it has gone. One that was made outside Duly is written in."""
        deps = self._deps
        async with deps.database.transaction(deps.actor) as tx:
            user_tx = await deps.lock_user(tx, refund.charge.request.user_id)
            if refund.payment_id is None:
                refund = await self._identified(tx, refund)
            if refund.payment_id is None:
                await self._write_in(user_tx, refund)
            origin = _origin(refund)
            await in_flight.lock(tx, [(origin.user_id, origin.payment_id)])
            attempts = await payments.attempts(tx, origin.user_id, [origin.payment_id])
            # One of Duly's that is not known here is for the restore guard.
            if attempt := attempt_of(as_listed(refund), attempts):
                await self._settle(tx, attempt, refund)

    async def adopt(self, refund: Refund) -> StrayOutcome:
        async with self._deps.database.transaction(adoption.ACTOR) as tx:
            user_tx = await self._deps.lock_user(tx, refund.charge.request.user_id)
            outcome, attempt = await adoption.adopt(user_tx, self._as_sent(refund))
            if attempt:
                await self._settle(tx, attempt, refund)
        return outcome

    async def lock_original(self, user_tx: UserTransaction, charge: ListedCharge) -> Payment | None:
        """Lock the payment that a charge paid, and settle it if that had not been heard of."""
        tx, key = user_tx.tx, (user_tx.user.id, charge.request.payment_id)
        payment = (await lock_payment(tx, user_tx.timetable, *key)).payment
        attempts = await payments.attempts(tx, key[0], [key[1]])
        if not (payment and attempts and attempts[-1].provider_ref == charge.ref):
            return None
        if payment.state is not State.SETTLED and charge.status is ChargeStatus.SUCCEEDED:
            paid = results.settled(attempts[-1], attempts[-1].business_date)
            payment = next(iter(await self._deps.settler.settle(tx, [paid])), payment)
        return payment if payment.state is State.SETTLED else None

    async def _send_first(self, attempt: Attempt) -> None:
        try:
            await self._send(attempt)
        except AccountTrouble:
            await resends.settle_refusal(
                self._deps, results.put_back(attempt, Reason.ACCOUNT_TROUBLE)
            )
        except Refused as refusal:
            log.warning("the provider refused the refund", code=refusal.code)
            reason = Reason.NOTHING_LEFT if refusal.code == NOTHING_LEFT else Reason.REFUSED
            await resends.settle_refusal(self._deps, results.failed(attempt, reason))

    async def _find_or_resend(self, attempt: Attempt, *, may_send: bool) -> None:
        """Record its refund, or raise `OutcomeUnknown`."""
        try:
            if await self.find(attempt):
                return
            if await resends.put_back_if_superseded(self._deps, attempt):
                return
            if (
                may_send
                and self._seconds_left(attempt)
                and await resends.mark_resent(self._deps, attempt)
            ):
                await self._send(attempt)
                return
        except (OutcomeUnknown, Refused) as error:
            log.warning("no answer yet", cause=str(error), checks=attempt.checks)
        raise OutcomeUnknown("the provider has not said what became of the refund")

    async def _send(self, attempt: Attempt) -> None:
        refund = None
        try:
            with trio.move_on_after(self._seconds_left(attempt)):
                refund = await self._stripe.refund(_REQUESTS.of(attempt))
        except AccountTrouble as trouble:
            await own_account.hold_rails(self._processor, str(trouble))
            raise
        except KeyConflict:
            await self._deps.clearance.place_hold(Evidence.USED_KEY)
        if refund is None:
            raise OutcomeUnknown("the refund's key can no longer be relied on")
        await self.record(refund)

    def _seconds_left(self, attempt: Attempt) -> float:
        """Return for how much longer the attempt's request may be sent."""
        return max((attempt.claimed_at + _SENT_WITHIN - self._deps.clock.now()).total_seconds(), 0)

    async def _identified(self, tx: Transaction, refund: Refund) -> Refund:
        """Know one of Duly's by Stripe's id, if someone has since edited its metadata."""
        charged = refund.charge.request
        original = await payments.get(tx, charged.user_id, charged.payment_id)
        known = await originals.going_back(tx, [original] if original else [])
        attempts = await payments.attempts(tx, charged.user_id, [each.id for each in known])
        if made := next((each for each in attempts if each.provider_ref == refund.ref), None):
            return replace(refund, payment_id=made.payment_id, attempt=made.number)
        return refund

    async def _write_in(self, user_tx: UserTransaction, refund: Refund) -> None:
        """A refund of a charge that paid nothing here, such as a stray's, is left out."""
        if original := await self.lock_original(user_tx, refund.charge):
            await adoption.write_in(user_tx, self._as_sent(refund))
            await legs.review(user_tx.tx, user_tx.timetable, [original])

    async def _settle(self, tx: Transaction, attempt: Attempt, refund: Refund) -> None:
        attempt = replace(attempt, provider_ref=refund.ref)
        await in_flight.save_send_details(tx, [attempt])
        await add_breaks(tx, amount_breaks(as_listed(refund), attempt))
        reason = BankReason.INVALID_CARD if refund.card_is_gone else BankReason.RETURNED
        if refund.status is RefundStatus.SUCCEEDED:
            result = results.settled(attempt, self._today())
        elif refund.status is RefundStatus.PENDING:
            result = results.acknowledged(attempt)
        elif attempt.outcome is State.SETTLED:
            result = results.failed_after_settling(attempt, reason)
        else:
            result = results.failed(attempt, reason)
        await self._deps.settler.settle(tx, [result])
        if refund.status is RefundStatus.PENDING:
            wait = min(max(tx.now - attempt.claimed_at, _FIRST_CHECK), _LONGEST_BETWEEN_CHECKS)
            await in_flight.check_again(tx, {(attempt.user_id, attempt.payment_id): tx.now + wait})

    def _as_sent(self, refund: Refund) -> SentPayment:
        origin, charged, today = _origin(refund), refund.charge.request, self._today()
        whose = (origin.user_id, origin.payment_id, origin.attempt, charged.payment_id)
        return SentPayment(
            provider=self._processor.name,
            ref=refund.ref,
            payment_id=origin.payment_id,
            attempt=origin.attempt,
            moves_money=refund.status is not RefundStatus.FAILED,
            schedule_id=None,
            rail=Rail.CARD,
            direction=Direction.CREDIT,
            token=charged.token,
            amount_cents=refund.amount_cents,
            merchant=charged.merchant,
            reference=charged.reference,
            due_date=today,
            value_date=today,
            business_date=today,
            request=RefundRequest(*whose, refund.charge.ref, refund.amount_cents),
            original_payment_id=charged.payment_id,
        )

    def _today(self) -> date:
        timetable = self._deps.reference_cache.loaded.timetable
        return timetable.business_date(Rail.CARD, self._deps.clock.now())


def as_listed(refund: Refund) -> ProviderPayment:
    """Return a refund in the form in which every provider's payments are compared."""
    terms = (Direction.CREDIT, refund.amount_cents, _STATUSES[refund.status])
    return ProviderPayment(refund.ref, Rail.CARD, _origin(refund), *terms, refund)


def _origin(refund: Refund) -> Origin:
    charged, refund_id = (
        refund.charge.request,
        refund.payment_id or identity.outside_refund(refund.ref),
    )
    return Origin(charged.user_id, refund_id, refund.attempt or 1, False, charged.payment_id)
