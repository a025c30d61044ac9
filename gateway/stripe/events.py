"""Stripe's events, and the signatures on its webhooks."""

import hmac
import time
from hashlib import sha256

from pydantic import BaseModel, ValidationError

from gateway.errors import BadSignature, UnreadableWebhook
from gateway.events import Event
from gateway.stripe.formats import Listed

TYPES = (
    "charge.dispute.closed",
    "charge.dispute.created",
    "charge.dispute.funds_reinstated",
    "charge.dispute.funds_withdrawn",
    "charge.dispute.updated",
    "payment_method.automatically_updated",
    "refund.created",
    "refund.failed",
    "refund.updated",
)
_TOLERANCE_SECONDS = 300


class _Subject(BaseModel):
    id: str = ""
    object: str = ""


class _Data(BaseModel):
    object: _Subject


class EventReply(Listed):
    """An event, from the list of events or from a webhook. Only its object's id is read."""

    type: str
    data: _Data

    def as_event(self) -> Event:
        return Event(self.id, self.data.object.object, self.data.object.id, self.created_at)


def open_webhook(body: bytes, signature: str, secret: str) -> Event | None:
    """Verify a webhook by its Stripe-Signature header, which has two `v1` while a secret rolls."""
    parts = [part.strip().partition("=") for part in signature.split(",")]
    stamp = next((value for name, _, value in parts if name == "t"), "")
    right = hmac.digest(secret.encode(), f"{stamp}.".encode() + body, sha256).hex().encode()
    if not any(hmac.compare_digest(right, v.encode()) for name, _, v in parts if name == "v1"):
        raise BadSignature
    if not stamp.isdecimal() or abs(time.time() - int(stamp)) > _TOLERANCE_SECONDS:
        raise BadSignature
    try:
        event = EventReply.model_validate_json(body)
    except ValidationError:
        raise UnreadableWebhook from None
    return event.as_event() if event.type in TYPES else None
