"""The entries that banks really send: their SEC codes, account types, descriptions and addenda."""

import csv

import pytest

from actors.operations.upgrade_report import upgrade_report
from tests.rig.clients import fields_of
from tests.rig.nacha import FILES, SHARED, assert_valid, needs_shared, payroll, records

BY_PHONE = {"mandate": {"how": "phone"}}
TUESDAY = {"value_date": "2027-01-05"}
ACCOUNT_AT_BILLER = "4000-1234-5678-9012-77"


async def filed(world, bank, day="2027-01-05"):
    await world.advance(f"{day}T03:20:00Z")
    (content,) = bank.pick_up()
    return content


async def bill_payment(service, reference=ACCOUNT_AT_BILLER, status=None):
    biller = await service.add_account(holder_name="City Power", holder_type="business")
    terms = {"direction": "credit", "purpose": "bill_payment", "reference": reference}
    return await service.pay(status, using=biller, **terms, **TUESDAY)


async def test_a_file_has_each_kind_of_entry_as_nacha_lays_it_out(empty_world, bank, tmp_path):
    world = empty_world
    await world.start(**bank.settings())
    service = world.service()
    await service.put("/v1/user", {"name": "Zoë Featherstonehaugh"})
    await bill_payment(service)
    for cents, account, fields in (
        (1, BY_PHONE, {}),
        (2, {"mandate": {"how": "online"}}, {"purpose": "purchase"}),
        (3, {"account_type": "loan"}, {"direction": "credit", "remittance": "PRINCIPAL ONLY"}),
        (4, {"account_type": "general_ledger", "holder_type": "business"}, {}),
    ):
        await service.pay(
            using=await service.add_account(**account), amount_cents=cents, **fields, **TUESDAY
        )
    content = await filed(world, bank)
    # The validator has no rules for CIE, whose addenda is as a PPD entry's.
    assert_valid(content.replace(b"CIEBILL", b"PPDBILL"), tmp_path)
    found, header = {}, ""
    for line in content.decode().splitlines():
        header = line if line[0] == "5" else header
        if line[0] == "6":
            found[int(line[29:39])] = (header[50:63].strip(), line[1:3], line[76:78])
    assert found == {
        1: ("TELPAYMENT", "27", "S "),
        2: ("WEBPURCHASE", "27", "S "),
        3: ("PPDPAYMENT", "52", "  "),
        4: ("CCDPAYMENT", "47", "  "),
        4500: ("CIEBILL PAY", "22", "  "),
    }
    assert f"0000004500Zoe Featherston{ACCOUNT_AT_BILLER}".encode() in content
    assert {line[3:83].strip() for line in records(content, "7")} == {
        "PRINCIPAL ONLY",
        f"{ACCOUNT_AT_BILLER} Zoe Featherstonehaugh",
    }


async def test_through_increase_a_bill_payment_has_the_name_and_whole_number_in_its_addenda(world):
    service = world.service()
    assert fields_of(await bill_payment(service, status=422)) == ["purpose"]
    await service.put("/v1/user", {"name": "Ana Member"})
    for reference in (None, "9" * 46):
        assert fields_of(await bill_payment(service, reference, 422)) == ["reference"]
    await bill_payment(service)
    await world.advance("2027-01-05")
    (sent,) = world.provider.transfers()
    assert f"{ACCOUNT_AT_BILLER} Ana Member" in str(sent["addenda"])


async def test_increase_pays_a_loan_by_its_numbers_and_no_loan_is_debited(world):
    service = world.service()
    loan = await service.add_account(account_type="loan")
    assert fields_of(await service.pay(422, using=loan)) == ["direction"]
    await service.pay(using=loan, direction="credit", **TUESDAY)
    await world.advance("2027-01-05")
    assert [sent["funding"] for sent in world.provider.transfers()] == ["loan"]


async def test_a_provider_with_no_tel_refuses_a_new_telephone_debit_and_parks_a_stored_one(world):
    service = world.service()
    assert "cannot send TEL" in str(
        await service.pay(422, using=await service.add_account(**BY_PHONE))
    )
    account = await service.add_account("5678")
    schedule = await service.schedule("2027-01-05", using=account)
    await service.post(f"/v1/payment-methods/{account}/verify", BY_PHONE)
    async with world.services.store.database.connection() as conn:
        lacking, having = [await upgrade_report(conn, sends_tel=has) for has in (False, True)]
    assert [each.id for each in (*lacking.will_park, *having.will_go_as_tel)] == [
        schedule["id"]
    ] * 2
    await world.advance("2027-01-05")
    assert await service.states() == {"2027-01-05": ("parked", "sec_code_not_served")}
    assert world.provider.transfers() == []


