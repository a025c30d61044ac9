"""The gauges that are read at each scrape. Those from the database are alike in every process."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from actors.engine import Engine
from actors.operations import return_rates
from actors.operations.alert_monitor import Alert
from actors.operations.alerts import KINDS
from actors.operations.return_rates import ReturnRate
from storage.errors import Unavailable
from storage.model.operator.rails import RailSession, SessionState
from storage.postgres.database import Connection, Database
from storage.tables.installation import installation
from storage.tables.operations import monitoring
from storage.tables.operations.monitoring import Backlog, HealthMeasures
from storage.tables.rails import rail_days

_AROUND = timedelta(days=7)


@dataclass(frozen=True)
class Gauges(Collector):
    """The gauges of one scrape, as a Prometheus collector."""

    families: list[Metric] = field(default_factory=list)

    def collect(self) -> Iterator[Metric]:
        return iter(self.families)

    def one(self, name: str, words: str, value: float) -> None:
        """Add a gauge that has no labels."""
        self.families.append(GaugeMetricFamily(f"duly_{name}", words, value=float(value)))

    def many(self, name: str, words: str, labels: str, values: Mapping[Any, float]) -> None:
        """Add a gauge with labels, whose names are separated by spaces."""
        family = GaugeMetricFamily(f"duly_{name}", words, labels=labels.split())
        for key, value in values.items():
            family.add_metric(list(map(str, key)), float(value))
        self.families.append(family)


async def read_gauges(database: Database, engine: Engine) -> Gauges:
    """Read every gauge. If the database is down, this process's own are still given."""
    gauges, answered = Gauges(), False
    with suppress(Unavailable):
        async with database.connection() as conn:
            await _of_database(gauges, conn, engine)
        answered = True
    statistics, cleared = engine.statistics(), engine.has_cleared()
    gauges.one("database_up", "Whether the database answered this scrape.", answered)
    failures = database.failure_log.count
    words = "Statements and connections that the database has failed."
    gauges.families.append(CounterMetricFamily("duly_database_failures", words, value=failures))
    gauges.one("guard_cleared", "Whether the restore guard is current.", cleared)
    gauges.one("leases_held", "Shards that this process holds.", len(engine.shards()))
    gauges.one("wheel_timers", "Payments on this process's timer wheel.", statistics.timers)
    gauges.one("user_actors", "Users' actors running in this process.", statistics.actors)
    gauges.one("payments_queued", "Payments in this process's mailboxes.", statistics.queued)
    gauges.one("payments_in_flight", "Payments that this process is making.", statistics.in_flight)
    return gauges


async def _of_database(gauges: Gauges, conn: Connection, engine: Engine) -> None:
    now = (await installation.status(conn)).now
    _of_backlog(gauges, await monitoring.backlog(conn, now))
    _of_alerts(gauges, await engine.alerts(conn))
    _of_vitals(gauges, await monitoring.vitals(conn, now))
    _of_returns(gauges, await engine.return_rates(conn))
    span = (now - _AROUND).date(), (now + _AROUND).date()
    _of_sessions(gauges, await rail_days.sessions(conn, None, *span))


def _of_backlog(gauges: Gauges, backlog: list[Backlog]) -> None:
    for name, words, attribute in (
        ("shard_owned", "Whether a process holds the shard's lease.", "owned"),
        ("payments_due", "Due and not yet claimed.", "due"),
        ("oldest_due_age_seconds", "How long the oldest of those has waited.", "waited_seconds"),
        ("payments_unfinished", "Claimed, and not yet settled or failed.", "in_flight"),
    ):
        gauges.many(name, words, "shard", {(b.shard,): getattr(b, attribute) for b in backlog})


def _of_alerts(gauges: Gauges, alerts: list[Alert]) -> None:
    found = {alert.kind: alert for alert in alerts}
    every = {(kind, severity): found.get(kind) for kind, (severity, _) in KINDS.items()}
    counts = {k: a.count if a else 0 for k, a in every.items()}
    gauges.many("alerts", "Items behind each alert.", "kind severity", counts)
    dollars = {(alert.kind,): alert.amount_cents / 100 for alert in alerts}
    gauges.many("alert_amount_dollars", "The money behind each alert.", "kind", dollars)


def _of_vitals(gauges: Gauges, vitals: HealthMeasures) -> None:
    gauges.one("payments_unknown", "Submitted, with no answer yet.", vitals.unknown)
    gauges.one("outbox_age_seconds", "Age of the oldest undelivered notice.", vitals.outbox_seconds)


def _of_returns(gauges: Gauges, rates: list[ReturnRate]) -> None:
    """Add the whole site's rates. Each originator's are in the admin API."""
    debits = sum(rate.debits for rate in rates if rate.kind == "overall")
    gauges.one("ach_debits", "ACH debits sent on the closed business dates of 60 days.", debits)
    ratios = {
        (kind,): sum(rate.returns for rate in rates if rate.kind == kind) / max(debits, 1)
        for kind in return_rates.LEVELS
    }
    gauges.many("ach_return_ratio", "Returns in 60 days, over those debits.", "kind", ratios)


def _of_sessions(gauges: Gauges, sessions: list[RailSession]) -> None:
    live = [each for each in sessions if each.state is not SessionState.ROLLED]
    counts = {
        (rail, window, state): sum((s.rail, s.name, s.state) == (rail, window, state) for s in live)
        for rail, window in {(each.rail, each.name) for each in sessions}
        for state in SessionState
        if state is not SessionState.ROLLED
    }
    gauges.many("rail_sessions", "Sessions in each state.", "rail window state", counts)
