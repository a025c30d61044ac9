"""The stand-in for a bank's API when ACH goes by file: tokens, prenotes and transfers."""

from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from itertools import count, islice

from actors.processors.nacha import entries
from actors.processors.nacha.archive import Archive, EntryOwner
from actors.processors.nacha.context import NachaContext, transfers_of
from actors.runtime.group_commit import GroupCommit
from gateway.bank import BankAccount, Receiver, Transfer, own_token
from storage.crypto.vault import Unreadable
from storage.tables.rails import ach_entries, ach_files
from storage.tables.rails.ach_entries import StoredEntry, WindowKey
from timers.rails import Rail

_PAGE = 500


class NachaBank:
    """A `BankProvider` with no API behind it, which answers from the database and the record."""

    name = "nacha"

    def __init__(self, nacha: NachaContext) -> None:
        self.nacha = nacha
        self._group_commit = GroupCommit(self._commit)

    async def run(self) -> None:
        await self._group_commit.run()

    def keeps(self, account: BankAccount) -> bool:
        return False

    async def tokenise(self, account: BankAccount, name: str) -> str:
        return own_token(name)

    async def account_of(self, token: str) -> BankAccount | None:
        return None  # the numbers are sealed in the method itself

    async def send_prenote(self, token: str, receiver: Receiver, name: str, day: date) -> str:
        nacha, owner = self.nacha, EntryOwner(f"prenote_{name}", None, None, None, False, token, "")

        def prenote(now: datetime) -> StoredEntry:
            window = nacha.reference_cache.loaded.timetable.next_window(
                Rail.ACH, now, same_day=False
            )
            key = WindowKey(window.business_date, window.name)
            return entries.for_prenote(owner, receiver, key, nacha.us, nacha.vault, now)

        return (await self._group_commit.submit(prenote).result()).ref

    async def read(self, rail: Rail, ref: str) -> Transfer | None:
        async with self.nacha.database.snapshot() as tx:
            if (entry := (await ach_entries.several(tx, [ref])).get(ref)) is None:
                return None
            (transfer,) = await transfers_of(tx, [entry])
        with suppress(Unreadable):
            account = entries.account_of(entries.open_record(self.nacha.vault, entry))
            return replace(transfer, account=account)
        return transfer

    async def list_transfers(
        self, since: datetime, before: datetime | None
    ) -> AsyncGenerator[list[Transfer], None]:
        """List whose money each file moved, and how much, from the record outside the database."""
        nacha = self.nacha
        async with nacha.database.connection() as conn:
            first = await ach_files.first_number_since(conn, since)
        for number in count(first):
            if (sealed := await nacha.record.archive(number)) is None:
                return
            archive = Archive(nacha.vault, number, sealed)
            if before and archive.file.created_at >= before:
                return
            filed = (
                entries.recovered(*each, archive.file, nacha.vault) for each in archive.entries()
            )
            while page := list(islice(filed, _PAGE)):
                async with nacha.database.snapshot() as tx:
                    known = await ach_entries.several(tx, [entry.ref for entry in page])
                    returns = {ref: entry.return_code for ref, entry in known.items()}
                    page = [
                        replace(e, return_code=returns.get(e.ref)) for e in page if e.payment_id
                    ]
                    transfers = await transfers_of(tx, page)
                yield transfers

    async def _commit(self, makers: list[Callable[[datetime], StoredEntry]]) -> list[Transfer]:
        async with self.nacha.database.transaction("bank") as tx:
            made = [make(tx.now) for make in makers]
            await ach_entries.add(tx, made)
            stored = await ach_entries.several(tx, [entry.ref for entry in made])
            return await transfers_of(tx, [stored[entry.ref] for entry in made])
