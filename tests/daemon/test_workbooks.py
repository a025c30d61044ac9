"""Workbooks, which may show a person something other than what their cells hold."""

from datetime import date, datetime, time
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook
from openpyxl.styles import Font

from daemon.errors import CannotProceed
from daemon.imports import sheets
from daemon.imports.layout import holds_too_much, may_show_dollars
from daemon.imports.rows import Fault, ScheduleFile
from daemon.imports.table import HiddenRows, ReadOptions
from storage.model.payments import Direction
from tests.rig.extras import ROOT, needs

SAMPLES = ROOT.parent / "shared" / "cases" / "files"
HEADER = "user_id,name,amount,start,repeat,routing_number,account_number"
HEADINGS = ["User ID", "Name", "Amount", "Start", "Repeat", "Routing Number", "Account Number"]
ROW = [1001, "Rent", 154.8, datetime(2027, 3, 4), "Monthly", 21000021, 123456789012]  # noqa: DTZ001


def workbook(folder, **by_sheet):
    book = Workbook()
    for title, rows in by_sheet.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book, folder / "book.xlsx"


def read(book, path, **reading):
    book.save(path)
    return list(ScheduleFile(path, ReadOptions(**reading)))


def test_a_workbook_reads_as_a_clean_file_does(tmp_path):
    padded = [
        *ROW[:2],
        0.1 + 0.2,
        date(2027, 1, 31),
        "once",
        "021000021",
        4417,
        True,
        time(9, 30),
        "x",
    ]
    rows = [["Autopay, 2027"], [], [*HEADINGS, "Paused", "Time", "Branch"], ROW, [], padded]
    book, path = workbook(tmp_path, Notes=[["Ask", "the", "branch"]], Autopay=rows)
    book["Autopay"]["G6"].number_format = r"0000\-0000"
    (clean := tmp_path / "clean.csv").write_text(
        f"\n\n{HEADER},paused,time\n1001,Rent,154.80,2027-03-04,monthly,021000021,123456789012\n\n"
        "1001,Rent,0.30,2027-01-31,once,021000021,00004417,yes,09:30\n"
    )
    assert read(book, path, ignored_columns=["branch"]) == list(ScheduleFile(clean))
    with pytest.raises(CannotProceed, match='--ignore-column "Branch"'):
        read(book, path)


@pytest.mark.parametrize(
    ("place", "cell", "words"),
    [
        (6, 12345678901234567, "rounded"),
        (6, "1.23457E+11", "scientific notation"),
        (2, 19.999, "whole cents"),
        (2, "=A1*2", "no saved result"),
        (1, "#N/A", "error #N/A"),
        (3, 46450, "not a date"),
    ],
)
def test_a_cell_that_cannot_be_trusted_is_a_fault_of_its_line(tmp_path, place, cell, words):
    row = [*ROW[:place], cell, *ROW[place + 1 :]]
    _, fault = read(*workbook(tmp_path, Autopay=[HEADINGS, ROW, row]))
    assert (type(fault), fault.line, fault.column) == (Fault, 3, HEADER.split(",")[place])
    assert words in fault.detail


def test_of_two_sheets_of_schedules_one_must_be_named(tmp_path):
    book, path = workbook(tmp_path, Old=[HEADINGS], New=[HEADINGS, ROW])
    with pytest.raises(CannotProceed, match="--sheet"):
        read(book, path)
    assert len(read(book, path, sheet="New")) == 1


def test_a_damaged_or_oversized_file_is_refused_before_it_is_read(tmp_path, monkeypatch):
    (damaged := tmp_path / "damaged.xlsx").write_text(HEADER)
    (long := tmp_path / "long.csv").write_text(HEADER + "\n" * (sheets.MAX_ROWS + 1))
    with ZipFile(packed := tmp_path / "packed.xlsx", "w", ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 10**7)
    monkeypatch.setattr(sheets, "MAX_FILE_BYTES", 5 * 10**6)
    for path, words in ((damaged, "damaged"), (long, "over 2,000,000 lines"), (packed, "unpacks")):
        with pytest.raises(CannotProceed, match=words):
            ScheduleFile(path)


