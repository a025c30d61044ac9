"""An edit that is mistyped and then put right collects no money sooner, and none twice."""

import pytest

from tests.actors.test_total_mistakes import (
    finished_with_its_first_payment_moved,
    parked_and_dismissed,
)
from tests.actors.test_totals import WEEKLY, loan
from tests.rig.clients import NO_FUNDS, fields_of


async def with_both_payments_moved(world):
    """A loan of 600, due on 5 and 12 January, and now to be paid on 10 and 17 February."""
    path, coming = await loan(service := world.service(), 600)
    payments = [f"/v1/payments/{each['id']}" for each in coming]
    for payment, day in zip(payments, ("2027-02-10", "2027-02-17"), strict=True):
        await service.patch(payment, {"value_date": day})
    await world.advance("2027-01-13")
    return path, payments


async def check_it_pays_on_the_moved_dates_only(world):
    await world.advance("2027-02-09")
    assert world.charged() == []
    await world.advance("2027-02-16")
    assert world.charged() == [300]
    await world.advance("2027-03-01")
    assert (world.charged(), await world.findings()) == ([300, 300], [])


@pytest.mark.parametrize(
    ("mistyped", "corrected"),
    [
        ({"total_cents": 60}, {"total_cents": 600}),
        ({"total_cents": 400}, {"total_cents": 600}),
        ({"amount_cents": 3000, "payer_agreed": True}, {"amount_cents": 300}),
        ({"amount_cents": 400, "payer_agreed": True}, {"amount_cents": 300}),
        ({"repeat": WEEKLY | {"count": 1}}, {"repeat": WEEKLY | {"count": 10}}),
        ({"total_cents": None, "repeat": WEEKLY | {"count": 1}}, {"total_cents": 600}),
    ],
)
async def test_an_edit_that_would_cut_a_moved_payment_is_refused(world, mistyped, corrected):
    service, (path, _) = world.service(), await with_both_payments_moved(world)
    assert fields_of(await service.patch(path, mistyped, 409)) == ["cut_moved"]
    await service.patch(path, corrected)
    await check_it_pays_on_the_moved_dates_only(world)


@pytest.mark.parametrize(("mistyped", "status"), [(600, 422), (500, 422), (200, 200)])
async def test_an_amendment_that_is_put_right_leaves_a_moved_last_payment_whole(
    world, mistyped, status
):
    service, (_, (first, _)) = world.service(), await with_both_payments_moved(world)
    await service.patch(first, {"amount_cents": mistyped, "payer_agreed": True}, status)
    await service.patch(first, {"amount_cents": 300, "payer_agreed": True})
    await check_it_pays_on_the_moved_dates_only(world)


async def test_a_smaller_last_payment_that_was_moved_does_not_grow_by_a_mistake(world):
    _, coming = await loan(service := world.service(), 500)
    first, last = (f"/v1/payments/{each['id']}" for each in coming)
    await service.patch(first, {"value_date": "2027-02-10"})
    await service.patch(last, {"value_date": "2027-01-20"})
    await service.patch(first, {"amount_cents": 200})
    await service.patch(first, {"amount_cents": 300, "payer_agreed": True})
    await world.advance("2027-03-01")
    assert (world.charged(), await world.findings()) == ([200, 300], [])


async def test_a_refusal_names_every_moved_payment_that_the_edit_would_cut(world):
    path, _ = await with_both_payments_moved(world)
    refusal = str(await world.service().patch(path, {"total_cents": 100}, 409))
    assert ("2027-02-10" in refusal, "2027-02-17" in refusal) == (True, True)


async def test_a_one_off_that_was_moved_can_become_a_series_with_a_total(world):
    made = await (service := world.service()).schedule("2027-01-05", amount_cents=300)
    only = f"/v1/payments/{made['next_payments'][0]['id']}"
    await service.patch(only, {"value_date": "2027-01-08"})
    series = {"start": "2027-01-12", "repeat": WEEKLY, "total_cents": 600}
    await service.patch(f"/v1/schedules/{made['id']}", series)
    await world.advance("2027-02-01")
    assert world.provider.paid_dates() == ["2027-01-12", "2027-01-19"]


@pytest.mark.parametrize("total", [None, 400])
async def test_a_dismissed_payment_is_not_retried_for_an_amount_since_lowered(world, total):
    path, coming = await loan(service := world.service(), total)
    await parked_and_dismissed(world, path, coming[0], "2027-01-05")
    await service.patch(path, {"amount_cents": 100})
    await service.post(f"/v1/payments/{coming[0]['id']}/retry")
    await world.advance("2027-01-20")
    assert (world.charged(), await world.findings()) == ([100] * 3, [])


@pytest.mark.parametrize(
    ("total", "effect", "charged"), [(300, "cancel", [300]), (400, "100 cents", [300, 100])]
)
async def test_a_moved_payment_is_cut_once_that_is_confirmed(world, total, effect, charged):
    service, (path, _) = world.service(), await finished_with_its_first_payment_moved(world)
    refusal = str(await service.patch(path, {"total_cents": total}, 409))
    assert (effect in refusal, "2027-01-20" in refusal) == (True, True)
    await service.patch(path, {"total_cents": total, "cut_moved": True})
    await world.advance("2027-03-01")
    assert (world.charged(), await world.findings()) == (charged, [])


@pytest.mark.parametrize("has_total_at_first", [False, True])
async def test_a_total_that_comes_later_counts_what_was_dismissed_in_full(
    world, has_total_at_first
):
    path, coming = await loan(service := world.service(), 900)
    if not has_total_at_first:
        await service.patch(path, {"total_cents": None})
    await parked_and_dismissed(world, path, coming[0], "2027-01-05")
    for edit in ({"total_cents": None}, {"amount_cents": 200}, {"total_cents": 900}):
        await service.patch(path, edit)
    await world.advance("2027-03-01")
    assert (world.charged(), await world.findings()) == ([200, 200, 200], [])


async def test_a_total_that_comes_later_counts_a_retry_that_was_cancelled(world):
    service = world.service()
    path, coming = await loan(service, 700, using=await service.add_card(NO_FUNDS))
    await service.patch(path, {"total_cents": None})
    await world.advance("2027-01-05T18:00:00Z")
    await service.delete(f"/v1/payments/{coming[0]['id']}")
    await service.patch(path, {"payment_method_id": await service.add_card(), "total_cents": 700})
    await world.advance("2027-03-01")
    assert (world.charged(), await world.findings()) == ([300, 100], [])


@pytest.mark.parametrize("count", [2, 3])
async def test_a_moved_last_payment_is_whole_again_once_the_total_is_removed(world, count):
    path, coming = await loan(service := world.service(), 400)
    await service.patch(path, {"repeat": WEEKLY | {"count": count}})
    await world.advance("2027-01-06")
    await service.patch(f"/v1/payments/{coming[1]['id']}", {"value_date": "2027-02-17"})
    await service.patch(path, {"total_cents": None})
    await world.advance("2027-02-20")
    assert (world.charged(), await world.findings()) == ([300] * count, [])
