"""What a backend needs besides the feed: its own ids, finding payments, and histories."""

import csv
from io import StringIO

import orjson
import pytest

from daemon.cli.exports import payments_as_csv, schedules_as_csv
from daemon.fields import check_metadata
from tests.rig.clients import fields_of
from tests.rig.nacha import payroll
from tests.rig.returning import by_either_provider, start_with
from tests.rig.world import CSV_HEADER, csv_row, instant

OURS = {"order": "1001", "note": " =Zoë\n"}


async def test_each_kind_of_object_keeps_metadata_which_only_the_service_may_set(world):
    service, payer = world.service(), world.user()
    card = await service.add_card(metadata=OURS)
    account = await service.add_account(metadata=OURS)
    schedule = await service.schedule("2027-01-05", using=card, metadata=OURS)
    payment = await service.pay(using=card, metadata=OURS)
    file = payroll([("22", "1001", 5, "ANA")])
    batch = await service.post("/v1/batches", file, metadata=orjson.dumps(OURS).decode())
    await service.put("/v1/user", {"metadata": OURS})
    await world.advance("2027-01-06")
    for verb, path in (
        ("PUT", "/v1/user"),
        ("PATCH", f"/v1/payment-methods/{card}"),
        ("PATCH", f"/v1/payment-methods/{account}"),
        ("PATCH", f"/v1/schedules/{schedule['id']}"),
        ("PATCH", f"/v1/payments/{payment['id']}"),
        ("PATCH", f"/v1/batches/{batch['batch_id']}"),
    ):
        assert (await payer.request(verb, path, {"metadata": {}})).status_code == 403
        assert (await service.get(path))["metadata"] == OURS
        for given, kept in (({"a": "b"}, {"a": "b"}), (None, {})):
            (await service.request(verb, path, {"metadata": given})).raise_for_status()
            assert (await service.get(path))["metadata"] == kept
    await payer.pay(403, metadata=OURS)


@pytest.mark.parametrize(
    "metadata",
    [
        {"a": 1},
        {"a": {"b": "c"}},
        ["a"],
        {"": "a"},
        {"k" * 41: "a"},
        {"a": "v" * 501},
        {"a": "\0"},
        {str(n): "" for n in range(51)},
        {str(n): "v" * 500 for n in range(8)},
    ],
    ids=range(9),
)
def test_metadata_past_its_limits_is_refused(metadata):
    with pytest.raises(ValueError, match="Give"):
        check_metadata(metadata)


async def test_a_schedules_metadata_goes_to_its_payments_and_a_payments_to_its_refund(world):
    service = world.service()
    schedule = await service.schedule("2027-01-05", {"every": "month"}, metadata={"plan": "a"})
    await world.advance("2027-01-05")
    await service.patch(f"/v1/schedules/{schedule['id']}", {"metadata": {"plan": "b"}})
    paid, waiting = await service.payments()
    assert (paid["metadata"], waiting["metadata"]) == ({"plan": "a"}, {"plan": "b"})
    await service.patch(f"/v1/payments/{waiting['id']}", {"metadata": OURS})
    await service.patch(f"/v1/schedules/{schedule['id']}", {"metadata": {"plan": "c"}})
    assert (await service.payment(waiting))["metadata"] == OURS
    assert (await service.refund(paid, 1))["metadata"] == {"plan": "a"}
    assert (await service.refund(paid, 1, metadata=OURS))["metadata"] == OURS


async def test_metadata_is_imported_and_exported(world):
    columns = {"metadata": OURS, "user_metadata": {"crm": "7"}, "method_metadata": {"m": "1"}}
    cells = StringIO()
    csv.writer(cells).writerow(orjson.dumps(each).decode() for each in columns.values())
    await world.load([f"{csv_row('u1')},{cells.getvalue()}"], f"{CSV_HEADER},{','.join(columns)}")
    store, day = world.services.store, instant("2027-01-05").date()
    async with store.database.transaction("test") as tx:
        exports = (
            schedules_as_csv(tx, store.vault, None, print),
            payments_as_csv(tx, None, day, day),
        )
        texts = [b"".join([chunk async for chunk in each]).decode("utf-8-sig") for each in exports]
    (schedule,), (payment,) = (csv.DictReader(StringIO(text)) for text in texts)
    assert {name: orjson.loads(schedule[name]) for name in columns} == columns
    assert orjson.loads(payment["metadata"]) == OURS


