"""Working out which alerts are firing.

Any process does so from the database when it is asked, so no job has to be healthy.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta

from actors.commands.originators import approving
from actors.commands.reference_data import ReferenceCache
from actors.operations import forecast, return_rates
from actors.operations.alerts import KINDS, Severity
from actors.operations.forecast import Capacity
from actors.operations.return_rates import ReturnRate
from actors.operations.slow_answers import SlowAnswer
from actors.rules.originators.approvals import WARNED_WITHIN
from actors.runtime.restore_clearance import RestoreClearance
from storage.postgres.database import Connection
from storage.tables.installation import installation
from storage.tables.operations import monitoring
from storage.tables.operations.monitoring import AlertTotal
from timers.rails import Rail

_LOOK_AHEAD = timedelta(days=7)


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
        of_process: Callable[[], list[AlertTotal]],
    ) -> None:
        self._of_process = of_process
        self._reference_cache = reference_cache
        self._clearance = clearance
        self._capacities = capacities
        self._own_company_id = own_company_id
        self._rates = SlowAnswer[list[ReturnRate]]([])

    async def alerts(self, conn: Connection) -> list[Alert]:
        troubles = [*await self._approvals(conn), *await self._capacity(conn)]
        await monitoring.store_bad_rows(conn)
        troubles += await monitoring.alert_totals(conn)
        troubles += return_rates.alerts(await self.return_rates(conn))
        troubles += self._of_process()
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
        return await self._rates.get(lambda: return_rates.current(conn, self._own_company_id))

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
        """Find the windows whose stored payments will not drain in time."""
        status = await installation.status(conn)
        timetable = (await self._reference_cache.at(conn, status.reference_stamp)).timetable
        loads = await monitoring.coming(conn, status.now + _LOOK_AHEAD)
        return _overfull(forecast.lines(loads, timetable, self._capacities, status.now))


def _overfull(lines: list[forecast.Line]) -> list[AlertTotal]:
    late = [line for line in lines if not line.fits]
    names = [f"{line.rail} {line.business_date} {line.window}" for line in late]
    cents = sum(line.amount_cents for line in late)
    return [AlertTotal("capacity", len(late), cents, None, names[:5])] if late else []
