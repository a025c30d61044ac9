"""Ending a seed whose clock has stopped, with a report of what each task was waiting for."""

from collections import Counter
from pathlib import Path

import trio

_LONGEST_SECONDS = 120  # between two moves of the clock
_BUSY_CONNECTIONS = """
    select state, wait_event, now() - xact_start, left(regexp_replace(query, '\\s+', ' ', 'g'), 200)
    from pg_stat_activity
    where datname = current_database() and state <> 'idle' and pid <> pg_backend_pid()"""


async def watch(site, longest_seconds=_LONGEST_SECONDS):
    while True:
        advances = site.advances
        await trio.sleep(longest_seconds)
        if site.advances == advances:
            waits = Counter(map(_place_of, _tasks_under(trio.lowlevel.current_root_task())))
            report = [f"{count} at {place}" for place, count in waits.items() if place]
            stall = f"The clock has stood at {site.network.now()} for {longest_seconds} s."
            raise AssertionError("\n".join([stall, *report, await site.sql(_BUSY_CONNECTIONS)]))


def _tasks_under(task):
    yield task
    for nursery in task.child_nurseries:
        for child in nursery.child_tasks:
            yield from _tasks_under(child)


def _place_of(task):
    """The task's calls, outermost first, without those inside libraries."""
    calls = [(frame.f_code, line) for frame, line in task.iter_await_frames()]
    return " > ".join(
        f"{Path(code.co_filename).name}:{line} {code.co_name}"
        for code, line in calls
        if "-packages" not in code.co_filename
    )
