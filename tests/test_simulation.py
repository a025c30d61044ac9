import ast
import subprocess
import sys
from dataclasses import replace
from datetime import time
from functools import partial

import pytest

from daemon import wiring
from tests.mutations import MUTATIONS
from tests.rig.extras import ROOT
from tests.rig.toy_provider import ToyBank, open_toy
from tests.simulation.careless import STORIES
from tests.simulation.network import Network
from tests.simulation.plan import LISTED, Action, draw_plan
from tests.simulation.run import simulate
from tests.simulation.stoppages import go_down
from tests.simulation.timeline import AT_RELEASE, at


@pytest.mark.parametrize(
    ("seed", "events"),
    [
        pytest.param(2, (None, "webhooks", "restore", "clock leap"), id="increase"),
        pytest.param(3, (None, "late file", "long outage", "restore"), id="files"),
    ],
)
async def test_a_short_simulation_pays_what_was_meant(database, tmp_path, seed, events):
    plan = draw_plan(seed, schedules=24, weeks=2)
    steps = tuple(replace(step, event=e) for step, e in zip(plan.steps, events, strict=True))
    verdict = await simulate(replace(plan, steps=steps), database, tmp_path)
    assert not verdict.findings, f"{verdict.findings[0]}\n{verdict}"
    assert (verdict.payments > 80, verdict.faults.total() > 8) == (True, True)


async def test_a_provider_that_is_one_file_and_one_line_passes_the_same_checks(
    database, tmp_path, monkeypatch
):
    (tmp_path / "toy").mkdir()
    toy = ToyBank(tmp_path / "toy" / "ledger")
    monkeypatch.setattr(wiring, "PROVIDERS", [*wiring.PROVIDERS, partial(open_toy, toy)])

    plan = draw_plan(4, schedules=24, weeks=2)
    instant = {"rail": "instant", "credit": True, "ending": "1234"}
    orders = tuple(replace(order, **instant) for order in plan.orders)
    events = (None, "restore", "long outage", None)
    steps = tuple(replace(s, event=e, stories=()) for s, e in zip(plan.steps, events, strict=True))
    verdict = await simulate(replace(plan, orders=orders, steps=steps), database, tmp_path)
    assert not verdict.findings, f"{verdict.findings[0]}\n{verdict}"
    assert len(toy.made()) > 30


def drop_the_first_transfer(monkeypatch, is_unreachable_at=lambda now: True):
    carry, keys = Network._carry, []

    async def carry_or_drop(network, link, request, fault):
        scope, _ = request
        is_transfer = scope["method"] == "POST" and scope["path"].endswith("/ach_transfers")
        if is_transfer and is_unreachable_at(network.now()):
            keys.append(dict(scope["headers"])[b"idempotency-key"])
            fault = "request dropped" if keys[-1] == keys[0] else fault
        return await carry(network, link, request, fault)

    monkeypatch.setattr(Network, "_carry", carry_or_drop)


async def test_a_transfer_that_never_reaches_the_bank_does_not_slow_the_rest_of_its_seed(
    database, tmp_path, monkeypatch
):
    drop_the_first_transfer(monkeypatch)
    plan = draw_plan(2, schedules=24, weeks=2)
    first, second, *_ = (replace(step, event=None, faults=(), damage=None) for step in plan.steps)
    # The outage makes the transfer too late to be sent again.
    steps = (replace(first, event="long outage", actions=(), stories=()), second)
    verdict = await simulate(replace(plan, steps=steps), database, tmp_path)
    assert not verdict.findings, f"{verdict.findings[0]}\n{verdict}"
    days_unknown = "select extract(day from finished_at - claimed_at) from attempts where given_up"
    assert 1 <= int(database.query(days_unknown)) <= 7


async def test_a_transfer_that_an_outage_interrupts_is_left_for_duly_to_send_again(
    database, tmp_path, monkeypatch
):
    plan = draw_plan(2, schedules=24, weeks=2)
    first, second, *_ = (replace(step, event=None, faults=(), damage=None) for step in plan.steps)
    paid_at, reachable_at = at(first.day, AT_RELEASE), at(second.day, time(5, 20))

    async def go_down_once_it_is_claimed(site, diary, until):
        await site.advance(at(first.day, time(6, 1)))
        await go_down(site, diary, until)

    drop_the_first_transfer(monkeypatch, lambda now: paid_at <= now < reachable_at)
    monkeypatch.setattr("tests.simulation.stoppages.go_down", go_down_once_it_is_claimed)
    by_ach = (each for each in plan.orders if (each.rail, each.ending) == ("ach", "1234"))
    order = next(each for each in by_ach if each.merchant != LISTED)
    pay = Action("pay", plan.orders.index(order), 0, paid_at, None)
    steps = (replace(first, event="clock leap", actions=(pay,), stories=()), second)
    verdict = await simulate(replace(plan, steps=steps), database, tmp_path)
    assert not verdict.findings, f"{verdict.findings[0]}\n{verdict}"
    sent_late = "select count(*) from attempts where resent_at - claimed_at > interval '2 days'"
    assert int(database.query(sent_late)) == 1


def test_even_a_short_plan_has_every_story():
    steps = draw_plan(7, schedules=24, weeks=2).steps
    assert {name for step in steps for name, _ in step.stories} == set(STORIES)


def test_a_seed_always_draws_the_same_actions_and_faults():
    assert draw_plan(7, 50, 4) == draw_plan(7, 50, 4)
    assert draw_plan(7, 50, 4).steps != draw_plan(8, 50, 4).steps


def test_the_auditor_uses_none_of_dulys_code():
    folder = ROOT / "tests" / "simulation"
    paths = [folder / "diary.py", *(folder / "auditor").glob("*.py")]
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_text()))]
    names = [n.module for n in nodes if isinstance(n, ast.ImportFrom)]
    names += [a.name for n in nodes if isinstance(n, ast.Import) for a in n.names]
    its_own = ("tests.simulation.auditor", "tests.simulation.diary")
    others = {name.partition(".")[0] for name in names if not name.startswith(its_own)}
    assert "sqlite3" in others
    assert others <= sys.stdlib_module_names


@pytest.mark.parametrize("mutation", MUTATIONS, ids=lambda mutation: mutation.name)
def test_each_mutation_still_fits_the_code(mutation):
    for path, old, _ in mutation.edits:
        assert (ROOT / path).read_text().count(old) == 1
    for path, name in (test.partition("[")[0].split("::") for test in mutation.tests):
        assert f"def {name}(" in (ROOT / path).read_text()


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("tests.mutations nonsense", "no revalidation"),
        ("tests.simulation.many --seeds 5-1", "the first and the last"),
        ("tests.simulation.many --logs Makefile", "Give a folder"),
        ("tests.chaos.run --rounds 0", "1 or more"),
    ],
)
def test_a_run_with_an_option_that_cannot_work_is_refused(command, remedy):
    done = subprocess.run(
        [sys.executable, "-m", *command.split()], cwd=ROOT, capture_output=True, text=True
    )
    assert (done.returncode, remedy in done.stderr) == (2, True)
