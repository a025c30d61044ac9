"""Prometheus metrics. No label ever names a user."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.exposition import generate_latest
from prometheus_client.registry import Collector

from actors.engine import Engine
from actors.watchdog import KINDS, Alert
from storage.oversight import Backlog
from storage.records import Payment

_LATENESS_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 1, 10, 60, 600, 3600, 86_400)


@dataclass(frozen=True, slots=True)
class DatabaseFigures:
    backlog: list[Backlog]
    alerts: list[Alert]


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._lateness = Histogram(
            "duly_release_lateness_seconds",
            "From a payment's release_at to its claim.",
            ["rail"],
            buckets=_LATENESS_BUCKETS,
            registry=registry,
        )
        self._outcomes = Counter(
            "duly_payment_outcomes",
            "Payments that this process saw settle, fail or be parked.",
            ["rail", "state", "reason"],
            registry=registry,
        )
        self._calls = Histogram(
            "duly_provider_request_duration_seconds",
            "Calls to the providers, by endpoint and status.",
            ["endpoint", "status"],
            registry=registry,
        )

    def released(self, payment: Payment, lateness: timedelta) -> None:
        self._lateness.labels(payment.rail).observe(lateness.total_seconds())

    def finished(self, payment: Payment) -> None:
        self._outcomes.labels(payment.rail, payment.state, payment.reason or "").inc()

    def called(self, endpoint: str, status: int | None, seconds: float) -> None:
        self._calls.labels(endpoint, status or "no_reply").observe(seconds)

    def render(self, engine: Engine, figures: DatabaseFigures | None) -> bytes:
        return generate_latest(self._registry) + generate_latest(_Gauges(engine, figures))


@dataclass(frozen=True)
class _Gauges(Collector):
    engine: Engine
    figures: DatabaseFigures | None

    def collect(self) -> Iterator[Metric]:
        engine, users = self.engine, self.engine.users.statistics()
        for name, words, value in (
            ("database_up", "Whether the database answered this scrape.", self.figures is not None),
            ("guard_cleared", "Whether the restore guard is current.", engine.guard.has_cleared()),
            ("leases_held", "Shards that this process holds.", len(engine.leaseholder.epochs)),
            ("wheel_timers", "Payments on this process's timer wheel.", engine.loader.timers),
            ("user_actors", "Users' actors running in this process.", users.actors),
            ("payments_queued", "Payments in this process's mailboxes.", users.queued),
            ("payments_in_flight", "Payments that this process is working on.", users.in_flight),
        ):
            yield GaugeMetricFamily(f"duly_{name}", words, value=float(value))
        if self.figures is None:
            return
        due = GaugeMetricFamily("duly_payments_due", "Due and not yet claimed.", labels=["shard"])
        for backlog in self.figures.backlog:
            due.add_metric([str(backlog.shard)], backlog.due)
        yield due
        alerts = GaugeMetricFamily(
            "duly_alerts", "Items behind each alert.", labels=["kind", "severity"]
        )
        counts = {alert.kind: alert.count for alert in self.figures.alerts}
        for kind, (severity, _) in KINDS.items():
            alerts.add_metric([kind, severity], counts.get(kind, 0))
        yield alerts
