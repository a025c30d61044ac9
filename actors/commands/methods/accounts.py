"""Saving bank accounts and vouching for them, through the API or in an import."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from uuid import UUID

import trio

from actors.commands.methods import lifecycle
from actors.commands.methods.providers import MethodProviders
from actors.commands.user_transaction import UserTransaction
from actors.rules import returns
from actors.rules.refusals import Conflict, Invalid, Refusal
from actors.rules.schedules import intake
from gateway.bank import (
    MAX_ESCAPED_USER,
    BankAccount,
    BankProvider,
    Receiver,
    account_type_of,
    escaped_user,
    own_token,
    plain_account_number,
)
from gateway.errors import Refused
from storage.crypto.vault import Unreadable, Vault
from storage.model.methods import AccountBlock, Mandate, MethodStatus, MethodType, PaymentMethod
from storage.model.payments import Payment, Purpose
from storage.model.reasons import REVOKING
from storage.model.users import Metadata, User
from storage.postgres.database import Connection, Transaction
from storage.tables.payments import payments
from storage.tables.users import account_blocks, account_corrections, methods, users
from storage.tables.users.account_corrections import AccountCorrection
from storage.tables.users.methods import Holder
from timers.rails import Rail
from timers.timetable import Timetable

_PRENOTE_BUSINESS_DAYS = 3
_TOKENISED_AT_ONCE = 64


@dataclass(frozen=True, slots=True)
class NewAccount:
    """A bank account as a request or an import gives it, before it is saved as a method."""

    numbers: BankAccount
    holder_name: str = field(repr=False)
    verified: bool
    mandate: Mandate | None = None
    name: str | None = field(default=None, repr=False)
    token: str | None = None  # if the provider has it already, and `numbers` only its last four
    metadata: Metadata = field(default_factory=dict)


async def tokenise(bank: BankProvider, numbers: BankAccount, name: object) -> str:
    try:
        return await bank.tokenise(numbers, str(name))
    except Refused as refusal:
        raise Invalid(
            "account_number", f"The bank refused this account ({refusal.code}). Check its numbers."
        ) from None


async def corrected_token(
    bank: BankProvider, vault: Vault, method: PaymentMethod, numbers: BankAccount, name: str
) -> str:
    """Return a token for a method's corrected numbers, which are kept where its old ones were."""
    return own_token(name) if _keeps_numbers(vault, method) else await tokenise(bank, numbers, name)


@dataclass(slots=True)
class AccountDrafts:
    """An import's new accounts, which can be checked before the provider is asked for tokens."""

    providers: MethodProviders
    vault: Vault
    now: datetime
    methods: dict[UUID, PaymentMethod] = field(default_factory=dict)
    changed: dict[UUID, PaymentMethod] = field(default_factory=dict)  # of those already stored
    _untokenised: dict[UUID, tuple[int, NewAccount]] = field(default_factory=dict)

    def add(self, line: int, user_id: str, method_id: UUID, account: NewAccount) -> PaymentMethod:
        token = account.token or f"untokenised {method_id}"
        self.methods[method_id] = as_method(
            self.providers.for_accounts(), self.vault, user_id, method_id, account, token, self.now
        )
        if account.token is None:
            self._untokenised[method_id] = line, account
        return self.methods[method_id]

    def line_of(self, method_id: UUID) -> int:
        return self._untokenised[method_id][0]

    def renumber(self, method_id: UUID, numbers: BankAccount) -> None:
        """Give other numbers to a new method that has no token yet."""
        line, account = self._untokenised[method_id]
        self._untokenised[method_id] = line, replace(account, numbers=numbers)
        for drafted in (self.methods, self.changed):
            if method := drafted.get(method_id):
                drafted[method_id] = with_numbers(
                    self.vault, method, account.holder_name, numbers, method.token
                )

    def vouch(self, method: PaymentMethod, mandate: Mandate | None) -> PaymentMethod:
        """Verify an account that has only been credited so far, or has lost its mandate."""
        if mandate and _has_lost_its_mandate(method):
            method = replace(method, status=MethodStatus.ACTIVE)  # unless `barred` says otherwise
        elif method.verified_at:
            return method
        mandate = mandate or method.mandate or Mandate(self.now, "service")
        self.changed[method.id] = replace(method, verified_at=self.now, mandate=mandate)
        return self.changed[method.id]

    async def barred(self, conn: Connection) -> dict[UUID, AccountBlock]:
        """Return the new and changed methods that an earlier return stops, with that return."""
        drafted = [each for each in (self.methods | self.changed).values() if _is_active(each)]
        found = await account_blocks.of_methods(conn, drafted)
        return {m.id: block for m in drafted if (block := returns.barring(found[m.id], m))}

    async def write(self, tx: Transaction) -> None:
        """Store the drafts. One for an account that a return has blocked is stored as blocked."""
        barred = await self.barred(tx)

        def as_written(method: PaymentMethod) -> PaymentMethod:
            if block := barred.get(method.id):
                return replace(method, status=MethodStatus.BLOCKED, blocked_reason=block.reason)
            return replace(method, blocked_reason=None) if _is_active(method) else method

        await methods.add(tx, [as_written(method) for method in self.methods.values()])
        for method in self.changed.values():
            new = self.methods.get(method.id, method)
            method = replace(method, token=new.token, sealed_holder=new.sealed_holder)
            await methods.save(tx, as_written(method))

    async def tokenise(self) -> list[tuple[int, Refusal]]:
        """Get a token for each new account, and return the lines whose accounts were refused."""
        refused: list[tuple[int, Refusal]] = []

        async def work() -> None:
            while self._untokenised:
                method_id, (line, account) = self._untokenised.popitem()
                bank = self.providers.for_accounts()
                try:
                    token = await tokenise(bank, account.numbers, method_id)
                except Refusal as refusal:
                    refused.append((line, refusal))
                else:
                    whose = (self.methods[method_id].user_id, method_id)
                    self.methods[method_id] = as_method(
                        bank, self.vault, *whose, account, token, self.now
                    )

        async with trio.open_nursery() as nursery:
            for _ in range(min(_TOKENISED_AT_ONCE, len(self._untokenised))):
                nursery.start_soon(work)
        return refused


