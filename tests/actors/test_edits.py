"""An edit never pays a period twice, and never loses one."""

import pytest

from tests.rig.clients import fields_of, next_dates


def on_day(day, **more):
    return {"repeat": {"every": "month", "days": [day]} | more}


async def test_a_later_day_does_not_pay_a_paid_month_again(world):
    user = world.user()
    schedule = await user.monthly("2027-01-05")
    await world.advance("2027-01-10")
    assert next_dates(await user.patch(schedule, on_day(20)))[0] == "2027-02-20"
    await world.advance("2027-02-28")
    assert world.provider.paid_dates() == ["2027-01-05", "2027-02-20"]


@pytest.mark.parametrize("edit", [on_day(5), {"start": "2027-01-05"}], ids=["days", "start"])
async def test_an_earlier_day_that_has_passed_does_not_lose_this_month(world, edit):
    user = world.user()
    schedule = await user.monthly("2027-01-20")
    await world.advance("2027-01-10")
    assert next_dates(await user.patch(schedule, edit))[:2] == ["2027-01-20", "2027-02-05"]
    await world.advance("2027-02-28")
    assert world.provider.paid_dates() == ["2027-01-20", "2027-02-05"]


async def test_a_day_changed_and_changed_back_pays_once(world):
    user = world.user()
    schedule = await user.monthly("2027-01-20")
    assert next_dates(await user.patch(schedule, on_day(25)))[0] == "2027-01-25"
    assert next_dates(await user.patch(schedule, on_day(20)))[0] == "2027-01-20"
    await world.advance("2027-01-31")
    assert world.provider.paid_dates() == ["2027-01-20"]
    assert await world.findings() == []


async def test_a_payment_moved_earlier_is_not_paid_again_on_its_due_date(world):
    user = world.user()
    schedule = await user.monthly("2027-04-15")
    (april,) = await user.payments()
    await user.patch(f"/v1/payments/{april['id']}", {"value_date": "2027-04-09"})
    await world.advance("2027-04-09")
    assert world.provider.paid_dates() == ["2027-04-15"]
    await world.advance("2027-04-30")
    assert world.provider.paid_dates() == ["2027-04-15"]
    assert next_dates(await user.get(schedule))[0] == "2027-05-15"


async def test_a_month_paid_in_advance_is_not_paid_again_on_a_new_day(world):
    user = world.user()
    schedule = await user.monthly("2027-01-15")
    await world.advance("2027-01-20")
    (february,) = await user.payments(state="warehoused")
    await user.patch(f"/v1/payments/{february['id']}", {"value_date": "2027-01-25"})
    await world.advance("2027-01-26")
    assert next_dates(await user.patch(schedule, on_day(20)))[0] == "2027-03-20"


async def test_a_payment_moved_past_its_successor_does_not_hold_it_up(world):
    user = world.user()
    await user.monthly("2027-01-15")
    (january,) = await user.payments()
    await user.patch(f"/v1/payments/{january['id']}", {"value_date": "2027-02-20"})
    await world.advance("2027-02-16")
    assert world.provider.paid_dates() == ["2027-02-15"]
    await world.advance("2027-02-21")
    assert world.provider.paid_dates() == ["2027-01-15", "2027-02-15"]


@pytest.mark.parametrize("edited_on", ["2027-08-01", "2027-10-25"])
async def test_a_later_end_gives_seven_payments(world, edited_on):
    user = world.user()
    schedule = await user.monthly("2027-06-20", until="2027-10-20")
    await world.advance(edited_on)
    await user.patch(schedule, {"repeat": {"every": "month", "until": "2027-12-20"}})
    await world.advance("2028-03-01")
    assert world.provider.paid_dates() == [f"2027-{month:02}-20" for month in range(6, 13)]
    assert (await user.get(schedule))["status"] == "finished"


async def test_a_count_is_kept_through_a_change_of_day(world):
    user = world.user()
    schedule = await user.monthly("2027-01-20", count=3)
    await world.advance("2027-01-10")
    await user.patch(schedule, on_day(5, count=3))
    await world.advance("2027-08-01")
    assert world.provider.paid_dates() == ["2027-01-20", "2027-02-05", "2027-03-05"]


