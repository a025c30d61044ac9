from dataclasses import asdict, replace
from datetime import date

import pytest

from daemon.errors import CannotProceed
from daemon.imports import cells
from daemon.imports.cells import DateOrder
from daemon.imports.rows import Fault, ScheduleFile
from daemon.imports.table import ReadOptions
from storage.model.payments import Direction
from tests.rig.clients import next_dates
from tests.rig.world import CSV_HEADER, csv_row, instant

CLEAN = f"""{CSV_HEADER}
u1,Café,1850.00,2027-01-31,monthly,cus_1,pm_1,0042,2030-12
u2,Gym,19.99,2027-03-04,biweekly,cus_2,pm_2,4242,2031-01
"""


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "schedules.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        items = ScheduleFile(path, ReadOptions(**options))
        return [item if isinstance(item, Fault) else replace(item, line=0) for item in items]

    return read


def us_dates(text):
    return text.replace("2027-01-31", "1/31/2027").replace("2027-03-04", "3/4/2027")


SAME = {
    "a byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "a title and empty rows": "Autopay export,,\n\n" + CLEAN.replace("\n", "\n,,,\n"),
    "headings as people write them": CLEAN.replace("user_id,name", " User ID ,NAME"),
    "spaces and a trailing comma": CLEAN.replace(",", " , ").replace("\n", ",\n"),
    "formatted money": CLEAN.replace("1850.00", '"$1,850.00"'),
    "dates whose order the column shows": us_dates(CLEAN),
    "the day first": CLEAN.replace("2027-01-31", "31/01/2027").replace("2027-03-04", "04/03/2027"),
    "named months": CLEAN.replace("2027-01-31", '"Jan 31, 2027"').replace("2027-03-04", "4-Mar-27"),
    "what a spreadsheet does to a card": CLEAN.replace("0042,2030-12", "42,Dec-30"),
    "an expiry as it is on the card": CLEAN.replace("2030-12", "12/30"),
    "a decomposed accent": CLEAN.replace("é", "e\u0301"),
    "no-break spaces": CLEAN.replace("1850.00", "1\xa0850.00\xa0"),
    "fortnightly": CLEAN.replace("biweekly", "fortnightly"),
    "whole numbers with a point": CLEAN.replace("0042", "42.0"),
    "four decimal places": CLEAN.replace("1850.00", "1850.0000"),
    "what binary arithmetic leaves": CLEAN.replace("19.99", "19.989999999999998"),
    "capitals": CLEAN.replace("monthly", "Monthly").replace("biweekly", "Bi-Weekly"),
}


@pytest.mark.parametrize("variant", SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, variant):
    assert read(SAME[variant]) == read(CLEAN)
    assert [row.terms.amount_cents for row in read(CLEAN)] == [185_000, 1999]


def test_what_is_ambiguous_names_the_option_that_settles_it(read):
    unsettled = us_dates(CLEAN).replace("1/31/2027", "2027-01-31")
    fault = read(unsettled)[1]
    assert (fault.line, fault.column, "--date-order" in fault.detail) == (3, "start", True)
    assert read(unsettled, date_order=DateOrder.MONTH_FIRST) == read(CLEAN)
    with pytest.raises(CannotProceed, match="--encoding"):
        read(CLEAN.encode("cp1252"))
    assert read(CLEAN.encode("cp1252"), encoding="cp1252") == read(CLEAN)


@pytest.mark.parametrize(
    ("content", "column"),
    [
        (CLEAN.replace("u1", "1.23457E+11"), "user_id"),
        (CLEAN.replace("cus_1,pm_1", "pm_1,cus_1"), "gateway_customer"),
        (CLEAN.replace(",", ";").replace("1850.00", "1,850"), "amount"),
        (CLEAN.replace("1850.00", '"1,85"'), "amount"),
    ],
)
def test_a_cell_that_may_have_been_mangled_is_refused(read, content, column):
    assert read(content)[0].column == column


@pytest.mark.parametrize("later", ["", '"x"'])
def test_an_unclosed_quote_cannot_swallow_the_rows_after_it(read, later):
    header, first, second = CLEAN.splitlines()
    content = f'{header},notes\n{first},"call him\n{second},{later}\n'
    (fault,) = read(content, ignored_columns=["notes"])
    assert (fault.line, "never closed" in fault.detail) == (2, True)
    assert read(content.replace("him", 'him\nback"'), ignored_columns=["notes"]) == read(CLEAN)


