"""What people meant, and when Duly acknowledged it. Users write it, and the auditor reads it."""

from dataclasses import dataclass, field
from datetime import date, datetime

# Each debt has a hundred amounts to itself, above any standing order's. So a provider's ledger
# shows which debt was paid, whatever payments Duly made of it.
_FIRST_DEBT_CENTS = 100_000
_CENTS_FOR_EACH_DEBT = 100


@dataclass(frozen=True)
class Moment:
    """A request took effect at some time between these two."""

    asked_at: datetime
    answered_at: datetime


@dataclass
class Debt:
    """One thing that a person means to pay, however many instructions they give about it."""

    story: str
    cents: int  # as first stated, with room for 49 more or 50 fewer
    not_before: date
    amounts: set[int]  # several only where a lost reply left a correction in doubt
    times: int = 1  # none once a cancel has been acknowledged
    stopped_at: datetime | None = None  # what had not left by then must never leave
    allowed_at: datetime | None = None  # when it was approved, before which it must not leave
    may_end_as: set[str] = field(default_factory=set)  # reasons for which it is rightly unpaid
    must_end_as: str | None = None  # the reason for which it must be parked, and never paid
    reference: str | None = None
    owed_back: set[int] = field(default_factory=set)  # each refund or reversal, in cents
    may_go_back: set[int] = field(default_factory=set)  # asked for in days that a restore lost


@dataclass
class Pause:
    began: Moment
    ended: Moment | None = None


@dataclass
class StandingOrder:
    every: str
    start: date
    days: set[int]  # of the week or the month, that it has ever named
    cents: int
    method_id: str  # of the card or the account that it began with
    ending: str
    new_amounts: list[tuple[Moment, int]] = field(default_factory=list)
    pauses: list[Pause] = field(default_factory=list)
    closed_at: datetime | None = None


@dataclass(frozen=True)
class Single:
    cents: int
    key: str
    method_id: str
    ending: str


@dataclass(frozen=True)
class Replacement:
    method_id: str
    moment: Moment


@dataclass(frozen=True)
class Stoppage:
    """Days on which Duly did not run, or that a restore took from it."""

    began_at: datetime
    ended_at: datetime
    restored: bool = False
    held: bool = False


@dataclass
class FeedAsRead:
    """What the backend has of the feed, since it last had to catch up."""

    cursor: str = ""
    refusals: int = 0
    items: list[tuple[str, str, str]] = field(default_factory=list)  # its id, its payment's, a verb
    states: dict[str, str | None] = field(default_factory=dict)


@dataclass
class Diary:
    debts: list[Debt] = field(default_factory=list)
    schedules: dict[str, StandingOrder] = field(default_factory=dict)
    singles: dict[str, Single] = field(default_factory=dict)
    cancelled: set[str] = field(default_factory=set)  # payments, by a cancel or a skip
    replacements: list[Replacement] = field(default_factory=list)
    limits: dict[str, int] = field(default_factory=dict)
    core_accounts: dict[str, list[Debt]] = field(default_factory=dict)  # what each pays or is paid
    freezes: dict[str, datetime] = field(default_factory=dict)
    closed_days: set[date] = field(default_factory=set)
    damaged_users: set[str] = field(default_factory=set)
    stoppages: list[Stoppage] = field(default_factory=list)
    wrong_answers: list[str] = field(default_factory=list)
    feed: FeedAsRead = field(default_factory=FeedAsRead)

    def new_debt(self, story, not_before):
        cents = _FIRST_DEBT_CENTS + _CENTS_FOR_EACH_DEBT * len(self.debts) + 50
        self.debts.append(Debt(story, cents, not_before, {cents}))
        return self.debts[-1]

    def debt_of(self, cents):
        number = (cents - _FIRST_DEBT_CENTS) // _CENTS_FOR_EACH_DEBT
        return self.debts[number] if 0 <= number < len(self.debts) else None
