"""Working out which alerts are firing.

Any process does so from the database when it is asked, so no job has to be healthy.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

import trio

from actors.commands.originators import approving
from actors.commands.reference_data import ReferenceCache
from actors.operations import forecast, return_rates
from actors.operations.alerts import KINDS, Severity
from actors.operations.forecast import Capacity
from actors.operations.return_rates import ReturnRate
from actors.rules.originators.approvals import WARNED_WITHIN
from actors.runtime.restore_clearance import RestoreClearance
from storage.postgres.database import Connection
from storage.tables.installation import installation
from storage.tables.operations import monitoring
from storage.tables.operations.monitoring import AlertTotal
from timers.rails import Rail

_LOOK_AHEAD = timedelta(days=7)
_SLOW_SECONDS = 0.25
_MOST_TIME_ON_A_SLOW_QUERY = 0.01


@dataclass(frozen=True, slots=True)
class Alert(AlertTotal):
    """One kind of fault that is present now, with its severity and what to do about it."""

    severity: Severity
    detail: str


class AlertMonitor:
    """Lists the alerts that are firing, the most serious first."""

    def __init__(
        self,
        reference_cache: ReferenceCache,
        clearance: RestoreClearance,
        capacities: Mapping[Rail, Capacity],
        own_company_id: str | None,
    ) -> None:
        self._reference_cache = reference_cache
        self._clearance = clearance
        self._capacities = capacities
        self._own_company_id = own_company_id
        self._overfull: list[AlertTotal] = []
        self._forecast_again_at = -math.inf
        self._rates: list[ReturnRate] = []
        self._rates_again_at = -math.inf

    async def alerts(self, conn: Connection) -> list[Alert]:
        troubles = [*await monitoring.alert_totals(conn), *await self._capacity(conn)]
        troubles += return_rates.alerts(await self.return_rates(conn))
        troubles += await self._approvals(conn)
        if (rail := self._clearance.failing_on) is not None and not self._clearance.has_cleared():
            backlog = await monitoring.backlog(conn, (await installation.status(conn)).now)
            cents = sum(shard.due_cents for shard in backlog)
            troubles.append(AlertTotal("releases_waiting", 1, cents, None, [rail]))
        order = list(KINDS)
        return [
            Alert(t.kind, t.count, t.amount_cents, t.since, t.examples, *KINDS[t.kind])
            for t in sorted(troubles, key=lambda trouble: order.index(trouble.kind))
        ]

    async def return_rates(self, conn: Connection) -> list[ReturnRate]:
        """Return each originator's rates. If that is slow, the last answer is kept for a while."""
        if (began := trio.current_time()) >= self._rates_again_at:
            try:
                self._rates = await return_rates.current(conn, self._own_company_id)
            finally:
                self._rates_again_at = _again_at(began)
        return self._rates

    async def _approvals(self, conn: Connection) -> list[AlertTotal]:
        status = await installation.status(conn)
        timetable = (await self._reference_cache.at(conn, status.reference_stamp)).timetable
        near = [
            request
            async for request in approving.all_awaited(conn, timetable)
            if request.approve_by - WARNED_WITHIN <= status.now
        ]
        if not near:
            return []
        cents = sum(each.waiting.debit_cents + each.waiting.credit_cents for each in near)
        since = min(each.approve_by for each in near) - WARNED_WITHIN
        ids = [str(each.waiting.id) for each in near[:5]]
        return [AlertTotal("approval_waiting", len(near), cents, since, ids)]

    async def _capacity(self, conn: Connection) -> list[AlertTotal]:
        """Find the windows whose stored payments will not drain in time.

        In a large warehouse this is slow, so the last answer is kept for a while.
        """
        if (began := trio.current_time()) < self._forecast_again_at:
            return self._overfull
        status = await installation.status(conn)
        timetable = (await self._reference_cache.at(conn, status.reference_stamp)).timetable
        try:
            loads = await monitoring.coming(conn, status.now + _LOOK_AHEAD)
        finally:  # one that times out must not take every scrape with it
            self._forecast_again_at = _again_at(began)
        self._overfull = _overfull(forecast.lines(loads, timetable, self._capacities, status.now))
        return self._overfull


def _again_at(began: float) -> float:
    """Return when a query that has just ended may be run again, which is at once unless slow."""
    took = trio.current_time() - began
    return began + took / _MOST_TIME_ON_A_SLOW_QUERY if took > _SLOW_SECONDS else began


def _overfull(lines: list[forecast.Line]) -> list[AlertTotal]:
    late = [line for line in lines if not line.fits]
    names = [f"{line.rail} {line.business_date} {line.window}" for line in late]
    cents = sum(line.amount_cents for line in late)
    return [AlertTotal("capacity", len(late), cents, None, names[:5])] if late else []
