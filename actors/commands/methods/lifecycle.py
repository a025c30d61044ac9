"""Deleting and blocking payment methods of either kind."""

from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any
from uuid import UUID

from actors.commands import manual_retries, payments, schedules
from actors.commands.user_transaction import UserTransaction
from actors.rules import validation
from actors.rules.refusals import Conflict, Invalid, Missing
from actors.rules.retries import RETRIED_ON_NEW_METHOD_WITHIN
from storage.model.methods import MethodStatus, PaymentMethod
from storage.model.payments import Payment
from storage.model.reasons import REVOKING, AnyReason
from storage.model.schedules import Schedule
from storage.postgres.database import Connection
from storage.tables.payments import payments as stored_payments
from storage.tables.payments import schedules as stored_schedules
from storage.tables.rails import ach_entries
from storage.tables.users import methods

_PAGE = 100
_NAMED_IN_REFUSAL = 10
_MANY_USES = 25
MOST_USES = 5000  # since one commit moves them all, and its user's other changes wait for it


def no_such_method() -> Missing:
    return Missing("id", "This user has no such method. Use an id from GET /v1/payment-methods.")


async def find(conn: Connection, user_id: str, method_id: UUID) -> PaymentMethod:
    if method := await methods.get(conn, user_id, method_id):
        return method
    raise no_such_method()


async def lock(user_tx: UserTransaction, method_id: UUID) -> PaymentMethod:
    if method := await methods.get(user_tx.tx, user_tx.user.id, method_id, lock=True):
        return method
    raise no_such_method()


async def delete(
    user_tx: UserTransaction, method_id: UUID, replacement_id: UUID | None, *, retry_unpaid: bool
) -> PaymentMethod:
    """Delete a method that is unused, or move what uses it to `replacement_id` first."""
    method = await lock(user_tx, method_id)
    if method.status is MethodStatus.DELETED and replacement_id in (None, method.replaced_by):
        return method
    if method.replaced_by:
        raise Conflict(
            "replacement_id",
            f"This method has been replaced by {method.replaced_by}. Replace that one instead.",
        )
    await ach_entries.withdraw_method(user_tx.tx, user_tx.user.id, method_id)
    if replacement_id is None:
        await _check_unused(user_tx, method)
    else:
        async with manual_retries.replacing(
            user_tx, replacement_id, retry_unpaid=retry_unpaid, old_method_id=method.id
        ):
            await _replace(user_tx, method, replacement_id)
    # A card on any other customer was imported, and may be in use elsewhere.
    is_dulys_own = method.customer is not None and method.customer == user_tx.user.card_customer
    method = replace(
        method, status=MethodStatus.DELETED, replaced_by=replacement_id, to_detach=is_dulys_own
    )
    await methods.save(user_tx.tx, method)
    return method


async def has_many_uses(conn: Connection, user_id: str, method_id: UUID) -> bool:
    """Whether replacing this method would take long."""
    return await methods.count_uses(conn, user_id, method_id, _MANY_USES) == _MANY_USES


async def block(user_tx: UserTransaction, method_id: UUID, reason: AnyReason) -> None:
    """Block a method. Its schedules go on, and each of their payments is parked when it is due."""
    method = await lock(user_tx, method_id)
    is_graver = reason in REVOKING and method.blocked_reason not in REVOKING
    if method.status is MethodStatus.ACTIVE or (
        method.status is MethodStatus.BLOCKED and is_graver
    ):
        blocked = replace(method, status=MethodStatus.BLOCKED, blocked_reason=reason)
        await methods.save(user_tx.tx, blocked)


async def receives_credit(user_tx: UserTransaction, method_id: UUID) -> bool:
    """Whether a credit goes to this method."""
    since = user_tx.today() - RETRIED_ON_NEW_METHOD_WITHIN
    return await stored_payments.credits_use(user_tx.tx, user_tx.user.id, method_id, since)


async def _schedules_on(user_tx: UserTransaction, method: PaymentMethod) -> AsyncIterator[Schedule]:
    after = None
    while page := await stored_schedules.page(
        user_tx.tx, method.user_id, only_open=True, method_id=method.id, after=after, limit=_PAGE
    ):
        for schedule in page:
            yield schedule
        after = page[-1].id


async def _check_unused(user_tx: UserTransaction, method: PaymentMethod) -> None:
    using = await stored_schedules.page(
        user_tx.tx, method.user_id, only_open=True, method_id=method.id, limit=_NAMED_IN_REFUSAL
    )
    names = [f'schedule "{schedule.name}" ({schedule.id})' for schedule in using] or [
        f"payment {payment.id}"
        for payment in await stored_payments.waiting_on_method(
            user_tx.tx, method.user_id, method.id, _NAMED_IN_REFUSAL
        )
    ]
    if names:
        raise Conflict(
            "replacement_id",
            f"This method is used by {', '.join(names)}. Give ?replacement_id= with another "
            "method's id, or close or cancel them first.",
        )


async def _replace(user_tx: UserTransaction, old: PaymentMethod, new_id: UUID) -> None:
    if new_id == old.id:
        raise Invalid("replacement_id", "A method cannot replace itself. Give another's id.")
    validation.existing(await methods.get(user_tx.tx, old.user_id, new_id), "replacement_id")
    if await methods.count_uses(user_tx.tx, old.user_id, old.id, MOST_USES + 1) > MOST_USES:
        raise Conflict(
            "replacement_id",
            f"A replacement takes over up to {MOST_USES:,} schedules and waiting payments. Move "
            "some to the new method one by one, or cancel their batch and send it again.",
        )
    # A payer gives a new method for the amounts as they stand, so no increase needs new notice.
    for schedule in [schedule async for schedule in _schedules_on(user_tx, old)]:
        moved = schedules.ScheduleEdit({_field_of(schedule, old): new_id}, payer_agreed=True)
        await schedules.edit(user_tx, schedule.id, moved)
    while waiting := await stored_payments.waiting_on_method(
        user_tx.tx, old.user_id, old.id, _PAGE
    ):
        for payment in waiting:
            changed: dict[str, Any] = {_field_of(payment, old): new_id}
            await payments.amend(
                user_tx, payment.id, payments.Amendment(**changed), payer_agreed=True
            )


def _field_of(terms: Payment | Schedule, method: PaymentMethod) -> str:
    """Return the name of the field in which these terms have the method."""
    is_its_own = terms.payment_method_id == method.id
    return "payment_method_id" if is_its_own else validation.core_field(terms.direction)
