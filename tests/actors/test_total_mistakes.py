"""A schedule that stops at a total, in the hands of people who slip and change their minds."""

import pytest

from tests.actors.test_totals import WEEKLY, loan
from tests.rig.clients import NO_FUNDS, fields_of


async def test_a_lowered_total_parks_the_retry_that_it_no_longer_covers(world):
    path, coming = await loan(service := world.service(), 600)
    await world.advance("2027-01-06")
    await service.patch(path, {"payment_method_id": await service.add_card(NO_FUNDS)})
    await world.advance("2027-01-12T18:00:00Z")
    await service.patch(path, {"total_cents": 300})
    await world.advance("2027-01-14")
    assert (await service.states())["2027-01-12"] == ("parked", "amount_lowered")
    assert len(await service.told("on_hold")) == 1

    last, good = coming[1]["id"], {"payment_method_id": await service.card()}
    assert "total" in str(await service.post(f"/v1/payments/{last}/retry", good, 409))
    assert "total" in str(await world.operator.post(f"/parked/{last}/release", status=409))
    await service.patch(path, {"total_cents": 600})
    await service.post(f"/v1/payments/{last}/retry", good)
    await world.advance("2027-02-10")
    assert (world.charged(), await world.findings()) == ([300, 300], [])


@pytest.mark.parametrize(("total", "paid"), [(200, []), (300, [300]), (650, [300, 300])])
async def test_a_new_card_collects_no_more_of_what_failed_than_a_lowered_total(world, total, paid):
    service = world.service()
    path, _ = await loan(service, 700, using=await service.add_card(NO_FUNDS), retry=True)
    await world.advance("2027-01-30")
    await service.patch(path, {"total_cents": total})
    await service.patch(path, {"payment_method_id": await service.add_card()})
    await world.advance("2027-02-20")
    assert (world.charged(), await world.findings()) == (paid, [])


async def test_a_later_payment_that_was_paid_leaves_no_room_for_an_earlier_retry(world):
    service = world.service()
    path, coming = await loan(service, 600, using=await service.add_card(NO_FUNDS), retry=False)
    await world.advance("2027-01-06")
    await service.patch(path, {"payment_method_id": await service.add_card()})
    await world.advance("2027-01-13")
    await service.patch(path, {"total_cents": 300})
    await service.post(f"/v1/payments/{coming[0]['id']}/retry", status=409)
    assert world.charged() == [300]


@pytest.mark.parametrize("is_closed_early", [False, True])
async def test_a_total_that_is_sent_again_later_is_not_collected_again(world, is_closed_early):
    service = world.service()
    body = {"name": "Loan", "start": "2027-01-05", "repeat": WEEKLY, "amount_cents": 300}
    body |= {"total_cents": 600, "payment_method_id": await service.add_card()}
    first = await service.post("/v1/schedules", body)
    if is_closed_early:
        await world.advance("2027-01-06")
        await service.delete(f"/v1/schedules/{first['id']}")
    await world.advance("2027-02-03")
    assert first["id"] in str(await service.post("/v1/schedules", body, 409))
    await service.post("/v1/schedules", body | {"start": "2027-02-09"}, 201)


@pytest.mark.parametrize("effective_from", [None, "2027-01-12"])
async def test_a_new_total_cannot_cut_short_the_notice_of_a_higher_amount(world, effective_from):
    service = world.service()
    path, _ = await loan(service, 400, using=await service.add_account())
    await world.advance("2027-01-03" if effective_from else "2027-01-06")
    rise = {"amount_cents": 9000, "effective_from": effective_from}
    await service.patch(path, {name: value for name, value in rise.items() if value})
    for total in (20_000, None):
        assert fields_of(await service.patch(path, {"total_cents": total}, 422)) == ["payer_agreed"]
    await service.patch(path, {"total_cents": 20_000, "payer_agreed": True})