async def test_a_new_frequency_starts_after_the_current_period(world):
    user = world.user()
    schedule = await user.monthly("2027-01-20")
    await world.advance("2027-02-10")
    edited = await user.patch(schedule, {"repeat": {"every": "week", "weekdays": ["fri"]}})
    assert next_dates(edited) == ["2027-02-20", "2027-03-05", "2027-03-12"]


async def test_a_pause_records_its_dates_as_skipped_and_resuming_pays_nothing(world):
    user = world.user()
    schedule = await user.monthly("2027-06-10")
    await world.advance("2027-07-01")
    assert (await user.post(f"{schedule}/pause"))["next_payments"] == []
    await world.advance("2027-09-01")
    assert next_dates(await user.post(f"{schedule}/resume"))[0] == "2027-09-10"
    await world.settle()
    assert await user.states() == {
        "2027-06-10": ("settled", None),
        "2027-07-10": ("cancelled", "skipped"),
        "2027-08-10": ("cancelled", "skipped"),
        "2027-09-10": ("warehoused", None),
    }


async def test_resuming_before_the_daemon_has_caught_up_pays_nothing_from_the_pause(empty_world):
    world = empty_world
    await world.start(shard=0, shards=64)  # not this user's, so nothing is ever claimed
    user = world.user()
    schedule = await user.schedule("2027-01-02", {"every": "day"})
    await user.post(f"/v1/schedules/{schedule['id']}/pause")
    await world.jump("2027-01-03")
    assert list(await user.states()) == ["2027-01-02"]
    await user.post(f"/v1/schedules/{schedule['id']}/resume")
    await world.start()
    await world.advance("2027-01-04")
    assert world.provider.paid_dates() == ["2027-01-04"]


async def test_a_pause_with_an_end_pays_again_from_that_day(world):
    user = world.user()
    schedule = await user.monthly("2027-01-10")
    paused = await user.post(f"{schedule}/pause", {"until": "2027-03-10"})
    assert (paused["status"], next_dates(paused)[0]) == ("paused", "2027-03-10")
    await world.advance("2027-04-11")
    assert world.provider.paid_dates() == ["2027-03-10", "2027-04-10"]
    assert (await user.get(schedule))["status"] == "active"


async def test_a_skipped_month_stays_skipped_when_the_day_changes(world):
    user = world.user()
    schedule = await user.monthly("2027-01-20")
    await user.post(f"{schedule}/skip", {"due_date": "2027-03-20"})
    await user.patch(schedule, on_day(25))
    await world.advance("2027-04-30")
    assert world.provider.paid_dates() == ["2027-01-25", "2027-02-25", "2027-04-25"]


async def test_only_a_date_that_is_owed_can_be_skipped(world):
    user = world.user()
    schedule = await user.monthly("2027-01-20")
    await world.advance("2027-01-21")
    await user.post(f"{schedule}/skip", {"due_date": "2027-01-20"}, status=409)
    await user.post(f"{schedule}/skip", {"due_date": "2027-02-21"}, status=422)
    for _ in range(2):
        skipped = await user.post(f"{schedule}/skip", {"due_date": "2027-02-20"})
        assert next_dates(skipped)[0] == "2027-03-20"


async def test_a_new_amount_and_time_reach_the_waiting_payment_but_not_the_paid_one(world):
    user = world.user()
    schedule = await user.monthly("2027-01-05")
    await world.advance("2027-01-06")
    await user.patch(schedule, {"amount_cents": 5000, "time": "18:00"})
    assert [(p["amount_cents"], p["release_at"]) for p in await user.payments()] == [
        (4500, "2027-01-05T11:00:00Z"),
        (5000, "2027-02-05T23:00:00Z"),
    ]


