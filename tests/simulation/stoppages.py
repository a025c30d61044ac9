"""Days that Duly loses, to an outage or to the restore of a backup."""

from datetime import timedelta

import trio

from tests.simulation import backend, staff
from tests.simulation.careless import core, money_back
from tests.simulation.careless.payrolls import Employer
from tests.simulation.careless.person import Person
from tests.simulation.diary import Stoppage


async def go_down(site, diary, until):
    began_at = await site.now()
    await site.outage(until)
    diary.stoppages.append(Stoppage(began_at, until))


async def lose_days(site, timeline, diary, until):
    """Nobody tells Duly of the restore. What the backup lacks is entered again under the hold.

    It lacks a payroll that has been paid, the cancel of a payment that is overdue by then, a
    refund, a dispute, a reversal, and two credits that were funded from the core.
    """
    began_at = await site.now()
    tomorrow = began_at.date() + timedelta(1)
    payer = Person("a cancel that a restore loses", 0, site, timeline, diary, began_at.date())
    debt = payer.owes(tomorrow)
    payment = await payer.pay(debt, await payer.add_card(), value_date=str(tomorrow))
    biller = _Biller(
        Person("money back that a restore loses", 0, site, timeline, diary, began_at.date())
    )
    await biller.collect()
    fund_in_lost_days, fund_again = await core.lose_to_a_restore(
        Person("a funding that a restore loses", 0, site, timeline, diary, began_at.date())
    )
    await site.until_steady()
    backup = await trio.to_thread.run_sync(site.world.database.dump)
    holds_before = await _holds(site)

    await payer.must("DELETE", payment.path)
    debt.times = 0
    employer = Employer(
        Person("a payroll that a restore loses", 0, site, timeline, diary, began_at.date())
    )
    wages = employer.wages(tomorrow)
    file = employer.file(wages, tomorrow)
    await employer.must_send(file)
    await fund_in_lost_days()
    await site.advance(began_at + timedelta(hours=18))
    await biller.take_back_in_days_that_are_lost()
    await site.advance(until - timedelta(hours=1))

    await backend.read_the_feed(site, diary)
    await site.outage(until, backup)
    await site.advance(until)
    held = await _holds(site) > holds_before
    await payer.ask("DELETE", payment.path)
    await employer.must_send(file, value_date=str(until.date() + timedelta(1)))
    await biller.take_back()
    await fund_again()
    await staff.lift_hold(site)
    await biller.take_back()
    diary.stoppages.append(Stoppage(began_at, await site.now(), restored=True, held=held))
    for wage in wages:
        wage.may_end_as.add("paid_elsewhere")


class _Biller:
    """Is paid three times before the backup, and gives the same instructions after the restore."""

    def __init__(self, person):
        self._person = person

    async def collect(self):
        person = self._person
        self._refunded = await money_back.pay_by_card(person)
        self._disputed = await money_back.pay_by_card(person)
        debt, account = person.owes(person.next_day), await person.add_account()
        self._reversed = debt, await person.pay(debt, account, value_date=str(person.next_day))

    async def take_back(self):
        if self._refunded[1]:
            await money_back.refund(self._person, *self._refunded, 1000, key="part")
        await money_back.reverse(self._person, *self._reversed)

    async def take_back_in_days_that_are_lost(self):
        await self.take_back()
        if self._disputed[1]:
            await self._person.act_at_the_provider("dispute", self._disputed[1])
        for debt, _ in (self._refunded, self._reversed):
            debt.may_go_back, debt.owed_back = debt.owed_back, set()


async def _holds(site):
    return int(await site.sql("select count(*) from restore_holds"))
