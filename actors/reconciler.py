"""Takes up the attempts that nobody is working on: after a crash, a takeover or a silence."""

from dataclasses import replace
from datetime import timedelta

from pydantic import TypeAdapter

from actors.guard import RestoreGuard
from actors.outcomes import Outcomes, abandonment
from actors.payer import Flight, Payer
from actors.rules.release import objection
from gateway.cards import CardProvider, ChargeRequest, ChargeStatus
from gateway.errors import Unanswered
from storage import flights, payments, warehouse
from storage.database import Database
from storage.flights import Situation
from storage.records import IN_FLIGHT, Attempt, Reason, State
from storage.warehouse import Hint

_REQUEST = TypeAdapter(ChargeRequest)
_CLOCK_SKEW = timedelta(hours=1)


class Reconciler:
    def __init__(
        self,
        database: Database,
        cards: CardProvider,
        payer: Payer,
        outcomes: Outcomes,
        guard: RestoreGuard,
    ) -> None:
        self._database = database
        self._cards = cards
        self._payer = payer
        self._outcomes = outcomes
        self._guard = guard

    async def take_up(self, hint: Hint) -> None:
        async with self._database.session() as session:
            payment = await payments.get(session, hint.user_id, hint.id)
            if payment is None or payment.state not in IN_FLIGHT:
                return
            attempts = await payments.attempts(session, payment.user_id, [payment.id])
            facts = (await warehouse.circumstances(session, [payment]))[payment.id]
            situation = await flights.situation(session, payment)
        attempt = attempts[payment.attempt_count - 1]
        request = _REQUEST.validate_python(attempt.request)
        against = objection(payment, facts, situation.now)

        if attempt.provider_ref is None:
            if situation.held or not self._guard.has_cleared():
                return
            try:
                carried_on = await self._before_sending(attempt, request, situation, against)
            except Unanswered:
                await self._payer.postpone(attempt)
                return
            if carried_on is None:
                return
            attempt = carried_on

        await self._payer.pay(
            Flight(
                attempt,
                request,
                sent_at=None if payment.state is State.ACKNOWLEDGED else attempt.submitted_at,
                withdrawal=Reason.PAID_ELSEWHERE if situation.paid_elsewhere else against,
                held=situation.held,
            )
        )

    async def _before_sending(
        self, attempt: Attempt, request: ChargeRequest, situation: Situation, against: Reason | None
    ) -> Attempt | None:
        """The attempt to go on with, if any, for one that has no charge's id here.

        A backup taken between the two commits looks just like this, so a charge may have been
        confirmed, or be about to be. Of its open charges, one is used and the rest are cancelled.
        """
        since = attempt.claimed_at - situation.clock_offset - _CLOCK_SKEW
        if (loose := await self._guard.loose_charges(request, since)) is None:
            return None
        chosen = loose.pop(0) if loose and not against else None
        for ref in loose:
            if (await self._cards.withdraw(ref)).status is not ChargeStatus.CANCELLED:
                return None  # it has been confirmed, and the next look will adopt it
        if against:
            await self._outcomes.record(abandonment(attempt, against))
            return None
        attempt = replace(attempt, provider_ref=chosen, submitted_at=situation.now)
        return attempt if chosen is None or await self._outcomes.submit(attempt) else None
