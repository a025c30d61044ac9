"""Making, amending and cancelling one payment."""

from dataclasses import dataclass, fields, replace
from datetime import date, datetime, time
from uuid import UUID

from actors.commands import consent, idempotency_keys, schedules
from actors.commands.batches.duplicates import check_not_replaced
from actors.commands.conditions import legs
from actors.commands.locks import LockedPayment, lock_payment
from actors.commands.methods import core_accounts
from actors.commands.money_back import given_back
from actors.commands.originators import submitters
from actors.commands.user_transaction import UserTransaction
from actors.rules import debit_increases, ownership, retries, returns, validation
from actors.rules.conditions.bills import may_come_back
from actors.rules.conditions.funding import woken
from actors.rules.conditions.triggered import with_cap_applied
from actors.rules.notices import is_debited_sooner, notice, notices_for
from actors.rules.refusals import Conflict, Invalid, Missing
from actors.rules.schedules import edits, intake, pauses
from actors.rules.schedules.plan import cancelled
from actors.rules.timing.dating import dated, soonest, with_amended
from storage.model import identity
from storage.model.methods import MethodType
from storage.model.notices import NoticeKind
from storage.model.operator.core import Instruction
from storage.model.payments import (
    IN_FLIGHT,
    WAITING,
    Direction,
    LineItem,
    Payment,
    PaymentKind,
    State,
)
from storage.model.reasons import Reason
from storage.model.users import Metadata
from storage.model.writes import Writes
from storage.tables.core import core_transfers
from storage.tables.notifications import outbox
from storage.tables.payments import payments
from storage.tables.payments import schedules as stored_schedules
from storage.tables.payments.writes import flush
from storage.tables.users import methods
from timers.local import DEFAULT_TIME, local_date
from timers.rails import Rail
from timers.timetable import Timing


@dataclass(frozen=True, slots=True, kw_only=True)
class PaymentOrder(intake.CommonTerms):
    """A request for a single payment."""

    value_date: date | None = None
    release_after: datetime | None = None
    time_of_day: time | None = None


@dataclass(frozen=True, slots=True)
class Amendment:
    """The changes asked for in one waiting payment. A field that is None stays as it is."""

    amount_cents: int | None = None
    value_date: date | None = None
    payment_method_id: UUID | None = None
    line_items: tuple[LineItem, ...] | None = None
    retry: bool | None = None
    payer_may_edit: bool | None = None
    metadata: Metadata | None = None
    remittance: str | None = None  # an empty one removes it
    funded_from: UUID | None = None
    credited_to: UUID | None = None


def no_such_payment() -> Missing:
    return Missing("id", "This user has no such payment. Use an id from GET /v1/payments.")


async def make(user_tx: UserTransaction, order: PaymentOrder, idempotency_key: str) -> Payment:
    """Make a single payment, or return the one that this key has already made.

    The key names the payment for good, long after the reply to its first use is pruned.
    """
    tx, user = user_tx.tx, user_tx.user
    payment_id = await idempotency_keys.payment_id(user_tx, idempotency_key, order)
    digest = identity.request_digest(order)
    if existing := await payments.get(tx, user.id, payment_id):
        if existing.request_digest not in (digest, None):  # an adopted payment has none
            raise Invalid("Idempotency-Key", "This key made a different payment. Use a new key.")
        return await _with_what_a_restore_lost(user_tx, existing, order)

    intake.check_user(user)
    user_tx.check_has_name(order.purpose)
    method = validation.existing(await methods.get(tx, user.id, order.payment_method_id))
    zone, rail = order.time_zone or user.time_zone, order.rail or validation.rail_for(method)
    timing = _timing(user_tx, order, rail, zone)
    undated = Payment(
        user_id=user.id,
        id=payment_id,
        schedule_id=None,
        payment_method_id=method.id,
        merchant=order.merchant,
        reference=order.reference,
        amount_cents=order.amount_cents,
        rail=rail,
        direction=order.direction,
        priority=order.priority,
        payroll=order.payroll,
        line_items=order.line_items,
        funding=order.funding,
        due_date=timing.target,
        value_date=timing.target,
        timing=timing,
        release_at=timing.not_before,
        release_after=order.release_after,
        captured_at=tx.now,
        captured_zone=zone,
        request_digest=digest,
        payer_may_edit=user_tx.by_payer or bool(order.payer_may_edit),
        metadata=order.metadata,
        purpose=order.purpose,
        sealed_remittance=payments.seal_remittance(user_tx.vault, user.id, order.remittance),
        core_account_id=order.core_account_id,
    )
    payment = dated(undated, user_tx.timetable)
    retry = retries.by_default(payment, tx.now) if order.retry is None else order.retry
    payment = replace(payment, retry=retry)
    validation.check_payment(payment, method, user_tx.timetable, user_tx.today(zone))
    await core_accounts.check(user_tx, payment, method)
    writes = Writes(new_payments={payment.id: payment})
    if (admitted := await user_tx.admitted(payment, method, writes)) != payment:
        writes.payments[payment.id] = admitted
    await flush(tx, writes)
    await submitters.of_payment(user_tx, admitted)
    await _park_retries_that_it_may_pay(user_tx, admitted)
    return admitted


