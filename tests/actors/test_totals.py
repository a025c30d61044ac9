"""A schedule that stops at a total."""

import pytest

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


async def with_its_last_payment_moved(world):
    """A loan of 600 on 21 January. Its last payment, due on the 12th, is now for the 29th."""
    path, coming = await loan(service := world.service(), 600)
    await world.advance("2027-01-06")
    await service.patch(last := f"/v1/payments/{coming[1]['id']}", {"value_date": "2027-01-29"})
    await world.advance("2027-01-21")
    return path, last


@pytest.mark.parametrize(
    ("target", "change", "paid"),
    [
        ("schedule", {"total_cents": 900}, {"01-12": 300, "01-26": 300}),
        ("schedule", {"amount_cents": 200}, {"01-12": 200, "01-26": 100}),
        ("payment", {"amount_cents": 200}, {"01-12": 200, "01-26": 100}),
        ("skip", {"due_date": "2027-01-12"}, {"01-26": 300}),
    ],
)
async def test_a_date_that_passed_while_the_total_was_used_up_is_never_debited(
    world, target, change, paid
):
    service, (path, last) = world.service(), await with_its_last_payment_moved(world)
    if target == "skip":
        await service.post(f"{path}/skip", change)
    else:
        await service.patch(path if target == "schedule" else last, change)
    await world.advance("2027-02-20")
    charged = [(c["metadata"]["duly_due_date"][5:], c["amount"]) for c in world.provider.charges()]
    assert (sorted(charged), await world.findings()) == ([("01-05", 300), *paid.items()], [])


@pytest.mark.parametrize("total", [300, 600])
@pytest.mark.parametrize("change", ["raise", "lower", "amend", "skip", "cancel"])
async def test_a_date_that_passed_while_the_last_payment_was_overdue_is_never_debited(
    empty_world, total, change
):
    world = empty_world
    await world.start(shard=0, shards=64)  # not this user's, so nothing is released
    path, coming = await loan(service := world.service(), total)
    last = f"/v1/payments/{coming[-1]['id']}"
    await world.jump("2027-01-21T17:00:00Z")
    await {
        "raise": lambda: service.patch(path, {"total_cents": total + 300}),
        "lower": lambda: service.patch(path, {"amount_cents": 200}),
        "amend": lambda: service.patch(last, {"amount_cents": 200}),
        "skip": lambda: service.post(f"{path}/skip", {"due_date": coming[-1]["due_date"]}),
        "cancel": lambda: service.delete(last),
    }[change]()
    await world.start()
    await world.advance("2027-02-10")
    due = [each["due_date"] for each in coming]
    assert sorted(await service.states()) == [*due, "2027-01-26"]
    assert await world.findings() == []


@pytest.mark.parametrize(
    ("paused_on", "skipped", "owed"),
    [("01-08", ["01-12"], ["01-05", "01-19", "02-02"]), ("01-13", [], ["01-05", "01-12", "02-02"])],
)
async def test_a_pause_decides_which_overdue_payment_is_a_totals_last(
    empty_world, paused_on, skipped, owed
):
    world = empty_world
    await world.start(shard=0, shards=64)  # not this user's, so nothing is released
    path, _ = await loan(service := world.service(), 600)
    await world.jump(f"2027-{paused_on}T17:00:00Z")
    await service.post(f"{path}/pause", {"until": "2027-01-15"})
    await world.jump("2027-01-28T17:00:00Z")
    await service.patch(path, {"total_cents": 900})
    await world.start()
    await world.advance("2027-02-10")
    states = {day[5:]: state for day, (state, _) in (await service.states()).items()}
    assert sorted(day for day in states if states[day] == "cancelled") == skipped
    assert (sorted(states.keys() - skipped), await world.findings()) == (owed, [])


async def test_a_moved_last_payment_that_a_pause_skips_is_made_up_on_a_date_to_come(world):
    path, _ = await with_its_last_payment_moved(world)
    await world.service().post(f"{path}/pause", {"until": "2027-01-30"})
    await world.advance("2027-02-20")
    assert world.provider.paid_dates() == ["2027-01-05", "2027-02-02"]
    assert (await world.service().told("on_hold"), await world.findings()) == ([], [])


