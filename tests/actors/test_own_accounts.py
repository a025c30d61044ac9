"""Trouble with the operator's own account is no payer's failure."""

import pytest

from actors.pipeline.apis import own_account
from tests.rig.clients import eventually
from tests.rig.nacha import pay, payroll

WAGES = [("22", f"100{n}", cents, f"WORKER {n}") for n, cents in enumerate((500, 900, 400, 700))]
MONDAY_NOON = "2027-01-04T17:00:00Z"


async def pages(world):
    found = await world.operator.all("/alerts")
    return {alert["kind"]: alert for alert in found if alert["severity"] == "page"}


def sent(world):
    return [transfer["amount"] for transfer in world.provider.transfers()]


async def test_a_short_balance_holds_only_the_credits_that_do_not_fit(world):
    service = world.service()
    await world.outside("balance", available_cents=1000)
    await service.post("/v1/batches", payroll(WAGES, "270105"))
    await pay(world)
    forecast = await world.operator.all("/forecast")
    assert [(line["amount_cents"], line["needed_cents"]) for line in forecast] == [(7000, 2500)]
    await world.advance(MONDAY_NOON)

    credits = [cents for cents in sent(world) if cents > 0]
    assert -4500 in sent(world)
    waiting = await service.payments(state="warehoused")
    assert {payment["waiting_for"] for payment in waiting} == {"short_balance"}
    assert min(payment["amount_cents"] for payment in waiting) > 1000 - sum(credits)
    (alert,) = (await pages(world)).values()
    assert (alert["kind"], alert["amount_cents"]) == ("short_balance", 2500 - sum(credits))
    assert "The available balance is too low" in alert["examples"][0]

    await world.outside("balance", available_cents=2500)
    await world.advance("2027-01-05")
    assert sorted(sent(world)) == [-4500, 400, 500, 700, 900]
    assert {(p["state"], p["value_date"]) for p in await service.payments()} == {
        ("settled", "2027-01-05")
    }
    assert set(await world.notices()) == {"paid"}
    assert (await world.alerts(), await world.findings()) == ([], [])


async def test_a_credit_that_comes_back_after_the_job_has_looked_is_still_paged(world, monkeypatch):
    async def report_and_let_the_job_look(processor, *facts, real=own_account.report_short):
        await real(processor, *facts)
        await own_account.OwnAccountJob(processor.deps).run_once(None)

    monkeypatch.setattr(own_account, "report_short", report_and_let_the_job_look)
    await world.outside("balance", available_cents=0)
    await pay(world, direction="credit")
    await world.advance(MONDAY_NOON)
    assert (
        "The available balance is too low" in (await pages(world))["short_balance"]["examples"][0]
    )


async def test_once_the_balance_is_known_a_credit_waits_with_no_attempt_and_can_be_cancelled(world):
    await world.outside("balance", available_cents=0)
    first = await pay(world, direction="credit", rail="instant", value_date=None)
    await world.settle()
    second = await pay(world, "5678", direction="credit", rail="instant", value_date=None)
    await world.settle()
    assert (await world.service().payment(second))["attempts"] == []
    await world.service().delete(f"/v1/payments/{first['id']}")
    await world.outside("balance", available_cents=9000)
    await world.settle()
    assert [t["account_number"] for t in world.provider.transfers("fednow_transfer")] == [
        "987655678"
    ]


async def test_a_credit_that_waits_three_days_for_the_balance_is_parked_and_told(world):
    await world.outside("balance", available_cents=0)
    payment = await pay(world, direction="credit")
    await world.advance("2027-01-08")
    await world.outside("balance", available_cents=None)
    await world.advance("2027-01-12")
    payment = await world.service().payment(payment)
    assert (payment["state"], payment["reason"], sent(world)) == ("parked", "too_late", [])
    assert (await world.notices(), await world.alerts()) == (["on_hold"], ["parked"])


