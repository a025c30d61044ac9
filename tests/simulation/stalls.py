"""Ending a seed that has stalled or run out of time, with a report of who is waiting."""

from collections import Counter
from pathlib import Path

import trio

_LONGEST_SECONDS = 120  # between two moves of the clock
_BUSY_CONNECTIONS = """
    select state, wait_event, now() - xact_start, left(regexp_replace(query, '\\s+', ' ', 'g'), 200)
    from pg_stat_activity
    where datname = current_database() and state <> 'idle' and pid <> pg_backend_pid()"""
# The clock stops each time that Duly asks a provider after one of these.
_MOST_CHECKED = """
    select provider, rail, user_id, payment_id, claimed_at, checks || ' checks' from attempts
    where outcome is null and checks > 0 order by checks desc limit 5"""


async def watch(site, most_seconds):
    advances, why = None, f"It had not ended after {most_seconds:.0f} s. Is the machine busy?"
    with trio.move_on_after(most_seconds):
        while advances != site.advances:
            advances = site.advances
            await trio.sleep(_LONGEST_SECONDS)
        why = f"Its clock has not been moved for {_LONGEST_SECONDS} s."
    waits = Counter(map(_place_of, _tasks_under(trio.lowlevel.current_root_task())))
    report = [f"{why} It had reached {site.network.now()}."]
    report += [f"{count} at {place}" for place, count in waits.items() if place]
    report += [await site.sql(_BUSY_CONNECTIONS), await site.sql(_MOST_CHECKED)]
    raise AssertionError("\n".join(report))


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
