"""Members and businesses whose money is in the operator's own core."""

from tests.simulation.careless import money_back
from tests.simulation.careless.payrolls import Employer
from tests.simulation.timeline import AT_RELEASE, AT_THE_FILE, BEFORE_THE_FILE, MORNING

_EMPTY = "9995"
_AWKWARD = (AT_RELEASE, MORNING, BEFORE_THE_FILE, AT_THE_FILE)


async def move_money_between_accounts(person):
    """The instruction is given twice under one key, and the account may be empty at first."""
    debt, is_short = person.owes(person.next_day), person.one_of(True, False)
    target = await person.add_core_account(debt)
    source = await person.add_core_account(debt, ending=_EMPTY if is_short else "1234")
    terms = person.terms(debt, source) | {"credited_to": target, "name": "Savings"}
    for _ in range(2):
        await person.must("POST", "/v1/schedules", terms | {"start": str(debt.not_before)}, key="k")
    if is_short:
        debt.may_end_as.add("insufficient_funds")  # if a restore has lost its retry
        await person.wait_until(person.next_day, MORNING)
        await person.deposit(person.core_number, debt.cents)


async def pay_a_bill(person, debt, *, account="1234", payee="1234", **fields):
    terms = {"direction": "credit", "value_date": str(debt.not_before)} | fields
    source = await person.add_core_account(debt, ending=account)
    return await person.pay(debt, await person.add_account(payee), funded_from=source, **terms)


async def change_a_funded_bill(person):
    """It is cancelled, raised or lowered, perhaps just as it is funded or filed."""
    debt = person.owes(person.next_day)
    payment = await pay_a_bill(person, debt)
    await person.wait_until(person.first_day, person.one_of(*_AWKWARD))
    if (cents := debt.cents + person.one_of(0, 7, -7)) == debt.cents:
        debt.times -= (await person.ask("DELETE", payment.path)).is_success
    elif (response := await person.ask("PATCH", payment.path, {"amount_cents": cents})).is_success:
        debt.amounts = {cents}
    elif response.repeated:
        debt.amounts.add(cents)


async def pay_a_bill_with_no_money(person):
    debt = person.owes(person.next_day)
    debt.may_end_as, debt.times = {"not_funded"}, 0
    await pay_a_bill(
        person, debt, account=_EMPTY, rail=person.one_of("ach", "instant"), retry=False
    )


async def pay_a_bill_and_then_deposit(person):
    debt = person.owes(person.next_day)
    await pay_a_bill(person, debt, account=_EMPTY)
    if not await person.wait_until(person.first_day, MORNING):
        debt.may_end_as.add("not_funded")
    await person.deposit(person.core_number, debt.cents)


async def pay_a_bill_to_a_closed_account(person):
    debt = person.owes(person.next_day)
    debt.may_end_as.add("account_closed")
    await pay_a_bill(person, debt, payee="7702")


async def fund_and_approve_a_payroll(person):
    """Its submitter tries to approve it. Once it is paid, one wage is reversed."""
    employer, payday = Employer(person), person.next_day
    wages = employer.wages(payday)
    await person.must("PUT", "/v1/user", {"approval_over_cents": 1})
    terms = {"funded_from": await person.add_core_account(*wages), "submitted_by": "Ana"}
    path = f"/v1/batches/{await employer.must_send(employer.file(wages, payday), **terms)}/approve"
    person.expect(await person.ask("POST", path, {"approved_by": "Ana"}), 403)
    await person.wait_until(person.first_day, person.one_of(*_AWKWARD))
    approved_at = await person.site.now()
    await person.must("POST", path, {"approved_by": "Ben"})
    for wage in wages:
        wage.allowed_at = approved_at
    await person.wait_until(payday, MORNING)
    if (one := person.one_of(*await person.payments()))["state"] == "settled":
        await money_back.reverse(person, person.diary.debt_of(one["amount_cents"]), one)


async def pay_a_loan_by_ach(person):
    """The debit may come back after it has been credited, and be presented again."""
    debt, ending = person.owes(person.next_day), person.one_of("1234", "7711")
    loan, account = await person.add_core_account(debt), await person.add_account(ending)
    await person.pay(debt, account, credited_to=loan, value_date=str(debt.not_before))


async def pay_a_loan_by_card(person):
    """A part is then refunded, which comes out of the loan again."""
    debt = person.owes(person.first_day)
    loan = await person.add_core_account(debt)
    payment = await person.pay(debt, await person.add_card(), credited_to=loan)
    await person.wait_until(person.first_day, MORNING)
    await money_back.refund(person, debt, payment, 1000)


async def lose_to_a_restore(person):
    """Returns what to do in the days that are lost. Only one of the two is asked for again."""
    again, forgotten = person.owes(person.next_day), person.owes(person.next_day)
    source = await person.add_core_account(again, forgotten)
    payee, terms = await person.add_account(), {"direction": "credit", "funded_from": source}

    async def pay(*debts):
        for debt in debts:
            body = (
                person.terms(debt, payee)
                | terms
                | {"rail": "instant", "release_after": f"{person.next_day}T12:00:00Z"}
            )
            await person.must("POST", "/v1/payments", body, key=str(debt.cents))

    return lambda: pay(again, forgotten), lambda: pay(again)