def as_method(
    bank: BankProvider,
    vault: Vault,
    user_id: str,
    method_id: UUID,
    account: NewAccount,
    token: str,
    now: datetime,
) -> PaymentMethod:
    if len(escaped_user(user_id)) > MAX_ESCAPED_USER:
        raise Invalid(
            "user_id",
            f"A user with a bank account needs an id of up to {MAX_ESCAPED_USER} plain characters.",
        )
    numbers = account.numbers
    holder = _holder(account.holder_name, numbers, keep_number=not bank.keeps(numbers))
    return PaymentMethod(
        user_id=user_id,
        id=method_id,
        type=MethodType.BANK_ACCOUNT,
        provider=bank.name,
        token=token,
        last4=last4_of(numbers),
        account_digest=None if account.token else digest_of(vault, numbers),
        created_at=now,
        sealed_name=methods.seal_name(vault, method_id, account.name),
        sealed_holder=methods.seal_holder(vault, method_id, holder),
        account_type=numbers.account_type,
        holder_type=numbers.holder_type,
        mandate=account.mandate or (Mandate(now, "service") if account.verified else None),
        verified_at=now if account.verified else None,
        metadata=account.metadata,
    )


async def add(user_tx: UserTransaction, method: PaymentMethod) -> None:
    """Store an account. Unlike an import, this declares a closed or frozen one good again."""
    intake.check_not_erased(user_tx.user)
    if correction := (await account_corrections.of_methods(user_tx.tx, [method])).get(method.id):
        raise Invalid("account_number", why_outdated(correction))
    if method.verified_at:
        await check_mandate(user_tx.tx, method, method.mandate)
    await methods.add(user_tx.tx, [method])


def digest_of(vault: Vault, numbers: BankAccount) -> bytes:
    """Return an account's digest, which is the same whatever its method's user, name or type."""
    number = plain_account_number(numbers.account_number)
    return vault.blind(f"account {numbers.routing_number} {number}".encode())


def last4_of(numbers: BankAccount) -> str:
    return re.sub("[^0-9]", "", numbers.account_number)[-4:].zfill(4)


def with_numbers(
    vault: Vault, method: PaymentMethod, holder_name: str, numbers: BankAccount, token: str
) -> PaymentMethod:
    holder = _holder(holder_name, numbers, keep_number=_keeps_numbers(vault, method))
    return replace(
        method,
        token=token,
        last4=last4_of(numbers),
        account_digest=digest_of(vault, numbers),
        account_type=numbers.account_type,
        sealed_holder=methods.seal_holder(vault, method.id, holder),
    )


def receiver_of(
    vault: Vault,
    method: PaymentMethod,
    payment: Payment | None = None,
    sealed_profile: bytes | None = None,
) -> Receiver:
    """Unseal the holder's name, the account's numbers if Duly keeps them, and any addenda."""
    holder, account = methods.open_holder(vault, method), None
    assert holder
    if holder.account_number:
        account = BankAccount(
            holder.routing_number,
            holder.account_number,
            account_type_of(method.account_type),
            "business" if method.holder_type == "business" else "individual",
        )
    receiver = Receiver(holder.name, account, is_business=method.holder_type == "business")
    if payment is None:
        return receiver
    if payment.purpose is Purpose.BILL_PAYMENT:
        payer = users.open_profile(vault, User(payment.user_id, sealed_profile=sealed_profile))
        receiver = replace(receiver, payer_name=payer.name or "")
    addenda = payments.open_addenda(vault, payment) or payments.open_remittance(vault, payment)
    return replace(receiver, addenda=addenda)


