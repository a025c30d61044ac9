"""CSV that a spreadsheet opens without running any of it."""

import csv
from collections.abc import Iterable, Sequence
from decimal import Decimal
from io import StringIO

# With their full-width forms, which some spreadsheets also take.
_STARTS_A_FORMULA = tuple("=+-@\t\r\uff1d\uff0b\uff0d\uff20")


def amount(cents: int) -> Decimal:
    return Decimal(cents).scaleb(-2)


def csv_rows(rows: Iterable[Sequence[object]]) -> bytes:
    """Text that would be a formula gets an apostrophe in front. Give numbers as numbers."""
    text = StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode()


def _inert(cell: object) -> object:
    formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_STARTS_A_FORMULA)
    return f"'{cell}" if formula else cell