def test_an_amount_that_a_comma_has_split_is_refused(read):
    header = CSV_HEADER.replace(",amount", "") + ",amount,reference,merchant"
    (fault,) = read(f"{header}\nu1,Gym,2027-01-31,once,cus_1,pm_1,4242,2030-12,1,850.00,,")
    assert "holds a comma" in fault.detail


def test_a_date_that_contradicts_the_stated_order_is_refused(read):
    fault = read(us_dates(CLEAN), date_order=DateOrder.DAY_FIRST)[0]
    assert (fault.column, "not in the order dmy" in fault.detail) == ("start", True)


@pytest.mark.parametrize("text", ["2026-01-22 15:04:00", "1/22/2026 3:04 PM", "2026-01-22T20:04Z"])
def test_a_mandates_time_with_no_zone_is_new_yorks(read, text):
    header = "user_id,name,amount,start,routing_number,account_number,mandate_how,mandate_given_at"
    (row,) = read(f"{header}\nu1,Gym,5,2027-01-31,021000021,1234,online,{text}")
    assert row.method.mandate.given_at == instant("2026-01-22T20:04:00Z")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: There is no header"),
        (CLEAN.replace("repeat", "repeats"), 'line 1: "repeats" is not a column'),
        (CLEAN.replace("repeat", "amount"), "two amount columns"),
        (CLEAN.replace(",last4", ""), "lacks last4"),
        (CLEAN + "x" * 20_000, "line 4: A line may have"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(read, content, message):
    with pytest.raises(CannotProceed, match=message):
        read(content)


@pytest.mark.parametrize(
    ("text", "cents"),
    [("154.80", 15480), ("19.99", 1999), ("8.20", 820), ("8.2", 820), ("1,850", 185_000)],
)
def test_amounts_are_exact(text, cents):
    assert cells.amount_cents(text) == cents


@pytest.mark.parametrize("text", ["19.999", "1.850", "-5", "(5.00)", "1e3", "1,85,0", "$", "€5"])
def test_an_amount_that_is_not_plainly_dollars_and_cents_is_refused(text):
    with pytest.raises(ValueError, match="whole cents"):
        cells.amount_cents(text)


async def test_a_second_run_adds_nothing_even_after_a_rename_a_close_and_the_date(world):
    user, rows = world.user(), [csv_row("u1", "Gym", repeat="monthly"), csv_row("u1", "Dentist")]
    totals = {"added": 2, "unchanged": 0, "debit_cents": 9000, "credit_cents": 0}
    assert asdict(await world.load(rows, dry_run=True)) == totals
    assert await world.sql("select from users") == []
    assert asdict(await world.load(rows)) == totals
    assert ("POST", "/v1/payment_methods") not in world.provider.requests

    (gym,) = await user.all("/v1/schedules", name="Gym")
    await world.service().patch(f"/v1/schedules/{gym['id']}", {"name": "Pool"})
    await user.delete(f"/v1/schedules/{gym['id']}")
    await world.advance("2027-02-01")
    again = await world.load(rows)
    assert (again.added, again.unchanged, len(await user.all("/v1/payment-methods"))) == (0, 2, 1)
    with pytest.raises(CannotProceed, match=r"line 2, name: .* other content"):
        await world.load([csv_row("u1", "Gym", repeat="monthly", amount="46.00")])


async def test_every_bad_row_is_reported_by_line_and_nothing_is_kept(world):
    rows = [
        *(csv_row(f"good{n}") for n in range(1200)),
        csv_row("u1", amount="19.999"),
        csv_row("u2", amount="0.10"),
        csv_row("u3", start="2026-12-31"),
        csv_row("u4").replace("2035-12", "2026-12"),
        csv_row("u5", card="good0"),
        csv_row("u6", repeat="FREQ=MONTHLY;BYMONTHDAY=31"),
        csv_row("u7", amount="1,850.00"),
        csv_row("u8").replace("4242", "4242424242424242"),
    ]
    with pytest.raises(CannotProceed) as refusal:
        await world.load(rows)
    assert [line.partition(":")[0] for line in str(refusal.value).splitlines()] == [
        "line 1202, amount",
        "line 1203, amount",
        "line 1204, start",
        "line 1205, expires",
        "line 1206, gateway_token",
        "line 1207, repeat",
        "line 1208",
        "line 1209, last4",
        "Nothing was imported.",
    ]
    assert "4242424242424242" not in str(refusal.value)
    assert await world.sql("select from users") == []


async def test_a_move_from_another_system_does_not_pay_what_that_one_paid(world):
    rows = [
        csv_row("ahead", start="2026-06-05", repeat="monthly") + ",2027-01-05,",
        csv_row("done", start="2026-06-05") + ",2026-06-05,",
        csv_row("off", start="2026-06-05", repeat="monthly") + ",,yes",
    ]
    await world.load(rows, header=f"{CSV_HEADER},paid_through,paused")
    ahead = world.service("ahead")
    path = f"/v1/schedules/{(await ahead.all('/v1/schedules'))[0]['id']}"
    edited = await ahead.patch(path, {"repeat": {"every": "month", "days": [20]}})
    assert next_dates(edited)[0] == "2027-02-20"
    await world.advance("2027-02-28")
    assert world.provider.paid_dates() == ["2027-02-20"]


async def test_a_bank_account_is_tokenised_once_and_not_at_all_by_a_dry_run(world):
    header = "user_id,name,amount,start,repeat,routing_number,account_number,holder_name,verified"
    header = f"direction,{header}"
    rows = [
        "debit,u1,Rent,1850,2027-01-11,monthly,021000021,123456789,A Sample,",
        "debit,u1,Water,58.20,2027-01-11,monthly,21000021,1234-56789,A Sample,yes",
    ]
    assert (await world.load(rows, header, dry_run=True)).added == 2
    assert world.provider.transfers("external_account") == []
    assert (await world.load(rows, header)).added == 2
    assert (await world.load(rows, header)).unchanged == 2
    await world.advance("2027-01-12")
    assert [transfer["amount"] for transfer in world.provider.transfers()] == [-185_000, -5820]
    assert len(world.provider.transfers("external_account")) == 1

    bad = [
        "debit,u2,Rent,1850,2027-02-11,,021000022,123456789,B,",
        "debit,u2,Gas,1850,2027-02-11,,021000021,1.23457E+11,B,",
        "debit,u2,Tax,1850,2027-02-11,,021000021,123456789,B,no",
    ]
    with pytest.raises(
        CannotProceed, match=r"(?s)2, routing_number.*3, account_number.*4, verified"
    ):
        await world.load(bad, header)


async def test_a_row_is_checked_against_one_that_is_still_being_written(world):
    between = [csv_row(f"n{number}") for number in range(999)]
    for last, column in (
        (csv_row("other", card="u1"), "gateway_token"),
        (csv_row("u1", card="second", amount="9.00"), "name"),
    ):
        with pytest.raises(CannotProceed, match=f"^line 1002, {column}"):
            await world.load([csv_row("u1"), *between, last], dry_run=True)


ACCOUNTS = "user_id,name,amount,start,repeat,routing_number,account_number"


@pytest.mark.parametrize("direction", [None, Direction.DEBIT])
def test_a_row_keeps_the_digest_that_is_stored_for_it(read, direction):
    row = "u1,Rent,1850,2026-10-16,monthly,021000021,123456789,2026-11-16"
    (found,) = read(f"{ACCOUNTS},paid_through\n{row}", direction=direction)
    assert (
        found.digest().hex() == "da96ffae3dc2cd299200afa53523759138c1d9506c6ea5af50738c31d65f02d1"
    )


async def test_a_bank_account_with_no_direction_and_no_mandate_is_refused(world):
    rows = [f"u1,Vendor {n},45,2027-01-11,monthly,021000021,{n}1234" for n in range(3)]
    with pytest.raises(CannotProceed, match=r"^line 2 and 2 more, direction: .*--direction") as no:
        await world.load(rows, ACCOUNTS)
    assert len(str(no.value).splitlines()) == 2
    agreed = await world.load(
        [f"{rows[0]},written,2026-01-01"], f"{ACCOUNTS},mandate_how,mandate_given_at"
    )
    assert agreed.debit_cents == 4500
    await world.load([f"{rows[1]},debit"], f"{ACCOUNTS},direction")
    assert (await world.load([rows[1]], ACCOUNTS)).unchanged == 1


def test_the_direction_option_fills_only_the_rows_that_give_none(read):
    rows = [f"u1,Vendor,45,2027-01-11,once,021000021,1234,{way}" for way in ("", "debit")]
    found = read("\n".join([f"{ACCOUNTS},direction", *rows]), direction=Direction.CREDIT)
    assert [(r.terms.direction, r.method.verified, r.lacks_direction) for r in found] == [
        ("credit", False, False),
        ("debit", True, False),
    ]


def test_a_count_and_an_account_number_may_end_in_a_point_and_a_zero(read):
    header, row = f"{ACCOUNTS},count\n", "u1,Rent,45,2027-01-11,{},021000021,{},{}"
    assert read(header + row.format("Annually", "400100200.0", "12.0")) == read(
        header + row.format("yearly", "400100200", "12")
    )
    faults = read(header + row.format("yearly", "12345678901234568.0", "12.5"))
    assert [fault.column for fault in faults] == ["account_number", "count"]


def test_a_start_may_be_in_the_last_century(read):
    for text in ("1998-03-31", "3/31/1998", "3/31/98"):
        assert read(CLEAN.replace("2027-01-31", text))[0].terms.start == date(1998, 3, 31)
    by_business_day = CLEAN.replace("2027-01-31,monthly", '1998-03-31,{"every":"business_day"}')
    assert read(by_business_day)[0].column == "start"


async def test_a_loan_that_began_in_1998_ends_after_its_count(world):
    await world.load(
        [csv_row("u1", start="1998-03-05", repeat="monthly") + ",348"], f"{CSV_HEADER},count"
    )
    (schedule,) = await world.user().all("/v1/schedules")
    assert (schedule["start"], next_dates(schedule)) == ("1998-03-05", ["2027-01-05", "2027-02-05"])


def test_a_mandate_with_no_direction_is_refused_under_the_credit_option(read):
    row = "u1,Gym,45,2027-01-11,once,021000021,1234,written,2026-01-01"
    sheet = f"{ACCOUNTS},mandate_how,mandate_given_at,direction\n{row},\n{row},debit\n{row},credit"
    unsaid, *said = read(sheet, direction=Direction.CREDIT)
    assert (unsaid.column, "has a mandate" in unsaid.detail) == ("direction", True)
    assert [each.terms.direction for each in said] == ["debit", "credit"]
    assert read(sheet, direction=Direction.DEBIT)[0].terms.direction == "debit"


async def test_another_daily_limit_on_an_unchanged_row_is_refused(world):
    row, header = csv_row("new"), f"{CSV_HEADER},daily_limit"
    await world.load([f"{row},5000"], header)
    assert (await world.load([f"{row},5000", f"{row},"], header)).unchanged == 2
    with pytest.raises(CannotProceed, match="line 2, daily_limit: This user already has another"):
        await world.load([f"{row},4000"], header)


async def test_a_credits_reference_of_over_80_characters_is_refused(world):
    row = "u1,Vendor,45,2027-01-11,once,021000021,1234,credit,"
    header = f"{ACCOUNTS},direction,reference"
    for reference in ("R" * 81, "ß" * 41):
        with pytest.raises(CannotProceed, match=r"line 2, reference: .*up to 80 characters"):
            await world.load([row + reference], header)
    assert (await world.load([row + "R" * 80], header)).added == 1


async def test_a_name_that_differs_only_in_capitals_is_refused_in_one_file_or_the_next(world):
    with pytest.raises(CannotProceed, match=r"line 3, name: .*capitals"):
        await world.load([csv_row("u1", "Rent"), csv_row("u1", "rent")])
    await world.load([csv_row("u1", "Rent"), csv_row("u2", "rent")])
    with pytest.raises(CannotProceed, match=r"line 2, name: .*capitals"):
        await world.load([csv_row("u1", "RENT", amount="50.00")])


def test_dashes_in_a_routing_number_are_dropped_but_never_make_up_for_a_digit():
    assert cells.routing_number("021-000-021") == cells.routing_number("21000021") == "021000021"
    with pytest.raises(ValueError, match="nine digits"):
        cells.routing_number("2027-03-02")  # with a zero in front, its check digit is right
