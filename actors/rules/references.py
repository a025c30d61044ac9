"""Whether a payment's reference can reach its payee whole."""

from gateway.remittance import (
    ADDENDA_WIDTH,
    IDENTIFICATION_WIDTH,
    MESSAGE_WIDTH,
    NOT_IN_A_WIRE,
    in_ascii,
)
from storage.model.payments import Direction, Payment
from timers.rails import Rail


def why_not_carried(payment: Payment) -> str | None:
    """Return why the payment's reference cannot be carried, in words for whoever gave it."""
    if payment.goes_back:  # it goes under its original's identification number
        return None
    has_addenda = payment.sealed_addenda is not None
    return why_rail_cannot_carry(
        payment.rail, payment.direction, payment.reference, has_addenda=has_addenda
    )


def why_rail_cannot_carry(
    rail: Rail, direction: Direction, reference: str | None, *, has_addenda: bool = False
) -> str | None:
    """Return why this rail cannot carry the reference, or None if it can.

    A debit always passes: its money comes to the operator, who knows it by Duly's own id.
    """
    if direction is Direction.DEBIT or not reference:
        return None
    sent = in_ascii(reference)
    if rail is not Rail.ACH:
        what, width = "A wire or an instant payment", MESSAGE_WIDTH
    elif has_addenda:
        what, width = "An ACH credit with addenda of its own", IDENTIFICATION_WIDTH
    else:
        what, width = "An ACH credit", ADDENDA_WIDTH
    if len(sent) > width:
        spelt = "" if reference.isascii() else " once it is spelt in ASCII"
        return (
            f"{what} carries a reference of up to {width} characters, and this has "
            f"{len(sent)}{spelt}. Give a shorter one."
        )
    if rail is Rail.WIRE and (refused := sorted(set(sent) & set(NOT_IN_A_WIRE))):
        return f"A wire's reference cannot contain {' or '.join(refused)}. Give one that does not."
    return None
