"""Reading a provider's events. Webhooks may bring them sooner, but polling alone is enough."""

import math
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta

import structlog
import trio

from actors.pipeline.processor import Dependencies
from actors.runtime.metrics import FailureKind
from gateway.errors import OutcomeUnknown, UnreadableWebhook
from gateway.events import Event, EventSource
from storage.errors import Unavailable
from storage.tables.installation import installation
from storage.tables.operations import breaks
from storage.tables.operations.breaks import Break, BreakKind
from storage.tables.rails import provider_events
from timers.rails import Rail

log = structlog.get_logger()

_OVERLAP = timedelta(minutes=1)  # an event may appear a little after its own time
_AT_ONCE = 8
_WEBHOOK_WAIT_SECONDS = 5
_MOST_UNFETCHED = 10  # beyond which it is the provider that is in trouble


class EventReader:
    """Has the object that each event names fetched and applied, since the event may be stale."""

    def __init__(
        self,
        deps: Dependencies,
        source: EventSource,
        rail: Rail,
        fetch_and_apply: Callable[[Event], Awaitable[None]],
    ) -> None:
        """An event that cannot be applied becomes a break on `rail`."""
        self._database = deps.database
        self._clearance = deps.clearance
        self._metrics = deps.metrics
        self._source = source
        self._rail = rail
        self._fetch_and_apply = fetch_and_apply
        self._watermark = f"{source.name}:events"
        self._webhooks_at_once = trio.Semaphore(_AT_ONCE)

    async def take_webhook(self, body: bytes, headers: Mapping[str, str]) -> None:
        try:
            event = self._source.open_webhook(body, headers)
        except UnreadableWebhook:  # sending it again would not help, and its body may be personal
            log.warning("a signed webhook could not be read", provider=self._source.name)
            self._metrics.count_failure(FailureKind.PROVIDER_WEBHOOK)
            return
        if event:
            with trio.move_on_after(_WEBHOOK_WAIT_SECONDS) as waiting:  # then polling finds it
                async with self._webhooks_at_once:
                    waiting.deadline = math.inf
                    await self._apply(event)

    async def read_new(self) -> None:
        """Apply each new event. The watermark waits at one whose object could not be fetched."""
        async with self._database.connection() as conn:
            since = await installation.watermark(conn, self._watermark) - _OVERLAP
        unfetched: dict[str, OutcomeUnknown] = {}
        async for page in self._source.list_events(since):
            async with self._database.connection() as conn:
                applied = await provider_events.applied(conn, [event.id for event in page])
            fresh = {e.subject_ref: e for e in page if e.id not in applied}
            await self._apply_all(list(fresh.values()), unfetched)
            async with self._database.connection() as conn:
                created = {e.id: e.created_at for e in page if e.subject_ref not in unfetched}
                await provider_events.add(conn, self._source.name, created, forget_before=since)
                if not unfetched:
                    await installation.set_watermark(conn, self._watermark, page[-1].created_at)
        _raise_any(unfetched)

    async def apply_each(self, events: list[Event]) -> None:
        """Apply the events. One that cannot be applied becomes a break, and stops no other."""
        unfetched: dict[str, OutcomeUnknown] = {}
        await self._apply_all(events, unfetched)
        _raise_any(unfetched)

    async def _apply_all(self, events: list[Event], unfetched: dict[str, OutcomeUnknown]) -> None:
        async def work() -> None:
            while events:
                event = events.pop()
                try:
                    await self._apply(event)
                except Unavailable:
                    raise
                except OutcomeUnknown as error:
                    unfetched[event.subject_ref] = error
                    if len(unfetched) > _MOST_UNFETCHED:
                        raise
                except Exception as error:
                    log.exception("an event could not be applied", subject=event.subject_ref)
                    await self._set_aside(event, error)

        async with trio.open_nursery() as nursery:
            for _ in range(min(_AT_ONCE, len(events))):
                nursery.start_soon(work)

    async def _apply(self, event: Event) -> None:
        # An id that was recorded before the guard had looked could hide strays that are older.
        await self._clearance.until_cleared()
        await self._fetch_and_apply(event)

    async def _set_aside(self, event: Event, error: Exception) -> None:
        detail = f"An update of {event.subject_ref} could not be applied: {type(error).__name__}."
        unapplied = Break(
            BreakKind.UNAPPLIED, self._rail, event.created_at.date(), event.id, detail
        )
        async with self._database.connection() as conn:
            await breaks.add_breaks(conn, [unapplied])


def _raise_any(unfetched: Mapping[str, OutcomeUnknown]) -> None:
    for ref, error in unfetched.items():
        raise OutcomeUnknown(f"{ref} could not be fetched: {error}")
