"""How money that goes back is shown to payers, to the books and to staff."""

import csv
from datetime import date
from io import BytesIO

from pypdf import PdfReader

from actors.operations.reports import books
from tests.rig.nacha import pay, payroll


async def pdf_text(client, path):
    response = await client.request("GET", path, format="pdf")
    return " ".join(PdfReader(BytesIO(response.content)).pages[0].extract_text().split())


async def test_a_refund_has_its_receipt_its_mail_and_its_line_on_the_statement(world):
    service = world.service()
    await service.put("/v1/user", {"email": "ana@example.com"})
    paid = await world.paid_by_card()
    refund = await service.refund(paid, 1000, reason="Our private note")
    await world.settle()

    receipt = await pdf_text(service, f"/v1/payments/{refund['id']}/receipt")
    assert "Refunded on January 1, 2027" in receipt
    assert f"Original receipt {paid['receipt_number']}" in receipt
    assert "Refunded $10.00" in await pdf_text(service, f"/v1/payments/{paid['id']}/receipt")
    mail = world.mailbox()[-1]
    assert mail["Subject"] == "Refunded: $10.00 from Northside Gym"
    assert "private" not in mail.as_string()
    assert [part.get_filename()[:8] for part in mail.iter_attachments()] == ["receipt-"]

    totals = (await service.get("/v1/statements/2027-01"))["totals"]
    assert (totals["debit_cents"], totals["credit_cents"], totals["refunded_cents"]) == (
        3500,
        0,
        1000,
    )
    assert "Refunded, and not counted above $10.00" in await pdf_text(
        service, "/v1/statements/2027-01"
    )
    text = (await service.request("GET", "/v1/statements/2027-01", format="csv")).text
    assert [row["amount"] for row in csv.DictReader(text.splitlines())] == ["45.00", "-10.00"]


async def test_the_books_say_what_each_entry_goes_back_on(world):
    paid = await world.paid_by_card()
    await world.service().refund(paid, 1000)
    await world.settle()
    await world.outside("dispute", paid, amount_cents=500)
    await world.settle()
    chunks = books.as_csv(world.services.store.database, date(2027, 1, 1), date(2027, 1, 1), {})
    rows = csv.DictReader(b"".join([chunk async for chunk in chunks]).decode().splitlines())
    names = ("kind", "payment_kind", "original_payment_id", "debit_account", "amount")
    assert [tuple(row[name] for name in names) for row in rows if row["record"] == "entry"] == [
        ("settlement", "payment", "", "clearing:card", "45.00"),
        ("settlement", "refund", paid["id"], "customer", "10.00"),
        ("dispute", "payment", "", "customer", "-5.00"),
    ]


async def test_a_receiver_is_told_of_a_reversal_and_why_before_it_settles(world):
    service = world.service()
    await service.put("/v1/user", {"email": "ana@example.com"})
    paid = await pay(world, direction="credit")
    await world.advance("2027-01-05")
    await service.reverse(paid, "duplicate")
    await world.settle()
    text = " ".join(world.mailbox()[-1].get_body(("plain",)).get_content().split())
    assert "sent to the account ending 1234 for Northside Gym, because it was sent twice" in text
    assert "taken back from that account on January 6, 2027" in text


async def test_an_employer_gets_one_letter_for_a_reversed_payroll(world):
    service = world.service()
    await service.put("/v1/user", {"email": "acme@example.com"})
    wages = [("22", f"100{n}", 1000, f"WORKER {n}") for n in range(3)]
    batch_id = (await service.post("/v1/batches", payroll(wages, "270105")))["batch_id"]
    await world.advance("2027-01-05")
    body = {"user_id": "u1", "reason": "duplicate"}
    await world.staff("support").post(f"/batches/{batch_id}/reversal", body, 403)
    await world.operator.post(f"/batches/{batch_id}/reversal", body)
    await world.advance("2027-01-07")
    assert [mail["Subject"] for mail in world.mailbox()][-2:] == [
        "Batch: 3 payments being reversed",
        "Batch: 3 payments reversed",
    ]


async def test_an_operators_refund_is_made_once_for_each_ticket(world):
    paid = await world.paid_by_card()
    path, body = f"/payments/{paid['id']}/refunds", {"ticket": "CASE-1", "amount_cents": 1000}
    await world.staff("support").post(path, body, 403)
    made = [
        await world.operator.post(path, body | {"ticket": each}) for each in ("CASE-1", "case-1")
    ]
    await world.operator.post(path, body | {"amount_cents": 5}, 422)
    await world.settle()
    assert (made[0]["id"], world.provider.refunds()) == (made[1]["id"], [(1000, "succeeded")])
    shown = await world.operator.get(f"/payments/{paid['id']}")
    assert [(back["kind"], back["state"]) for back in shown["going_back"]] == [
        ("refund", "settled")
    ]
