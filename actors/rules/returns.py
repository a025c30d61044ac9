"""What follows from an ACH return or notification of change, by Nacha's rules."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from actors.rules.refusals import Conflict
from gateway.bank import BankAccount
from storage.records import Attempt, State
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail
from timers.timetable import Timetable

MAX_PRESENTMENTS = 3
_PRESENT_WITHIN = timedelta(days=170)  # the rule's 180, less time for it to reach its value date
_BUSINESS_DAYS_TO_RETRY = 2

_REASONS = {
    "R01": "insufficient_funds",
    "R02": "account_closed",
    "R03": "no_account",
    "R04": "invalid_account",
    "R05": "unauthorized",
    "R07": "authorization_revoked",
    "R08": "payment_stopped",
    "R09": "uncollected_funds",
    "R10": "unauthorized",
    "R11": "outside_terms",
    "R16": "account_frozen",
    "R20": "not_a_transaction_account",
    "R24": "duplicate",
    "R29": "unauthorized",
}
# The kinds of return that Nacha limits by themselves, and the reasons that they come to.
RATED = {
    "unauthorized": {_REASONS[code] for code in ("R05", "R07", "R10", "R11", "R29")},
    "administrative": {_REASONS[code] for code in ("R02", "R03", "R04")},
}
_MAY_PRESENT_AGAIN = {"R01", "R09"}
# These are about the account or its mandate, so every later entry would come back too.
_BLOCKING = {"R02", "R03", "R04", "R05", "R07", "R10", "R16", "R20", "R29"}


def reason_for(code: str) -> str:
    return _REASONS.get(code, "returned")


def blocks_method(code: str) -> bool:
    return code in _BLOCKING


def presentments(attempts: Sequence[Attempt]) -> int:
    """How often it has come back, from any account. Attempts lost in a restore may have, too."""
    lost = max((attempt.number for attempt in attempts), default=0) - len(attempts)
    return lost + sum(attempt.outcome is State.RETURNED for attempt in attempts)


def may_present_again(code: str, attempts: Sequence[Attempt], now: datetime) -> bool:
    """After this return, which is not yet among the attempts' outcomes."""
    first_at = min(attempt.claimed_at for attempt in attempts if attempt.rail is Rail.ACH)
    in_time = now - first_at < _PRESENT_WITHIN
    return code in _MAY_PRESENT_AGAIN and presentments(attempts) + 1 < MAX_PRESENTMENTS and in_time


def present_again_at(timetable: Timetable, now: datetime) -> datetime:
    day = timetable.calendar(Rail.ACH).shift(local_date(now, RAIL_ZONE), _BUSINESS_DAYS_TO_RETRY)
    return timetable.kickoff_at(Rail.ACH, day)


def rebased(corrected: BankAccount, sent_to: BankAccount, current: BankAccount) -> BankAccount:
    """What a correction changes of an entry's numbers, changed in the account as it is now."""
    for name in ("routing_number", "account_number", "account_type"):
        new, old = getattr(corrected, name), getattr(sent_to, name)
        if new != old:
            if getattr(current, name) not in (old, new):
                raise Conflict(None, f"its {name} has since been corrected to something else")
            current = replace(current, **{name: new})
    return current
