"""Reading a Nacha file as banks really send them, an entry at a time.

Trimmed lines, any line ending or none, missing padding and fields measured in bytes of UTF-8 change
nothing. Whatever else is wrong is kept as a flaw while reading goes on, and the caller decides what
the flaws mean.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from io import BytesIO, TextIOWrapper
from itertools import pairwise
from typing import TextIO

from gateway.bank import EntryClass, is_routing_number
from gateway.nacha.records import WIDTH, BatchHeader, Entry, FileHeader, Totals

_MOST_FLAWS = 10_000
_MOST_ADDENDA = 9_999
# Lines that are no entry or addenda: blanks, padding, headers and controls. Readers pause only
# between entries, so a long run of these would hold up all else.
_MOST_SPARE_LINES = 20_000
_SPARE_LINES_EACH = 30
_SHORTEST_CONTROL = 55
_PADDING = "9" * WIDTH
_ENTRY = re.compile("6[0-9]{11}.{17}[0-9]{10}.{39}[01]([0-9]{15}|.*REJ.*)")
# A bank that echoes a file writes this over the last field of each record that it has rejected.
_REJECTION = re.compile("REJ[0-9]{4,5}")
_LAST_FIELD = 79
_CORRECTED_DATA_ENDS = 64
_MARKED = "A bank has marked this record as rejected ({})."
_ADVICE = "Its class is ADV, which is an ACH operator's accounting advice and has no payments."
# Where a record's free text begins and ends, by its first characters.
_TEXT_EDGES = {
    "5": (4, 20, 40, 50, 53, 63, 69),
    "6": (12, 29, 39, 54, 76),
    "705": (3, 83),
    "79": (35, 79),
}
_CONTROL_FIELDS = {
    "8": {
        "records": (4, 10),
        "entry_hash": (10, 20),
        "debit_cents": (20, 32),
        "credit_cents": (32, 44),
    },
    "9": {
        "batches": (1, 7),
        "records": (13, 21),
        "entry_hash": (21, 31),
        "debit_cents": (31, 43),
        "credit_cents": (43, 55),
    },
}
_FIELD_NAMES = {
    "batches": "batch count",
    "records": "entry and addenda count",
    "entry_hash": "entry hash",
    "debit_cents": "debit total, in cents,",
    "credit_cents": "credit total, in cents,",
}


@dataclass(frozen=True, slots=True)
class Flaw:
    """Something that is wrong with a file, and the line that it is on."""

    line: int
    detail: str
    only_missing: bool = False  # a header or a control record, as returns often lack

    def __str__(self) -> str:
        return f"Line {self.line}: {self.detail}"


@dataclass(frozen=True, slots=True)
class ParsedEntry:
    """An entry as it was read, with its line number and its batch header."""

    line: int
    batch: BatchHeader | None
    entry: Entry
    settlement_day: int | None = None  # of the year, which the ACH operator puts in a batch header
    rejection: str | None = None  # the bank's mark on it, its addenda or its batch header


class Reader:
    """Reads a Nacha file's entries.

    Iterate over it once. Its attributes are complete when that ends.
    """

    def __init__(self, text: TextIO) -> None:
        self.header: FileHeader | None = None
        self.stated: Totals | None = None  # by the file's control record
        self.totals = Totals()
        self.flaws: list[Flaw] = []
        self.unread_entries = 0  # each of which has a flaw
        self.first_rejection: Flaw | None = None  # which is among the flaws
        self.file_rejection: str | None = None  # the bank's mark on the file header
        # The first mark that is on no entry: on a control, or on a batch header with no entries.
        self.unplaced_rejection: Flaw | None = None
        self._empty_batch_rejection: Flaw | None = None
        self._text = text
        self._settlement_day: int | None = None
        self._batch_rejection: str | None = None
        self._batch: BatchHeader | None = None
        self._batch_totals = Totals()
        self._line = 0
        self._is_advice = False  # whose records have other layouts, and would all seem wrong

    @classmethod
    def of_bytes(cls, content: bytes) -> "Reader":
        """Read a bank's file.

        Its free text is never used, so it may be in any ASCII-based encoding.
        """
        return cls(TextIOWrapper(BytesIO(content.replace(b"\0", b" ")), "utf-8-sig", "replace"))

    def __iter__(self) -> Iterator[ParsedEntry]:
        pending: ParsedEntry | None = None
        addenda: list[str] = []
        for number, record in enumerate(self._records()):
            if record[0] == "7" and pending:
                if len(addenda) < _MOST_ADDENDA:
                    addenda.append(record[1:])
                else:
                    self._flaw(f"An entry may have up to {_MOST_ADDENDA:,} addenda records.")
                if rejection := self._rejection(record):
                    pending = replace(pending, rejection=pending.rejection or rejection)
                continue
            if pending:
                yield self._counted(pending, addenda)
            if number == 0 and record[0] != "1":
                self._flaw("The file header is missing.", only_missing=True)
            pending, addenda = self._take(record, first=number == 0), []
        if pending:
            yield self._counted(pending, addenda)
        self._keep_unplaced(self._empty_batch_rejection)
        self._end_batch_uncontrolled()
        if self.stated is None:
            self._flaw("The file control is missing. The file may be cut short.", only_missing=True)

    def _take(self, record: str, first: bool) -> ParsedEntry | None:
        if self.stated is not None:
            self._flaw("This comes after the file control. Give each file by itself.")
        rejection = self._rejection(record)
        marked = Flaw(self._line, _MARKED.format(rejection)) if rejection else None
        if record[0] != "6":
            self._keep_unplaced(self._empty_batch_rejection)
        self._empty_batch_rejection = marked if record[0] == "5" else None
        if record[0] not in "56":
            self._keep_unplaced(marked)
        match record[0]:
            case "1" if first:
                self.file_rejection = rejection
                self.header = FileHeader(
                    *_cut(record, 3, 13, 23, 29, 33, 34), *_cut(record, 40, 63, 86)
                )
            case "5":
                self._end_batch_uncontrolled()
                name, data, company, kind, about, dated, effective = _cut(
                    record, 4, 20, 40, 50, 53, 63, 69, 75
                )
                self._batch = BatchHeader(name, company, kind, about, effective, data, dated)
                day = record[75:78]
                self._settlement_day = int(day) if day.isdecimal() else None
                self._batch_rejection = rejection
                self.totals.batches += 1
                if kind == "ADV":
                    self._flaw(_ADVICE)
                    self._is_advice = True
            case "6":
                return self._entry(record, rejection)
            case "8":
                self._check(record, self._batch_totals, "batch")
                self._batch, self._batch_totals = None, Totals()
            case "9":
                self._end_batch_uncontrolled()
                self.stated = self._check(record, self.totals, "file")
            case "1" | "7":
                self._flaw("This header or addenda record is out of place.")
            case _:
                self._flaw("This is not a Nacha record, which begins with 1, 5, 6, 7, 8 or 9.")
        return None

    def _keep_unplaced(self, rejection: Flaw | None) -> None:
        self.unplaced_rejection = self.unplaced_rejection or rejection

    def _rejection(self, record: str) -> str | None:
        last_field = record[_LAST_FIELD:]
        if "REJ" not in last_field:
            return None
        coded = _REJECTION.search(last_field)
        if not coded and record[0] in "17":  # where the letters may be part of a name or a note
            return None
        mark = coded[0] if coded else "REJ"
        if self.first_rejection is None:
            self._flaw(_MARKED.format(mark))
            self.first_rejection = self.flaws[-1]
        return mark

    def _entry(self, record: str, rejection: str | None) -> ParsedEntry | None:
        if not _ENTRY.fullmatch(record):
            self.unread_entries += 1
            self._flaw(
                "This entry is cut short, or its code, routing, amount or trace is not digits."
            )
            return None
        if self._batch is None:
            self._flaw("This entry has no batch header.", only_missing=True)
        code, routing, account, amount, identification, name, data = _cut(
            record, 1, 3, 12, 29, 39, 54, 76, 78
        )
        if not is_routing_number(routing):
            self._flaw("The routing number's check digit is wrong.")
        if self._batch and self._batch.entry_class == EntryClass.CIE:
            name, identification = identification, name
        elif self._batch and self._batch.entry_class == EntryClass.CTX:
            (name,) = _cut(record, 58, 74)  # after the count of its addenda
        entry = Entry(code, routing, account, int(amount), identification, name, data, record[79:])
        if self._batch is None:
            return ParsedEntry(self._line, None, entry, None, rejection)
        rejection = rejection or self._batch_rejection
        return ParsedEntry(self._line, self._batch, entry, self._settlement_day, rejection)

    def _counted(self, pending: ParsedEntry, addenda: list[str]) -> ParsedEntry:
        entry = replace(pending.entry, addenda=tuple(addenda)) if addenda else pending.entry
        self.totals.add(entry)
        self._batch_totals.add(entry)
        return replace(pending, entry=entry) if addenda else pending

    def _check(self, record: str, counted: Totals, what: str) -> Totals:
        stated = Totals()
        for name, (start, end) in _CONTROL_FIELDS[record[0]].items():
            if not re.fullmatch("[0-9]+", text := record[start:end]):
                self._flaw(f"The {what} control's {_FIELD_NAMES[name]} is not a number.")
                continue
            setattr(stated, name, int(text))
            if int(text) != (actual := getattr(counted, name)):
                self._flaw(
                    f"The {what} control's {_FIELD_NAMES[name]} is {int(text)}, "
                    f"but the {what}'s records come to {actual}."
                )
        return stated

    def _end_batch_uncontrolled(self) -> None:
        if self._batch:
            self._flaw("The batch before this has no control record.", only_missing=True)
        self._batch, self._batch_totals = None, Totals()

    def _records(self) -> Iterator[str]:
        """Yield the records. Where the file has no line breaks, each counts as a line."""
        line_open = has_breaks = False
        spare = _MOST_SPARE_LINES
        while piece := self._text.readline(WIDTH):
            if len(self.flaws) >= _MOST_FLAWS:
                limit = f"The file has reached the limit of {_MOST_FLAWS:,} flaws."
                self._flaw(f"{limit} The rest was not read.")
                return
            spare = min(spare + (_SPARE_LINES_EACH if piece[0] in "67" else -1), _MOST_SPARE_LINES)
            if spare < 0:
                self._flaw(
                    f"Over {_MOST_SPARE_LINES:,} lines have no entry. The rest was not read."
                )
                return
            record, ends_line = piece.rstrip("\n\x1a"), piece.endswith("\n")
            overflows = line_open and (
                has_breaks or (ends_line and len(record) < _SHORTEST_CONTROL)
            )
            self._line += not (overflows or (line_open and not record.strip()))
            line_open, has_breaks = not ends_line, has_breaks or ends_line
            if record.strip() and overflows:
                self._flaw(f"This line has more than {WIDTH} characters.")
            elif record[:3] == "798" and len(record.rstrip()) < _CORRECTED_DATA_ENDS:
                # With no trace number after it, its account number may be only part of one.
                self._flaw("This notification of change is cut short, and was not read.")
                self.unread_entries += 1
            elif record.strip() and record != _PADDING:
                yield (record if record.isascii() else _in_characters(record)).ljust(WIDTH)

    def _flaw(self, detail: str, *, only_missing: bool = False) -> None:
        if not self._is_advice:
            self.flaws.append(Flaw(max(self._line, 1), detail, only_missing))


def _in_characters(record: str) -> str:
    """If the record is 94 bytes of UTF-8, pad each text field to its width in characters."""
    raw = record.rstrip().replace("\N{REPLACEMENT CHARACTER}", "?").encode(errors="replace")
    edges = next((e for kind, e in _TEXT_EDGES.items() if record.startswith(kind)), None)
    if edges is None or len(raw) != WIDTH:
        return record
    return "".join(
        raw[start:end].decode(errors="replace").ljust(end - start)
        for start, end in pairwise((0, *edges, WIDTH))
    )


def _cut(record: str, *edges: int) -> list[str]:
    return [record[start:end].strip() for start, end in pairwise(edges)]
