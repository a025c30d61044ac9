"""Whether a payment can be taken: its method, rail, direction and amount must agree."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from actors.rules.refusals import Invalid, Missing
from actors.rules.release import method_blocking_reason
from actors.rules.sending import references, sec_codes
from gateway import cards
from gateway.money import dollars
from storage.model.methods import MethodStatus, MethodType, PaymentMethod
from storage.model.payments import Direction, LineItem, Payment
from storage.model.reasons import Reason
from timers.rails import Rail
from timers.timetable import Timetable

_METHOD = "payment_method_id"
_REFUSALS = {
    Reason.METHOD_BLOCKED: (
        _METHOD,
        "This method is blocked, and its `blocked_reason` says why. Use another or, after a "
        "dispute, have the service unblock it.",
    ),
    Reason.MANDATE_REVOKED: (
        _METHOD,
        "A debit of this account has come back as not authorized. Add it again with a new "
        "mandate, or use another method.",
    ),
    Reason.NOT_VERIFIED: (
        _METHOD,
        "An account is debited only once the service has vouched for it. Set `verified` when "
        "adding it, or POST /v1/payment-methods/{id}/verify.",
    ),
    Reason.MANDATE_EXPIRED: (_METHOD, "Its mandate expires before this is paid. Record a new one."),
    Reason.OVER_MANDATE: (
        "amount_cents",
        "This is more than the account's mandate allows. Lower it, or record a new mandate.",
    ),
}


def existing(method: PaymentMethod | None, field: str = _METHOD) -> PaymentMethod:
    """Return the method, or refuse it if it is missing or deleted."""
    if method is None or method.status is MethodStatus.DELETED:
        raise Missing(
            field, "This user has no such payment method. Use an id from GET /v1/payment-methods."
        )
    return method


def rail_for(method: PaymentMethod, so_far: Rail | None = None) -> Rail:
    """Return the rail used `so_far` if that suits the method, or else the method's usual one."""
    if method.type is MethodType.CARD:
        return Rail.CARD
    if method.type is MethodType.CORE_ACCOUNT:
        return Rail.BOOK
    return so_far if so_far in (Rail.WIRE, Rail.INSTANT) else Rail.ACH


def core_field(direction: Direction) -> str:
    """Return the API's name for the core account of a payment in this direction."""
    return "funded_from" if direction is Direction.CREDIT else "credited_to"


def check_expiry(expires: date | None, today: date, field: str) -> None:
    if expires and expires < today:
        raise Invalid(field, f"The card expired in {expires:%B %Y}. Use one that is still valid.")


def check_line_items(items: Sequence[LineItem], amount_cents: int) -> None:
    if items and (total := sum(item.amount_cents for item in items)) != amount_cents:
        raise Invalid(
            "line_items",
            f"These add up to {total} cents, and the amount is {amount_cents}. "
            "Give items that add up to it, or an empty list.",
        )


def check_served(rail: Rail, timetable: Timetable, field: str = "rail") -> None:
    if rail not in timetable.served:
        raise Invalid(
            field, f"This installation has no provider for {rail} payments. Use another rail."
        )


def same_day_for(
    rail: Rail, same_day: bool | None, window: str | None, timetable: Timetable
) -> bool:
    """Return whether a payment is same-day ACH. A window that is asked for by name decides it."""
    if same_day and rail is not Rail.ACH:
        raise Invalid("same_day", f"This is for ACH. Leave it out of a {rail} payment.")
    if window is None:
        return bool(same_day)
    windows = {each.name: each.same_day for each in timetable.hours[rail].windows}
    if window not in windows:
        names = (
            f"Give one of {', '.join(windows)}." if windows else "It has none, so leave this out."
        )
        raise Invalid("window", f"The {rail} rail has no such window. {names}")
    if rail is Rail.ACH and same_day not in (None, windows[window]):
        raise Invalid(
            "same_day",
            f"The {window} window decides whether a payment is same-day. Leave this out.",
        )
    return rail is Rail.ACH and windows[window]


def check_payment(
    payment: Payment, method: PaymentMethod, timetable: Timetable, today: date
) -> None:
    """Refuse a payment that its method, its rail or its mandate does not allow."""
    rail, credit = payment.rail, payment.direction is Direction.CREDIT
    if rail_for(method, rail) is not rail:
        kind = method.type.replace("_", " ")
        raise Invalid(
            "rail", f"A {kind} cannot use the {rail} rail. Leave this out, or use another method."
        )
    check_served(rail, timetable)
    if credit and rail is Rail.CARD:
        raise Invalid("direction", "A card can only be debited. Send credits to a bank account.")
    if not credit and rail in (Rail.WIRE, Rail.INSTANT):
        raise Invalid(
            "direction", f"The {rail} rail only sends money. Give `credit`, or debit by ACH."
        )
    if payment.payroll and not (credit and rail is Rail.ACH):
        raise Invalid("payroll", "Wages are ACH credits. Leave this out of any other payment.")
    least = cards.MIN_CENTS if rail is Rail.CARD else 1
    most = timetable.limit_cents(rail, payment.timing.same_day, payment.value_date)
    if not least <= payment.amount_cents <= most:
        kind = "same-day ACH" if payment.timing.same_day else rail
        raise Invalid(
            "amount_cents",
            f"A {kind} payment runs from {dollars(least)} to {dollars(most)}. "
            "Give an amount in that range.",
        )
    check_line_items(payment.line_items, payment.amount_cents)
    check_expiry(method.expires, today, _METHOD)
    _check_core_account(payment, timetable)
    sec_codes.check(payment, method, timetable)
    if fault := references.why_not_carried(payment):
        raise Invalid("reference", fault)
    # A correction is for the operator to settle, and no fault of whoever asks for this payment.
    if reason := method_blocking_reason(
        payment, replace(existing(method), awaits_correction=False)
    ):
        raise Invalid(*_REFUSALS[reason])


def _check_core_account(payment: Payment, timetable: Timetable) -> None:
    field = core_field(payment.direction)
    if payment.core_account_id is None:
        if payment.rail is Rail.BOOK:
            raise Invalid(field, "A book payment needs this, the core account on its other side.")
        return
    check_served(Rail.BOOK, timetable, field)
    if payment.core_account_id == payment.payment_method_id:
        raise Invalid(field, "This is the payment's own method. Give another core account.")
    if payment.funding and payment.direction is Direction.CREDIT:
        raise Invalid("funding", "The core checks the balance of `funded_from`. Leave this out.")
