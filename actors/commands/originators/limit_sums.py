"""How much of their daily and exposure limits the users in a claim have taken.

These sums read all of a user's recent payments. A large batch takes thousands of claims, so each
claim of it carries on from the sums that the one before left. That cannot let a user past a limit:
only the process that leases their shard releases for them, and it adds all that it releases.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import partial
from typing import NamedTuple
from uuid import UUID

from actors.commands.originators.waking import exposure_of
from actors.rules.originators.exposure import Exposure, is_counted
from actors.rules.timing.daily_limits import Spending
from storage.model.payments import Payment, UserStanding
from storage.postgres.database import Transaction
from storage.tables.payments import warehouse
from timers.local import local_date
from timers.rails import RAIL_ZONE
from timers.timetable import Timetable

# A cancel or a settlement that makes room counts as if it had come this much later, at most.
_READ_AGAIN_AFTER = timedelta(seconds=10)


@dataclass(frozen=True, slots=True)
class LimitSums:
    """The sums that a claim decides by, and adds its releases to."""

    spending: Spending
    exposure: Exposure
    read_at: datetime


class _Terms(NamedTuple):
    """What two claims must have in common, for the second to use the first one's sums."""

    limits: tuple[int | None, int | None]
    batch_id: UUID
    wanted_on: date
    claimed_on: date


@dataclass(frozen=True, slots=True)
class _Progress:
    """How far the claims have got through one user's batch."""

    sums: LimitSums
    terms: _Terms
    capture_order: int  # of the last entry that was decided


class LimitSumsReader:
    """Reads the sums for each claim, unless it continues a batch that the last one was on."""

    def __init__(self, epochs: Mapping[int, int]) -> None:
        self.epochs = dict(epochs)  # another owner may have released more, once these change
        self._progress: dict[str, _Progress] = {}

    async def read(
        self,
        tx: Transaction,
        timetable: Timetable,
        due: Collection[Payment],
        standings: Mapping[UUID, UserStanding],
        capture_orders: Mapping[UUID, int],
    ) -> dict[str, LimitSums]:
        """Return the sums for each of these payments' users."""
        by_user, today = defaultdict(list), local_date(tx.now, RAIL_ZONE)
        for payment in due:
            by_user[payment.user_id].append(payment)
        self._forget_before(tx.now - _READ_AGAIN_AFTER)
        sums, reached = {}, {}
        for user_id, theirs in by_user.items():
            # Only the commit puts it back, since a claim that fails has added what never went.
            last = self._progress.pop(user_id, None)
            if terms := _shared_terms(theirs, standings[theirs[0].id], today):
                orders = [capture_orders[payment.id] for payment in theirs]
                reached[user_id] = (terms, max(orders))
                # An entry that is not further on has come back, perhaps because there is room.
                if last and last.terms == terms and min(orders) > last.capture_order:
                    sums[user_id] = last.sums
        fresh = await _read(tx, timetable, [p for p in due if p.user_id not in sums], standings)
        sums = dict.fromkeys(by_user, fresh) | sums
        progress = {user_id: _Progress(sums[user_id], *each) for user_id, each in reached.items()}
        tx.after_commit.append(partial(self._progress.update, progress))
        return sums

    def _forget_before(self, oldest: datetime) -> None:
        self._progress = {u: p for u, p in self._progress.items() if p.sums.read_at >= oldest}


def _shared_terms(
    theirs: Collection[Payment], standing: UserStanding, today: date
) -> _Terms | None:
    """Return the terms of these payments, if they are entries of one batch, under a limit."""
    limits = (standing.daily_limit_cents, standing.exposure_limit_cents)
    if limits == (None, None) or not all(map(_is_as_summed, theirs)):
        return None
    (batch_id, day), *others = {(p.batch_id, p.timing.target) for p in theirs}
    return _Terms(limits, batch_id, day, today) if batch_id and not others else None


def _is_as_summed(entry: Payment) -> bool:
    """Whether an entry is on its first try, and nothing of it but its date has been changed."""
    return is_counted(entry) and not entry.attempt_count and set(entry.amended) <= {"value_date"}


async def _read(
    tx: Transaction,
    timetable: Timetable,
    due: Collection[Payment],
    standings: Mapping[UUID, UserStanding],
) -> LimitSums:
    limited = {p.user_id for p in due if standings[p.id].daily_limit_cents}
    today = local_date(tx.now, RAIL_ZONE)
    spending = Spending(
        await warehouse.spent_cents(tx, limited, today),
        await warehouse.payrolls(tx, limited, today),
    )
    return LimitSums(spending, await exposure_of(tx, timetable, due, standings, tx.now), tx.now)
