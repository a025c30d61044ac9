"""Making a refund or a reversal, or refusing it with the cause and what can still be done."""

from dataclasses import replace
from datetime import date, datetime
from uuid import UUID

from actors.rules.money_back import sending
from actors.rules.refusals import Conflict, Invalid
from actors.rules.timing.dating import ClosedWindows, dated
from gateway.money import dollars
from storage.model import identity
from storage.model.methods import PaymentMethod
from storage.model.payments import (
    IN_FLIGHT,
    WAITING,
    Direction,
    Original,
    Payment,
    PaymentKind,
    State,
)
from storage.model.reasons import Reason, ReversalReason
from timers.local import local_date
from timers.rails import Rail
from timers.timetable import DEFAULT_PRIORITY, Timetable, Timing

_ASK_THE_PAYEE = "Ask the payee to pay it back, or ask your bank to request its return."


def refund(
    payment: Payment,
    original: Original,
    refund_id: UUID,
    cents: int | None,
    timetable: Timetable,
    now: datetime,
    closed: ClosedWindows = (),
) -> Payment:
    """Return a refund of `cents`, or of all that is left. Refuse one that cannot be made."""
    _check_can_go_back(payment)
    if payment.direction is Direction.CREDIT:
        raise Conflict(None, f"A credit cannot be refunded. {_instead_of_a_refund(payment)}")
    if cents is not None and cents < 1:
        raise Invalid("amount_cents", "A refund is for a cent or more. Give such an amount.")
    if original.reversed_cents:
        raise Conflict(None, f"Nothing is left to refund. {_where_it_went(original)}")
    if payment.state is not State.SETTLED:
        raise _for_its_state(payment, "refunded", "Refund it once it has settled.")
    if original.has_open_chargeback:
        raise Conflict(
            None,
            "This payment is disputed, and cannot be refunded while that is open. "
            "Answer or accept the dispute at the card provider.",
        )
    left_cents = original.remaining_cents
    if not left_cents:
        raise Conflict(None, f"Nothing is left to refund. {_where_it_went(original)}")
    if cents and cents > left_cents:
        raise Conflict(
            "amount_cents",
            f"Only {dollars(left_cents)} is left to refund. {_where_it_went(original)} "
            "Give that or less.",
        )
    draft = _going_back(payment, PaymentKind.REFUND, refund_id, cents or left_cents, now)
    if (waiting := sending.after_return_period(draft, original, timetable, now, closed)) is None:
        return _as_first_dated(dated(draft, timetable, closed))
    return _as_first_dated(waiting)


def reversal(
    payment: Payment,
    original: Original,
    reason: ReversalReason | None,
    timetable: Timetable,
    now: datetime,
    closed: ClosedWindows = (),
    wanted: date | None = None,
) -> Payment:
    """Return an entry's reversal, for the `wanted` date or the soonest. Refuse one not allowed."""
    _check_can_go_back(payment)
    if payment.rail is not Rail.ACH:
        instead = "Refund it instead." if payment.rail is Rail.CARD else _ASK_THE_PAYEE
        raise Conflict(
            None, f"Only ACH can be reversed, and this went by {payment.rail}. {instead}"
        )
    if payment.state not in (State.ACKNOWLEDGED, State.SETTLED):
        remedy = "Reverse it once the bank has acknowledged it."
        raise _for_its_state(payment, "reversed", remedy)
    if original.remaining_cents < payment.amount_cents:
        remedy = " Refund what is left instead." if original.remaining_cents else ""
        if original.waiting_cents and not original.reversed_cents:
            remedy += " Or first cancel the refund that has not left."
        raise Conflict(
            None, f"A reversal is of the whole amount. {_where_it_went(original)}{remedy}"
        )
    reversal_id = identity.reversal(payment.id)
    draft = _going_back(payment, PaymentKind.REVERSAL, reversal_id, payment.amount_cents, now)
    last_day = sending.last_day_to_reverse(original, timetable)
    timed = sending.dated_in_time(
        draft, original, timetable, now, closed, min(wanted or date.min, last_day)
    )
    if timed is None:
        instead = "Refund it instead." if payment.direction is Direction.DEBIT else _ASK_THE_PAYEE
        raise Conflict(
            None,
            f"A reversal had to reach the receiving bank by {last_day}, five banking days after "
            f"this settled, and no window is left that would take it in time. {instead}",
        )
    return replace(_as_first_dated(timed), stated_reason=reason)


