"""What a worksheet shows differently from its cells: hidden rows, merged cells and currencies."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import IO, NamedTuple
from xml.parsers import expat

MOST_AT_ONCE = 400_000  # elements. Excel's most styles, 65,490, come to fewer.
_STREAMED = {"row", "si"}  # openpyxl lets go of each row and each shared string once it is read
_NEVER_READ = {"calcChain", "pivotCacheRecords", "externalLink"}
_DOLLAR_NAMES = {"", "$", "US$", "USD"}
_DOLLAR_LOCALES = {"", "409", "540A", "EN-US", "ES-US"}


class Merged(NamedTuple):
    """A range of cells that are shown as one, counted from 1. Only its first holds the value."""

    first_line: int
    last_line: int
    first_column: int
    last_column: int

    def covers(self, line: int, column: int) -> bool:
        """Return whether this range hides a cell of one of its lines: any but its first."""
        is_first = (line, column) == (self.first_line, self.first_column)
        return self.first_column <= column <= self.last_column and not is_first


@dataclass(slots=True)
class Layout:
    """A worksheet's hidden rows, its merged cells and the number of its last row."""

    hidden_lines: set[int] = field(default_factory=set)
    merged: list[Merged] = field(default_factory=list)
    last_line: int = 0

    def merged_by_line(self) -> Iterator[list[Merged]]:
        """Yield the merged ranges that reach each line in turn, from line 1."""
        coming = sorted(self.merged, reverse=True)
        current: list[Merged] = []
        for line in count(1):
            while coming and coming[-1].first_line <= line:
                current.append(coming.pop())
            current = [each for each in current if line <= each.last_line]
            yield current


def read_layout(worksheet_xml: IO[bytes]) -> Layout:
    """Read the layout from the XML, since openpyxl gives it only with the whole sheet in memory."""
    from openpyxl.worksheet.cell_range import CellRange  # slow to import, and seldom needed

    layout, line = Layout(), 0

    def on_element(name: str, attributes: dict[str, str]) -> None:
        nonlocal line
        if name.endswith(" row"):
            line = int(attributes.get("r", line + 1))
            layout.last_line = max(layout.last_line, line)
            if attributes.get("hidden") in ("1", "true") or float(attributes.get("ht", 1)) == 0:
                layout.hidden_lines.add(line)
        elif name.endswith(" mergeCell"):
            left, top, right, bottom = CellRange(attributes["ref"]).bounds
            layout.merged.append(Merged(top, bottom, left, right))

    parser = expat.ParserCreate(namespace_separator=" ")
    parser.StartElementHandler = on_element
    parser.ParseFile(worksheet_xml)
    return layout


def holds_too_much(part: IO[bytes]) -> bool:
    """Whether openpyxl would keep too many of this part's elements in memory at once."""
    names: Counter[str] = Counter()

    def on_element(name: str, _: object) -> None:
        name = name.rpartition(":")[2]
        if name in _STREAMED:
            names.clear()
        names[name] += 1

    parser = expat.ParserCreate()
    parser.StartElementHandler = on_element
    with suppress(expat.ExpatError):  # a picture, or damage that the reading will name
        while (block := part.read(1 << 16)) and names.keys().isdisjoint(_NEVER_READ):
            if names.total() > MOST_AT_ONCE:
                return True
            parser.Parse(block)
    return False


def may_show_dollars(number_format: str) -> bool:
    """Return False if a cell's format names a unit other than US dollars, like `[$€-2]` or `0%`."""
    positive = re.sub("[_*].", "", number_format).split(";")[0]  # less its padding
    for symbol, locale in re.findall(r"\[\$([^]-]*)-?([^]]*)\]", positive):
        is_foreign_dollar = symbol == "$" and locale.upper().lstrip("0") not in _DOLLAR_LOCALES
        if symbol.strip().upper() not in _DOLLAR_NAMES or is_foreign_dollar:
            return False
    bare = re.sub(r"\[[^]]*\]", "", positive)
    literal = "".join(a + b for a, b in re.findall(r'"([^"]*)"|\\(.)', bare))
    is_money_word = re.fullmatch(r"[^\W\d]{1,3}\$?|\$[A-Z]+", name := re.sub("[ .()]", "", literal))
    has_other_sign = any(unicodedata.category(c) == "Sc" and c != "$" for c in bare)
    return not (
        has_other_sign or "%" in bare or (is_money_word and name.upper() not in _DOLLAR_NAMES)
    )
