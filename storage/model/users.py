"""A user: the payer or the payee on whose behalf payments are made."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from timers.local import DEFAULT_ZONE

# The service's own keys and values, on a user or on anything of theirs. Duly never reads them.
Metadata = dict[str, str]


class UserStatus(StrEnum):
    """A user's standing. Only an active user's payments are released."""

    ACTIVE = "active"
    FROZEN = "frozen"
    CLOSED = "closed"


@dataclass(frozen=True, slots=True)
class User:
    """A user's settings and sealed profile."""

    id: str
    time_zone: str = DEFAULT_ZONE
    status: UserStatus = UserStatus.ACTIVE
    daily_limit_cents: int | None = None
    card_customer: str | None = None
    sealed_profile: bytes | None = None
    muted: tuple[str, ...] = ()
    sends_daily: bool = False  # so that one day's Nacha file may look like the day before's
    metadata: Metadata = field(default_factory=dict)
    erased_at: datetime | None = None
    # What they may do as an originator.
    company_ids: tuple[str, ...] = ()
    may_originate_debits: bool = False
    exposure_limit_cents: int | None = None
    approval_over_cents: int | None = None