async def amend(
    user_tx: UserTransaction, payment_id: UUID, amendment: Amendment, *, payer_agreed: bool = False
) -> Payment:
    """Change a waiting payment, and tell its payer of a new amount or an earlier debit."""
    if amendment.metadata is not None and amendment == Amendment(metadata=amendment.metadata):
        return await _set_metadata(user_tx, payment_id, amendment.metadata)
    locked = await _lock_to_change(user_tx, payment_id)
    if locked.payment is None and _planned_date(locked, payment_id):
        raise Conflict(
            None, "Only a schedule's next payment can be amended. Edit the schedule, or skip this."
        )
    payment = was = _waiting(locked.payment)
    if was.goes_back:
        if user_tx.by_payer:
            ownership.check_stop(was)
        raise Conflict(None, f"A {was.kind} cannot be changed. Cancel it, and make another.")
    if user_tx.by_payer:
        await _check_payer_may(user_tx, was, amendment)
    for name in ("retry", "payer_may_edit", "metadata"):
        if (value := getattr(amendment, name)) is not None:
            payment = replace(payment, **{name: value}, amended=with_amended(payment, name))
    if amendment.amount_cents is not None:
        payment = await _for_amount(user_tx, payment, amendment.amount_cents)
        _check_within_total(locked, was, payment)
        if was.reason is Reason.OVER_CAP:  # so this approves it by name
            payment = replace(payment, dismissed=False)
    if account_id := intake.core_account_of(
        was.direction, amendment.funded_from, amendment.credited_to
    ):
        payment = replace(
            payment, core_account_id=account_id, amended=with_amended(payment, "core_account_id")
        )
    if amendment.remittance is not None:
        sealed = payments.seal_remittance(user_tx.vault, was.user_id, amendment.remittance)
        amended = with_amended(payment, "sealed_remittance")
        payment = replace(payment, sealed_remittance=sealed, sealed_addenda=None, amended=amended)
    if amendment.line_items is not None:
        payment = replace(payment, line_items=amendment.line_items)
    if amendment.value_date and amendment.value_date != payment.value_date:
        payment = _on_date(user_tx, payment, amendment.value_date)
        await check_not_replaced(user_tx.tx, was, payment)
    payment = await with_method(user_tx, payment, amendment.payment_method_id, was)
    if not payer_agreed:
        await _check_increase(user_tx, was, payment, locked)
    if payment.awaiting_funds and payment.amount_cents != was.amount_cents:
        payment = woken(payment, user_tx.timetable, user_tx.tx.now)
    if locked.plan:
        schedule, named = locked.plan.schedule, amendment.amount_cents is not None
        payment = with_cap_applied(
            payment, schedule, user_tx.timetable, user_tx.tx.now, named=named
        )
        payment = pauses.marked(payment, schedule, user_tx.timetable, user_tx.tx.now)
    if payment.amount_cents != was.amount_cents:
        occasion, before = user_tx.tx.now.isoformat(), was.amount_cents
        facts: dict[str, object] = {"previous_amount_cents": before}
        if (
            payment.amount_cents > before
            and payment.direction is Direction.DEBIT
            and not payment.cause
        ):
            zone = payment.captured_zone
            facts["notice_ends"] = consent.notice_ends(user_tx, zone, payer_agreed=payer_agreed)
        locked.writes.notices.append(notice(payment, NoticeKind.AMOUNT_CHANGED, occasion, **facts))
    elif is_debited_sooner(payment, was) and not user_tx.by_payer:
        locked.writes.notices += notices_for(payment, was)
    save = locked.stop_retrying if amendment.retry is False else locked.save
    await submitters.of_payment(user_tx, payment := await save(user_tx.tx, payment), was)
    if locked.plan and payment.amount_cents != was.amount_cents:
        intake.check_last_payment(locked.plan.schedule, locked.plan.head, "amount_cents")
    return payment


