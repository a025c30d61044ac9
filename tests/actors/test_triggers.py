import pytest
import trio

from tests.rig.clients import SHORT_AT_FIRST, STOLEN, fields_of
from tests.rig.examples import make


async def deposit(world, cents, **fields):
    fields = {"account": "checking", "occurred_at": await world.now()} | fields
    return await world.service().event("deposit", amount_cents=cents, **fields)


async def test_a_balance_that_stays_low_is_topped_up_once(world):
    await make(world.user(), "Top up")
    for day, cents in (("01", 10000), ("01", 8000), ("01", 7000), ("02", 6000), ("05", 5000)):
        await world.balance(cents, "wallet")
        await world.advance(f"2027-01-{day}")
    assert world.charged() == [42000]
    await world.balance(47000, "wallet")
    await world.balance(-100, "wallet")
    await world.settle()
    assert world.charged() == [42000, 50100]
    assert await world.findings() == []


async def test_a_second_fall_on_one_day_is_topped_up_on_the_next(world):
    await make(world.user(), "Top up")
    for cents in (8000, 50000, 9000):
        await world.balance(cents, "wallet")
        await world.settle()
    assert world.charged() == [42000]
    await world.advance("2027-01-02")
    await world.balance(9000, "wallet")
    await world.settle()
    assert world.charged() == [42000, 41000]


async def test_no_top_up_is_sent_while_the_last_is_on_its_way(world):
    service = world.service()
    await make(service, "Top up", using=await service.add_account())
    for cents in (8000, 20000):
        await world.balance(cents, "wallet")
    await world.advance("2027-01-03")
    assert (await world.balance(8000, "wallet"))["payment_ids"] == []


@pytest.mark.parametrize("number", [SHORT_AT_FIRST, STOLEN])
async def test_a_declined_top_up_is_dropped_once_the_balance_has_recovered(world, number):
    user = world.user()
    card = await user.add_card(number)
    await make(user, "Top up", using=card)
    await world.balance(1000, "wallet")
    await world.settle()
    await world.balance(90000, "wallet")
    await user.delete(f"/v1/payment-methods/{card}", replacement_id=await user.card())
    await world.advance("2027-01-05")
    assert world.charged() == []


@pytest.mark.parametrize("by_card", [True, False])
async def test_a_restore_does_not_forget_that_a_low_balance_was_topped_up(world, by_card):
    service = world.service()
    await make(service, "Top up", using=None if by_card else await service.add_account())
    backup = world.database.dump()
    await world.balance(8000, "wallet")
    await world.advance("2027-01-05")
    await world.restore(backup)
    await world.operator.post("/hold/lift", {"reason": "nothing to enter again"})
    assert (await world.balance(7000, "wallet"))["payment_ids"] == []
    assert [p["state"] for p in await service.payments()] == ["settled"]


async def test_a_change_to_a_fixed_amount_does_not_free_what_was_over_the_cap(world):
    user = world.user()
    schedule = await make(user, "Savings")
    await deposit(world, 5000000)
    fixed = {"amount_cents": 5000, "when": schedule["when"] | {"percent": None}}
    await user.patch(f"/v1/schedules/{schedule['id']}", fixed)
    await deposit(world, 5000000)
    await world.settle()
    assert world.charged() == [5000]


async def test_stale_events_are_ignored_and_one_from_the_future_is_refused(world):
    await make(world.user(), "Top up")
    await make(world.user(), "Savings")
    await world.advance("2027-01-10")
    await world.balance(50000, "wallet")
    for stale in (
        await world.balance(100, "wallet", occurred_at="2027-01-10T12:00:00Z"),
        await deposit(world, 500000, occurred_at="2027-01-05T12:00:00Z"),
    ):
        assert (stale["outcome"], stale["payment_ids"]) == ("stale", [])
    early = await world.balance(100, "wallet", occurred_at="2027-01-11T12:00:00Z", status=422)
    assert fields_of(early) == ["occurred_at"]


async def test_a_share_of_each_large_deposit_is_moved_once(world):
    await make(world.user(), "Savings")
    at = await world.now()
    async with trio.open_nursery() as nursery:
        for _ in range(4):
            nursery.start_soon(lambda: deposit(world, 250009, id="pay", occurred_at=at))
    (moved,) = (await deposit(world, 100001))["payment_ids"]
    await deposit(world, 100000)
    await deposit(world, 900000, account="another")
    await deposit(world, 900000, payment_id=moved)
    await deposit(world, 1000010)
    await world.settle()
    assert sorted(world.charged()) == [10000, 25000]
    (parked,) = await world.user().payments(state="parked")
    assert (parked["reason"], parked["amount_cents"]) == ("over_cap", 100001)


async def test_a_share_is_exact_to_the_cent(world):
    await make(world.user(), "Savings", when={"percent": 0.57})
    await deposit(world, 1000000)
    await world.settle()
    assert world.charged() == [5700]


async def test_a_pause_skips_what_events_ask_for(world):
    user = world.user()
    paths = [f"/v1/schedules/{(await make(user, name))['id']}" for name in ("Savings", "Top up")]
    for path in paths:
        await user.post(f"{path}/pause")
    await deposit(world, 500000)
    await world.balance(0, "wallet")
    await world.settle()
    for path in paths:
        await user.post(f"{path}/resume")
    await world.balance(1000, "wallet")
    await world.settle()
    assert world.charged() == [49000]


