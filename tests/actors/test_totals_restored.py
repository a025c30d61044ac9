"""A schedule that stops at a total, after a restore."""

import pytest

from tests.actors.test_restore_guard import lift, restore
from tests.actors.test_totals import WEEKLY, loan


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


async def test_a_total_that_is_raised_again_after_a_restore_keeps_its_dates(world):
    path, _ = await loan(world.service(), 600)
    await restore(world, world.database.dump(), on="2027-01-21")
    await world.service().patch(path, {"total_cents": 900})
    await lift(world)
    await world.advance("2027-02-10")
    assert sorted(await world.service().states()) == ["2027-01-05", "2027-01-12", "2027-01-19"]


async def test_a_series_that_its_total_had_ended_does_not_pay_a_strays_week_again(world):
    service, terms = world.service(), {"amount_cents": 300, "total_cents": 300}
    made = await service.schedule("2027-01-07", WEEKLY, **terms)
    path, first = f"/v1/schedules/{made['id']}", made["next_payments"][0]["id"]
    await service.patch(f"/v1/payments/{first}", {"value_date": "2027-01-29"})
    backup = world.database.dump()
    change = {"amount_cents": 100, "total_cents": 900, "payer_agreed": True}
    await service.patch(path, change | {"repeat": WEEKLY | {"weekdays": ["tue"]}})
    await world.advance("2027-01-13")
    await restore(world, backup, on="2027-01-13")
    await world.service().patch(path, change)
    await lift(world)
    await world.advance("2027-01-22")
    assert (world.provider.paid_dates(), await world.findings()) == (
        ["2027-01-12", "2027-01-21"],
        [],
    )


async def test_a_payment_that_strays_parked_is_paid_whole_once_its_total_has_room(world):
    repeat, terms = WEEKLY | {"count": 5}, {"amount_cents": 300, "total_cents": 400}
    made = await (service := world.service()).schedule("2027-01-05", repeat, **terms)
    path, first = f"/v1/schedules/{made['id']}", made["next_payments"][0]["id"]
    backup = world.database.dump()
    await service.patch(path, {"total_cents": 1500})
    await service.patch(f"/v1/payments/{first}", {"value_date": "2027-01-29"})
    await world.advance("2027-01-20")
    await restore(world, backup, on="2027-01-20")

    release = (f"/parked/{first}/release", {"reason": "It is still owed"})
    assert "total" in str(await world.operator.post(*release, status=409))
    assert (await world.service().patch(path, {"name": "Car"}))["total_left_cents"] == 0
    await world.service().patch(path, {"total_cents": 1500})
    await world.operator.post(*release)
    await lift(world)
    await world.advance("2027-02-20")
    assert (world.charged(), await world.findings()) == ([300] * 5, [])


async def test_a_duplicate_that_a_restore_parked_does_not_count_towards_the_total(world):
    service, terms = world.service(), {"amount_cents": 300, "total_cents": 900}
    made = await service.schedule("2027-01-20", {"every": "month"}, **terms)
    await world.advance("2027-01-21")
    backup = world.database.dump()
    await service.patch(f"/v1/schedules/{made['id']}", {"repeat": {"every": "month", "days": [10]}})
    await world.advance("2027-02-11")
    await restore(world, backup, on="2027-02-11")
    await lift(world)
    await world.advance("2027-04-30")
    assert world.provider.paid_dates() == ["2027-01-20", "2027-02-10", "2027-03-20"]
    assert await world.findings() == []


async def test_a_cancel_that_a_restore_lost_cannot_overpay_the_total(world):
    _, coming = await loan(service := world.service(), 600)
    await service.patch(first := f"/v1/payments/{coming[0]['id']}", {"value_date": "2027-01-29"})
    backup = world.database.dump()
    await service.delete(first)
    await world.advance("2027-01-20")
    await restore(world, backup, on="2027-01-20")
    await lift(world)
    await world.advance("2027-02-20")
    assert (await world.service().states())["2027-01-05"] == ("parked", "paid_elsewhere")
    assert (world.charged(), await world.findings()) == ([300, 300], [])


async def test_a_total_that_was_paid_off_in_other_amounts_restores_with_nothing_parked(world):
    _, coming = await loan(service := world.service(), 600)
    backup = world.database.dump()
    await service.patch(f"/v1/payments/{coming[0]['id']}", {"amount_cents": 100})
    await world.advance("2027-01-20")
    await restore(world, backup, on="2027-01-20")
    await lift(world)
    await world.advance("2027-02-20")
    assert (world.charged(), await world.service().told("on_hold")) == ([100, 300, 200], [])


