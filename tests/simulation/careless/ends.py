"""People who change when a schedule ends, or what it comes to in all, and may mistype it."""

from datetime import timedelta

_YEARLY = {"every": "year"}


async def end_it_before_an_amended_payment(person, put_back):
    """The payment has been lowered, and perhaps moved. If the end is put back, that is owed."""
    debt = person.owes(person.next_day)
    method = await person.one_of(person.add_card, person.add_account)()
    schedule = await person.schedule(debt, method, repeat=_YEARLY)
    debt.amounts = {debt.cents - 7}
    amendment = {"amount_cents": debt.cents - 7}
    if person.one_of(True, False):
        debt.not_before += timedelta(5)
        amendment["value_date"] = str(debt.not_before)
    await person.must("PATCH", (await person.first_payment()).path, amendment)
    ends = [str(person.first_day), None if put_back else str(person.first_day - timedelta(1))]
    for until in ends:
        await person.must("PATCH", schedule.path, {"repeat": _YEARLY | {"until": until}})
    debt.times = int(put_back)


async def correct_a_total(person):
    """Less than one payment is left to pay, and the first figure for it is too low."""
    debt = person.owes(person.next_day)
    method = await person.one_of(person.add_card, person.add_account)()
    schedule = await person.schedule(debt, method, repeat={"every": "week"})
    for cents in (debt.cents - 30, debt.cents - 7):
        await person.must("PATCH", schedule.path, {"total_cents": cents, "payer_agreed": True})
    debt.amounts = {debt.cents - 7}
