"""What follows from an ACH return or notification of change, by Nacha's rules."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta

from actors.rules.refusals import Conflict
from gateway.bank import BankAccount
from storage.model.methods import AccountBlock, Mandate, PaymentMethod
from storage.model.payments import Attempt, Payment, State
from storage.model.reasons import REVOKING, AnyReason, BankReason
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail
from timers.timetable import Timetable

MAX_PRESENTMENTS = 3
_PRESENT_WITHIN = timedelta(days=170)  # the rule's 180, less time for it to reach its value date
_BUSINESS_DAYS_TO_RETRY = 2
_BUSINESS_DAYS_TO_RETURN = 2

_REASONS = {
    "R01": BankReason.INSUFFICIENT_FUNDS,
    "R02": BankReason.ACCOUNT_CLOSED,
    "R03": BankReason.NO_ACCOUNT,
    "R04": BankReason.INVALID_ACCOUNT,
    "R05": BankReason.UNAUTHORIZED,
    "R07": BankReason.AUTHORIZATION_REVOKED,
    "R08": BankReason.PAYMENT_STOPPED,
    "R09": BankReason.UNCOLLECTED_FUNDS,
    "R10": BankReason.UNAUTHORIZED,
    "R11": BankReason.OUTSIDE_TERMS,
    "R12": BankReason.INVALID_BANK,
    "R13": BankReason.INVALID_BANK,
    "R14": BankReason.DECEASED,
    "R15": BankReason.DECEASED,
    "R16": BankReason.ACCOUNT_FROZEN,
    "R20": BankReason.NOT_A_TRANSACTION_ACCOUNT,
    "R24": BankReason.DUPLICATE,
    "R29": BankReason.UNAUTHORIZED,
}
_MAY_PRESENT_AGAIN = {"R01", "R09"}
# These are about the account or its mandate, so every later entry would come back too.
_BLOCKING = REVOKING | {
    BankReason.ACCOUNT_CLOSED,
    BankReason.ACCOUNT_FROZEN,
    BankReason.INVALID_ACCOUNT,
    BankReason.INVALID_BANK,
    BankReason.NO_ACCOUNT,
    BankReason.NOT_A_TRANSACTION_ACCOUNT,
}
ABOUT_THE_MANDATE = {BankReason.AUTHORIZATION_REVOKED, BankReason.UNAUTHORIZED}
# The payer may be unable or unwilling to put these right, so staff are told what to look into.
FOR_STAFF: dict[AnyReason, str] = {
    BankReason.DECEASED: "Its bank says that the holder, or the holder's representative, has died.",
    BankReason.INVALID_BANK: (
        "Its routing number is no longer right for it. Ask the holder for the new one."
    ),
    BankReason.QUESTIONABLE: "Its bank suspects fraud. Review this user and their recent payments.",
}


def reason_for(code: str, *, questionable: bool = False) -> BankReason:
    return (
        BankReason.QUESTIONABLE
        if code == "R17" and questionable
        else _REASONS.get(code, BankReason.RETURNED)
    )


def blocks_account(reason: AnyReason) -> bool:
    return reason in _BLOCKING


def blocks_for(payment: Payment, reason: AnyReason) -> bool:
    """Whether this payment's return blocks its account. Money going back rests on no mandate."""
    return blocks_account(reason) and not (payment.goes_back and reason in ABOUT_THE_MANDATE)


def forbids_debits(block: AccountBlock, mandate: Mandate | None) -> bool:
    """Whether a return has ended the account's mandates, and this one is not newer.

    A `service` mandate is dated when it was entered, which says nothing of when it was given.
    """
    renewed = mandate and mandate.how != "service" and mandate.given_at > block.returned_at
    return block.reason in REVOKING and not renewed


def barring(blocks: Sequence[AccountBlock], method: PaymentMethod) -> AccountBlock | None:
    """Return the block that stops this method, if any. One that ends a mandate comes first."""
    found = (block for block in blocks if _bars(block, method))
    return max(found, key=lambda block: block.reason in REVOKING, default=None)


def _bars(block: AccountBlock, method: PaymentMethod) -> bool:
    if method.verified_at and forbids_debits(block, method.mandate):
        return True
    if block.reason in ABOUT_THE_MANDATE or block.reopened:
        return False
    # A bank also sends R03 for a name that does not match, so it is no evidence about other users.
    return block.reason is not BankReason.NO_ACCOUNT or block.user_id == method.user_id


def presentments(attempts: Sequence[Attempt]) -> int:
    """Count a payment's returns from any account, and the attempts that a restore has lost."""
    lost = max((attempt.number for attempt in attempts), default=0) - len(attempts)
    return lost + sum(attempt.outcome is State.RETURNED for attempt in attempts)


def may_present_again(code: str, attempts: Sequence[Attempt], now: datetime) -> bool:
    """Whether a debit may be presented again after this return, not yet among `attempts`."""
    first_at = min(attempt.claimed_at for attempt in attempts if attempt.rail is Rail.ACH)
    in_time = now - first_at < _PRESENT_WITHIN
    return code in _MAY_PRESENT_AGAIN and presentments(attempts) + 1 < MAX_PRESENTMENTS and in_time


def present_again_at(timetable: Timetable, now: datetime) -> datetime:
    day = timetable.calendar(Rail.ACH).shift(local_date(now, RAIL_ZONE), _BUSINESS_DAYS_TO_RETRY)
    return timetable.kickoff_at(Rail.ACH, day)


def period_ends(settled_on: date, timetable: Timetable) -> datetime:
    """Return when an ACH debit's return period is over: at the kick-off after its last day."""
    day = timetable.calendar(Rail.ACH).shift(settled_on, _BUSINESS_DAYS_TO_RETURN + 1)
    return timetable.kickoff_at(Rail.ACH, day)


def rebased(corrected: BankAccount, sent_to: BankAccount, current: BankAccount) -> BankAccount:
    """Apply what a NOC changes in an entry's numbers to the account as it is now."""
    for name in ("routing_number", "account_number", "account_type"):
        new, old = getattr(corrected, name), getattr(sent_to, name)
        if new != old:
            if getattr(current, name) not in (old, new):
                raise Conflict(None, f"its {name} has since been corrected to something else")
            current = replace(current, **{name: new})
    return current
