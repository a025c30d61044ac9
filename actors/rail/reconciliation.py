"""One business date, here and at its provider. Each difference is stored as a break.

The provider's list is read a page at a time and checked off against the attempts. Only if some of
the day's attempts were not in it are they fetched one by one, so memory stays flat.
"""

from contextlib import aclosing
from datetime import datetime, timedelta

from actors.bank.progress import amount_break, attempt_of
from gateway.bank import BankProvider
from gateway.cards import CardProvider, ChargeStatus
from storage import exceptions, flights, rail_days
from storage.database import Database
from storage.exceptions import Break, BreakKind
from storage.rail_days import Day
from storage.records import Attempt, State
from timers.rails import Rail

_PAGE = 500
_CLOCK_SKEW = timedelta(hours=1)


class Reconciliation:
    def __init__(
        self, database: Database, cards: CardProvider | None, bank: BankProvider | None
    ) -> None:
        self._database = database
        self._cards = cards
        self._bank = bank

    async def run(self, day: Day) -> None:
        async with self._database.session() as session:
            expected, since = await rail_days.sent_summary(session, day)
        if day.rail is Rail.CARD:
            # A charge that is not known here is the restore guard's to find.
            if (
                self._cards
                and since
                and await self._list_charges(self._cards, day, since, expected) < expected
            ):
                await self._fetch_each(day)
        elif self._bank and await self._list_transfers(self._bank, day) < expected:
            await self._fetch_each(day)

    async def _list_transfers(self, bank: BankProvider, day: Day) -> int:
        """How many of the day's attempts are in the bank's list for the day."""
        found = 0
        async for page in bank.list_transfers(day.rail, day.covers_from, day.ends_at):
            async with self._database.session() as session:
                keys = {(t.origin.user_id, t.origin.payment_id) for t in page if t.origin}
                attempts, breaks = await flights.attempts(session, keys), []
                for transfer in page:
                    origin = transfer.origin
                    if attempt := origin and attempt_of(transfer, attempts[origin.payment_id]):
                        breaks += amount_break(transfer, attempt)
                        found += (
                            attempt.business_date == day.business_date
                            and attempt.provider_ref is not None
                        )
                    # One with an origin is this installation's, and the restore guard's to find.
                    elif not (origin or transfer.rejected or transfer.return_code):
                        detail = (
                            f"The bank has {transfer.ref}, which Duly has no record of sending."
                        )
                        extra = (
                            day.rail,
                            day.business_date,
                            transfer.ref,
                            detail,
                            transfer.amount_cents,
                        )
                        breaks.append(Break(BreakKind.EXTRA, *extra))
                await exceptions.add_breaks(session, breaks)
        return found

    async def _list_charges(
        self, cards: CardProvider, day: Day, since: datetime, expected: int
    ) -> int:
        found = 0
        async with aclosing(cards.list_charges(since - _CLOCK_SKEW)) as pages:
            async for page in pages:
                charges = {
                    c.ref: c for c in page.charges if c.request.business_date == day.business_date
                }
                async with self._database.session() as session:
                    keys = {(c.request.user_id, c.request.payment_id) for c in charges.values()}
                    attempts = [
                        a for each in (await flights.attempts(session, keys)).values() for a in each
                    ]
                    breaks = []
                    for attempt in attempts:
                        if charge := charges.get(attempt.provider_ref or ""):
                            found += 1
                            breaks += _charge_breaks(
                                attempt, charge.status, charge.request.amount_cents
                            )
                    await exceptions.add_breaks(session, breaks)
                if found >= expected:
                    break
        return found

    async def _fetch_each(self, day: Day) -> None:
        after = None
        while True:
            async with self._database.session() as session:
                attempts = await rail_days.sent(session, day, after, _PAGE)
            if not attempts:
                return
            breaks = [found for attempt in attempts for found in await self._fetch(attempt)]
            async with self._database.session() as session:
                await exceptions.add_breaks(session, breaks)
            after = attempts[-1]

    async def _fetch(self, attempt: Attempt) -> list[Break]:
        ref = attempt.provider_ref or ""
        if attempt.rail is Rail.CARD:
            if self._cards and (charge := await self._cards.look_for(ref)):
                return _charge_breaks(attempt, charge.status, attempt.amount_cents)
        elif self._bank and (transfer := await self._bank.read(attempt.rail, ref)):
            return amount_break(transfer, attempt)
        return [Break.about(attempt, BreakKind.MISSING, ref, f"The provider has no {ref}.")]


def _charge_breaks(attempt: Attempt, status: ChargeStatus, amount_cents: int) -> list[Break]:
    ref, succeeded = attempt.provider_ref or "", status is ChargeStatus.SUCCEEDED
    if attempt.outcome is State.SETTLED and not succeeded:
        return [
            Break.about(
                attempt, BreakKind.MISSING, ref, f"{ref} has not succeeded, but is settled here."
            )
        ]
    if attempt.outcome is State.FAILED and succeeded:
        return [
            Break.about(attempt, BreakKind.EXTRA, ref, f"{ref} has succeeded, but has failed here.")
        ]
    if amount_cents != attempt.amount_cents:
        detail = f"The provider has {ref} for {amount_cents} cents, not {attempt.amount_cents}."
        return [Break.about(attempt, BreakKind.OTHER_AMOUNT, ref, detail)]
    return []