async def test_a_schedules_remittance_is_encrypted_and_goes_with_each_payment(world):
    service = world.service()
    terms = {"using": await service.add_account(), "direction": "credit", "rail": "wire"}
    made = await service.schedule(
        "2027-01-05", {"every": "day", "count": 3}, remittance="TIN 98-7654321", **terms
    )
    assert (
        b"98-7654321"
        not in str(world.database.query("select s, p from schedules s, payments p")).encode()
    )
    await world.advance("2027-01-05")
    path = f"/v1/schedules/{made['id']}"
    upcoming = (await service.patch(path, {"remittance": "Invoice 2"}))["next_payments"][0]
    await service.patch(f"/v1/payments/{upcoming['id']}", {"remittance": "Invoice 2a"})
    await world.advance("2027-01-07")
    messages = [str(wire["remittance"]) for wire in world.provider.transfers("wire_transfer")]
    assert [
        text in message
        for text, message in zip(
            ("TIN 98-7654321'", "Invoice 2a'", "Invoice 2'"), messages, strict=True
        )
    ] == [True] * 3


async def test_remittance_that_could_not_be_carried_is_refused(world):
    service = world.service()
    credit = {"using": await service.add_account(), "direction": "credit"}
    assert fields_of(await service.pay(422, remittance="By card")) == ["remittance"]
    assert fields_of(await service.pay(422, remittance="x" * 81, **credit)) == ["remittance"]
    assert fields_of(await service.pay(422, remittance="x", reference="r" * 16, **credit)) == [
        "reference"
    ]
    refused = await service.schedule(
        "2027-01-05", status=422, remittance="x", reference="r" * 16, **credit
    )
    assert fields_of(refused) == ["reference"]


EDI = ("ISA*00*" + "A" * 72 + " ", " RMR*IV*1001", "SE*3")


async def test_imported_ctx_and_cie_entries_go_out_as_they_came(empty_world, bank, tmp_path):
    world = empty_world
    await world.start(**bank.settings())
    ctx = payroll(
        [("22", "70001", 900, "0003SUPPLY CO", *EDI)], "270105", entry_class="CTX", about="INVOICES"
    )
    cie = payroll(
        [("22", "70002", 800, ACCOUNT_AT_BILLER)], "270105", "2701010901", "CIE", "BILL PAY"
    )
    for content in (ctx, cie):
        await world.service().send_file(content)
    sent = await filed(world, bank)
    assert {line[:79] for line in records(sent, "6")} == {
        line[:79] for line in records(ctx + cie, "6")
    }
    assert [line[:87] for line in records(sent, "7")] == [line[:87] for line in records(ctx, "7")]


async def test_a_ctx_entry_goes_through_increase_with_every_addenda(world):
    entry = ("22", "70001", 900, "0003SUPPLY CO", *EDI)
    await world.service().send_file(payroll([entry], "270105", entry_class="CTX"))
    await world.advance("2027-01-05")
    (sent,) = world.provider.transfers()
    texts = [each["payment_related_information"] for each in sent["addenda"]["freeform"]["entries"]]
    assert [text.ljust(80) for text in texts] == [text.ljust(80) for text in EDI]


@pytest.mark.parametrize(
    ("entry", "entry_class", "words"),
    [
        (("55", "70001", 900, "A"), "PPD", "only by a REVERSAL"),
        (("22", "70001", 900, "A"), "TEL", "can only be a debit"),
        (("27", "70001", 900, "A", "NOTE"), "TEL", "no addenda"),
        (("27", "70001", 900, "A"), "CIE", "can only be a credit"),
        (("22", "70001", 900, "A", "ONE", "TWO"), "CCD", "only a CTX entry"),
    ],
)
async def test_an_entry_that_its_class_does_not_allow_is_refused(world, entry, entry_class, words):
    refused = await world.service().send_file(payroll([entry], entry_class=entry_class), 422)
    assert words in refused["detail"]


@needs_shared
async def test_each_shared_file_of_another_class_has_its_expected_outcome(empty_world):
    await empty_world.start(**FILES)
    with (SHARED / "classes" / "expected.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 5
    for row in rows:
        service, content = (
            empty_world.service(row["file"]),
            (SHARED / "classes" / row["file"]).read_bytes(),
        )
        await service.put(
            "/v1/user", {"company_ids": ["121042882", "231380104"], "may_originate_debits": True}
        )
        if row["right_outcome"].startswith("refused"):
            detail = (await service.send_file(content, 422, **TUESDAY))["detail"]
            assert ("class is ADV" in detail, "control" in detail) == (True, False)
            continue
        report = await service.send_file(content, allow_repeat=True, **TUESDAY)
        assert (report["debit_cents"], report["credit_cents"]) == (
            int(row["debit_cents"]),
            int(row["credit_cents"]),
        )
    await empty_world.advance("2027-01-05")
    assert await empty_world.count("settled") == 4
    (sent,) = (empty_world.folder / "bank" / "received").iterdir()
    assert [line[3:23].strip() for line in records(sent.read_bytes(), "7")] == [
        "Debit First Account",
        "Debit Second Account",
    ]
