"""The ways in which a notice can reach its user."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol
from uuid import UUID

import orjson
import structlog
import trio

from actors.books import receipts
from actors.post.wording import message_for
from gateway.documents.letters import Letter, compose
from gateway.documents.press import Press
from gateway.documents.records import Issuer
from gateway.errors import Undelivered
from gateway.mail import Mailer
from gateway.webhooks import Endpoint
from storage import payments, users
from storage.database import Database, Session, Unavailable
from storage.notices import Kind, StoredNotice
from storage.records import User
from storage.vault import Unreadable, Vault

log = structlog.get_logger()

_WEBHOOKS_AT_ONCE = 8


@dataclass(slots=True)
class Parcel:
    id: UUID  # the same at every try
    notice: StoredNotice
    user: User
    failure: Undelivered | None = field(default_factory=lambda: Undelivered("no answer in time"))


class Channel(Protocol):
    def reaches(self, user: User) -> bool: ...

    async def send(self, parcels: Sequence[Parcel]) -> None:
        """Clear or set each one's `failure`, as it goes."""


def as_json(notice: StoredNotice, zone: str) -> dict[str, object]:
    """For webhooks and the API alike."""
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
    session: Session, vault: Vault, issuer: Issuer, sender: str, parcel: Parcel
) -> Letter:
    notice, profile, invoice = parcel.notice, users.open_profile(vault, parcel.user), None
    if profile.email is None:
        raise Undelivered("the user no longer has an address", final=True)
    paid_id = notice.payment_id if notice.kind is Kind.PAID else None
    if paid_id and (payment := await payments.get(session, notice.user_id, paid_id)):
        invoice = await receipts.invoice(session, issuer, profile, payment)
    message = message_for(notice, parcel.user.time_zone)
    addresses = (sender, profile.email, profile.name)
    return Letter(parcel.id, notice.created_at, issuer, *addresses, message, invoice)


@dataclass(frozen=True, slots=True)
class Email:
    database: Database
    vault: Vault
    issuer: Issuer
    sender: str
    mailer: Mailer
    press: Press = field(default_factory=Press)

    def reaches(self, user: User) -> bool:
        try:
            return users.open_profile(self.vault, user).email is not None
        except Unreadable:
            return True  # so that it ends among the dead letters, and is seen

    async def send(self, parcels: Sequence[Parcel]) -> None:
        try:
            async with self.mailer.connected() as send:
                for parcel in parcels:
                    try:
                        await send(*await self._compose(parcel))
                        parcel.failure = None
                    except Undelivered as failure:
                        parcel.failure = failure
        except Undelivered as failure:
            for parcel in parcels:
                parcel.failure = failure

    async def _compose(self, parcel: Parcel) -> tuple[Letter, bytes]:
        try:
            async with self.database.session() as session:
                letter = await letter_for(session, self.vault, self.issuer, self.sender, parcel)
            return letter, await self.press.render(compose, letter)
        except (Undelivered, Unavailable):
            raise
        except Exception as error:
            raise _unwritten(parcel, error) from None


@dataclass(frozen=True, slots=True)
class Webhook:
    endpoint: Endpoint

    def reaches(self, user: User) -> bool:
        return True

    async def send(self, parcels: Sequence[Parcel]) -> None:
        limiter = trio.CapacityLimiter(_WEBHOOKS_AT_ONCE)
        async with trio.open_nursery() as nursery:
            for parcel in parcels:
                nursery.start_soon(self._send, parcel, limiter)

    async def _send(self, parcel: Parcel, limiter: trio.CapacityLimiter) -> None:
        notice = parcel.notice
        try:
            data = as_json(notice, parcel.user.time_zone)
            event = {"type": f"notice.{notice.kind}", "timestamp": notice.created_at, "data": data}
            body = orjson.dumps(event, default=str, option=orjson.OPT_UTC_Z)
            async with limiter:
                await self.endpoint.send(str(parcel.id), body)
            parcel.failure = None
        except Undelivered as failure:
            parcel.failure = failure
        except Exception as error:
            parcel.failure = _unwritten(parcel, error)


def _unwritten(parcel: Parcel, error: Exception) -> Undelivered:
    log.error("a notice could not be written", notice=str(parcel.notice.id), exc_info=error)
    return Undelivered(f"it could not be written ({type(error).__name__})")
