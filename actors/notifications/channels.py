"""The ways in which a notice can reach its user, and an item of the feed the backend."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol
from uuid import UUID

import orjson
import structlog
import trio

from actors.commands import receipts
from actors.notifications.wording import message_for
from gateway.errors import Undelivered
from gateway.messaging.mail import Mailer
from gateway.messaging.webhooks import Endpoint
from gateway.rendering.documents import Issuer
from gateway.rendering.emails import OutgoingEmail, compose
from gateway.rendering.render_pool import RenderPool
from storage.crypto.vault import Unreadable, Vault
from storage.errors import Unavailable
from storage.model.notices import NoticeKind
from storage.model.users import User
from storage.postgres.database import Connection, Database
from storage.tables.notifications.feed_items import FEED_TYPES, FeedItem
from storage.tables.notifications.outbox import StoredNotice
from storage.tables.payments import payments
from storage.tables.users import users

log = structlog.get_logger()

_WEBHOOKS_AT_ONCE = 8


# Returns, for each item, the body of its webhook, with its object as that now stands.
WriteItems = Callable[[Sequence[FeedItem]], Awaitable[list[bytes]]]


@dataclass(slots=True)
class Outgoing:
    """A message on its way through one channel. It counts as failed until it has been sent."""

    id: UUID  # the same at every try
    failure: Undelivered | None = field(
        default_factory=lambda: Undelivered("no answer in time"), kw_only=True
    )


@dataclass(slots=True)
class OutgoingNotice(Outgoing):
    """A notice on its way to its user."""

    notice: StoredNotice
    user: User


@dataclass(slots=True)
class OutgoingItem(Outgoing):
    """An item of the feed on its way to a webhook endpoint."""

    item: FeedItem


class Channel(Protocol):
    """A way of delivering notices, such as email or a webhook."""

    def reaches(self, user: User, kind: NoticeKind) -> bool: ...

    async def send(self, outgoing_notices: Sequence[OutgoingNotice]) -> None:
        """Send the notices, clearing or setting each one's `failure` as soon as it is known."""


def as_json(notice: StoredNotice, zone: str) -> dict[str, object]:
    """Return a notice in the form that both webhooks and the API give it."""
    message, facts = message_for(notice, zone), orjson.loads(orjson.dumps(notice.facts))
    return {
        "id": notice.id,
        "user_id": notice.user_id,
        "kind": notice.kind,
        "created_at": notice.created_at,
        "payment_id": notice.payment_id,
        "schedule_id": notice.schedule_id,
        "subject": message.subject,
        "text": message.text,
        "facts": {name: value for name, value in facts.items() if value is not None},
    }


async def letter_for(
    conn: Connection, vault: Vault, issuer: Issuer, sender: str, outgoing: OutgoingNotice
) -> OutgoingEmail:
    """Gather all that a notice's email needs, with an invoice if the payment was made."""
    notice, profile, invoice = outgoing.notice, users.open_profile(vault, outgoing.user), None
    if profile.email is None:
        raise Undelivered("the user no longer has an address", final=True)
    paid_id = notice.payment_id if notice.kind in (NoticeKind.PAID, NoticeKind.REFUNDED) else None
    if paid_id and (payment := await payments.get(conn, notice.user_id, paid_id)):
        invoice = await receipts.invoice(conn, issuer, profile, payment)
    message = message_for(notice, outgoing.user.time_zone)
    addresses = (sender, profile.email, profile.name)
    return OutgoingEmail(outgoing.id, notice.created_at, issuer, *addresses, message, invoice)


@dataclass(frozen=True, slots=True)
class Email:
    """The channel that emails each notice to its user."""

    database: Database
    vault: Vault
    issuer: Issuer
    sender: str
    mailer: Mailer
    render_pool: RenderPool = field(default_factory=RenderPool)

    def reaches(self, user: User, kind: NoticeKind) -> bool:
        try:
            return users.open_profile(self.vault, user).email is not None
        except Unreadable:
            return True  # so that it ends among the dead letters, and is seen

    async def send(self, outgoing_notices: Sequence[OutgoingNotice]) -> None:
        try:
            async with self.mailer.connected() as send:
                for outgoing in outgoing_notices:
                    try:
                        await send(*await self._compose(outgoing))
                        outgoing.failure = None
                    except Undelivered as failure:
                        outgoing.failure = failure
        except Undelivered as failure:
            for outgoing in outgoing_notices:
                outgoing.failure = failure

    async def _compose(self, outgoing: OutgoingNotice) -> tuple[OutgoingEmail, bytes]:
        try:
            async with self.database.connection() as conn:
                letter = await letter_for(conn, self.vault, self.issuer, self.sender, outgoing)
            return letter, await self.render_pool.render(compose, letter)
        except (Undelivered, Unavailable):
            raise
        except Exception as error:
            raise _unwritten(outgoing, error) from None


@dataclass(frozen=True, slots=True)
class Webhook:
    """The channel that sends one of the operator's endpoints the types that it has chosen."""

    endpoint: Endpoint
    types: tuple[str, ...]
    write_items: WriteItems

    @property
    def feed_types(self) -> list[str]:
        return [each for each in self.types if each in FEED_TYPES]

    def reaches(self, user: User, kind: NoticeKind) -> bool:
        return f"notice.{kind}" in self.types

    async def send(self, outgoing_notices: Sequence[OutgoingNotice]) -> None:
        bodies: list[tuple[Outgoing, bytes]] = []
        for outgoing in outgoing_notices:
            try:
                bodies.append((outgoing, _body_of(outgoing.notice, outgoing.user)))
            except Exception as error:
                outgoing.failure = _unwritten(outgoing, error)
        await self._post_all(bodies)

    async def send_items(self, outgoing_items: Sequence[OutgoingItem]) -> None:
        bodies = await self.write_items([outgoing.item for outgoing in outgoing_items])
        await self._post_all(zip(outgoing_items, bodies, strict=True))

    async def _post_all(self, bodies: Iterable[tuple[Outgoing, bytes]]) -> None:
        limiter = trio.CapacityLimiter(_WEBHOOKS_AT_ONCE)

        async def post(outgoing: Outgoing, body: bytes) -> None:
            try:
                async with limiter:
                    await self.endpoint.send(str(outgoing.id), body)
                outgoing.failure = None
            except Undelivered as failure:
                outgoing.failure = failure

        async with trio.open_nursery() as nursery:
            for outgoing, body in bodies:
                nursery.start_soon(post, outgoing, body)


def _body_of(notice: StoredNotice, user: User) -> bytes:
    data = as_json(notice, user.time_zone)
    body = {"type": f"notice.{notice.kind}", "timestamp": notice.created_at, "data": data}
    return orjson.dumps(body, default=str, option=orjson.OPT_UTC_Z)


def _unwritten(outgoing: OutgoingNotice, error: Exception) -> Undelivered:
    log.error("a notice could not be written", notice=str(outgoing.notice.id), exc_info=error)
    return Undelivered(f"it could not be written ({type(error).__name__})")
