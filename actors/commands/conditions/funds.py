"""Locking the balances that payments draw on, and waking those that wait for them."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from actors.commands.reference_data import ReferenceCache
from actors.rules.conditions.funding import (
    Funds,
    account_of,
    group_of,
    short_ahead_of_file,
    uncovered,
    woken,
)
from actors.rules.notices import notices_for
from actors.rules.schedules.plan import SchedulePlan, put
from actors.runtime.bad_rows import Keys, passing_over, skipping_bad_rows
from storage.model.conditions import Account, Balance, Group
from storage.model.payments import Payment
from storage.model.reasons import Reason
from storage.model.writes import Writes
from storage.postgres.database import Database, Transaction
from storage.tables.conditions import balances
from storage.tables.payments import lookahead, payments, warehouse
from storage.tables.payments.writes import flush

_PAGE = 128


@dataclass(frozen=True, slots=True)
class LockedFunds:
    """The balances that a transaction has locked, with their earmarks as they were stored."""

    funds: Funds
    stored_earmarks: dict[Group, int]

    @classmethod
    async def lock(cls, tx: Transaction, due: Collection[Payment]) -> "LockedFunds":
        """Lock the balances that these payments draw on.

        A balance that is being reported just now is passed over, with its payments.
        """
        if not (accounts := {account for p in due if (account := account_of(p))}):
            return cls(Funds(), {})
        locked = await balances.lock_free(tx, accounts)
        earmarks = await balances.earmarks(tx, accounts)
        wanted: Counter[Group | None] = Counter()
        for payment in due:
            wanted[group_of(payment)] += payment.amount_cents if payment.funding else 0
        # A payroll that is under way needs no sums, which would be slow for each group of claims.
        under_way = all(cents <= (earmarks.get(g, 0) if g else 0) for g, cents in wanted.items())
        groups = set() if under_way else {group for group in (*wanted, *earmarks) if group}
        waiting = await balances.waiting_cents(tx, groups)
        unspent = {b.key: b.balance_cents - b.spent_cents for b in locked}
        left = {group: min(cents, waiting.get(group, cents)) for group, cents in earmarks.items()}
        stale = {b.key for b in locked if b.good_until and b.good_until < tx.now}
        return cls(Funds(unspent, left, waiting, stale), earmarks)

    async def save(self, tx: Transaction) -> None:
        changed = {
            group: cents
            for group, cents in self.funds.earmarked_cents.items()
            if cents != self.stored_earmarks.get(group)
            and Account(*group[:2]) in self.funds.unspent_cents
        }
        await balances.save_earmarks(tx, changed)


async def check_ahead_of_files(
    database: Database, reference_cache: ReferenceCache, after: datetime, until: datetime
) -> None:
    """Have each payment that has come due, and is not covered, wait for funds and say so now.

    Its claim is hours off, when its file is made. That would be too late to add money.
    """

    async def check(keys: Keys) -> None:
        async with database.transaction("funding") as tx:
            timetable, writes = (await reference_cache.of(tx)).timetable, Writes()
            page = list((await payments.several(tx, keys)).values())
            locked, schedules = await warehouse.lock_due(tx, page, tx.now)
            funds = (await LockedFunds.lock(tx, locked.values())).funds
            short = [p for p in locked.values() if funds.has_balance_for(p) and not funds.cover(p)]
            known = await warehouse.standings(tx, short)
            plans = {
                s.id: SchedulePlan(s, timetable, writes, now=tx.now) for s in schedules.values()
            }
            for was in (payment for payment in short if payment.reason is not Reason.PAUSED):
                if payment := short_ahead_of_file(was, funds, timetable, tx.now):
                    if plan := plans.get(was.schedule_id or was.id):
                        plan.taken.update(known[was.id].later_dates)
                    put(writes, plan, payment)
                    writes.notices += notices_for(payment, was)
            await flush(tx, writes)

    async for keys in lookahead.funded_ahead_of_a_file(database, after, until):
        await skipping_bad_rows(check, keys, "funding")


async def wake_funded(database: Database, reference_cache: ReferenceCache) -> None:
    """Put back in line the payments that a new balance, or a failure, has made room for."""
    after = Account("", "")
    while True:
        async with database.connection() as conn:
            changed = await balances.with_freed_funds(conn, after, _PAGE)
        if not changed:
            return
        for balance in changed:
            is_seen = True  # a damaged payment is parked at its deadline
            with passing_over("funding", *balance.key):
                is_seen = await _wake(database, reference_cache, balance)
            if is_seen:
                async with database.connection() as conn:
                    await balances.mark_seen(conn, balance)
        after = changed[-1].key


async def _wake(database: Database, reference_cache: ReferenceCache, balance: Balance) -> bool:
    """Wake the payments that a balance now covers. Return False if a lock made it miss any."""
    after, whole = UUID(int=0), True
    while True:
        async with database.transaction("funding") as tx:
            if not (page := await balances.awaiting(tx, balance.key, after, _PAGE)):
                return whole
            timetable, writes = (await reference_cache.of(tx)).timetable, Writes()
            locked, _ = await warehouse.lock_unchanged(tx, page)
            funds = (await LockedFunds.lock(tx, locked.values())).funds
            checked = [payment for payment in locked.values() if funds.has_balance_for(payment)]
            for was in checked:
                if funds.cover(was):
                    payment = woken(was, timetable, tx.now)
                elif was.reason is Reason.AWAITING_BALANCE and not funds.is_stale_for(was):
                    payment = uncovered(was, funds, tx.now)  # the new balance is too low
                else:
                    continue
                writes.payments[was.id] = payment
                writes.notices += notices_for(payment, was)
            await flush(tx, writes)
        after, whole = page[-1].id, whole and len(checked) == len(page)