async def cancel(user_tx: UserTransaction, payment_id: UUID) -> Payment:
    """Cancel a waiting payment, or skip the date of one that is only planned."""
    locked = await _lock_to_change(user_tx, payment_id)
    if locked.payment is None and locked.plan and (due := _planned_date(locked, payment_id)):
        return (await schedules.skip(user_tx, locked.plan.schedule.id, due)).payments[payment_id]
    if user_tx.by_payer and locked.payment:
        ownership.check_stop(locked.payment)
    if (payment := locked.payment) and payment.state is State.CANCELLED:
        # A revised bill or a later end undoes Duly's own cancel, and must not undo a person's.
        if not (may_come_back(payment) or payment.may_be_reinstated):
            return payment
    else:
        payment = _waiting(payment)
    await given_back.check_can_be_cancelled(user_tx.tx, [payment])
    is_unpaid = payment.tries or payment.state is State.PARKED
    if is_unpaid and locked.plan and locked.plan.schedule.series.repeat:  # a total may come later
        payment = replace(payment, dismissed=True)  # as a payer who pays in another way is told to
    payment = cancelled(payment, Reason.CANCELLED)
    if payment.kind is PaymentKind.REVERSAL:  # its receiver has been told that it is coming
        locked.writes.notices += notices_for(payment)
    await locked.save(user_tx.tx, payment)
    if payment.original_payment_id:  # which may again have enough for its second leg
        original = (await _lock(user_tx, payment.original_payment_id)).payment
        await legs.review(user_tx.tx, user_tx.timetable, [original] if original else [])
    return payment


async def dismiss(user_tx: UserTransaction, payment_id: UUID) -> Payment:
    """Record that a payer has dealt with a payment, so only a retry by name tries it again."""
    locked = await _lock(user_tx, payment_id)
    if (payment := locked.payment) is None:
        raise no_such_payment()
    if user_tx.by_payer:
        ownership.check_stop(payment)
    if payment.state is State.CANCELLED or payment.goes_back:
        return await cancel(user_tx, payment_id)
    if payment.state in IN_FLIGHT or payment.state is State.SETTLED:
        raise Conflict(None, f"This payment is {payment.state}, so it is too late to stop it.")
    if payment.state is State.WAREHOUSED and not payment.tries:
        raise Conflict(None, "This payment has not been tried yet. To stop it, cancel it.")
    return await locked.stop_retrying(user_tx.tx, replace(payment, dismissed=True))


async def _with_what_a_restore_lost(
    user_tx: UserTransaction, made: Payment, order: PaymentOrder
) -> Payment:
    """Give an adopted payment the core account that its order names, which no bank remembers."""
    if made.request_digest is None:
        await core_accounts.mark_as_known(user_tx.tx, [made.id])
    if made.request_digest or made.core_account_id or not order.core_account_id:
        return made
    locked, field = await _lock(user_tx, made.id), validation.core_field(made.direction)
    await core_accounts.find(user_tx.tx, made.user_id, order.core_account_id, field)
    linked = replace(locked.payment or made, core_account_id=order.core_account_id)
    await core_transfers.add_review(user_tx.tx, Instruction.of(made), user_tx.tx.now)
    return await locked.save(user_tx.tx, linked)


