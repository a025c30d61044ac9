"""What bears on a business originator's payments: exposure, and a second person's approval."""

from dataclasses import dataclass
from datetime import date
from uuid import UUID


@dataclass(frozen=True, slots=True)
class ExposureGroup:
    """A user's ACH payments of one batch and date, or all those that are in no batch."""

    user_id: str
    batch_id: UUID | None
    day: date | None
    exposed_cents: int  # in flight or, of debits, still within their return period
    waiting_cents: int
    unchanged_cents: int  # what waits in entries that have never been amended or dated again
    amended_cents: int  # what waits in the others, unless they have been held for not fitting
    held_cents: int  # what waits in those that are held, and not yet parked
    has_begun: bool


@dataclass(frozen=True, slots=True)
class Approval:
    """Where a batch or a payment stands with its second person."""

    is_awaited: bool
    submitters: tuple[str, ...]  # who gave it or changed it since it was last approved, in order
    approved_by: str | None
    changes: int  # how often it has been submitted or changed

    @property
    def submitted_by(self) -> str | None:
        return self.submitters[-1] if self.submitters else None


@dataclass(frozen=True, slots=True)
class WaitingInstruction:
    """A batch or a payment that has not left, with the totals of what is waiting."""

    user_id: str
    id: UUID
    is_batch: bool
    first_payment_id: UUID  # the one that is due soonest
    count: int
    debit_cents: int
    credit_cents: int
