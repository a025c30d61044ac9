"""Sending a stored request again, for a provider that makes one payment for each idempotency key.

A refusal ends an attempt only if it answers the one and only send. Once a request has gone out
twice, a refusal says nothing about the other, and an empty look-up does not rule out a frozen
process that will still send. So "sent again" is committed before each repeat.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import datetime, timedelta

from actors.pipeline import results
from actors.pipeline.processor import Dependencies
from actors.pipeline.results import Result
from actors.rules.refusals import Conflict
from storage.model.payments import Attempt
from storage.model.reasons import Reason
from storage.postgres.database import Transaction
from storage.tables.installation import restore_holds
from storage.tables.payments import in_flight, payments

_LONGEST_SEND = timedelta(minutes=10)  # with every wait for a turn, every 429 and the timeout


async def mark_resent(deps: Dependencies, attempt: Attempt) -> bool:
    """Commit that the request is about to go again. Return False if it no longer may."""
    async with deps.database.transaction(deps.actor) as tx:
        current = await _lock_unfinished(tx, attempt)
        if current is None or current.provider_ref or current.given_up:
            return False
        await in_flight.save_send_details(tx, [replace(current, resent_at=tx.now)])
    return True


async def settle_refusal(deps: Dependencies, refusal: Result) -> None:
    """Settle the result of a first send that was refused, unless there has been another."""
    async with deps.database.transaction(deps.actor) as tx:
        await deps.lock_user(tx, refusal.attempt.user_id)  # a dispute may be being recorded
        current = await _lock_unfinished(tx, refusal.attempt)
        if current and not (current.provider_ref or current.resent_at):
            await deps.settler.settle(tx, [refusal])


async def put_back_if_superseded(deps: Dependencies, absent: Attempt) -> bool:
    """End an attempt that its provider has just been seen not to have, if a later one was made.

    That is a stray which a restored database cannot adopt while this attempt is open. In the days
    that were lost, this one must have been turned away.
    """
    async with deps.database.transaction(deps.actor) as tx:
        current = await _lock_unfinished(tx, absent)
        if current is None or current.provider_ref or tx.now < _quiet_at(current):
            return False
        if not await restore_holds.has_unmatched(tx, absent.user_id, absent.payment_id):
            return False
        await deps.settler.settle(tx, [results.put_back(current, Reason.ACCOUNT_TROUBLE)])
    return True


async def give_up(
    deps: Dependencies, operator: str, attempt: Attempt, find: Callable[[Attempt], Awaitable[bool]]
) -> None:
    """Fail an attempt on an operator's word, unless `find` finds and records its payment.

    Duly may have a send of its own on the way, so this first stops any more of them. It fails the
    payment only once the last must have ended, and the provider still has nothing.
    """
    async with deps.database.transaction(operator) as tx:
        if (stopped := await _lock_unfinished(tx, attempt)) is None:
            raise Conflict(None, "This payment now has an outcome. Look at it again.")
        await in_flight.save_send_details(tx, [replace(stopped, given_up=True)])
    if (quiet_at := _quiet_at(stopped)) > tx.now:
        raise Conflict(
            None,
            "Duly will not send this again, but its last request may still be on the way. "
            f"Ask the provider again after {quiet_at:%Y-%m-%dT%H:%M:%SZ}, and then repeat this.",
        )
    if await find(stopped):
        raise Conflict(None, "The provider has this payment, so its outcome will come from there.")
    async with deps.database.transaction(operator) as tx:
        current = await _lock_unfinished(tx, stopped)
        if current and current.provider_ref == stopped.provider_ref:
            await deps.settler.settle(tx, [results.failed(current, Reason.NEVER_SENT)])


def _quiet_at(attempt: Attempt) -> datetime:
    """Return when the attempt's last send must have ended."""
    return (attempt.resent_at or attempt.claimed_at) + _LONGEST_SEND


async def _lock_unfinished(tx: Transaction, attempt: Attempt) -> Attempt | None:
    """Return the attempt as it now is, unless it has an outcome."""
    await in_flight.lock(tx, [(attempt.user_id, attempt.payment_id)])
    attempts = await payments.attempts(tx, attempt.user_id, [attempt.payment_id])
    return next((a for a in attempts if a.number == attempt.number and not a.outcome), None)
