"""Workbooks, a move from another system, and a move to one."""

import csv
from datetime import date, datetime, time
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook

from daemon import exports
from daemon.errors import CannotProceed
from daemon.imports import sheets
from daemon.imports.rows import Fault, ScheduleFile
from daemon.imports.table import Reading
from tests.rig.examples import make
from tests.rig.nacha import FILES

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
    return list(ScheduleFile(path, Reading(**reading)))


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


async def test_an_accounts_original_mandate_is_kept_and_enforced(world):
    header = f"{HEADER},mandate_how,mandate_given_at,mandate_expires,mandate_max_amount"
    row = "u1,Rent,{},2027-01-05,monthly,021000021,1234,online,3/14/2019,2027-01-31,$200"
    with pytest.raises(CannotProceed, match="more than the account's mandate allows"):
        await world.load([row.format("200.01")], header)
    await world.load([row.format("200")], header)
    (account,) = await world.user().all("/v1/payment-methods")
    assert account["mandate"]["given_at"] == "2019-03-14T04:00:00Z"
    await world.advance("2027-02-05")
    assert [t["standard_entry_class_code"] for t in world.provider.transfers()] == [
        "internet_initiated"
    ]
    assert (await world.user().states())["2027-02-05"] == ("parked", "mandate_expired")


async def test_paid_through_that_could_be_a_value_date_is_refused(world):
    row = "u1,Rent,45,2026-12-02,monthly,021000021,1234,preceding,2026-12-31"
    with pytest.raises(CannotProceed, match="due on 2027-01-02 is paid on 2026-12-31"):
        await world.load([row], f"{HEADER},convention,paid_through")


def test_a_dry_run_lists_each_first_payment_and_any_date_that_nobody_pays(duly):
    rows = [
        "u1,Ahead,45,2026-10-16,monthly,021000021,1234,2027-01-16,",
        "u1,Behind,45,2026-10-16,monthly,021000021,1234,2026-11-16,",
        "u1,Off,45,2026-10-16,monthly,021000021,1234,,yes",
    ]
    (duly.folder / "old.csv").write_text("\n".join([f"{HEADER},paid_through,paused", *rows]))
    done = duly.run(
        "import", "old.csv", "--dry-run", "--list", DULY_CLOCK_START="2027-01-01T12:00:00Z"
    )
    listed = [
        (r["due_date"], r["value_date"], r["missed"])
        for r in csv.DictReader(done.stdout.splitlines())
    ]
    assert listed == [
        ("2027-02-16", "2027-02-16", ""),
        ("2027-01-16", "2027-01-19", "2026-12-16"),
        ("", "", ""),
    ]
    assert "line 3: 2026-12-16 is after paid_through" in done.stderr


@pytest.mark.parametrize("settings", [{}, FILES], ids=["increase", "nacha"])
async def test_an_export_imports_elsewhere_to_the_same_payments_and_none_twice(
    empty_world, settings
):
    world = empty_world
    await world.start(**settings)
    service, monthly = world.service(), {"every": "month"}
    mandate = {"how": "written", "given_at": "2026-06-01T15:00:00Z", "max_amount_cents": 9000}
    account = await service.add_account(account_number="000123456", mandate=mandate)
    items = [{"description": "All of it", "amount_cents": 4500}]
    await service.schedule("2027-01-05", monthly | {"count": 4}, name="=1+1", line_items=items)
    await service.schedule(
        "2027-01-01", monthly | {"business_days": [-1]}, using=account, name="'-x"
    )
    await service.schedule(
        "2027-01-04", {"rrule": "FREQ=WEEKLY;INTERVAL=2"}, time="09:30", priority=2
    )
    await service.schedule("2027-03-03", using=account, direction="credit", same_day=True)
    await make(service, "Rent")
    await make(service, "Visa")
    edited, paused = (
        await service.monthly("2027-01-06", count=5),
        await service.monthly("2027-01-20"),
    )
    await world.advance("2027-01-10")
    await service.patch(edited, {"repeat": monthly | {"days": [25], "count": 5}})
    await service.post(f"{edited}/skip", {"due_date": "2027-03-25"})
    await service.post(f"{paused}/pause", {"until": "2027-03-01"})

    omitted, store = [], world.services.store
    async with store.database.snapshot(long=True) as tx:
        chunks = exports.schedules_as_csv(
            tx, store.vault, None, lambda s, _: omitted.append(s.name)
        )
        header, *rows = b"".join([chunk async for chunk in chunks]).decode().splitlines()
    assert omitted == ["Visa"]

    def described(schedules, methods):
        last4 = {method["id"]: (method["last4"], method["mandate"]) for method in methods}
        return {
            s["name"]: (
                {k: v for k, v in s.items() if k not in ("id", "captured_at", "repeat")}
                | {"payment_method_id": last4[s["payment_method_id"]]}
                | {"next_payments": [p | {"id": None} for p in s["next_payments"]]}
            )
            for s in schedules
            if s["name"] not in omitted
        }

    before = described(await service.all("/v1/schedules"), await service.all("/v1/payment-methods"))
    now = await world.now()
    await world.stop()
    world.database.drop()
    world.database.create()
    record = {"record_folder": world.folder / "another record"}
    await world.start(clock_start=now, nacha=record, **settings)
    await world.load(rows, header)
    after = described(await service.all("/v1/schedules"), await service.all("/v1/payment-methods"))
    assert after == before
