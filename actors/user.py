"""One actor per user with work: a task and a mailbox, started on demand and retired when idle."""

from bisect import insort
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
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
    """Each provider has its own room and slots, so a backlog at one cannot delay the other."""

    def __init__(
        self,
        nursery: trio.Nursery,
        begin: Begin,
        max_in_flight: Mapping[bool, int],
        on_room: Callable[[], None],
    ) -> None:
        self.in_hand: set[UUID] = set()
        self._nursery = nursery
        self._begin = begin
        self._on_room = on_room
        self._actors: dict[str, _Actor] = {}
        self._in_flight: Counter[int] = Counter()
        self._retired = Bell()
        self._held: Counter[bool] = Counter()
        self._slots = {by_card: Slots(count) for by_card, count in max_in_flight.items()}
        for slots in self._slots.values():
            nursery.start_soon(slots.run)

    def room(self, by_card: bool) -> int:
        return MAX_IN_HAND - self._held[by_card]

    def deliver(self, hint: Hint) -> None:
        """A hint that does not fit is dropped. Its payment is still in the database."""
        actor = self._actors.get(hint.user_id)
        if hint.id in self.in_hand or not self.room(hint.by_card):
            return
        if actor is None:
            actor = self._actors[hint.user_id] = _Actor()
            self._nursery.start_soon(self._act, hint.user_id, actor)
        elif len(actor.mailbox) >= self._mailbox_limit(hint.by_card):
            return
        self.in_hand.add(hint.id)
        self._held[hint.by_card] += 1
        insort(actor.mailbox, hint, key=_order)
        actor.bell.ring()

    def well_supplied(self, by_card: bool) -> list[str]:
        """The users for whom there is no point in loading more."""
        enough = max(self._mailbox_limit(by_card) // 2, 1)
        return [user for user, actor in self._actors.items() if len(actor.mailbox) >= enough]

    def is_busy(self, shard: int) -> bool:
        return self._in_flight[shard] > 0

    async def until_idle(self) -> None:
        while self._actors:
            await self._retired.wait()

    def statistics(self) -> UserStatistics:
        in_flight = self._in_flight.total()
        return UserStatistics(len(self._actors), len(self.in_hand) - in_flight, in_flight)

    def _mailbox_limit(self, by_card: bool) -> int:
        """Half of the room is kept for first payments, so a few backlogs cannot fill it."""
        return MAX_MAILBOX if self._held[by_card] < MAX_IN_HAND // 2 else 1

    async def _act(self, user_id: str, actor: _Actor) -> None:
        while actor.mailbox or actor.busy_methods:
            if (hint := actor.next()) is None:
                await actor.bell.wait()
                continue
            slots = self._slots[hint.by_card]
            await slots.acquire(len(actor.busy_methods), hint.priority, hint.capture_order)
            hint = actor.next()  # the mailbox may have changed meanwhile
            if hint is None or slots is not self._slots[hint.by_card]:
                slots.release()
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
            self._slots[hint.by_card].release()
            self._held[hint.by_card] -= 1
            if self._held[hint.by_card] == MAX_IN_HAND // 4:
                self._on_room()


def _order(hint: Hint) -> tuple[int, int, datetime]:
    return hint.priority, hint.capture_order, hint.release_at
