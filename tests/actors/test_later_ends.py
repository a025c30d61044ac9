"""An end that is mistyped and then put back loses no payment, and pays none twice."""

import pytest

from tests.actors.test_restore_guard import lift, restore
from tests.actors.test_totals import WEEKLY, loan
from tests.rig.clients import NO_FUNDS, fields_of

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
    path, second = await ended_before_its_second_payment(world, amendment)
    cancelled = await world.service().get(second)
    edited = await world.service().patch(path, {"repeat": WEEKLY | {"until": "2027-01-11"}})
    assert (edited["status"], edited["next_payments"]) == ("finished", [])
    assert await world.service().get(second) == cancelled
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


async def test_a_payment_that_a_restore_parks_can_be_released_with_no_finding(world):
    path, second = await ended_before_its_second_payment(world, {"amount_cents": 100})
    backup = world.database.dump()
    await put_back(world, path, MONDAYS)
    await world.advance("2027-01-11T18:00:00Z")
    await restore(world, backup, on="2027-01-11")
    await put_back(world, path, MONDAYS)
    await lift(world)
    await world.operator.post(f"/parked/{second.rpartition('/')[2]}/release")
    await world.advance("2027-02-20")
    assert (world.charged(), await world.findings()) == ([300, 100, 100, 300], [])


@pytest.mark.parametrize("amendment", [MOVED, {"metadata": {"invoice": "7"}}])
@pytest.mark.parametrize("rule", [WEEKLY, MONDAYS])
@pytest.mark.parametrize("made_up_by", ["payment", "schedule"])
async def test_a_payment_that_was_made_up_meanwhile_is_parked(world, made_up_by, rule, amendment):
    service = world.service()
    path, second = await ended_before_its_second_payment(world, amendment)
    if made_up_by == "payment":
        await service.pay(amount_cents=300, value_date="2027-01-28")
    else:
        await service.schedule("2027-01-12", amount_cents=300)
    await put_back(world, path, rule, count=1, name="Still too soon")
    await put_back(world, path, rule, count=2)
    await world.advance("2027-02-20")
    assert (await service.get(second))["reason"] == "possible_duplicate"
    assert len(await service.told("on_hold")) == 1
    assert (world.charged(), await world.findings()) == ([300, 300], [])


async def test_a_payment_that_was_parked_when_format_1_cancelled_it_stays_cancelled(world):
    path, second = await ended_before_its_second_payment(world, MOVED)
    await world.sql(
        "insert into payment_history (user_id, payment_id, from_state, to_state, reason,"
        " amount_cents, value_date) select user_id, id, 'parked', state, reason, amount_cents,"
        " value_date from payments where state = 'cancelled'"
    )
    await put_back(world, path, count=2)
    assert (await world.service().get(second))["state"] == "cancelled"


async def test_a_date_that_passed_in_a_pause_is_not_paid_on_its_later_value_date(world):
    account = await (service := world.service()).add_account()
    made = await service.schedule("2027-01-09", WEEKLY, using=account, convention="following")
    path = f"/v1/schedules/{made['id']}"
    await world.advance("2027-01-12")
    await service.patch(f"/v1/payments/{made['next_payments'][1]['id']}", {"amount_cents": 100})
    await world.user().post(f"{path}/pause")
    await put_back(world, path, count=1)
    await world.advance("2027-01-17T18:00:00Z")
    await world.user().post(f"{path}/resume")
    await put_back(world, path)
    await world.advance("2027-02-20")
    assert (await service.states())["2027-01-16"] == ("cancelled", "skipped")
    assert (len(world.provider.transfers()), await world.findings()) == (2, [])


async def test_a_payment_whose_earlier_day_has_passed_comes_back_on_its_due_date(world):
    path, second = await ended_before_its_second_payment(world, {"value_date": "2027-01-08"})
    await world.advance("2027-01-10")
    await put_back(world, path)
    await world.advance("2027-02-20")
    assert (await world.service().get(second))["settlement_date"] == "2027-01-12"
    assert (world.charged(), await world.findings()) == ([300] * 3, [])


async def test_a_payment_comes_back_with_its_own_line_items(world):
    items = [{"description": "Own", "amount_cents": 300}]
    path, second = await ended_before_its_second_payment(world, MOVED | {"line_items": items})
    await put_back(world, path, count=2)
    assert (await world.service().get(second))["line_items"] == items


async def test_a_payment_whose_own_method_was_replaced_is_parked_until_it_is_retried(world):
    own, new = await (service := world.service()).add_card(), await service.add_card()
    path, second = await ended_before_its_second_payment(world, {"payment_method_id": own})
    await service.delete(f"/v1/payment-methods/{own}", replacement_id=new)
    await put_back(world, path, count=2)
    await world.advance("2027-01-13")
    assert (await service.states())["2027-01-12"] == ("parked", "method_deleted")
    assert (await service.post(f"{second}/retry"))["payment_method_id"] == new
    await world.advance("2027-02-20")
    assert (world.charged(), await world.findings()) == ([300, 300], [])


async def test_a_payer_cannot_replace_the_account_of_a_credit_that_may_come_back(world):
    first, own, other = [await world.service().add_account(n) for n in ("1111", "2222", "3333")]
    amendment = {"payment_method_id": own}
    credit = {"direction": "credit", "using": first}
    path, _ = await ended_before_its_second_payment(world, amendment, **credit)
    await world.user().delete(f"/v1/payment-methods/{own}", 403, replacement_id=other)
    await world.service().delete(path)
    await world.user().delete(f"/v1/payment-methods/{own}", replacement_id=other)


