"""Saving accounts in the operator's own core, and checking the use that is made of them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

import orjson

from actors.commands.methods.providers import MethodProviders
from actors.commands.user_transaction import UserTransaction
from actors.rules import validation
from actors.rules.refusals import Forbidden, Invalid
from actors.rules.schedules import intake
from storage.crypto.vault import Vault
from storage.model import identity
from storage.model.methods import MethodStatus, MethodType, PaymentMethod
from storage.model.payments import Direction, Payment
from storage.model.schedules import Schedule
from storage.model.users import Metadata
from storage.postgres.database import Connection, Transaction
from storage.tables.operations import breaks
from storage.tables.operations.breaks import Break, BreakKind
from storage.tables.users import methods
from storage.tables.users.methods import Holder


def token_of(method_id: UUID) -> str:
    return f"core_{method_id.hex}"


def number_of(vault: Vault, method: PaymentMethod | None) -> str | None:
    """Return a core account's number, which a deleted method keeps until its user is erased."""
    holder = methods.open_holder(vault, method) if method else None
    return holder.account_number if holder else None


async def check_exists(providers: MethodProviders, number: str) -> None:
    """Refuse a number that the core does not have, or that is one of Duly's own accounts there."""
    core = providers.for_core()
    if number.casefold() in (own.casefold() for own in core.own):
        raise Invalid("account_number", "This is Duly's own account in the core. Give a user's.")
    if not await core.has_account(number):
        raise Invalid("account_number", "The core has no such account. Check its number.")


async def add(
    user_tx: UserTransaction,
    provider: str,
    holder: Holder,
    *,
    name: str | None,
    verified: bool,
    metadata: Metadata,
) -> PaymentMethod:
    """Save an account, or return the method that this user has for it already.

    The id derives from the number, so an account that a restore has lost is added under its old id.
    """
    tx, vault, user = user_tx.tx, user_tx.vault, user_tx.user
    intake.check_user(user)
    number = holder.account_number or ""
    method_id = identity.imported_account(vault.blind(orjson.dumps(("core", user.id, number))))
    saved = await methods.get(tx, user.id, method_id, lock=True)
    if saved and saved.status is MethodStatus.ACTIVE:
        return await vouch(user_tx, method_id) if verified else saved
    method = PaymentMethod(
        user_id=user.id,
        id=method_id,
        type=MethodType.CORE_ACCOUNT,
        provider=provider,
        token=token_of(method_id),
        last4=re.sub("[^0-9]", "", number)[-4:].zfill(4),
        created_at=saved.created_at if saved else tx.now,
        sealed_name=methods.seal_name(vault, method_id, name),
        sealed_holder=methods.seal_holder(vault, method_id, holder),
        verified_at=tx.now if verified else None,
        metadata=metadata,
    )
    await (methods.save(tx, method) if saved else methods.add(tx, [method]))
    return method


async def vouch(user_tx: UserTransaction, method_id: UUID) -> PaymentMethod:
    """Record that an account is its user's own, so that their own token may draw on it."""
    method = validation.existing(
        await methods.get(user_tx.tx, user_tx.user.id, method_id, lock=True), "id"
    )
    method = replace(method, verified_at=method.verified_at or user_tx.tx.now)
    await methods.save(user_tx.tx, method)
    return method


async def find(conn: Connection, user_id: str, method_id: UUID, field: str) -> PaymentMethod:
    account = validation.existing(await methods.get(conn, user_id, method_id), field)
    if account.type is not MethodType.CORE_ACCOUNT:
        raise Invalid(field, "This is not a core account. Give a method of type `core_account`.")
    return account


async def check(
    user_tx: UserTransaction,
    terms: Payment | Schedule,
    method: PaymentMethod,
    was: Payment | Schedule | None = None,
) -> None:
    """Refuse terms whose core account does not exist, or that the caller may not give.

    A user's core accounts can include someone else's, such as a landlord's that they pay into.
    """
    if terms.core_account_id is None:
        return
    field = validation.core_field(terms.direction)
    account = await find(user_tx.tx, terms.user_id, terms.core_account_id, field)
    accounts = (terms.payment_method_id, terms.core_account_id)
    if not user_tx.by_payer or (was and accounts == (was.payment_method_id, was.core_account_id)):
        return
    source, field = (
        (account, field) if terms.direction is Direction.CREDIT else (method, "payment_method_id")
    )
    if source.type is MethodType.CORE_ACCOUNT and source.verified_at is None:
        raise Forbidden(
            field, "Only the service may draw on this account, until it has set `verified` for it."
        )
    if source.type is MethodType.CARD and (was is None or was.payer_may_edit):
        raise Forbidden(field, "Only the service may have a card pay into a core account.")


async def mark_as_unknown(tx: Transaction, adopted: Payment) -> None:
    """Raise a break for an adopted debit that may have been meant for a core account."""
    may_be_owed = adopted.direction is Direction.DEBIT and adopted.core_account_id is None
    if may_be_owed and await methods.has_core_account(tx, adopted.user_id):
        detail = (
            "A restore lost this debit, and its bank cannot say whether it was to be credited to a "
            "core account. Send its request or its file again, and Duly finishes it."
        )
        await breaks.add_breaks(tx, [Break.of(adopted, BreakKind.LOST_DEBIT, detail)])


async def mark_as_known(tx: Transaction, payment_ids: Sequence[UUID]) -> None:
    """Resolve that break for adopted payments whose core account, or lack of one, is now known."""
    if payment_ids:
        await breaks.keep_only(tx, [BreakKind.LOST_DEBIT], list(map(str, payment_ids)), [])
