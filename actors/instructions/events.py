"""Taking an event from the operator's backend, and making the payments that it asks for."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal
from uuid import UUID

import orjson

from actors.instructions.desk import Desk
from actors.instructions.locks import read_agendas
from actors.rules import bills, fitness, triggers
from actors.rules.agenda import Agenda
from actors.rules.notices import notices_for
from actors.rules.refusals import Conflict, Invalid
from actors.rules.triggered import held_to_cap, triggered_payment
from storage import balances, events, methods, payments, schedules
from storage.balances import Account
from storage.conditions import OnBill, OnDeposit, OnLowBalance, Trigger, watch_key
from storage.events import BalanceEvent, BillEvent, DepositEvent, Event, Received
from storage.records import Payment, Reason, State
from timers.calendars import LAST_DATE

# A balance from further ahead would make all the true ones after it look stale.
_CLOCK_SKEW = timedelta(minutes=5)


@dataclass(frozen=True, slots=True)
class Taken:
    outcome: Literal["applied", "stale", "duplicate"]
    payment_ids: tuple[UUID, ...]


async def take(desk: Desk, event: Event) -> Taken:
    tx, user_id = desk.tx, desk.user.id
    revision = event.revision if isinstance(event, BillEvent) else 0
    content = orjson.loads(orjson.dumps(event, default=str))
    earlier = await events.revisions(tx, user_id, event)
    if same := next((each for each in earlier if each.revision == revision), None):
        if same.content != content:
            remedy = "a higher `revision`" if isinstance(event, BillEvent) else "a new id"
            raise Conflict("id", f"This event has come before, with other content. Give {remedy}.")
        return Taken("duplicate", same.payment_ids)

    if isinstance(event, BillEvent):
        touched = await _bill(desk, event, earlier)
    elif event.occurred_at > tx.now + _CLOCK_SKEW:
        raise Invalid("occurred_at", f"This is in the future. It is now {tx.now:%FT%TZ}.")
    elif isinstance(event, BalanceEvent):
        touched = await _balance(desk, event)
    else:
        touched = await _deposit(desk, event)
    outcome: Literal["applied", "stale"] = "stale" if touched is None else "applied"
    ids = tuple(payment.id for payment in touched or ())
    key = (user_id, event.type, event.account, event.id, revision)
    await events.add(tx, Received(*key, content, tx.now, outcome, ids))
    return Taken(outcome, ids)


async def _balance(desk: Desk, event: BalanceEvent) -> list[Payment] | None:
    account, now = Account(desk.user.id, event.account), desk.tx.now
    agendas = await _watching(desk, OnLowBalance, event)
    last = await balances.lock(desk.tx, account)
    if (last.as_of and event.occurred_at < last.as_of) or _is_old(event.occurred_at, now):
        return None
    await balances.report(desk.tx, account, event.balance_cents, event.occurred_at)
    return [
        payment
        for agenda in agendas
        for payment in await _pay(desk, agenda, event, triggers.top_up_cents(agenda, event, now))
    ]


async def _deposit(desk: Desk, event: DepositEvent) -> list[Payment] | None:
    if _is_old(event.occurred_at, desk.tx.now):
        return None
    return [
        payment
        for agenda in await _watching(desk, OnDeposit, event)
        for payment in await _pay(desk, agenda, event, triggers.share_cents(agenda.schedule, event))
    ]


async def _bill(desk: Desk, bill: BillEvent, earlier: list[Received]) -> list[Payment] | None:
    fitness.check_line_items(bill.line_items, bill.total_cents)
    if (bill.minimum_cents or 0) > max(bill.total_cents, 0):
        raise Invalid("minimum_cents", "This is more than `total_cents`. Check both.")
    if earlier and earlier[-1].revision > bill.revision:
        return None
    touched, first_at = [], earlier[0].received_at if earlier else desk.tx.now
    for agenda in await _watching(desk, OnBill, bill):
        schedule = agenda.schedule
        begun = triggers.has_begun(schedule, first_at) or bill.due_date >= schedule.series.start
        # A bill from before the schedule was not its to pay, and a correction does not make it so.
        if begun and schedule.captured_at <= first_at:
            if not earlier:
                agenda.set(bills.expecting_next(schedule, bill, desk.timetable, desk.tx.now))
            touched += await _pay_bill(desk, agenda, bill)
            await agenda.changes.write(desk.tx)
    return touched


async def _pay_bill(desk: Desk, agenda: Agenda, bill: BillEvent) -> list[Payment]:
    schedule, now = agenda.schedule, desk.tx.now
    was = await payments.get(desk.tx, schedule.user_id, bills.payment_id(schedule, bill), lock=True)
    if was:
        return [bills.correct(agenda, was, bill, now)]
    if not bills.owed_cents(schedule, bill):
        return []
    payment = agenda.add(bills.new_payment(agenda, bill, now))
    payment = await _admit(desk, agenda, bills.judged(payment, bill, agenda, now))
    if payment.state is State.WAREHOUSED:
        agenda.changes.notices.append(bills.announcement(payment, bill))
    return [payment]


async def _pay(
    desk: Desk, agenda: Agenda, event: BalanceEvent | DepositEvent, cents: int
) -> list[Payment]:
    schedule, cause, now = agenda.schedule, f"{event.type}:{event.id}", desk.tx.now
    payment_id, payment = triggers.payment_id(schedule, event), None
    # After a restore, the payment can be here although its event is not.
    if cents and not (payment := await payments.get(desk.tx, schedule.user_id, payment_id)):
        new = agenda.add(triggered_payment(schedule, payment_id, cause, cents, desk.timetable, now))
        payment = await _admit(desk, agenda, held_to_cap(new, schedule, desk.timetable, now))
    await agenda.changes.write(desk.tx)
    return [payment] if payment else []


async def _admit(desk: Desk, agenda: Agenda, payment: Payment) -> Payment:
    schedule = agenda.schedule
    if payment.state is State.PARKED:
        cap = schedule.amount_cents if payment.reason == Reason.OVER_CAP else None
        agenda.changes.notices += notices_for(payment, max_amount_cents=cap)
    elif method := await methods.get(desk.tx, schedule.user_id, schedule.payment_method_id):
        payment = await desk.admitted(payment, method, agenda.changes)
    agenda.put(payment)
    return payment


async def _watching(desk: Desk, kind: type[Trigger], event: Event) -> list[Agenda]:
    found = await schedules.lock_watching(desk.tx, [(desk.user.id, watch_key(kind, event.account))])
    return await read_agendas(desk.tx, desk.timetable, found, LAST_DATE)


def _is_old(occurred_at: datetime, now: datetime) -> bool:
    return now - occurred_at > triggers.STALE_AFTER
