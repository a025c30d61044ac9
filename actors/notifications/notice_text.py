"""The phrases that notices are made of."""

from dataclasses import dataclass
from datetime import date, datetime
from zoneinfo import ZoneInfo

from gateway.money import dollars
from gateway.rendering.emails import Message
from gateway.rendering.words import long_date, method_name
from storage.model.notices import NoticeFacts
from storage.model.payments import Direction
from timers.local import local_date


@dataclass(frozen=True, slots=True)
class NoticeText:
    """A notice's facts, with the phrases that the messages make from them."""

    facts: NoticeFacts
    zone: str

    @property
    def amount(self) -> str:
        return dollars(self.facts.amount_cents or 0)

    @property
    def payment(self) -> str:
        return f"payment of {self.amount} to {self.facts.merchant}"

    @property
    def method(self) -> str:
        return method_name(self.facts.rail, self.facts.last4)

    @property
    def on_date(self) -> str:
        return self.day(self.facts.value_date)

    def day(self, when: date | datetime | None) -> str:
        assert when
        return long_date(local_date(when, self.zone) if isinstance(when, datetime) else when)

    def time(self, when: datetime) -> str:
        local = when.astimezone(ZoneInfo(self.zone))
        return f"{local.hour % 12 or 12}:{local:%M %p %Z}"

    def message(
        self, subject: str, heading: str, *paragraphs: str, urgent: bool = False
    ) -> Message:
        facts, credit = self.facts, self.facts.direction is Direction.CREDIT
        details = {
            "Merchant" if facts.payment_kind else "To": facts.merchant,
            "Amount": self.amount if facts.amount_cents else None,
            "Date": self.on_date if facts.value_date else None,
            "Sent to" if credit else "Method": self.method.capitalize() if facts.rail else None,
            "Reference": facts.reference,
            "Receipt number": facts.receipt_number,
        }
        shown = tuple((label, value) for label, value in details.items() if value)
        return Message(subject, heading, tuple(filter(None, paragraphs)), shown, urgent)
