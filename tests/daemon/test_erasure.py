"""Erasing a user."""

import pytest

from storage.crypto import key_rotation
from tests.rig.nacha import payroll
from tests.rig.returning import by_either_provider, start_with
from tests.rig.world import CSV_HEADER, csv_row
from tests.test_secrets import ACCOUNT, ADDENDA, HOLDER, PROFILE, ROUTING, assert_hidden

NOTE = {"note": "Marked Metadata"}
SECRETS = (ACCOUNT, ADDENDA, HOLDER, ROUTING, *NOTE.values(), *PROFILE.values())
SENT_FILES = ("ach_entries", "ach_archives")


async def all_that_can_be_read(world, but=()):
    """The dump, and every sealed value as the keys open it."""
    store, texts = world.services.store, [world.database.dump()]
    for column in (each for each in key_rotation.COLUMNS if each.table not in but):
        sql = f"select {column.name}, {column.place} from {column.table}"
        for value, place in await world.sql(f"{sql} where {column.name} is not null"):
            texts.append(store.vault.open(value, place).decode("latin-1"))
    return "\n".join(texts)


@by_either_provider
async def test_nothing_personal_is_left_but_the_sent_files_and_a_late_return_still_applies(
    empty_world, bank, provider
):
    world, service = empty_world, empty_world.service()
    other_end = await start_with(provider, world, bank)
    await world.load([f"{csv_row('u1')},{PROFILE['email']}"], f"{CSV_HEADER},email")
    await service.put("/v1/user", PROFILE | {"metadata": NOTE})
    card = await service.add_card(name=PROFILE["name"], metadata=NOTE)
    numbers = {"account_number": ACCOUNT[:-4] + "1234", "routing_number": ROUTING}
    body = {"type": "bank_account", "holder_name": HOLDER, "verified": True} | numbers
    account = (await service.post("/v1/payment-methods", body, key="account"))["id"]
    debit = await service.pay(using=account, value_date="2027-01-05", metadata=NOTE)
    await service.schedule(
        "2027-01-05", {"every": "month"}, using=card, name=HOLDER, merchant="Gym", metadata=NOTE
    )
    wages = payroll([("22", ACCOUNT[:-4] + "5678", 1000, HOLDER, ADDENDA)], "270105")
    await service.post("/v1/batches", wages, metadata='{"note": "Marked Metadata"}')
    await world.advance("2027-01-05")
    charged = next(p for p in await service.payments(state="settled") if p["rail"] == "card")
    await service.refund(charged, 1, reason=PROFILE["address"])
    await world.settle()
    before, books = await all_that_can_be_read(world), await world.sql("select * from postings")
    assert all(secret in before for secret in SECRETS[1:])
    digests = await world.sql("select account_digest from payment_methods where last4 <> '4242'")

    erased = await service.delete("/v1/user")
    assert (erased["status"], erased["name"], bool(erased["erased_at"])) == ("closed", None, True)
    assert await service.delete("/v1/user") == erased
    assert await world.sql("select * from postings") == books
    assert [digest for (digest,) in digests if digest.hex() in world.database.dump()] == []
    sent = sorted(other_end.sent(), key=lambda entry: entry.amount_cents)
    await other_end.correct(sent[0], account=ACCOUNT)
    await other_end.send_back((sent[1], "R01"))
    await world.advance("2027-03-01")

    assert_hidden((*SECRETS, ACCOUNT[:-4]), await all_that_can_be_read(world, but=SENT_FILES))
    assert (await service.payment(debit))["state"] == "returned"
    assert (len(other_end.sent()), len(world.charged()), await world.findings()) == (2, 2, [])
    assert await service.all("/v1/payment-methods") == []
    assert (await service.get(f"/v1/payment-methods/{account}"))["mandate"]["how"] == "service"
    cards = world.provider.ledger.newest("payment_method")
    assert [each["customer"] for each in cards] == [None, "cus_u1"]
    for path in ("/v1/statements/2027-01", f"/v1/payments/{debit['id']}/receipt", "/v1/feed"):
        assert_hidden(SECRETS, str(await service.get(path)))


@pytest.mark.parametrize("unfinished", ["debit", "refund", "payroll", "dispute"])
async def test_it_is_refused_while_money_is_on_its_way_and_changes_nothing(world, unfinished):
    service, paid = world.service(), await world.paid_by_card()
    await service.put("/v1/user", PROFILE)
    schedule = await service.monthly("2027-01-03")
    if unfinished == "debit":
        await service.pay(using=await service.add_account())
        await world.advance("2027-01-04T15:00:00Z")
    elif unfinished == "refund":
        await world.operator.post("/rail-holds", {"reason": "So that it waits"})
        await service.refund(paid)
    elif unfinished == "payroll":
        await service.post("/v1/batches", payroll([("22", "1001", 1000, HOLDER)], "270115"))
    else:
        await world.outside("dispute", paid)
        await world.settle()
    assert "Nothing was erased" in (await service.delete("/v1/user", 409))["detail"]
    assert (await service.get("/v1/user"))["name"] == PROFILE["name"]
    assert (await service.get(schedule))["status"] == "active"


async def test_only_the_service_erases_a_user_who_exists_and_that_is_for_good(world):
    service, paid = world.service(), await world.paid_by_card()
    schedule = await service.monthly("2027-02-01")
    await world.user().delete("/v1/user", 403)
    await world.service("mistyped").delete("/v1/user", 404)
    await service.delete("/v1/user")
    assert [each["state"] for each in await service.payments()] == ["settled", "cancelled"]
    await service.put("/v1/user", {"status": "active"}, 409)
    await world.user().put("/v1/user", PROFILE, 409)
    await service.add_account(status=409)
    await service.event("balance", 409, account="a", balance_cents=1, occurred_at=await world.now())
    await service.patch(schedule, {"metadata": NOTE}, 409)
    await service.refund(paid, status=409, metadata=NOTE)
    refund = await service.refund(paid)
    await world.settle()
    assert ((await service.payment(refund))["state"], await world.findings()) == ("settled", [])
