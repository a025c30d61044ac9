"""Making and changing schedules."""

from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any
from uuid import UUID

from actors.commands import consent, idempotency_keys
from actors.commands.conditions import triggers
from actors.commands.locks import LockedPayment, lock_plan
from actors.commands.methods import core_accounts
from actors.commands.originators import submitters
from actors.commands.schedule_edits import checks
from actors.commands.schedule_edits.ends import reconsidering
from actors.commands.user_transaction import UserTransaction
from actors.rules import ownership, retries, validation
from actors.rules.notices import amount_changed, is_debited_sooner, notices_for
from actors.rules.refusals import Conflict, Invalid, Missing
from actors.rules.schedules import edits, intake
from actors.rules.schedules.plan import SchedulePlan, planned_payment
from actors.rules.schedules.revision import with_its_end
from storage.errors import Duplicate
from storage.model import identity
from storage.model.methods import PaymentMethod
from storage.model.schedules import Schedule
from storage.model.writes import Writes
from storage.tables.installation import restore_holds
from storage.tables.payments import payments, schedules
from storage.tables.payments.writes import flush
from storage.tables.users import methods
from timers.calendars import ONE_DAY
from timers.series import Series

# Every edit reads all of a schedule's skipped dates to come, so there cannot be too many.
SKIP_HORIZON = timedelta(days=3 * 366)
_AMOUNTS = ("amount_cents", "varies", "earlier_amounts")
_IN_AN_ENTRY = (*_AMOUNTS, "total_cents", "payment_method_id", "core_account_id")
_SET_THE_LAST_PAYMENT = ("amount_cents", "total_cents", "status")


def no_such_schedule() -> Missing:
    return Missing("id", "This user has no such schedule. Use an id from GET /v1/schedules.")


@dataclass(frozen=True, slots=True)
class ScheduleEdit:
    """The changes asked for in a schedule."""

    fields: Mapping[str, Any]  # new values for fields of `intake.Terms`
    ends_removed: Collection[str] = ()  # `count` or `until`, where the edit gives it as null
    effective_from: date | None = None
    payer_agreed: bool = False
    reopen: bool = False  # if it has finished short of its total
    cut_moved: bool = False  # if its total or its end no longer covers a payment that was moved


async def create(user_tx: UserTransaction, terms: intake.Terms, key: str | None) -> SchedulePlan:
    """Make a schedule, or return the one that this key has already made.

    With a key the id is derived, so a create that is sent again after a restore meets the payments
    that the first one made.
    """
    tx, user = user_tx.tx, user_tx.user
    schedule_id = (
        await idempotency_keys.schedule_id(user_tx, key) if key else identity.new_schedule()
    )
    digest = identity.request_digest(terms)
    if existing := await lock_plan(tx, user_tx.timetable, user.id, schedule_id):
        if existing.schedule.request_digest != digest:
            raise Invalid("Idempotency-Key", "This key made a different schedule. Use a new key.")
        return existing

    method = validation.existing(await methods.get(tx, user.id, terms.payment_method_id))
    schedule = intake.new_schedule(schedule_id, user, terms, method, user_tx.timetable, tx.now)
    if sealed := payments.seal_remittance(user_tx.vault, user.id, terms.remittance):
        schedule = replace(schedule, sealed_remittance=sealed)
        intake.check_schedule(schedule, method, user_tx.timetable, tx.now)
    user_tx.check_has_name(schedule.purpose)
    intake.check_last_payment(schedule)
    await core_accounts.check(user_tx, schedule, method)
    await submitters.of_schedule(user_tx, schedule)
    schedule = await triggers.admitted(user_tx, schedule)
    await _check_is_no_repeat(user_tx, schedule, has_key=key is not None)
    if terms.retry is None and not (schedule.trigger or terms.repeat):
        only = planned_payment(schedule, schedule.series.start, user_tx.timetable)
        schedule = replace(schedule, retry=retries.by_default(only, tx.now))
    may_edit = schedule.payer_may_edit or user_tx.by_payer
    schedule = replace(schedule, request_digest=digest, payer_may_edit=may_edit)
    taken = (await schedules.prior(tx, [(user.id, schedule_id, terms.name)]))[schedule_id].taken
    if taken and schedule.total_cents:
        schedule = replace(schedule, planned_cents=await schedules.planned_cents(tx, schedule))
    plan = SchedulePlan.begin(schedule, user_tx.timetable, Writes(), taken)
    if head := plan.head:
        plan.put(await user_tx.admitted(head, method, plan.writes))
    await _write(user_tx, plan)
    return await triggers.caught_up(user_tx, plan)


