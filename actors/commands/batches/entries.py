"""Which of a Nacha file's entries Duly can take as payments, and what it keeps of each."""

import re
from collections.abc import Collection, Iterable
from datetime import date
from uuid import UUID

import orjson

from gateway.bank import BankAccount, Company, EntryClass
from gateway.nacha.reading import ParsedEntry
from gateway.nacha.records import ACCOUNT_TYPES, LOAN_REVERSAL_CODE, BatchHeader, Entry, parse_date
from gateway.remittance import ADDENDA_WIDTH, in_ascii
from storage.crypto.vault import Vault
from storage.model import identity
from storage.model.payments import Payment, State
from storage.tables.payments.batches import EarlierPayment, SimilarEntry

Dates = set[date | None]

UNPAID = frozenset({State.CANCELLED, State.FAILED})
_TO_BUSINESSES = (EntryClass.CCD, EntryClass.CIE, EntryClass.CTX)

# An addenda record ends with two sequence numbers, which some programs leave blank.
_AFTER_THE_ADDENDA = re.compile("(0001|[0-9]{11})? *")


def why_unsupported(placed: ParsedEntry) -> str | None:
    """Return why Duly cannot take this entry as a payment, or None if it can."""
    batch, entry = placed.batch, placed.entry
    if entry.reply or batch is None:
        return (
            "This is a return or a notification of change, and not a payment. "
            "Duly reads those from the bank's incoming folder."
        )
    if batch.entry_class not in list(EntryClass):
        return f"Duly sends {', '.join(EntryClass)} entries, and this is {batch.entry_class!r}."
    if batch.description.upper() in ("RETRY PYMT", "RECLAIM"):
        return f"A {batch.description} entry is about an earlier one. Ask your bank to send it."
    if fault := _why_code_is_unsupported(placed):
        return fault
    if not (entry.account_number and entry.name and batch.company_name and batch.company_id):
        return "Its account number, its name, or its batch's company name or id is blank."
    if not all(text.isprintable() for text in (*_texts(batch, entry), *entry.addenda)):
        return "This entry or its batch header has a control character."
    if not entry.account_number.isascii():
        return "Its account number is not ASCII."
    if entry.is_prenote != (entry.amount_cents == 0):
        return "A payment needs an amount, and a prenote must have none."
    return _why_addenda_are_unsupported(entry, EntryClass(batch.entry_class))


def _why_code_is_unsupported(placed: ParsedEntry) -> str | None:
    entry, entry_class = placed.entry, placed.batch and placed.batch.entry_class
    if entry.code == LOAN_REVERSAL_CODE:
        return None if is_reversal(placed) else "A loan account is debited only by a REVERSAL."
    is_loan_debit = entry.code[0] == "5" and not entry.is_credit
    if entry.code[0] not in ACCOUNT_TYPES or entry.code[1] not in "2378" or is_loan_debit:
        kinds = "checking, savings, loan or general ledger"
        return f"Code {entry.code} is not a payment to or from a {kinds} account."
    if entry_class == (EntryClass.TEL if entry.is_credit else EntryClass.CIE):
        only = "debit" if entry.is_credit else "credit"
        return None if is_reversal(placed) else f"A {entry_class} entry can only be a {only}."
    return None


def _why_addenda_are_unsupported(entry: Entry, entry_class: EntryClass) -> str | None:
    is_ctx = entry_class is EntryClass.CTX
    if entry.addenda and entry_class is EntryClass.TEL:
        return "A TEL entry can have no addenda."
    if (len(entry.addenda) > 1 and not is_ctx) or any(text[:2] != "05" for text in entry.addenda):
        return "An addenda record must be of type 05, and only a CTX entry can have several."
    if not all(_AFTER_THE_ADDENDA.fullmatch(text[2 + ADDENDA_WIDTH :]) for text in entry.addenda):
        return "Its addenda has over 80 characters, and runs into its sequence numbers. Shorten it."
    if is_ctx:  # whose text is data, which must not be spelt in another way
        return None if (entry.remittance or "").isascii() else "Its addenda are not ASCII."
    if len(in_ascii(entry.remittance or "")) > ADDENDA_WIDTH:
        return "Its addenda has over 80 characters once it is spelt in ASCII. Shorten it."
    return None


def is_reversal(placed: ParsedEntry) -> bool:
    return placed.batch is not None and placed.batch.description.upper() == "REVERSAL"


def effective_date(batch: BatchHeader) -> date | None:
    return parse_date(batch.effective_date)


def digest(vault: Vault, placed: ParsedEntry) -> bytes:
    """Return a keyed digest of what the entry pays, and to which account.

    It leaves out trace numbers and names, which may change when a file is written again.
    """
    company_id, entry = placed.batch and placed.batch.company_id, placed.entry
    money = (entry.code, entry.routing_number, entry.account_number, entry.amount_cents)
    return vault.blind(orjson.dumps([company_id, money, entry.identification, entry.remittance]))


def method_id(vault: Vault, user_id: str, numbers: BankAccount, holder_name: str) -> UUID:
    """Return an account's method id, the same in every file so that a block or a NOC lasts."""
    return identity.imported_account(vault.blind(orjson.dumps((user_id, numbers, holder_name))))


def stated_date(placed: ParsedEntry) -> date | None:
    """Return the effective date that the entry's batch header states, if it has a valid one."""
    return effective_date(placed.batch) if placed.batch else None


def is_overdue(payment: Payment | EarlierPayment, today: date) -> bool:
    """Whether the payment is still waiting after its date, and so could go on any day."""
    return payment.state in (State.PARKED, State.WAREHOUSED) and payment.value_date < today


def dates_of(payment: Payment | SimilarEntry) -> Dates:
    """Return the date that the payment's file stated, its due date and its value date."""
    return {identity.stated_date(payment.id), payment.due_date, payment.value_date}


def duplicates_among(
    payment: Payment, similar: Iterable[SimilarEntry], dates: Dates
) -> list[SimilarEntry]:
    """Return the same entry's payments outside this batch that pay, or paid, on one of `dates`.

    An employer who is told that a date was moved may send the file again with the new one.
    """
    return [
        other
        for other in similar
        if other.batch_id is None or other.batch_id != payment.batch_id
        if other.state not in UNPAID and dates & dates_of(other)
    ]


def next_serial(first_id: UUID, similar: Collection[SimilarEntry]) -> int:
    """Return the serial number that sets a new entry apart from identical ones for its date."""
    stated = identity.stated_date(first_id)
    taken = (
        identity.entry_serial(each.id)
        for each in similar
        if identity.stated_date(each.id) == stated
    )
    return max(taken, default=-1) + 1


def company(batch: BatchHeader) -> Company:
    named = (batch.company_name, batch.company_id, EntryClass(batch.entry_class))
    return Company(*named, batch.description, batch.discretionary_data, batch.descriptive_date)


def account(placed: ParsedEntry) -> BankAccount:
    entry, business = placed.entry, placed.batch and placed.batch.entry_class in _TO_BUSINESSES
    return BankAccount(
        entry.routing_number,
        entry.account_number,
        ACCOUNT_TYPES[entry.code[0]],
        "business" if business else "individual",
    )


def _texts(batch: BatchHeader, entry: Entry) -> tuple[str, ...]:
    of_batch = (batch.company_name, batch.company_id, batch.description, batch.discretionary_data)
    return (
        *of_batch,
        batch.descriptive_date,
        entry.account_number,
        entry.identification,
        entry.name,
    )
