"""A table as people save it: finding its header, and reading rows by column name."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from pathlib import Path

from daemon.errors import CannotProceed
from daemon.imports.cells import DateOrder
from daemon.imports.layout import Merged
from daemon.imports.sheets import (
    DateCell,
    NumberCell,
    Sheet,
    StruckCell,
    Unusable,
    is_workbook,
    sheets_of,
)
from gateway.rendering.spreadsheets import unguarded
from gateway.rendering.words import counted
from storage.model.payments import Direction

TOO_MANY_CELLS = "There are more cells than columns. Quote any cell that holds a comma."

_HEADER_WITHIN_ROWS = 30
_UNHEADED = "A cell here is in a column with no heading. Delete it, or head it and --ignore-column."
_MERGED = Unusable("This cell is merged with another. Unmerge them, and give each its own value.")
_STRUCK = Unusable("This is struck through. Delete its row if unwanted, or remove the stroke.")
_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"}


class HiddenRows(StrEnum):
    """What an import does with a worksheet's hidden rows."""

    READ = "read"
    SKIP = "skip"


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """The options that settle what a file leaves open."""

    encoding: str = "utf-8-sig"
    date_order: DateOrder | None = None
    sheet: str | None = None
    ignored_columns: Collection[str] = ()
    direction: Direction | None = None  # of the rows that give none
    hidden_rows: HiddenRows | None = None


@dataclass(frozen=True, slots=True)
class Cells:
    """One row's cells, by column name."""

    line: int
    by_column: dict[str, str]  # those that are not empty
    fault: str | None  # of the row as a whole
    overlong: bool  # if only by empty cells


class Table:
    """The one sheet of a file that has a known header. Iterating over it gives its rows."""

    def __init__(self, path: Path, reading: ReadOptions, known: Collection[str]) -> None:
        self._path = path
        sheets = sheets_of(path, reading.encoding)
        self._sheet, self.header_line, headings = self._find_header(sheets, reading, known)
        self.sheet_read = self._sheet.name if is_workbook(path) else None
        self.sheets_not_read = [s.name for s in sheets if self.sheet_read not in (None, s.name)]
        self.by_semicolons = self._sheet.name == ";" and not is_workbook(path)
        self._by_commas = self._sheet.name == "," and not is_workbook(path)
        self._when_unheaded = _UNHEADED if is_workbook(path) else TOO_MANY_CELLS
        ignored = set(map(_letters, reading.ignored_columns))
        self._columns = [None if _letters(h) in ignored else _column(h, known) for h in headings]
        self.columns = list(filter(None, self._columns))
        for heading, column in zip(headings, self._columns, strict=True):
            if column and isinstance(heading, StruckCell):
                raise self.error(
                    f'The heading "{heading}" is struck through. Remove its column or the stroke, '
                    f'or give --ignore-column "{heading}".'
                )
        if unknown := [column for column in self.columns if column not in known]:
            options = " ".join(f'--ignore-column "{heading}"' for heading in unknown)
            raise self.error(
                f'"{unknown[0]}" is not a column. Rename or remove it, or give {options}. '
                f"The columns are {', '.join(known)}."
            )
        for column in self.columns:
            if self.columns.count(column) > 1:
                raise self.error(f"There are two {column} columns. Remove one.")
        self._layout = self._sheet.layout()
        self._skipped_lines = self._hidden_lines_to_skip(reading.hidden_rows)

    def error(self, message: str, line: int | None = None) -> CannotProceed:
        return CannotProceed(f"{self._path}, line {line or self.header_line}: {message}")

    def __iter__(self) -> Iterator[Cells]:
        for (line, row), merged in zip(
            self._sheet.rows(), self._layout.merged_by_line(), strict=False
        ):
            is_wanted = line > self.header_line and line not in self._skipped_lines
            if is_wanted and any(cells := list(map(_plain, row))):
                pairs = zip(self._columns, cells, strict=False)
                named = {column: cell for column, cell in pairs if cell and column is not None}
                if merged:
                    named |= dict.fromkeys(self._columns_covered(line, merged), _MERGED)
                unheaded = named.pop("", None) is not None or any(cells[len(self._columns) :])
                fault = self._when_unheaded if unheaded else None
                if len(cells) == 1 and isinstance(cells[0], Unusable):
                    fault = cells[0]
                yield Cells(line, named, fault, self._by_commas and len(cells) > len(self._columns))

    def _columns_covered(self, line: int, merged: list[Merged]) -> Iterator[str]:
        for number, column in enumerate(self._columns, 1):
            if column and any(each.covers(line, number) for each in merged):
                yield column

    def _hidden_lines_to_skip(self, choice: HiddenRows | None) -> set[int]:
        """Return the hidden rows to skip, or refuse a file that has some if no choice was made.

        A filter may hide rows that are not wanted, or rows that were merely not looked at.
        """
        hidden = {line for line in self._layout.hidden_lines if line > self.header_line}
        if hidden and choice is None:
            rows = self._sheet.rows()
            if lines := [line for line, row in rows if line in hidden and any(map(_plain, row))]:
                raise self.error(
                    f"This sheet has {counted(len(lines), 'hidden row')}, beginning here. "
                    "Give --hidden-rows read to import them too, or --hidden-rows skip.",
                    lines[0],
                )
        return hidden if choice is HiddenRows.SKIP else set()

    def _find_header(
        self, sheets: list[Sheet], reading: ReadOptions, known: Collection[str]
    ) -> tuple[Sheet, int, list[str]]:
        workbook = is_workbook(self._path)
        if reading.sheet and workbook:
            names = ", ".join(f'"{sheet.name}"' for sheet in sheets)
            if not (sheets := [sheet for sheet in sheets if sheet.name == reading.sheet]):
                raise CannotProceed(f"{self._path} has no sheet of that name. It has {names}.")
        headed = (found for sheet in sheets if (found := _header_of(sheet, known)))
        if (first := next(headed, None)) is None:
            raise self.error(
                "There is no header that Duly knows. Name the columns user_id, name, amount, "
                "start and so on.",
                1,
            )
        if workbook and (second := next(headed, None)):
            raise CannotProceed(
                f'{self._path} has schedules in "{first[0].name}" and in "{second[0].name}". '
                "Name one with --sheet."
            )
        if first[0].is_hidden and not reading.sheet:
            shown = ", ".join(f'"{sheet.name}"' for sheet in sheets if not sheet.is_hidden)
            raise CannotProceed(
                f'{self._path} has schedules only in the hidden sheet "{first[0].name}". There is '
                f"no header that Duly knows in {shown}. Name the columns there, or give "
                f'--sheet "{first[0].name}".'
            )
        return first


def _header_of(sheet: Sheet, known: Collection[str]) -> tuple[Sheet, int, list[str]] | None:
    for line, row in islice(sheet.rows(), _HEADER_WITHIN_ROWS):
        if sum(_column(heading, known) in known for heading in row) >= 3:
            return sheet, line, row
    return None


def _plain(cell: str) -> str:
    if isinstance(cell, StruckCell):
        return _STRUCK
    if isinstance(cell, Unusable | NumberCell | DateCell):
        return cell
    if (text := cell.replace("\N{NO-BREAK SPACE}", " ").strip()) in _ERRORS:
        return Unusable(f"This cell is the error {text}. Fix its formula.")
    return unguarded(text)


def _letters(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).lower() or heading.strip()


def _column(heading: str, known: Collection[str]) -> str:
    """Return the column that a heading names: `User ID`, `user-id` and `UserId` are all user_id."""
    letters = _letters(heading)
    return next((name for name in known if name.replace("_", "") == letters), heading.strip())
