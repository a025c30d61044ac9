"""One row of an import of schedules, and what comes of it."""

from dataclasses import dataclass, field, replace
from datetime import date
from enum import StrEnum

from actors.commands.methods.accounts import NewAccount
from actors.rules.refusals import Refusal
from actors.rules.schedules import intake
from storage.model import identity
from storage.model.payments import Payment
from storage.model.users import Metadata


class Missed(StrEnum):
    """What to do about due dates that are after `paid_through` and before today."""

    PAY = "pay"
    SKIP = "skip"


@dataclass(frozen=True, slots=True)
class SavedCard:
    """A card that an imported row names by its provider's token."""

    customer: str
    token: str
    last4: str
    expires: date


@dataclass(frozen=True, slots=True)
class ScheduleRow:
    """One row of an import: a schedule, with its user and its payment method."""

    line: int
    user_id: str
    email: str | None = field(repr=False)
    method: SavedCard | NewAccount
    terms: intake.Terms  # whose payment method is still to be found, from `method`
    paid_through: date | None
    paused: bool
    paused_until: date | None = None
    skip: tuple[date, ...] = ()
    # A stored digest covers every field that is not empty, so a new one must be empty by default.
    never_retry: bool = False
    payer_may_edit: bool = False
    daily_limit_cents: int | None = None  # its user's
    # Only a user or a method that the row makes takes these.
    user_metadata: Metadata = field(default_factory=dict)
    method_metadata: Metadata = field(default_factory=dict)
    lacks_direction: bool = False  # it has a bank account, and nothing says which way money goes

    def digest(self) -> bytes:
        """Digest what the row says of its schedule, to know it when its file comes again."""
        terms = replace(self, line=0, daily_limit_cents=None, lacks_direction=False)
        return identity.request_digest(terms)


@dataclass(frozen=True, slots=True)
class AddedSchedule:
    """A row that has made a schedule, with what the import's report shows of it."""

    row: ScheduleRow
    first: Payment | None  # that will be paid
    missed: date | None  # the first due date that is after `paid_through` and before today
    first_due: date | None  # of its whole series
    last4: str
    holder_name: str | None = field(repr=False)


@dataclass(slots=True)
class LoadedRows:
    """What came of loading one chunk of rows."""

    added: list[AddedSchedule] = field(default_factory=list)
    unchanged: int = 0
    refused: list[tuple[int, Refusal]] = field(default_factory=list)
    new_cards: list[SavedCard] = field(default_factory=list)
