"""Where a payment's reference goes in what a bank is sent. A payee applies the money by it."""

import re
from dataclasses import dataclass

from anyascii import anyascii

from gateway.bank import EntryClass, Receiver, TransferRequest

IDENTIFICATION_WIDTH = 15
CIE_IDENTIFICATION_WIDTH = 22
ADDENDA_WIDTH = 80
BILL_ACCOUNT_WIDTH = 45  # which leaves room in one addenda record for the payer's name
MESSAGE_WIDTH = 140  # of a wire or an instant payment
NOT_IN_A_WIRE = "*[]^{|}"


@dataclass(frozen=True, slots=True)
class AchRemittance:
    """The identification number and the addenda that an ACH entry carries."""

    identification: str
    addenda: tuple[str, ...]  # the text of each record


def in_ascii(text: str) -> str:
    """Return the text as a bank is sent it, which can be longer than it was typed."""
    return re.sub("[^ -~]", " ", anyascii(text)).strip()


def own_id(request: TransferRequest) -> str:
    """Return Duly's own identification number. Money that goes back has its original's."""
    return (request.original_payment_id or request.payment_id).hex[-IDENTIFICATION_WIDTH:].upper()


def identification_width(entry_class: EntryClass | None) -> int:
    return CIE_IDENTIFICATION_WIDTH if entry_class is EntryClass.CIE else IDENTIFICATION_WIDTH


def for_ach(request: TransferRequest, receiver: Receiver) -> AchRemittance:
    """Place a payment's reference in an ACH entry.

    Duly's own id replaces a reference that does not fit, and a credit's moves to the addenda. A
    bill payment's addenda always has the whole reference, and then its payer's name.
    """
    reference, text = in_ascii(request.reference or ""), receiver.addenda
    if receiver.payer_name is not None:
        text = text or in_ascii(f"{reference} {receiver.payer_name}")[:ADDENDA_WIDTH]
    if len(reference) <= identification_width(request.entry_class):
        return AchRemittance(reference, _as_records(text, request.entry_class))
    fits = request.credit and len(reference) <= ADDENDA_WIDTH
    text = text or (reference if fits else None)
    return AchRemittance(own_id(request), _as_records(text, request.entry_class))


def _as_records(text: str | None, entry_class: EntryClass | None) -> tuple[str, ...]:
    """A CTX entry's text runs on from one record to the next, so its spaces are all kept."""
    if not text or entry_class is EntryClass.TEL:
        return ()
    if entry_class is not EntryClass.CTX:
        return (in_ascii(text),)
    return tuple(text[at : at + ADDENDA_WIDTH] for at in range(0, len(text), ADDENDA_WIDTH))


def message(merchant: str, reference: str | None, text: str | None = None) -> str:
    """Join a merchant's name, a reference and remittance text. Only the name may be shortened."""
    whole = in_ascii(f"{reference or ''} {text or ''}")
    room = MESSAGE_WIDTH - len(whole) - bool(whole)
    return f"{merchant[: max(room, 0)].rstrip()} {whole}".strip()
