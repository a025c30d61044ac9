"""The second and third commits of a payment: the provider's id, and what came of it.

An outcome's state, history, receipt number and notice are one commit. Replies, polls and adoptions
all go through `apply`, and the database lets only the latest attempt move its payment, once.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime

from actors.batcher import Batcher
from actors.observer import Observer
from actors.rules.notices import notices_for
from storage import flights, identity
from storage.changes import Changes
from storage.database import Database, Transaction
from storage.flights import Outcome
from storage.records import Attempt, Payment, State


def success(attempt: Attempt, settlement_date: date) -> Outcome:
    receipt_number = identity.receipt_number(attempt.payment_id)
    settled = Outcome.of(attempt, State.SETTLED)
    return replace(settled, settlement_date=settlement_date, receipt_number=receipt_number)


def failure(attempt: Attempt, reason: str) -> Outcome:
    return replace(Outcome.of(attempt, State.FAILED), reason=reason, retryable=attempt.retryable)


def pending(attempt: Attempt) -> Outcome:
    return Outcome.of(attempt, State.ACKNOWLEDGED)


def abandonment(attempt: Attempt, reason: str) -> Outcome:
    """For an attempt that has no provider's id, and so has moved nothing."""
    return replace(Outcome.of(attempt, State.PARKED), provider_ref=None, reason=reason)


async def apply(tx: Transaction, outcomes: Sequence[Outcome]) -> list[Payment]:
    moved = await flights.record(tx, outcomes)
    await Changes(notices=[n for payment in moved for n in notices_for(payment)]).write(tx)
    return moved


class Outcomes:
    """These commits are not fenced by a lease: what a provider has done is true for any owner."""

    def __init__(self, database: Database, actor: str, observer: Observer) -> None:
        self._database = database
        self._actor = actor
        self._observer = observer
        self.submissions = Batcher(self._commit_submissions)
        self.results = Batcher(self._commit_results)

    async def submit(self, attempt: Attempt) -> bool:
        """Whether this attempt's `provider_ref` is now the committed one."""
        return await self.submissions.submit(attempt).result()

    async def record(self, outcome: Outcome) -> None:
        await self.results.submit(outcome).result()

    async def note(self, attempt: Attempt, check_at: datetime | None = None) -> None:
        async with self._database.session() as session:
            await flights.note(session, attempt, check_at)

    async def _commit_submissions(self, attempts: list[Attempt]) -> list[bool]:
        async with self._database.transaction(self._actor) as tx:
            committed = await flights.submit(tx, attempts)
        return [attempt.provider_ref in committed for attempt in attempts]

    async def _commit_results(self, outcomes: list[Outcome]) -> list[None]:
        async with self._database.transaction(self._actor) as tx:
            moved = await apply(tx, outcomes)
        for payment in moved:
            if payment.state is not State.ACKNOWLEDGED:
                self._observer.finished(payment)
        return [None] * len(outcomes)