def test_a_merged_cell_is_refused_where_it_leaves_a_row_without_its_value(tmp_path):
    rows = [["Vendors"], [*HEADINGS, "Direction", "Branch"], [*ROW, "credit", "North"], ROW, ROW]
    book, path = workbook(tmp_path, Autopay=rows)
    for cells in ("A1:H1", "I3:I5", "H3:H4"):
        book["Autopay"].merge_cells(cells)
    first, fault, last = read(book, path, ignored_columns=["branch"], direction=Direction.DEBIT)
    assert (fault.line, fault.column, "merged" in fault.detail) == (4, "direction", True)
    assert (first.terms.direction, last.terms.direction) == ("credit", "debit")


def test_hidden_rows_are_counted_and_refused_until_an_option_settles_them(tmp_path):
    book, path = workbook(tmp_path, Autopay=[["A title"], HEADINGS, ROW, ROW, [" "], ROW])
    for line in (1, 3, 5, 6):
        book["Autopay"].row_dimensions[line].hidden = True
    with pytest.raises(CannotProceed, match=r"line 3: .* 2 hidden rows.*--hidden-rows"):
        read(book, path)
    for choice, lines in ((HiddenRows.READ, [3, 4, 6]), (HiddenRows.SKIP, [4])):
        assert [row.line for row in read(book, path, hidden_rows=choice)] == lines


@pytest.mark.parametrize(
    ("cell", "change", "words"),
    [
        ("C3", {"font": Font(strike=True)}, "struck through"),
        ("A3", {"value": date(2027, 3, 1)}, "taken this for a date"),
        ("K3", {"value": "Ask her first"}, "column with no heading"),
        ("D3", {"value": None}, "a total or a note"),
    ],
)
def test_a_row_that_may_not_be_meant_as_it_reads_is_refused(tmp_path, cell, change, words):
    book, path = workbook(tmp_path, Autopay=[HEADINGS, ROW, ROW])
    for name, value in change.items():
        setattr(book["Autopay"][cell], name, value)
    row, fault = read(book, path)
    assert (row.line, fault.line, words in fault.detail) == (2, 3, True)


def test_a_hidden_sheet_is_read_only_when_it_is_named(tmp_path):
    book, path = workbook(tmp_path, Old=[HEADINGS, ROW], Current=[["Member", "Plan", "Fee"]])
    book["Old"].sheet_state = "hidden"
    with pytest.raises(CannotProceed, match=r'hidden sheet "Old".*"Current"'):
        read(book, path)
    assert len(read(book, path, sheet="Old")) == 1


def test_the_result_names_the_sheet_that_was_read_and_those_that_were_not(duly):
    book, path = workbook(duly.folder, January=[HEADINGS, ROW], February=[ROW])
    book.remove(book["Sheet"])
    book.save(path)
    result = duly.json("import", path, "--direction", "credit")
    assert (result["credit_cents"], result["notes"]) == (
        15480,
        ['Only the sheet "January" was read, and not "February".'],
    )


@pytest.mark.parametrize(
    ("shown_as", "is_dollars"),
    [
        ("General", True),
        ('"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', True),
        ('_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', True),
        ("[$$-409]#,##0.00", True),
        ("[$-409]0.00", True),
        ("#,##0.00\\ [$USD]", True),
        ("#,##0.00\\ _€", True),  # only as wide as the sign
        ("[$€-2] #,##0.00", False),
        ('#,##0.00\\ "€"', False),
        ("£#,##0.00", False),
        ("[$$-1009]#,##0.00", False),  # Canada's
        ("[$CHF] 0.00", False),
        ('0.00 "kr."', False),
        ('"R$" 0.00', False),
        ("0.00%", False),
    ],
)
def test_a_number_format_may_show_that_an_amount_is_not_in_dollars(shown_as, is_dollars):
    assert may_show_dollars(shown_as) is is_dollars


def test_an_amount_is_read_as_its_exact_dollars_or_refused_with_what_it_is(tmp_path):
    rows = [[*ROW[:2], number, *ROW[3:]] for number in (1045.1 - 1000, 100 / 3, 45)]
    book, path = workbook(tmp_path, Autopay=[HEADINGS, *rows])
    book["Autopay"]["C4"].number_format = "[$€-2] #,##0.00"
    difference, third, euros = read(book, path)
    assert difference.terms.amount_cents == 4510
    assert "33.3333" in third.detail
    assert "€" in euros.detail


