"""Looking ahead for what users should hear of: coming payments, expiring cards and late bills.

The job keeps one watermark, of when it last looked, and takes up whatever has crossed a threshold
since, so it stores nothing for each payment. A notice's id is derived, so looking twice says
nothing twice.
"""

from collections.abc import Collection, Sequence
from datetime import date, datetime, timedelta
from itertools import chain, islice
from uuid import UUID
from zoneinfo import ZoneInfo

import trio

from actors.commands.conditions.funds import check_ahead_of_files, wake_funded
from actors.commands.locks import read_plans
from actors.commands.reference_data import ReferenceCache
from actors.rules import notices
from actors.rules.conditions import expected_bills
from actors.runtime.bad_rows import Keys, passing_over, skipping_bad_rows
from storage.model.methods import PaymentMethod
from storage.model.payments import Payment, State
from storage.model.reasons import Reason
from storage.model.schedules import Schedule
from storage.model.users import UserStatus
from storage.model.writes import Writes
from storage.postgres.database import Database, Transaction
from storage.tables.installation import installation
from storage.tables.installation.jobs import Job
from storage.tables.payments import lookahead, payments, schedules
from storage.tables.payments.writes import flush
from storage.tables.users import methods, users
from timers.calendars import ONE_DAY
from timers.rails import RAIL_ZONE

NAME = "reminders"

_EVERY = timedelta(minutes=1)
_DAYS_BEFORE_EXPIRY = (30, 14, 7, 1)
_NOON = timedelta(hours=12)
_USES_OF_A_CARD = 100
_MANY = 100


class Reminders:
    """The job that writes reminders, and warnings of expiring cards and missing bills."""

    def __init__(
        self, database: Database, reference_cache: ReferenceCache, lead: timedelta
    ) -> None:
        """A reminder comes `lead` before its payment's release."""
        self._database = database
        self._reference_cache = reference_cache
        self._lead = lead

    async def run_once(self, _job: Job) -> datetime:
        return await self.look() + _EVERY

    async def next_at(self) -> datetime:
        """Return when there will next be something to tell a user."""
        async with self._database.connection() as conn:
            looked_at = await installation.watermark(conn, NAME)
            return await lookahead.next_at(conn, looked_at, self._lead, _DAYS_BEFORE_EXPIRY)

    async def look(self) -> datetime:
        """Write the notices that have come due, and return the time up to which it has looked."""
        async with self._database.connection() as conn:
            now = (await installation.status(conn)).now
            since = await installation.watermark(conn, NAME)
        if await self.next_at() <= now:
            await wake_funded(self._database, self._reference_cache)
            await self._remind(max(since + self._lead, now), now + self._lead)
            await self._check_cards(_card_day(since), _card_day(now))
            while await self._report_missing_bills():
                pass
        if self._reference_cache.loaded.timetable.by_file:
            await check_ahead_of_files(self._database, self._reference_cache, since - _EVERY, now)
        async with self._database.connection() as conn:
            await installation.set_watermark(conn, NAME, now)
        return now

    async def _remind(self, after: datetime, until: datetime) -> None:
        async for page in lookahead.releasing(self._database, after, until):
            worth_it = [(p.user_id, p.id, p) for p in page if self._is_worth_a_reminder(p)]
            began = trio.current_time()
            await skipping_bad_rows(self._remind_of, worth_it, NAME)
            if len(worth_it) > _MANY:  # most of the time is then left to payments and requests
                await trio.sleep(2 * (trio.current_time() - began))

    async def _remind_of(self, keyed: Sequence[tuple[str, UUID, Payment]]) -> None:
        async with self._database.transaction(NAME) as tx:
            active = await _active(tx, {user_id for user_id, _, _ in keyed})
            page = [payment for user_id, _, payment in keyed if user_id in active]
            saved = await methods.several(tx, {(p.user_id, p.payment_method_id) for p in page})
            writes = Writes()
            for payment in page:
                card = saved.get(payment.payment_method_id)
                writes.notices.append(notices.reminder(payment, card))
                if card and card.expires and card.expires < payment.value_date:
                    writes.notices.append(notices.card_expiring(card, payment))
            await flush(tx, writes)

    def _is_worth_a_reminder(self, payment: Payment) -> bool:
        just_made = payment.release_at - payment.captured_at < self._lead
        already_notified = payment.attempt_count > 0 or payment.awaiting_funds
        is_not_coming = payment.reason is Reason.PAUSED or payment.is_out_of_line
        return not (just_made or already_notified or is_not_coming or payment.goes_back)

    async def _check_cards(self, checked: date, today: date) -> None:
        for days in map(timedelta, _DAYS_BEFORE_EXPIRY if today > checked else ()):
            async for page in lookahead.expiring(self._database, checked + days, today + days):
                for card in page:
                    with passing_over(NAME, card.user_id, card.id):
                        await self._check_card(card)

    async def _check_card(self, card: PaymentMethod) -> None:
        async with self._database.transaction(NAME) as tx:
            if use := await self._first_use_after_expiry(tx, card):
                await flush(tx, Writes(notices=[notices.card_expiring(card, use)]))

    async def _first_use_after_expiry(self, tx: Transaction, card: PaymentMethod) -> Payment | None:
        assert card.expires
        if not await _active(tx, [card.user_id]):
            return None
        timetable, after = (await self._reference_cache.of(tx)).timetable, card.expires + ONE_DAY
        using = await schedules.page(
            tx, card.user_id, only_open=True, method_id=card.id, limit=_USES_OF_A_CARD
        )
        plans = await read_plans(tx, timetable, using, after)
        uses = chain(
            await payments.waiting_on_method(tx, card.user_id, card.id, _USES_OF_A_CARD),
            *(islice(plan.projected(after), 1) for plan in plans),
        )
        late = (
            use
            for use in uses
            if use.value_date >= after
            if use.state is State.WAREHOUSED and use.reason is not Reason.PAUSED
        )
        return min(late, key=lambda use: use.value_date, default=None)

    async def _report_missing_bills(self) -> bool:
        """Report a page of the bills that should have come. Return False if there was none."""
        reported: list[Schedule] = []

        async def report(keys: Keys) -> None:
            async with self._database.transaction(NAME) as tx:
                expecting, writes = await lookahead.lock_expecting(tx, keys), Writes()
                active = await _active(tx, {schedule.user_id for schedule in expecting})
                for schedule in expecting:
                    writes.schedules[schedule.id] = expected_bills.missed(schedule, tx.now)
                    if schedule.user_id in active:
                        writes.notices.append(notices.bill_missing(schedule))
                await flush(tx, writes)
            reported.extend(expecting)

        async with self._database.connection() as conn:
            page = await lookahead.expecting(conn)
        if damaged := await skipping_bad_rows(report, page, NAME):
            async with self._database.transaction(NAME) as tx:
                await lookahead.mark_missing_unread(tx, damaged)
        return bool(reported or damaged)


async def _active(tx: Transaction, user_ids: Collection[str]) -> set[str]:
    """Return the active users. Nothing is paid for the others, so they are not told that it is."""
    statuses = await users.statuses(tx, user_ids)
    return {id for id, status in statuses.items() if status is UserStatus.ACTIVE}


def _card_day(instant: datetime) -> date:
    """Return the date of the last daily check of cards, which is at noon in New York."""
    return (instant.astimezone(ZoneInfo(RAIL_ZONE)) - _NOON).date()
