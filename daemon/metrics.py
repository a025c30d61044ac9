"""What this process counts for Prometheus. No label ever names a user."""

from datetime import timedelta

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.exposition import generate_latest
from prometheus_client.registry import Collector

from actors.runtime.metrics import FailureKind
from storage.model.payments import Payment

_LATENESS_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 1, 10, 60, 600, 3600, 86_400)


class Metrics:
    """This process's counters and histograms of releases, outcomes and calls to providers."""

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
        self._failures = Counter(
            "duly_integration_failures",
            "Failures of the bank's folders, of deliveries, and of reading providers' webhooks.",
            ["kind"],
            registry=registry,
        )
        for kind in FailureKind:  # each starts at zero, or Prometheus would miss its first rise
            self._failures.labels(kind)

    def released(self, payment: Payment, lateness: timedelta) -> None:
        self._lateness.labels(payment.rail).observe(lateness.total_seconds())

    def finished(self, payment: Payment) -> None:
        self._outcomes.labels(payment.rail, payment.state, payment.reason or "").inc()

    def called(self, endpoint: str, status: int | None, seconds: float) -> None:
        self._calls.labels(endpoint, status or "no_reply").observe(seconds)

    def count_failure(self, kind: FailureKind) -> None:
        self._failures.labels(kind).inc()

    def render(self, gauges: Collector) -> bytes:
        return generate_latest(self._registry) + generate_latest(gauges)