@needs(SAMPLES.is_dir(), "../shared/cases/files")
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("merged-direction.xlsx", "merged"),
        ("filtered.xlsx", "2 hidden rows"),
        ("only-hidden-sheet-matches.xlsx", "hidden sheet"),
        ("euro-format.xlsx", "another currency"),
        ("formula-third.xlsx", "33.3333"),
        ("formula-subtract.xlsx", "amount_cents=4510"),
        ("whole-numbers-with-point.csv", "count=12"),
    ],
)
def test_each_sample_file_is_read_or_refused_with_its_cause(name, words):
    try:
        outcome = repr(list(ScheduleFile(SAMPLES / name, ReadOptions(direction=Direction.DEBIT))))
    except CannotProceed as refusal:
        outcome = str(refusal)
    assert words in outcome


def test_a_small_workbook_of_millions_of_styles_is_refused_unread(tmp_path):
    with ZipFile(path := tmp_path / "styles.xlsx", "w", ZIP_DEFLATED) as archive:
        archive.writestr("xl/styles.xml", "<xf/>" * 4_000_000)
    with pytest.raises(CannotProceed, match="100 times its size"):
        ScheduleFile(path)


@pytest.mark.parametrize(
    ("part", "xml"),
    [("xl/styles.xml", "<styleSheet>{}"), ("xl/worksheets/sheet1.xml", "<worksheet><row>{}")],
)
def test_too_many_styles_or_cells_are_refused_however_loosely_they_are_packed(tmp_path, part, xml):
    with ZipFile(path := tmp_path / "loose.xlsx", "w") as archive:
        archive.writestr(part, xml.format("<c/>" * 500_000))
    with pytest.raises(CannotProceed, match=f"over 400,000 .* in {part}"):
        ScheduleFile(path)


def test_a_long_sheet_is_not_too_much_at_once():
    rows = b"<row><c/><c/></row>" * 200_000
    assert not holds_too_much(BytesIO(b"<worksheet>" + rows))


def test_a_known_heading_that_is_struck_through_is_refused(tmp_path):
    book, path = workbook(tmp_path, Autopay=[HEADINGS, ROW])
    book["Autopay"]["C1"].font = Font(strike=True)
    with pytest.raises(CannotProceed, match=f'"{HEADINGS[2]}" is struck through'):
        read(book, path)


def test_a_column_whose_heading_is_struck_through_can_be_ignored(tmp_path):
    book, path = workbook(tmp_path, Autopay=[[*HEADINGS, "Branch"], [*ROW, "North"]])
    book["Autopay"]["H1"].font = book["Autopay"]["H2"].font = Font(strike=True)
    (row,) = read(book, path, ignored_columns=["Branch"])
    assert row.terms.amount_cents == 15480


def test_a_workbook_of_too_many_rows_is_refused_before_any_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_ROWS", 3)
    book, path = workbook(tmp_path, Autopay=[HEADINGS, ROW])
    book["Autopay"]["A4"] = 1002
    book.save(path)
    with pytest.raises(CannotProceed, match='over 3 rows in the sheet "Autopay"'):
        ScheduleFile(path)


def test_a_workbook_of_just_the_most_rows_is_read_to_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_ROWS", 3)
    rows = read(*workbook(tmp_path, Autopay=[HEADINGS, ROW, ROW]))
    assert [row.line for row in rows] == [2, 3]


@pytest.mark.parametrize("value", ["Ask her first", 0, "=A2"])
def test_a_cell_past_the_last_column_is_refused_unless_it_is_empty(tmp_path, value):
    book, path = workbook(tmp_path, Autopay=[HEADINGS, ROW])
    cell = book["Autopay"].cell(2, 201)
    cell.font = Font(bold=True)
    assert [row.terms.amount_cents for row in read(book, path)] == [15480]
    cell.value = value
    with pytest.raises(CannotProceed, match="line 2: This has over 200 columns"):
        read(book, path)
