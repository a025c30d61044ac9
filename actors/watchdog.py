"""What is wrong now. It is worked out when asked, by any process, so no job has to be healthy."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

import trio

from actors import forecast
from actors.almanac import Almanacs
from actors.forecast import Capacity
from actors.guard import RestoreGuard
from storage import installation, oversight
from storage.database import Session
from storage.oversight import Trouble
from timers.rails import Rail

Severity = Literal["page", "ticket"]

KINDS: dict[str, tuple[Severity, str]] = {
    "releases_held": (
        "page",
        "A provider has payments that this database did not: it is a restored backup, or a clone "
        "is running. Stop any clone, redo what users asked for since, and POST /hold/lift.",
    ),
    "outcome_unknown": (
        "page",
        "The provider has not said what became of these. Check its status, and Duly's key.",
    ),
    "overdue": (
        "page",
        "These are past their value date and have not been released. Check the kick-off, that "
        "every shard has an owner, that no hold is in force, and that the providers answer.",
    ),
    "kickoff_late": ("page", "A business date has not opened. See GET /days and the log."),
    "end_of_day_late": ("page", "A business date has not closed. GET /days has its next step."),
    "acknowledgement_late": (
        "page",
        "The rail has not acknowledged all of a window's payments. Ask the bank.",
    ),
    "bank_events_unread": (
        "page",
        "Returns are being missed. Check the bank's status, and the log.",
    ),
    "releases_waiting": (
        "page",
        "This process cannot compare with a provider, so it releases nothing on any rail. "
        "The log says which. Check its status, and Duly's key.",
    ),
    "file_in_doubt": (
        "page",
        "Duly cannot tell whether the bank has these files. Ask it, and then see GET /files.",
    ),
    "file_unsent": ("page", "These files have not reached the bank. The log has the cause."),
    "stray_charge": (
        "page",
        "A provider made payments that are cancelled or already paid here. See GET /strays. "
        "Refund each at the provider or accept it, and then resolve it.",
    ),
    "break": ("page", "Duly and a provider disagree. See GET /breaks, and resolve each."),
    "capacity": (
        "ticket",
        "At the provider's limit, these windows will not drain in time. See `duly forecast`. "
        "Release them earlier, or have the limit raised.",
    ),
    "overrides_frequent": (
        "ticket",
        "Overrides have become a habit. See GET /overrides, and mend their cause.",
    ),
    "notices_late": (
        "ticket",
        "Notices have waited for over an hour. Check the mail server and the webhook endpoints. "
        "The log has the cause.",
    ),
    "dead_letters": (
        "ticket",
        "These notices were not delivered. See GET /dead-letters, then replay or discard them.",
    ),
    "bill_missing": (
        "ticket",
        "These schedules have had no bill when one was expected. Check the feed of events.",
    ),
    "parked": ("ticket", "See GET /parked, then release or cancel each one."),
}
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
            troubles.append(Trouble("releases_waiting", 1, 0, None, None))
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
        loads = await oversight.coming(session, status.now + _LOOK_AHEAD)
        self._overfull = _overfull(forecast.lines(loads, timetable, self._capacities, status.now))
        if (took := trio.current_time() - began) > 0.25:
            self._forecast_again_at = began + took / _MOST_TIME_ON_FORECASTS
        return self._overfull


def _overfull(lines: list[forecast.Line]) -> list[Trouble]:
    late = [line for line in lines if not line.fits]
    names = [f"{line.rail} {line.business_date} {line.window}" for line in late]
    cents = sum(line.amount_cents for line in late)
    return [Trouble("capacity", len(late), cents, None, names[:5])] if late else []