@pytest.mark.parametrize("is_parked", [False, True])
@pytest.mark.parametrize("is_cancelled", [False, True])
async def test_a_finished_schedules_credit_is_never_put_on_a_card(world, is_cancelled, is_parked):
    account, card = await (service := world.service()).add_account(), await service.add_card()
    path, _ = await ended_before_its_second_payment(world, MOVED, direction="credit", using=account)
    edits = [{"payment_method_id": card}, {"repeat": WEEKLY | {"count": 2}}]
    await world.advance("2027-01-14")
    if is_parked:
        await service.pay(amount_cents=300, direction="credit", payment_method_id=account)
    first, second = edits if is_cancelled else reversed(edits)
    await service.patch(path, first)
    assert fields_of(await service.patch(path, second, 422)) == ["direction"]


@pytest.mark.parametrize(("day", "state"), [("2027-01-28", "parked"), ("2027-02-15", "settled")])
async def test_a_payment_that_was_made_up_before_the_end_was_cut_is_parked(world, day, state):
    path, coming = await loan(service := world.service(), None, reference="INV7")
    await world.advance("2027-01-06")
    await service.patch(second := f"/v1/payments/{coming[1]['id']}", MOVED)
    await service.pay(amount_cents=300, reference="INV7", value_date=day)
    await world.advance("2027-01-07")
    for count in (1, 2):
        await put_back(world, path, count=count)
    await world.advance("2027-02-20")
    assert ((await service.get(second))["state"], await world.findings()) == (state, [])


async def test_a_decline_that_a_restore_adopts_can_be_retried_with_no_finding(world):
    amendment = {"payment_method_id": await world.service().add_card(NO_FUNDS), "retry": False}
    path, second = await ended_before_its_second_payment(world, amendment)
    backup = world.database.dump()
    await put_back(world, path, count=2)
    await world.advance("2027-01-12T18:00:00Z")
    await restore(world, backup, on="2027-01-13")
    await put_back(world, path, count=2)
    await lift(world)
    good = {"payment_method_id": await world.service().add_card()}
    await world.service().post(f"{second}/retry", good)
    await world.advance("2027-02-20")
    assert (world.charged(), await world.findings()) == ([300, 300], [])


async def test_reopening_with_an_end_that_is_still_too_soon_is_refused(world):
    path, _ = await ended_before_its_second_payment(world, {"amount_cents": 100}, total=900)
    edit = {"repeat": WEEKLY | {"until": "2027-01-10"}, "reopen": True}
    assert fields_of(await world.service().patch(path, edit, 409)) == ["reopen"]


async def test_reopening_with_the_end_put_back_collects_the_rest_once(world):
    path, _ = await ended_before_its_second_payment(world, MOVED, total=600)
    await world.advance("2027-01-14")
    await put_back(world, path, count=9, reopen=True)
    await world.advance("2027-02-20")
    assert (world.charged(), await world.findings()) == ([300, 300], [])


async def test_a_moved_payment_that_a_total_had_cut_comes_back_no_larger(world):
    path, second = await ended_before_its_second_payment(world, MOVED, total=400)
    await put_back(world, path, count=9, total_cents=900)
    assert (await world.service().get(second))["amount_cents"] == 100


async def test_a_mistyped_total_does_not_cut_a_moved_payment_as_it_comes_back(world):
    path, _ = await ended_before_its_second_payment(world, MOVED, total=900)
    edit = {"repeat": WEEKLY | {"count": 3}, "total_cents": 400}
    assert fields_of(await world.service().patch(path, edit, 409)) == ["cut_moved"]


async def test_a_later_end_does_not_bring_back_what_a_total_has_cancelled(world):
    path, coming = await loan(service := world.service(), 600)
    await world.advance("2027-01-06")
    await service.patch(f"/v1/payments/{coming[1]['id']}", MOVED)
    await service.patch(path, {"total_cents": 300, "cut_moved": True})
    for count in (1, 3):
        await put_back(world, path, count=count, total_cents=None)
    assert (await service.states())["2027-01-12"] == ("cancelled", "amount_lowered")


@pytest.mark.parametrize("total", [None, 3000])
@pytest.mark.parametrize("mistyped", [1, 2])
async def test_a_skip_follows_a_new_day_that_is_past_the_end(world, mistyped, total):
    path, _ = await loan(service := world.service(), total)
    await world.advance("2027-01-06")
    await service.post(f"{path}/skip", {"due_date": "2027-01-19"})
    for count in (mistyped, 4):
        await put_back(world, path, MONDAYS, count)
    await world.advance("2027-02-20")
    assert world.provider.paid_dates() == ["2027-01-05", "2027-01-11", "2027-01-25"]
    assert await world.findings() == []


async def test_a_series_that_was_ended_before_its_first_date_can_start_afresh(world):
    path, _ = await loan(service := world.service(), None)
    await service.patch(path, {"repeat": WEEKLY | {"until": "2027-01-04"}})
    await put_back(world, path, {"every": "day"})
    await world.advance("2027-02-20")
    assert world.provider.paid_dates() == ["2027-01-05", "2027-01-06", "2027-01-07"]