@pytest.mark.parametrize(
    ("rail", "fault", "words"),
    [
        ("card", "key_revoked", "Expired API Key provided: [hidden]"),
        ("card", "account_disabled", "Your account cannot currently make live charges."),
        ("instant", "key_revoked", "The API key has been revoked."),
        ("instant", "account_disabled", "The account is closed."),
    ],
)
async def test_a_refused_account_holds_the_rail_and_pages_until_it_is_put_right(
    world, rail, fault, words
):
    service = world.service()
    method = await (service.add_card() if rail == "card" else service.add_account())
    terms = {"using": method, "rail": rail, "direction": "debit" if rail == "card" else "credit"}
    world.provider.faults(**{fault: True})
    made = [await service.pay(**terms) for _ in range(3)]
    await eventually(lambda: pages(world))
    await world.advance("2027-01-01T12:10:00Z")

    assert [payment["state"] for payment in await service.payments()] == ["warehoused"] * 3
    examples = (await pages(world))["account_trouble"]["examples"]
    assert any(each.startswith(f"{rail}: {words}") for each in examples), examples
    await service.delete(f"/v1/payments/{made[0]['id']}")

    world.provider.faults()
    await world.advance("2027-01-01T12:20:00Z")
    assert (await world.count("settled"), await world.notices()) == (2, ["paid", "paid"])
    assert (await world.alerts(), await world.findings()) == ([], [])


async def test_an_account_that_is_disabled_between_a_charges_two_steps_fails_nothing(world):
    trap = world.provider.trap("/confirm", after_acting=False)
    payment = await world.user().pay()
    await trap.caught.wait()
    world.provider.faults(account_disabled=True)
    trap.opened.set()
    await world.advance("2027-01-01T12:05:00Z")
    assert "account_trouble" in await pages(world)
    world.provider.faults()
    await world.advance("2027-01-01T12:30:00Z")
    assert ((await world.user().payment(payment))["state"], world.charged()) == ("settled", [4500])


async def test_a_refund_waits_for_the_account_too(world):
    paid = await world.paid_by_card()
    world.provider.faults(account_disabled=True)
    refund = await world.service().refund(paid, 1000)
    await world.settle()
    assert (await world.service().payment(refund))["state"] == "warehoused"
    world.provider.faults()
    await world.advance("2027-01-02")
    assert (world.provider.refunds(), await world.findings()) == ([(1000, "succeeded")], [])


async def test_what_is_three_days_late_when_the_account_is_put_right_is_parked(world):
    user = world.user()
    await user.card()
    world.provider.faults(account_disabled=True)
    payment = await user.pay()
    await world.advance("2027-01-06")
    world.provider.faults()
    await world.advance("2027-01-07")
    assert ((await user.payment(payment))["reason"], world.charged()) == ("too_late", [])


async def test_a_payment_that_was_put_back_is_not_taken_for_a_declined_one(world):
    service = world.service()
    await world.outside("balance", available_cents=0)
    credit = await service.pay(using=await service.add_account(), direction="credit")
    await world.advance("2027-01-04T17:00:00Z")
    assert (await service.payment(credit))["attempts"][0]["reason"] == "short_balance"
    path = f"/v1/payment-methods/{credit['payment_method_id']}"
    await service.delete(path, replacement_id=await service.add_account("9999"), retry=False)
    await world.outside("balance", available_cents=None)
    await world.advance("2027-01-08")
    assert (await service.payment(credit))["state"] == "settled"


async def test_a_restore_to_before_a_payment_was_put_back_adopts_its_later_attempt(world):
    paid, trap = await world.paid_by_card(), world.provider.trap("/v1/refunds", after_acting=False)
    refund = await world.service().refund(paid, 1000)
    await trap.caught.wait()
    backup = world.database.dump()
    world.provider.faults(key_revoked=True)
    trap.opened.set()
    await world.advance("2027-01-01T12:05:00Z")
    world.provider.faults()
    await world.advance("2027-01-01T12:30:00Z")

    await world.restore(backup)
    await world.advance("2027-01-01T12:35:00Z")
    await world.lift_restore_hold()
    assert (await world.service().payment(refund))["state"] == "settled"
    assert (world.provider.refunds(), await world.notices()) == (
        [(1000, "succeeded")],
        ["paid", "refunded"],
    )
