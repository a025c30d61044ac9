"""Takes up the attempts that nobody is working on: after a crash, a takeover or a silence."""

from datetime import timedelta

from pydantic import TypeAdapter

from actors.guard import RestoreGuard
from actors.outcomes import Outcomes, abandonment
from actors.payer import Flight, Payer
from actors.rules.release import objection
from gateway.cards import ChargeRequest
from gateway.errors import Unanswered
from storage import flights, payments, warehouse
from storage.database import Database
from storage.records import IN_FLIGHT, Reason, State
from storage.warehouse import Hint

_REQUEST = TypeAdapter(ChargeRequest)
_CLOCK_SKEW = timedelta(hours=1)


class Reconciler:
    def __init__(
        self, database: Database, payer: Payer, outcomes: Outcomes, guard: RestoreGuard
    ) -> None:
        self._database = database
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
            # A backup can be taken between the two commits, and then this is all that it shows.
            since = attempt.claimed_at - situation.clock_offset - _CLOCK_SKEW
            try:
                if await self._guard.finds_strays_of(request.customer, since):
                    return
            except Unanswered:
                await self._payer.postpone(attempt)
                return
            if against:
                await self._outcomes.record(abandonment(attempt, against))
                return

        await self._payer.pay(
            Flight(
                attempt,
                request,
                sent_at=None if payment.state is State.ACKNOWLEDGED else attempt.submitted_at,
                withdrawal=Reason.PAID_ELSEWHERE if situation.paid_elsewhere else against,
                held=situation.held,
            )
        )
