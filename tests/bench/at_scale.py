"""One site of many users with a long past, taken through a day of small troubles."""

import signal
import time
from itertools import islice

from tests.bench import ach_day, timeliness
from tests.bench.api import api
from tests.bench.drain import drain
from tests.bench.meters import scraped
from tests.bench.site import schedules
from tests.rig.history import add_history
from tests.rig.world import CSV_HEADER


def at_scale(server, users):
    with server.site() as site:
        move_in(site, users)
        with scraped(site):
            a_quiet_day(site, users)
        audit(site, "--since", "2027-01-01")
        archive(site)


def move_in(site, users, months=10):
    ach_day.send_by_file(site)
    numbers, timed = iter(range(users)), f"{CSV_HEADER},time"
    for kind, count, header, rows in (
        ("card", users * 3 // 100, timed, lambda ns: at_noon(ns, "2027-01-04")),
        ("card", users * 3 // 10, timed, lambda ns: at_noon(ns, "2027-01-05")),
        ("ACH", users // 2, ach_day.HEADER, ach_day.debits),
        ("card", users, CSV_HEADER, lambda ns: schedules(ns, timeliness.SPARE_DATE)),
    ):
        seconds, peak = site.load(rows(chosen := list(islice(numbers, count))), header)
        rate = len(chosen) / seconds
        print(f"Import of {len(chosen):,} {kind} rows: {rate:,.0f} a second, {peak:.0f} MB")
    add_history(site.database, months, recent=6)  # a week's worth is not yet archived
    site.rest()
    finished = site.figure("count(*) from payments where state = 'settled'")
    gigabytes = site.figure("pg_database_size(current_database()) / 1e9")
    print(f"{users:,} users, {finished:,.0f} finished payments, {gigabytes:.0f} GB")


def a_quiet_day(site, users):
    site.set_clock("2027-01-04T12:00:00Z")
    timeliness.start_and_idle(site)
    timeliness.lateness(site, users * 6 // 1000)
    timeliness.rate_limit(site, users * 15 // 10_000)
    for stroke in (signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP):
        timeliness.takeover(site, stroke)
    api(site)
    for per_second in (40, 100):
        api(site, per_second, herd=min(users // 15, 5000))
    _herd(site, users * 3 // 100, "2027-01-04T17:00:00Z")


def audit(site, *options):
    seconds, _ = site.run("audit", *options)
    print(f"{site.said}That took {seconds:.0f} s.")


def archive(site):
    """For twenty seconds."""
    before = site.figure(archived := "count(*) from archived_payments")
    with site.serving():
        site.set_clock("2027-01-08T12:00:00Z")
        time.sleep(20)
    print(f"Archiving: {(site.figure(archived) - before) / 20:,.0f} a second")


def _herd(site, payments, due):
    print(f"A herd of {payments:,}: {drain(site, payments, due)}")


def at_noon(numbers, start="2027-01-05"):
    return (f"{row},12:00" for row in schedules(numbers, start))
