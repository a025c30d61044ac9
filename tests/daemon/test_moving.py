"""A move from another system."""

import csv

import pytest

from actors.commands.schedule_imports.rows import Missed
from daemon.errors import CannotProceed
from tests.rig.world import CSV_HEADER, csv_row

HEADER = "user_id,name,amount,start,repeat,routing_number,account_number"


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
    row = "u1,Rent,45,2026-12-02,monthly,021000021,1234,preceding,2026-12-31,debit"
    with pytest.raises(CannotProceed, match="due on 2027-01-02 is paid on 2026-12-31"):
        await world.load([row], f"{HEADER},convention,paid_through,direction")


async def test_dates_between_paid_through_and_today_are_refused_until_paid_or_skipped(world):
    header = f"{CSV_HEADER},paid_through,skip"

    def behind(user, start="2026-08-16", repeat="monthly", paid="2026-09-16", skip=""):
        return f"{csv_row(user, start=start, repeat=repeat)},{paid},{skip}"

    with pytest.raises(CannotProceed, match=r"due on 2026-10-16 .* --missed pay or --missed skip"):
        await world.load([behind("u1")], header)
    with pytest.raises(CannotProceed, match="over three months"):
        await world.load([behind("u1", "2016-08-16", paid="2016-09-16")], header, missed=Missed.PAY)
    await world.load([behind("named", paid="2026-11-16", skip="2026-12-16")], header)
    await world.load(
        [behind("skips"), behind("gone", "2026-12-20", "once")], header, missed=Missed.SKIP
    )
    owed = [behind("pays", skip="2026-11-16"), behind("once", "2026-12-20", "once")]
    await world.load(owed, header, missed=Missed.PAY)
    assert (await world.load(owed, header)).unchanged == 2
    await world.advance("2027-01-02")
    paid = "select user_id, due_date::text from payments where state = 'settled' order by 2"
    assert await world.sql(paid) == [
        ("pays", "2026-10-16"),
        ("pays", "2026-12-16"),
        ("once", "2026-12-20"),
    ]
    assert await world.findings() == []


def test_a_dry_run_lists_what_it_read_of_each_row_and_its_first_payment(duly):
    rows = [
        "u1,Ahead,45,2026-10-16,monthly,021000021,1234,Ana Reyes,2027-01-16,",
        "u1,Behind,45,2026-10-16,monthly,021000021,1234,,2026-11-16,",
        "u1,Off,45,2026-10-16,monthly,021000021,1234,,,yes",
        "u1,Twice,45,2027-02-01,semimonthly,021000021,1234,,,",
    ]
    header = f"{HEADER},holder_name,paid_through,paused"
    (duly.folder / "old.csv").write_text("\n".join([header, *rows]))
    options = ("--dry-run", "--list", "--direction", "debit", "--missed", "skip")
    done = duly.run("import", "old.csv", *options, DULY_CLOCK_START="2027-01-01T12:00:00Z")
    listed = list(csv.DictReader(done.stdout.splitlines()))
    assert [(row["due_date"], row["value_date"], row["missed"]) for row in listed] == [
        ("2027-02-16", "2027-02-16", ""),
        ("2027-01-16", "2027-01-19", "2026-12-16"),
        ("", "", ""),
        ("2027-02-15", "2027-02-16", ""),
    ]
    read = [listed[0][name] for name in ("direction", "repeat", "holder_name", "last4")]
    assert read == ["debit", "monthly", "Ana Reyes", "1234"]
    assert "line 3: Its due dates from 2026-12-16 until today are skipped" in done.stderr
    assert "line 5: Its start, 2027-02-01, is not one of the dates" in done.stderr
