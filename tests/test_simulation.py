import ast
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.mutations import MUTATIONS
from tests.rig.extras import ROOT
from tests.simulation.plan import draw_plan
from tests.simulation.run import simulate


@pytest.mark.parametrize(("seed", "event"), [(2, "restore"), (3, "restore"), (4, "clock leap")])
async def test_a_short_simulation_pays_all_that_is_owed_once(database, tmp_path, seed, event):
    plan = draw_plan(seed, schedules=24, weeks=2)
    steps = (*plan.steps[:2], replace(plan.steps[2], event=event), *plan.steps[3:])
    verdict = await simulate(replace(plan, steps=steps), database, tmp_path)
    assert not verdict.findings, str(verdict)
    assert (verdict.payments > 30, verdict.faults.total() > 8) == (True, True)


def test_a_seed_always_draws_the_same_actions_and_faults():
    assert draw_plan(7, 50, 4) == draw_plan(7, 50, 4)
    assert draw_plan(7, 50, 4).steps != draw_plan(8, 50, 4).steps


def test_the_auditor_uses_none_of_dulys_code():
    tree = ast.parse((ROOT / "tests" / "simulation" / "auditor.py").read_text())
    names = [n.module for n in ast.walk(tree) if isinstance(n, ast.ImportFrom)]
    names += [a.name for n in ast.walk(tree) if isinstance(n, ast.Import) for a in n.names]
    assert {name.partition(".")[0] for name in names} <= sys.stdlib_module_names


@pytest.mark.parametrize("mutation", MUTATIONS, ids=lambda mutation: mutation.name)
def test_each_mutation_still_fits_the_code(mutation):
    assert (ROOT / mutation.path).read_text().count(mutation.old) == 1


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("tests.mutations nonsense", "no revalidation"),
        ("tests.simulation.many --seeds 5-1", "the first and the last"),
        ("tests.chaos.run --rounds 0", "1 or more"),
    ],
)
def test_a_run_that_would_check_nothing_is_refused(command, remedy):
    done = subprocess.run(
        [sys.executable, "-m", *command.split()], cwd=ROOT, capture_output=True, text=True
    )
    assert (done.returncode, remedy in done.stderr) == (2, True)
