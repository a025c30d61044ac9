"""Bank accounts: saving them, vouching for them, and correcting them."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime
from uuid import UUID

import trio

from actors.instructions import methods as instructions
from actors.instructions.desk import Desk
from actors.rules.refusals import Conflict, Invalid, Refusal
from gateway.bank import (
    MAX_ESCAPED_USER,
    OWN_TOKEN,
    BankAccount,
    BankProvider,
    Receiver,
    escaped_user,
)
from gateway.errors import Refused
from storage import methods, payments
from storage.database import Transaction
from storage.methods import Holder
from storage.records import Mandate, MethodStatus, MethodType, Payment, PaymentMethod
from storage.vault import Vault
from timers.rails import Rail
from timers.timetable import Timetable

_PRENOTE_BUSINESS_DAYS = 3
_TOKENISED_AT_ONCE = 64


@dataclass(frozen=True, slots=True)
class NewAccount:
    numbers: BankAccount
    holder_name: str = field(repr=False)
    verified: bool
    mandate: Mandate | None = None
    name: str | None = field(default=None, repr=False)
    token: str | None = None  # if the provider has it already, and `numbers` only its last four


async def tokenise(bank: BankProvider, numbers: BankAccount, name: object) -> str:
    try:
        return await bank.tokenise(numbers, str(name))
    except Refused as refusal:
        raise Invalid(
            "account_number", f"The bank refused this account ({refusal.code}). Check its numbers."
        ) from None


@dataclass(slots=True)
class Drafts:
    """New accounts, which can be judged before the provider is asked for their tokens."""

    vault: Vault
    now: datetime
    methods: dict[UUID, PaymentMethod] = field(default_factory=dict)
    changed: dict[UUID, PaymentMethod] = field(default_factory=dict)  # of those already stored
    _untokenised: dict[UUID, tuple[int, NewAccount]] = field(default_factory=dict)

    def add(self, line: int, user_id: str, method_id: UUID, account: NewAccount) -> PaymentMethod:
        token = account.token or f"untokenised {method_id}"
        self.methods[method_id] = as_method(
            self.vault, user_id, method_id, account, token, self.now
        )
        if account.token is None:
            self._untokenised[method_id] = line, account
        return self.methods[method_id]

    def vouch(self, method: PaymentMethod, mandate: Mandate | None) -> PaymentMethod:
        """For an account that has only been credited so far, and is now to be debited."""
        if method.verified_at:
            return method
        mandate = mandate or method.mandate or Mandate(self.now, "service")
        self.changed[method.id] = replace(method, verified_at=self.now, mandate=mandate)
        return self.changed[method.id]

    async def write(self, tx: Transaction) -> None:
        await methods.add(tx, list(self.methods.values()))
        for method in self.changed.values():
            new = self.methods.get(method.id, method)
            await methods.save(
                tx, replace(method, token=new.token, sealed_holder=new.sealed_holder)
            )

    async def tokenise(self, bank: BankProvider) -> list[tuple[int, Refusal]]:
        """The lines whose accounts were refused."""
        refused: list[tuple[int, Refusal]] = []

        async def work() -> None:
            while self._untokenised:
                method_id, (line, account) = self._untokenised.popitem()
                try:
                    token = await tokenise(bank, account.numbers, method_id)
                except Refusal as refusal:
                    refused.append((line, refusal))
                else:
                    whose = (self.methods[method_id].user_id, method_id)
                    self.methods[method_id] = as_method(
                        self.vault, *whose, account, token, self.now
                    )

        async with trio.open_nursery() as nursery:
            for _ in range(min(_TOKENISED_AT_ONCE, len(self._untokenised))):
                nursery.start_soon(work)
        return refused


def as_method(
    vault: Vault, user_id: str, method_id: UUID, account: NewAccount, token: str, now: datetime
) -> PaymentMethod:
    if len(escaped_user(user_id)) > MAX_ESCAPED_USER:
        raise Invalid(
            "user_id",
            f"A user with a bank account needs an id of up to {MAX_ESCAPED_USER} plain characters.",
        )
    numbers = account.numbers
    holder = _holder(account.holder_name, numbers, token)
    return PaymentMethod(
        user_id=user_id,
        id=method_id,
        type=MethodType.BANK_ACCOUNT,
        token=token,
        last4=_last4(numbers),
        created_at=now,
        sealed_name=methods.seal_name(vault, method_id, account.name),
        sealed_holder=methods.seal_holder(vault, method_id, holder),
        account_type=numbers.account_type,
        holder_type=numbers.holder_type,
        mandate=account.mandate or (Mandate(now, "service") if account.verified else None),
        verified_at=now if account.verified else None,
    )


def receiver_of(vault: Vault, method: PaymentMethod, payment: Payment | None = None) -> Receiver:
    holder, account = methods.open_holder(vault, method), None
    assert holder
    if holder.account_number:
        account = BankAccount(
            holder.routing_number,
            holder.account_number,
            "savings" if method.account_type == "savings" else "checking",
            "business" if method.holder_type == "business" else "individual",
        )
    return Receiver(
        holder.name, account, payments.open_addenda(vault, payment) if payment else None
    )


def check_is_usable_account(method: PaymentMethod) -> None:
    if method.type is not MethodType.BANK_ACCOUNT:
        raise Invalid("id", "This is a card, and only a bank account is vouched for.")
    if method.status is not MethodStatus.ACTIVE:
        raise Conflict("id", f"This account is {method.status}. Add it again, with a new mandate.")


async def with_prenote(
    bank: BankProvider, vault: Vault, timetable: Timetable, method: PaymentMethod, now: datetime
) -> PaymentMethod:
    """Send one, unless one was sent. Debits wait three business days after it settles."""
    receiver, calendar = receiver_of(vault, method), timetable.calendar(Rail.ACH)
    if method.prenote_ref:
        return method
    settles = calendar.shift(timetable.business_date(Rail.ACH, now), 1)
    try:
        ref = await bank.send_prenote(method.token, receiver, str(method.id), settles)
    except Refused as refusal:
        raise Invalid("prenote", f"The bank refused the prenote ({refusal.code}).") from None
    debits_from = calendar.shift(settles, _PRENOTE_BUSINESS_DAYS)
    return replace(method, prenote_ref=ref, debits_from=debits_from)


async def vouch(desk: Desk, prenoted: PaymentMethod, mandate: Mandate | None) -> PaymentMethod:
    method, now = await instructions.lock(desk, prenoted.id), desk.tx.now
    check_is_usable_account(method)
    method = replace(
        method,
        verified_at=method.verified_at or now,
        mandate=mandate or method.mandate or Mandate(now, "service"),
        prenote_ref=method.prenote_ref or prenoted.prenote_ref,
        debits_from=method.debits_from or prenoted.debits_from,
    )
    await methods.save(desk.tx, method)
    return method


async def correct(
    desk: Desk, method_id: UUID, old_token: str | None, numbers: BankAccount, token: str
) -> bool:
    """False if the account has had this correction, or a later one."""
    method = await instructions.lock(desk, method_id)
    holder = methods.open_holder(desk.vault, method)
    if holder is None or method.token != old_token or method.token == token:
        return False
    holder = _holder(holder.name, numbers, token)
    corrected = replace(
        method,
        token=token,
        last4=_last4(numbers),
        account_type=numbers.account_type,
        sealed_holder=methods.seal_holder(desk.vault, method.id, holder),
    )
    await methods.save(desk.tx, corrected)
    return True


def _holder(name: str, numbers: BankAccount, token: str) -> Holder:
    kept = numbers.account_number if token.startswith(OWN_TOKEN) else None
    return Holder(name, numbers.routing_number, kept)


def _last4(numbers: BankAccount) -> str:
    return re.sub("[^0-9]", "", numbers.account_number)[-4:].zfill(4)
