"""Step 4 of a payment: commit what came of it.

Every result goes through `Settler.settle`, whichever provider it is from, and whether it came as a
reply, a poll, a webhook, a file or an adoption. The new state, its history, the posting, the
receipt number, the notice, and any retry, block or second leg are one commit. The database lets
only a payment's latest attempt move it, and only once, so a result can be settled any number of
times.

These commits are not fenced by a lease. What a provider has done is true whoever owns the shard.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

import trio

from actors.commands import manual_retries
from actors.commands.conditions import legs
from actors.commands.locks import lock_payment
from actors.commands.methods import blocks, lifecycle
from actors.commands.money_back import given_back
from actors.commands.money_back import returns as money_back
from actors.commands.reference_data import ReferenceCache
from actors.commands.user_transaction import UserTransaction
from actors.pipeline.results import Result
from actors.rules import release, retries, returns
from actors.rules.notices import notices_for
from actors.runtime.group_commit import GroupCommit
from actors.runtime.metrics import PaymentMetrics
from storage.crypto.vault import Vault
from storage.model.payments import Attempt, Direction, Payment, State
from storage.model.writes import Writes
from storage.postgres.database import Database, Transaction
from storage.tables.installation import jobs
from storage.tables.payments import in_flight, payments, postings
from storage.tables.payments.in_flight import Outcome
from storage.tables.payments.writes import flush
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail

# To alerts.sql, a check that is further off than this means that the provider has answered.
_LONGEST_BETWEEN_CHECKS = timedelta(minutes=10)
OWN_ACCOUNTS_JOB = "own_accounts"  # which lets a payment that was put back go again
_UNFINISHED = (State.ACKNOWLEDGED, State.WAREHOUSED)


class Settler:
    """Commits the results of attempts, with all that follows from each."""

    def __init__(
        self,
        database: Database,
        reference_cache: ReferenceCache,
        vault: Vault,
        actor: str,
        metrics: PaymentMetrics,
        retry_days: Mapping[Rail, Sequence[int]],
    ) -> None:
        self._database = database
        self._reference_cache = reference_cache
        self._vault = vault
        self._actor = actor
        self._metrics = metrics
        self._retry_days = retry_days
        # A decline waits for its user's and its schedule's locks, which must not delay the rest.
        self._plain, self._declines = GroupCommit(self._commit), GroupCommit(self._commit)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._plain.run)
            nursery.start_soon(self._declines.run)

    async def record(self, result: Result) -> None:
        """Settle one result, in a commit that it shares with other payments' results."""
        group = self._declines if result.is_decline_or_return else self._plain
        await group.submit(result).result()

    async def settle(self, tx: Transaction, results: Sequence[Result]) -> list[Payment]:
        """Settle results in the caller's transaction, and return the payments that they moved."""
        plain = [result.outcome for result in results if not result.is_decline_or_return]
        moved = await self._write(tx, plain) if plain else []
        unpaid = [result for result in results if result.is_decline_or_return]
        for result in sorted(unpaid, key=lambda result: result.attempt.user_id):
            moved += await self._write_unpaid(tx, result)
        finished = [payment for payment in moved if payment.state not in _UNFINISHED]
        tx.after_commit.extend(partial(self._metrics.finished, payment) for payment in finished)
        return moved

    async def postpone(
        self, attempt: Attempt, now: datetime, longest: timedelta = _LONGEST_BETWEEN_CHECKS
    ) -> None:
        """Leave an attempt with no result yet to recovery, which looks at it ever less often."""
        wait = min(timedelta(seconds=2 ** min(attempt.checks, 20)), longest)
        async with self._database.connection() as conn:
            await in_flight.save_progress(conn, attempt, check_at=now + wait)

    async def _commit(self, results: list[Result]) -> list[None]:
        async with self._database.transaction(self._actor) as tx:
            await self.settle(tx, results)
        return [None] * len(results)

    async def _write(
        self,
        tx: Transaction,
        outcomes: list[Outcome],
        returned_on: date | None = None,
        **facts: Any,
    ) -> list[Payment]:
        """Move the payments, post them, tell their users these `facts`, and see to what follows."""
        moved = await in_flight.record(tx, outcomes)
        await postings.post(tx, moved, returned_on or local_date(tx.now, RAIL_ZONE))
        notices = [notice for payment in moved for notice in notices_for(payment, None, **facts)]
        waiting = {p.id: release.put_back(p) for p in moved if p.state is State.WAREHOUSED}
        if waiting:
            await jobs.hurry(tx, [OWN_ACCOUNTS_JOB])
        await flush(tx, Writes(payments=waiting, notices=notices))
        timetable = (await self._reference_cache.of(tx)).timetable
        await legs.follow(tx, timetable, [p for p in moved if p.state is State.SETTLED])
        await legs.stop_later_legs(tx, [p for p in moved if p.state is State.RETURNED])
        await money_back.follow(tx, moved)
        return moved

    async def _write_unpaid(self, tx: Transaction, result: Result) -> list[Payment]:
        """Write a decline or a return, with the next try if there may be one, and any block."""
        attempt, outcome, entry = result.attempt, result.outcome, result.returned
        user_tx = await UserTransaction.open(
            tx, attempt.user_id, self._reference_cache, self._vault
        )
        locked = await lock_payment(tx, user_tx.timetable, attempt.user_id, attempt.payment_id)
        assert locked.payment
        assert outcome.reason
        usual_at = await self._usual_retry_at(user_tx, locked.payment, result)
        given_back_by = await given_back.kind_asked_for(tx, locked.payment)
        again = None
        if given_back_by is None:
            again = await manual_retries.next_try(user_tx, locked, outcome.reason, usual_at)
        blocks_method = (
            returns.blocks_for(locked.payment, entry.reason) if entry else attempt.blocks_method
        )
        if entry and usual_at is None:
            is_credit = attempt.direction is Direction.CREDIT
            outcome = replace(outcome, retryable=is_credit and not blocks_method)
        moved = await self._write(
            tx,
            [outcome],
            entry.returned_on if entry else None,
            return_code=entry.code if entry else None,
            tried_again_at=again.at if again else None,
            method_blocked=blocks_method,
            given_back_by=given_back_by,
            will_be_paid=False if locked.is_past_the_end(locked.payment) else None,
        )
        if moved and again:
            await locked.save(tx, manual_retries.planned_retry(user_tx, moved[0], again))
        if entry and blocks_method:
            await blocks.record_return(user_tx, entry, attempt.payment_method_id)
        elif moved and blocks_method and attempt.payment_method_id and outcome.reason:
            await lifecycle.block(user_tx, attempt.payment_method_id, outcome.reason)
        return moved

    async def _usual_retry_at(
        self, user_tx: UserTransaction, payment: Payment, result: Result
    ) -> datetime | None:
        """Return when the rail's own rules would try the same method again, if they would."""
        tx, attempt, reason = user_tx.tx, result.attempt, result.outcome.reason
        attempts = await payments.attempts(tx, attempt.user_id, [attempt.payment_id])
        if entry := result.returned:
            is_debit = attempt.direction is Direction.DEBIT
            may = is_debit and returns.may_present_again(entry.code, attempts, tx.now)
            return returns.present_again_at(user_tx.timetable, tx.now) if may else None
        assert reason
        days = sorted(self._retry_days[attempt.rail])
        at = retries.after_decline(attempt, reason, attempts, days, tx.now)
        if attempt.rail is not Rail.CARD:
            return at
        recent = await payments.recent_retries(tx, payment, at or tx.now)
        return at if retries.networks_allow_another(recent) else None