@pytest.mark.parametrize("repeat", [WEEKLY, WEEKLY | {"count": 3}])
async def test_a_mistyped_total_that_is_put_right_loses_no_date(world, repeat):
    terms = {"amount_cents": 300, "total_cents": 700}
    made = await (service := world.service()).schedule("2027-01-05", repeat, **terms)
    path = f"/v1/schedules/{made['id']}"
    await world.advance("2027-01-06")
    mistyped = await service.patch(path, {"total_cents": 7})
    assert mistyped["warnings"] == ["Its payments, paid or not, come to $2.93 more than its total."]
    assert (await service.patch(path, {"total_cents": 700}))["warnings"] == []
    await world.advance("2027-02-10")
    assert world.provider.paid_dates() == ["2027-01-05", "2027-01-12", "2027-01-19"]
    assert (world.charged(), await world.findings()) == ([300, 300, 100], [])


@pytest.mark.parametrize("total", [300, 600])
async def test_an_amendment_cannot_leave_a_last_payment_that_no_card_could_take(world, total):
    _, coming = await loan(service := world.service(), total)
    first = f"/v1/payments/{coming[0]['id']}"
    await service.patch(first, {"value_date": "2027-01-07"})
    assert fields_of(await service.patch(first, {"amount_cents": 280}, 422)) == ["amount_cents"]
    await world.advance("2027-01-20")
    assert sum(world.charged()) == total


async def finished_with_its_first_payment_moved(world):
    path, coming = await loan(service := world.service(), 600)
    await service.patch(first := f"/v1/payments/{coming[0]['id']}", {"value_date": "2027-01-20"})
    await world.advance("2027-01-13")
    return path, first


@pytest.mark.parametrize(("lowered_to", "short"), [(None, "$3.00"), (100, "$2.00")])
async def test_a_schedule_that_finished_short_says_so_and_can_be_reopened(world, lowered_to, short):
    service, (path, first) = world.service(), await finished_with_its_first_payment_moved(world)
    await (service.patch(first, {"amount_cents": 100}) if lowered_to else service.delete(first))
    await world.advance("2027-02-03")
    (warning,) = (await service.get(path))["warnings"]
    assert warning.startswith(f"It has finished {short} short of its total.")
    assert "`reopen`" in warning
    for _ in range(2):
        assert (await service.patch(path, {"reopen": True}))["status"] == "active"
    await world.advance("2027-03-01")
    assert (sum(world.charged()), world.provider.paid_dates()[-1]) == (600, "2027-02-09")
    assert fields_of(await service.patch(path, {"reopen": True}, 409)) == ["reopen"]
    assert await world.findings() == []


async def test_reopening_after_its_card_was_replaced_asks_for_a_method(world):
    service, (path, first) = world.service(), await finished_with_its_first_payment_moved(world)
    old, new = (await service.delete(first))["payment_method_id"], await service.add_card()
    await service.delete(f"/v1/payment-methods/{old}?replacement_id={new}")
    assert fields_of(await service.patch(path, {"reopen": True}, 409)) == ["payment_method_id"]
    await service.patch(path, {"reopen": True, "payment_method_id": new})
    await world.advance("2027-02-10")
    assert (world.charged(), await world.findings()) == ([300, 300], [])


async def test_skipping_a_cancelled_payment_that_still_counts_is_refused(world):
    service = world.service()
    path, coming = await loan(service, 700, using=await service.add_card(NO_FUNDS))
    await world.advance("2027-01-05T18:00:00Z")
    await service.delete(f"/v1/payments/{coming[0]['id']}")
    assert "still counts" in str(
        await service.post(f"{path}/skip", {"due_date": "2027-01-05"}, 409)
    )


async def test_neither_resuming_nor_a_lower_total_nor_an_earlier_end_collects_what_was_waived(
    world,
):
    service, (path, first) = world.service(), await finished_with_its_first_payment_moved(world)
    await service.patch(first, {"amount_cents": 100})
    for action in ("pause", "resume", "resume"):
        await service.post(f"{path}/{action}")
    await service.patch(path, {"total_cents": 590})
    sooner = {"repeat": WEEKLY | {"until": "2027-02-28"}}
    assert fields_of(await service.patch(path, sooner, 409)) == ["reopen"]
    await world.advance("2027-03-01")
    assert (world.charged(), await world.findings()) == ([300, 100], [])


