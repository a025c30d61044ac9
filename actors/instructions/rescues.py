"""Trying a payment again at its payer's word: by name, or by replacing its method."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any
from uuid import UUID

from actors.instructions import schedules
from actors.instructions.desk import Desk
from actors.instructions.locks import lock_agenda, lock_payment
from actors.instructions.payments import no_such_payment, with_method
from actors.instructions.twins import check_not_replaced
from actors.rules import intake, retries
from actors.rules.agenda import Agenda
from actors.rules.dating import rewarehoused
from actors.rules.refusals import Conflict, Refusal
from storage import payments
from storage.records import IN_FLIGHT, Payment, Reason, State
from timers.rails import Rail

_MOST_RESCUED = 100


async def retry(desk: Desk, payment_id: UUID, method_id: UUID | None) -> Payment:
    """Now, whether it has failed, is waiting for its next try, or is parked for its payer."""
    tx = desk.tx
    locked = await lock_payment(tx, desk.timetable, desk.user.id, payment_id)
    if (payment := locked.payment) is None:
        raise no_such_payment()
    _check_can_be_retried(payment)
    intake.check_user(desk.user)
    if locked.agenda and "payment_method_id" not in payment.amended:
        method_id = method_id or locked.agenda.schedule.payment_method_id
    earliest = max(tx.now, payment.release_after or tx.now)
    payment = replace(payment, dismissed=False, timing=replace(payment.timing, not_before=earliest))
    was, payment = payment, rewarehoused(payment, desk.timetable, earliest, Reason.RETRY)
    await check_not_replaced(tx, was, payment)
    payment = locked.payment = await with_method(desk, payment, method_id)
    if locked.is_stopped(desk.today(payment.captured_zone)):
        raise Conflict(None, "Its schedule is closed or paused. Make a single payment instead.")
    if payment.rail is Rail.CARD and payment.attempt_count:
        recent = await payments.recent_retries(tx, payment, tx.now)
        if not retries.networks_allow_another(recent):
            raise Conflict(
                "payment_method_id",
                "This card has had all the retries allowed. Give another method.",
            )
    return await locked.become(tx, payment)


async def edit_schedule(
    desk: Desk, schedule_id: UUID, changed: Mapping[str, Any], *, rescue: bool
) -> Agenda:
    if not (rescue and (method_id := changed.get("payment_method_id"))):
        return await schedules.edit(desk, schedule_id, changed)
    async with rescuing(desk, method_id, schedule_id=schedule_id):
        agenda = await schedules.edit(desk, schedule_id, changed)
    return await lock_agenda(desk.tx, desk.timetable, desk.user.id, schedule_id) or agenda


@asynccontextmanager
async def rescuing(
    desk: Desk,
    new_method_id: UUID,
    *,
    old_method_id: UUID | None = None,
    schedule_id: UUID | None = None,
) -> AsyncIterator[None]:
    """Around a change of method: what the old one left unpaid is then tried on the new one."""
    stranded = await payments.stranded(
        desk.tx,
        desk.user.id,
        method_id=old_method_id,
        schedule_id=schedule_id,
        since=desk.today() - retries.RESCUED_WITHIN,
        limit=_MOST_RESCUED,
    )
    yield
    for payment in stranded:
        if payment.payment_method_id != new_method_id and retries.new_method_rescues(payment):
            with suppress(Refusal):  # it stays as it is, and a retry by name says why
                await retry(desk, payment.id, new_method_id)


def _check_can_be_retried(payment: Payment) -> None:
    if payment.state in IN_FLIGHT:
        raise Conflict(
            None, "The provider has not yet said what became of the last attempt. Wait for that."
        )
    if payment.state is State.PARKED and not retries.can_be_retried(payment):
        remedy = (
            "Give it an `amount_cents`"
            if payment.reason == Reason.OVER_CAP
            else "Wait for an operator"
        )
        raise Conflict(None, f"This payment is parked. {remedy}, or cancel it.")
    if not retries.can_be_retried(payment):
        raise Conflict(None, f"This payment is {payment.state}, and has no failure to try again.")
    if payment.attempt_count >= retries.MAX_ATTEMPTS:
        raise Conflict(
            None, f"This payment has been tried {retries.MAX_ATTEMPTS} times. Make a new one."
        )