async def edit(user_tx: UserTransaction, schedule_id: UUID, asked: ScheduleEdit) -> SchedulePlan:
    """Change a schedule and its waiting payments, if the caller may and any notice is met."""
    intake.check_not_erased(user_tx.user)
    tx, changed = user_tx.tx, dict(asked.fields)
    async with _changing(user_tx, schedule_id) as plan:
        old, waiting = plan.schedule, plan.waiting()
        soon_before = checks.within_notice(user_tx, plan)
        if changed.get("repeat"):
            today = user_tx.today(old.time_zone)
            changed["repeat"] = with_its_end(changed["repeat"], old, asked.ends_removed, today)
        changed |= edits.earlier_amounts(plan, changed, asked.effective_from)
        changed = _as_stored(user_tx, old, changed)
        user_tx.check_has_name(changed.get("purpose"))
        if user_tx.by_payer:
            names = ownership.changed_terms(old, changed) | ({"reopen"} if asked.reopen else set())
            ownership.check_edit(old, names, await _funds_credit(user_tx, old))
        method_id = changed.get("payment_method_id", old.payment_method_id)
        method = await methods.get(tx, old.user_id, method_id)
        if "payment_method_id" in changed:
            method = validation.existing(method)
        assert method
        changed |= _route(user_tx, old, changed, method)
        async with reconsidering(tx, plan, changed) as back:
            old_head, amounts = plan.head, {each.id: each.amount_cents for each in plan.waiting()}
            if changed.get("total_cents"):
                back_cents = sum(each.amount_cents for each in back)
                changed["planned_cents"] = await schedules.planned_cents(tx, old) + back_cents
            edits.edit(plan, changed, tx.now, reopen=asked.reopen)
        new = plan.schedule
        reached = [each for each in back if not retries.is_past_the_end(each, new)]
        if asked.reopen and not reached:
            edits.check_is_reopened(old, new)
        if (old.total_cents or new.total_cents) and not asked.cut_moved:
            edits.check_no_moved_payment_is_cut(plan, waiting + reached)
        intake.check_trigger(new)
        if any(getattr(old, name) != getattr(new, name) for name in _SET_THE_LAST_PAYMENT):
            intake.check_last_payment(new, plan.head)
        if (old.payment_method_id, old.core_account_id) != (method.id, new.core_account_id):
            await core_accounts.check(user_tx, new, method, old)
        await submitters.of_schedule(user_tx, new, old)
        await submitters.of_replanned(user_tx, old_head, plan)
        if any(getattr(old, name) != getattr(new, name) for name in _AMOUNTS):
            ends = consent.notice_ends(user_tx, new.time_zone, payer_agreed=asked.payer_agreed)
            plan.writes.notices.append(amount_changed(plan, old, tx.now, ends))
            if not asked.payer_agreed:
                refusal = checks.lack_of_notice(user_tx, plan, old, amounts)
                consent.check(user_tx, new, method, refusal)
        if (
            not user_tx.by_payer
            and old_head
            and plan.head
            and is_debited_sooner(plan.head, old_head)
        ):
            plan.writes.notices += notices_for(plan.head, old_head)
        if not (user_tx.by_payer or asked.payer_agreed):
            await checks.check_debits_brought_forward(user_tx, plan, method, soon_before)
        if any(getattr(old, name) != getattr(new, name) for name in _IN_AN_ENTRY):
            checks.check_none_is_being_filed(plan)
        checks.check_method_takes_it(user_tx, plan, old, method, back)
    if (old.retry, old.payer_may_edit) == (new.retry, new.payer_may_edit):
        return plan
    return await _pass_on_to_tried_payments(user_tx, plan)


