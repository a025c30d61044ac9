"""Employers who send a payroll again, with small changes."""

from datetime import date, timedelta
from itertools import count

from tests.rig.nacha import payroll
from tests.simulation.timeline import AT_RELEASE, AT_THE_FILE, BEFORE_THE_FILE, MORNING

_WORKERS = 3
_A_WEEK = timedelta(7)


class Employer:
    def __init__(self, person):
        self._person, self._files = person, count()

    def wages(self, payday):
        return [self._person.owes(payday) for _ in range(_WORKERS)]

    def file(self, wages, payday, *, more_cents=0, reverse=False):
        """Every file is for the same workers, and has a creation time of its own."""
        serial = self._person.serial
        entries = [
            ("22", f"7{serial:05}{n}1234", wage.cents + more_cents, f"WORKER {n}")
            for n, wage in enumerate(wages)
        ]
        made = f"{date(2020, 1, 1) + timedelta(serial):%y%m%d}09{next(self._files):02}"
        return payroll(
            entries[::-1] if reverse else entries,
            f"{payday:%y%m%d}",
            made,
            company=("ACME BAKERY", f"1{serial + 100:09}"),
        )

    async def send(self, file, **params):
        return await self._person.ask("POST", "/v1/batches", file, **params)

    async def must_send(self, file, **params):
        return (await self._person.must("POST", "/v1/batches", file, **params))["batch_id"]


async def correct_it(person, corrected):
    """The corrected file is first sent as if it were new, and then perhaps with `replaces`."""
    employer, payday = Employer(person), person.next_day + _A_WEEK
    wages = employer.wages(payday)
    first = await employer.must_send(employer.file(wages, payday))
    await person.wait_until(person.first_day, MORNING)
    new_day = payday + timedelta(person.one_of(-1, 1) if corrected == "date" else 0)
    more_cents = 7 if corrected == "amounts" else 0
    file = employer.file(wages, new_day, more_cents=more_cents)
    if not (await employer.send(file)).is_success:
        if person.one_of(True, False, False):
            return
        await employer.must_send(file, replaces=first)
    _mean(wages, new_day, more_cents)


async def replace_it_at_the_last_minute(person):
    """Either all of the first file is paid, or all of the second."""
    employer, payday = Employer(person), person.next_day
    wages = employer.wages(payday)
    first = await employer.must_send(employer.file(wages, payday))
    hour = person.one_of(AT_RELEASE, MORNING, BEFORE_THE_FILE, AT_THE_FILE)
    if await person.wait_until(person.first_day, hour):
        response = await employer.send(employer.file(wages, payday, more_cents=7), replaces=first)
        person.expect(response, 201, 409)
        if response.is_success:
            _mean(wages, payday, 7)


async def correct_it_too_late(person):
    """The first file has gone, so neither way of sending the corrected one may pay it."""
    employer, payday = Employer(person), person.next_day
    wages = employer.wages(payday)
    first = await employer.must_send(employer.file(wages, payday))
    if await person.wait_until(payday, MORNING):
        file = employer.file(wages, payday + timedelta(1), more_cents=7)
        if (await employer.send(file)).is_success:
            return
        if (await employer.send(file, replaces=first)).is_success:  # a holiday had kept it
            _mean(wages, payday + timedelta(1), 7)


async def add_a_bonus(person):
    """`allow_repeat` lets a second payroll through, but not the same one in another order."""
    employer, payday = Employer(person), person.next_day
    wages = employer.wages(payday)
    await employer.must_send(employer.file(wages, payday))
    await employer.must_send(employer.file(wages, payday, reverse=True), allow_repeat=True)
    await employer.must_send(employer.file(employer.wages(payday), payday), allow_repeat=True)


async def send_next_weeks(person):
    employer = Employer(person)
    for payday in (person.next_day, person.next_day + _A_WEEK):
        await employer.must_send(employer.file(employer.wages(payday), payday))


def _mean(wages, payday, more_cents):
    for wage in wages:
        wage.not_before, wage.amounts = payday, {wage.cents + more_cents}
