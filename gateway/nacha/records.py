"""What a Nacha file holds. A record is 94 characters, and its first says what kind it is."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date

from gateway.bank import AccountType, BankAccount

WIDTH = 94
LARGEST_AMOUNT_CENTS = 10**10 - 1
LARGEST_TOTAL_CENTS = 10**12 - 1

ACCOUNT_TYPES: dict[str, AccountType] = {
    "2": "checking",
    "3": "savings",
    "4": "general_ledger",
    "5": "loan",
}
LOAN_REVERSAL_CODE = "55"  # the only debit that a loan account takes
_HASH_MODULUS = 10**10


def parse_date(yymmdd: str) -> date | None:
    try:
        return date.fromisoformat(f"20{yymmdd}")
    except ValueError:
        return None


def transaction_code(account_type: AccountType, *, credit: bool, prenote: bool = False) -> str:
    if account_type == "loan" and not credit:
        return LOAN_REVERSAL_CODE
    kind = next(digit for digit, each in ACCOUNT_TYPES.items() if each == account_type)
    return f"{kind}{(2 if credit else 7) + prenote}"


@dataclass(frozen=True, slots=True)
class FileHeader:
    """The fields of a file header record (type 1)."""

    destination: str
    origin: str
    date: str  # YYMMDD
    time: str  # HHMM
    modifier: str
    destination_name: str
    origin_name: str


@dataclass(frozen=True, slots=True)
class BatchHeader:
    """The fields of a company/batch header record (type 5)."""

    company_name: str
    company_id: str
    entry_class: str
    description: str
    effective_date: str = ""  # YYMMDD
    discretionary_data: str = ""
    descriptive_date: str = ""


@dataclass(frozen=True, slots=True)
class Entry:
    """An entry detail record (type 6), with its addenda.

    CIE and CTX lay out `identification` and `name` in their own ways, which reading and writing
    hide.
    """

    code: str
    routing_number: str = field(repr=False)
    account_number: str = field(repr=False)
    amount_cents: int
    identification: str
    name: str = field(repr=False)
    discretionary_data: str = ""
    trace_number: str = ""
    # Each is its record less the first character: the type, and then what that type holds.
    addenda: tuple[str, ...] = field(default=(), repr=False)

    @property
    def is_credit(self) -> bool:
        return self.code[1] < "5"

    @property
    def is_prenote(self) -> bool:
        return self.code[1] in "38"

    @property
    def remittance(self) -> str | None:
        """The text of its addenda, with each record but the last at its full width."""
        texts = [text[2:82].ljust(80) for text in self.addenda if text[:2] == "05"]
        return "".join(texts).rstrip() if texts else None

    @property
    def reply(self) -> "Reply | None":
        for text in self.addenda:
            if text[:2] in ("98", "99"):
                return Reply(text[2:5], text[5:20], text[26:34], text[34:78])
        return None


def remittance_addenda(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"05{text}" for text in texts)


@dataclass(frozen=True, slots=True)
class Reply:
    """The addenda in which an RDFI returns an entry, or gives a notification of change."""

    code: str
    original_trace_number: str
    original_bank: str = field(repr=False)
    information: str = field(repr=False)  # a change's corrected data, or a return's free text


@dataclass(slots=True)
class Totals:
    """The counts and sums that a control record states."""

    batches: int = 0
    entries: int = 0
    records: int = 0  # entries and their addenda
    entry_hash: int = 0
    debit_cents: int = 0
    credit_cents: int = 0

    def add(self, entry: Entry) -> None:
        self.entries += 1
        self.records += 1 + len(entry.addenda)
        self.entry_hash = (self.entry_hash + int(entry.routing_number[:8])) % _HASH_MODULUS
        self.credit_cents += entry.amount_cents * entry.is_credit
        self.debit_cents += entry.amount_cents * (not entry.is_credit)


@dataclass(frozen=True, slots=True)
class Originator:
    """The operator, as its ODFI knows it."""

    company_name: str
    company_id: str
    origin_id: str
    bank_routing_number: str
    bank_name: str
    offset_account: BankAccount | None
    file_prefix: str
    line_end: str
