"""What Stripe reports unasked: disputes, refunds that it has made or changed, and renewed cards."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from actors.commands.methods import cards
from actors.commands.money_back import disputes
from actors.pipeline.apis.events import EventReader
from actors.pipeline.processor import Dependencies
from actors.processors.stripe.refunds import Refunder
from gateway.card_refunds import EVENTS_KEPT_FOR, CardApi, Dispute, Refund
from gateway.cards import Card
from gateway.events import Event
from storage.tables.installation import installation
from storage.tables.operations.breaks import Break, BreakKind, add_breaks
from storage.tables.users import methods
from timers.rails import RAIL_ZONE, Rail

ACTOR = "card provider"

_READ = "card_events_read"  # a watermark, which the alert for unread events uses too
_SURELY_LISTED = EVENTS_KEPT_FOR - timedelta(days=1)


class CardUpdates:
    """Applies Stripe's updates, whether a poll or a webhook tells of them."""

    def __init__(self, deps: Dependencies, stripe: CardApi, refunder: Refunder) -> None:
        self._deps = deps
        self._stripe = stripe
        self._refunder = refunder
        self._events = EventReader(deps, stripe, Rail.CARD, self._apply_event)

    async def take_webhook(self, body: bytes, headers: Mapping[str, str]) -> None:
        await self._events.take_webhook(body, headers)

    async def read_new(self) -> None:
        """Apply the new events, and the whole lists if Stripe may have forgotten some events."""
        now = self._deps.clock.now()
        async with self._deps.database.connection() as conn:
            read_at = await installation.watermark(conn, _READ)
        if now - read_at > _SURELY_LISTED:
            await self._read_lists()
        await self._events.read_new()
        async with self._deps.database.connection() as conn:
            await installation.set_watermark(conn, _READ, now)

    async def _read_lists(self) -> None:
        async with self._deps.database.connection() as conn:
            since = await installation.began_at(conn)
        async for page in self._stripe.list_refunds(since):
            await self._events.apply_each([_about("refund", r.ref, since) for r in page.refunds])
        async for listed in self._stripe.list_disputes(since):
            await self._events.apply_each([_about("dispute", d.ref, since) for d in listed])

    async def _apply_event(self, event: Event) -> None:
        read_at = self._deps.clock.now()
        match subject := await self._stripe.subject_of(event):
            case Refund():
                await self._refunder.record(subject)
            case Dispute():
                await self._record_dispute(subject, read_at)
            case Card():
                await self._renew(subject)

    async def _record_dispute(self, dispute: Dispute, read_at: datetime) -> None:
        charged = dispute.charge.request
        async with self._deps.database.transaction(ACTOR) as tx:
            user_tx = await self._deps.lock_user(tx, charged.user_id)
            if payment := await self._refunder.lock_original(user_tx, dispute.charge):
                await disputes.record(user_tx, payment, dispute, read_at)
                return
            detail = f"{dispute.ref} disputes {dispute.charge.ref}, which has paid nothing here."
            about = (dispute.ref, detail, dispute.amount_cents, charged.user_id, charged.payment_id)
            today = user_tx.today(RAIL_ZONE)
            await add_breaks(tx, [Break(BreakKind.UNMATCHED, Rail.CARD, today, *about)])

    async def _renew(self, card: Card) -> None:
        async with self._deps.database.transaction(ACTOR) as tx:
            method = (await methods.by_token(tx, [card.token])).get(card.token)
        if method:
            async with self._deps.database.transaction(ACTOR) as tx:
                await cards.renew(await self._deps.lock_user(tx, method.user_id), method.id, card)


def _about(kind: str, ref: str, at: datetime) -> Event:
    """Return a stand-in for the events about an object, which Stripe may no longer have."""
    return Event(ref, kind, ref, at)