def check_account(back: Payment, method: PaymentMethod | None) -> None:
    """Refuse an ACH refund or reversal that its account would only send back."""
    if sending.account_blocking_reason(back, method) in (
        Reason.METHOD_BLOCKED,
        Reason.METHOD_DELETED,
    ):
        fault = "has been erased" if method else "was lost in a restore"
        if method and method.sealed_holder:
            fault = f"is blocked ({method.blocked_reason})"
        raise Conflict(
            None,
            f"Money goes back only to the original's account, and that {fault}. "
            "Make an ordinary payment with another account instead.",
        )


def reversal_addenda(original: Original, reason: str | None) -> str:
    """Return the words that tell the receiver, through their bank, what is reversed and why."""
    why = (reason or "sent in error").replace("_", " ")
    return f"Reverses the entry of {original.settles_on}: {why}".upper()


def _going_back(
    payment: Payment, kind: PaymentKind, id: UUID, cents: int, now: datetime
) -> Payment:
    today = local_date(now, payment.captured_zone)
    return Payment(
        user_id=payment.user_id,
        id=id,
        kind=kind,
        original_payment_id=payment.id,
        schedule_id=None,
        payment_method_id=payment.payment_method_id,
        merchant=payment.merchant,
        reference=payment.reference,
        amount_cents=cents,
        rail=payment.rail,
        direction=payment.direction.opposite,
        priority=DEFAULT_PRIORITY,
        retry=False,
        due_date=today,
        value_date=today,
        timing=Timing(today, None, now),
        release_at=now,
        captured_at=now,
        captured_zone=payment.captured_zone,
        metadata=payment.metadata,
        purpose=payment.purpose,
        core_account_id=payment.core_account_id,
    )


def _as_first_dated(back: Payment) -> Payment:
    """Make the first date that can be met the one that was asked for, so that it is not late."""
    timing = replace(back.timing, target=back.value_date)
    return replace(back, due_date=back.value_date, timing=timing, amended=())


def _check_can_go_back(payment: Payment) -> None:
    if payment.rail is Rail.BOOK:
        raise Conflict(
            None, "A book payment is not refunded or reversed. Make another, the other way."
        )
    if payment.goes_back:
        raise Conflict(
            None,
            f"This is itself a {payment.kind}, which cannot be taken back. Cancel it if it has not "
            "left, or else make a new payment.",
        )


def _for_its_state(payment: Payment, verb: str, if_in_flight: str) -> Conflict:
    remedy = "Its money has not moved, or has already gone back."
    if payment.state in WAITING:
        remedy = "It has not left, so cancel it instead."
    elif payment.state in IN_FLIGHT:
        remedy = if_in_flight
    return Conflict(None, f"This payment is {payment.state}, so it cannot be {verb}. {remedy}")


def _instead_of_a_refund(credit: Payment) -> str:
    if credit.rail is Rail.ACH:
        return "If it was sent by mistake, reverse it within five banking days."
    return _ASK_THE_PAYEE


def _where_it_went(original: Original) -> str:
    parts = {
        "is refunded": original.refunded_cents,
        "is reversed": original.reversed_cents,
        "is in a refund or a reversal that is parked": original.parked_cents,
        "was taken by a dispute": original.disputed_cents,
    }
    said = " and ".join(f"{dollars(cents)} {what}" for what, cents in parts.items() if cents)
    whole = dollars(original.amount_cents)
    return f"Of the {whole} that was paid, {said}." if said else f"The payment was for {whole}."
