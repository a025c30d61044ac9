"""Whether a payment fits its user's daily limit. A payroll goes whole or waits whole."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import date

from storage.model.payments import Direction, Payment, Payroll


class Spending:
    """What users have released today, kept up to date as more is released."""

    def __init__(self, spent_cents: Counter[str], payrolls: Iterable[Payroll]) -> None:
        self._spent_cents = spent_cents
        self._payrolls = {(each.user_id, each.name, each.day): each for each in payrolls}

    def needed_cents(self, payment: Payment) -> int:
        """Return the payment's amount or, if it would go first of its payroll, the payroll's."""
        payroll = self._payrolls.get(_payroll_of(payment))
        if payroll is None or payroll.has_begun:
            return payment.amount_cents
        return max(payroll.waiting_cents, payment.amount_cents)

    def fits_today(self, payment: Payment, limit_cents: int) -> bool:
        """Whether the payment fits the limit, leaving room for payrolls that have begun."""
        own = self._payrolls.get(_payroll_of(payment))
        if own and own.is_postponed and not own.has_begun:
            return False
        promised_cents = sum(
            payroll.waiting_cents
            for payroll in self._payrolls.values()
            if payroll.user_id == payment.user_id and payroll.has_begun and payroll is not own
        )
        taken_cents = self._spent_cents[payment.user_id] + promised_cents
        return taken_cents + self.needed_cents(payment) <= limit_cents

    def spend(self, payment: Payment) -> None:
        """Count a payment, as it was before its release. Money that goes back does not count."""
        if payment.goes_back:
            return
        self._spent_cents[payment.user_id] += payment.amount_cents
        if payroll := self._payrolls.get(key := _payroll_of(payment)):
            left_cents = max(payroll.waiting_cents - payment.amount_cents, 0)
            self._payrolls[key] = replace(payroll, waiting_cents=left_cents, has_begun=True)


def _payroll_of(payment: Payment) -> tuple[str, str, date]:
    """Return the key of a payment's payroll. One that goes alone gets a key that no payroll has."""
    name = payment.batch_id or (payment.funding and payment.funding.group)
    is_wage = (name or payment.payroll) and payment.direction is Direction.CREDIT
    if not is_wage or payment.attempt_count:
        name = payment.id
    return payment.user_id, str(name or ""), payment.timing.target
