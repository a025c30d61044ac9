"""The books for a range of days, the settlement report, and the audit log for an examiner."""

import csv
from decimal import Decimal

import pytest

from tests.daemon.test_documents import rows_of
from tests.rig.extras import ROOT
from tests.rig.nacha import REASON, pay, payroll, records
from tests.rig.returning import FileBank

JANUARY = {"from": "2027-01-01", "to": "2027-01-31"}
LEDGER = {"customer": "0210.10", "clearing": {"ach": 1100}}


def cells(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def printed(duly, *args, **options):
    return list(csv.DictReader(duly.run(*args, **options).stdout.splitlines()))


@pytest.fixture
async def month(empty_world, bank):
    """Debits of $45 and $200, wages of $15, a refund of $10, a dispute of $5, and a return."""
    world, service = empty_world, empty_world.service()
    other_end = FileBank(world, bank)
    await world.start(ledger=LEDGER, **other_end.settings)
    paid = await world.paid_by_card()
    account = await service.add_account()
    await service.pay(using=account, amount_cents=20000, value_date="2027-01-05")
    await service.post("/v1/batches", payroll([("22", "1001", 1500, "ANA")]))
    await world.advance("2027-01-04")
    await service.refund(paid, 1000)
    await world.settle()
    await world.outside("dispute", paid, amount_cents=500)
    await world.advance("2027-01-07")
    await other_end.send_back((other_end.sent()[0], "R02"))
    await world.advance("2027-01-12")
    return world


@pytest.fixture
def command(duly, world):
    duly.env |= {"DULY_MODE": "sandbox", "DULY_DATABASE_URL": world.database.url}
    duly.env["DULY_DATA_DIR"] = str(world.folder)
    return duly


async def test_a_range_has_each_days_entries_with_debits_and_credits_apart(month):
    *rows, total = await rows_of(month.operator, "/books", **JANUARY)
    daily = [await rows_of(month.operator, f"/books/2027-01-{day:02}") for day in range(1, 13)]
    entries = [row for row in rows if row["record"] == "entry"]
    assert entries == [row for day in daily for row in day if row["record"] == "entry"]
    assert sorted(cells(entries, "kind", "debits", "credits", "net")) == [
        ("dispute", "-5.00", "0.00", "-5.00"),
        ("return", "-200.00", "0.00", "-200.00"),
        ("settlement", "0.00", "10.00", "-10.00"),
        ("settlement", "0.00", "15.00", "-15.00"),
        ("settlement", "200.00", "0.00", "200.00"),
        ("settlement", "45.00", "0.00", "45.00"),
    ]
    assert cells([total], "record", "count", "debits", "credits", "net") == [
        ("total_so_far", "6", "40.00", "25.00", "15.00")
    ]
    assert sum(Decimal(row["net"]) for row in rows if row["record"] == "subtotal") == 15


async def test_an_entry_has_its_ledger_accounts_and_leads_to_its_line_in_a_file(month):
    rows = await rows_of(month.operator, "/books", **JANUARY)
    [wage] = [row for row in rows if row["record"] == "entry" and row["credits"] == "15.00"]
    names = ("debit_ledger_account", "credit_ledger_account", "provider", "company_id")
    assert cells([wage, rows[0]], *names) == [
        ("0210.10", "1100", "nacha", "1987654321"),
        ("", "0210.10", "stripe", ""),
    ]
    sent = await month.operator.request("GET", f"/files/{wage['file']}/content")
    [entry] = records(sent.content, "6")
    assert (entry[29:39], entry[79:]) == ("0000001500", wage["trace_number"])


async def test_the_settlement_report_goes_by_the_day_on_which_money_moved(month):
    rows = await rows_of(month.operator, "/settlement-report", **JANUARY)
    names = ("date", "provider", "debits", "credits", "debits_returned", "net")
    assert cells([row for row in rows if row["rail"] == "ach"], *names) == [
        ("2027-01-05", "nacha", "200.00", "0.00", "0.00", "200.00"),
        ("2027-01-07", "nacha", "0.00", "0.00", "200.00", "-200.00"),
        ("2027-01-08", "nacha", "0.00", "15.00", "0.00", "-15.00"),
    ]
    by_card = [row for row in rows if row["provider"] == "stripe"]
    sums = [sum(Decimal(row[n]) for row in by_card) for n in ("debits", "credits", "disputed")]
    assert (sums, sum(Decimal(row["net"]) for row in by_card)) == ([45, 10, 5], 30)


async def test_an_entry_that_is_returned_before_it_settles_is_in_both_gross_figures(
    empty_world, bank
):
    world, other_end = empty_world, FileBank(empty_world, bank)
    await world.start(**other_end.settings)
    await pay(world)
    await world.advance("2027-01-05T06:00:00Z")
    assert await world.count("settled") == 0
    await other_end.send_back((other_end.sent()[0], "R02"))
    await world.advance("2027-01-07")
    rows = await rows_of(world.operator, "/settlement-report", **JANUARY)
    by_bank = [row for row in rows if row["provider"] == "nacha"]
    sums = [sum(Decimal(row[name]) for row in by_bank) for name in ("debits", "debits_returned")]
    assert sums == [45, 45]


async def test_a_range_that_is_backwards_unfinished_or_too_long_is_refused(world, command):
    backwards = {"from": "2027-02-01", "to": "2027-01-01"}
    for path in ("/books", "/settlement-report", "/audit-log", "/audit-log/export"):
        assert "Swap them" in str(await world.operator.get(path, 422, **backwards))
    years = {"from": "2027-01-01", "to": "2028-01-02"}
    assert "366 days" in str(await world.operator.get("/settlement-report", 422, **years))
    await world.staff("support").get("/books", 403, **JANUARY)
    for args in (("--from", "2027-01-01"), ("2027-01-01", "--to", "2027-01-02")):
        assert "both --from and --to" in command.run("books", *args, status=1).stderr


async def test_the_audit_log_is_filtered_and_exported(world):
    await world.user().put("/v1/user", {})
    await world.operator.post("/users/freeze", {"user_id": "nobody"} | REASON, 404)
    await world.advance("2027-01-05")
    await world.staff("support").post("/users/freeze", {"user_id": "u1", "reason": "=1+1"})

    async def outcomes(**only):
        listed = await world.operator.all("/audit-log", action="freezeuser", limit=1, **only)
        exported = await rows_of(world.operator, "/audit-log/export", action="freezeUser", **only)
        assert [str(line["number"]) for line in listed] == [row["number"] for row in exported]
        return [line["outcome"] for line in listed]

    assert await outcomes() == await outcomes(actor="Night-Shift") == ["done", "refused"]
    assert await outcomes(to="2027-01-04") == await outcomes(outcome="refused") == ["refused"]
    assert await outcomes(**{"from": "2027-01-02"}) == ["done"]
    assert await outcomes(actor="support:night-shift") == ["done"]
    assert await outcomes(actor="shift") == []
    [last] = (await world.operator.get("/audit-log", limit=1))["data"]
    assert (last["action"], last["detail"]) == (
        "exportAuditLog",
        {"action": "freezeUser", "actor": "shift"},
    )


async def test_commands_print_the_same_reports_and_are_in_the_audit_log(world, command):
    await world.paid_by_card()
    days = ("--from", "2027-01-01", "--to", "2027-01-31")
    books = printed(command, "books", *days, DULY_LEDGER__CLEARING__CARD="0042")
    assert cells(books[:1], "net", "debit_ledger_account") == [("45.00", "0042")]
    settlement = printed(command, "export", "settlement", *days)
    assert cells(settlement, "date", "provider", "net") == [("2027-01-01", "stripe", "45.00")]
    command.run("import", sample := ROOT / "etc/schedules.csv")
    (bad := command.folder / "=bad.csv").write_text(sample.read_text().replace(",2027-", ",2O27-"))
    command.run("import", bad, status=1)
    log = printed(command, "export", "audit-log")
    log = [row for row in log if row["actor"].startswith("command:")]
    assert cells(reversed(log), "action", "subject", "outcome") == [
        ("getBooks", "2027-01-01 to 2027-01-31", "done"),
        ("getSettlementReport", "2027-01-01 to 2027-01-31", "done"),
        ("import", "schedules.csv", "done"),
        ("import", "'=bad.csv", "refused"),
        ("exportAuditLog", "every line", ""),
    ]
