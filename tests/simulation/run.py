"""One seed, from an empty database to the auditor's verdict."""

from collections import Counter
from dataclasses import dataclass
from datetime import time, timedelta
from math import inf

import trio

from daemon.web import open_port, serving
from tests.actors.test_sanctions import write_list
from tests.rig.world import START, instant, open_world
from tests.simulation import auditor, backend, damage, staff, stalls, stoppages
from tests.simulation.careless import tell
from tests.simulation.diary import Diary
from tests.simulation.network import Network
from tests.simulation.plan import BLOCKING_ENDINGS, LISTED
from tests.simulation.site import Site
from tests.simulation.timeline import AT_RELEASE, DAWN, Timeline, at
from tests.simulation.users import Users

_TO_CONVERGE = timedelta(days=13)  # for a debit to come back, and be presented again
_TO_NOTICE_A_REPAIR = timedelta(hours=25)  # a damaged payment is looked at once a day
_TO_SETTLE = timedelta(days=5, hours=12)  # for ACH over a weekend, a holiday and a closed day


@dataclass
class Verdict:
    seed: int
    payments: int
    stories: int
    faults: Counter
    findings: list

    def __str__(self):
        head = f"Seed {self.seed}: {self.payments:,} payments, {self.stories} careless users"
        tail = f"{self.faults.total()} faults, {len(self.findings) or 'no'} findings"
        return "\n".join([f"{head}, {tail}", *self.findings[:10]])


async def simulate(plan, database, folder, most_seconds=inf):
    write_list(folder / "ofac")
    diary = Diary()
    with open_port("127.0.0.1:0", "the simulation's providers") as port:
        async with trio.open_nursery() as relays, open_world(database, folder) as world:
            network = Network(world.provider.ledger)
            network.url = port.url
            network.observe(instant(START))
            async with serving(network, port), trio.open_nursery() as nursery:
                site = Site(world, network, relays, plan.by_files)
                if site.bank:
                    nursery.start_soon(site.play_the_bank)
                nursery.start_soon(stalls.watch, site, most_seconds)
                await nursery.start(site.run)
                await _live_through(plan, site, Timeline(site, nursery), diary)
                own = await world.services.engine.audit()
                nursery.cancel_scope.cancel()
                await world.stop()
            relays.cancel_scope.cancel()
    rules = auditor.Rules(plan.steps[-1].day, LISTED, BLOCKING_ENDINGS)
    payments, findings = auditor.audit(database.query, folder, diary, rules)
    findings += [
        f"duly audit found {each.kind}: {each.detail}"
        for each in own.findings
        if not damage.is_about_the_damaged(each, database.query)
    ]
    stories = sum(len(step.stories) for step in plan.steps)
    return Verdict(plan.seed, payments, stories, network.struck, findings)


async def _live_through(plan, site, timeline, diary):
    users = Users(site, timeline, diary, plan)
    await users.move_in()
    last = at(plan.steps[-1].day, AT_RELEASE)
    next_days = [*(step.day for step in plan.steps[1:]), last.date() + timedelta(4)]
    for step, next_day in zip(plan.steps, next_days, strict=True):
        await _begin(step, site, timeline, diary, users)
        await _meet_its_event(step, at(next_day, time(5)), plan.seed, site, timeline, diary)
        await backend.read_the_feed(site, diary)
        await staff.give_up_on_old_unknowns(site)
    await site.network.calm()
    await site.until_steady()
    await timeline.pass_time(last + timedelta(4))
    site.bank_is_late = False
    await timeline.finish()
    await site.network.calm()
    last_due = at(max(debt.not_before for debt in diary.debts), time(0))
    end = max(last + _TO_CONVERGE, max(await site.now(), last_due) + _TO_SETTLE)
    await site.advance(end - _TO_NOTICE_A_REPAIR)
    await damage.repair_all(site)
    await site.advance(end)
    await staff.give_up_on_the_unsent(site)
    await staff.resolve_refused_refunds(site)
    await site.advance(end + timedelta(hours=1))
    site.world.services.engine.stop_taking_work()
    await backend.read_the_feed(site, diary)


async def _begin(step, site, timeline, diary, users):
    async def arm(faults):
        await site.until_steady()
        site.network.arm(faults)

    for since, faults in step.faults:
        timeline.begin(since, arm, faults)
    for action in step.actions:
        timeline.begin(action.at, users.act, action, step.day)
    dawn = at(step.day - timedelta(1), DAWN)
    if dawn < await site.now():  # Duly was down on the eve
        dawn = at(step.day, DAWN)
    for name, number in step.stories:
        timeline.begin(dawn, tell, name, number, site, timeline, diary)
    if step.damage:
        timeline.begin(dawn, damage.strike, *step.damage, site, timeline, diary)


async def _meet_its_event(step, until, seed, site, timeline, diary):
    """A stoppage lasts `until` shortly before the next step's payments."""
    if step.event == "long outage":  # it begins between the release of ACH and its file
        await timeline.pass_time(max(at(step.day - timedelta(1), time(10, 30)), await site.now()))
    else:
        await timeline.pass_time(at(step.day, AT_RELEASE))
    await site.until_steady()
    site.bank_is_late = step.event == "late file"
    if step.event in ("clock leap", "long outage"):
        await stoppages.go_down(site, diary, until)
    elif step.event == "restore":
        await stoppages.lose_days(site, timeline, diary, until - timedelta(hours=11))
    elif step.event == "webhooks":
        await timeline.pass_time(at(step.day, time(7)))
        await site.send_webhooks(seed)
    site.network.struck.update([step.event] if step.event else [])
