import csv

import pytest

from daemon.imports.nacha_order import MAX_FILE_BYTES
from tests.rig.nacha import FILES, SHARED, assert_valid, needs_shared, payroll, records

WAGES = [
    ("22", "1001", 150000, "MARKED EMPLOYEE", "MARKED ADDENDA"),
    ("32", "744-5678", 99, "BO"),
    ("32", "744-5678", 99, "BO"),
]
FILE = payroll(WAGES)


def figures(report):
    return [report[name] for name in ("added", "unchanged", "debit_cents", "credit_cents")]


@pytest.fixture
async def service(empty_world):
    await empty_world.start(**FILES)
    return empty_world.service()


async def test_a_payroll_goes_out_on_its_date_as_its_employer_wrote_it(
    empty_world, service, tmp_path
):
    report = await service.post("/v1/batches", FILE, 201)
    assert figures(report) == [3, 0, 0, 150198]
    path = f"/v1/batches/{report['batch_id']}"
    listed = await service.all(f"{path}/payments", limit=2)
    assert [(p["holder_name"], p["value_date"]) for p in listed] == [
        (entry[3], "2027-01-08") for entry in WAGES
    ]
    await service.delete(f"/v1/payments/{listed[2]['id']}")
    await empty_world.advance("2027-01-09")

    (sent,) = [file.read_bytes() for file in (tmp_path / "bank" / "received").iterdir()]
    assert_valid(sent, tmp_path)
    assert records(sent, "5")[0][4:75] == records(FILE, "5")[0][4:75]
    for kind, width in (("6", 79), ("7", 87)):
        ours, theirs = [{record[:width] for record in records(each, kind)} for each in (sent, FILE)]
        assert ours == theirs
    assert (await service.get(path))["states"] == {"cancelled": 1, "settled": 2}
    assert "MARKED" not in empty_world.database.dump()
    assert [
        n["facts"]["count"] for n in await service.told() if n["facts"]["summary_of"] == "paid"
    ] == [2]
    await empty_world.user().pay(422, using=listed[0]["payment_method_id"])  # nor can it be debited


async def test_increase_is_given_the_employers_name_class_and_addenda(world):
    await world.service().post("/v1/batches", payroll(WAGES[:1], entry_class="CCD", about="VENDOR"))
    await world.advance("2027-01-08")
    (sent,) = world.provider.transfers()
    assert (sent["company_name"], sent["company_entry_description"]) == ("ACME BAKERY", "VENDOR")
    assert sent["standard_entry_class_code"] == "corporate_credit_or_debit"
    assert sent["addenda"]["freeform"]["entries"] == [
        {"payment_related_information": "MARKED ADDENDA"}
    ]


async def test_a_bank_that_fails_during_an_import_is_a_503_and_the_file_can_come_again(world):
    world.provider.down = "external_accounts"
    await world.service().post("/v1/batches", FILE, 503)
    world.provider.down = False
    assert (await world.service().post("/v1/batches", FILE))["added"] == 3


async def test_a_file_that_comes_again_in_any_form_adds_nothing(empty_world, service):
    await service.post("/v1/batches", FILE)
    again = payroll(WAGES[::-1], made="2701011100").replace(b"\n", b"\r\n")
    assert figures(await service.post("/v1/batches", again)) == [0, 3, 0, 0]
    assert figures(await service.post("/v1/batches", FILE, value_date="2027-01-15")) == [0, 3, 0, 0]
    corrected = payroll([*WAGES, ("22", "1004", 500, "NEW")])
    assert (
        "line 3 and 2 more: This entry is already in batch"
        in (await service.post("/v1/batches", corrected, 409, allow_repeat=True))["detail"]
    )
    next_week = payroll(WAGES, "270115", made="2701080900")
    assert figures(await service.post("/v1/batches", next_week))[0] == 3
    await empty_world.advance("2027-01-20")
    assert figures(await service.post("/v1/batches", FILE)) == [0, 3, 0, 0]
    assert len(await service.payments()) == 6


