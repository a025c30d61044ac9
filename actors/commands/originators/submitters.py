"""Recording who submitted or changed an instruction, so that they cannot also approve it."""

from uuid import UUID

from actors.commands.user_transaction import UserTransaction
from actors.rules.refusals import Invalid
from actors.rules.schedules.plan import SchedulePlan
from gateway.money import dollars
from storage.model.operator.core import Instruction
from storage.model.payments import Payment
from storage.model.schedules import Schedule
from storage.model.users import User
from storage.tables.originators import approvals

_APPROVED_TERMS = (
    "amount_cents",
    "payment_method_id",
    "core_account_id",
    "rail",
    "merchant",
    "reference",
    "sealed_remittance",
)


def no_submitter(threshold_cents: int) -> Invalid:
    return Invalid(
        "submitted_by",
        f"This is over the user's threshold of {dollars(threshold_cents)}, so a second person must "
        "approve it. Name the person who submits it or changes it.",
    )


async def of_payment(
    user_tx: UserTransaction, payment: Payment, was: Payment | None = None
) -> None:
    """Record who made a payment that has been saved, or changed a term that is approved."""
    if was and was.timing.target == payment.timing.target and not _differs(was, payment):
        return
    is_awaited = False
    if user_tx.user.approval_over_cents is not None:
        is_awaited = (await approvals.of_payments(user_tx.tx, [payment]))[payment.id].is_awaited
    instruction = Instruction.of(payment)
    await _record(user_tx, approvals.subject_of(instruction), instruction.id, is_awaited)


async def of_schedule(
    user_tx: UserTransaction, schedule: Schedule, was: Schedule | None = None
) -> None:
    """Record who made a schedule, or changed a term that is approved."""
    if was and not _differs(was, schedule, "series", "earlier_amounts", "total_cents"):
        return
    await _record(user_tx, "schedules", schedule.id, is_over(user_tx.user, schedule))


async def of_replanned(user_tx: UserTransaction, was: Payment | None, plan: SchedulePlan) -> None:
    """Record who is behind a new payment that has taken over the amendments of the head, `was`."""
    for payment_id in plan.writes.new_payments:
        if was and (payment := plan.payments[payment_id]).amended:
            await approvals.copy_submitters(user_tx.tx, was, payment)
            await of_payment(user_tx, payment)


def is_over(user: User, schedule: Schedule) -> bool:
    """Whether any of a schedule's amounts is over its user's threshold."""
    amounts = (schedule.amount_cents, *(each.amount_cents for each in schedule.earlier_amounts))
    return user.approval_over_cents is not None and max(amounts) > user.approval_over_cents


def _differs(was: object, now: object, *others: str) -> bool:
    return any(getattr(was, name) != getattr(now, name) for name in (*_APPROVED_TERMS, *others))


async def _record(
    user_tx: UserTransaction, subject: approvals.Subject, id: UUID, needs_name: bool
) -> None:
    user = user_tx.user
    if person := user_tx.submitted_by or (user.id if user_tx.by_payer and needs_name else None):
        await approvals.submit(user_tx.tx, user.id, subject, id, person)
    elif needs_name:
        raise no_submitter(user.approval_over_cents or 0)