async def test_an_amended_amount_is_for_one_payment_and_outlasts_a_change_of_day(world):
    user = world.user()
    schedule = await user.monthly("2027-01-20")
    (january,) = await user.payments()
    await user.patch(f"/v1/payments/{january['id']}", {"amount_cents": 1000})
    await user.patch(schedule, on_day(25) | {"amount_cents": 5000})
    await world.advance("2027-02-28")
    assert [charge["amount"] for charge in world.provider.charges()] == [1000, 5000]


async def test_a_one_off_can_be_moved_until_it_is_released(world):
    user = world.user()
    schedule = f"/v1/schedules/{(await user.schedule('2027-01-05'))['id']}"
    (payment,) = await user.payments()
    await user.patch(f"/v1/payments/{payment['id']}", {"value_date": "2027-01-07"})
    await user.patch(schedule, {"start": "2026-12-31"}, status=422)
    await user.patch(schedule, {"start": "2027-01-09"})
    await world.advance("2027-01-10")
    await user.patch(schedule, {"start": "2027-01-20"}, status=409)
    await world.advance("2027-01-31")
    assert world.provider.paid_dates() == ["2027-01-09"]


async def test_closing_cancels_what_waits_and_frees_the_name(world):
    user = world.user()
    schedule = await user.schedule("2027-01-05", {"every": "day"}, name="Gym")
    assert fields_of(await user.schedule("2027-01-05", name="Gym", status=409)) == ["name"]
    path = f"/v1/schedules/{schedule['id']}"
    assert (await user.delete(path))["status"] == "closed"
    await user.patch(path, {"amount_cents": 100}, status=409)
    await user.post(f"{path}/resume", status=409)
    await world.advance("2027-01-10")
    assert await user.states() == {"2027-01-05": ("cancelled", "schedule_closed")}
    await user.schedule("2027-02-05", name="Gym")


async def test_a_card_in_use_is_deleted_only_with_a_replacement(world):
    user = world.user()
    await user.schedule("2027-01-05", {"every": "month"}, name="Rent")
    await user.pay(value_date="2027-01-06")
    old = f"/v1/payment-methods/{user.card_id}"
    assert '"Rent"' in (await user.delete(old, status=409))["detail"]
    new = await user.add_card("5555555555554444")
    await user.delete(old, replacement_id=new)
    await world.advance("2027-02-06")
    paid = await user.payments(state="settled")
    assert [payment["payment_method_id"] for payment in paid] == [new] * 3
    assert [method["id"] for method in await user.all("/v1/payment-methods")] == [new]


async def test_a_pause_outlasts_a_series_that_runs_out_and_is_extended(world):
    user = world.user()
    schedule = await user.monthly("2027-01-10", until="2027-01-31")
    await user.post(f"{schedule}/pause")
    await world.advance("2027-01-12")
    await user.patch(schedule, {"repeat": {"every": "month", "until": None}})
    await world.advance("2027-02-28")
    assert world.provider.paid_dates() == []
    assert len(await user.all("/v1/schedules", status="paused")) == 1


@pytest.mark.parametrize(
    ("repeat", "edit", "paid"),
    [
        (None, {"every": "month"}, ["2027-01-27", "2027-02-10"]),
        (None, {"every": "month", "days": [25]}, ["2027-01-27", "2027-02-25"]),
        ({"every": "month", "count": 1}, on_day(15, count=1)["repeat"], ["2027-01-27"]),
        ({"every": "month"}, {"every": "month", "until": "2027-01-09"}, []),
    ],
    ids=["one-off to series", "and to another day", "a last payment", "an earlier end"],
)
async def test_a_postponed_payment_keeps_its_date_through_edits_while_it_is_owed(
    world, repeat, edit, paid
):
    user = world.user()
    schedule = await user.schedule("2027-01-10", repeat)
    await user.patch(
        f"/v1/payments/{schedule['next_payments'][0]['id']}", {"value_date": "2027-01-27"}
    )
    await world.advance("2027-01-12")
    await user.patch(f"/v1/schedules/{schedule['id']}", {"repeat": edit})
    await world.advance("2027-02-28")
    assert [p["settlement_date"] for p in await user.payments(state="settled")] == paid
    assert await world.findings() == []


