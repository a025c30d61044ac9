"""Delivering notices and items of the feed, at least once each, under an id that stays the same.

Delivery shares nothing with the payment path but the database server: it has its own connection,
and each channel its own task. It needs no lease, since a delivery that two processes make is only a
repeat.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from uuid import UUID

import structlog
import trio

from actors.notifications.channels import Channel, Outgoing, OutgoingItem, OutgoingNotice, Webhook
from actors.notifications.corrections import with_personal_facts
from actors.notifications.fan_out import DAMAGED, fan_out_page
from actors.runtime.bad_rows import Keys, skipping_bad_rows
from actors.runtime.metrics import FailureKind, PaymentMetrics
from actors.runtime.wakeup import Wakeup
from gateway.errors import Undelivered
from storage.crypto.vault import Vault
from storage.errors import Unavailable
from storage.postgres.database import Connection, Database
from storage.tables.installation import installation
from storage.tables.notifications import deliveries, feed, outbox
from storage.tables.notifications.deliveries import Delivery, DeliveryState
from storage.tables.notifications.outbox import StoredNotice
from storage.tables.users import users

log = structlog.get_logger()

# Ten tries over about 75 hours, as Standard Webhooks suggests.
_PAUSES = (
    *(timedelta(seconds=5), timedelta(minutes=5), timedelta(minutes=30)),
    *(timedelta(hours=hours) for hours in (2, 5, 10, 14, 20, 24)),
)
_POLL_SECONDS = 1
_PAGE = 24
_ITEMS_AT_ONCE = 1000
_PAGE_SECONDS = 90
_TO_HAND_OVER_SECONDS = 2
_TAKEN_FOR = timedelta(minutes=2)
_STALLED_SECONDS, _LONGEST_WAIT_SECONDS = 5, 30


class DeliveryWorker:
    """Fans the outbox out into deliveries, and tries each until it is delivered or dead."""

    def __init__(
        self,
        database: Database,
        vault: Vault,
        channels: Mapping[str, Channel],
        metrics: PaymentMetrics,
    ) -> None:
        self.channels = channels
        self._database = database
        self._vault = vault
        self._metrics = metrics
        self._feed_readers = {
            name: channel
            for name, channel in channels.items()
            if isinstance(channel, Webhook) and channel.feed_types
        }
        self._wakeup = Wakeup()
        self._busy: set[str] = set()
        self._tried = 0

    def hurry(self) -> None:
        self._wakeup.wake()

    async def register(self) -> None:
        """Have each endpoint that is new to the feed be sent all that happens from now on."""
        async with self._database.connection() as conn:
            await feed.add_readers(conn, self._feed_readers.keys())

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                fanned_out = False
                try:
                    fanned_out = await self._fan_out() | await self._fan_out_feed()
                    for name in {*await self._channels_due()} - self._busy:
                        self._busy.add(name)
                        nursery.start_soon(self._work, name)
                except Unavailable:
                    pass  # the loader reports it
                except Exception:
                    log.exception("notices could not be fanned out")
                await self._wakeup.wait(0 if fanned_out else _POLL_SECONDS)

    async def next_summary_at(self) -> datetime | None:
        """Fan out all that is due, and return when a summary next is, for the sandbox's clock."""
        while await self._fan_out():
            pass
        async with self._database.connection() as conn:
            due_now, due_at = await outbox.fan_out_due(conn)
        return None if due_now else due_at

    async def until_idle(self) -> None:
        """Wait for due deliveries, for the sandbox's clock, but not long for a silent server."""
        tried, give_up_at = self._tried, trio.current_time() + _STALLED_SECONDS
        with trio.move_on_after(_LONGEST_WAIT_SECONDS):
            while trio.current_time() < give_up_at and (
                await self._needs_fan_out()
                or await self._fan_out_feed()
                or await self._channels_due()
            ):
                self.hurry()
                await trio.sleep(0.02)
                if tried != self._tried:
                    tried, give_up_at = self._tried, trio.current_time() + _STALLED_SECONDS

    async def _needs_fan_out(self) -> bool:
        async with self._database.connection() as conn:
            return (await outbox.fan_out_due(conn))[0]

    async def _channels_due(self) -> list[str]:
        async with self._database.connection() as conn:
            return await deliveries.channels_due(conn)

    async def _fan_out(self) -> bool:
        if not await self._needs_fan_out():
            return False
        async with self._database.transaction("courier") as tx:
            return await fan_out_page(tx, self.channels)

    async def _fan_out_feed(self) -> bool:
        had_items = False
        for name, channel in self._feed_readers.items():
            async with self._database.connection() as conn:
                had_items |= await feed.fan_out(conn, name, channel.feed_types, _ITEMS_AT_ONCE)
        return had_items

    async def _work(self, name: str) -> None:
        try:
            while await self._deliver_page(name):
                pass
        except Unavailable:
            pass  # what was taken is taken again when its time runs out
        except Exception:
            log.exception("notices could not be delivered", channel=name)
        self._busy.remove(name)

    async def _deliver_page(self, name: str) -> bool:
        async with self._database.connection() as conn:
            if not (page := await deliveries.take(conn, name, _PAGE, _TAKEN_FOR)):
                return False
        items, notices = [OutgoingItem(d.id, d.item) for d in page if d.item], []
        try:
            async with self._database.connection() as conn:
                notices = await self._notices_of(conn, [d for d in page if d.item is None])
                is_closed = await deliveries.is_closed(conn, name)
            await self._send(name, notices, items, is_closed)
            await self._record(name, page, [*notices, *items])
        except* trio.Cancelled:
            await self._hand_over(page, [*notices, *items])
            raise
        self._tried += len(page)
        return True

    async def _send(
        self, name: str, notices: list[OutgoingNotice], items: list[OutgoingItem], is_closed: bool
    ) -> None:
        if (channel := self.channels.get(name)) and not is_closed:
            with trio.move_on_after(_PAGE_SECONDS):
                if notices:
                    await channel.send(notices)
                if items and isinstance(channel, Webhook):
                    await channel.send_items(items)
            return
        cause = (
            "the endpoint has answered 410" if is_closed else "the channel is not in the settings"
        )
        for outgoing in (*notices, *items):
            outgoing.failure = Undelivered(cause, final=is_closed)

    async def _record(self, name: str, page: Sequence[Delivery], tried: list[Outgoing]) -> None:
        failed = {outgoing.id: outgoing.failure for outgoing in tried if outgoing.failure}
        unread = {d.id for d in page} - {outgoing.id for outgoing in tried}
        failed |= dict.fromkeys(unread, Undelivered(DAMAGED, final=True))
        if failures := list(failed.values()):
            log.warning("not delivered", channel=name, count=len(failures), cause=str(failures[0]))
        kind = FailureKind.MAIL_DELIVERY if name == "email" else FailureKind.WEBHOOK_DELIVERY
        for _ in failures:
            self._metrics.count_failure(kind)
        async with self._database.connection() as conn:
            now = (await installation.status(conn)).now
            await deliveries.save(conn, [_after(d, failed.get(d.id), now) for d in page])
            if any(failure.gone for failure in failures):
                await deliveries.close_channel(conn, name)

    async def _hand_over(self, page: Sequence[Delivery], tried: list[Outgoing]) -> None:
        """As the process stops, record what was delivered, and free the rest for another."""
        delivered = {outgoing.id for outgoing in tried if outgoing.failure is None}
        with trio.move_on_after(_TO_HAND_OVER_SECONDS, shield=True), suppress(Unavailable):
            async with self._database.connection(timeout_seconds=_TO_HAND_OVER_SECONDS) as conn:
                now = (await installation.status(conn)).now
                await deliveries.save(
                    conn, [_after(d, None, now) if d.id in delivered else d for d in page]
                )

    async def _notices_of(self, conn: Connection, page: Sequence[Delivery]) -> list[OutgoingNotice]:
        """Return what is to be sent for each delivery, leaving out any that is damaged."""
        notices: dict[UUID, StoredNotice] = {}

        async def read(keys: Keys) -> None:
            stored = (await outbox.several(conn, keys)).values()
            notices.update({n.id: n for n in await with_personal_facts(conn, self._vault, stored)})

        await skipping_bad_rows(read, list({(d.user_id, d.notice_id) for d in page}), "delivery")
        known = await users.sound(conn, {delivery.user_id for delivery in page})
        return [
            OutgoingNotice(d.id, notices[d.notice_id], known[d.user_id])
            for d in page
            if d.notice_id in notices and d.user_id in known
        ]


def _after(delivery: Delivery, failure: Undelivered | None, now: datetime) -> Delivery:
    """Return a delivery as one more try leaves it: delivered, dead, or due again later."""
    tried = replace(delivery, tries=delivery.tries + 1, error=str(failure) if failure else None)
    if failure is None:
        return replace(tried, state=DeliveryState.DELIVERED, finished_at=now)
    if failure.final or delivery.tries >= len(_PAUSES):
        return replace(tried, state=DeliveryState.DEAD, finished_at=now)
    jitter = delivery.id.int % 1000 / 10_000
    return replace(tried, next_at=now + _PAUSES[delivery.tries] * (1 + jitter))
