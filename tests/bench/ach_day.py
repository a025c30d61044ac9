"""One business date of ACH by Nacha files: a payroll, the window's files, and their settlement."""

import shutil
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from random import Random

from gateway.simulator.nacha_bank import SimulatedBank
from tests.bench.meters import Costs
from tests.bench.site import megabytes, until
from tests.bench.timeliness import bring_forward, lateness_of, spread_of
from tests.rig.nacha import payroll, records

HEADER = "user_id,name,amount,start,repeat,routing_number,account_number,direction"
SOFT_CUTOFF = "2027-01-06T03:15:00Z"
_OTHERS_PER_SECOND = 10
_WINDOW = "rail = 'ach' and window_date = '2027-01-05' and window_name = 'standard'"
_SESSION = "rail_sessions where rail = 'ach' and business_date = '2027-01-05' and name = 'standard'"


def debits(numbers):
    return (f"u{n:07},Gym,45.00,2027-01-06,monthly,021000021,{n}1234,debit" for n in numbers)


def send_by_file(site):
    for name in ("bank", "data"):  # of any earlier site on this server
        shutil.rmtree(site.commands.folder / name, ignore_errors=True)
    for name in ("outgoing", "incoming"):
        (site.commands.folder / "bank" / name).mkdir(parents=True)
    bank = {"DULY_BANK__PROVIDER": "nacha", "DULY_BANK__MAX_IN_FLIGHT": "256"}
    site.commands.env |= bank | {"DULY_NACHA__FOLDER": str(site.commands.folder / "bank")}


def import_wages(site, count):
    """Returns the payroll's file, the entries imported in a second, and the peak memory."""
    draw = Random(1)
    wages = [("22", f"{n}1234", draw.randint(50_000, 400_000), f"WORKER {n}") for n in range(count)]
    (path := site.commands.folder / "payroll.ach").write_bytes(payroll(wages, effective="270106"))
    site.set_clock("2027-01-05T15:00:00Z")
    seconds, peak = site.run("import", path, "--user", "acme")
    return path.read_bytes(), count / seconds, peak


def file_the_window(site, payments, others=0):
    """From when Duly chooses to begin. `others` is how many card payments come due meanwhile."""
    site.set_clock("2027-01-05T20:00:00Z")
    with site.serving(2) as daemons:
        _watch(site, f"state = 'open' from {_SESSION}")
        site.database.query("update jobs set next_step_at = '2000-01-01' where name = 'ach_files'")
        _watch(site, "next_step_at > '2027-01-01' from jobs where name = 'ach_files'")
        early = site.figure(f"extract(epoch from soft_cutoff - releases_from) from {_SESSION}")
        start = datetime.fromisoformat(SOFT_CUTOFF) - timedelta(seconds=early)
        began, before = site.set_clock(start.isoformat()), Costs.so_far(site)
        earlier = site.stub.confirmed
        due = bring_forward(site, others, _OTHERS_PER_SECOND) if others else {}
        waiting = f"exists (select from payments where state = 'warehoused' and {_WINDOW})"
        peak = _watch(site, f"not {waiting}")
        if time.time() - began < early:  # what does not fill a file waits for the cutoff
            site.set_clock(SOFT_CUTOFF)
        unfiled = "exists (select from ach_entries where file_number is null and not abandoned)"
        peak = max(peak, _watch(site, f"not {unfiled} and bool_and(state = 'sent') from ach_files"))
        seconds, costs = time.time() - began, Costs.so_far(site).since(before, payments)
        site.until_paid(earlier + others)
    in_time = "count(*) from ach_entries e join ach_files f on f.number = e.file_number"
    assert site.figure(f"{in_time} where f.window_date = '2027-01-05'") == payments
    files = site.figure("count(*) from ach_files")
    print(
        f"A window of {payments:,}, by {len(daemons)}: began {early / 60:.0f} minutes before the "
        f"soft cutoff, and was in the bank's folder as {files:.0f} files after {seconds:.0f} s: "
        f"{payments / seconds:,.0f} a second, {peak:.0f} MB\n  {costs}"
    )
    if others:
        print("  Others' cards meanwhile:", spread_of(lateness_of(site, due, earlier)))


def settle(site, wages):
    folder, payments = site.commands.folder / "bank", site.figure("count(*) from ach_entries")
    bank = SimulatedBank(folder, lambda: datetime.now(UTC), acknowledges=True)
    open_day = """exists (select from rail_days
                          where business_date = '2027-01-05' and next_step is not null)"""
    with site.serving():
        before = Costs.so_far(site)
        for what, instant, done in (
            (
                "Acknowledgement",
                "2027-01-06T03:40:00Z",
                "bool_and(applied_status is not null) from ach_files",
            ),
            ("End of day", "2027-01-06T08:00:00Z", f"not {open_day}"),
            (
                "Settlement",
                "2027-01-06T13:30:00Z",
                "bool_and(applied_status = 'settled') from ach_files",
            ),
        ):
            bank.work()
            began, peak = site.set_clock(instant), _watch(site, done)
            print(
                f"{what}, for {payments:,.0f} entries: {time.time() - began:.0f} s, {peak:.0f} MB"
            )
        print(f"  {Costs.so_far(site).since(before, payments)}")

    sent = [path.read_bytes() for path in (folder / "received").iterdir()]
    ours = Counter(
        entry[:76] for file in sent for entry in records(file, "6") if entry[1:3] == "22"
    )
    assert ours == Counter(entry[:76] for entry in records(wages, "6"))
    cents = sum(int(records(file, "9")[0][43:55]) for file in sent)
    assert cents == int(records(wages, "9")[0][43:55])
    print(f"The payroll's ${cents / 100:,.2f} is in the files, entry for entry.")


def _watch(site, condition):
    """Until it holds. Returns the daemons' peak memory."""
    peaks = []

    def holds():
        peaks.extend(map(megabytes, site.daemons))
        return site.database.query(f"select {condition}") == "t"

    until(holds, pause=1)
    return max(peaks)
