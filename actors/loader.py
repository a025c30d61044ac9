"""From the database to the users' actors, by way of the timer wheel.

Polling alone is enough for correctness: whatever is due and in nobody's hands is found at the next
poll. The wheel holds the next few seconds' payments, so that they go on the millisecond and not at
the poll after. Both it and the actors are bounded, and what does not fit waits in the database.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from uuid import UUID

import structlog
import trio

from actors.almanac import Almanacs
from actors.bell import Bell
from actors.clock import Clock
from actors.guard import RestoreGuard
from actors.leaseholder import Leaseholder
from actors.user import UserActors
from storage import installation, warehouse
from storage.database import Database, Session, Unavailable
from storage.warehouse import Hint, Wanted
from timers.timetable import URGENT_PRIORITIES, Slot
from timers.wheel import TimerWheel

log = structlog.get_logger()

MAX_TIMERS = 4096
_POLL_SECONDS = 0.25
_HORIZON = timedelta(seconds=10)
_AHEAD_OF_ALL = 10
_PAGE = 512
_PAGES_PER_POLL = 8


class Loader:
    def __init__(
        self,
        database: Database,
        clock: Clock,
        leaseholder: Leaseholder,
        guard: RestoreGuard,
        users: UserActors,
        almanacs: Almanacs,
        bell: Bell,
    ) -> None:
        self._database = database
        self._clock = clock
        self._leaseholder = leaseholder
        self._guard = guard
        self._users = users
        self._almanacs = almanacs
        self._near_cutoff: list[Slot] = []
        self._bell = bell
        self._wheel_bell = Bell()
        self._wheel: TimerWheel[UUID, Hint] = TimerWheel(self._now_ms())

    @property
    def timers(self) -> int:
        return len(self._wheel)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._turn_wheel)
            reachable = True
            while True:
                try:
                    await self._poll()
                except Exception as error:
                    if reachable:
                        odd = not isinstance(error, Unavailable)
                        log.error("the database is unavailable", cause=str(error), exc_info=odd)
                    reachable = False
                else:
                    if not reachable:
                        log.info("the database is back")
                    reachable = True
                await self._bell.wait(_POLL_SECONDS)

    async def _poll(self) -> None:
        async with self._database.session() as session:
            status = await installation.status(session)
            self._clock.observe(status.now)
            self._wheel_bell.ring()  # the clock may have been moved
            may_release = self._guard.has_cleared() and not status.held
            if not may_release and self._wheel:
                self._wheel = TimerWheel(self._now_ms())
            if not self._leaseholder.epochs:
                return
            self._guard.ask_to_clear()
            timetable = (await self._almanacs.at(session, status.almanac_stamp)).timetable
            self._near_cutoff = timetable.near_cutoff(status.now)
            self._deliver(
                await warehouse.unfinished(
                    session, self._wanted(self._roomier()), status.now, include_unsent=may_release
                )
            )
            if may_release:
                pressing = await self._pressing(session, status.now)
                await self._load_due(session, status.now, by_card=False, along_with=pressing)
                await self._load_due(session, status.now, by_card=True)
                await self._load_upcoming(session, status.now)

    async def _pressing(self, session: Session, now: datetime) -> list[Hint]:
        """High-value payments near a cutoff, which may lie deep in a backlog."""
        cents, wanted = (
            self._almanacs.loaded.timetable.high_value_cents,
            self._wanted(by_card=False),
        )
        pages = [
            await warehouse.pressing(session, wanted, now, slot, cents)
            for slot in self._near_cutoff
        ]
        return [hint for page in pages for hint in page]

    async def _load_due(
        self, session: Session, now: datetime, by_card: bool, along_with: Sequence[Hint] = ()
    ) -> None:
        # A page that one user's payroll fills is followed by one without that user.
        for _ in range(_PAGES_PER_POLL):
            if not self._users.room(by_card):
                return
            wanted = self._wanted(by_card)
            hints = await warehouse.due(session, wanted, now, by_card)
            self._deliver([*along_with, *hints])
            along_with = ()
            if len(hints) < wanted.limit:
                return

    async def _load_upcoming(self, session: Session, now: datetime) -> None:
        if room := min(MAX_TIMERS - len(self._wheel), _PAGE):
            wanted = Wanted(list(self._leaseholder.epochs), self._wheel.keys(), (), room)
            for hint in await warehouse.upcoming(session, wanted, now, now + _HORIZON):
                self._wheel.insert(hint.id, math.ceil(hint.release_at.timestamp() * 1000), hint)
            self._wheel_bell.ring()

    async def _turn_wheel(self) -> None:
        while True:
            self._deliver(self._wheel.advance(self._now_ms()))
            wake_ms = self._wheel.next_wake_ms() or math.inf
            await self._wheel_bell.wait((wake_ms - self._now_ms()) / 1000)

    def _deliver(self, hints: Iterable[Hint]) -> None:
        for hint in hints:
            self._wheel.cancel(hint.id)
            self._users.deliver(self._ranked(hint))

    def _ranked(self, hint: Hint) -> Hint:
        """Near its window's cutoff, an urgent or high-value payment goes before all others."""
        window = (hint.rail, hint.window_date, hint.window_name)
        if any(window == (slot.rail, slot.business_date, slot.name) for slot in self._near_cutoff):
            high_value = hint.amount_cents >= self._almanacs.loaded.timetable.high_value_cents
            if high_value or hint.priority in URGENT_PRIORITIES:
                return replace(hint, priority=hint.priority - _AHEAD_OF_ALL)
        return hint

    def _roomier(self) -> bool:
        return self._users.room(by_card=True) > self._users.room(by_card=False)

    def _wanted(self, by_card: bool) -> Wanted:
        return Wanted(
            shards=list(self._leaseholder.epochs),
            except_ids=self._users.in_hand,
            except_users=self._users.well_supplied(by_card),
            limit=min(self._users.room(by_card), _PAGE),
        )

    def _now_ms(self) -> int:
        return int(self._clock.now().timestamp() * 1000)