async def pause(
    user_tx: UserTransaction, schedule_id: UUID, until: date | None, *, payer_agreed: bool = False
) -> SchedulePlan:
    async with _stopping(user_tx, schedule_id) as plan:
        if until and until < (plan.schedule.paused_until or date.max):
            await _check_pause_can_end(user_tx, plan.schedule, payer_agreed)
        edits.pause(plan, until, user_tx.tx.now, by_payer=user_tx.by_payer)
    return plan


async def resume(
    user_tx: UserTransaction, schedule_id: UUID, *, payer_agreed: bool = False
) -> SchedulePlan:
    async with _changing(user_tx, schedule_id) as plan:
        await _check_pause_can_end(user_tx, plan.schedule, payer_agreed)
        edits.resume(plan, user_tx.tx.now)
        if not user_tx.by_payer:
            plan.set(replace(plan.schedule, in_a_loop=False))
    return plan


async def skip(user_tx: UserTransaction, schedule_id: UUID, due_date: date) -> SchedulePlan:
    async with _stopping(user_tx, schedule_id, since=due_date) as plan:
        if due_date > max(user_tx.today() + SKIP_HORIZON, plan.schedule.next_due):
            raise Invalid("due_date", "That is over three years away. Skip it nearer the time.")
        edits.skip(plan, due_date)
    return plan


async def close(user_tx: UserTransaction, schedule_id: UUID) -> SchedulePlan:
    async with _stopping(user_tx, schedule_id) as plan:
        edits.close(plan)
    await payments.follow_schedule(user_tx.tx, replace(plan.schedule, retry=False))
    return plan


def _as_stored(user_tx: UserTransaction, old: Schedule, changed: dict[str, Any]) -> dict[str, Any]:
    """Return an edit's fields with its core account by one name, and its remittance encrypted."""
    is_named = validation.core_field(old.direction) in changed
    named = (changed.pop("funded_from", None), changed.pop("credited_to", None))
    if (account_id := intake.core_account_of(old.direction, *named)) or is_named:
        changed["core_account_id"] = account_id
    was = payments.open_remittance(user_tx.vault, old)
    if (text := changed.pop("remittance", was)) == was:
        return changed
    return changed | {
        "sealed_remittance": payments.seal_remittance(user_tx.vault, old.user_id, text)
    }


async def _check_is_no_repeat(
    user_tx: UserTransaction, schedule: Schedule, *, has_key: bool
) -> None:
    """Refuse a schedule that has an open one's name, or seems to pay an earlier one's date.

    A schedule that has finished or been closed frees its name, but not the date that it paid. A
    total would be collected afresh, so for one every date since its `start` counts.
    """
    tx, name = user_tx.tx, schedule.name
    for first in await schedules.page(tx, schedule.user_id, name=name, only_open=True, limit=1):
        raise Conflict(
            "name",
            f"This user has an open schedule of that name, {first.id}. "
            "Edit or close that one, or pick another name.",
        )
    due_date = next(schedule.series.dates(schedule.next_due), None)
    if has_key or schedule.trigger or due_date is None:
        return
    since = _first_of_its_period(schedule.series, due_date)
    if schedule.total_cents:
        since = min(since, schedule.series.start)
    if earlier := await schedules.lookalike(tx, schedule, since, due_date):
        raise Conflict(
            "name",
            f"This looks like a repeat of schedule {earlier.schedule_id}, which has a payment for "
            f"{earlier.due_date}. To correct that schedule, edit it. If both are owed, send this "
            "with an Idempotency-Key.",
        )


def _first_of_its_period(series: Series, due_date: date) -> date:
    """Return the first day of the week, month or year that this date alone pays for, if any."""
    if series.rule is None:
        return due_date
    first, last = series.rule.period(due_date)
    in_the_next = list(series.endless().dates(*series.rule.period(last + ONE_DAY)))
    return first if len(in_the_next) <= 1 else due_date


