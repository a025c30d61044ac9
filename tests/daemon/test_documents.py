import csv
from decimal import Decimal

import asyncpg
import pytest

from actors.operations.reports import statements
from tests.rig.clients import NO_FUNDS, fields_of
from tests.rig.receivers import text_of

ITEMS = [
    {"description": "Membership {nb} **monthly**", "amount_cents": 5000},
    {"description": "Έκπτωση", "amount_cents": -500},
]
NAME = "Nguyễn Thị Đào Ѓорѓи Ὀδυσσεύς Łukasz Ğ"


async def download(client, path, **params):
    return (await client.request("GET", path, **params)).raise_for_status().content


async def rows_of(client, path, **params):
    text = (await download(client, path, **params)).decode("utf-8-sig")
    return list(csv.DictReader(text.splitlines()))


async def test_a_receipt_and_an_invoice_say_the_same_as_json_and_as_pdf(world):
    user = world.user()
    await user.put("/v1/user", {"name": NAME, "address": {"street": "12 Elm Street"}})
    payment = await user.pay(line_items=ITEMS, value_date="2027-01-05", merchant="Зал 北京")
    path = f"/v1/payments/{payment['id']}"
    await user.get(f"{path}/receipt", 409)
    assert (await user.get(f"{path}/invoice"))["status"] == "scheduled"
    await world.advance("2027-01-05")

    number = (await user.payment(payment))["receipt_number"]
    for kind in ("receipt", "invoice"):
        document = await user.get(f"{path}/{kind}")
        expected = {
            "receipt_number": number,
            "status": "paid",
            "last4": "4242",
            "line_items": ITEMS,
        }
        assert document | expected == document
        text = text_of(
            await download(user, f"{path}/{kind}", headers={"Accept": "application/pdf"})
        )
        for words in (NAME, "Зал BeiJing", number, "ending 4242", "January 5, 2027", "-$5.00"):
            assert words in text
        assert all(item["description"] in text for item in ITEMS)
        await world.user("u2").get(f"{path}/{kind}", 404)


async def test_line_items_must_add_up_whatever_changes(world):
    user = world.user()
    assert fields_of(await user.pay(422, line_items=ITEMS, amount_cents=4501)) == ["line_items"]
    schedule = await user.schedule("2027-01-05", {"every": "month"}, line_items=ITEMS)
    paths = [
        f"/v1/schedules/{schedule['id']}",
        f"/v1/payments/{schedule['next_payments'][0]['id']}",
    ]
    for path in paths:
        assert fields_of(await user.patch(path, {"amount_cents": 5000}, 422)) == ["line_items"]
    await user.patch(paths[0], {"amount_cents": 5000, "line_items": ITEMS[:1]})
    assert (await user.get(paths[1]))["line_items"] == ITEMS[:1]
    await user.patch(paths[1], {"amount_cents": 100, "line_items": []})
    await user.patch(paths[0], {"amount_cents": 4500, "line_items": ITEMS, "start": "2027-01-06"})
    (moved,) = await user.payments()
    assert (moved["amount_cents"], moved["line_items"]) == (100, [])


@pytest.fixture
async def january(world):
    service = world.service()
    await service.pay(merchant="=cmd|' /C calc'!A0", reference="@SUM(A1)")
    await service.pay(using=await service.add_account("7702"), amount_cents=20000)
    await service.pay(using=await service.add_account(), amount_cents=700, direction="credit")
    await service.pay(using=await service.add_card(NO_FUNDS), value_date="2027-01-10")
    await service.pay(amount_cents=1999, value_date="2027-01-31")
    await service.pay(value_date="2027-02-01")
    await world.service("u2").pay(amount_cents=123)
    await world.advance("2027-01-10")
    return world


async def test_a_statement_reverses_a_return_and_shows_pending_payments_apart(january, monkeypatch):
    user, path = january.user(), "/v1/statements/2027-01"
    statement = await user.get(path)
    lines, pending = statement["lines"], statement["pending"]
    assert sorted(line["amount_cents"] for line in lines) == [-20000, 700, 4500, 20000]
    assert [line["amount_cents"] for line in pending] == [4500, 1999]
    assert statement["totals"] == {
        "debit_cents": 4500,
        "credit_cents": 700,
        "returned_cents": 20000,
        "pending_cents": 6499,
        "refunded_cents": 0,
        "reversed_cents": 0,
        "disputed_cents": 0,
    }
    receipt = await user.get(f"/v1/payments/{lines[-1]['payment_id']}/receipt")
    assert (receipt["status"], receipt["return_date"]) == ("returned", lines[-1]["date"])
    text = text_of(await download(user, path, format="pdf"))
    assert all(line["receipt_number"] in text for line in lines)
    assert text.index("Returned: the account is closed") < text.index("Pending: not yet paid")

    for size in (1, 4, 5, 1000):
        monkeypatch.setattr(statements, "PAGE", size)
        rows = await rows_of(user, path, format="csv")
        assert [row["payment_id"] for row in rows] == [
            each["payment_id"] for each in lines + pending
        ]
    assert sum(Decimal(row["amount"] or 0) for row in rows) == Decimal("52.00")
    assert (rows[0]["merchant"], rows[0]["reference"]) == ("'=cmd|' /C calc'!A0", "'@SUM(A1)")
    await user.get("/v1/statements/2027-13", 422)
    assert await january.findings() == []


async def test_the_daily_files_hold_every_posting_once_with_control_totals(january):
    entries = []
    for day in range(1, 11):
        *rows, total = await rows_of(january.operator, f"/books/2027-01-{day:02}")
        assert total["record"] == ("total" if day < 10 else "total_so_far")
        for record in ("entry", "subtotal"):
            some = [row for row in rows if row["record"] == record]
            assert sum(int(row["count"]) for row in some) == int(total["count"])
            assert sum(Decimal(row["amount"]) for row in some) == Decimal(total["amount"])
        entries += [row for row in rows if row["record"] == "entry"]
    assert sorted((e["amount"], e["debit_account"], e["credit_account"]) for e in entries) == [
        ("-200.00", "customer", "clearing:ach"),
        ("1.23", "clearing:card", "customer"),
        ("200.00", "clearing:ach", "customer"),
        ("45.00", "clearing:card", "customer"),
        ("7.00", "customer", "clearing:ach"),
    ]
    assert entries[0]["merchant"].startswith("'=") or entries[1]["merchant"].startswith("'=")


async def test_postings_and_notices_cannot_be_changed_or_removed(world):
    await world.user().pay()
    await world.settle()
    for sql in (
        "update postings set amount_cents = 1",
        "delete from postings",
        "update outbox set facts = '{}'",
        "delete from outbox",
    ):
        with pytest.raises(asyncpg.IntegrityConstraintViolationError):
            await world.sql(sql)
