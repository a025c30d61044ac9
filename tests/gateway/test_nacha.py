import csv
from dataclasses import replace
from datetime import date
from io import BytesIO, TextIOWrapper

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.bank import BankAccount
from gateway.nacha import replies
from gateway.nacha.reading import ParsedEntry, Reader
from gateway.nacha.records import BatchHeader, Entry, FileHeader, Reply, remittance_addenda
from gateway.nacha.writing import LAST_TRACE, Offset, Writer
from tests.rig.nacha import SHARED, assert_valid, needs_shared, payroll, records, reply

HEADER = FileHeader("021000021", "1234567890", "270104", "2215", "A", "A Bank", "Acme")
BATCH = BatchHeader("Acme", "1234567890", "PPD", "PAYMENT", "270105")
ENTRY = Entry("22", "011000015", "12345", 100, "ID", "A Sample")
OFFSET = Offset(BankAccount("121000248", "999"), replace(BATCH, entry_class="CCD"), 10**10 - 1)
SAMPLE = payroll([("22", "1001", 150000, "ANA", "NOTE"), ("37", "1002", 2500, "BO")])


def read(content):
    reader = Reader(TextIOWrapper(BytesIO(content), "utf-8-sig"))
    return list(reader), reader


@needs_shared
def test_real_files_read_to_their_figures_and_malformed_ones_show_their_cause():
    causes = {
        "ccd-wrong-batch-count.ach": "batch count is 2, but the file's records come to 1.",
        "ppd-wrong-file-hash.ach": "is 9999999999, but the file's records come to 144488931.",
        "ppd-debit-invalid-entryDetail-checkDigit.ach": "check digit is wrong.",
    }
    rows = list(csv.DictReader((SHARED / "expected.csv").read_text().splitlines()))
    assert len(rows) == 25
    for row in rows:
        placed, reader = read((SHARED / row["file"]).read_bytes())
        for name in ("batches", "entries", "debit_cents", "credit_cents"):
            assert getattr(reader.totals, name) == int(row[name]), row
        assert [p.entry.reply.code for p in placed if p.entry.reply] == row["codes"].split()
        assert bool(reader.flaws) == row["form"].startswith("malformed"), row
        grave = [flaw.detail for flaw in reader.flaws if not flaw.only_missing]
        assert [d.endswith(causes[row["file"]]) for d in grave] == [True] * (row["file"] in causes)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: text.replace(b"\n", b""),
        lambda text: text.replace(b"\n", b"") + b"\r\n\x1a",
        lambda text: text.replace(b"\n", b"   \n\n"),
        lambda text: b"\xef\xbb\xbf" + text.replace(b"9" * 94 + b"\n", b""),
        lambda text: b"\n".join(line.rstrip() for line in text.split(b"\n")),
    ],
)
def test_a_file_reads_the_same_however_its_lines_end(saved):
    placed, reader = read(saved(SAMPLE))
    assert ([p.entry for p in placed], reader.flaws) == ([p.entry for p in read(SAMPLE)[0]], [])


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        (b"0000150000E", b"0000150001E", 6, "is 150000, but the batch's records come to 150001"),
        (b"ANA ", b"ANA  ", 3, "not digits"),
        (b"0000002\n", b"0000002X\n", 5, "more than 94"),
        (b"1021000020000001\n705", b"1REJ060300000001\n705", 3, "rejected (REJ06030)"),
        (b"\n705", b"\n405", 4, "not a Nacha record"),
        (b"\n9000001", b"\n9      ", 7, "not a number"),
    ],
)
def test_damage_is_named_with_its_line(old, new, line, words):
    assert SAMPLE.count(old) == 1
    flaws = read(SAMPLE.replace(old, new))[1].flaws
    assert any(flaw.line == line and words in flaw.detail for flaw in flaws), flaws


