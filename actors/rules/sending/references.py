"""Whether a payment's reference can reach its payee whole."""

from actors.rules.sending import sec_codes
from gateway.bank import EntryClass
from gateway.remittance import (
    ADDENDA_WIDTH,
    BILL_ACCOUNT_WIDTH,
    MESSAGE_WIDTH,
    NOT_IN_A_WIRE,
    identification_width,
    in_ascii,
)
from storage.model.payments import Direction, Payment, Purpose
from timers.rails import Rail


def why_not_carried(payment: Payment) -> str | None:
    """Return why the payment's reference cannot be carried, in words for whoever gave it."""
    if payment.goes_back:  # it goes under its original's identification number
        return None
    if payment.purpose is Purpose.BILL_PAYMENT:
        return _why_over(payment.reference or "", "A bill payment", BILL_ACCOUNT_WIDTH)
    company = sec_codes.company_of(payment)
    return why_rail_cannot_carry(
        payment.rail,
        payment.direction,
        payment.reference,
        has_addenda=bool(payment.sealed_addenda or payment.sealed_remittance),
        entry_class=company.entry_class if company else None,
    )


def why_rail_cannot_carry(
    rail: Rail,
    direction: Direction,
    reference: str | None,
    *,
    has_addenda: bool = False,
    entry_class: EntryClass | None = None,
) -> str | None:
    """Return why this rail cannot carry the reference, or None if it can.

    A debit always passes: its money comes to the operator, who knows it by Duly's own id.
    """
    if direction is Direction.DEBIT or not reference:
        return None
    if rail is not Rail.ACH:
        what, width = "A wire or an instant payment", MESSAGE_WIDTH
        if has_addenda:
            what, width = f"{what} with remittance text", width - ADDENDA_WIDTH - 1
    elif has_addenda:
        what, width = "An ACH credit with addenda of its own", identification_width(entry_class)
    else:
        what, width = "An ACH credit", ADDENDA_WIDTH
    if fault := _why_over(reference, what, width):
        return fault
    if rail is Rail.WIRE and (refused := sorted(set(in_ascii(reference)) & set(NOT_IN_A_WIRE))):
        return f"A wire's reference cannot contain {' or '.join(refused)}. Give one that does not."
    return None


def _why_over(reference: str, what: str, width: int) -> str | None:
    if (length := len(in_ascii(reference))) <= width:
        return None
    spelt = "" if reference.isascii() else " once it is spelt in ASCII"
    return (
        f"{what} carries a reference of up to {width} characters, and this has "
        f"{length}{spelt}. Give a shorter one."
    )