async def test_neither_a_payer_nor_a_schedule_whose_name_is_taken_reopens_a_total(world):
    service, (path, first) = world.service(), await finished_with_its_first_payment_moved(world)
    await service.delete(first)
    assert fields_of(await world.user().patch(path, {"reopen": True}, 403)) == ["reopen"]
    await service.schedule("2027-06-01", name=(await service.get(path))["name"])
    assert fields_of(await service.patch(path, {"reopen": True}, 409)) == ["name"]
    assert (await service.patch(path, {"reopen": True, "name": "The rest"}))["status"] == "active"


async def test_a_schedule_whose_last_date_has_passed_asks_for_a_later_end(world):
    service, (path, first) = world.service(), await finished_with_its_first_payment_moved(world)
    await service.patch(path, {"repeat": WEEKLY | {"until": "2027-01-31"}})
    await service.delete(first)
    await world.advance("2027-02-03")
    assert "a later end" in (await service.get(path))["warnings"][0]
    assert "a later end" in str(await service.patch(path, {"reopen": True}, 409))
    await service.patch(path, {"repeat": WEEKLY | {"until": "2027-03-31"}})
    await world.advance("2027-03-01")
    assert world.provider.paid_dates() == ["2027-01-12", "2027-02-09"]


async def test_a_date_that_a_pause_skips_after_the_last_payment_is_collected_on_reopening(world):
    service, (path, _) = world.service(), await finished_with_its_first_payment_moved(world)
    await service.post(f"{path}/pause", {"until": "2027-01-22"})
    await world.advance("2027-01-25")
    assert (await service.states())["2027-01-05"] == ("cancelled", "skipped")
    assert "$3.00 short" in (await service.get(path))["warnings"][0]
    await service.patch(path, {"reopen": True})
    await world.advance("2027-03-01")
    assert world.provider.paid_dates() == ["2027-01-12", "2027-01-26"]
    assert await world.findings() == []


async def test_a_retry_in_a_pause_is_told_to_resume_and_not_to_pay_apart(world):
    service = world.service()
    path, coming = await loan(service, 700, using=await service.add_card(NO_FUNDS))
    await world.advance("2027-01-05T18:00:00Z")
    await service.post(f"{path}/pause")
    assert "Resume" in str(await service.post(f"/v1/payments/{coming[0]['id']}/retry", status=409))


async def parked_and_dismissed(world, path, payment, on):
    """It is parked before any attempt, and its payer pays it in another way."""
    service, hold = world.service(), {"rail": "card", "reason": "The bank asked"}
    await world.operator.post("/rail-holds", hold)
    await world.advance(f"{on}T18:00:00Z")
    await service.post(f"{path}/pause")
    await world.operator.post("/rail-holds/lift", hold)
    await world.advance(f"{on}T19:00:00Z")
    await service.post(f"{path}/resume")
    dismissed = await service.post(f"/v1/payments/{payment['id']}/dismiss")
    assert dismissed["state"] == "parked"


@pytest.mark.parametrize(
    ("edits", "charged"),
    [
        ([{"total_cents": 90}, {"total_cents": 900}], [300, 300]),
        ([{"total_cents": 400}, {"total_cents": 900}], [300, 300]),
        ([{"amount_cents": 200}], [300, 200, 100]),
        ([{"amount_cents": 900}], [300, 300]),
    ],
)
async def test_no_edit_changes_what_a_dismissed_payment_counts(world, edits, charged):
    path, coming = await loan(service := world.service(), 900)
    await world.advance("2027-01-06")
    await parked_and_dismissed(world, path, coming[1], "2027-01-12")
    for edit in edits:
        await service.patch(path, edit | {"payer_agreed": True})
    await world.advance("2027-03-01")
    assert (world.charged(), await world.findings()) == (charged, [])


