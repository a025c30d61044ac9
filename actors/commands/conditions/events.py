"""Taking an event from the operator's backend, once. Bills and deposits go on to their modules."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal
from uuid import UUID

from actors.commands.conditions import bills, deposits, firing
from actors.commands.conditions.firing import EventEffect
from actors.commands.user_transaction import UserTransaction
from actors.rules.conditions import funding, triggers
from actors.rules.conditions.triggered import triggered_payment, with_cap_applied
from actors.rules.refusals import Conflict, Invalid
from actors.rules.schedules import intake
from actors.rules.schedules.plan import SchedulePlan
from storage.model.conditions import Account, OnLowBalance
from storage.model.events import BalanceEvent, BillEvent, Event
from storage.tables.conditions import balances, events
from storage.tables.conditions.events import StoredEvent
from storage.tables.payments import payments
from storage.tables.payments.writes import flush

# A balance from further ahead would make all the true ones after it look stale.
_CLOCK_SKEW = timedelta(minutes=5)


@dataclass(frozen=True, slots=True)
class EventResult:
    """The outcome of reporting an event, with the payments that it made or changed."""

    outcome: Literal["applied", "stale", "duplicate"]
    payment_ids: tuple[UUID, ...]


async def take(user_tx: UserTransaction, event: Event, *, is_separate: bool = False) -> EventResult:
    """Apply an event and record it. An event that has come before changes nothing.

    `is_separate` says that a bill is owed as well as any other that is due on its date.
    """
    intake.check_not_erased(user_tx.user)
    tx, user_id = user_tx.tx, user_tx.user.id
    revision = event.revision if isinstance(event, BillEvent) else 0
    content = events.content_of(event)
    earlier = await events.revisions(tx, user_id, event)
    if same := next((each for each in earlier if each.revision == revision), None):
        if same.content != content:
            remedy = "a higher `revision`" if isinstance(event, BillEvent) else "a new id"
            raise Conflict("id", f"This event has come before, with other content. Give {remedy}.")
        return EventResult("duplicate", same.payment_ids)

    if isinstance(event, BillEvent):
        if not (earlier or is_separate):
            await bills.check_is_no_repeat(user_tx, event)
        effect = await bills.report(user_tx, event, earlier)
    elif event.occurred_at > tx.now + _CLOCK_SKEW:
        raise Invalid("occurred_at", f"This is in the future. It is now {tx.now:%FT%TZ}.")
    elif isinstance(event, BalanceEvent):
        effect = await _report_balance(user_tx, event)
    else:
        effect = await deposits.report(user_tx, event)
    outcome: Literal["applied", "stale"] = "stale" if effect.is_stale else "applied"
    ids, fired = tuple(effect.payment_ids), tuple(effect.fired_schedule_ids)
    key = (user_id, event.type, event.account, event.id, revision)
    await events.add(tx, StoredEvent(*key, content, tx.now, outcome, ids, fired))
    return EventResult(outcome, ids)


async def _report_balance(user_tx: UserTransaction, event: BalanceEvent) -> EventEffect:
    tx, account, effect = user_tx.tx, Account(user_tx.user.id, event.account), EventEffect()
    plans = await firing.lock_watching(user_tx, OnLowBalance, event.account)
    if not triggers.replaces_balance(event, await balances.lock(tx, account), tx.now):
        return EventEffect(is_stale=True)
    await balances.report(tx, account, event, funding.good_until(event))
    if triggers.is_late(event, tx.now):
        return effect
    for plan in plans:
        if triggers.has_recovered(plan.schedule, event):
            triggers.rearm(plan)
        elif cents := triggers.top_up_cents(plan, event, tx.now):
            effect.fired_schedule_ids.append(plan.schedule.id)
            effect.payment_ids += await _top_up(user_tx, plan, event, cents)
        await flush(tx, plan.writes)
    return effect


async def _top_up(
    user_tx: UserTransaction, plan: SchedulePlan, event: BalanceEvent, cents: int
) -> list[UUID]:
    """Make a low balance's top-up. The trigger is disarmed only together with its payment."""
    schedule, now, cause = plan.schedule, user_tx.tx.now, triggers.cause_of(event)
    for payment_id in triggers.top_up_ids(schedule, event, now):
        made = await payments.get(user_tx.tx, schedule.user_id, payment_id)
        if made is None:
            new = triggered_payment(schedule, payment_id, cause, cents, user_tx.timetable, now)
            new = with_cap_applied(plan.add(new), schedule, user_tx.timetable, now)
            await firing.admit(user_tx, plan, new)
        if made is None or triggers.may_be_its_top_up(made, event):
            triggers.disarm(plan, now)
            return [payment_id]
    return []
