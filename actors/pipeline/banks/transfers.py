"""Turning what a bank says of its transfers into results, and settling them.

A reply, a poll, a webhook, a file and an adoption all end here. Each gives the whole transfer, and
only the steps that have not been taken are taken, so they may come in any order and any number of
times.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta

from actors.commands.locks import lock_payment
from actors.commands.methods import blocks
from actors.commands.methods.blocks import ReturnedEntry
from actors.commands.money_back import returns as money_back
from actors.commands.user_transaction import UserTransaction
from actors.pipeline import adoption, results
from actors.pipeline.adoption import SentPayment
from actors.pipeline.listing import ProviderPayment, ProviderStatus, amount_breaks, attempt_of
from actors.pipeline.processor import Dependencies
from actors.rules import returns
from actors.rules.notices import notices_for
from gateway.bank import Origin, Transfer
from storage.model import identity
from storage.model.payments import Attempt, Direction, Payment, State
from storage.model.reasons import Reason
from storage.model.writes import Writes
from storage.postgres.database import Connection, Transaction
from storage.tables.installation.restore_holds import StrayOutcome
from storage.tables.operations.breaks import Break, BreakKind, add_breaks
from storage.tables.payments import in_flight, payments
from storage.tables.payments.writes import flush
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail
from timers.timetable import Timetable

# The bank's events bring updates sooner. These checks only make sure that none is missed.
_ACH_CHECK_AGAIN = timedelta(minutes=20)
IF_NOT_PUSHED = timedelta(days=1)
_FIRST_CHECK = timedelta(seconds=5)
_AFTER_SETTLEMENT = timedelta(minutes=1)


def as_listed(transfer: Transfer) -> ProviderPayment:
    """Return a transfer in the form in which every provider's payments are compared."""
    status = ProviderStatus.SETTLED if transfer.settled_at else ProviderStatus.PENDING
    if transfer.rejected or transfer.return_code:
        status = ProviderStatus.FAILED if transfer.rejected else ProviderStatus.RETURNED
    terms = (Direction.CREDIT if transfer.credit else Direction.DEBIT, transfer.amount_cents)
    whose, returned_cents = (
        (transfer.ref, transfer.rail, transfer.origin),
        transfer.part_returned_cents,
    )
    return ProviderPayment(*whose, *terms, status, transfer, returned_cents or 0)


def as_returned(transfer: Transfer) -> ReturnedEntry:
    """Return the details of a returned transfer, with the reason that its code stands for."""
    assert transfer.return_code
    return ReturnedEntry(
        ref=transfer.ref,
        code=transfer.return_code,
        reason=returns.reason_for(transfer.return_code, questionable=transfer.questionable),
        account=transfer.account,
        payment_id=transfer.origin.payment_id if transfer.origin else None,
        amount_cents=transfer.amount_cents,
        token=transfer.token,
        returned_on=transfer.returned_on,
    )


async def find_attempt(conn: Connection, transfer: Transfer, origin: Origin) -> Attempt | None:
    attempts = await payments.attempts(conn, origin.user_id, [origin.payment_id])
    return attempt_of(as_listed(transfer), attempts)


async def advance(
    deps: Dependencies, tx: Transaction, transfers: Sequence[Transfer]
) -> list[Payment]:
    """Take each transfer's payment as far as settlement or rejection. Return those that ended."""
    keys = {(t.origin.user_id, t.origin.payment_id) for t in transfers if t.origin}
    locked, attempts = await in_flight.lock(tx, keys), await in_flight.attempts(tx, keys)
    timetable = (await deps.reference_cache.of(tx)).timetable
    identified, acknowledged, ended, breaks, checks = {}, {}, {}, [], {}
    parts = []
    for transfer in transfers:
        listed = as_listed(transfer)
        payment = locked.get(transfer.origin.payment_id) if transfer.origin else None
        attempt = attempt_of(listed, attempts[payment.id]) if payment else None
        if attempt and transfer.part_returned_cents is not None:
            breaks.append(_partial_return(transfer, attempt))
            parts.append((locked[attempt.payment_id], transfer))
        if payment is None or attempt is None or attempt.outcome:
            continue  # one that is not known here is for the restore guard
        trace_number = transfer.trace_number or attempt.trace_number
        if (attempt.provider_ref, attempt.trace_number) != (transfer.ref, trace_number):
            attempt = replace(attempt, provider_ref=transfer.ref, trace_number=trace_number)
            identified[payment.id] = attempt
        breaks += amount_breaks(listed, attempt)
        checks[payment.user_id, payment.id] = check_at = _next_check(transfer, attempt, tx.now)
        if transfer.rejected:
            ended[payment.id] = results.failed(attempt, Reason.REJECTED)
        elif transfer.acknowledged_at or transfer.settled_at or transfer.return_code:
            business_date, value_date = _dates(transfer, payment, attempt, timetable)
            acknowledged[payment.id] = results.acknowledged(
                attempt, business_date, value_date, check_at
            )
            if transfer.settled_at:
                on = (
                    local_date(transfer.settled_at, RAIL_ZONE)
                    if transfer.rail is Rail.ACH
                    else business_date
                )
                ended[payment.id] = results.settled(attempt, on)
    await in_flight.save_send_details(tx, list(identified.values()))
    await add_breaks(tx, breaks)
    redated = await deps.settler.settle(tx, list(acknowledged.values()))
    await flush(tx, Writes(notices=[n for p in redated for n in notices_for(p, locked[p.id])]))
    finished = await deps.settler.settle(tx, list(ended.values()))
    for payment, transfer in parts:
        day = transfer.returned_on or local_date(tx.now, RAIL_ZONE)
        await money_back.record_part(tx, timetable, payment, transfer.part_returned_cents or 0, day)
    await in_flight.check_again(tx, checks)
    return finished


