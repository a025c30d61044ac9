"""Applying a notification of change to an account, or having the account wait for an operator."""

from contextlib import suppress
from dataclasses import replace
from uuid import UUID

from actors.commands import manual_retries
from actors.commands.methods import accounts, lifecycle
from actors.commands.user_transaction import UserTransaction
from actors.rules import returns
from actors.rules.refusals import Refusal
from gateway.bank import BankAccount, UnusableCorrection
from storage.crypto.vault import Vault
from storage.model.methods import CorrectedField, MethodStatus, Noc, PaymentMethod
from storage.model.payments import Payment
from storage.tables.operations import breaks
from storage.tables.operations.breaks import Break, BreakKind
from storage.tables.users import account_blocks, account_corrections, methods
from timers.rails import RAIL_ZONE, Rail

_REMEDY = (
    "The account's payments are parked. Ask the bank for the right numbers, and have the service "
    "replace the method. If you resolve this first, they go to the account as it is."
)


async def apply(
    user_tx: UserTransaction,
    method_id: UUID,
    old_token: str | None,
    numbers: BankAccount,
    token: str,
    noc: Noc | None,
    *,
    named: bool = True,
) -> PaymentMethod | None:
    """Return a method with its corrected numbers, or None if it has had this NOC or a later one.

    If the bank has `named` this method's entry, the correction is recorded for its user's others.
    """
    method = await lifecycle.lock(user_tx, method_id)
    holder = methods.open_holder(user_tx.vault, method)
    if holder is None or method.token != old_token or method.token == token:
        return None
    corrected = accounts.with_numbers(user_tx.vault, method, holder.name, numbers, token)
    if noc:
        fields = _corrected_fields(user_tx.vault, method, holder.routing_number, numbers)
        corrected = replace(corrected, correction=replace(noc, corrected=fields))
    if named and method.account_digest:
        retyped = corrected.account_type != method.account_type
        await account_corrections.add(
            user_tx.tx, method, corrected.account_type if retyped else None
        )
    # These are read first. Once saved, the method could pass for the account being added again.
    blocks = (await account_blocks.of_methods(user_tx.tx, [corrected]))[method_id]
    await methods.save(user_tx.tx, corrected)
    if block := returns.barring(blocks, corrected):
        await lifecycle.block(user_tx, method_id, block.reason)
    # A new account type alone does not settle a doubt about the numbers.
    if method.awaits_correction and corrected.account_digest != method.account_digest:
        for break_id in await breaks.awaited_by(user_tx.tx, user_tx.user.id, method_id):
            await breaks.resolve_break(user_tx.tx, break_id, "The bank has corrected the account.")
        await end_wait(user_tx, method_id)
    return corrected


def _corrected_fields(
    vault: Vault, was: PaymentMethod, old_routing_number: str, numbers: BankAccount
) -> tuple[CorrectedField, ...]:
    """Duly may not have the old account number, so that is compared by its digest."""
    digest = accounts.digest_of(vault, replace(numbers, routing_number=old_routing_number))
    differs: dict[CorrectedField, bool] = {
        "routing_number": numbers.routing_number != old_routing_number,
        "account_number": digest != was.account_digest,
        "account_type": numbers.account_type != was.account_type,
    }
    return tuple(name for name, is_new in differs.items() if is_new)


async def begin_wait(
    user_tx: UserTransaction,
    method_id: UUID,
    correction: UnusableCorrection,
    payment: Payment | None,
    code: str | None,
) -> None:
    """Make all this user's methods for an account wait, since the bank says that it is wrong."""
    if not await make_wait(user_tx, method_id, correction, payment):
        return
    method = await lifecycle.lock(user_tx, method_id)
    noc = Noc(code, user_tx.tx.now, payment.id if payment else None, (), method.last4)
    await methods.save(user_tx.tx, replace(method, correction=noc))
    if not method.account_digest:
        return
    for other in await methods.of_accounts(user_tx.tx, user_tx.user.id, [method.account_digest]):
        if other.id != method_id and other.status is not MethodStatus.DELETED:
            its_own = replace(correction, id=f"{correction.id} {other.id}")
            await make_wait(user_tx, other.id, its_own, None)


async def make_wait(
    user_tx: UserTransaction,
    method_id: UUID,
    correction: UnusableCorrection,
    payment: Payment | None,
) -> bool:
    """Park one method's payments behind a break. Return False if it has had this break before."""
    method = await lifecycle.lock(user_tx, method_id)
    unapplied = Break(
        BreakKind.UNAPPLIED,
        Rail.ACH,
        user_tx.today(RAIL_ZONE),
        correction.id,
        f"{correction.cause} {_REMEDY}",
        user_id=method.user_id,
        payment_id=payment.id if payment else None,
        waiting_method_id=method.id,
    )
    if not await breaks.add_breaks(user_tx.tx, [unapplied]):
        return False
    await methods.save(user_tx.tx, replace(method, awaits_correction=True))
    return True


async def end_wait(user_tx: UserTransaction, method_id: UUID) -> None:
    """Send what was parked, unless the account has another break open."""
    method = await lifecycle.lock(user_tx, method_id)
    if await breaks.awaited_by(user_tx.tx, user_tx.user.id, method_id):
        return
    await methods.save(user_tx.tx, replace(method, awaits_correction=False))
    parked = await methods.parked_for_correction(user_tx.tx, user_tx.user.id, method_id)
    for payment_id, goes_back in parked.items():
        with suppress(Refusal):  # it stays parked, and a retry by name says why
            if goes_back:
                await manual_retries.unpark(user_tx, payment_id)
            else:
                await manual_retries.retry(user_tx, payment_id, method_id)
