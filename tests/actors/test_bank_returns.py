"""What the bank says of a transfer: rejections, returns and changes."""

from datetime import UTC, datetime

import orjson
import pytest
from standardwebhooks import Webhook

MONTHLY = {"every": "month"}
CREDIT = {"direction": "credit"}


async def test_no_funds_every_time_is_three_presentments_and_then_the_user_is_told(world):
    user = world.service()
    payment = await user.pay(using=await user.add_account("7701"))
    await world.advance("2027-03-01")
    described = [transfer["company_entry_description"] for transfer in world.provider.transfers()]
    assert described == [None, "RETRY PYMT", "RETRY PYMT"]
    assert await user.states() == {"2027-01-05": ("returned", "insufficient_funds")}
    told = await world.sql("select facts from outbox where kind = 'returned' order by created_at")
    assert ["tried_again_at" in facts for (facts,) in told] == [True, True, False]
    await user.post(f"/v1/payments/{payment['id']}/retry", status=409)
    added_again = {"payment_method_id": await user.add_account("7701")}
    await user.post(f"/v1/payments/{payment['id']}/retry", added_again, status=409)
    assert await world.findings() == []


async def test_an_old_return_delivered_again_changes_nothing(world):
    user = world.service()
    payment = await user.pay(using=await user.add_account("7711"))
    await world.advance("2027-02-01")
    before = await user.payment(payment), await world.notices()
    assert (before[0]["state"], before[1]) == ("settled", ["paid", "returned", "paid"])
    await world.sql("delete from provider_events")
    await world.sql("delete from watermarks")
    await world.settle()
    assert (await user.payment(payment), await world.notices()) == before


@pytest.mark.parametrize(
    ("ending", "reason", "parked_as"),
    [
        ("7702", "account_closed", "method_blocked"),
        ("7707", "authorization_revoked", "mandate_revoked"),
    ],
)
async def test_a_closed_or_revoked_account_is_blocked_and_its_later_payments_are_parked(
    world, ending, reason, parked_as
):
    user = world.service()
    account = await user.add_account(ending)
    for start in ("2027-01-05", "2027-02-20"):
        await user.schedule(start, MONTHLY, using=account)
    await world.advance("2027-03-01")
    states = await user.states()
    assert states["2027-01-05"] == ("returned", reason)
    assert states["2027-02-05"] == states["2027-02-20"] == ("parked", parked_as)
    assert [method["status"] for method in await user.all("/v1/payment-methods")] == ["blocked"]
    assert len(world.provider.transfers()) == 1
    await user.pay(using=account, status=422)


async def test_a_notification_of_change_is_applied_before_the_next_entry(world):
    user = world.service()
    await user.schedule(
        "2027-01-05", {"every": "week", "count": 2}, using=await user.add_account("7750")
    )
    await world.advance("2027-01-20")
    assert [t["account_number"] for t in world.provider.transfers()] == ["987657750", "987650050"]
    assert [method["last4"] for method in await user.all("/v1/payment-methods")] == ["0050"]
    assert (await world.notices()).count("account_corrected") == 1


async def test_only_a_signed_webhook_is_believed(empty_world):
    world = empty_world
    await world.start(bank={"webhook_secret": "whisper"})
    user = world.service()
    payment = await user.pay(using=await user.add_account())
    await world.advance("2027-01-25")
    world.provider.down = "events"
    ref = world.provider.transfers()[0]["id"]
    url = f"{world.provider.url}/simulations/ach_transfers/{ref}/return"
    await world.http.post(
        url, json={"reason": "payment_stopped"}, headers={"Authorization": "Bearer x"}
    )
    body = orjson.dumps(world.provider.transfers("event")[-1])

    for secret, status, state in ((b"guess", 401, "settled"), *[(b"whisper", 204, "returned")] * 2):
        now = datetime.now(UTC)
        signed = {"webhook-id": "1", "webhook-timestamp": str(int(now.timestamp()))}
        signed["webhook-signature"] = Webhook(secret).sign("1", now, body.decode())
        response = await world.user(token="").request(
            "POST", "/webhooks/increase", body, headers=signed
        )
        assert (response.status_code, (await user.payment(payment))["state"]) == (status, state)
    assert await world.notices() == ["paid", "returned"]


@pytest.mark.parametrize(("ending", "reason"), [("7790", "rejected"), ("7799", "refused")])
@pytest.mark.parametrize("rail", ["ach", "wire", "instant"])
async def test_what_the_bank_will_not_send_fails(world, rail, ending, reason):
    user = world.service()
    await user.pay(using=await user.add_account(ending), rail=rail, **CREDIT)
    await world.advance("2027-01-05")
    assert list((await user.states()).values()) == [("failed", reason)]
    assert (await world.notices(), await world.findings()) == (["failed"], [])


async def test_events_that_cannot_be_read_raise_an_alert(world):
    await world.service().add_account()
    world.provider.down = "events"
    await world.advance("2027-01-01T13:00:00Z")
    assert await world.alerts() == ["bank_events_unread"]


async def test_a_pause_parks_a_returned_debit_and_does_not_call_it_skipped(world):
    user = world.service()
    schedule = await user.schedule("2027-01-05", MONTHLY, using=await user.add_account("7711"))
    await world.advance("2027-01-08")
    await user.post(f"/v1/schedules/{schedule['id']}/pause")
    await world.advance("2027-01-15")
    assert (await user.states())["2027-01-05"] == ("parked", "schedule_paused")


async def test_a_return_that_is_read_late_is_posted_for_the_day_that_it_came(world):
    user = world.service()
    await user.pay(using=await user.add_account("7702"), value_date="2027-01-05")
    await world.advance("2027-01-06")
    await world.jump("2027-01-10")
    await world.settle()
    lines = (await user.get("/v1/statements/2027-01"))["lines"]
    assert [line["date"] for line in lines] == ["2027-01-05", "2027-01-07"]


@pytest.mark.parametrize(
    ("rail", "kind", "returned"),
    [
        ("wire", "wire_transfer", {"status": "reversed", "reversal": {"amount": 400}}),
        ("instant", "fednow_transfer", {"returns": [{"amount": 100}, {"amount": 300}]}),
    ],
)
async def test_a_partial_return_is_a_break_and_only_a_whole_one_returns_the_payment(
    world, rail, kind, returned
):
    user = world.service()
    account = await user.add_account()
    sent = [await user.pay(using=account, rail=rail, amount_cents=n, **CREDIT) for n in (400, 900)]
    await world.advance("2027-01-05")
    for transfer in world.provider.transfers(kind):
        world.provider.ledger.bank.put(transfer | returned, None)
    await world.sql("delete from provider_events")
    await world.sql("delete from watermarks")
    await world.settle()
    assert [(await user.payment(each))["state"] for each in sent] == ["returned", "settled"]
    (found,) = await world.operator.all("/breaks")
    assert (found["kind"], found["payment_id"]) == ("other_amount", sent[1]["id"])
    assert "900 cents, and 400 have come back" in found["detail"]