async def test_only_the_service_reports_events(world):
    body = {"account": "a", "balance_cents": 1, "occurred_at": await world.now()}
    await world.user().event("balance", 403, **body)


async def test_a_condition_that_makes_no_sense_is_refused_by_its_field(world):
    user = world.user()
    for example, changes, field in (
        ("Visa", {"max_amount_cents": None}, "max_amount_cents"),
        ("Visa", {"max_amount_cents": None, "amount_cents": 100}, "max_amount_cents"),
        ("Visa", {"max_amount_cents": 0}, "max_amount_cents"),
        ("Visa", {"amount_cents": 100}, "max_amount_cents"),
        ("Visa", {"repeat": {"every": "month"}}, "repeat"),
        ("Visa", {"when": {"type": "balance < 100"}}, "when"),
        ("Visa", {"when": {"pay": "most"}}, "when.pay"),
        ("Top up", {"when": {"top_up_to_cents": 1}}, "when"),
        ("Top up", {"when": {"top_up_to_cents": None}}, "max_amount_cents"),
        ("Savings", {"when": {"percent": 101}}, "when.percent"),
        ("Rent", {"amount_cents": None, "max_amount_cents": 100}, "max_amount_cents"),
    ):
        assert fields_of(await make(user, example, 422, **changes)) == [field], changes


async def two_legs(world, ending="1234", **changes):
    service = world.service()
    first = await service.schedule("2027-01-05", using=await service.add_account(ending))
    payee = await service.add_account("5678")
    when = {"schedule_id": first["id"]}
    return first, await make(service, "Landlord", using=payee, when=when, **changes)


def sent(world):
    return [(t["amount"], t["submission"]["effective_date"]) for t in world.provider.transfers()]


async def test_a_second_leg_waits_out_the_return_period_and_never_exceeds_the_first(world):
    await two_legs(world, max_amount_cents=None, amount_cents=9000)
    await world.advance("2027-01-07")
    first, leg = await world.service().payments()
    assert (leg["first_leg_id"], leg["waiting_for"]) == (first["id"], "return_period")
    assert leg["release_at"] == "2027-01-08T10:00:00Z"
    await world.service().patch(f"/v1/payments/{leg['id']}", {"amount_cents": 4501}, 422)
    await world.advance("2027-01-12")
    assert sent(world) == [(-4500, "2027-01-05"), (4500, "2027-01-11")]
    assert await world.findings() == []


@pytest.mark.parametrize(("ending", "credits"), [("7702", []), ("7711", [(4500, "2027-01-19")])])
async def test_a_second_leg_goes_only_if_a_returned_first_is_paid_after_all(world, ending, credits):
    await two_legs(world, ending)
    await world.advance("2027-01-22")
    assert [each for each in sent(world) if each[0] > 0] == credits
    assert await world.findings() == []


async def test_a_return_after_the_second_leg_has_gone_is_a_break(world):
    await two_legs(world, "7707")
    await world.advance("2027-01-29")
    (found,) = await world.operator.all("/breaks")
    assert (found["kind"], found["amount_cents"]) == ("unbacked_leg", 4500)


async def test_a_pause_parks_a_second_leg_whose_money_has_been_collected(world):
    _, second = await two_legs(world)
    service = world.service()
    await service.post(f"/v1/schedules/{second['id']}/pause")
    await world.advance("2027-01-12")
    assert [p["reason"] for p in await service.payments()] == [None, "schedule_paused"]
    assert len(await service.told("on_hold")) == 1


async def test_a_payment_is_passed_on_once_however_many_schedules_follow_it(world):
    service = world.service()
    first, payee = await service.pay(), await service.add_account()
    await world.settle()
    when = {"schedule_id": None, "payment_id": first["id"]}
    leg = await make(service, "Landlord", using=payee, when=when, rail="instant")
    assert (leg["status"], len(leg["next_payments"])) == ("finished", 1)
    await make(service, "Landlord", 409, using=payee, when=when)
    await world.settle()
    assert len(world.provider.transfers("fednow_transfer")) == 1


async def test_a_chain_cannot_be_closed_into_a_loop(world):
    first, second = await two_legs(world)
    for schedule in (first, second):
        loop = {"when": {"type": "settled", "schedule_id": second["id"]}}
        refusal = await world.service().patch(f"/v1/schedules/{schedule['id']}", loop, 422)
        assert fields_of(refusal) == ["when"]


async def test_a_user_cannot_change_what_a_credit_follows(world):
    user, service = world.user(), world.service()
    first = await user.schedule("2027-01-05")
    follows = {"direction": "debit", "name": "Middle", "when": {"schedule_id": first["id"]}}
    middle = await make(user, "Landlord", using=await user.add_card(), **follows)
    await make(
        service, "Landlord", using=await service.add_account(), when={"schedule_id": middle["id"]}
    )
    await user.patch(f"/v1/schedules/{first['id']}", {"amount_cents": 9000}, 403)
    await user.patch(f"/v1/payments/{first['next_payments'][0]['id']}", {"amount_cents": 9000}, 403)
    other = await user.add_card()
    await user.delete(f"/v1/payment-methods/{user.card_id}", 403, replacement_id=other)
    rival = {"schedule_id": None, "payment_id": first["next_payments"][0]["id"]}
    await make(user, "Landlord", 409, direction="debit", name="Rival", when=rival)
    await user.pay(403, funding={"account": "checking", "group": "wages"})
    await make(world.user("u2"), "Landlord", 404, **follows)
