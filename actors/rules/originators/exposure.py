"""Whether an ACH payment fits its user's exposure limit. A batch goes whole or waits whole.

The operator is exposed to a credit until it settles, and to a debit until its return period ends.

Once a batch has begun, room is kept for the rest of it. An entry that has been amended or dated
again may have been smaller, or parked, when its batch was found to fit. So it must fit by itself,
though it may use the room that is kept for such entries. While they are held, room is kept for
them only if they all fit.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, datetime
from uuid import UUID

from actors.rules import returns
from storage.model.operator.originators import ExposureGroup
from storage.model.payments import Payment
from storage.model.reasons import Reason
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail
from timers.timetable import Timetable

_Key = tuple[str, UUID | None, date | None]


def is_counted(payment: Payment) -> bool:
    return payment.rail is Rail.ACH and not payment.goes_back


def debits_exposed_from(timetable: Timetable, now: datetime) -> date:
    """Return the earliest date on which a debit can have settled, and still be returned."""
    calendar = timetable.calendar(Rail.ACH)
    day = calendar.adjust(local_date(now, RAIL_ZONE))
    while returns.period_ends(earlier := calendar.shift(day, -1), timetable) > now:
        day = earlier
    return day


class Exposure:
    """The exposure of the users who have limits, kept up to date as more is released."""

    def __init__(
        self, limits: Mapping[str, int] | None = None, groups: Iterable[ExposureGroup] = ()
    ) -> None:
        self._limits = limits or {}
        self._batches: dict[_Key, ExposureGroup] = {}
        self._taken_cents: Counter[str] = Counter()
        for group in groups:
            self._taken_cents[group.user_id] += group.exposed_cents
            if group.batch_id:
                self._taken_cents[group.user_id] += _kept_cents(group) * group.has_begun
                self._batches[group.user_id, group.batch_id, group.day] = group
        for key, batch in self._batches.items():
            if self._taken_cents[batch.user_id] + batch.held_cents <= self._limits[batch.user_id]:
                self._taken_cents[batch.user_id] += batch.held_cents * batch.has_begun
                amended_cents = batch.amended_cents + batch.held_cents
                self._batches[key] = replace(batch, amended_cents=amended_cents, held_cents=0)

    def fits(self, payment: Payment) -> bool:
        limit_cents, batch = self._limits.get(payment.user_id), self._batch_of(payment)
        if limit_cents is None or not is_counted(payment):
            return True
        if batch is None:
            needed_cents = payment.amount_cents
        elif not batch.has_begun:
            own_cents = payment.amount_cents if payment.amended else 0
            needed_cents = max(batch.waiting_cents, batch.unchanged_cents + own_cents)
        elif payment.amended:
            needed_cents = payment.amount_cents - batch.amended_cents
        else:
            return True
        return self._taken_cents[payment.user_id] + needed_cents <= limit_cents

    def take(self, payment: Payment) -> None:
        """Count a payment, as it was before its release, with the rest of its batch."""
        if not is_counted(payment):
            return
        if (batch := self._batch_of(payment)) is None:
            self._taken_cents[payment.user_id] += payment.amount_cents
            return
        if not batch.has_begun:
            self._taken_cents[payment.user_id] += _kept_cents(batch)
        own_cents = payment.amount_cents if payment.amended else 0
        from_kept_cents = min(own_cents, batch.amended_cents)
        self._taken_cents[payment.user_id] += own_cents - from_kept_cents
        self._batches[_key(payment)] = replace(
            batch, has_begun=True, amended_cents=batch.amended_cents - from_kept_cents
        )

    def hold(self, payment: Payment) -> None:
        """Give up the room that is kept for an entry which did not fit, so that others may."""
        batch = self._batch_of(payment)
        if batch and batch.has_begun and payment.reason is not Reason.OVER_EXPOSURE_LIMIT:
            freed_cents = min(payment.amount_cents, batch.amended_cents)
            self._taken_cents[payment.user_id] -= freed_cents
            self._batches[_key(payment)] = replace(
                batch, amended_cents=batch.amended_cents - freed_cents
            )

    def _batch_of(self, payment: Payment) -> ExposureGroup | None:
        """Return the batch that a payment goes with. One that is being retried goes by itself."""
        return None if payment.attempt_count else self._batches.get(_key(payment))


def _kept_cents(batch: ExposureGroup) -> int:
    return batch.unchanged_cents + batch.amended_cents


def _key(payment: Payment) -> _Key:
    return payment.user_id, payment.batch_id, payment.timing.target
