"""Erasing a user: closing all that they have, and removing their personal data.

Amounts, postings and history stay whole, and so does what an originator must keep. The manual's
page on security lists that.
"""

from dataclasses import replace

from actors.commands import payments, schedules
from actors.commands.user_transaction import UserTransaction
from actors.rules.refusals import Conflict
from storage.model.payments import IN_FLIGHT, Payment
from storage.model.users import User, UserStatus
from storage.tables.payments import schedules as stored_schedules
from storage.tables.users import erasure, people, users

_PAGE = 200
_ONCE_FINISHED = "Nothing was erased. Try again once it has finished."


async def erase(user_tx: UserTransaction) -> User:
    """Erase a locked user, or refuse while any of their money is on its way."""
    tx, user = user_tx.tx, user_tx.user
    if user.erased_at:
        return user
    # An import does not lock its users, and could add personal data after this.
    if not await stored_schedules.keep_imports_out(tx):
        raise Conflict(None, f"An import is running. {_ONCE_FINISHED}")
    if payment_id := await erasure.disputed_payment(tx, user.id):
        raise Conflict(None, f"Payment {payment_id} has a dispute open. {_ONCE_FINISHED}")
    if await erasure.has_unfiled_prenote(tx, user.id):
        raise Conflict(None, f"A prenote is waiting for its Nacha file. {_ONCE_FINISHED}")
    while unfinished := await erasure.unfinished(tx, user.id, _PAGE):
        for payment in unfinished:
            _check_can_be_dropped(payment)
        for payment in unfinished:
            if payment.schedule_id and await stored_schedules.get(tx, user.id, payment.schedule_id):
                await schedules.close(user_tx, payment.schedule_id)
            await payments.cancel(user_tx, payment.id)
    while page := await stored_schedules.page(tx, user.id, only_open=True, limit=_PAGE):
        for schedule in page:
            await schedules.close(user_tx, schedule.id)
    await erasure.erase(tx, user)
    user = replace(
        user, status=UserStatus.CLOSED, sealed_profile=None, metadata={}, erased_at=tx.now
    )
    await users.save(tx, [user])
    await people.index(tx, user_tx.vault, [user])
    return user


def _check_can_be_dropped(payment: Payment) -> None:
    """Refuse a payment that has left, and a waiting one that is owed to someone else."""
    if payment.state in IN_FLIGHT:
        raise Conflict(None, f"Payment {payment.id} is {payment.state}. {_ONCE_FINISHED}")
    owed = {
        f"is a {payment.kind}": payment.goes_back,
        "passes on money that has been collected": payment.first_leg_id is not None,
        f"is part of batch {payment.batch_id}": payment.batch_id is not None,
        "is part of a payroll": payment.payroll,
    }
    if why := next((words for words, is_so in owed.items() if is_so), None):
        raise Conflict(
            None,
            f"Payment {payment.id} {why}, and has yet to go. Nothing was erased. Wait until it has "
            "settled, or first cancel it, with the rest of any batch or schedule that it is in.",
        )