@pytest.mark.parametrize("extra", [0, 1, 2])
def test_each_addenda_past_the_most_for_one_entry_names_the_limit(extra):
    lines = SAMPLE.splitlines(keepends=True)
    lines[3] *= 9_999 + extra
    (first, second), reader = read(b"".join(lines))
    assert (len(first.entry.addenda), second.entry.name) == (9_999, "BO")
    assert [str(flaw) for flaw in reader.flaws if "control's" not in flaw.detail] == [
        f"Line {10_003 + n}: An entry may have up to 9,999 addenda records." for n in range(extra)
    ]


def test_a_noc_that_is_cut_short_counts_as_unread():
    (entry,) = records(payroll([("22", "70001234", 1000, "WORKER")]), "6")
    reader = Reader.of_bytes(reply(entry, "C01", "5555667777")[:136].encode())
    assert ([each.entry.reply for each in reader], reader.unread_entries) == ([None], 1)


def test_reading_that_stops_at_the_most_flaws_says_so():
    entry = SAMPLE.splitlines(keepends=True)[4]  # each has a flaw, since it has no batch header
    placed, reader = read(entry * 10_050)
    assert len(placed) < 10_050
    assert [flaw.detail for flaw in reader.flaws if not flaw.only_missing] == [
        "The file has reached the limit of 10,000 flaws. The rest was not read."
    ]


@pytest.mark.parametrize("name", ["JOSÉ MUÑOZ", "李小龍", "AAAAAAAAAAAAAAAAAAAAAÉ"])
def test_fields_that_are_measured_in_bytes_of_utf8_are_read_in_their_places(name):
    def field(width):
        return name.encode().ljust(width)[:width]

    content = SAMPLE.replace(b"ANA".ljust(22), field(22)).replace(b"NOTE".ljust(80), field(80))
    reader = Reader.of_bytes(content.replace(b"WEEK 1".ljust(20), field(20)))
    (placed, _), (clean, _) = list(reader), read(SAMPLE)[0]
    assert (reader.flaws, placed.entry.name[:21], placed.entry.remittance) == ([], name[:21], name)
    assert replace(placed.entry, name="", addenda=()) == replace(clean.entry, name="", addenda=())
    assert replace(placed.batch, discretionary_data="WEEK 1") == clean.batch


@pytest.mark.parametrize(
    ("day", "effective", "today", "expected"),
    [
        (49, "270105", "2027-02-20", "2027-02-18"),
        (53, "270105", "2027-02-20", "2027-02-22"),
        (365, "270105", "2028-01-03", "2027-12-31"),
        (None, "270218", "2027-02-20", "2027-02-18"),
        (None, "270105", "2027-02-20", None),
        (None, "000000", "2027-02-20", None),
        (2, "270105", "2027-02-20", None),
        (999, "270105", "2027-02-20", None),
    ],
)
def test_a_return_settles_on_the_day_that_its_batch_header_gives(day, effective, today, expected):
    placed = ParsedEntry(1, replace(BATCH, effective_date=effective), ENTRY, day)
    found = replies.settlement_date(placed, date(2027, 1, 5), date.fromisoformat(today))
    assert found == (expected and date.fromisoformat(expected))


def plain(width, least=0):
    letters = st.characters(min_codepoint=32, max_codepoint=126)
    return st.text(letters, max_size=width).map(str.strip).filter(lambda text: len(text) >= least)


batches = st.builds(
    BatchHeader, plain(16, 1), plain(10, 1), st.sampled_from(["PPD", "CCD", "WEB"]), plain(10, 1)
).map(lambda batch: replace(batch, effective_date="270105"))
entries = st.builds(
    Entry,
    st.sampled_from(["22", "27", "32", "37"]),
    st.sampled_from(["021000021", "011000015", "999999992"]),
    plain(17, 1),
    st.integers(1, 10**10 - 1),
    plain(15),
    plain(22),
    addenda=st.lists(plain(80, 1), max_size=1).map(remittance_addenda),
)