async def _pass_on_to_tried_payments(user_tx: UserTransaction, plan: SchedulePlan) -> SchedulePlan:
    """Apply a new `retry` or `payer_may_edit` to tried payments, and call off unwanted retries."""
    tx, schedule = user_tx.tx, plan.schedule
    await payments.follow_schedule(tx, schedule)
    for payment in filter(retries.is_waiting_for_retry, plan.waiting()):
        if not payment.retry:
            await LockedPayment(payment, plan, plan.writes).stop_retrying(tx, payment)
    return plan


async def _funds_credit(user_tx: UserTransaction, schedule: Schedule) -> bool:
    return await schedules.leads_to_credit(user_tx.tx, schedule.user_id, [schedule.id])


async def _check_pause_can_end(
    user_tx: UserTransaction, schedule: Schedule, payer_agreed: bool
) -> None:
    today = user_tx.today(schedule.time_zone)
    if user_tx.by_payer:
        ownership.check_payer_can_end_pause(schedule, today, await _funds_credit(user_tx, schedule))
    elif not payer_agreed:
        ownership.check_service_can_end_pause(schedule, today)


def _route(
    user_tx: UserTransaction, old: Schedule, changed: Mapping[str, Any], method: PaymentMethod
) -> dict[str, Any]:
    """Return an edit's rail and window. The rail follows the method, and drops the old window."""
    if changed.get("direction", old.direction) is not old.direction:
        raise Invalid("direction", "This cannot be changed. Close the schedule, and make another.")
    rail = changed.get("rail") or validation.rail_for(method, old.rail)
    if rail is old.rail and not changed.keys() & {"same_day", "window_name"}:
        return {}
    window = changed.get("window_name")
    same_day = changed.get("same_day", None if window else old.same_day and rail is old.rail)
    same_day = validation.same_day_for(rail, same_day, window, user_tx.timetable)
    if "window_name" not in changed and (rail, same_day) == (old.rail, old.same_day):
        window = old.window_name
    return {"rail": rail, "same_day": same_day, "window_name": window}


async def end_at_overdue_total(user_tx: UserTransaction, plan: SchedulePlan) -> None:
    """Write down where an overdue total has ended a series, before a user changes its schedule.

    Under a restore hold nothing is known to be overdue, since it may have been paid.
    """
    if plan.schedule.total_cents and not await restore_holds.is_in_force(user_tx.tx):
        edits.end_at_overdue_total(plan, user_tx.tx.now)
        await _write(user_tx, plan)


@asynccontextmanager
async def _changing(
    user_tx: UserTransaction, schedule_id: UUID, since: date = date.max
) -> AsyncIterator[SchedulePlan]:
    """Yield a schedule's locked plan, and write its changes afterwards."""
    plan = await lock_plan(user_tx.tx, user_tx.timetable, user_tx.user.id, schedule_id, since)
    if plan is None:
        raise no_such_schedule()
    edits.skip_what_the_pause_passed(plan, user_tx.tx.now)
    await end_at_overdue_total(user_tx, plan)
    await _write(user_tx, plan)  # so that what the caller reads from the database agrees with it
    yield plan
    await _write(user_tx, plan)


@asynccontextmanager
async def _stopping(
    user_tx: UserTransaction, schedule_id: UUID, since: date = date.max
) -> AsyncIterator[SchedulePlan]:
    """Do as `_changing` does, but refuse a payer who may not stop the schedule."""
    async with _changing(user_tx, schedule_id, since) as plan:
        if user_tx.by_payer:
            ownership.check_stop(plan.schedule)
        yield plan


async def _write(user_tx: UserTransaction, plan: SchedulePlan) -> None:
    try:
        await flush(user_tx.tx, plan.writes)
    except Duplicate as duplicate:
        if duplicate.index != schedules.OPEN_NAME_INDEX:
            raise
        raise Conflict(
            "name", "This user has an open schedule of that name. Pick another, or close that one."
        ) from None
