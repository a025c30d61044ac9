"""Setting aside a payment whose processing raised an error, so that it stops no other."""

from datetime import datetime, timedelta
from functools import partial

import structlog

from actors.commands.locks import LockedPayment, lock_payment
from actors.pipeline import results
from actors.pipeline.processor import Dependencies
from actors.rules.notices import notices_for
from actors.rules.timing.dating import parked
from storage.errors import Unavailable
from storage.model.payments import IN_FLIGHT, State
from storage.model.reasons import Reason
from storage.model.writes import Writes
from storage.postgres.database import Transaction
from storage.postgres.failures import note_bad_row
from storage.tables.payments import in_flight, payments, warehouse
from storage.tables.payments.warehouse import DuePayment
from storage.tables.payments.writes import flush

log = structlog.get_logger()

_SHORTEST_WAIT, _LONGEST_WAIT = timedelta(minutes=1), timedelta(days=1)


async def set_aside(deps: Dependencies, due: DuePayment) -> None:
    """Park the payment if no provider can have it. Otherwise leave it for a while."""
    # Each way needs less to be sound than the one before.
    for way in (
        partial(_park, deps, with_schedule=True),
        partial(_park, deps, with_schedule=False),
        partial(_park_unread, with_notice=True),
        partial(_park_unread, with_notice=False),
    ):
        try:
            async with deps.database.transaction(deps.actor) as tx:
                await way(tx, due)
        except Unavailable:
            return
        except Exception:
            log.exception("a payment could not be set aside in this way", **way.keywords)
        else:
            return


async def _park(deps: Dependencies, tx: Transaction, due: DuePayment, with_schedule: bool) -> None:
    if with_schedule:
        locked = await lock_payment(tx, deps.reference_cache.loaded.timetable, due.user_id, due.id)
    else:
        locked = LockedPayment(
            await payments.get(tx, due.user_id, due.id, lock=True), None, Writes()
        )
    payment = locked.payment
    if payment and payment.state is State.WAREHOUSED and payment.version == due.version:
        payment = parked(payment, Reason.ERROR)
        locked.writes.notices += notices_for(payment)
        await locked.save(tx, payment)
        tx.after_commit.append(partial(deps.metrics.finished, payment))
    elif payment and payment.state in IN_FLIGHT:
        attempt = (await payments.attempts(tx, due.user_id, [due.id]))[-1]
        if payment.state is State.RELEASED:
            await deps.settler.settle(tx, [results.parked(attempt, Reason.ERROR)])
        else:  # the provider may have it, so it stays unknown, and alerts
            await in_flight.save_progress(tx, attempt, check_at=_again_at(due, tx.now))


async def _park_unread(tx: Transaction, due: DuePayment, with_notice: bool) -> None:
    """Park a payment whose own row is damaged. The columns that a notice needs may be sound."""
    note_bad_row(due.user_id, due.id)
    is_parked = await warehouse.set_aside_unread(tx, due, _again_at(due, tx.now))
    if not (is_parked and with_notice):
        return
    if payment := await payments.get_despite_damage(tx, due.user_id, due.id):
        await flush(tx, Writes(notices=notices_for(payment)))


def _again_at(due: DuePayment, now: datetime) -> datetime:
    """The wait grows with the payment's age, since a row that stays damaged fails every time."""
    return now + min(max((now - due.release_at) / 4, _SHORTEST_WAIT), _LONGEST_WAIT)
