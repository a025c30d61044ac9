"""What is asked of a provider for a payment that has just been released."""

from collections.abc import Container

from actors.rules.sending import sec_codes
from gateway.bank import TransferRequest
from gateway.card_refunds import RefundRequest
from gateway.cards import ChargeRequest
from storage.model import identity
from storage.model.methods import PaymentMethod
from storage.model.payments import Direction, Original, Payment, Purpose
from timers.rails import Rail

_DESCRIPTIONS: dict[Purpose | None, str] = {
    Purpose.BILL_PAYMENT: "BILL PAY",
    Purpose.PURCHASE: "PURCHASE",
}


def charge_request(payment: Payment, card: PaymentMethod, payer_is_present: bool) -> ChargeRequest:
    assert card.customer
    assert payment.business_date
    return ChargeRequest(
        user_id=payment.user_id,
        payment_id=payment.id,
        attempt=payment.attempt_count,
        schedule_id=payment.schedule_id,
        due_date=payment.due_date,
        value_date=payment.value_date,
        business_date=payment.business_date,
        customer=card.customer,
        token=card.token,
        amount_cents=payment.amount_cents,
        merchant=payment.merchant,
        reference=payment.reference,
        payer_is_present=payer_is_present,
    )


def refund_request(refund: Payment, original: Original) -> RefundRequest:
    assert original.provider_ref
    return RefundRequest(
        user_id=refund.user_id,
        payment_id=refund.id,
        attempt=refund.attempt_count,
        original_payment_id=original.id,
        charge_ref=original.provider_ref,
        amount_cents=refund.amount_cents,
    )


def transfer_request(
    payment: Payment,
    account: PaymentMethod,
    again: bool,
    original: Original | None = None,
    lacks_sec_codes: Container[str] = (),
) -> TransferRequest:
    """Return a bank transfer's request, with its SEC code and entry description if it is ACH.

    With `again`, a debit is described as RETRY PYMT, as Nacha requires of a new presentment.
    """
    credit, ach = payment.direction is Direction.CREDIT, payment.rail is Rail.ACH
    if original:
        company, entry_class = sec_codes.as_its_original(payment, account, original)
        description: str | None = payment.kind.upper()
    else:
        company = sec_codes.company_of(payment) if ach else None
        entry_class = sec_codes.sec_code(payment, account)
        description = company.description if company else _description(payment)
        description = "RETRY PYMT" if again and not credit else description
    return TransferRequest(
        user_id=payment.user_id,
        payment_id=payment.id,
        attempt=payment.attempt_count,
        scheduled=identity.names_its_schedule(payment.id, payment.schedule_id),
        rail=payment.rail,
        credit=credit,
        value_date=payment.value_date,
        token=account.token,
        amount_cents=payment.amount_cents,
        merchant=payment.merchant,
        reference=payment.reference,
        entry_class=sec_codes.as_sent(entry_class, lacks_sec_codes) if ach else None,
        entry_description=description if ach else None,
        company=company,
        window_date=payment.window_date,
        window_name=payment.window_name,
        original_payment_id=payment.original_payment_id,
    )


def _description(payment: Payment) -> str | None:
    if payment.payroll:
        return "PAYROLL"
    return _DESCRIPTIONS.get(payment.purpose)
