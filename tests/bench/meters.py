"""What a stretch of work costs the daemons and the database, for each payment."""

from dataclasses import astuple, dataclass

from tests.bench.site import cpu_seconds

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