@pytest.mark.parametrize(
    ("first", "given", "second", "user"),
    [
        (payroll(WAGES, "261230"), {"value_date": "2027-01-08"}, FILE, "u1"),
        (payroll(WAGES, "270109"), {}, payroll(WAGES, "270111"), "u1"),  # Saturday, and Monday
        (FILE, {}, FILE, "u2"),
        (FILE, {}, payroll(WAGES[:1], about="SALARY"), "u1"),
    ],
    ids=["with the date that it was given", "with the date that it came to", "for u2", "reworded"],
)
async def test_entries_that_come_again_corrected_are_refused(
    empty_world, service, first, given, second, user
):
    await service.post("/v1/batches", first, **given)
    sender = await empty_world.service(user).originator()
    refusal = await sender.post("/v1/batches", second, 409, allow_repeat=True)
    assert "already in batch" in refusal["detail"]
    assert await empty_world.count("warehoused") == 3


@pytest.mark.parametrize("provider", [FILES, {}], ids=["files", "increase"])
async def test_after_a_restore_a_payroll_is_known_in_any_order_and_with_more_entries(
    empty_world, provider
):
    world = empty_world
    await world.start(**provider)
    backup, service = world.database.dump(), world.service()
    report = await service.post("/v1/batches", FILE)
    twin = (await service.all(f"/v1/batches/{report['batch_id']}/payments"))[1]
    await service.delete(f"/v1/payments/{twin['id']}")
    await world.advance("2027-01-11")
    await world.restore(backup, **provider)
    corrected = payroll([("22", "1004", 500, "NEW"), *WAGES[::-1]])
    for day, added in (("2027-01-13", 2), ("2027-01-14", 0)):
        report = await service.post("/v1/batches", corrected, value_date=day)
        assert (report["added"], report["unchanged"]) == (added, 4 - added)
    await world.operator.post("/hold/lift", {"reason": "checked"})
    await world.advance("2027-01-15")
    paid = sorted(payment["amount_cents"] for payment in await service.payments(state="settled"))
    assert (paid, await world.findings()) == ([99, 99, 500, 150000], [])


async def test_a_cancelled_batch_can_be_corrected_or_given_a_new_date(service):
    for content, options, added in (
        (FILE, {}, 3),
        (FILE, {}, 0),
        (FILE, {"value_date": "2027-01-08"}, 3),
        (FILE, {"value_date": "2027-01-08"}, 0),
        (payroll(WAGES[:2]), {}, 2),
    ):
        report = await service.post("/v1/batches", content, **options)
        assert report["added"] == added
        await service.delete(f"/v1/batches/{report['batch_id']}")
    assert {payment["state"] for payment in await service.payments()} == {"cancelled"}
    assert len(await service.all("/v1/batches", limit=1)) == 3


async def test_a_batch_that_has_begun_to_go_is_cancelled_only_when_that_is_asked(
    empty_world, service
):
    path = f"/v1/batches/{(await service.post('/v1/batches', FILE))['batch_id']}"
    late = (await service.all(f"{path}/payments"))[0]
    await service.patch(f"/v1/payments/{late['id']}", {"value_date": "2027-01-20"})
    await empty_world.advance("2027-01-08T04:00:00Z")
    await empty_world.user().delete(path, 403)
    await empty_world.user("u2").get(path, 404)
    await service.delete(path, 409)
    assert (await service.get(path))["states"] == {"acknowledged": 2, "warehoused": 1}
    assert (await service.delete(path, rest=True))["states"] == {"acknowledged": 2, "cancelled": 1}


async def test_a_past_date_is_a_finding_of_a_dry_run_and_refuses_a_real_one(service):
    old = payroll([*WAGES, ("23", "1005", 0, "NEW HIRE")], "261218")
    report = await service.post("/v1/batches", old, 200, dry_run=True)
    assert figures(report) == [3, 0, 0, 150198]
    assert ["2026-12-18, has passed" in finding for finding in report["findings"]] == [True]
    assert report["notes"] == ["line 7: This is a prenote, and is not sent."]
    assert "--value-date" in (await service.post("/v1/batches", old, 422))["detail"]
    assert (await service.payments(), await service.all("/v1/payment-methods")) == ([], [])
    await service.post("/v1/batches", old, value_date="2027-01-06")
    assert {payment["value_date"] for payment in await service.payments()} == {"2027-01-06"}


