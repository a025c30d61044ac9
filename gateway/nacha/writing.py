"""Writing a Nacha file, an entry at a time. No text can change a record's length."""

from dataclasses import dataclass

from gateway.bank import BankAccount, EntryClass
from gateway.nacha.records import (
    LARGEST_TOTAL_CENTS,
    WIDTH,
    BatchHeader,
    Entry,
    FileHeader,
    Totals,
    transaction_code,
)
from gateway.remittance import in_ascii

# It bounds memory, and keeps every count far inside its field.
MOST_ENTRIES = 250_000
LAST_TRACE = 10**7 - 1

_BLOCK = 10
_ROOM_FOR_OFFSETS = 10_000
_MOST_RECORDS = 10**6 - _ROOM_FOR_OFFSETS  # a batch control counts them in six digits


@dataclass(frozen=True, slots=True)
class Offset:
    """The originator's own account, which balances the file."""

    account: BankAccount
    batch: BatchHeader
    limit_cents: int


class Writer:
    """Builds one Nacha file in memory: `add` each entry, and then `finish`."""

    def __init__(self, header: FileHeader, last_trace: int, line_end: str = "\n") -> None:
        """Trace numbers go on from `last_trace`, and start again where a file could run out."""
        self.totals = Totals()
        self.last_trace = (
            last_trace if last_trace + MOST_ENTRIES + _ROOM_FOR_OFFSETS <= LAST_TRACE else 0
        )
        self._odfi = header.destination[:8]
        self._line_end = line_end
        self._content = bytearray()
        self._count = 0
        self._batch: BatchHeader | None = None
        self._batch_totals = Totals()
        self._batch_at = 0
        self._directions: set[bool] = set()
        self._put(
            f"101{header.destination:>10}{header.origin:>10}{header.date}{header.time}",
            f"{header.modifier}094101",
            _text(header.destination_name, 23),
            _text(header.origin_name, 23),
        )

    def has_room_for(self, entry: Entry) -> bool:
        """Return whether the entry fits in the file.

        A batch control's totals are as wide as the file's, so they need no check of their own.
        """
        so_far = self.totals.credit_cents if entry.is_credit else self.totals.debit_cents
        fits = so_far + entry.amount_cents <= LARGEST_TOTAL_CENTS
        records = self.totals.records + 1 + len(entry.addenda)
        return fits and self.totals.entries < MOST_ENTRIES and records <= _MOST_RECORDS

    def add(self, batch: BatchHeader, entry: Entry) -> str:
        """Write an entry under this batch header, and return its trace number."""
        if batch != self._batch:
            self._end_batch()
            self._begin_batch(batch)
        self.last_trace += 1
        trace = f"{self._odfi}{self.last_trace:07}"
        self._put(
            f"6{entry.code}{entry.routing_number}",
            _text(entry.account_number, 17),
            f"{entry.amount_cents:010}",
            _receiver_fields(batch, entry),
            _text(entry.discretionary_data, 2),
            f"{bool(entry.addenda):d}{trace}",
        )
        for number, addenda in enumerate(entry.addenda, 1):
            self._put("7", _text(addenda, 82), f"{number:04}{trace[8:]}")
        self.totals.add(entry)
        self._batch_totals.add(entry)
        self._directions.add(entry.is_credit)
        return trace

    def finish(self, offset: Offset | None = None) -> bytes:
        """Add any offset entries, the control records and the padding, and return the file."""
        while offset and (net := self.totals.debit_cents - self.totals.credit_cents):
            account, cents = offset.account, min(abs(net), offset.limit_cents)
            code = transaction_code(account.account_type, credit=net > 0)
            numbers = (account.routing_number, account.account_number)
            self.add(
                offset.batch, Entry(code, *numbers, cents, "OFFSET", offset.batch.company_name)
            )
        self._end_batch()
        totals, blocks = self.totals, self._count // _BLOCK + 1
        self._put(f"9{totals.batches:06}{blocks:06}{totals.records:08}", _sums(totals))
        while self._count % _BLOCK:
            self._put("9" * WIDTH)
        return bytes(self._content)

    def _begin_batch(self, batch: BatchHeader) -> None:
        self._batch, self._batch_totals, self._batch_at = batch, Totals(), len(self._content)
        self._directions.clear()
        self.totals.batches += 1
        self._put(
            "5200",
            _text(batch.company_name, 16),
            _text(batch.discretionary_data, 20),
            _text(batch.company_id, 10),
            batch.entry_class,
            _text(batch.description, 10),
            _text(batch.descriptive_date, 6),
            f"{batch.effective_date}   1{self._odfi}{self.totals.batches:07}",
        )

    def _end_batch(self) -> None:
        if (batch := self._batch) is None:
            return
        totals, service_class = self._batch_totals, "200"
        if len(self._directions) == 1:
            service_class = "220" if True in self._directions else "225"
        self._content[self._batch_at + 1 : self._batch_at + 4] = service_class.encode()
        self._put(
            f"8{service_class}{totals.records:06}",
            _sums(totals),
            _text(batch.company_id, 10),
            " " * 25,
            f"{self._odfi}{self.totals.batches:07}",
        )

    def _put(self, *fields: str) -> None:
        record = "".join(fields).ljust(WIDTH)
        if len(record) != WIDTH:
            raise ValueError(f"a record of type {record[0]} came to {len(record)} characters")
        self._content += (record + self._line_end).encode("ascii")
        self._count += 1


def _receiver_fields(batch: BatchHeader, entry: Entry) -> str:
    if batch.entry_class == EntryClass.CIE:
        return _text(entry.name, 15) + _text(entry.identification, 22)
    identification = _text(entry.identification, 15)
    if batch.entry_class == EntryClass.CTX:
        return f"{identification}{len(entry.addenda):04}{_text(entry.name, 16)}  "
    return identification + _text(entry.name, 22)


def _sums(totals: Totals) -> str:
    return f"{totals.entry_hash:010}{totals.debit_cents:012}{totals.credit_cents:012}"


def _text(text: str, width: int) -> str:
    return in_ascii(text)[:width].ljust(width)
