"""A schedule that stops at a total."""

import pytest

from tests.actors.test_restore_guard import lift, restore
from tests.rig.clients import NO_FUNDS, fields_of

WEEKLY = {"every": "week"}


async def loan(service, total=1000, **fields):
    made = await service.schedule(
        "2027-01-05", WEEKLY, amount_cents=300, total_cents=total, **fields
    )
    return f"/v1/schedules/{made['id']}", made["next_payments"]


@pytest.mark.parametrize(
    ("total", "paid"), [(1000, [300, 300, 300, 100]), (600, [300, 300]), (120, [120])]
)
async def test_a_schedule_stops_at_its_total_with_a_smaller_last_payment(world, total, paid):
    service = world.service()
    path, coming = await loan(service, total)
    assert [payment["amount_cents"] for payment in coming] == paid[:3]
    await world.advance("2027-02-20")
    done = await service.patch(path, {"name": "Paid off"})
    assert (world.charged(), done["status"], done["total_left_cents"]) == (paid, "finished", 0)
    await world.advance("2027-03-10")
    assert await world.findings() == []


async def test_a_skip_and_an_amendment_change_only_the_end(world):
    service = world.service()
    path, coming = await loan(service)
    await service.post(f"{path}/skip", {"due_date": "2027-01-12"})
    first = f"/v1/payments/{coming[0]['id']}"
    assert fields_of(
        await service.patch(first, {"amount_cents": 1001, "payer_agreed": True}, 422)
    ) == ["amount_cents"]
    await service.patch(first, {"amount_cents": 620, "payer_agreed": True})
    await world.advance("2027-02-20")
    assert (world.charged(), world.provider.paid_dates()[-1]) == ([620, 300, 80], "2027-01-26")


@pytest.mark.parametrize(
    ("total", "paid"),
    [(700, [300, 300, 100]), (600, [300, 300]), (200, [300, 300]), (1350, [300] * 4 + [150])],
)
async def test_a_new_total_counts_what_has_been_paid(world, total, paid):
    service = world.service()
    path, _ = await loan(service, None)
    await world.advance("2027-01-13")
    await service.patch(path, {"total_cents": total})
    await world.advance("2027-02-20")
    assert (world.charged(), await world.findings()) == (paid, [])


async def test_a_finished_schedule_goes_on_from_today_if_its_total_is_raised(world):
    service = world.service()
    path, _ = await loan(service, 400)
    await world.advance("2027-02-03")
    await service.patch(path, {"total_cents": 500})
    await world.advance("2027-03-01")
    assert (world.charged(), world.provider.paid_dates()[-1]) == ([300, 100, 100], "2027-02-09")
    assert await world.findings() == []


async def test_a_failed_payment_is_still_owed_so_its_retry_cannot_overpay(world):
    service = world.service()
    path, _ = await loan(service, 400, using=await service.add_card(NO_FUNDS))
    await world.advance("2027-01-06")
    await service.patch(path, {"payment_method_id": await service.add_card()})
    await world.advance("2027-02-10")
    assert world.charged() == [300, 100]


async def test_a_total_needs_a_repeat_and_is_the_services_to_change(world):
    service = world.service()
    assert fields_of(await service.schedule("2027-01-05", status=422, total_cents=1)) == [
        "total_cents"
    ]
    path, _ = await loan(service)
    await world.user().patch(path, {"total_cents": 1}, 403)


async def test_a_rise_cannot_take_a_payment_that_was_moved_past_the_total(world):
    service = world.service()
    path, coming = await loan(service)
    await world.advance("2027-01-13")
    await service.patch(f"/v1/payments/{coming[2]['id']}", {"value_date": "2027-01-21"})
    await service.patch(path, {"amount_cents": 450, "payer_agreed": True})
    await world.advance("2027-02-10")
    assert world.charged() == [300, 300, 400]


async def test_a_parked_last_payment_stays_within_the_total_when_the_amount_changes(world):
    service = world.service()
    path, coming = await loan(service, 400)
    await world.advance("2027-01-06")
    await world.sql("update users set status = 'frozen'")
    await world.advance("2027-01-13")
    await world.sql("update users set status = 'active'")
    await service.patch(path, {"amount_cents": 290})
    assert (await service.payment(coming[1]))["amount_cents"] == 100


async def test_a_last_payment_that_no_card_could_take_is_refused(world):
    terms = {"amount_cents": 300, "total_cents": 320}
    refusal = await world.service().schedule("2027-01-05", WEEKLY, 422, **terms)
    assert fields_of(refusal) == ["total_cents"]


