"""What follows from someone having asked for a payment's money to go back.

The payment is then no longer owed as it was, so it is never presented again. And once a correction
has been paid in a reversed entry's place, the reversal can no longer be called off.
"""

from collections.abc import Sequence

from actors.rules.refusals import Conflict
from storage.model.payments import Payment, PaymentKind, State
from storage.model.reasons import Reason
from storage.postgres.database import Connection, Transaction
from storage.tables.payments import originals, schedules
from timers.rails import Rail


async def kind_asked_for(conn: Connection, payment: Payment) -> PaymentKind | None:
    """Return whether it was to be refunded or reversed, unless a person called that off."""
    if payment.rail is not Rail.ACH or not payment.attempt_count:  # no other can then be unpaid
        return None
    going_back = await originals.going_back(conn, [payment])
    return next((each.kind for each in going_back if each.reason is not Reason.CANCELLED), None)


async def check_is_still_owed(conn: Connection, payment: Payment) -> None:
    if kind := await kind_asked_for(conn, payment):
        raise Conflict(
            None,
            f"A {kind} of this payment was asked for, so it is not presented again. "
            "Make a new payment for anything that is still owed.",
        )


async def check_can_be_cancelled(tx: Transaction, payments: Sequence[Payment]) -> None:
    """Refuse to cancel a reversal that would otherwise go, if its entry has been sent again."""
    going = [p for p in payments if p.kind is PaymentKind.REVERSAL and p.state is State.WAREHOUSED]
    if going and not await schedules.keep_imports_out(tx):
        raise Conflict(None, "An import is running, and may pay this again. Try again after it.")
    if again := await originals.sent_in_place_of(tx, going):
        raise Conflict(
            None,
            f"A reversed entry has been sent again, as payment {again.id} of batch "
            f"{again.batch_id}, so cancelling its reversal would pay it twice. Cancel that first, "
            "or let the reversal go and make a new payment.",
        )
