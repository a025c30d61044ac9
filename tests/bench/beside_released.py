"""This version and the released one, doing the same work in turn on the same server."""

import time
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from gateway.simulator.nacha_bank import SimulatedBank
from tests.bench import ach_day
from tests.bench.drain import drain
from tests.bench.meters import Costs
from tests.bench.site import schedules, until
from tests.rig import released

_FILED = "coalesce(sum((totals ->> 'entries')::int), 0) from ach_files where state = 'sent'"
_ALL_TOLD = "not exists (select from outbox where not {})"


def beside_released(server, payments):
    with TemporaryDirectory() as folder:
        versions = (released.install(Path(folder)), None)
        for work in (cards, ach_by_file, payroll):
            theirs, ours = (measure(server, work, payments, version) for version in versions)
            for name in ours:
                ratio = ours[name] / theirs[name]
                print(f"{name:42}{theirs[name]:10,.1f}{ours[name]:10,.1f}{ratio:7.2f}", flush=True)


def measure(server, work, payments, version):
    with server.site(released=version) as site:
        return work(site, payments)


def cards(site, payments):
    seconds, _ = site.load(schedules(range(payments)))
    site.rest()
    drained = drain(site, payments)
    return {
        "Card rows imported a second": payments / seconds,
        "Cards drained a second": drained.per_second,
        **_for_each("card", drained.costs),
    }


def ach_by_file(site, payments):
    ach_day.send_by_file(site)
    columns = 7 if site.released else 8  # it has none for the direction
    rows = (ach_day.HEADER, *ach_day.debits(range(payments)))
    header, *rows = (",".join(row.split(",")[:columns]) for row in rows)
    importing, _ = site.load(rows, header)
    site.rest()
    bank = SimulatedBank(
        site.commands.folder / "bank", lambda: datetime.now(UTC), acknowledges=True
    )

    # The released version looks for entries to file every 30 seconds. That wait is left out.
    jobs = "duties" if site.released else "jobs"
    hurry = f"update {jobs} set next_step_at = '2000-01-01' where name = 'ach_files'"

    def seconds_until(instant, condition):
        began = site.set_clock(instant)
        until(lambda: site.database.query(f"{hurry}; select {condition}") == "t")
        return time.time() - began

    def none_is(state):
        in_flight = "state in ('released', 'submitted', 'acknowledged')"
        return f"not exists (select from payments where {in_flight} and state = '{state}')"

    site.set_clock("2027-01-05T10:50:00Z")  # after kick-off, and before any is due
    with site.serving(2):
        opened = "count(*) from rail_days where rail = 'ach' and business_date = '2027-01-05'"
        until(lambda: site.figure(f"{opened} and opened_at is not null"))
        before = Costs.so_far(site)
        filing = seconds_until(ach_day.SOFT_CUTOFF, f"{payments} = {_FILED}")
        bank.work()
        answering = seconds_until("2027-01-06T03:40:00Z", none_is("submitted"))
        ended = (
            "next_step is null from rail_days where rail = 'ach' and business_date = '2027-01-05'"
        )
        seconds_until("2027-01-06T08:00:00Z", ended)
        answering += seconds_until("2027-01-06T13:30:00Z", none_is("acknowledged"))
        seconds_until(
            "2027-01-06T13:35:00Z", _ALL_TOLD.format("sorted" if site.released else "fanned_out")
        )
        costs = Costs.so_far(site).since(before, payments)
    assert site.figure("count(*) from payments where state = 'settled'") == payments
    return {
        "ACH rows imported a second": payments / importing,
        "ACH, from due to the folder, a second": payments / filing,
        "ACH acknowledged and settled a second": payments / answering,
        **_for_each("ACH", costs),
    }


def payroll(site, payments):
    ach_day.send_by_file(site)
    site.load(schedules([0]))  # which makes the schema
    _, rate, peak = ach_day.import_wages(site, payments)
    return {"Payroll entries imported a second": rate, "Megabytes for that import": peak}


def _for_each(kind, costs):
    return {
        f"Daemons' CPU for each {kind} payment, ms": costs.daemon_cpu_ms,
        f"Database's CPU for each {kind} payment, ms": costs.database_cpu_ms,
        f"Log for each {kind} payment, kB": costs.log_bytes / 1000,
        f"Stored for each {kind} payment, kB": costs.stored_bytes / 1000,
    }