async def _set_metadata(user_tx: UserTransaction, payment_id: UUID, metadata: Metadata) -> Payment:
    """Give a payment metadata in any state, without taking it back from its Nacha file."""
    intake.check_not_erased(user_tx.user)
    if payment := await payments.set_metadata(user_tx.tx, user_tx.user.id, payment_id, metadata):
        return payment
    if _planned_date(await _lock(user_tx, payment_id), payment_id):
        raise Conflict(None, "This payment is only planned. Give its schedule the metadata.")
    raise no_such_payment()


async def _park_retries_that_it_may_pay(user_tx: UserTransaction, new: Payment) -> None:
    """Park each waiting retry that is like the new payment, which may be paying the same debt."""
    for payment_id in await payments.retries_like(user_tx.tx, new):
        locked = await _lock(user_tx, payment_id)
        if locked.payment and retries.is_waiting_for_retry(locked.payment):
            await locked.park(user_tx.tx, Reason.POSSIBLE_DUPLICATE)


async def _lock(user_tx: UserTransaction, payment_id: UUID) -> LockedPayment:
    return await lock_payment(user_tx.tx, user_tx.timetable, user_tx.user.id, payment_id)


async def _lock_to_change(user_tx: UserTransaction, payment_id: UUID) -> LockedPayment:
    locked = await _lock(user_tx, payment_id)
    if locked.plan and locked.plan.schedule.total_cents:
        await schedules.end_at_overdue_total(user_tx, locked.plan)
        locked.payment = await payments.get(user_tx.tx, user_tx.user.id, payment_id)
    return locked


async def _check_payer_may(
    user_tx: UserTransaction, payment: Payment, amendment: Amendment
) -> None:
    asked = {field.name: getattr(amendment, field.name) for field in fields(amendment)}
    changed = {
        name for name, value in asked.items() if value not in (None, getattr(payment, name, None))
    }
    if payment.direction is Direction.CREDIT and amendment.amount_cents:
        changed.add("amount_cents")  # even the amount that it has, which would lift its cap
    ids = list(filter(None, (payment.id, payment.schedule_id)))
    funds_credit = await stored_schedules.leads_to_credit(user_tx.tx, payment.user_id, ids)
    ownership.check_edit(payment, changed, funds_credit)


async def _check_increase(
    user_tx: UserTransaction, was: Payment, payment: Payment, locked: LockedPayment
) -> None:
    """Refuse what would debit more than the payer has agreed to, or has had notice of."""
    if user_tx.by_payer or payment.payment_method_id is None:
        return
    today, refusal = user_tx.today(payment.captured_zone), None
    if locked.plan and (schedule := locked.plan.schedule).trigger:
        cap_cents = max(schedule.amount_cents, was.agreed_cents or 0)
        if payment.agreed_cents != was.agreed_cents and payment.amount_cents > cap_cents:
            refusal = debit_increases.for_cap(cap_cents)
    elif payment.amount_cents > was.amount_cents:
        refusal = debit_increases.for_payment(payment, today)
    elif payment.value_date < was.value_date or payment.payment_method_id != was.payment_method_id:
        about = (payment.user_id, payment.schedule_id, payment.id)
        running = await outbox.increases(user_tx.tx, *about, today)
        refusal = debit_increases.for_earlier_increases([payment], running)
    method = await methods.get(user_tx.tx, payment.user_id, payment.payment_method_id)
    consent.check(user_tx, payment, validation.existing(method), refusal)


def _timing(user_tx: UserTransaction, order: PaymentOrder, rail: Rail, zone: str) -> Timing:
    not_before = max(user_tx.tx.now, order.release_after or user_tx.tx.now)
    same_day = validation.same_day_for(rail, order.same_day, order.window_name, user_tx.timetable)
    how = (order.convention, same_day, order.window_name)
    if order.value_date:
        intake.check_not_past(order.value_date, user_tx.today(zone), "value_date")
        return Timing(order.value_date, order.time_of_day or DEFAULT_TIME, not_before, *how)
    if order.time_of_day is not None:
        raise Invalid("time", "`time` needs a `value_date`. For an instant, use `release_after`.")
    timing = Timing(user_tx.today(zone), None, not_before, *how)
    return soonest(rail, timing, zone, order.priority, user_tx.timetable)


