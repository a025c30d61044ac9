"""Where a payment's reference goes in what a bank is sent. A payee applies the money by it."""

import re
from dataclasses import dataclass

from anyascii import anyascii

from gateway.bank import TransferRequest

IDENTIFICATION_WIDTH = 15
ADDENDA_WIDTH = 80
MESSAGE_WIDTH = 140  # of a wire or an instant payment
NOT_IN_A_WIRE = "*[]^{|}"


@dataclass(frozen=True, slots=True)
class AchRemittance:
    """The identification number and the addenda that an ACH entry carries."""

    identification: str
    addenda: str | None


def in_ascii(text: str) -> str:
    """Return the text as a bank is sent it, which can be longer than it was typed."""
    return re.sub("[^ -~]", " ", anyascii(text)).strip()


def own_id(request: TransferRequest) -> str:
    """Return Duly's own identification number. Money that goes back has its original's."""
    return (request.original_payment_id or request.payment_id).hex[-IDENTIFICATION_WIDTH:].upper()


def for_ach(request: TransferRequest, addenda: str | None) -> AchRemittance:
    """Place a payment's reference in an ACH entry.

    Duly's own id replaces a reference that does not fit, and a credit's moves to the addenda.
    """
    reference = in_ascii(request.reference or "")
    if len(reference) <= IDENTIFICATION_WIDTH:
        return AchRemittance(reference, addenda)
    fits = request.credit and len(reference) <= ADDENDA_WIDTH
    return AchRemittance(own_id(request), addenda or (reference if fits else None))


def message(merchant: str, reference: str | None) -> str:
    """Join a merchant's name and a reference, shortening the name if both do not fit."""
    whole = in_ascii(reference or "")
    room = MESSAGE_WIDTH - len(whole) - bool(whole)
    return f"{merchant[: max(room, 0)].rstrip()} {whole}".strip()
