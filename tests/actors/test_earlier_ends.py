"""A schedule whose end is brought forward pays nothing due after it, and all that is due before."""

import pytest

from tests.actors.test_totals import WEEKLY, loan
from tests.rig.clients import NO_FUNDS

FRIDAYS = WEEKLY | {"weekdays": ["fri"]}
ONLY_THE_FIRST = [
    [WEEKLY | {"count": 1}],
    [WEEKLY | {"until": "2027-01-11"}],
    [FRIDAYS | {"count": 1}],
    [FRIDAYS, FRIDAYS | {"count": 1}],
]


async def with_its_second_payment_declined(world, total=None):
    """A weekly 300 that was paid on 5 January, and has just been declined on the 12th."""
    path, coming = await loan(service := world.service(), total)
    await world.advance("2027-01-06")
    await service.patch(path, {"payment_method_id": await service.add_card(NO_FUNDS)})
    await world.advance("2027-01-12T18:00:00Z")
    return path, coming[1]["id"]


@pytest.mark.parametrize("total", [None, 3000])
@pytest.mark.parametrize("repeats", ONLY_THE_FIRST)
async def test_a_waiting_retry_that_is_past_the_end_is_parked(world, repeats, total):
    service, (path, _) = world.service(), await with_its_second_payment_declined(world, total)
    for repeat in repeats:
        await service.patch(path, {"repeat": repeat})
    await service.patch(path, {"payment_method_id": await service.add_card()})
    await world.advance("2027-02-10")
    assert (await service.states())["2027-01-12"] == ("parked", "schedule_ended")
    assert len(await service.told("on_hold")) == 1
    assert (world.charged(), await world.findings()) == ([300], [])


async def test_a_payment_past_the_end_goes_only_once_the_end_is_put_back(world):
    service, (path, second) = world.service(), await with_its_second_payment_declined(world)
    await service.patch(path, {"repeat": WEEKLY | {"count": 1}})
    await world.advance("2027-01-14")
    good = {"payment_method_id": await service.add_card()}
    assert "later end" in str(await service.post(f"/v1/payments/{second}/retry", good, 409))
    assert "later end" in str(await world.operator.post(f"/parked/{second}/release", status=409))
    await service.patch(path, {"repeat": WEEKLY | {"count": 2}})
    await service.post(f"/v1/payments/{second}/retry", good)
    await world.advance("2027-02-10")
    assert (world.charged(), await world.findings()) == ([300, 300], [])


async def test_an_end_that_is_mistyped_and_put_right_loses_no_retry(world):
    service, (path, _) = world.service(), await with_its_second_payment_declined(world)
    await service.patch(path, {"repeat": WEEKLY | {"count": 1}})
    await service.patch(path, {"payment_method_id": await service.add_card()})
    await service.patch(path, {"repeat": WEEKLY | {"count": 2}})
    await world.advance("2027-02-10")
    assert (world.charged(), await world.findings()) == ([300, 300], [])


@pytest.mark.parametrize(
    ("edits", "charged"),
    [
        ([WEEKLY | {"count": 1}], 1),
        ([WEEKLY | {"count": 1}, FRIDAYS], 1),
        ([FRIDAYS, FRIDAYS | {"count": 1}], 1),
        ([FRIDAYS, FRIDAYS | {"until": "2027-01-11"}], 1),
        ([FRIDAYS | {"count": 3}], 2),
        ([FRIDAYS | {"count": 10, "until": "2027-01-21"}, {"rrule": "FREQ=WEEKLY;BYDAY=TH"}], 2),
        ([FRIDAYS | {"count": 10}, WEEKLY | {"count": 2}], 2),
        ([FRIDAYS | {"count": 2, "until": "2027-06-30"}, {"rrule": "FREQ=WEEKLY;BYDAY=TH"}], 2),
        ([FRIDAYS | {"count": 1, "until": "2027-06-30"}, {"rrule": "FREQ=WEEKLY;BYDAY=TH"}], 1),
        ([WEEKLY | {"count": 2}], 2),
        ([FRIDAYS | {"count": 2}], 2),
        ([FRIDAYS, FRIDAYS | {"count": 2}], 2),
    ],
)
async def test_a_new_method_pays_a_failure_only_if_the_series_reaches_it(world, edits, charged):
    service, (path, _) = world.service(), await with_its_second_payment_declined(world)
    await service.patch(path, {"repeat": WEEKLY | {"count": 2}})
    await world.advance("2027-01-21")
    for repeat in edits:
        await service.patch(path, {"repeat": repeat})
    assert (await service.states())["2027-01-12"][0] == "failed"
    await service.patch(path, {"payment_method_id": await service.add_card()})
    await world.advance("2027-02-10")
    assert (world.charged(), await world.findings()) == ([300] * charged, [])


