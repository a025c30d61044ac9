"""Bank accounts: saving them, vouching for them, and correcting them."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from uuid import UUID

from actors.instructions import methods as instructions
from actors.instructions.desk import Desk
from actors.rules.refusals import Conflict, Invalid
from gateway.bank import MAX_ESCAPED_USER, BankAccount, BankProvider, escaped_user
from gateway.errors import Refused
from storage import methods
from storage.methods import Holder
from storage.records import Mandate, MethodStatus, MethodType, PaymentMethod
from storage.vault import Vault
from timers.rails import Rail
from timers.timetable import Timetable

_PRENOTE_BUSINESS_DAYS = 3


@dataclass(frozen=True, slots=True)
class NewAccount:
    numbers: BankAccount
    holder_name: str = field(repr=False)
    verified: bool
    mandate: Mandate | None = None
    name: str | None = field(default=None, repr=False)


async def tokenise(bank: BankProvider, numbers: BankAccount, name: object) -> str:
    try:
        return await bank.tokenise(numbers, str(name))
    except Refused as refusal:
        raise Invalid(
            "account_number", f"The bank refused this account ({refusal.code}). Check its numbers."
        ) from None


def as_method(
    vault: Vault, user_id: str, method_id: UUID, account: NewAccount, token: str, now: datetime
) -> PaymentMethod:
    if len(escaped_user(user_id)) > MAX_ESCAPED_USER:
        raise Invalid(
            "user_id",
            f"A user with a bank account needs an id of up to {MAX_ESCAPED_USER} plain characters.",
        )
    numbers = account.numbers
    holder = Holder(account.holder_name, numbers.routing_number)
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


def check_is_usable_account(method: PaymentMethod) -> None:
    if method.type is not MethodType.BANK_ACCOUNT:
        raise Invalid("id", "This is a card, and only a bank account is vouched for.")
    if method.status is not MethodStatus.ACTIVE:
        raise Conflict("id", f"This account is {method.status}. Add it again, with a new mandate.")


async def with_prenote(
    bank: BankProvider, vault: Vault, timetable: Timetable, method: PaymentMethod, now: datetime
) -> PaymentMethod:
    """Send one, unless one was sent. Debits wait three business days after it settles."""
    holder, calendar = methods.open_holder(vault, method), timetable.calendar(Rail.ACH)
    if method.prenote_ref or holder is None:
        return method
    settles = calendar.shift(timetable.business_date(Rail.ACH, now), 1)
    try:
        ref = await bank.send_prenote(method.token, holder.name, str(method.id), settles)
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
    holder = replace(holder, routing_number=numbers.routing_number)
    corrected = replace(
        method,
        token=token,
        last4=_last4(numbers),
        account_type=numbers.account_type,
        sealed_holder=methods.seal_holder(desk.vault, method.id, holder),
    )
    await methods.save(desk.tx, corrected)
    return True


def _last4(numbers: BankAccount) -> str:
    return "".join(filter(str.isdigit, numbers.account_number))[-4:].zfill(4)
