"""Taking a return's block, or a notification of change (NOC), to an account's other methods.

The commit that applies a return blocks its own user's methods. Other users' are blocked straight
afterwards, each under its own user's lock. `catch_up` covers the rest: a method that was being
added while the return was applied, and one whose numbers only the provider knows, such as an
imported token. A NOC reaches its user's other methods in the same two ways.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import TypeVar

import structlog

from actors.commands.methods import accounts, corrections, lifecycle
from actors.commands.methods.blocks import barred, with_account
from actors.pipeline.processor import Dependencies
from actors.rules.refusals import Invalid
from gateway.bank import BankAccount, BankProvider, UnusableCorrection
from gateway.errors import OutcomeUnknown
from storage.errors import Unavailable
from storage.model.methods import AccountBlock, PaymentMethod
from storage.tables.operations import breaks
from storage.tables.operations.breaks import Break, BreakKind
from storage.tables.users import account_blocks, account_corrections, methods
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail

log = structlog.get_logger()


_ACTOR = "bank"


_PAGE = 200


# Longer than any import, whose methods cannot be seen until it commits.
_WATCHED_FOR = timedelta(days=1)


_FAILURES_IN_A_PAGE = 10


_FAILURES_REMEMBERED = 10_000


_TRIES_BEFORE_A_BREAK = 3


_Row = TypeVar("_Row", AccountBlock, PaymentMethod)


@dataclass(slots=True)
class AccountPropagation:
    """Finds the methods that a block or a NOC has not yet reached, and applies it to them."""

    deps: Dependencies
    # `catch_up` goes on from these, so that rows which always fail cannot fill its every page.
    _last_block: AccountBlock | None = None
    _last_method: PaymentMethod | None = None
    _failures: Counter[str] = field(default_factory=Counter)

    @property
    def _bank(self) -> BankProvider:
        return self.deps.processors.for_methods.for_accounts()

    async def block_holders(self, account: BankAccount) -> None:
        """Block every user's methods for an account, once its return has been recorded."""
        await self.fill_digests(last4=accounts.last4_of(account))
        await self._block_holders(digest=accounts.digest_of(self.deps.vault, account))

    async def catch_up(self, now: datetime) -> None:
        """Do a bounded share of what is outstanding. It is called every minute."""
        try:
            await self._block_holders(since=now - _WATCHED_FOR)
            async with self.deps.database.connection() as conn:
                page = await account_blocks.unidentified(conn, self._last_block, _PAGE)
            self._last_block = await self._for_each(page, self._identify)
            self._last_method = await self.fill_digests(after=self._last_method)
            await self.correct_outdated(since=now - _WATCHED_FOR)
        except Unavailable as error:
            log.warning("accounts will be checked against returns next time", cause=str(error))

    async def fill_digests(
        self,
        *,
        last4: str | None = None,
        user_id: str | None = None,
        after: PaymentMethod | None = None,
    ) -> PaymentMethod | None:
        """Fill in a page of the missing digests, and return the method to go on from, if any."""
        filled: list[PaymentMethod] = []

        async def fill(method: PaymentMethod) -> None:
            method = replace(method, account_digest=await self._digest_of(method))
            await self._block_if_barred(method)
            filled.append(method)

        async with self.deps.database.connection() as conn:
            lacking = await methods.without_digest(conn, last4, user_id, after, _PAGE)
        last = await self._for_each(lacking, fill)
        if filled:
            async with self.deps.database.transaction(_ACTOR) as tx:
                await methods.set_digests(tx, filled)
                await account_corrections.watch(tx, filled)
        return last

    async def correct_outdated(
        self, *, user_id: str | None = None, since: datetime | None = None
    ) -> None:
        """Correct the methods for an account that the bank has corrected in another method."""
        async with self.deps.database.connection() as conn:
            outdated = await account_corrections.outdated(conn, user_id, since, _PAGE)
        await self._for_each(outdated, self._correct)

    async def _correct(self, method: PaymentMethod) -> None:
        async with self.deps.database.connection() as conn:
            correction = (await account_corrections.of_methods(conn, [method])).get(method.id)
        if correction is None:
            return
        numbers = await accounts.corrected_numbers(self._bank, self.deps.vault, correction, method)
        name, token = f"corrected like {correction.method.token} {method.token}", None
        with suppress(Invalid):
            token = (
                await accounts.corrected_token(self._bank, self.deps.vault, method, numbers, name)
                if numbers
                else None
            )
        async with self.deps.database.transaction(_ACTOR) as tx:
            user_tx = await self.deps.lock_user(tx, method.user_id)
            if numbers and token:
                noc = correction.method.correction
                await corrections.apply(
                    user_tx, method.id, method.token, numbers, token, noc, named=False
                )
            else:
                cause = (
                    f"The bank has corrected this account in method {correction.method.id}, whose "
                    "numbers could not be copied."
                )
                await corrections.make_wait(
                    user_tx, method.id, UnusableCorrection(name, cause), None
                )

    async def _for_each(
        self, page: Sequence[_Row], work: Callable[[_Row], Awaitable[None]]
    ) -> _Row | None:
        """Do the work for each row, whatever becomes of the others.

        It returns the row to go on from, or None at the end. It stops early if many fail, since
        the bank may be down.
        """
        failed = 0
        for row in page:
            try:
                await work(row)
            except Unavailable:
                raise
            except Exception as error:
                await self._set_aside(row, error)
                if (failed := failed + 1) == _FAILURES_IN_A_PAGE:
                    return row
            else:
                self._failures.pop(_subject_of(row), None)
        return page[-1] if len(page) == _PAGE else None

    async def _set_aside(self, row: AccountBlock | PaymentMethod, error: Exception) -> None:
        """Count a row's failure. It is tried again, and becomes a break if it goes on failing."""
        subject, cause = _subject_of(row), type(error).__name__
        log.warning("an account could not be checked", subject=subject, cause=cause)
        if len(self._failures) >= _FAILURES_REMEMBERED:
            self._failures.clear()
        self._failures[subject] += 1
        if isinstance(error, OutcomeUnknown) and self._failures[subject] < _TRIES_BEFORE_A_BREAK:
            return
        detail = (
            f"The {subject} could not be checked against returns and corrections: {cause}. Duly "
            "keeps trying. Ask the bank why it cannot be read."
        )
        async with self.deps.database.transaction(_ACTOR) as tx:
            about = (local_date(tx.now, RAIL_ZONE), subject, detail)
            unapplied = Break(BreakKind.UNAPPLIED, Rail.ACH, *about, user_id=row.user_id)
            await breaks.add_breaks(tx, [unapplied])

    async def _identify(self, block: AccountBlock) -> None:
        """Find a block's account. If that fails, it matches nothing and is not asked for again."""
        async with self.deps.database.connection() as conn:
            key = (block.user_id, block.payment_method_id)
            method = (await methods.several(conn, [key])).get(block.payment_method_id)
        account = await (
            accounts.numbers_of(self._bank, self.deps.vault, method)
            if method
            else self._sent_to(block.subject)
        )
        unknown = replace(block, account_digest=self.deps.vault.blind(block.subject.encode()))
        block = with_account(self.deps.vault, unknown, account)
        async with self.deps.database.connection() as conn:
            await account_blocks.identify(conn, block)
        await self.fill_digests(last4=block.last4, user_id=block.user_id)
        await self._block_holders(digest=block.account_digest)

    async def _block_holders(
        self, *, digest: bytes | None = None, since: datetime | None = None
    ) -> None:
        page: list[PaymentMethod] = []
        while True:
            async with self.deps.database.connection() as conn:
                after = page[-1] if page else None
                page = await account_blocks.holders(conn, digest, since, after, _PAGE)
                found = await barred(conn, page)
            for method, _ in found:
                await self._for_each([method], self._block_if_barred)
            if not page:
                return

    async def _block_if_barred(self, method: PaymentMethod) -> None:
        """Block a barred method. It is checked again under lock, in case it has a new mandate."""
        async with self.deps.database.connection() as conn:
            if not await barred(conn, [method]):
                return
        async with self.deps.database.transaction(_ACTOR) as tx:
            user_tx = await self.deps.lock_user(tx, method.user_id)
            current = await lifecycle.lock(user_tx, method.id)
            digest = current.account_digest or method.account_digest
            for _, block in await barred(tx, [replace(current, account_digest=digest)]):
                await lifecycle.block(user_tx, method.id, block.reason)

    async def _digest_of(self, method: PaymentMethod) -> bytes:
        """Return the digest of a method's numbers or, if they cannot be found, of its token."""
        if account := await accounts.numbers_of(self._bank, self.deps.vault, method):
            return accounts.digest_of(self.deps.vault, account)
        return self.deps.vault.blind(method.token.encode())

    async def _sent_to(self, ref: str) -> BankAccount | None:
        """Find the account that an entry went to. Files are asked first, since that is no call."""
        processors = sorted(self.deps.processors, key=lambda each: not each.sends_files)
        for bank in (processor.bank for processor in processors if processor.bank):
            if transfer := await bank.read(Rail.ACH, ref):
                return transfer.account
        return None


def _subject_of(row: AccountBlock | PaymentMethod) -> str:
    return f"account of {row.subject if isinstance(row, AccountBlock) else f'method {row.id}'}"
