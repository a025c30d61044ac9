"""Payers who are not sure that they have paid, or who pay in another way after a decline."""

from datetime import datetime, timedelta

from tests.rig.clients import NO_FUNDS, SHORT_AT_FIRST, STOLEN
from tests.simulation.timeline import AT_RELEASE, BEFORE_MIDNIGHT, MORNING

_YEARLY = {"every": "year"}
_IN_FLIGHT = ("released", "submitted", "acknowledged")
_MOST_DAYS_IN_FLIGHT = 21


async def post_a_one_off_twice(person):
    debt = person.owes(person.first_day)
    body = person.terms(debt, await person.add_card()) | {"name": "Dentist", "time": "00:00"}
    body["start"] = str(person.first_day)
    for _ in range(2):
        response = await person.ask("POST", "/v1/schedules", body, own_token=True, keyed=False)
        person.expect(response, 201, 409)
        await person.wait_a_moment()


async def pay_with_another_card(person):
    """The first card would be good on a retry. Its payer may also replace it with the second."""
    debt = person.owes(person.first_day)
    first, second = await person.add_card(SHORT_AT_FIRST), await person.add_card()
    await person.pay(debt, first, own_token=True)
    await person.wait_a_moment()
    if await _is_declined(person):
        await person.pay(debt, second, own_token=True)
        if person.one_of(True, False):
            await person.replace_method(first, second)


async def dismiss_the_retry(person):
    debt = person.owes(person.next_day)
    await person.schedule(debt, await person.add_card(SHORT_AT_FIRST), own_token=True)
    await person.wait_until(person.next_day, MORNING)
    if payment := await _is_declined(person):
        await person.must("POST", f"{payment.path}/dismiss", own_token=True)
        await person.pay(debt, await person.add_card(), own_token=True)


async def dismiss_a_returned_debit(person):
    """The account would have the funds when the debit was presented again."""
    debt = person.owes(person.next_day)
    await person.pay(debt, await person.add_account("7711"), value_date=str(person.next_day))
    await person.wait_until(person.first_day + timedelta(5), MORNING)
    if payment := await _is_declined(person):
        await person.must("POST", f"{payment.path}/dismiss", own_token=True)
        await person.pay(debt, await person.add_card(), own_token=True)


async def replace_the_card_with_no_retry(person):
    debt = person.owes(person.next_day)
    first = await person.add_card(person.one_of(NO_FUNDS, SHORT_AT_FIRST))
    await person.schedule(debt, first, own_token=True, repeat=_YEARLY)
    await person.wait_until(person.next_day, MORNING)
    if await _is_declined(person):
        await person.replace_method(first, second := await person.add_card(), retry=False)
        await person.pay(debt, second, own_token=True)
    else:
        debt.may_end_as.add("insufficient_funds")


async def rename_after_a_new_card(person):
    """The payer's form sends every field again, the new card's id among them."""
    debt = person.owes(person.next_day)
    stolen = await person.add_card(STOLEN)
    schedule = await person.schedule(debt, stolen, own_token=True, repeat=_YEARLY)
    await person.wait_until(person.next_day, MORNING)
    if await _is_declined(person):
        new_card = {"payment_method_id": await person.add_card()}
        await person.must("PATCH", schedule.path, new_card, own_token=True, retry=False)
        await person.pay(debt, new_card["payment_method_id"], own_token=True)
        await person.wait_until(person.first_day + timedelta(7), MORNING)
        await person.must("PATCH", schedule.path, new_card | {"name": "Home"}, own_token=True)
    else:
        debt.may_end_as.add("declined")


async def replace_the_card_as_it_is_charged(person):
    debt = person.owes(person.next_day)
    first, second = await person.add_card(NO_FUNDS), await person.add_card()
    await person.schedule(debt, first, repeat=_YEARLY)
    await person.wait_until(person.next_day, person.one_of(AT_RELEASE, MORNING))
    await person.replace_method(first, second)


async def replace_the_account_in_flight(person):
    """The first account never has the funds, so only the second can pay."""
    debt = person.owes(person.next_day)
    first, second = await person.add_account("7701"), await person.add_account()
    if person.one_of(True, False):
        await person.schedule(debt, first, repeat=_YEARLY)
    else:
        await person.pay(debt, first, value_date=str(person.next_day))
    await person.wait_until(person.first_day, person.one_of(MORNING, BEFORE_MIDNIGHT))
    await person.replace_method(first, second)


async def replace_the_account_with_no_retry(person):
    """Its payer knows that the debit which is out will come back, and has paid in cash."""
    debt = person.owes(person.next_day)
    first, second = await person.add_account("7711"), await person.add_account()
    await person.schedule(debt, first, repeat=_YEARLY)
    await person.wait_until(person.first_day, BEFORE_MIDNIGHT)
    await person.replace_method(first, second, retry=False)
    if any(a["payment_method_id"] == first for a in (await person.first_payment())["attempts"]):
        debt.stopped_at = await person.site.now()
        debt.may_end_as.add("insufficient_funds")


async def replace_a_closed_account(person):
    """The first debits come back, and the rest meet the block. The new account pays them all."""
    debt = person.owes(person.next_day)
    debt.times = 5
    closed = await person.add_account("7702")
    await person.schedule(debt, closed, repeat={"every": "business_day", "count": debt.times})
    for days in (7, 10, 14, 17):
        await person.wait_until(person.first_day + timedelta(days), MORNING)
        if all(each["state"] in ("returned", "parked") for each in await person.payments()):
            break
    await person.replace_method(closed, await person.add_account())


async def _is_declined(person):
    """Returns the payment, if it has been declined and no retry of it is about to go.

    One that stays in flight is left to the operator, who acts once all the stories have ended.
    """
    for _ in range(_MOST_DAYS_IN_FLIGHT):
        if (payment := await person.first_payment())["state"] not in _IN_FLIGHT:
            break
        await person.wait_until(await person.today() + timedelta(1), MORNING)
    soon = await person.site.now() + timedelta(minutes=10)
    waits = (
        payment["state"] == "warehoused" and datetime.fromisoformat(payment["release_at"]) > soon
    )
    return payment if payment["attempts"] and (waits or payment["state"] == "failed") else None
