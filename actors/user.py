"""One actor per user with work: a task and a mailbox, started on demand and retired when idle."""

from bisect import insort
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

import trio

from actors.bell import Bell
from actors.slots import Slots
from storage.warehouse import Hint

MAX_IN_HAND = 4096
MAX_MAILBOX = 256

# Takes a payment's place in the order of claims, at once, and returns the rest of its work.
Begin = Callable[[Hint], Callable[[], Awaitable[None]]]


@dataclass(frozen=True, slots=True)
class UserStatistics:
    actors: int
    queued: int
    in_flight: int


@dataclass(slots=True)
class _Actor:
    mailbox: list[Hint] = field(default_factory=list)
    busy_methods: set[UUID | None] = field(default_factory=set)
    bell: Bell = field(default_factory=Bell)

    def next(self) -> Hint | None:
        """The first payment whose method is free. Under a daily limit, nobody may overtake."""
        for hint in self.mailbox:
            if hint.payment_method_id not in self.busy_methods:
                return hint
            if hint.limited:
                break
        return None


class UserActors:
    def __init__(
        self, nursery: trio.Nursery, begin: Begin, max_in_flight: int, on_room: Callable[[], None]
    ) -> None:
        self.in_hand: set[UUID] = set()
        self._nursery = nursery
        self._begin = begin
        self._on_room = on_room
        self._actors: dict[str, _Actor] = {}
        self._in_flight: Counter[int] = Counter()
        self._retired = Bell()
        self._slots = Slots(max_in_flight)
        nursery.start_soon(self._slots.run)

    @property
    def room(self) -> int:
        return MAX_IN_HAND - len(self.in_hand)

    def deliver(self, hint: Hint) -> None:
        """A hint that does not fit is dropped. Its payment is still in the database."""
        actor = self._actors.get(hint.user_id)
        if hint.id in self.in_hand or not self.room:
            return
        if actor is None:
            actor = self._actors[hint.user_id] = _Actor()
            self._nursery.start_soon(self._act, hint.user_id, actor)
        elif len(actor.mailbox) >= self._mailbox_limit():
            return
        self.in_hand.add(hint.id)
        insort(actor.mailbox, hint, key=_order)
        actor.bell.ring()

    def well_supplied(self) -> list[str]:
        """The users for whom there is no point in loading more."""
        enough = max(self._mailbox_limit() // 2, 1)
        return [user for user, actor in self._actors.items() if len(actor.mailbox) >= enough]

    def is_busy(self, shard: int) -> bool:
        return self._in_flight[shard] > 0

    async def until_idle(self) -> None:
        while self._actors:
            await self._retired.wait()

    def statistics(self) -> UserStatistics:
        in_flight = self._in_flight.total()
        return UserStatistics(len(self._actors), len(self.in_hand) - in_flight, in_flight)

    def _mailbox_limit(self) -> int:
        """Half of the room is kept for first payments, so a few backlogs cannot fill it."""
        return MAX_MAILBOX if len(self.in_hand) < MAX_IN_HAND // 2 else 1

    async def _act(self, user_id: str, actor: _Actor) -> None:
        while actor.mailbox or actor.busy_methods:
            if (hint := actor.next()) is None:
                await actor.bell.wait()
                continue
            await self._slots.acquire(len(actor.busy_methods), hint.priority, hint.capture_order)
            if (hint := actor.next()) is None:  # the mailbox may have changed meanwhile
                self._slots.release()
                continue
            actor.mailbox.remove(hint)
            actor.busy_methods.add(hint.payment_method_id)
            self._in_flight[hint.shard] += 1
            self._nursery.start_soon(self._fly, actor, hint, self._begin(hint))
            if len(actor.mailbox) == MAX_MAILBOX // 4:
                self._on_room()
        # Nothing is awaited between the last look at the mailbox and this, so no hint is lost.
        del self._actors[user_id]
        self._retired.ring()

    async def _fly(self, actor: _Actor, hint: Hint, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        finally:
            self.in_hand.remove(hint.id)
            self._in_flight[hint.shard] -= 1
            actor.busy_methods.remove(hint.payment_method_id)
            actor.bell.ring()
            self._slots.release()
            if len(self.in_hand) == MAX_IN_HAND // 4:
                self._on_room()


def _order(hint: Hint) -> tuple[int, int, datetime]:
    return hint.priority, hint.capture_order, hint.release_at
