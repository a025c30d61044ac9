"""Payments between two accounts in the operator's core."""

import pytest

from tests.rig.clients import eventually, fields_of

FULL = 100_000_00


async def accounts(world, source="10001", **details):
    service = world.service()
    ids = (
        await service.add_core_account(source, **details),
        await service.add_core_account("20002-L1"),
    )
    return service, {"using": ids[0], "credited_to": ids[1]}


async def test_a_book_payment_moves_the_money_once_and_is_receipted(core_world):
    world = core_world
    service, between = await accounts(world)
    payment = await service.pay(key="once", **between)
    await service.pay(key="once", **between)
    await world.settle()
    paid = await service.payment(payment)
    assert (paid["rail"], paid["state"], paid["credited_to"]) == (
        "book",
        "settled",
        between["credited_to"],
    )
    assert paid["receipt_number"]
    assert (await world.in_core("10001"), await world.in_core("20002-L1")) == (
        FULL - 4500,
        FULL + 4500,
    )
    assert await world.notices() == ["paid"]
    assert await world.findings() == []
    assert "the other way" in (await service.refund(payment, status=409))["detail"]


async def test_book_payments_go_on_dates_and_on_triggers_even_at_a_weekend(core_world):
    world = core_world
    service, between = await accounts(world)
    weekly = await service.schedule("2027-01-02", {"every": "week", "count": 2}, **between)
    low = {"type": "low_balance", "account": "checking", "below_cents": 1000}
    await service.schedule(None, when=low, amount_cents=700, **between)
    deposit = {"type": "deposit", "account": "checking"}
    await service.schedule(None, when=deposit, amount_cents=80, **between)
    bill = {"type": "bill", "account": "loan", "pay": "total"}
    await service.schedule(None, when=bill, amount_cents=None, max_amount_cents=9000, **between)
    await service.schedule(
        None, when={"type": "settled", "schedule_id": weekly["id"]}, amount_cents=9, **between
    )
    await world.balance(500)
    await service.event(
        "deposit", account="checking", amount_cents=5000, occurred_at=await world.now()
    )
    await service.event("bill", account="loan", total_cents=6000, due_date="2027-01-08")
    await world.advance("2027-01-10")
    assert await world.in_core("10001") == FULL - 2 * (4500 + 9) - 700 - 80 - 6000
    dates = [p["settlement_date"] for p in await service.payments(schedule_id=weekly["id"])]
    assert dates == ["2027-01-02", "2027-01-09"]
    assert await world.findings() == []


async def test_too_little_money_is_told_and_tried_again_the_next_day(core_world):
    world = core_world
    service, between = await accounts(world, "19995")
    payment = await service.pay(**between)
    await world.settle()
    (told,) = await service.told("failed")
    assert "balance was too low" in told["text"]
    assert "try again on January 2" in told["text"]
    await world.in_core("19995", balance_cents=5000)
    await world.advance("2027-01-05")
    assert [a["outcome"] for a in (await service.payment(payment))["attempts"]] == [
        "failed",
        "settled",
    ]
    assert await world.in_core("19995") == 500


async def test_a_closed_account_fails_the_payment_with_no_retry(core_world):
    service, between = await accounts(core_world, "17702")
    payment = await service.pay(**between)
    await core_world.advance("2027-01-06")
    failed = await service.payment(payment)
    assert (failed["state"], failed["reason"], len(failed["attempts"])) == (
        "failed",
        "account_closed",
        1,
    )


@pytest.mark.parametrize("fault", ["lost_replies", "errors_before", "errors_after"])
async def test_each_payment_is_made_once_whatever_becomes_of_its_calls(core_world, fault):
    world = core_world
    service, between = await accounts(world)
    world.provider.faults(**{fault: 0.4}, seed=3)
    for _ in range(6):
        await service.pay(**between)
    await world.advance("2027-01-01T13:00:00Z")
    world.provider.faults()
    await world.advance("2027-01-01T15:00:00Z")
    assert (await world.count("settled"), await world.in_core("10001")) == (6, FULL - 6 * 4500)


async def test_an_attempt_that_may_no_longer_go_is_voided_so_that_its_late_request_moves_nothing(
    core_world,
):
    world = core_world
    service, between = await accounts(world)
    trap = world.provider.trap("/core/transfer", after_acting=False)
    payment = await service.pay(**between)
    await trap.caught.wait()
    await service.put("/v1/user", {"status": "frozen"})
    await world.crash()
    await world.start(core={})
    await eventually(lambda: world.count("failed"))
    trap.opened.set()
    await eventually(lambda: world.provider.in_flight == 0)
    assert (await service.payment(payment))["reason"] == "user_frozen"
    assert await world.in_core("10001") == FULL


