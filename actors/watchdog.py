"""What is wrong now. It is worked out when asked, by any process, so no job has to be healthy."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

import trio

from actors import forecast
from actors.alerts import KINDS, Severity
from actors.almanac import Almanacs
from actors.forecast import Capacity
from actors.guard import RestoreGuard
from storage import installation, oversight
from storage.database import Session
from storage.oversight import Trouble
from timers.rails import Rail

_LOOK_AHEAD = timedelta(days=7)
_MOST_TIME_ON_FORECASTS = 0.01


@dataclass(frozen=True, slots=True)
class Alert(Trouble):
    severity: Severity
    detail: str


class Watchdog:
    def __init__(
        self, almanacs: Almanacs, guard: RestoreGuard, capacities: Mapping[Rail, Capacity]
    ) -> None:
        self._almanacs = almanacs
        self._guard = guard
        self._capacities = capacities
        self._overfull: list[Trouble] = []
        self._forecast_again_at = -math.inf

    async def alerts(self, session: Session) -> list[Alert]:
        troubles = [*await oversight.troubles(session), *await self._capacity(session)]
        if self._guard.is_failing and not self._guard.has_cleared():
            backlog = await oversight.backlog(session, (await installation.status(session)).now)
            cents = sum(shard.due_cents for shard in backlog)
            troubles.append(Trouble("releases_waiting", 1, cents, None, [self._guard.asking]))
        order = list(KINDS)
        return [
            Alert(t.kind, t.count, t.amount_cents, t.since, t.examples, *KINDS[t.kind])
            for t in sorted(troubles, key=lambda trouble: order.index(trouble.kind))
        ]

    async def _capacity(self, session: Session) -> list[Trouble]:
        """From stored payments only. In a large warehouse the last answer is kept for a while."""
        if (began := trio.current_time()) < self._forecast_again_at:
            return self._overfull
        status = await installation.status(session)
        timetable = (await self._almanacs.at(session, status.almanac_stamp)).timetable
        try:
            loads = await oversight.coming(session, status.now + _LOOK_AHEAD)
        finally:  # one that times out must not take every scrape with it
            if (took := trio.current_time() - began) > 0.25:
                self._forecast_again_at = began + took / _MOST_TIME_ON_FORECASTS
        self._overfull = _overfull(forecast.lines(loads, timetable, self._capacities, status.now))
        return self._overfull


def _overfull(lines: list[forecast.Line]) -> list[Trouble]:
    late = [line for line in lines if not line.fits]
    names = [f"{line.rail} {line.business_date} {line.window}" for line in late]
    cents = sum(line.amount_cents for line in late)
    return [Trouble("capacity", len(late), cents, None, names[:5])] if late else []
