"""What every benchmark stands on: a database with fsync on, the stub, and real daemons."""

import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil
import trio

from storage.postgres.cluster import embedded_cluster
from tests.rig.postgres import TestDatabase
from tests.rig.processes import Commands, cluster_processes, free_port
from tests.rig.released import PROGRAM
from tests.rig.world import CSV_HEADER, START, csv_row

DUE = "2027-01-05T11:00:00Z"
# As any server of this size would have them. Durability is as PostgreSQL comes.
_SERVER = {
    "shared_buffers": "4GB",
    "max_wal_size": "8GB",
    "checkpoint_timeout": "15min",
    "maintenance_work_mem": "512MB",
    "random_page_cost": "1.1",
    "max_connections": "300",
}
_numbers = count()
# A copy with its original's stamp would hold every payment. A peer's database has no stamp.
_FORGET_STAMP = """
do $$ begin if to_regclass('stamp') is not null then delete from stamp; end if; end $$
"""


@contextmanager
def open_server():
    with TemporaryDirectory() as scratch:
        with embedded_cluster(folder := Path(scratch) / "postgres") as url:
            for name, value in _SERVER.items():
                TestDatabase(url, "postgres").admin(f"alter system set {name} = '{value}'")
        with embedded_cluster(folder) as url:
            yield Server(url, folder)


class Server:
    def __init__(self, url, folder):
        self.url, self.folder = url, folder

    def cpu_seconds(self):
        """A backend that ends meanwhile leaves its time to its parent, so all are read again."""
        while True:
            with suppress(psutil.NoSuchProcess):
                return sum(sum(each.cpu_times()[:4]) for each in cluster_processes(self.folder))

    @contextmanager
    def site(self, like=None, released=None):
        """With an empty database, or a copy of another site's.

        With `released`, a folder that has the released version, it runs that.
        """
        database = TestDatabase(self.url, f"bench_{next(_numbers)}")
        template = f"template {like.database.name} strategy file_copy" if like else ""
        database.admin(f"create database {database.name} {template}")
        released = like.released if like else released
        if like and not released:  # or the restore guard would hold the copy, which is meant to run
            database.query(_FORGET_STAMP)
        with ExitStack() as stack:
            stack.callback(database.drop)
            site = Site(self, database, stack.enter_context(open_stub()), released)
            stack.callback(site.commands.end_all)
            yield site


@contextmanager
def open_stub():
    port, mail_port = free_port(), free_port()
    command = [sys.executable, "-m", "tests.bench.stub", str(port), str(mail_port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            with httpx.Client(
                base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120
            ) as http:
                yield Stub(http, mail_port)
        finally:
            process.kill()


class Stub:
    def __init__(self, http, mail_port):
        self._http, self.url, self.mail_port = http, str(http.base_url), mail_port

    def ask(self, what, **given):
        return self._http.post(f"/{what}", json=given).json()

    @property
    def confirmed(self):
        return self.ask("progress")["confirmed"]

    def rate(self, began, after=0):
        """Payments a second, from `began` to the last confirm. None may have come twice."""
        confirms = self.ask("confirms", after=after)
        assert len(dict(confirms)) == len(confirms), "a payment was confirmed twice"
        return len(confirms) / (confirms[-1][1] - began)


class Site:
    def __init__(self, server, database, stub, released):
        self.server, self.database, self.stub, self.released = server, database, stub, released
        self._program = {"program": PROGRAM, "PYTHONPATH": str(released)} if released else {}
        self.commands = Commands(server.folder.parent)
        self.commands.env |= {
            "DULY_MODE": "sandbox",
            "DULY_DATABASE_URL": database.url,
            "DULY_CLOCK_START": START,
            "DULY_CARD__URL": stub.url,
            "DULY_CARD__REQUESTS_PER_SECOND": "1000000",
            "DULY_CARD__MAX_IN_FLIGHT": "256",
        }
        self.daemons, self.said = [], ""

    def load(self, rows, header=CSV_HEADER):
        """Returns the import's seconds and its peak memory in megabytes."""
        with (path := self.commands.folder / "schedules.csv").open("w") as file:
            file.writelines(f"{line}\n" for line in chain([header], rows))
        return self.run("import", path)

    def run(self, *args):
        began, peak, process = (
            time.monotonic(),
            0,
            self.commands.spawn(*map(str, args), **self._program),
        )
        while process.poll() is None:
            peak = max(peak, megabytes(process))
            time.sleep(0.1)
        self.said = process.log.read_text()
        assert process.returncode == 0, self.said[-3000:]
        return time.monotonic() - began, peak

    def rest(self):
        self.database.query("vacuum analyze")
        self.database.query("checkpoint")

    def start(self, *options, **env):
        daemon = trio.run(lambda: self.commands.start("serve", *options, **self._program, **env))
        self.daemons.append(daemon)
        return daemon

    @contextmanager
    def serving(self, processes=1, **env):
        """Once each has its share of the shards."""
        daemons = [self.start(**env) for _ in range(processes)]
        even = "select count(*) from leases where expires_at > now() group by owner"
        until(lambda: self.database.query(even).split() == [str(8 // processes)] * processes)
        time.sleep(1)  # for the restore guard
        yield daemons
        self.stop()

    def stop(self):
        daemons, self.daemons = self.daemons, []
        for daemon in daemons:
            daemon.terminate()
        for daemon in daemons:
            daemon.wait()

    def set_clock(self, instant, in_seconds=0):
        """Returns the real time at which the clock reads that instant.

        Reminders count as sent, as they would have been three days before.
        """
        at = time.time() + in_seconds
        offset_us = round((datetime.fromisoformat(instant).timestamp() - at) * 1e6)
        table, job = ("marks", "lookout") if self.released else ("watermarks", "reminders")
        self.database.query(
            f"update installation set clock_offset_us = {offset_us};"
            f"insert into {table} values ('{job}', '2027-02-01') "
            "on conflict (name) do update set at = excluded.at"
        )
        return at

    def until_paid(self, confirmed, meanwhile=lambda: None):
        until(lambda: meanwhile() or self.stub.confirmed >= confirmed)
        busy = "count(*) from payments where state in ('released', 'submitted') and rail = 'card'"
        until(lambda: not self.figure(busy))

    def figure(self, sql):
        return float(self.database.query(f"select {sql}"))


def schedules(numbers, start="2027-01-05"):
    return (csv_row(f"u{number:07}", start=start, repeat="monthly") for number in numbers)


def until(done, pause=0.25):
    deadline = time.monotonic() + 3600
    while not done():
        assert time.monotonic() < deadline, "it has stopped"
        time.sleep(pause)


def megabytes(process):
    return psutil.Process(process.pid).memory_info().rss / 2**20


def cpu_seconds(processes):
    return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes)


def percentile(values, share):
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]
