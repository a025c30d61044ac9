"""One seed, from an empty database to the auditor's verdict."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta

import trio

from actors.audit import run_audit
from daemon.web import open_port, serving
from tests.actors.test_sanctions import write_list
from tests.rig.world import START, instant, open_world
from tests.simulation import auditor
from tests.simulation.network import Network
from tests.simulation.plan import CAP_CENTS, LISTED, TROUBLED_ENDINGS
from tests.simulation.site import Site
from tests.simulation.users import Users

_JUST_BEFORE_SIX = time(10, 59, 59, 900_000, UTC)
_TO_CONVERGE = timedelta(days=13)


@dataclass
class Verdict:
    seed: int
    payments: int
    faults: Counter
    findings: list

    def __str__(self):
        head = f"Seed {self.seed}: {self.payments:,} payments, {self.faults.total()} faults"
        return "\n".join([f"{head}, {len(self.findings) or 'no'} findings", *self.findings[:5]])


async def simulate(plan, database, folder):
    write_list(folder / "ofac")
    with open_port("127.0.0.1:0", "the simulation's providers") as port:
        async with trio.open_nursery() as relays, open_world(database, folder) as world:
            network = Network(world.provider.ledger)
            network.url = port.url
            network.observe(instant(START))
            async with serving(network, port), trio.open_nursery() as nursery:
                site = Site(world, network, relays, plan.by_files)
                if site.bank:
                    nursery.start_soon(site.play_the_bank)
                await nursery.start(site.run)
                users = Users(site, plan)
                await _live_through(plan, site, users)
                services = world.services
                own = await run_audit(services.store.database, services.providers)
                nursery.cancel_scope.cancel()
                await world.stop()
            relays.cancel_scope.cancel()
    rules = auditor.Rules(plan.steps[-1].day, LISTED, CAP_CENTS, TROUBLED_ENDINGS)
    payments, findings = auditor.audit(database.query, folder, users.diary, rules)
    findings += [f"duly audit found {each.kind}: {each.detail}" for each in own.findings]
    return Verdict(plan.seed, payments, network.struck, findings)


async def _live_through(plan, site, users):
    network = site.network
    await users.move_in()
    times = [datetime.combine(step.day, _JUST_BEFORE_SIX) for step in plan.steps]
    for step, begins, ends in zip(
        plan.steps, times, [*times[1:], times[-1] + timedelta(3)], strict=True
    ):
        await site.advance(begins)
        await site.until_steady()
        site.bank_is_late = step.event == "late file"
        network.arm(step.faults)
        for action in step.actions:
            await users.act(action, step.day)
        await site.until_steady()
        if step.event == "clock leap":
            await site.outage(until=ends - timedelta(hours=1))
            users.diary["outages"].append((step.day, ends.date()))
        elif step.event == "restore":
            await _lose_days(site, users, step.day, ends - timedelta(hours=12))
        elif step.event == "webhooks":
            await site.advance(begins + timedelta(hours=1))
            await site.send_webhooks(plan.seed)
        network.struck.update([step.event] if step.event else [])
    await network.calm()
    await site.until_steady()
    site.bank_is_late = False
    await site.advance(times[-1] + timedelta(3))
    await site.advance(times[-1] + _TO_CONVERGE)
    await site.give_up_on_the_unsent(due_by=plan.steps[-1].day)
    await site.advance(times[-1] + _TO_CONVERGE + timedelta(hours=1))


async def _lose_days(site, users, day, until):
    """Nobody tells Duly of the restore. The payroll that the backup lacks is then sent again."""

    async def rows(sql):
        return set((await site.sql(sql)).split())

    attempts, holds = "select payment_id, number from attempts", "select id from holds"
    backup = await trio.to_thread.run_sync(site.world.database.dump)
    known, held_before = await rows(attempts), await rows(holds)
    await users.send_payroll(number := 10**6 + day.toordinal(), payday := day + timedelta(1))
    await site.advance(until)
    must_hold = await rows(f"{attempts} where outcome = 'settled'") - known
    await site.outage(until := until + timedelta(hours=1), backup)
    users.diary["restores"].append((day, until.date()))
    await users.send_payroll(number, payday, value_date=str(until.date() + timedelta(1)))
    await site.lift_hold(until)
    assert await rows(holds) > held_before or not must_hold, "the restore was not noticed"