@given(
    st.lists(st.tuples(batches, st.lists(entries, min_size=1, max_size=6)), max_size=4),
    st.integers(0, LAST_TRACE),
)
def test_what_is_written_reads_back_equal(written, last_trace):
    writer = Writer(HEADER, last_trace)
    wanted = [(b, replace(e, trace_number=writer.add(b, e))) for b, some in written for e in some]
    content = writer.finish()
    placed, reader = read(content)
    found = [
        (p.batch, replace(p.entry, addenda=remittance_addenda(filter(None, [p.entry.remittance]))))
        for p in placed
    ]
    assert (found, reader.flaws, reader.header, reader.totals) == (
        wanted,
        [],
        HEADER,
        writer.totals,
    )
    traces = [entry.trace_number for _, entry in wanted]
    assert traces == sorted(set(traces))
    assert len(content) % 950 == 0


@given(st.text(max_size=40))
def test_no_name_can_break_a_record(name):
    writer = Writer(replace(HEADER, origin_name=name), 0)
    entry = replace(ENTRY, name=name, identification=name, addenda=remittance_addenda(name))
    writer.add(replace(BATCH, company_name=name), entry)
    content = writer.finish()
    assert {len(line) for line in content.splitlines()} == {94}
    assert (content.isascii(), read(content)[1].flaws) == (True, [])


def test_names_are_spelt_in_ascii():
    writer = Writer(HEADER, 0)
    writer.add(BATCH, replace(ENTRY, name="Zoë Жук\nŁódź"))
    assert read(writer.finish())[0][0].entry.name == "Zoe Zhuk Lodz"


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_stops_before_a_total_overflows_and_its_offsets_fit_their_fields(line_end, tmp_path):
    writer, largest = Writer(HEADER, 0, line_end), replace(ENTRY, amount_cents=10**10 - 1)
    while writer.has_room_for(largest):
        writer.add(BATCH, largest)
    assert writer.totals.entries == 100
    writer.add(BATCH, replace(ENTRY, code="27", amount_cents=7))
    content = writer.finish(OFFSET)
    totals = read(content)[1].totals
    assert totals.debit_cents == totals.credit_cents == 100 * (10**10 - 1)
    assert [header[1:4] for header in records(content, "5")] == ["200", "225"]
    assert_valid(content, tmp_path)


@pytest.mark.parametrize(
    ("code", "data", "expected"),
    [
        ("C01", "98765", ("011000015", "98765", "checking")),
        ("C02", "021000021", ("021000021", "12345", "checking")),
        ("C03", "021000021   98765", ("021000021", "98765", "checking")),
        ("C05", "32", ("011000015", "12345", "savings")),
        ("C06", f"{'98765':20}37", ("011000015", "98765", "savings")),
        ("C07", f"021000021{'9' * 17}32", ("021000021", "9" * 17, "savings")),
        ("C01", f"{'98765':>17}", ("011000015", "98765", "checking")),
        ("C03", "021000021 1298765", ("021000021", "1298765", "checking")),
        ("C03", f"021000021{'9' * 17:>20}", ("021000021", "9" * 17, "checking")),
        ("C06", f"{'98765':27}37", ("011000015", "98765", "savings")),
        ("C06", f"{'9' * 17}37", ("011000015", "9" * 17, "savings")),
        ("C07", f"021000021{'98765':18}32", ("021000021", "98765", "savings")),
        ("C07", f"021000021   {'9' * 17}   32", ("021000021", "9" * 17, "savings")),
        ("C01", "9" * 18, None),
        ("C01", "987 65", None),
        ("C03", "0210000211298765", None),
        ("C03", "021000021 12 98765", None),
        ("C06", f"{'987 65':20}37", None),
        ("C06", "9876532", None),
        ("C07", "0210000219876532", None),
        ("C02", "021000022", None),
        ("C01", "", None),
        ("C05", "62", None),
        ("C04", "A New Name", None),
    ],
)
def test_a_notification_of_change_corrects_what_its_code_says(code, data, expected):
    reply = Reply(code, "0" * 15, "01100001", data.ljust(44))
    corrected = replies.corrected(BankAccount("011000015", "12345"), reply)
    assert corrected == (BankAccount(*expected) if expected else None)