async def test_a_lower_amount_does_not_leave_a_finished_schedule_short(world):
    path, coming = await loan(service := world.service(), 600)
    await service.patch(f"/v1/payments/{coming[0]['id']}", {"value_date": "2027-01-20"})
    await world.advance("2027-01-13")
    await service.patch(path, {"amount_cents": 100})
    await world.advance("2027-02-20")
    assert (world.charged(), await world.findings()) == ([300, 100, 100, 100], [])


async def test_a_schedule_that_a_miscount_finished_goes_on_when_its_total_is_sent_again(world):
    path, _ = await loan(service := world.service(), 900)
    await world.sql("update schedules set planned_cents = planned_cents + 300")
    await world.advance("2027-01-22")
    assert await world.findings() == ["total_miscounted"]
    await service.patch(path, {"total_cents": 900})
    await world.advance("2027-02-20")
    assert (world.charged(), await world.findings()) == ([300, 300, 300], [])


async def test_a_date_that_an_edit_puts_before_a_moved_last_payment_is_paid(world):
    service, monthly = world.service(), {"every": "month", "days": [15, 25], "count": 1}
    made = await service.schedule("2027-01-01", monthly)
    first = f"/v1/payments/{made['next_payments'][0]['id']}"
    await service.patch(first, {"value_date": "2027-01-16"})
    change = {"repeat": monthly | {"days": [5, 10], "count": 2}, "payer_agreed": True}
    await service.patch(f"/v1/schedules/{made['id']}", change)
    await world.advance("2027-02-20")
    assert world.provider.paid_dates() == ["2027-01-10", "2027-01-15"]


@pytest.mark.parametrize(("total", "paid"), [(300, ["01-15"]), (600, ["01-15", "02-05"])])
async def test_a_date_that_an_edit_puts_before_a_totals_moved_last_payment_is_not_owed(
    world, total, paid
):
    service, monthly = world.service(), {"every": "month", "days": [15, 25]}
    made = await service.schedule("2027-01-01", monthly, amount_cents=300, total_cents=300)
    path, first = f"/v1/schedules/{made['id']}", made["next_payments"][0]["id"]
    await service.patch(f"/v1/payments/{first}", {"value_date": "2027-01-16"})
    await service.patch(path, {"repeat": monthly | {"days": [5, 10]}, "payer_agreed": True})
    await service.patch(path, {"total_cents": total})
    await world.advance("2027-02-20")
    assert ([day[5:] for day in world.provider.paid_dates()], await world.findings()) == (paid, [])


async def test_a_higher_count_does_not_debit_a_date_that_has_passed(world):
    made = await (service := world.service()).schedule("2027-01-05", WEEKLY | {"count": 2})
    await world.advance("2027-01-06")
    last = f"/v1/payments/{made['next_payments'][1]['id']}"
    await service.patch(last, {"value_date": "2027-01-29"})
    await world.advance("2027-01-21")
    await service.patch(f"/v1/schedules/{made['id']}", {"repeat": WEEKLY | {"count": 3}})
    await world.advance("2027-02-20")
    assert world.provider.paid_dates() == ["2027-01-05", "2027-01-12"]
    assert await world.findings() == []


async def test_a_new_rule_keeps_the_end_that_was_asked_for_and_not_the_totals(world):
    repeat = WEEKLY | {"count": 4, "until": "2027-12-31"}
    terms = {"amount_cents": 300, "total_cents": 300}
    made = await (service := world.service()).schedule("2027-01-05", repeat, **terms)
    await world.advance("2027-01-06")
    change = {"repeat": {"rrule": "FREQ=WEEKLY"}, "total_cents": 3000}
    await service.patch(f"/v1/schedules/{made['id']}", change)
    await world.advance("2027-02-20")
    assert world.charged() == [300] * 4
