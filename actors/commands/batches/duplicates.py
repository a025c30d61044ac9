"""Finding the payments that other Nacha files have made of the same entry."""

from datetime import timedelta

from actors.commands.batches import entries
from actors.rules.refusals import Conflict
from storage.model import identity
from storage.model.payments import Payment, State
from storage.postgres.database import Transaction
from storage.tables.payments import batches, schedules
from storage.tables.payments.batches import SimilarEntry
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail

# Shorter than any week of pay, even one that a holiday brings forward.
_DAYS_TO_REPLACE = 5


def may_be_an_entry(payment: Payment) -> bool:
    """Whether the payment may have come from an imported Nacha file.

    Its batch id cannot tell: a payment that a restore has recovered has no batch, and no request.
    """
    unasked = payment.schedule_id is None and payment.request_digest is None
    return payment.rail is Rail.ACH and unasked and not payment.goes_back


async def find_duplicates(
    tx: Transaction, payment: Payment, dates: entries.Dates
) -> list[SimilarEntry] | None:
    """Return the payments that other files have made of this entry, for any of these dates.

    The answer is None while an import is running, since the import may be adding one.
    """
    if not await schedules.keep_imports_out(tx):
        return None
    similar = (await batches.similar_entries(tx, [payment.id], dates))[
        identity.entry_family(payment.id)
    ]
    others = (e for e in similar if (e.user_id, e.id) != (payment.user_id, payment.id))
    return entries.duplicates_among(payment, others, dates)


async def check_not_replaced(tx: Transaction, was: Payment, payment: Payment) -> None:
    """Refuse to give an entry a new date if it has come again in another file.

    An entry that did not go is often sent again, a little later.
    """
    if not may_be_an_entry(was):
        return
    since = {was.value_date + timedelta(days) for days in range(_DAYS_TO_REPLACE + 1)}
    dates = entries.dates_of(was) | entries.dates_of(payment) | since
    if is_overdue := entries.is_overdue(was, today := local_date(tx.now, RAIL_ZONE)):
        dates.add(today)
    if (duplicates := await find_duplicates(tx, payment, dates)) is None:
        raise Conflict(None, "An import is running, and may hold this entry. Try again after it.")
    is_delayed = was.state is not State.WAREHOUSED or was.awaiting_funds or is_overdue
    if not duplicates and is_delayed:  # its file may have come again with other amounts
        duplicates = await batches.correction_of(tx, was, payment.payment_method_id, dates)
    if duplicates:
        raise Conflict(
            None,
            f"This entry has come again, as payment {duplicates[0].id} "
            f"for {duplicates[0].value_date}. "
            "If both are owed, make a single payment in place of this one.",
        )
