"""What a payer's own token may do to a schedule or a payment. Whoever set the terms owns them.

A payer can always stop a payment, unless it is part of a payroll, and can always change what a
debit is paid from. Anything else needs `payer_may_edit`.
"""

from collections.abc import Collection, Mapping
from datetime import date
from typing import Any

from actors.rules.refusals import Forbidden
from actors.rules.validation import core_field
from storage.model.payments import Direction, Payment
from storage.model.schedules import Schedule

_ROUTE = {"rail", "same_day", "window_name"}
_API_NAMES = {
    "time_of_day": "time",
    "window_name": "window",
    "trigger": "when",
    "sealed_remittance": "remittance",
}


def changed_terms(old: Schedule, asked: Mapping[str, Any]) -> set[str]:
    """Return the names of the fields to which an edit gives new values."""
    series = {"start": old.series.start, "repeat": old.series.repeat}
    return {
        name
        for name, value in asked.items()
        if value != (series[name] if name in series else getattr(old, name))
    }


def check_edit(terms: Schedule | Payment, changed: Collection[str], funds_credit: bool) -> None:
    """Refuse a payer's edit of any field that is not theirs to change.

    `funds_credit` says that a credit follows these terms, which the service's own money would pay.
    """
    names = set(changed) - {"retry"}
    if "payer_may_edit" in names:
        raise Forbidden("payer_may_edit", "Only the service may set this. Leave it out.")
    if "retry" in changed:
        check_stop(terms)
    if "payment_method_id" in names:
        if terms.direction is Direction.CREDIT:
            raise Forbidden("payment_method_id", "Only the service may change who a credit pays.")
        names -= {"payment_method_id", *_ROUTE}
    is_only_a_cap = isinstance(terms, Schedule) and terms.varies and "varies" not in names
    if is_only_a_cap and terms.direction is Direction.DEBIT and not funds_credit:
        names.discard("amount_cents")  # the most that the payer agrees to is theirs to say
    if names and (funds_credit or not terms.payer_may_edit):
        why = "A credit follows this" if funds_credit else "The service set these terms"
        raise Forbidden(
            (_API_NAMES | {"core_account_id": core_field(terms.direction)}).get(
                min(names), min(names)
            ),
            f"{why}, so only the service may change them. "
            "You can skip, pause, cancel or close it, or change what a debit is paid from.",
        )


def check_stop(terms: Schedule | Payment) -> None:
    """Refuse to let a payer stop money that goes back, or a credit that is part of a payroll."""
    if isinstance(terms, Payment) and terms.goes_back:
        raise Forbidden("id", f"This is a {terms.kind}, so only the service may stop it.")
    in_batch = isinstance(terms, Payment) and terms.batch_id is not None
    in_group = terms.funding is not None and terms.funding.group is not None
    if terms.direction is Direction.CREDIT and (terms.payroll or in_batch or in_group):
        raise Forbidden("id", "This is part of a payroll, so only the service may stop it.")


def check_payer_can_end_pause(schedule: Schedule, today: date, funds_credit: bool) -> None:
    """Refuse to let a payer end the service's pause, if that would send a credit."""
    sends_credit = funds_credit or schedule.direction is Direction.CREDIT
    if sends_credit and schedule.is_paused_on(today) and not schedule.paused_by_payer:
        raise Forbidden("id", "The service paused this, so only the service may end the pause.")


def check_service_can_end_pause(schedule: Schedule, today: date) -> None:
    """Refuse to let the service end a payer's pause of a debit, which needs the payer's word."""
    is_payers = schedule.is_paused_on(today) and schedule.paused_by_payer
    if is_payers and schedule.direction is Direction.DEBIT:
        raise Forbidden(
            "payer_agreed",
            "The payer paused this. If they have agreed to end it, give `payer_agreed: true`.",
        )


def check_retry(payment: Payment) -> None:
    if payment.direction is Direction.CREDIT:
        raise Forbidden("id", "Only the service may send a credit again.")