async def test_an_entry_that_is_returned_after_the_end_has_moved_is_not_presented_again(world):
    service = world.service()
    path, _ = await loan(service, None, using=await service.add_account("7701"))
    await world.advance("2027-01-05")
    assert len(world.provider.transfers()) == 1
    await service.patch(path, {"repeat": WEEKLY | {"until": "2027-01-04"}})
    await world.advance("2027-02-10")
    assert await service.states() == {"2027-01-05": ("returned", "insufficient_funds")}
    assert [told["facts"]["will_be_paid"] for told in await service.told("returned")] == [False]
    assert (len(world.provider.transfers()), await world.findings()) == (1, [])


@pytest.mark.parametrize(
    ("edits", "charged"),
    [
        ([FRIDAYS | {"count": 1}], 1),
        ([WEEKLY | {"count": 2}, FRIDAYS], 2),
        ([FRIDAYS | {"count": 2}, FRIDAYS | {"count": 3}], 2),
    ],
)
async def test_a_moved_payment_is_paid_only_if_a_new_rule_still_counts_it(world, edits, charged):
    path, coming = await loan(service := world.service(), None)
    await service.patch(path, {"repeat": WEEKLY | {"count": 2}})
    await world.advance("2027-01-06")
    await service.patch(f"/v1/payments/{coming[1]['id']}", {"value_date": "2027-02-17"})
    await world.advance("2027-02-01")
    for repeat in edits:
        await service.patch(path, {"repeat": repeat})
    await world.advance("2027-03-10")
    assert (world.charged(), await world.findings()) == ([300] * charged, [])


async def test_a_count_that_is_lowered_after_a_new_rule_still_covers_the_first_dates(world):
    path, coming = await loan(service := world.service(), None)
    await service.patch(f"/v1/payments/{coming[0]['id']}", {"value_date": "2027-02-17"})
    await world.advance("2027-01-21")
    for repeat in (FRIDAYS, FRIDAYS | {"count": 2}):
        await service.patch(path, {"repeat": repeat})
    await world.advance("2027-02-20")
    assert world.provider.paid_dates() == ["2027-01-05", "2027-01-12", "2027-01-19"]


@pytest.mark.parametrize("dates_stored", [0, 1])
@pytest.mark.parametrize(("count", "charged"), [(1, 2), (2, 3)])
async def test_a_lower_count_judges_a_date_of_an_earlier_rule_that_is_not_stored(
    world, dates_stored, count, charged
):
    service, (path, _) = world.service(), await with_its_second_payment_declined(world)
    await service.patch(path, {"repeat": WEEKLY | {"count": 2}})
    await world.advance("2027-01-18")
    await service.post(f"/v1/payments/{(second := (await service.payments())[1]['id'])}/dismiss")
    good = {"payment_method_id": await service.add_card()}
    await service.patch(path, good | {"repeat": WEEKLY | {"count": 10}})
    await world.advance("2027-01-20")
    await service.patch(path, {"repeat": FRIDAYS})
    # Format 1 stored none of those dates, and a long series stores only the latest.
    kept = '["2027-01-19"]' if dates_stored else "[]"
    await world.sql(f"update schedules set series = jsonb_set(series, '{{used_dates}}', '{kept}')")
    await service.patch(path, {"repeat": FRIDAYS | {"count": count}})
    await service.post(f"/v1/payments/{second}/retry", good, 409 if count == 1 else 200)
    await world.advance("2027-02-10")
    assert (world.charged(), await world.findings()) == ([300] * charged, [])


async def test_an_end_that_is_put_back_loses_no_payment_that_was_only_given_metadata(world):
    path, coming = await loan(service := world.service(), None)
    await world.advance("2027-01-06")
    await service.patch(f"/v1/payments/{coming[1]['id']}", {"metadata": {"invoice": "7"}})
    for count in (1, 3):
        await service.patch(path, {"repeat": WEEKLY | {"count": count}})
    await world.advance("2027-02-10")
    assert (world.charged(), await world.findings()) == ([300] * 3, [])