async def test_payments_are_found_by_reference_and_dates_in_either_order_and_across_users(world):
    made = [
        (await world.service(user).pay(value_date=f"2027-01-0{day}", reference=reference))["id"]
        for user, day, reference in (
            ("u1", 5, "Inv-1"),
            ("u2", 5, "INV-1"),
            ("u1", 6, "INV-2"),
            ("u1", 6, "INV-3"),
            ("u2", 7, "INV-4"),
        )
    ]

    async def found(client, **filters):
        return [made.index(each["id"]) for each in await client.payments(limit=1, **filters)]

    everyone, payer = world.service(None), world.user()
    assert await found(everyone) == [0, 1, 2, 3, 4]
    assert await found(everyone, order="newest") == [4, 3, 2, 1, 0]
    assert await found(everyone, reference="inv-1") == [0, 1]
    assert await found(everyone, **{"from": "2027-01-06", "to": "2027-01-06"}) == [2, 3]
    assert await found(payer, order="newest") == [3, 2, 0]
    assert await found(payer, reference="INV-1") == [0]
    assert await found(payer, date="2027-01-06", reference="INV-3") == [3]
    assert await found(payer, kind="refund") == []
    await everyone.get("/v1/payments", 422, user_id="")
    assert [user["id"] for user in await everyone.all("/v1/users", limit=1)] == ["u1", "u2"]
    assert [user["id"] for user in await everyone.all("/v1/users", user_id="u2")] == ["u2"]
    await payer.get("/v1/users", 403)
    cursor = (await payer.get("/v1/payments", limit=1))["next_cursor"]
    for filters, field in (
        ({"cursor": cursor, "order": "newest"}, "cursor"),
        ({"from": "2027-02-01", "to": "2027-01-01"}, "to"),
        ({"date": "2027-02-01", "to": "2027-02-01"}, "date"),
    ):
        assert fields_of(await payer.get("/v1/payments", 422, **filters)) == [field]


async def test_a_search_that_matches_little_reads_only_so_much_for_each_page(world, monkeypatch):
    monkeypatch.setattr("storage.tables.payments.listing._MOST_READ", 2)
    service = world.service()
    made = [await service.pay(value_date=f"2027-01-0{day}") for day in range(2, 9)]
    for payment in (made[3], made[6]):
        await service.delete(f"/v1/payments/{payment['id']}")
    page = await service.get("/v1/payments", state="cancelled")
    assert (page["data"], bool(page["next_cursor"])) == ([], True)
    found = await service.payments(state="cancelled")
    assert [each["id"] for each in found] == [made[3]["id"], made[6]["id"]]


def changes_of(change):
    return {each["field"]: (each["previous"], each["value"]) for each in change["changes"]}


async def test_a_schedules_history_says_who_changed_what(world):
    service, payer = world.service(), world.user()
    path = await service.monthly("2027-01-05")
    await service.patch(path, {"amount_cents": 1000, "time": "09:00"})
    await world.advance("2027-01-05")
    await payer.post(f"{path}/pause")
    await service.patch(path, {"repeat": {"every": "week"}, "metadata": OURS})
    await payer.delete(path)
    history = await payer.all(f"{path}/history", limit=2)
    assert [(each["type"].partition(".")[2], each["actor"]) for each in history] == [
        *(("created", "service:backend"), ("updated", "service:backend"), ("paused", "user:u1")),
        *(("updated", "service:backend"), ("closed", "user:u1")),
    ]
    assert changes_of(history[1]) == {
        "amount_cents": (4500, 1000),
        "time": ("06:00:00", "09:00:00"),
    }
    assert changes_of(history[3]) == {
        "repeat": ({"every": "month"}, {"every": "week"}),
        "metadata": (None, None),
    }


async def test_a_deleted_method_can_be_read_with_every_mandate_that_it_had(world):
    service = world.service()
    path = f"/v1/payment-methods/{await service.add_account(mandate={'how': 'phone'})}"
    await service.post(f"{path}/verify", {"mandate": {"how": "written"}})
    assert (await world.user().patch(path, {"name": "Joint"}))["name"] == "Joint"
    await service.patch(path, {"name": "4242 4242 4242 4242"}, 422)
    await service.delete(path)
    assert (await service.get(path))["status"] == "deleted"
    created, verified, renamed, deleted = map(changes_of, await service.all(f"{path}/history"))
    assert [each["how"] for each in verified["mandate"]] == ["phone", "written"]
    assert (renamed, deleted) == ({"name": (None, None)}, {"status": ("active", "deleted")})
    assert not created.keys() & {"token", "account_digest", "sealed_holder"}


@by_either_provider
async def test_an_employer_is_told_whose_entry_the_bank_corrected_and_what_to_correct(
    empty_world, bank, provider
):
    world, service = empty_world, empty_world.service()
    other_end = await start_with(provider, world, bank)
    await service.put("/v1/user", {"email": "payroll@example.com"})
    await service.post("/v1/batches", payroll([("22", "55501001", 150000, "ANA SAMPLE")], "270105"))
    await world.advance("2027-01-05")
    await other_end.correct(other_end.sent()[0], routing="011000015", account="77702002")
    await world.settle()

    (told,) = await service.told("account_corrected")
    (mail,) = [each for each in world.mailbox() if "ANA SAMPLE" in each["subject"]]
    for text in (told["text"], " ".join(mail.get_body("plain").get_content().split())):
        for words in ("(C03)", "ANA SAMPLE", "$1,500.00", "011000015", "in 1001, now ends in 2002"):
            assert words in text
        assert "77702002" not in text
        assert "do not need" not in text
    path = f"/v1/payment-methods/{told['facts']['payment_method_id']}/correction"
    assert await service.get(path) == {
        "code": "C03",
        "routing_number": "011000015",
        "account_number": "77702002",
        "account_type": None,
    }
    next_month = payroll([("22", "55501001", 150000, "ANA SAMPLE")], "270205", "2701060900")
    assert (
        "has corrected this account" in (await service.post("/v1/batches", next_month))["notes"][0]
    )
    assert "SAMPLE" not in world.database.dump()
