"""Recording who submitted or changed an instruction, so that they cannot also approve it."""

from uuid import UUID

from actors.commands.user_transaction import UserTransaction
from actors.rules.refusals import Invalid
from gateway.money import dollars
from storage.model.core import Instruction
from storage.model.payments import Payment
from storage.model.schedules import Schedule
from storage.tables.originators import approvals

_APPROVED_TERMS = ("amount_cents", "payment_method_id", "core_account_id")


def no_submitter(threshold_cents: int) -> Invalid:
    return Invalid(
        "submitted_by",
        f"This is over the user's threshold of {dollars(threshold_cents)}, so a second person must "
        "approve it. Name the person who submits it or changes it.",
    )


async def of_payment(
    user_tx: UserTransaction, payment: Payment, was: Payment | None = None
) -> None:
    """Record who made a payment that has been saved, or changed its amount, account or date."""
    if was and was.timing.target == payment.timing.target and not _differs(was, payment):
        return
    is_over = False
    if user_tx.user.approval_over_cents is not None:
        is_over = (await approvals.of_payments(user_tx.tx, [payment]))[payment.id].is_awaited
    instruction = Instruction.of(payment)
    await _record(user_tx, approvals.subject_of(instruction), instruction.id, is_over)


async def of_schedule(
    user_tx: UserTransaction, schedule: Schedule, was: Schedule | None = None
) -> None:
    """Record who made a schedule, or changed its amounts, account or dates."""
    if was and not _differs(was, schedule, "series", "earlier_amounts", "total_cents"):
        return
    threshold_cents = user_tx.user.approval_over_cents
    most_cents = max(
        [schedule.amount_cents, *(each.amount_cents for each in schedule.earlier_amounts)]
    )
    is_over = threshold_cents is not None and most_cents > threshold_cents
    await _record(user_tx, "schedules", schedule.id, is_over)


def _differs(was: object, now: object, *others: str) -> bool:
    return any(getattr(was, name) != getattr(now, name) for name in (*_APPROVED_TERMS, *others))


async def _record(
    user_tx: UserTransaction, subject: approvals.Subject, id: UUID, is_over: bool
) -> None:
    user = user_tx.user
    if person := user_tx.submitted_by or (user.id if user_tx.by_payer and is_over else None):
        await approvals.submit(user_tx.tx, user.id, subject, id, person)
    elif is_over:
        raise no_submitter(user.approval_over_cents or 0)
