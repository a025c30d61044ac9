"""Comparing a Nacha file with what its user has sent before, and saying what it repeats."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import islice

import trio

from actors.commands.batches.comparison import Comparison, DateProximity, LikelyRepeat, RepeatTally
from actors.commands.batches.loading import DatedEntry
from actors.commands.methods.accounts import digest_of
from storage.crypto.vault import Vault
from storage.model.users import User
from storage.postgres.database import Transaction
from storage.tables.payments import batches
from storage.tables.payments.batches import Batch, EarlierPayment
from timers.calendars import Calendar
from timers.local import local_date
from timers.rails import RAIL_ZONE

_ENTRIES_IN_MEMORY = 200_000
_ENTRIES_BETWEEN_PAUSES = 250
_OTHERS_NAMED = 5
_ALLOW = "If both are to be paid, give --allow-repeat, or `allow_repeat=true` in the API."


@dataclass(frozen=True, slots=True)
class RepeatCheck:
    """Checks one file for repeats. Each method returns a refusal's message, or None to pass."""

    tx: Transaction
    vault: Vault
    calendar: Calendar
    user: User
    dates: Collection[date]  # those that the file states, and those that it is to be paid on
    read_entries: Callable[[], AbstractContextManager[Iterator[DatedEntry]]]

    async def against_batches(self, file_id: str) -> str | None:
        """Compare the file with its user's earlier batches, by entries and by file header."""
        if repeat := (await self._tally(recovered=False)).likely_repeat():
            first, *others = filter(None, repeat.batch_ids)
            batch = await batches.get(self.tx, self.user.id, first)
            assert batch
            also = "".join(f" Some are in batch {other}." for other in others[:_OTHERS_NAMED])
            return _refusal(batch, f"{_same_accounts(repeat)}{also}")
        for batch in await batches.with_file_id(self.tx, self.user.id, file_id):
            if not await batches.is_unpaid(self.tx, batch):
                return _refusal(batch, "Its header has the same creation date, time and modifier.")
        return None

    async def against_recovered(self, already_sent: int) -> str | None:
        """Compare the file with the payments that were recovered after a restore.

        Call this after loading, which takes the recovered payments that the file has unchanged.
        """
        if repeat := (await self._tally(recovered=True)).likely_repeat(already_sent):
            return (
                "This looks like a repeat of a file that was sent before the database was "
                f"restored: up to {repeat.repeated:,} of its {repeat.entries:,} entries may have "
                f"been paid already. Compare it with this user's payments. {_ALLOW}"
            )
        return None

    async def against_other_users(self, loaded: Batch) -> str | None:
        """Notice a corrected file that has been sent under the wrong user's id."""
        if found := await batches.under_another_user(self.tx, loaded):
            return (
                f"This looks like a repeat of batch {found[1]} of the user {found[0]}, which has "
                "the same company id, and most of the same accounts and dates. Check that this "
                f"file is for the user {self.user.id}. {_ALLOW}"
            )
        return None

    async def _tally(self, *, recovered: bool) -> RepeatTally:
        today = local_date(self.tx.now, RAIL_ZONE)
        nearness, tally = DateProximity.for_user(self.user, self.calendar, today), RepeatTally()
        span = nearness.span(min(self.dates), max(self.dates))

        async def page(after: EarlierPayment | None) -> list[EarlierPayment]:
            return await batches.earlier_payments(self.tx, self.user.id, span, recovered, after)

        if not (first_page := await page(None)):
            return tally
        with self.read_entries() as wanted:
            while comparison := await self._next_part(wanted, nearness, tally):
                earlier = first_page
                while earlier:
                    for payment in earlier:
                        comparison.match(payment)
                    earlier = await page(earlier[-1])
        return tally

    async def _next_part(
        self, wanted: Iterator[DatedEntry], nearness: DateProximity, tally: RepeatTally
    ) -> Comparison | None:
        account_digest = partial(digest_of, self.vault)
        comparison, count = Comparison(self.vault, account_digest, self.user.id, nearness, tally), 0
        for count, each in enumerate(islice(wanted, _ENTRIES_IN_MEMORY), 1):
            comparison.add(each.placed, each.value_date)
            if count % _ENTRIES_BETWEEN_PAUSES == 0:
                await trio.lowlevel.checkpoint()
        return comparison if count else None


def _same_accounts(repeat: LikelyRepeat) -> str:
    return (
        f"Of its {repeat.entries:,} entries with the company id {repeat.company_id}, "
        f"{repeat.repeated:,} go to the same accounts."
    )


def _refusal(earlier: Batch, evidence: str) -> str:
    came = local_date(earlier.created_at, RAIL_ZONE)
    return (
        f"This looks like a repeat of batch {earlier.id}, which came on {came} for "
        f"{earlier.value_date}. {evidence} To cancel that batch and take this file in its place, "
        f"give --replaces {earlier.id}, or `replaces` in the API. To correct only a few entries, "
        f"amend their payments instead. If it has gone and was wrong, reverse it first. {_ALLOW}"
    )