async def numbers_of(
    bank: BankProvider | None, vault: Vault, method: PaymentMethod
) -> BankAccount | None:
    """Return the method's numbers from wherever they are kept, or None if they cannot be found."""
    with suppress(Unreadable):
        if method.sealed_holder and (kept := receiver_of(vault, method).account):
            return kept
    return await bank.account_of(method.token) if bank else None


async def corrected_numbers(
    bank: BankProvider | None, vault: Vault, correction: AccountCorrection, old: PaymentMethod
) -> BankAccount | None:
    """Return the numbers that `old` should have, or None if they cannot be found."""
    if (numbers := await numbers_of(bank, vault, correction.method)) is None:
        return None
    return replace(
        numbers,
        account_type=account_type_of(correction.new_type or old.account_type),
        holder_type="business" if old.holder_type == "business" else "individual",
    )


def why_outdated(correction: AccountCorrection) -> str:
    """Return the message that refuses numbers which a NOC has corrected."""
    method = correction.method
    return (
        f"The bank has corrected this account's numbers or type. It is now the "
        f"{method.account_type} account ending in {method.last4}, as in method {method.id}. "
        "Give that account."
    )


async def check_can_be_vouched_for(
    conn: Connection, method: PaymentMethod, new_mandate: Mandate | None
) -> None:
    if method.type is not MethodType.BANK_ACCOUNT:
        raise Invalid("id", "This is a card, and only a bank account is vouched for.")
    if method.account_type == "loan":
        raise Invalid("id", "A loan account can only be paid into, so it is not vouched for.")
    if _has_lost_its_mandate(method):
        if new_mandate is None:
            raise Conflict("id", "This account is blocked. Give the holder's new `mandate`.")
    elif not _is_active(method):
        raise Conflict("id", f"This account is {method.status}. Add it again, with a new mandate.")
    await check_mandate(conn, method, new_mandate or method.mandate)


async def check_mandate(conn: Connection, method: PaymentMethod, mandate: Mandate | None) -> None:
    """Refuse a mandate that a return from this account has ended."""
    for block in (await account_blocks.of_methods(conn, [method]))[method.id]:
        if returns.forbids_debits(block, mandate):
            raise Invalid("mandate", why_barred(block))


def why_barred(block: AccountBlock) -> str:
    """Return the message that refuses a blocked account.

    It does not name the return's code or user, which may be another user's business.
    """
    if block.reason not in REVOKING:
        return (
            "The bank has returned an entry to this account for good. If the account is in order "
            "again, add it through the API first."
        )
    return (
        "The bank has returned an entry in a way that ends this account's mandates. To debit it, "
        f"record one that its holder gave after {block.returned_at:%Y-%m-%dT%H:%M:%SZ}."
    )


async def with_prenote(
    bank: BankProvider, vault: Vault, timetable: Timetable, method: PaymentMethod, now: datetime
) -> PaymentMethod:
    """Send a prenote, unless one was sent. Debits wait three business days after it settles."""
    receiver, calendar = receiver_of(vault, method), timetable.calendar(Rail.ACH)
    if method.prenote_ref:
        return method
    settles = calendar.shift(timetable.business_date(Rail.ACH, now), 1)
    try:
        ref = await bank.send_prenote(method.token, receiver, str(method.id), settles)
    except Refused as refusal:
        raise Invalid(
            "prenote",
            f"The bank refused the prenote ({refusal.code}). Check the account's numbers.",
        ) from None
    debits_from = calendar.shift(settles, _PRENOTE_BUSINESS_DAYS)
    return replace(method, prenote_ref=ref, debits_from=debits_from)


async def vouch(
    user_tx: UserTransaction, prenoted: PaymentMethod, mandate: Mandate | None
) -> PaymentMethod:
    """Mark an account as verified for debits, with its mandate and any prenote in `prenoted`."""
    method, now = await lifecycle.lock(user_tx, prenoted.id), user_tx.tx.now
    await check_can_be_vouched_for(user_tx.tx, method, mandate)
    method = replace(
        method,
        status=MethodStatus.ACTIVE,
        blocked_reason=None,
        verified_at=method.verified_at or now,
        mandate=mandate or method.mandate or Mandate(now, "service"),
        prenote_ref=method.prenote_ref or prenoted.prenote_ref,
        debits_from=method.debits_from or prenoted.debits_from,
    )
    await methods.save(user_tx.tx, method)
    return method


def _is_active(method: PaymentMethod) -> bool:
    return method.status is MethodStatus.ACTIVE


def _has_lost_its_mandate(method: PaymentMethod) -> bool:
    return method.status is MethodStatus.BLOCKED and method.blocked_reason in REVOKING


def _keeps_numbers(vault: Vault, method: PaymentMethod) -> bool:
    return receiver_of(vault, method).account is not None


def _holder(name: str, numbers: BankAccount, *, keep_number: bool) -> Holder:
    return Holder(name, numbers.routing_number, numbers.account_number if keep_number else None)
