"""Funding that meets a careless request, a freeze, a decline or a restore at a bad moment."""

import pytest

from actors.rules.sending import core_steps
from storage.model.operator.core import CoreStep, CoreTransfer
from tests.actors.core.test_funding import FULL, WAGES, balances, bill, start, steps
from tests.rig.clients import fields_of
from tests.rig.nacha import FILES, payroll

DUES = payroll(
    [("27", f"8000{n}1234", 100 * n, f"MEMBER {n}") for n in (1, 2)],
    made="2701010901",
    about="DUES",
)
BALANCED = payroll([*WAGES, ("27", "9001", 6000, "ACME")])


@pytest.mark.parametrize(
    ("file", "field", "words"),
    [
        (payroll(WAGES), "credited_to", "no debits"),
        (DUES, "funded_from", "no credits"),
        (BALANCED, "funded_from", "money twice"),
    ],
    ids=["credits", "debits", "balanced"],
)
async def test_a_core_account_on_the_wrong_side_is_refused(empty_world, file, field, words):
    service, account = await start(empty_world)
    await service.originator()
    assert words in (await service.send_file(file, 422, **{field: account}))["detail"]


async def test_neither_a_replacement_nor_an_amendment_drops_the_funding(empty_world):
    service, account = await start(empty_world)
    first = await service.send_file(payroll(WAGES), funded_from=account)
    corrected = payroll([*WAGES[:2], ("22", "700031234", 3100, "WORKER 3")], made="2701010901")
    refusal = await service.send_file(corrected, 409, replaces=first["batch_id"])
    assert fields_of(refusal) == ["funded_from"]
    payment = (await service.payments())[0]
    await service.patch(f"/v1/payments/{payment['id']}", {"funded_from": None}, 422)
    await service.send_file(corrected, replaces=first["batch_id"], funded_from=account)


async def test_a_payroll_waits_whole_if_a_rise_in_one_entry_is_not_covered(empty_world):
    world = empty_world
    service, account = await start(world, FILES)
    await world.in_core("10001", balance_cents=6000)
    await service.send_file(payroll(WAGES), funded_from=account)
    await world.advance("2027-01-07T15:00:00Z")
    entry = (await service.payments())[0]
    path = f"/v1/payments/{entry['id']}"
    await service.patch(path, {"amount_cents": entry["amount_cents"] + 1})
    await world.advance("2027-01-07T15:05:00Z")
    assert {each["waiting_for"] for each in await service.payments()} == {"funds"}
    await service.patch(path, {"amount_cents": entry["amount_cents"]})
    await world.advance("2027-01-08")
    assert {each["settlement_date"] for each in await service.payments()} == {"2027-01-08"}


async def test_a_brief_freeze_does_not_end_the_wait_for_a_deposit(empty_world):
    world = empty_world
    service, account = await start(world)
    await world.in_core("10001", balance_cents=0)
    payment = await bill(service, account)
    await world.advance("2027-01-04T13:00:00Z")
    await world.sql("update users set status = 'frozen'")
    await world.advance("2027-01-04T14:00:00Z")
    await world.sql("update users set status = 'active'")
    await world.in_core("10001", balance_cents=FULL)
    await world.advance("2027-01-06")
    assert (await service.payment(payment))["state"] == "settled"


async def test_what_the_core_would_not_credit_is_not_taken_back(empty_world):
    world = empty_world
    service, loan = await start(world)
    await service.pay(
        using=await service.add_account("7707"), credited_to=loan, value_date="2027-01-05"
    )
    await world.in_core("10001", status="frozen")
    await world.advance("2027-01-05")
    await world.in_core("10001", status="open")
    await world.advance("2027-03-01")
    assert (await steps(world), await world.breaks()) == ([], ["core_declined"] * 2)


async def test_a_restore_does_not_send_a_credit_whose_money_had_gone_back(empty_world):
    world = empty_world
    service, account = await start(world, FILES)
    payment = await bill(service, account)
    await world.advance("2027-01-04T15:00:00Z")
    backup = world.database.dump()
    await service.delete(f"/v1/payments/{payment['id']}")
    await world.advance("2027-01-04T15:10:00Z")
    await world.in_core("10001", balance_cents=0)
    await world.restore(backup, core={}, **FILES)
    await world.lift_restore_hold()
    await world.advance("2027-01-06")
    assert (await service.payment(payment))["waiting_for"] == "funds"
    assert await world.in_core("suspense") == 0


async def test_a_debit_that_a_restore_lost_is_a_break_until_it_is_asked_for_again(empty_world):
    world = empty_world
    service, loan = await start(world)
    terms = {"using": await service.add_account(), "credited_to": loan, "value_date": "2027-01-05"}
    backup = world.database.dump()
    await service.pay(key="instalment", **terms)
    await world.advance("2027-01-04T20:00:00Z")
    await world.restore(backup, core={})
    await world.lift_restore_hold()
    await world.advance("2027-01-05")
    assert await world.breaks() == ["lost_debit"]
    await service.pay(key="instalment", **terms)
    await world.advance("2027-01-07")
    assert (await world.breaks(), await balances(world)) == ([], (-4500, 0, -4500))


async def test_a_lost_payroll_casts_no_doubt_on_a_lost_batch_of_debits(empty_world):
    world = empty_world
    service, account = await start(world)
    await service.originator()
    backup = world.database.dump()
    await service.send_file(payroll(WAGES), funded_from=account)
    await service.send_file(DUES, credited_to=account)
    await world.advance("2027-01-07")
    await world.restore(backup, core={})
    await world.lift_restore_hold()
    await world.settle()
    await service.send_file(DUES, credited_to=account)
    await service.send_file(payroll(WAGES), funded_from=account)
    await world.advance("2027-01-09")
    assert (await world.breaks(), await balances(world)) == ([], (5700, 0, 5700))


@pytest.mark.parametrize(
    ("earlier", "cents"),
    [
        ([("credit", "account_frozen", 10)], 10),
        ([("credit", "account_frozen", 10), ("take_back", "not_asked", 4)], 6),
        ([("credit", "not_asked", 10)], 0),
        ([("take_back", "insufficient_funds", 10)], 0),
    ],
)
def test_only_what_was_declined_is_kept_from_being_taken_back(earlier, cents):
    transfers = [
        CoreTransfer(
            "u1", None, True, 1, CoreStep(step), None, amount, b"", None, "declined", reason
        )
        for step, reason, amount in earlier
    ]
    assert core_steps.declined_cents(CoreStep.TAKE_BACK, None, transfers) == cents