async def test_a_lower_total_cuts_a_payment_that_waits_and_not_one_that_is_dismissed(world):
    path, coming = await loan(service := world.service(), 600)
    await service.patch(f"/v1/payments/{coming[0]['id']}", {"value_date": "2027-01-20"})
    await parked_and_dismissed(world, path, coming[1], "2027-01-12")
    await service.patch(path, {"total_cents": 400, "cut_moved": True})
    await world.advance("2027-03-01")
    assert (world.charged(), await world.findings()) == ([100], [])


async def test_no_retry_is_accepted_that_the_next_edit_would_cut(world):
    path, coming = await loan(service := world.service(), 600)
    await parked_and_dismissed(world, path, coming[0], "2027-01-05")
    await parked_and_dismissed(world, path, coming[1], "2027-01-12")
    await service.patch(path, {"total_cents": 300})
    await service.post(retry := f"/v1/payments/{coming[0]['id']}/retry", status=409)
    await service.patch(path, {"total_cents": 600})
    await service.post(retry)
    await world.advance("2027-02-10")
    assert (world.charged(), await world.findings()) == ([300], [])


@pytest.mark.parametrize(
    ("edit", "status", "charged"),
    [({"total_cents": 100}, 409, []), ({"amount_cents": 900}, 200, [300, 100])],
)
async def test_a_dismissed_payment_that_is_retried_after_an_edit_keeps_to_the_total(
    world, edit, status, charged
):
    path, coming = await loan(service := world.service(), 400)
    await parked_and_dismissed(world, path, coming[0], "2027-01-05")
    await service.patch(path, edit | {"payer_agreed": True})
    await service.post(f"/v1/payments/{coming[0]['id']}/retry", status=status)
    await world.advance("2027-02-10")
    assert (world.charged(), await world.findings()) == (charged, [])


@pytest.mark.parametrize("is_parked", [False, True])
@pytest.mark.parametrize("is_dismissed_first", [False, True])
async def test_an_unpaid_payment_that_is_paid_another_way_and_cancelled_still_counts(
    world, is_parked, is_dismissed_first
):
    service = world.service()
    path, coming = await loan(service, 700, using=await service.add_card(NO_FUNDS), retry=True)
    first = f"/v1/payments/{coming[0]['id']}"
    await world.advance("2027-01-05T18:00:00Z")
    if is_parked:
        await service.post(f"{path}/pause")
        await world.advance("2027-01-09")
        await service.post(f"{path}/resume")
    if is_dismissed_first:
        await world.user().post(f"{first}/dismiss")
    if is_parked or not is_dismissed_first:
        await world.user().delete(first)
    await service.patch(path, {"payment_method_id": await service.add_card(), "total_cents": 700})
    await world.advance("2027-03-01")
    assert (world.charged(), await world.findings()) == ([300, 100], [])


async def test_a_remainder_that_no_date_would_collect_does_not_stop_a_reduction(world):
    service, (path, first) = world.service(), await finished_with_its_first_payment_moved(world)
    await service.patch(first, {"amount_cents": 280})
    assert fields_of(await service.patch(path, {"reopen": True}, 422)) == ["total_cents"]
    terms = {"name": "Two", "amount_cents": 300, "total_cents": 3000}
    made = await service.schedule("2027-02-02", WEEKLY | {"count": 2}, **terms)
    await service.patch(f"/v1/payments/{made['next_payments'][0]['id']}", {"amount_cents": 280})
    await world.advance("2027-03-01")
    assert world.charged() == [300, 280, 280, 300]


async def test_the_smaller_payment_still_comes_last_after_a_pause_by_ach(world):
    service = world.service()
    path, _ = await loan(service, 700, using=await service.add_account())
    await world.advance("2027-01-08")
    await service.post(f"{path}/pause", {"until": "2027-01-13"})
    await world.advance("2027-02-10")
    debits = [-transfer["amount"] for transfer in world.provider.transfers()]
    assert (debits, await world.findings()) == ([300, 300, 100], [])