async def test_the_room_that_a_parked_duplicate_leaves_does_not_pay_a_month_twice(world):
    service, terms = world.service(), {"amount_cents": 300, "total_cents": 700}
    made = await service.schedule("2027-01-20", {"every": "month"}, **terms)
    await world.advance("2027-01-21")
    backup = world.database.dump()
    change = {"amount_cents": 100, "repeat": {"every": "month", "days": [10]}}
    await service.patch(f"/v1/schedules/{made['id']}", change)
    await world.advance("2027-03-11")
    await restore(world, backup, on="2027-03-11")
    await lift(world)
    await world.advance("2027-05-31")
    assert [day[5:] for day in world.provider.paid_dates()] == ["01-20", "02-10", "03-10", "04-20"]
    assert (sum(world.charged()), await world.findings()) == (700, [])


@pytest.mark.parametrize("is_held", [True, False])
@pytest.mark.parametrize("backed_up_on", ["2027-01-02", "2027-01-21"])
@pytest.mark.parametrize("total", [300, None])
async def test_an_edit_that_reopened_a_schedule_pays_no_month_twice_when_entered_again(
    world, total, backed_up_on, is_held
):
    service, monthly = world.service(), {"every": "month"}
    repeat = monthly if total else monthly | {"count": 1}
    made = await service.schedule("2027-01-20", repeat, amount_cents=300, total_cents=total)
    path = f"/v1/schedules/{made['id']}"
    change = {"repeat": monthly | {"days": [10], "count": 4}, "total_cents": total and 1200}
    await world.advance(backed_up_on)
    backup = world.database.dump()
    await world.advance("2027-01-22")
    await service.patch(path, change)
    await world.advance("2027-02-11")
    await restore(world, backup, on="2027-02-11")
    if not is_held:
        await lift(world)
    await world.service().patch(path, change)
    if is_held:
        await lift(world)
    await world.advance("2027-03-22")
    assert world.provider.paid_dates() == ["2027-01-20", "2027-02-10", "2027-03-10"]
    assert await world.findings() == []


async def test_a_stray_on_a_day_of_the_rule_beyond_its_end_does_not_pay_a_week_twice(world):
    service, three = world.service(), {"every": "week", "count": 3}
    made = await service.schedule("2027-01-05", three | {"weekdays": ["tue", "thu"]})
    await world.advance("2027-01-08")
    backup = world.database.dump()
    await service.patch(f"/v1/schedules/{made['id']}", {"repeat": three | {"weekdays": ["thu"]}})
    await world.advance("2027-01-14T18:00:00Z")
    await restore(world, backup, on="2027-01-14T19:00:00Z")
    await lift(world)
    await world.advance("2027-01-25")
    assert world.provider.paid_dates() == ["2027-01-05", "2027-01-07", "2027-01-14"]
    assert await world.findings() == []


async def test_what_a_restore_parks_beyond_the_end_of_a_series_cannot_be_released(world):
    service, monthly = world.service(), {"every": "month", "until": "2027-02-15"}
    made = await service.schedule("2027-01-20", monthly)
    await world.advance("2027-01-21")
    backup = world.database.dump()
    await service.patch(f"/v1/schedules/{made['id']}", {"repeat": monthly | {"days": [10]}})
    await world.advance("2027-02-11")
    await restore(world, backup, on="2027-02-11")
    await lift(world)
    (beyond,) = await world.service().payments(state="parked")
    await world.operator.post(f"/parked/{beyond['id']}/release", status=409)
    await world.service().post(f"/v1/payments/{beyond['id']}/retry", status=409)
    await world.advance("2027-02-25")
    assert world.provider.paid_dates() == ["2027-01-20", "2027-02-10"]
    assert await world.findings() == []


@pytest.mark.parametrize("first_edits", [[], [{"amount_cents": 100}]])
async def test_a_date_beyond_the_end_that_a_lost_edit_did_owe_is_told_and_can_be_released(
    world, first_edits
):
    service, monthly = world.service(), {"every": "month"}
    made = await service.schedule("2027-01-20", monthly | {"until": "2027-01-31"})
    path = f"/v1/schedules/{made['id']}"
    edits = [*first_edits, {"repeat": monthly | {"days": [10, 20], "until": "2027-02-28"}}]
    await world.advance("2027-01-21")
    backup = world.database.dump()
    for edit in edits:
        await service.patch(path, edit)
    await world.advance("2027-02-11")
    await restore(world, backup, on="2027-02-11")
    service = world.service()
    for edit in edits:
        await service.patch(path, edit)
    await lift(world)
    (owed,) = await service.payments(state="parked")
    assert len(await service.told("on_hold")) == 1
    await world.operator.post(f"/parked/{owed['id']}/release")
    await world.advance("2027-02-25")
    assert (len(world.charged()), await world.findings()) == (3, [])
