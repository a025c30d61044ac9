"""The look that all PDFs share. Text is only ever drawn: none is read as markup."""

import logging
import unicodedata
from collections.abc import Container, Iterable, Sequence
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

import orjson
import pymupdf_fonts
from anyascii import anyascii
from fpdf import FPDF, FontFace

from gateway.rendering.documents import Customer, PaymentDocument, Statement

INK, GREY, RULE, TINT = (23, 32, 46), (98, 108, 124), (216, 221, 229), (243, 246, 250)
ACCENT, GOOD, BAD = (22, 66, 124), (21, 110, 66), (170, 42, 34)
Colour = tuple[int, int, int]

_ENCODING = "cp1252"  # of Helvetica, which every reader has
_IN_HELVETICA = frozenset(map(ord, bytes(range(256)).decode(_ENCODING, "ignore")))
_MARGIN = 54
_LONGEST_LINE = 300

logging.getLogger("fontTools").setLevel(logging.ERROR)


class Page(FPDF):
    """A PDF with Duly's header, footer and styles."""

    def __init__(self, title: str, document: PaymentDocument | Statement) -> None:
        super().__init__(unit="pt", format="letter")
        self._heading, self._issuer = title, document.issuer
        self.core_fonts_encoding = _ENCODING
        self._family = "helvetica"
        self._letters: Container[int] = _IN_HELVETICA
        if not _IN_HELVETICA.issuperset(map(ord, orjson.dumps(document, default=str).decode())):
            self._embed_noto_sans()
        self.alias_nb_pages(None)  # type: ignore[arg-type]  # or "{nb}" in a name would be replaced
        self.set_title(title)
        self.set_lang("en-US")
        self.set_margins(_MARGIN, _MARGIN)
        self.set_auto_page_break(True, margin=72)
        self.c_margin = 0
        self.add_page()

    def header(self) -> None:
        self.set_fill_color(ACCENT)
        self.rect(0, 0, self.w, 8, "F")
        self.style(15, ACCENT, bold=True)
        self.multi_cell(self.epw * 0.6, 20, self.printable(self._issuer.name), align="L")
        bottom = self.y
        self.set_xy(_MARGIN, _MARGIN)
        self.style(15, GREY)
        self.cell(0, 20, self._heading, align="R")
        self.set_y(bottom + 22)

    def footer(self) -> None:
        self.set_y(-54)
        self.style(8, GREY)
        self.cell(0, 11, f"Page {self.page_no()}", align="R")
        if self._issuer.contact:
            self.set_x(_MARGIN)
            questions = self.printable(f"Questions? {self._issuer.contact}")
            self.multi_cell(self.epw - 60, 11, questions, align="L")

    def style(self, size: int, colour: Colour = INK, *, bold: bool = False) -> None:
        self.set_font(self._family, "B" if bold else "", size)
        self.set_text_color(colour)
        self.set_draw_color(RULE)

    def printable(self, text: str) -> str:
        """Return the text with any script that the font lacks spelt in Latin letters."""
        seen = (c for c in unicodedata.normalize("NFC", text) if unicodedata.category(c) != "Cf")
        spelt = "".join(c if ord(c) in self._letters or c == "\n" else anyascii(c) for c in seen)
        # One character can be spelt as dozens, and a table's row must fit on a page.
        return "\n".join(
            line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…"
            for line in spelt.split("\n")
        )

    def paragraph(
        self, text: str, size: int = 10, colour: Colour = INK, *, bold: bool = False
    ) -> None:
        self.style(size, colour, bold=bold)
        self.multi_cell(
            0, size * 1.45, self.printable(text), align="L", new_x="LMARGIN", new_y="NEXT"
        )

    def section(self, title: str) -> None:
        self.ln(20)
        if self.will_page_break(80):
            self.add_page()
        self.paragraph(title, 11, ACCENT, bold=True)
        self.ln(4)

    def addressee(self, label: str, customer: Customer) -> None:
        self.paragraph(label, 9, GREY)
        self.paragraph(customer.name or f"Customer {customer.id}", bold=True)
        for line in customer.address:
            self.paragraph(line)

    def facts(self, pairs: Iterable[tuple[str, str | None]]) -> None:
        """Draw a table of labels and values, leaving out the empty values."""
        self.style(10)
        with self.table(
            col_widths=(1, 2.6),
            first_row_as_headings=False,
            borders_layout="HORIZONTAL_LINES",
            line_height=14,
            padding=(5, 0),
            text_align="LEFT",
            v_align="TOP",
        ) as table:
            for label, value in pairs:
                if value:
                    row = table.row()
                    row.cell(label, style=FontFace(color=GREY))
                    row.cell(self.printable(value))

    def figures(
        self,
        headings: Sequence[str],
        widths: Sequence[float],
        rows: Iterable[Sequence[str]],
        total: tuple[str, str] | None = None,
    ) -> None:
        """Draw a table whose last column is money."""
        self.style(9)
        self.set_fill_color(255)
        with self.table(
            col_widths=tuple(widths),
            headings_style=FontFace(emphasis="BOLD", color=GREY, fill_color=TINT),
            borders_layout="HORIZONTAL_LINES",
            line_height=12.5,
            padding=(5, 6),
            text_align=(*["LEFT"] * (len(headings) - 1), "RIGHT"),
            v_align="TOP",
        ) as table:
            table.row(headings)
            for cells in rows:
                table.row([self.printable(cell) for cell in cells])
            if total:
                row = table.row(style=FontFace(emphasis="BOLD"))
                row.cell(total[0], colspan=len(headings) - 1)
                row.cell(total[1], align="RIGHT")

    def _embed_noto_sans(self) -> None:
        """This takes ten times as long as all the rest of an invoice."""
        self._family = "noto"
        for style, name in (("", "notos"), ("B", "notosbo")):
            with NamedTemporaryFile(suffix=".ttf") as file:  # the library reads fonts by path
                Path(file.name).write_bytes(_font(name))
                self.add_font(self._family, style, file.name)
        self._letters = self.fonts[self._family].cmap  # type: ignore[union-attr]


@cache
def _font(name: str) -> bytes:
    """Return a Noto Sans font, which has every Latin, Greek and Cyrillic letter."""
    return bytes(pymupdf_fonts.myfont(name))
