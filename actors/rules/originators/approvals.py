"""Who may approve a batch or a payment, by when, and what they should look at first."""

import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, Literal
from uuid import UUID

from actors.rules.notices import notice
from actors.rules.refusals import Forbidden
from actors.rules.timing import dating
from storage.model import identity
from storage.model.notices import Notice, NoticeKind
from storage.model.operator.originators import Approval, WaitingInstruction
from storage.model.payments import Direction, Payment
from timers.timetable import Timetable

WARNED_WITHIN = timedelta(hours=2)
_FIRST_TOLD_WITHIN = timedelta(days=3)
_MOST_DIFFERENCES = 100  # of each kind
_USUAL_RATIO = 1.5

DifferenceKind = Literal["new_person", "changed_account", "unusual_amount"]


def check_approver(approver: str, approval: Approval) -> None:
    """Refuse an approver who submitted the instruction, or has changed it since."""
    if _person(approver) in map(_person, approval.submitters):
        raise Forbidden(
            "approved_by",
            f"{approver} submitted this or changed it, so a second person must approve it.",
        )


def _person(name: str) -> str:
    """Staff and payers are named with their role, which does not make them another person."""
    plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub("^(operator|support|user): ?", "", plain)


def deadline(payment: Payment, timetable: Timetable) -> datetime:
    """Return by when a payment must be approved to keep its date: the last cutoff that meets it."""
    payment = dating.in_line(payment, timetable)
    if payment.window_date is None:
        return payment.release_at
    windows = timetable.windows_on(payment.rail, payment.window_date)
    its_kinds = {window.same_day for window in windows if window.name == payment.window_name}
    cutoffs = (window.soft_cutoff for window in windows if window.same_day in its_kinds)
    return max(cutoffs, default=payment.release_at)


def warning_times(approve_by: datetime) -> tuple[datetime, datetime]:
    return approve_by - _FIRST_TOLD_WITHIN, approve_by - WARNED_WITHIN


def warning(
    waiting: WaitingInstruction,
    first: Payment,
    approval: Approval,
    approve_by: datetime,
    now: datetime,
) -> Notice | None:
    """Return the notice that an approval is needed. Its id changes once the deadline is near."""
    if not (stage := sum(at <= now for at in warning_times(approve_by))):
        return None
    kind, occasion = NoticeKind.AWAITING_APPROVAL, f"{stage} {approval.changes} {approve_by}"
    facts: dict[str, Any] = {"release_at": approve_by, "payroll": False, "reason": None}
    if waiting.is_batch:
        facts |= dict.fromkeys(("reference", "payment_method_id", "rail"))
        cents = waiting.debit_cents + waiting.credit_cents
        facts |= {"batch_id": waiting.id, "count": waiting.count, "amount_cents": cents}
    told = notice(first, kind, occasion, **facts)
    payment_id = None if waiting.is_batch else first.id
    return replace(told, id=identity.notice(waiting.id, kind, occasion), payment_id=payment_id)


@dataclass(frozen=True, slots=True)
class Payee:
    """One payment, as an approver compares it with earlier ones."""

    payment_id: UUID
    name: str
    account: bytes  # the same for every method that has the same numbers
    last4: str
    direction: Direction
    amount_cents: int


@dataclass(frozen=True, slots=True)
class Difference:
    """One way in which a payment is unlike what its originator sent before."""

    kind: DifferenceKind
    payment_id: UUID
    name: str
    last4: str
    amount_cents: int
    previous_last4: str | None
    previous_amount_cents: int | None


@dataclass(slots=True)
class Differences:
    """Compares payments with earlier ones. It counts every difference, and keeps the first few."""

    found: list[Difference] = field(default_factory=list)
    counts: Counter[DifferenceKind] = field(default_factory=Counter)
    _earlier: defaultdict[tuple[str, Direction], dict[bytes, Payee]] = field(
        default_factory=lambda: defaultdict(dict)
    )

    _entries_to_spare: Counter[tuple[tuple[str, Direction], bytes]] = field(default_factory=Counter)

    def add_earlier(self, payee: Payee) -> None:
        self._entries_to_spare[_who(payee), payee.account] += 1
        self._earlier[_who(payee)][payee.account] = payee

    def compare(self, payee: Payee) -> None:
        if not (accounts := self._earlier.get(_who(payee))):
            self._note("new_person", payee, None)
            return
        if (was := accounts.get(payee.account)) is None:
            self._note("changed_account", payee, was := next(iter(accounts.values())))
        smaller, larger = sorted((was.amount_cents, payee.amount_cents))
        self._entries_to_spare[key := (_who(payee), payee.account)] -= 1
        is_extra = was.account == payee.account and self._entries_to_spare[key] < 0
        if is_extra or larger > smaller * _USUAL_RATIO:
            self._note("unusual_amount", payee, was)

    def _note(self, kind: DifferenceKind, payee: Payee, was: Payee | None) -> None:
        self.counts[kind] += 1
        if self.counts[kind] <= _MOST_DIFFERENCES:
            now = (payee.payment_id, payee.name, payee.last4, payee.amount_cents)
            before = (was.last4, was.amount_cents) if was else (None, None)
            self.found.append(Difference(kind, *now, *before))


def _who(payee: Payee) -> tuple[str, Direction]:
    return " ".join(payee.name.casefold().split()), payee.direction