def _waiting(payment: Payment | None) -> Payment:
    if payment is None:
        raise no_such_payment()
    if payment.state not in WAITING:
        raise Conflict(
            None, f"This payment is {payment.state}. Only one that is still waiting can be changed."
        )
    return payment


def _planned_date(locked: LockedPayment, payment_id: UUID) -> date | None:
    """Return the due date, if this is the id of a payment that is planned but has no row yet."""
    occurrence = identity.occurrence_of(payment_id)
    if occurrence is None or locked.plan is None:
        return None
    return occurrence[1] if locked.plan.projected_on(occurrence[1]) else None


async def _for_amount(user_tx: UserTransaction, payment: Payment, cents: int) -> Payment:
    """Give the payment this amount. Giving one over its cap the amount that it has approves it."""
    if cents == payment.amount_cents:
        return replace(payment, agreed_cents=cents) if payment.cause else payment
    if payment.attempt_count:
        raise Conflict(
            "amount_cents",
            "This payment has been tried, so its amount is fixed. Cancel it and make another.",
        )
    first_id = payment.first_leg_id
    first = await payments.get(user_tx.tx, payment.user_id, first_id) if first_id else None
    if first and cents > first.amount_cents:
        raise Invalid(
            "amount_cents",
            f"Its first leg settled {first.amount_cents} cents. Give that amount or less.",
        )
    amended, agreed = with_amended(payment, "amount_cents"), cents if payment.cause else None
    return replace(payment, amount_cents=cents, amended=amended, agreed_cents=agreed)


def _check_within_total(locked: LockedPayment, was: Payment, payment: Payment) -> None:
    plan = locked.plan
    if plan is None or (room_cents := plan.room_for(was)) is None:
        return
    if payment.amount_cents > (most_cents := was.amount_cents + room_cents):
        raise Invalid(
            "amount_cents",
            f"Its schedule's total leaves {most_cents} cents for it. Give that or less, or raise "
            "the schedule's `total_cents`.",
        )


def _on_date(user_tx: UserTransaction, payment: Payment, day: date) -> Payment:
    intake.check_not_past(day, user_tx.today(payment.captured_zone), "value_date")
    not_before = max(user_tx.tx.now, payment.release_after or user_tx.tx.now)
    if day < (earliest := local_date(not_before, payment.captured_zone)):
        raise Invalid(
            "value_date", f"That is before its `release_after`. Give {earliest} or later."
        )
    payment = replace(payment, amended=with_amended(payment, "value_date"), funds_deadline=None)
    at = payment.timing.time or DEFAULT_TIME
    return dated(payment, user_tx.timetable, target=day, time=at, not_before=not_before)


async def with_method(
    user_tx: UserTransaction, payment: Payment, method_id: UUID | None, was: Payment | None = None
) -> Payment:
    """Return the payment on that method, or still on its own, checked as a new one would be."""
    method_id, was = method_id or payment.payment_method_id, was or payment
    found = await methods.get(user_tx.tx, payment.user_id, method_id) if method_id else None
    method = validation.existing(found)
    attempts = await payments.attempts(user_tx.tx, payment.user_id, [payment.id])
    if any(a.payment_method_id == method.id and not a.retryable for a in attempts):
        raise Conflict(
            "payment_method_id",
            "The bank has refused this payment on this method for good. Give another method.",
        )
    debit = payment.direction is Direction.DEBIT and method.type is MethodType.BANK_ACCOUNT
    if debit and returns.presentments(attempts) >= returns.MAX_PRESENTMENTS:
        raise Conflict(
            "payment_method_id", "ACH allows three presentments of one debit. Use a card."
        )
    if method.id != payment.payment_method_id:
        amended = with_amended(payment, "payment_method_id")
        payment = replace(payment, payment_method_id=method.id, amended=amended)
        payment = edits.on_rail(
            payment, validation.rail_for(method, payment.rail), user_tx.timetable, user_tx.tx.now
        )
    validation.check_payment(
        payment, method, user_tx.timetable, user_tx.today(payment.captured_zone)
    )
    await core_accounts.check(user_tx, payment, method, was)
    return payment
