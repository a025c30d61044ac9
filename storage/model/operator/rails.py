"""What is stored about a rail: its sessions, and operators' holds on it."""

from dataclasses import dataclass, fields
from datetime import datetime
from enum import StrEnum
from uuid import UUID

from timers.rails import Rail
from timers.timetable import Window


class SessionState(StrEnum):
    """Where a session stands, from before it opens until a later date replaces it."""

    PENDING = "pending"
    OPEN = "open"
    DRAINING = "draining"
    CLOSED = "closed"
    ROLLED = "rolled"


@dataclass(frozen=True, slots=True)
class RailSession(Window):
    """A session: the stored state of one window."""

    state: SessionState
    stopped: bool
    limit_cents: int | None
    reopened: bool  # by an override, and the payments that had left it have yet to be brought back

    def as_window(self) -> Window:
        return Window(*(getattr(self, field.name) for field in fields(Window)))

    def takes_payments(self, now: datetime) -> bool:
        running = self.state in (SessionState.OPEN, SessionState.DRAINING)
        return running and not self.stopped and now < self.hard_cutoff

    def awaits_file(self, now: datetime) -> bool:
        return not self.stopped and self.releases_from is not None and now < self.releases_from

    def is_to_come(self, now: datetime) -> bool:
        """Whether a payment could still be put into it."""
        return self.takes_payments(now) or (self.state is SessionState.PENDING and not self.stopped)


@dataclass(frozen=True, slots=True)
class RailHold:
    """A hold on a rail, which stops its releases until it is lifted."""

    id: UUID
    rail: Rail
    placed_at: datetime
    placed_by: str
    reason: str
    left_by: tuple[str, ...]  # operators who lifted their own hold and left this one
