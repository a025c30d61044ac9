"""Duly draining a herd of card payments that all come due at one instant."""

import time
from dataclasses import dataclass

from tests.bench.site import DUE, cpu_seconds, memory

_WRITTEN = "pg_current_wal_lsn() - '0/0'"
_STORED = "pg_database_size(current_database())"
_OF_THE_DATABASE = "from pg_stat_database where datname = current_database()"


@dataclass
class Drained:
    """Each cost is for one payment."""

    per_second: float
    peak_megabytes: float
    daemon_cpu_ms: float
    database_cpu_ms: float
    wal_bytes: float
    stored_bytes: float
    pages_read: float
    rows_written: float
    sent_bytes: float


def at_once(latency_ms, processes):
    """In each process: enough that the provider's latency is not the limit."""
    return 1024 // processes if latency_ms else 256


def drain(site, payments, latency_ms=0, processes=1):
    def meters():
        return (
            cpu_seconds(daemons) * 1000,
            site.server.cpu_seconds() * 1000,
            site.figure(_WRITTEN),
            site.figure(_STORED),
            site.figure(f"blks_hit + blks_read {_OF_THE_DATABASE}"),
            site.figure(f"tup_inserted + tup_updated {_OF_THE_DATABASE}"),
            site.stub.ask("progress").get("bytes_in", 0),
        )

    site.stub.ask("configure", latency_ms=latency_ms)
    in_flight = at_once(latency_ms, processes)
    daemons, peaks = site.serve(processes, DULY_CARD__MAX_IN_FLIGHT=str(in_flight)), []
    began = site.set_clock(DUE, in_seconds=3)
    time.sleep(2.5)
    before = meters()
    site.stub.until(payments, lambda: peaks.append(max(map(memory, daemons))))
    while site.figure("count(*) from payments where state in ('released', 'submitted')"):
        time.sleep(0.1)
    costs = [(after - was) / payments for after, was in zip(meters(), before, strict=True)]
    site.commands.end_all()
    return Drained(site.stub.rate(began), max(peaks) / 2**20, *costs)