async def test_a_series_that_has_not_begun_can_be_given_a_start_in_the_past(world):
    user = world.user()
    schedule = await user.monthly("2027-03-05")
    await world.advance("2027-01-12")
    edited = await user.patch(schedule, {"start": "2027-01-08"})
    assert next_dates(edited) == ["2027-02-08", "2027-03-08", "2027-04-08"]


async def test_a_new_day_given_as_a_paused_date_comes_due_pays_the_next_period_once(empty_world):
    world = empty_world
    await world.start(shard=0, shards=64)  # not this user's, so the edit meets the date first
    user = world.user()
    schedule = await user.monthly("2027-01-10")
    await user.post(f"{schedule}/pause")
    await world.jump("2027-01-10T17:00:00Z")
    await user.patch(schedule, on_day(25))
    await user.post(f"{schedule}/resume")
    await world.start()
    await world.advance("2027-02-28")
    assert world.provider.paid_dates() == ["2027-02-25"]


async def test_a_debit_brought_forward_as_a_paused_date_comes_due_is_told(empty_world):
    world = empty_world
    await world.start(shard=0, shards=64)
    service = world.service()
    schedule = await service.monthly("2027-01-28")
    await service.post(f"{schedule}/pause", {"until": "2027-01-30"})
    await world.jump("2027-01-28T17:00:00Z")
    assert next_dates(await service.patch(schedule, on_day(1)))[0] == "2027-02-01"
    assert len(await service.told("date_changed")) == 1


@pytest.mark.parametrize(("skipped", "paid"), [([21], [22]), ([19], [22]), ([19, 21], [])])
async def test_a_week_keeps_as_many_skips_when_its_days_overlap_the_old_ones(world, skipped, paid):
    service, weekly = world.service(), {"every": "week"}
    made = await service.schedule("2027-01-05", weekly | {"weekdays": ["tue", "thu"], "count": 6})
    path = f"/v1/schedules/{made['id']}"
    await world.advance("2027-01-09")
    for day in skipped:
        await service.post(f"{path}/skip", {"due_date": f"2027-01-{day}"})
    await service.patch(path, {"repeat": weekly | {"weekdays": ["thu", "fri"]}})
    await world.advance("2027-02-01")
    assert world.provider.paid_dates() == [f"2027-01-{day:02}" for day in (5, 7, 14, 15, *paid)]


async def test_a_skipped_last_payment_stays_skipped_when_its_date_falls_past_the_count(world):
    service, monthly = world.service(), {"every": "month"}
    made = await service.schedule("2027-01-15", monthly | {"days": [15, 28], "count": 3})
    path = f"/v1/schedules/{made['id']}"
    await service.post(f"{path}/skip", {"due_date": "2027-02-15"})
    await world.advance("2027-01-29")
    await service.patch(path, {"repeat": monthly | {"days": [1, 15]}})
    await world.advance("2027-03-20")
    assert world.provider.paid_dates() == ["2027-01-15", "2027-01-28"]


@pytest.mark.parametrize(
    ("until", "rule", "status"),
    [
        ("2027-04-15", {"every": "month", "days": [20]}, 422),
        ("2027-04-15", {"rrule": "FREQ=MONTHLY;BYMONTHDAY=20"}, 422),
        ("2027-04-10", {"every": "month", "days": [5]}, 422),
        ("2027-04-15", {"every": "month", "days": [5]}, 200),
        ("2027-04-30", {"every": "month", "days": [20]}, 200),
        ("2027-04-15", {"every": "month", "days": [20], "until": "2027-04-15"}, 200),
        ("2027-04-15", {"every": "month", "days": [20], "until": None}, 200),
        ("2027-04-15", {"every": "week"}, 200),
        ("2099-12-31", {"every": "month", "days": [20]}, 200),
    ],
)
async def test_a_new_day_does_not_move_a_payment_across_an_unstated_end(world, until, rule, status):
    made = await world.service().schedule("2027-01-15", {"every": "month", "until": until})
    await world.service().patch(f"/v1/schedules/{made['id']}", {"repeat": rule}, status)
