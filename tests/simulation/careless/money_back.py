"""People who take a payment back: twice, too much of it, too late, or behind Duly's back."""

from datetime import time, timedelta

from tests.simulation.careless.payrolls import Employer
from tests.simulation.timeline import AT_RELEASE, AT_THE_FILE, BEFORE_MIDNIGHT, MORNING

# Any fault at a call, but for a forgotten key, which has a story of its own.
_REFUND_FAULTS = (
    "crash before a call",
    "crash after a call",
    "freeze before a call",
    "request dropped",
    "request delayed",
    "request repeated",
    "reply lost",
    "500 after acting",
    "429",
)
_A_WEEK = timedelta(7)
_BEFORE_THE_LAST_SAME_DAY_FILE = time(16)


async def refund(person, debt, payment, cents, key=None):
    """Returns Duly's answer. What it accepts is owed back."""
    response = await person.ask("POST", f"{payment.path}/refunds", {"amount_cents": cents}, key=key)
    person.expect(response, 200, 201, 409)
    if response.is_success:
        debt.owed_back.add(cents)
    return response


async def reverse(person, debt, payment):
    response = await person.ask("POST", f"{payment.path}/reversal", {"reason": "duplicate"})
    person.expect(response, 200, 201, 409)
    if response.is_success:
        debt.owed_back.add(debt.cents)
    return response


async def pay_by_card(person):
    """Returns the debt and its payment, which is None unless it settled."""
    debt = person.owes(person.first_day)
    payment = await person.pay(debt, await person.add_card())
    await person.wait_a_moment()
    return debt, await _if_settled(person, payment)


async def refund_a_card_in_parts(person):
    debt, payment = await pay_by_card(person)
    await person.wait_until(person.next_day, AT_RELEASE)
    if payment:
        await person.strike_the_next_refund(person.one_of(*_REFUND_FAULTS))
        for _ in range(2):
            person.expect(await refund(person, debt, payment, 1000, key="part"), 200, 201)
        person.expect(await refund(person, debt, payment, debt.cents - 999), 409)
        person.expect(await refund(person, debt, payment, debt.cents - 1000), 201)


async def refund_under_a_key_that_is_forgotten(person):
    debt, payment = await pay_by_card(person)
    if payment:
        await person.strike_the_next_refund("key forgotten")
        person.expect(await refund(person, debt, payment, 1000), 201)
        await person.wait_a_moment()


async def refund_in_the_dashboard_too(person):
    """Duly may not have heard of the first refund when it is asked for one of everything."""
    debt, payment = await pay_by_card(person)
    await person.wait_until(person.first_day, MORNING)
    if payment:
        await person.act_at_the_provider("refund", payment, amount_cents=700)
        debt.owed_back.add(700)
        await person.wait_until(person.one_of(person.first_day, person.next_day), MORNING)
        await _ask_for_what_cannot_go(person, debt, payment)


async def refund_again_after_a_failure(person):
    debt, payment = await pay_by_card(person)
    if payment:
        first = (await refund(person, debt, payment, 1000)).json()
        await person.wait_until(person.next_day, MORNING)
        if await _if_settled(person, first):
            await person.act_at_the_provider("refund-failure", first)
            # After a stoppage it is already late, and Duly needs time to hear of the failure.
            await person.wait_until(await person.today() + timedelta(1), MORNING)
            person.expect(await refund(person, debt, payment, debt.cents), 201)


async def dispute_a_charge(person):
    """The biller tries to refund it as well, and then wins, loses or waits."""
    debt, payment = await pay_by_card(person)
    await person.wait_until(person.first_day, MORNING)
    if payment:
        await person.act_at_the_provider("dispute", payment)
        await person.wait_until(person.one_of(person.first_day, person.next_day), MORNING)
        await _ask_for_what_cannot_go(person, debt, payment)
        await person.wait_until(person.next_day, BEFORE_MIDNIGHT)
        status = person.one_of("won", "lost", "under_review")
        await person.act_at_the_provider("dispute", payment, status=status)


async def refund_a_debit(person):
    """One account returns the debit in two days, which is before the refund may leave."""
    debt, ending = person.owes(person.next_day), person.one_of("1234", "1234", "7702")
    account = await person.add_account(ending)
    payment = await person.pay(debt, account, value_date=str(person.next_day))
    debt.may_end_as = {"account_closed"} if ending == "7702" else set()
    await person.wait_until(person.next_day, MORNING)
    for _ in range(2):
        await refund(person, debt, payment, 1000, key="part")
    if debt.owed_back:
        person.expect(await reverse(person, debt, payment), 409)


async def reverse_a_debit_twice(person):
    debt = person.owes(person.next_day)
    payment = await person.pay(debt, await person.add_account(), value_date=str(person.next_day))
    await person.wait_until(person.first_day, BEFORE_MIDNIGHT)
    for hour in (MORNING, BEFORE_MIDNIGHT):
        await reverse(person, debt, payment)
        await person.wait_until(person.next_day, hour)
    await reverse(person, debt, payment)
    if debt.owed_back:
        await _ask_for_what_cannot_go(person, debt, payment)


async def reverse_at_the_last_moment(person):
    debt = person.owes(person.next_day)
    payment = await person.pay(debt, await person.add_account(), value_date=str(person.next_day))
    hour = person.one_of(AT_RELEASE, _BEFORE_THE_LAST_SAME_DAY_FILE, AT_THE_FILE)
    await person.wait_until(person.next_day + _A_WEEK, hour)
    await reverse(person, debt, payment)


async def reverse_a_payroll(person):
    """First one wage is reversed, and then the whole batch, twice."""
    employer, payday = Employer(person), person.next_day
    wages = employer.wages(payday)
    batch = f"/v1/batches/{await employer.must_send(employer.file(wages, payday))}"
    await person.wait_until(payday, MORNING)
    payments = await person.payments()
    if all(payment["state"] == "settled" for payment in payments):
        one = person.one_of(*payments)
        await reverse(person, person.diary.debt_of(one["amount_cents"]), one)
        for status in (201, 409):
            asked = await person.ask("POST", f"{batch}/reversal", {"reason": "wrong_date"})
            person.expect(asked, status)
        for wage in wages:
            wage.owed_back.add(wage.cents)


async def _ask_for_what_cannot_go(person, debt, payment):
    """Duly may take a refund of everything, if it has yet to hear that some has gone back."""
    body = {"amount_cents": debt.cents}
    person.expect(await person.ask("POST", f"{payment.path}/refunds", body), 201, 409)
    await person.wait_a_moment()


async def _if_settled(person, payment):
    payment = await person.must("GET", f"/v1/payments/{payment['id']}")
    return payment if payment["state"] == "settled" else None
