"""Run seeds of the simulation, and exit 1 if any has a finding."""

import argparse
import os
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import trio

from daemon.cli.startup import tune_garbage_collector
from daemon.logs import configure_logs
from gateway.rendering.words import counted
from storage.postgres.cluster import embedded_cluster
from tests.rig.options import at_least, seed_range
from tests.rig.postgres import TestDatabase
from tests.simulation.plan import draw_plan
from tests.simulation.run import Verdict, simulate

_LONGEST_SECONDS = 600  # for a seed that has a core to itself
_TO_REPORT_SECONDS = 15


def run_seed(url, options, seed):
    longest_seconds = _LONGEST_SECONDS * max(options.jobs / os.cpu_count(), 1)
    plan = draw_plan(seed, options.schedules, options.weeks)

    async def run(folder):
        with trio.fail_after(longest_seconds):  # which also bounds its start and its stop
            return await simulate(plan, database, folder, longest_seconds - _TO_REPORT_SECONDS)

    (database := TestDatabase(url, f"seed_{seed}")).create()
    log = options.logs / f"seed-{seed}.log" if options.logs else Path(os.devnull)
    with TemporaryDirectory() as folder, log.open("w") as file, redirect_stderr(file):
        configure_logs("info")
        tune_garbage_collector()
        try:
            return trio.run(run, Path(folder))
        except trio.TooSlowError:
            finding = f"It had not stopped after {longest_seconds:.0f} s."
            return Verdict(seed, 0, 0, Counter(), [finding])
        except Exception as error:
            return Verdict(seed, 0, 0, Counter(), _tracebacks(error))
        finally:
            database.drop()


def _tracebacks(error):
    """Of the errors themselves, without the groups that each nursery wraps them in."""
    if isinstance(error, BaseExceptionGroup):
        return [text for each in error.exceptions for text in _tracebacks(each)]
    return ["".join(traceback.format_exception(error))]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--seeds", type=seed_range, default="1-10", help="one, or a range")
    parser.add_argument("--schedules", type=at_least(8), default=200, help="in each seed")
    parser.add_argument("--weeks", type=int, default=6, choices=range(1, 10), help="of faults")
    jobs = os.cpu_count() * 3 // 2  # a seed spends part of its time waiting
    parser.add_argument("--jobs", type=at_least(1), default=jobs, help="seeds at once")
    parser.add_argument("--logs", type=Path, help="a folder for the daemons' logs")
    options = parser.parse_args()
    if options.logs:
        try:
            options.logs.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            parser.error(f"--logs {options.logs}: {error.strerror}. Give a folder, or a new name.")
    seeds, verdicts = options.seeds, []
    with TemporaryDirectory() as scratch, embedded_cluster(Path(scratch)) as url:
        TestDatabase(url, "postgres").skip_the_disk()
        with ProcessPoolExecutor(options.jobs, max_tasks_per_child=1) as pool:
            for verdict in pool.map(partial(run_seed, url, options), seeds):
                print(verdict, flush=True)
                verdicts.append(verdict)
    faults = sum((verdict.faults for verdict in verdicts), Counter())
    for kind, count in faults.most_common():
        print(f"{count:8,}  {kind}")
    failed = [verdict.seed for verdict in verdicts if verdict.findings]
    payments = sum(verdict.payments for verdict in verdicts)
    stories = sum(verdict.stories for verdict in verdicts)
    totals = f"{payments:,} payments, {stories:,} careless users, {faults.total():,} faults"
    print(f"{counted(len(seeds), 'seed')}, {totals}.")
    print(f"Failed: {failed or 'none'}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
