"""Whether a Nacha file looks like a repeat of payments that its user has already sent.

An entry repeats an earlier payment if both have the same company id, description, direction and
account, and are effective within three business days of each other. Amounts and names do not
count, since those are what an employer corrects. Nor does the description, if the amounts are the
same. A file looks like a repeat if that is true of over half of the entries of any one company.

An entry is effective both on the date that its file states and on the date that it was given. One
that is still waiting after its date is also effective today.

A payment that was recovered after a restore has lost its company, and may have lost its account.
What is not known of it is taken to match.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import NamedTuple
from uuid import UUID

from actors.commands.batches import entries
from gateway.bank import BankAccount, account_type_of
from gateway.nacha.reading import ParsedEntry
from storage.crypto.vault import Vault
from storage.model import identity
from storage.model.payments import Direction
from storage.model.users import User
from storage.tables.payments.batches import EarlierPayment
from timers.calendars import FIRST_DATE, LAST_DATE, Calendar

_BUSINESS_DAYS = 3
_A_WEEK = timedelta(days=7)  # is never near, however many of its days are holidays
_MOST_WITH_ONE_LAST4 = 64  # each costs a keyed hash for every earlier payment that ends alike


@dataclass(frozen=True, slots=True)
class DateProximity:
    """How close two effective dates must be for one payroll to look like the other."""

    calendar: Calendar
    business_days: int
    today: date

    @classmethod
    def for_user(cls, user: User, calendar: Calendar, today: date) -> "DateProximity":
        return cls(calendar, 0 if user.sends_daily else _BUSINESS_DAYS, today)

    def span(self, first: date, last: date) -> tuple[date, date]:
        """Return a range that includes every date that is near one from `first` to `last`."""
        reach = self.business_days + 1
        first, last = self.calendar.shift(first, -reach), self.calendar.shift(last, reach)
        return max(first, FIRST_DATE), min(last, LAST_DATE)

    def is_near(self, days: Collection[date], earlier: EarlierPayment) -> bool:
        """Whether the earlier payment is effective on or near any of these days."""
        theirs = [earlier.due_date, identity.stated_date(earlier.id) or earlier.due_date]
        if entries.is_overdue(earlier, self.today):
            theirs.append(self.today)
        number = self.calendar.number
        return earlier.value_date in days or any(
            abs(number(day) - number(other)) <= self.business_days and abs(day - other) < _A_WEEK
            for day in days
            for other in theirs
        )


@dataclass(frozen=True, slots=True)
class LikelyRepeat:
    """The evidence that most of one company's entries in a file repeat earlier payments."""

    company_id: str
    entries: int  # of that company, in the file
    repeated: int
    batch_ids: tuple[UUID | None, ...]  # the most repeated first; None for recovered payments


@dataclass(slots=True)
class RepeatTally:
    """A file's entries by company id, and how many of them repeat each earlier batch."""

    entries: Counter[str] = field(default_factory=Counter)
    repeated: defaultdict[str, Counter[UUID | None]] = field(
        default_factory=lambda: defaultdict(Counter)
    )

    def likely_repeat(self, already_sent: int = 0) -> LikelyRepeat | None:
        """Return the evidence for a company that has over half of its entries repeated, if any.

        `already_sent` entries are known to be the very ones that a restore recovered.
        """
        for company_id, by_batch in self.repeated.items():
            total = self.entries[company_id]
            if 2 * (repeated := min(by_batch.total() + already_sent, total)) > total:
                batch_ids = tuple(batch_id for batch_id, _ in by_batch.most_common())
                return LikelyRepeat(company_id, total, repeated, batch_ids)
        return None


class _Kind(NamedTuple):
    company_id: str
    description: str
    direction: Direction
    days: tuple[date, date]  # the one that it is to be paid on, and the one that its file states


class Comparison:
    """Some of a file's entries, against which earlier payments are matched one by one."""

    def __init__(
        self,
        vault: Vault,
        account_digest: Callable[[BankAccount], bytes],
        user_id: str,
        nearness: DateProximity,
        tally: RepeatTally,
    ) -> None:
        self._vault = vault
        self._account_digest = account_digest
        self._user_id = user_id
        self._nearness = nearness
        self._tally = tally
        self._unmatched: Counter[_Kind] = Counter()
        # Each account's entries are counted by their kind and amount.
        self._by_account: defaultdict[bytes, Counter[tuple[_Kind, int]]] = defaultdict(Counter)
        self._by_method: dict[UUID | None, bytes] = {}
        self._by_last4: defaultdict[tuple[str, str], set[str]] = defaultdict(set)

    def add(self, placed: ParsedEntry, day: date) -> None:
        batch, entry = placed.batch, placed.entry
        assert batch
        direction = Direction.CREDIT if entry.is_credit else Direction.DEBIT
        days = (day, entries.stated_date(placed) or day)
        kind = _Kind(batch.company_id, batch.description.upper(), direction, days)
        account = self._account_digest(numbers := entries.account(placed))
        self._tally.entries[batch.company_id] += 1
        self._unmatched[kind] += 1
        self._by_account[account][kind, entry.amount_cents] += 1
        self._by_method[entries.method_id(self._vault, self._user_id, numbers, entry.name)] = (
            account
        )
        last4 = re.sub("[^0-9]", "", entry.account_number)[-4:].zfill(4)
        if len(alike := self._by_last4[entry.routing_number, last4]) < _MOST_WITH_ONE_LAST4:
            alike.add(entry.account_number)

    def match(self, earlier: EarlierPayment) -> None:
        """Count as repeated each entry that is like this payment, and was not counted before."""
        if earlier.payment_method_id is None:
            kinds = (kind for kind, left in self._unmatched.items() if left)
            if kind := next((kind for kind in kinds if self._is_like(kind, None, earlier)), None):
                self._count(kind, 1, earlier)
        elif to_account := self._by_account.get(self._account_of(earlier) or b""):
            for kind, cents in [key for key in to_account if self._is_like(*key, earlier)]:
                self._count(
                    kind, min(to_account.pop((kind, cents)), self._unmatched[kind]), earlier
                )

    def _count(self, kind: _Kind, count: int, earlier: EarlierPayment) -> None:
        self._unmatched[kind] -= count
        self._tally.repeated[kind.company_id][earlier.batch_id] += count

    def _is_like(self, kind: _Kind, cents: int | None, earlier: EarlierPayment) -> bool:
        described = earlier.description is None or earlier.description.upper() == kind.description
        return (
            kind.direction is earlier.direction
            and earlier.company_id in (None, kind.company_id)
            and (described or cents == earlier.amount_cents)
            and self._nearness.is_near(kind.days, earlier)
        )

    def _account_of(self, earlier: EarlierPayment) -> bytes | None:
        """Return the digest of the account that the earlier payment went to, if it can be found.

        A method's id comes first: it outlasts the bank's correction of the account's numbers.
        """
        account = self._by_method.get(earlier.payment_method_id) or earlier.account_digest
        if account or (holder := earlier.holder(self._vault)) is None:
            return account
        # The method has no digest yet. If only the bank keeps its number, its id can confirm one.
        saved = BankAccount(
            holder.routing_number,
            holder.account_number or "",
            account_type_of(earlier.account_type),
            "business" if earlier.holder_type == "business" else "individual",
        )
        if saved.account_number:
            return self._account_digest(saved)
        for number in self._by_last4.get((holder.routing_number, earlier.last4 or ""), ()):
            numbers = replace(saved, account_number=number)
            method_id = entries.method_id(self._vault, self._user_id, numbers, holder.name)
            if method_id == earlier.payment_method_id:
                return self._account_digest(numbers)
        return None