async def test_while_the_core_is_down_only_its_payments_wait_even_after_a_restart(core_world):
    world = core_world
    service, between = await accounts(world)
    await service.card()
    world.provider.faults(core_down=True)
    await world.stop()
    await world.start(core={})
    await eventually(lambda: world.sql("select 1 from rail_holds"))
    book, card = await service.pay(**between), await service.pay()
    await world.advance("2027-01-01T12:05:00Z")
    assert [(await service.payment(p))["state"] for p in (book, card)] == ["warehoused", "settled"]
    assert await world.alerts() == ["core_down"]
    world.provider.faults()
    await world.advance("2027-01-01T12:10:00Z")
    assert ((await service.payment(book))["state"], await world.alerts()) == ("settled", [])


async def test_a_restore_finds_the_book_payments_that_it_lost(core_world):
    world = core_world
    service, between = await accounts(world)
    await service.schedule("2027-01-02", {"every": "day", "count": 3}, **between)
    backup = world.database.dump()
    single = await service.pay(key="lost", amount_cents=100, **between)
    await world.advance("2027-01-03")
    await world.restore(backup, core={})
    await world.lift_restore_hold()
    assert (await service.pay(key="lost", amount_cents=100, **between))["id"] == single["id"]
    await world.advance("2027-01-06")
    assert (await world.count("settled"), await world.in_core("10001")) == (
        4,
        FULL - 3 * 4500 - 100,
    )
    assert await world.findings() == []


@pytest.mark.parametrize(
    ("number", "words"),
    [("10000", "no such account"), ("Suspense", "Duly's own"), ("1;2", "letters")],
)
async def test_an_account_that_cannot_be_used_is_refused_and_not_saved(core_world, number, words):
    service = core_world.service()
    problem = await service.add_core_account(number, status=422)
    assert (fields_of(problem), words in str(problem)) == (["account_number"], True)
    assert await service.all("/v1/payment-methods") == []


async def test_a_site_with_no_core_says_so_and_has_no_book_days(world):
    assert "DULY_CORE__URL" in str(await world.service().add_core_account("10001", status=422))
    await world.advance("2027-01-03")
    assert await world.sessions("book", "2027-01-02") == {}


async def test_a_book_payment_needs_two_different_core_accounts(core_world):
    service, between = await accounts(core_world)
    one, card = between["using"], await service.card()
    for fields, field in (
        ({}, "credited_to"),
        ({"credited_to": one}, "credited_to"),
        ({"credited_to": card}, "credited_to"),
        ({"funded_from": between["credited_to"]}, "funded_from"),
        ({"credited_to": between["credited_to"], "rail": "ach"}, "rail"),
    ):
        assert fields_of(await service.pay(422, using=one, **fields)) == [field]
    assert await service.add_core_account("10001") == one


async def test_a_payer_draws_only_on_a_core_account_that_the_service_has_verified(core_world):
    service, between = await accounts(core_world, verified=True)
    payer, theirs, landlords = core_world.user(), between["using"], between["credited_to"]
    await payer.add_core_account("30003", status=403)
    await payer.pay(201, **between)
    await payer.pay(403, using=landlords, credited_to=theirs)
    await payer.pay(403, using=await payer.card(), credited_to=theirs)
    own = await payer.schedule("2027-02-01", **between)
    swapped = {"payment_method_id": landlords, "credited_to": theirs}
    await payer.patch(f"/v1/schedules/{own['id']}", swapped, 403)
    await payer.patch(f"/v1/payments/{own['next_payments'][0]['id']}", swapped, 403)
    await service.post(f"/v1/payment-methods/{landlords}/verify")
    await payer.patch(f"/v1/schedules/{own['id']}", swapped, 200)


async def test_a_core_account_that_is_paid_into_is_deleted_only_with_a_replacement(core_world):
    service, between = await accounts(core_world)
    await service.schedule("2027-01-05", **between)
    path = f"/v1/payment-methods/{between['credited_to']}"
    await service.delete(path, 409)
    await service.delete(path, replacement_id=await service.add_core_account("30003"))
    await core_world.advance("2027-01-05")
    assert (await core_world.in_core("20002-L1"), await core_world.in_core("30003")) == (
        FULL,
        FULL + 4500,
    )