@pytest.mark.parametrize("amended_cents", [50, 550])
async def test_a_new_total_does_not_count_a_paused_date_that_has_just_come(
    empty_world, amended_cents
):
    world = empty_world
    await world.start(shard=0, shards=64)  # not this user's, so the edit meets the date first
    path, coming = await loan(service := world.service(), 900)
    amendment = {"amount_cents": amended_cents, "payer_agreed": True}
    await service.patch(f"/v1/payments/{coming[0]['id']}", amendment)
    await service.post(f"{path}/pause")
    await world.jump("2027-01-05T17:00:00Z")
    await service.patch(path, {"total_cents": 1000, "payer_agreed": True})
    await service.post(f"{path}/resume")
    await world.start()
    await world.advance("2027-02-20")
    assert (world.charged(), await world.findings()) == ([300, 300, 300, 100], [])


async def test_the_audit_finds_a_miscounted_total_until_it_is_sent_again(world):
    path, _ = await loan(service := world.service())
    await world.advance("2027-01-06")
    await world.sql("update schedules set planned_cents = planned_cents - 250")
    assert await world.findings() == ["total_miscounted"]
    await service.patch(path, {"total_cents": 1000})
    await world.advance("2027-02-20")
    assert (world.charged(), await world.findings()) == ([300, 300, 300, 100], [])


@pytest.mark.parametrize("lost_until", ["2027-01-06", "2027-01-27"])
async def test_a_schedule_sent_again_after_a_restore_counts_what_it_has_paid(world, lost_until):
    service = world.service()
    body = {"name": "Loan", "start": "2027-01-05", "repeat": WEEKLY, "amount_cents": 300}
    body |= {"total_cents": 1000, "payment_method_id": await service.add_card()}
    backup = world.database.dump()
    await service.post("/v1/schedules", body, key="loan")
    await world.advance(lost_until)
    await restore(world, backup, on=lost_until)
    await world.service().post("/v1/schedules", body, key="loan")
    await lift(world)
    await world.advance("2027-02-28")
    assert (world.charged(), await world.findings()) == ([300, 300, 300, 100], [])


@pytest.mark.parametrize("backed_up_on", ["2027-01-02", "2027-01-06", "2027-01-13"])
async def test_what_was_paid_under_a_total_that_the_backup_never_knew_is_adopted(
    world, backed_up_on
):
    path, _ = await loan(service := world.service(), 400)
    await world.advance(backed_up_on)
    backup = world.database.dump()
    await service.patch(path, {"total_cents": 1300, "payer_agreed": True})
    await world.advance("2027-02-10")
    await restore(world, backup, on="2027-02-10")
    await lift(world)
    await world.advance("2027-03-10")
    settled = [each["amount_cents"] for each in await world.service().payments(state="settled")]
    assert (sum(world.charged()), settled, await world.findings()) == (1300, world.charged(), [])


async def test_a_payment_that_strays_leave_no_room_for_is_parked_and_told(world):
    path, coming = await loan(service := world.service(), 400)
    backup = world.database.dump()
    await service.patch(path, {"total_cents": 1300, "payer_agreed": True})
    await service.patch(f"/v1/payments/{coming[0]['id']}", {"value_date": "2027-01-29"})
    await world.advance("2027-01-20")
    await restore(world, backup, on="2027-01-20")
    await lift(world)
    await world.advance("2027-02-10")
    assert (await world.service().states())["2027-01-05"] == ("parked", "paid_elsewhere")
    assert len(await world.service().told("on_hold")) == 1
    assert (world.charged(), await world.findings()) == ([300, 300], [])


async def test_a_lower_amount_still_reaches_the_total_when_the_last_payment_was_moved(world):
    path, coming = await loan(service := world.service(), 600)
    await world.advance("2027-01-06")
    await service.patch(f"/v1/payments/{coming[1]['id']}", {"value_date": "2027-01-14"})
    assert (await service.patch(path, {"name": "Car"}))["status"] == "active"
    await service.patch(path, {"amount_cents": 100})
    await world.advance("2027-02-10")
    assert (world.charged(), await world.findings()) == ([300, 100, 100, 100], [])


async def test_renaming_a_schedule_that_finished_short_of_its_total_debits_nothing(world):
    path, coming = await loan(service := world.service(), 600)
    await service.patch(f"/v1/payments/{coming[0]['id']}", {"value_date": "2027-01-20"})
    await world.advance("2027-01-13")
    await service.post(f"{path}/skip", {"due_date": "2027-01-05"})
    await world.advance("2027-02-10")
    await service.patch(path, {"name": "Paid off", "total_cents": 600})
    await world.advance("2027-03-01")
    assert (world.charged(), await world.findings()) == ([300], [])