async def apply_return(
    deps: Dependencies, user_tx: UserTransaction, transfer: Transfer, origin: Origin
) -> None:
    """Settle a return, after any earlier steps of its transfer that had not been heard of."""
    tx = user_tx.tx
    await lock_payment(
        tx, user_tx.timetable, origin.user_id, origin.payment_id
    )  # its schedule first
    await advance(deps, tx, [transfer])
    if (attempt := await find_attempt(tx, transfer, origin)) is None:
        await blocks.record_return(user_tx, as_returned(transfer), None)
    elif attempt.outcome is not State.RETURNED:
        await deps.settler.settle(tx, [results.returned(attempt, as_returned(transfer))])


async def adopt(
    deps: Dependencies, tx: Transaction, provider: str, transfer: Transfer
) -> StrayOutcome:
    """Write a stray transfer into the database, and take it as far as it has gone."""
    origin = transfer.origin
    assert origin
    user_tx, listed = await deps.lock_user(tx, origin.user_id), as_listed(transfer)
    value_date = (
        transfer.effective_date or transfer.cycle_date or local_date(transfer.created_at, RAIL_ZONE)
    )
    occurrence = identity.occurrence_of(origin.payment_id) if origin.scheduled else None
    sent = SentPayment(
        provider=provider,
        ref=transfer.ref,
        payment_id=origin.payment_id,
        attempt=origin.attempt,
        moves_money=listed.moves_money,
        schedule_id=occurrence[0] if occurrence else None,
        rail=transfer.rail,
        direction=listed.direction,
        token=transfer.token,
        account=transfer.account,
        amount_cents=transfer.amount_cents,
        merchant=transfer.merchant,
        reference=None,
        due_date=occurrence[1] if occurrence else value_date,
        value_date=value_date,
        business_date=user_tx.timetable.business_date(transfer.rail, transfer.created_at),
        # It has the bank's id, so it is never sent again. Only a reversal of it needs this much.
        request={"company": transfer.company},
        original_payment_id=origin.original_payment_id,
    )
    outcome, attempt = await adoption.adopt(user_tx, sent)
    if attempt and transfer.return_code:
        await apply_return(deps, user_tx, transfer, origin)
    elif attempt:
        await advance(deps, tx, [transfer])
    elif transfer.return_code and outcome is StrayOutcome.WITHDRAWN:
        await blocks.record_return(user_tx, as_returned(transfer), None)
    return outcome


def _partial_return(transfer: Transfer, attempt: Attempt) -> Break:
    detail = (
        f"{transfer.ref} was for {transfer.amount_cents} cents, and {transfer.part_returned_cents} "
        "have come back. That is booked, and the payment stays settled for the rest. Ask the bank "
        "why, and make a new payment of whatever is still owed."
    )
    subject = f"{transfer.ref} returned {transfer.part_returned_cents}"
    return Break.about(attempt, BreakKind.OTHER_AMOUNT, subject, detail)


def _dates(
    transfer: Transfer, payment: Payment, attempt: Attempt, timetable: Timetable
) -> tuple[date, date | None]:
    """Return its business date and value date. The rail decides them, and not Duly's window."""
    rail, business_date = transfer.rail, attempt.business_date
    if transfer.acknowledged_at:  # otherwise all that is known is that it went
        business_date = transfer.cycle_date or timetable.business_date(
            rail, transfer.acknowledged_at
        )
    value_date = business_date if rail is Rail.WIRE else transfer.effective_date
    if rail is Rail.ACH and value_date and value_date > payment.value_date:
        lead = 0 if payment.timing.same_day else -1
        business_date = max(business_date, timetable.calendar(rail).shift(value_date, lead))
    return business_date, value_date


def _next_check(transfer: Transfer, attempt: Attempt, now: datetime) -> datetime:
    if transfer.pushed:
        return max(transfer.settles_at or now, now) + IF_NOT_PUSHED
    if transfer.settles_at and transfer.settles_at >= now:
        return transfer.settles_at + _AFTER_SETTLEMENT
    least = _ACH_CHECK_AGAIN if transfer.rail is Rail.ACH else _FIRST_CHECK
    return now + max(least, min(now - attempt.claimed_at, timedelta(hours=1)))
