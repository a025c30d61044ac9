"""One payroll, from a Nacha file through kick-off to an outgoing file and its settlement.

    python -m tests.bench.payroll [ENTRIES]

It runs the installed `duly` on an embedded PostgreSQL, with the simulator as the bank.
"""

import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import trio

from storage.cluster import embedded_cluster
from tests.rig.clients import Client, new_http
from tests.rig.nacha import payroll, records
from tests.rig.postgres import TestDatabase
from tests.rig.processes import DULY, Commands


@contextmanager
def timed(what):
    began = time.monotonic()
    yield
    print(f"{what:42}{time.monotonic() - began:7.1f} s", flush=True)


async def run(count, folder, database):
    draw, duly = random.Random(1), Commands(folder)
    wages = [("22", f"{n}1234", draw.randint(50_000, 400_000), f"WORKER {n}") for n in range(count)]
    (folder / "payroll.ach").write_bytes(content := payroll(wages))
    duly.env |= {
        "DULY_MODE": "sandbox",
        "DULY_DATABASE_URL": database.url,
        "DULY_CLOCK_START": "2027-01-06T12:00:00Z",
        "DULY_BANK__PROVIDER": "nacha",
    }
    with timed("Import"):
        command = [DULY, "import", folder / "payroll.ach", "--user", "acme", "--json"]
        await trio.run_process(command, env=duly.env, stdout=subprocess.DEVNULL)
    daemon, peak = await duly.start("serve"), 0
    token = duly.json("token", "--user", "bench", "--scope", "operator")["token"]

    async def step(what, instant, done):
        nonlocal peak
        await operator.post("/clock", {"jump_to": instant})
        with timed(what):
            while database.query(f"select {done}") != "t":
                peak = max(peak, psutil.Process(daemon.pid).memory_info().rss)
                await trio.sleep(0.5)

    try:
        async with new_http() as http:
            operator = Client(http, lambda: daemon.ready["admin"], token)
            for what, instant, done in (
                (
                    "Kick-off to the last entry",
                    "2027-01-07T11:00:00Z",
                    f"coalesce(max(number), 0) >= {count} from ach_entries",
                ),
                (
                    "Cutoff to the file at the bank",
                    "2027-01-08T03:15:00Z",
                    "count(*) > 0 from ach_files where state in ('sent', 'acknowledged')",
                ),
                (
                    "Acknowledgement of every payment",
                    "2027-01-08T03:40:00Z",
                    "count(*) > 0 from ach_files where told is not null",
                ),
                (
                    "Settlement of every payment",
                    "2027-01-08T13:30:00Z",
                    "count(*) > 0 from ach_files where told = 'settled'",
                ),
            ):
                await step(what, instant, done)
    finally:
        duly.end_all()

    (sent,) = [path.read_bytes() for path in (folder / "data" / "bank" / "received").iterdir()]
    ours, theirs = [Counter(entry[:76] for entry in records(each, "6")) for each in (sent, content)]
    assert ours == theirs
    assert records(sent, "9")[0][13:55] == records(content, "9")[0][13:55]
    cents = sum(entry[2] for entry in wages)
    assert database.query("select sum(amount_cents) from postings") == str(cents)
    print(f"{count:,} entries and ${cents / 100:,.2f} in one file, equal to the cent.")
    print(f"The daemon's peak memory was {peak / 2**20:.0f} MB.")
    with timed("Audit"):
        await trio.run_process([DULY, "audit"], env=duly.env)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, embedded_cluster(Path(scratch) / "postgres") as url:
        (database := TestDatabase(url, "bench")).create()
        trio.run(run, int(sys.argv[1]) if sys.argv[1:] else 200_000, Path(scratch), database)
