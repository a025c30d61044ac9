"""Committing what a bank says of a transfer or a prenote.

Ordinary steps share their commits. Returns and notifications of change (NOCs) are rare and lock
their user, so each has a commit of its own.
"""

from dataclasses import replace

from actors.commands.methods import accounts, blocks, corrections, lifecycle
from actors.commands.methods.blocks import ReturnedEntry
from actors.pipeline.banks import transfers
from actors.pipeline.banks.account_propagation import AccountPropagation
from actors.pipeline.processor import Dependencies
from actors.rules import returns
from actors.rules.notices import account_corrected
from actors.rules.refusals import Invalid
from actors.runtime.group_commit import GroupCommit
from gateway.bank import BankAccount, Origin, Prenote, Transfer, UnusableCorrection
from storage.model.methods import MethodStatus, Noc, PaymentMethod
from storage.model.payments import Payment
from storage.model.writes import Writes
from storage.tables.payments import payments
from storage.tables.payments.writes import flush
from storage.tables.users import methods

ACTOR = "bank"


class TransferUpdates:
    """Applies one bank's updates, from whichever source they come."""

    def __init__(self, deps: Dependencies) -> None:
        self._deps = deps
        self._propagation = AccountPropagation(deps)
        self._group_commit = GroupCommit(self._commit)

    async def run(self) -> None:
        await self._group_commit.run()

    async def record(
        self, subject: Transfer | Prenote | None, sent_to: BankAccount | None = None
    ) -> None:
        """Apply an update. With `sent_to`, a NOC changes only the numbers that differ from it."""
        if isinstance(subject, Prenote):
            await self._prenote(subject, sent_to)
        elif subject and subject.origin:
            if subject.return_code:
                await self._return(subject, subject.origin)
            else:
                await self._group_commit.submit(subject).result()
            if subject.correction:
                await self._correct_methods(subject, subject.origin, sent_to)

    async def block(self, transfer: Transfer) -> None:
        """Block the account for a return that comes too late to move its payment."""
        if (origin := transfer.origin) is None:
            assert transfer.account
            await self.record(Prenote(transfer.ref, transfer.account, transfer.return_code, None))
            return
        returned = transfers.as_returned(transfer)
        async with self._deps.database.transaction(ACTOR) as tx:
            user_tx = await self._deps.lock_user(tx, origin.user_id)
            attempt = await transfers.find_attempt(tx, transfer, origin)
            await blocks.record_return(
                user_tx, returned, attempt.payment_method_id if attempt else None
            )
        await self._block_other_holders(returned)

    async def _commit(self, group: list[Transfer]) -> list[None]:
        async with self._deps.database.transaction(ACTOR) as tx:
            await transfers.advance(self._deps, tx, group)
        return [None] * len(group)

    async def _return(self, transfer: Transfer, origin: Origin) -> None:
        deps = self._deps
        async with deps.database.transaction(ACTOR) as tx:
            if not await payments.get(tx, origin.user_id, origin.payment_id):
                return  # the restore guard will adopt it, and apply its return
            await transfers.apply_return(
                deps, await deps.lock_user(tx, origin.user_id), transfer, origin
            )
        await self._block_other_holders(transfers.as_returned(transfer))

    async def _block_other_holders(self, returned: ReturnedEntry) -> None:
        if returned.account and returns.blocks_account(returned.reason):
            await self._propagation.block_holders(returned.account)

    async def _prenote(self, prenote: Prenote, sent_to: BankAccount | None) -> None:
        async with self._deps.database.connection() as conn:
            method = await methods.by_prenote(conn, prenote.ref)
        if method and prenote.correction:
            await self._correct(method, prenote, sent_to, prenote.ref, None)
        if method and (code := prenote.return_code):
            returned = ReturnedEntry(prenote.ref, code, returns.reason_for(code), prenote.account)
            async with self._deps.database.transaction(ACTOR) as tx:
                user_tx = await self._deps.lock_user(tx, method.user_id)
                if returns.blocks_account(returned.reason):
                    await blocks.record_return(user_tx, returned, method.id)
                else:  # whatever the code, the account has not been validated
                    await lifecycle.block(user_tx, method.id, returned.reason)
            await self._block_other_holders(returned)

    async def _correct_methods(
        self, transfer: Transfer, origin: Origin, sent_to: BankAccount | None
    ) -> None:
        """Apply a NOC to the method that the transfer went to, unless that has changed since."""
        async with self._deps.database.connection() as conn:
            attempt = await transfers.find_attempt(conn, transfer, origin)
            key = (origin.user_id, attempt.payment_method_id if attempt else None)
            method = (await methods.several(conn, [key])).get(key[1])
            payment = await payments.get(conn, origin.user_id, origin.payment_id)
            token = transfer.token or (attempt.request.get("token") if attempt else None)
            holders = []
            if transfer.account and not (method and token):  # it was adopted after a restore
                digest = accounts.digest_of(self._deps.vault, transfer.account)
                holders = await methods.of_accounts(conn, origin.user_id, [digest])
        if method and (sent_to or method.token == token):
            await self._correct(method, transfer, sent_to, transfer.ref, payment)
        for holder in (each for each in holders if each.status is MethodStatus.ACTIVE):
            await self._correct(holder, transfer, sent_to, f"{transfer.ref} {holder.id}", payment)

    async def _correct(
        self,
        method: PaymentMethod,
        answered: Transfer | Prenote,
        sent_to: BankAccount | None,
        source: str,
        payment: Payment | None,
    ) -> None:
        deps, numbers, code = self._deps, answered.correction, answered.noc_code
        if numbers is None or method.sealed_holder is None:  # its user has been erased
            return
        await self._propagation.fill_digests(last4=method.last4, user_id=method.user_id)
        if isinstance(numbers, UnusableCorrection):
            await self._begin_wait(method, numbers, code, payment)
            return
        if sent_to and (current := accounts.receiver_of(deps.vault, method).account):
            if (numbers := returns.rebased(numbers, sent_to, current)) == current:
                return
            source = f"{source} {method.token}"
        numbers = replace(
            numbers, holder_type="business" if method.holder_type == "business" else "individual"
        )
        bank, name = deps.processors.for_methods.for_accounts(), f"corrected by {source}"
        try:
            token = await accounts.corrected_token(bank, deps.vault, method, numbers, name)
        except Invalid:
            cause = f"The bank refuses the numbers in the notification of change for {source}."
            await self._begin_wait(method, UnusableCorrection(source, cause), code, payment)
            return
        async with deps.database.transaction(ACTOR) as tx:
            user_tx = await deps.lock_user(tx, method.user_id)
            noc = Noc(code, tx.now, payment.id if payment else None, (), method.last4)
            corrected = await corrections.apply(
                user_tx, method.id, method.token, numbers, token, noc
            )
            if corrected and payment:
                await flush(tx, Writes(notices=[account_corrected(payment, corrected, source)]))
        await self._propagation.correct_outdated(user_id=method.user_id)

    async def _begin_wait(
        self,
        method: PaymentMethod,
        correction: UnusableCorrection,
        code: str | None,
        payment: Payment | None,
    ) -> None:
        async with self._deps.database.transaction(ACTOR) as tx:
            user_tx = await self._deps.lock_user(tx, method.user_id)
            await corrections.begin_wait(user_tx, method.id, correction, payment, code)
