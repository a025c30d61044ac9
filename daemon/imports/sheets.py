"""The rows of a CSV file or of a workbook's sheets, each cell as text."""

import csv
import re
import warnings
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from itertools import islice, tee
from pathlib import Path
from typing import Any, Protocol
from zipfile import ZipFile

from daemon.errors import CannotProceed
from daemon.imports.layout import MOST_AT_ONCE, Layout, holds_too_much, read_layout

MAX_ROWS = 2_000_000
MAX_FILE_BYTES = 1024**3
MAX_LINE_CHARS = 16_384
_MAX_COLUMNS = 200
_MOST_PACKED = 100  # a workbook of real rows unpacks to about ten times its size
_ALWAYS_READ_BYTES = 8 * 1024**2
_DELIMITERS = ",;\t|"
_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".numbers", ".ods")
_EXACT_DIGITS = 15
_UNCLOSED = "A quotation mark here is never closed."


class Unusable(str):
    """A stand-in for a cell that has no value to be trusted. Its text says why."""


class NumberCell(str):
    """A number from a workbook, with the format that it is shown in there."""

    shown_as: str


class StruckCell(str):
    """The text of a workbook's cell that is struck through."""


class DateCell(str):
    """A date from a workbook, which may be what a spreadsheet made of something else."""


class Sheet(Protocol):
    """A source of rows: a workbook's sheet, or a CSV file read with one delimiter."""

    @property
    def name(self) -> str:
        """The sheet's name or, for a CSV file, its delimiter."""

    @property
    def is_hidden(self) -> bool: ...

    def rows(self) -> Iterator[tuple[int, list[str]]]: ...

    def layout(self) -> Layout: ...


