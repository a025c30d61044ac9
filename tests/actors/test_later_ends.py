"""An end that is mistyped and then put back loses no payment, and pays none twice."""

import pytest

from tests.actors.test_restore_guard import lift, restore
from tests.actors.test_totals import WEEKLY, loan

MONDAYS = WEEKLY | {"weekdays": ["mon"]}
MOVED = {"value_date": "2027-01-28"}


async def ended_before_its_second_payment(world, amendment, total=None, rule=WEEKLY, **fields):
    """A weekly 300 whose payment for 12 January is amended, and then cut off on the 6th."""
    path, coming = await loan(service := world.service(), total, **fields)
    await world.advance("2027-01-06")
    await service.patch(second := f"/v1/payments/{coming[1]['id']}", amendment)
    await service.patch(path, {"repeat": rule | {"count": 1}, "cut_moved": True})
    return path, second


async def put_back(world, path, rule=WEEKLY, count=3, **edit):
    await world.service().patch(path, {"repeat": rule | {"count": count}, **edit})


@pytest.mark.parametrize("total", [None, 3000])
@pytest.mark.parametrize(
    ("mistyped", "corrected", "days"),
    [
        (WEEKLY, WEEKLY, (12, 19)),
        (MONDAYS, MONDAYS, (11, 18)),
        (WEEKLY, MONDAYS, (11, 18)),
        (MONDAYS, WEEKLY, (12, 19)),
    ],
)
async def test_a_lowered_payment_comes_back_lowered(world, mistyped, corrected, days, total):
    path, _ = await ended_before_its_second_payment(world, {"amount_cents": 100}, total, mistyped)
    await put_back(world, path, corrected)
    await world.advance("2027-02-10")
    assert world.provider.paid_dates() == [f"2027-01-{day:02}" for day in (5, *days)]
    assert (world.charged(), await world.findings()) == ([300, 100, 300], [])


@pytest.mark.parametrize(("total", "last"), [(None, 300), (900, 300), (700, 100)])
@pytest.mark.parametrize("put_back_on", ["2027-01-07", "2027-01-15"])
async def test_a_moved_payment_comes_back_on_its_own_date(world, total, last, put_back_on):
    path, second = await ended_before_its_second_payment(world, MOVED, total)
    assert (await world.service().states())["2027-01-12"] == ("cancelled", "schedule_ended")
    await world.advance(put_back_on)
    await put_back(world, path)
    await world.advance("2027-02-20")
    assert (await world.service().get(second))["settlement_date"] == "2027-01-28"
    assert (world.charged(), await world.findings()) == ([300, last, 300], [])


async def test_a_moved_entry_comes_back_on_its_own_date(world):
    account = await (service := world.service()).add_account()
    path, second = await ended_before_its_second_payment(world, MOVED, using=account)
    await put_back(world, path, count=2)
    await world.advance("2027-02-20")
    paid = await service.get(second)
    assert (paid["state"], paid["value_date"]) == ("settled", "2027-01-28")
    assert (len(world.provider.transfers()), await world.findings()) == (2, [])


async def test_a_payment_comes_back_with_its_own_terms_and_its_schedules_new_ones(world):
    service = world.service()
    amendment = MOVED | {"metadata": {"invoice": "7"}}
    path, second = await ended_before_its_second_payment(world, amendment)
    card = await service.add_card()
    await service.patch(path, {"amount_cents": 200, "payment_method_id": card})
    await put_back(world, path, count=2)
    back = await service.get(second)
    assert (back["payment_method_id"], back["metadata"]) == (card, {"invoice": "7"})
    await world.advance("2027-02-20")
    assert (world.charged(), await world.findings()) == ([300, 200], [])


@pytest.mark.parametrize("amendment", [MOVED, {"amount_cents": 100}])
async def test_a_new_end_that_is_still_too_soon_brings_nothing_back(world, amendment):
    path, _ = await ended_before_its_second_payment(world, amendment)
    edited = await world.service().patch(path, {"repeat": WEEKLY | {"until": "2027-01-11"}})
    assert (edited["status"], edited["next_payments"]) == ("finished", [])
    await world.advance("2027-02-20")
    assert (world.charged(), await world.findings()) == ([300], [])


@pytest.mark.parametrize("amendment", [MOVED, {"amount_cents": 100}])
async def test_a_payment_whose_day_passed_after_the_end_is_not_made_up(world, amendment):
    path, _ = await ended_before_its_second_payment(world, amendment)
    await world.advance("2027-01-30")
    await put_back(world, path, count=5)
    await world.advance("2027-02-20")
    assert world.provider.paid_dates() == ["2027-01-05", "2027-02-02"]


@pytest.mark.parametrize("how", ["cancel", "skip"])
async def test_a_payment_that_a_person_has_stopped_meanwhile_stays_stopped(world, how):
    service, (path, second) = world.service(), await ended_before_its_second_payment(world, MOVED)
    if how == "cancel":
        await service.delete(second)
    else:
        await service.post(f"{path}/skip", {"due_date": "2027-01-12"})
    await put_back(world, path)
    await world.advance("2027-02-20")
    assert world.provider.paid_dates() == ["2027-01-05", "2027-01-19"]
    assert await world.findings() == []


async def test_a_parked_payment_outlasts_a_mistyped_end_and_cannot_go_during_it(world):
    path, coming = await loan(service := world.service(), None)
    await world.advance("2027-01-06")
    await world.jump("2027-01-16")
    await world.settle()
    release = f"/parked/{coming[1]['id']}/release"
    await service.patch(path, {"repeat": WEEKLY | {"count": 1}})
    assert "later end" in str(await world.operator.post(release, status=409))
    await put_back(world, path, count=2)
    await world.operator.post(release)
    await world.advance("2027-02-20")
    assert (world.charged(), await world.findings()) == ([300, 300], [])


@pytest.mark.parametrize("rule", [WEEKLY, MONDAYS])
async def test_an_end_that_is_put_back_again_after_a_restore_pays_nothing_twice(world, rule):
    path, _ = await ended_before_its_second_payment(world, {"amount_cents": 100})
    backup = world.database.dump()
    await put_back(world, path, rule)
    await world.advance(paid_on := f"2027-01-{12 if rule is WEEKLY else 11}T18:00:00Z")
    await restore(world, backup, on=paid_on[:10])
    await put_back(world, path, rule)
    await lift(world)
    await world.advance("2027-02-20")
    assert (world.charged(), await world.findings()) == ([300, 100, 300], [])
