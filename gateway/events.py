"""A provider's reports that something has changed, by a list or by webhooks."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Event:
    """A provider's report that an object has changed. Its new state must be fetched."""

    id: str
    subject_kind: str
    subject_ref: str
    created_at: datetime


class EventSource(Protocol):
    """A provider that has events."""

    name: str

    def list_events(self, since: datetime) -> AsyncGenerator[list[Event], None]:
        """Yield pages of events, oldest first."""

    def open_webhook(self, body: bytes, headers: Mapping[str, str]) -> Event | None:
        """Verify a webhook, or raise `BadSignature`. None is an event that Duly has no use for.

        One that is rightly signed and cannot be parsed raises `UnreadableWebhook`.
        """
