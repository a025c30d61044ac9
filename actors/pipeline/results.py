"""What can come of an attempt, in the one form that `settle` takes from every provider."""

from dataclasses import dataclass, replace
from datetime import date, datetime

from actors.commands.methods.blocks import ReturnedEntry
from storage.model import identity
from storage.model.payments import Attempt, State
from storage.model.reasons import AnyReason, Reason
from storage.tables.payments.in_flight import Outcome

_SENT = (State.SUBMITTED, State.ACKNOWLEDGED)


@dataclass(frozen=True, slots=True)
class Result:
    """The state that an attempt has reached. Make one with the functions below."""

    attempt: Attempt
    outcome: Outcome
    # A decline or a return may lead to a retry, and may block the method. Other results do neither.
    is_decline_or_return: bool = False
    returned: ReturnedEntry | None = None


def acknowledged(
    attempt: Attempt,
    business_date: date | None = None,
    value_date: date | None = None,
    check_at: datetime | None = None,
) -> Result:
    """The provider has taken it, perhaps for other dates than were planned."""
    outcome = Outcome.of(
        attempt,
        State.ACKNOWLEDGED,
        State.SUBMITTED,
        business_date=business_date,
        value_date=value_date,
        check_at=check_at,
    )
    return Result(attempt, outcome)


def settled(attempt: Attempt, settlement_date: date) -> Result:
    """The money has moved."""
    number = identity.receipt_number(attempt.payment_id)
    outcome = Outcome.of(
        attempt, State.SETTLED, *_SENT, settlement_date=settlement_date, receipt_number=number
    )
    return Result(attempt, outcome)


def failed(attempt: Attempt, reason: AnyReason) -> Result:
    """It has moved no money, and Duly does not try it again by itself."""
    # That an attempt has sent nothing stops being true the moment that anyone submits it.
    is_unsent = attempt.submitted_at is None and attempt.provider_ref is None
    outcome = Outcome.of(attempt, State.FAILED, *([State.RELEASED] if is_unsent else _SENT))
    return Result(attempt, replace(outcome, reason=reason, retryable=attempt.retryable))


def declined(attempt: Attempt, reason: AnyReason) -> Result:
    """A card or a core account was not debited. The attempt says what may follow."""
    return replace(failed(attempt, reason), is_decline_or_return=True)


def returned(attempt: Attempt, entry: ReturnedEntry) -> Result:
    """The receiving bank (the RDFI) has sent a transfer back."""
    outcome = Outcome.of(attempt, State.RETURNED, State.ACKNOWLEDGED, State.SETTLED)
    outcome = replace(outcome, reason=entry.reason, return_code=entry.code)
    return Result(attempt, outcome, True, entry)


def failed_after_settling(attempt: Attempt, reason: AnyReason) -> Result:
    """A card refund that had succeeded has been sent back by the card's bank."""
    outcome = Outcome.of(attempt, State.RETURNED, State.SETTLED)
    return Result(attempt, replace(outcome, reason=reason))


def put_back(attempt: Attempt, reason: Reason) -> Result:
    """It was refused for trouble with the operator's own account, and its payment waits again."""
    return Result(attempt, replace(failed(attempt, reason).outcome, state=State.WAREHOUSED))


def parked(attempt: Attempt, reason: Reason) -> Result:
    """It was never submitted, so it has moved nothing and its payment can be parked."""
    return Result(
        attempt, replace(Outcome.of(attempt, State.PARKED, State.RELEASED), reason=reason)
    )