async def test_a_wrong_file_is_refused_whole_with_its_cause(empty_world, service):
    for content, words in (
        (FILE.replace(b"0000150000E", b"0000150001E"), "line 7: The batch control's credit total"),
        (FILE[: 95 * 4], "may be cut short"),
        (FILE + FILE, "after the file control"),
        (FILE.replace(b"BO ", b"B\xd6 "), "not UTF-8"),
        (FILE.replace(b"BO ", b"B\0 "), "control character"),
        (payroll(WAGES, entry_class="ARC"), "this is 'ARC'"),
        (payroll(WAGES, about="REVERSAL"), "This reverses nothing"),
        (payroll([("55", "1001", 5, "A LOAN")]), "loan"),
        (payroll([("22", "1001", 5, "ANA", "ß" * 80)]), "spelt in ASCII"),
        (b"", "file control is missing"),
    ):
        assert words in (await service.post("/v1/batches", content, 422))["detail"]
    await empty_world.user().post("/v1/batches", FILE, 403)
    assert await service.payments() == []


async def test_a_payroll_can_wait_for_funding_as_a_whole(empty_world, service):
    await service.post("/v1/batches", FILE, funding_account="checking", wait_days=2)
    await empty_world.advance("2027-01-07")
    await empty_world.balance(150197)
    await empty_world.advance("2027-01-08T03:20:00Z")  # when its file would be made
    assert {payment["waiting_for"] for payment in await service.payments()} == {"funds"}
    await empty_world.balance(150198)
    await empty_world.advance("2027-01-11")
    assert {payment["state"] for payment in await service.payments()} == {"settled"}


@needs_shared
async def test_a_dry_run_gives_the_figures_of_every_real_file_that_can_be_read(service):
    for row in csv.DictReader((SHARED / "expected.csv").read_text().splitlines()):
        refused = row["form"].startswith("malformed") and not row["codes"]
        content = (SHARED / row["file"]).read_bytes()
        report = await service.post("/v1/batches", content, 422 if refused else 200, dry_run=True)
        for name in () if refused else ("batches", "entries", "debit_cents", "credit_cents"):
            assert report[name] == int(row[name]), row


def test_the_command_takes_a_payroll_under_any_name_and_only_once(duly):
    duly.env |= {"DULY_BANK__PROVIDER": "nacha", "DULY_CLOCK_START": "2027-01-01T12:00:00Z"}
    for name in ("payroll.ach", "copy.txt"):
        (duly.folder / name).write_bytes(FILE)
    with (duly.folder / "huge.ach").open("wb") as huge:
        huge.truncate(MAX_FILE_BYTES + 1)
    assert "200 MiB" in duly.run("import", "huge.ach", "--user", "acme", status=1).stderr
    first = duly.json("import", "payroll.ach", "--user", "acme")
    assert figures(first) == [3, 0, 0, 150198]
    assert "came on 2027-01-01, as batch" in duly.run("import", "copy.txt", "--user", "acme").stdout
    exported = duly.run("export", "payments", "--from", "2027-01-08", "--to", "2027-01-08").stdout
    assert sorted(row["amount"] for row in csv.DictReader(exported.splitlines())) == [
        "0.99",
        "0.99",
        "1500.00",
    ]
    (duly.folder / "thursday.ach").write_bytes(payroll(WAGES, "270107"))
    corrected = ("import", "thursday.ach", "--user", "acme")
    assert "would be refused" in duly.run(*corrected, "--dry-run", status=1).stdout
    assert duly.json(*corrected, "--replaces", first["batch_id"])["added"] == 3


async def test_an_addenda_of_over_80_characters_is_refused_and_never_cut(service):
    whole = payroll([("22", "1001", 5, "ANA", "9" * 80)])
    for ending in (b"X00010000001", b"X0010000001", b"XYZ", b"123"):
        too_long = whole.replace(b"900010000001\n", b"9" + ending + b"\n")
        assert "characters" in (await service.post("/v1/batches", too_long, 422))["detail"]
    assert (await service.post("/v1/batches", whole))["added"] == 1