def sheets_of(path: Path, encoding: str) -> list[Sheet]:
    """Return a workbook's sheets or, for a CSV file, one for each delimiter that it might have."""
    if not path.is_file():
        raise CannotProceed(f"{path} is not a file. Check the path.")
    if path.suffix.lower() in _OTHER_WORKBOOKS:
        raise CannotProceed(f"{path} is a workbook of a kind that is not read. Save it as .xlsx.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise CannotProceed(f"{path} is over 1 GiB. Split it, and import each part.")
    if is_workbook(path):
        return _worksheets(path)
    with path.open("rb") as file:
        lines = sum(block.count(b"\n") for block in iter(lambda: file.read(1024**2), b""))
    if lines > MAX_ROWS:
        raise CannotProceed(f"{path} has over {MAX_ROWS:,} lines. Split it, and import each part.")
    return [_Text(path, encoding, delimiter) for delimiter in _DELIMITERS]


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in _WORKBOOKS


@dataclass(frozen=True, slots=True)
class _Text:
    path: Path
    encoding: str
    name: str
    is_hidden: bool = False

    def layout(self) -> Layout:
        return Layout()

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        lines, again = tee(self._lines())
        reader, line = self._reader(lines), 1
        try:
            for row in reader:
                if len(raw := list(islice(again, reader.line_num + 1 - line))) > 1:
                    row = row if self._is_well_quoted(raw) else [Unusable(_UNCLOSED)]
                yield line, row
                line = reader.line_num + 1
        except csv.Error:
            raise CannotProceed(f"{self.path}, line {line}: {_UNCLOSED}") from None

    def _reader(self, lines: Iterable[str], *, strict: bool = False) -> Any:
        return csv.reader(lines, delimiter=self.name, skipinitialspace=True, strict=strict)

    def _is_well_quoted(self, lines: list[str]) -> bool:
        """Check a multi-line row's quoting. A bad one has swallowed the rows after it."""
        with suppress(csv.Error):
            return bool(list(self._reader(lines, strict=True)))
        return False

    def _lines(self) -> Iterator[str]:
        try:
            with self.path.open(encoding=self.encoding, newline="") as file:
                lines = iter(lambda: file.readline(MAX_LINE_CHARS + 1), "")
                for number, line in enumerate(lines, 1):
                    if len(line) > MAX_LINE_CHARS:
                        limit = f"A line may have {MAX_LINE_CHARS:,} characters."
                        raise CannotProceed(f"{self.path}, line {number}: {limit}")
                    yield line
        except UnicodeError:
            raise CannotProceed(
                f"{self.path} is not {self.encoding.removesuffix('-sig').upper()} text. Save it "
                "as CSV UTF-8, or name its encoding: --encoding cp1252, or --encoding utf-16. "
                "If it is a workbook, end its name with .xlsx."
            ) from None
        except LookupError:
            raise CannotProceed(f"{self.encoding} is not an encoding. Try cp1252.") from None


@dataclass(frozen=True, slots=True)
class _Worksheet:
    path: Path
    name: str
    is_hidden: bool

    def layout(self) -> Layout:
        """Return the layout, or refuse a sheet that is too long before its cells are read."""
        with _workbook(self.path, results=False) as book, book[self.name]._get_source() as xml:
            layout = read_layout(xml)
        if layout.last_line > MAX_ROWS:
            raise CannotProceed(
                f'{self.path} has over {MAX_ROWS:,} rows in the sheet "{self.name}". '
                "Split it, and import each part."
            )
        return layout

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the rows. Formulas' results come from a second reading, begun only if needed."""
        with _reading(self.path), closing(self._cells(results=True)) as results:
            for line, row in self._cells(results=False):
                if any(cell.data_type == "f" for cell in row):
                    saved = next(cells for number, cells in results if number == line)
                    yield line, [_result(*pair) for pair in zip(row, saved, strict=True)]
                else:
                    yield line, [_text(cell) for cell in row]

    def _cells(self, *, results: bool) -> Generator[tuple[int, tuple[Any, ...]], None, None]:
        with _workbook(self.path, results) as workbook:
            sheet = workbook[self.name]
            sheet.reset_dimensions()  # some programs state them wrongly
            for line, row in enumerate(sheet.iter_rows(), 1):
                if any(cell.value is not None for cell in row[_MAX_COLUMNS:]):
                    raise CannotProceed(
                        f"{self.path}, line {line}: This has over {_MAX_COLUMNS} columns."
                    )
                yield line, row[:_MAX_COLUMNS]


def _worksheets(path: Path) -> list[Sheet]:
    with _reading(path), ZipFile(path) as archive:
        unpacked_bytes = sum(member.file_size for member in archive.infolist())
        if unpacked_bytes > MAX_FILE_BYTES:
            raise CannotProceed(f"{path} unpacks to over 1 GiB. Split it, or save it as CSV.")
        if unpacked_bytes > max(_MOST_PACKED * path.stat().st_size, _ALWAYS_READ_BYTES):
            raise CannotProceed(
                f"{path} unpacks to over {_MOST_PACKED} times its size, so it is mostly empty "
                "cells or styles. Save it as CSV."
            )
        for member in archive.infolist():
            with archive.open(member) as xml:
                if holds_too_much(xml):
                    raise CannotProceed(
                        f"{path} has over {MOST_AT_ONCE:,} styles, links or cells of one row, in "
                        f"{member.filename}. Save it as CSV."
                    )
    with _workbook(path, results=False) as workbook:
        return [
            _Worksheet(path, sheet.title, sheet.sheet_state != "visible")
            for sheet in workbook.worksheets
        ]


@contextmanager
def _workbook(path: Path, results: bool) -> Iterator[Any]:
    from openpyxl import load_workbook  # slow to import, and seldom needed

    warnings.filterwarnings("ignore", module="openpyxl")  # of styles and the like
    with (
        _reading(path),
        closing(load_workbook(path, read_only=True, data_only=results, keep_links=False)) as book,
    ):
        yield book


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except CannotProceed:
        raise
    except Exception:  # a damaged workbook fails in as many ways as it has parts
        raise CannotProceed(
            f"{path} cannot be read as a workbook. It may be damaged, or have a password. "
            "Save it again, as .xlsx or as CSV UTF-8."
        ) from None


def _result(cell: Any, saved: Any) -> str:
    if cell.data_type == "f" and saved.value is None and saved.data_type != "str":
        return Unusable("This formula has no saved result. Open the workbook, and save it again.")
    return _text(saved)


def _text(cell: Any) -> str:
    match cell.value:
        case None:
            return ""
        case _ if cell.font.strike and str(cell.value).strip():
            return StruckCell(cell.value)
        case bool(truth):
            return "yes" if truth else "no"
        case datetime() as moment if moment.time() == time(0):
            return DateCell(moment.date().isoformat())
        case date() | time() as moment:
            return moment.isoformat()
        case int(number) | float(number):
            return _number(number, cell.number_format)
    return str(cell.value)


def _number(number: float, shown_as: str) -> str:
    """Write a number to the fifteen digits that a spreadsheet keeps, with the zeros it shows."""
    if abs(number) >= 10**_EXACT_DIGITS:
        return Unusable("A spreadsheet has rounded this. Format the column as text, and retype it.")
    digits = format(Decimal(f"{number:.{_EXACT_DIGITS}g}"), "f")
    padded = re.fullmatch(r"""[0 \\"-]+""", shown_as) and digits.isdecimal()
    figure = NumberCell(digits.zfill(shown_as.count("0")) if padded else digits)
    figure.shown_as = shown_as
    return figure
