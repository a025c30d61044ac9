"""What a stretch of work costs the daemons and the database, and how long its scrapes take."""

import threading
from contextlib import contextmanager
from dataclasses import astuple, dataclass

import httpx

from tests.bench.site import cpu_seconds, percentile

_SCRAPE_SECONDS = 15
_OF_THE_DATABASE = "from pg_stat_database where datname = current_database()"


@dataclass
class Costs:
    daemon_cpu_ms: float
    database_cpu_ms: float
    pages_read: float
    pages_read_from_files: float
    rows_written: float
    log_bytes: float
    stored_bytes: float
    sent_bytes: float

    @classmethod
    def so_far(cls, site):
        return cls(
            cpu_seconds(site.daemons) * 1000,
            site.server.cpu_seconds() * 1000,
            site.figure(f"blks_hit + blks_read {_OF_THE_DATABASE}"),
            site.figure(f"blks_read {_OF_THE_DATABASE}"),
            site.figure(f"tup_inserted + tup_updated {_OF_THE_DATABASE}"),
            site.figure("pg_current_wal_lsn() - '0/0'"),
            site.figure("pg_database_size(current_database())"),
            site.stub.ask("progress").get("bytes_in", 0),
        )

    def since(self, before, payments):
        pairs = zip(astuple(self), astuple(before), strict=True)
        return Costs(*((now - was) / payments for now, was in pairs))

    def __str__(self):
        return ", ".join(f"{name} {value:,.2f}" for name, value in vars(self).items())


@contextmanager
def scraped(site):
    """As Prometheus would, from whichever daemon is running."""
    took, failed, ended = [], [], threading.Event()

    def scrape():
        while not ended.wait(_SCRAPE_SECONDS):
            for daemon in site.daemons[-1:]:
                try:
                    reply = httpx.get(
                        f"{daemon.ready['admin']}/metrics", trust_env=False, timeout=10
                    )
                except httpx.TransportError:
                    failed.append(daemon in site.daemons)  # or else it has been stopped
                else:
                    took.append(reply.elapsed.total_seconds())
                    failed.append("duly_database_up 1" not in reply.text)

    (thread := threading.Thread(target=scrape, daemon=True)).start()
    yield
    ended.set()
    thread.join()
    times = f"p50 {percentile(took, 0.5):.1f} s, most {max(took):.1f} s"
    print(f"{len(took)} scrapes: {times}, {sum(failed)} failed")
