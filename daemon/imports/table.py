"""A CSV file as people save it: finding its header, and reading rows by column name."""

import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from daemon.errors import CannotProceed

MAX_FILE_BYTES = 1024**3
MAX_LINE_CHARS = 16_384
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_ROWS = 30


@dataclass(frozen=True, slots=True)
class Cells:
    line: int
    by_column: dict[str, str]  # those that are not empty
    unheaded: bool  # there is something where the header has no column


class Table:
    def __init__(self, path: Path, encoding: str, known: Collection[str]) -> None:
        self._path = path
        self._encoding = encoding
        if not path.is_file():
            raise CannotProceed(f"{path} is not a file. Check the path.")
        if path.suffix.lower() in (".xlsx", ".xls", ".numbers", ".ods"):
            raise CannotProceed(f"{path} is a workbook. Save it as CSV UTF-8, and import that.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise CannotProceed(f"{path} is over 1 GiB. Split it, and import each part.")
        self.delimiter, self.header_line, headings = self._find_header(known)
        self.columns = [_column(heading, known) for heading in headings]
        for heading, column in zip(headings, self.columns, strict=True):
            if column and column not in known:
                raise self.error(
                    f'"{heading}" is not a column. Rename or remove it. '
                    f"The columns are {', '.join(known)}."
                )
            if column and self.columns.count(column) > 1:
                raise self.error(f"There are two {column} columns. Remove one.")

    def error(self, message: str, line: int | None = None) -> CannotProceed:
        return CannotProceed(f"{self._path}, line {line or self.header_line}: {message}")

    def __iter__(self) -> Iterator[Cells]:
        for line, row in self._rows(self.delimiter):
            if line > self.header_line and any(cells := [cell.strip() for cell in row]):
                named = {c: cell for c, cell in zip(self.columns, cells, strict=False) if cell}
                unheaded = named.pop("", None) is not None or any(cells[len(self.columns) :])
                yield Cells(line, named, unheaded)

    def _find_header(self, known: Collection[str]) -> tuple[str, int, list[str]]:
        for delimiter in _DELIMITERS:
            for line, row in islice(self._rows(delimiter), _HEADER_WITHIN_ROWS):
                if sum(_column(heading, known) in known for heading in row) >= 3:
                    return delimiter, line, row
        raise self.error("There is no header. Begin with user_id,name,merchant,amount,start,...", 1)

    def _rows(self, delimiter: str) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(self._lines(), delimiter=delimiter, skipinitialspace=True)
        line = 1
        try:
            for row in reader:
                yield line, row
                line = reader.line_num + 1
        except csv.Error:
            raise self.error("A quotation mark here is never closed.", line) from None

    def _lines(self) -> Iterator[str]:
        try:
            with self._path.open(encoding=self._encoding, newline="") as file:
                lines = iter(lambda: file.readline(MAX_LINE_CHARS + 1), "")
                for number, line in enumerate(lines, 1):
                    if len(line) > MAX_LINE_CHARS:
                        raise self.error(f"A line may have {MAX_LINE_CHARS:,} characters.", number)
                    yield line
        except UnicodeError:
            raise CannotProceed(
                f"{self._path} is not {self._encoding.removesuffix('-sig').upper()} text. Save it "
                "as CSV UTF-8, or name its encoding: --encoding cp1252, or --encoding utf-16."
            ) from None
        except LookupError:
            raise CannotProceed(f"{self._encoding} is not an encoding. Try cp1252.") from None


def _column(heading: str, known: Collection[str]) -> str:
    """`User ID`, `user-id` and `UserId` are all user_id."""
    letters = re.sub(r"[\W_]", "", heading).lower()
    return next((name for name in known if name.replace("_", "") == letters), heading.strip())
