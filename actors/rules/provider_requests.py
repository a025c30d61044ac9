"""What is asked of a provider for a payment that has just been released."""

from pydantic import TypeAdapter

from gateway.bank import Company, EntryClass, TransferRequest
from gateway.card_refunds import RefundRequest
from gateway.cards import ChargeRequest
from storage.model import identity
from storage.model.methods import PaymentMethod
from storage.model.payments import Direction, Original, Payment, PaymentKind
from timers.rails import Rail

_COMPANY = TypeAdapter(Company)


def company_of(payment: Payment) -> Company | None:
    return _COMPANY.validate_python(payment.company) if payment.company else None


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
    payment: Payment, account: PaymentMethod, again: bool, original: Original | None = None
) -> TransferRequest:
    """Return a bank transfer's request, with its SEC code and entry description if it is ACH.

    With `again`, a debit is described as RETRY PYMT, as Nacha requires of a new presentment.
    """
    credit, ach = payment.direction is Direction.CREDIT, payment.rail is Rail.ACH
    if original:
        company, entry_class = _as_its_original(payment, account, original)
        description: str | None = payment.kind.upper()
    else:
        company = company_of(payment) if ach else None
        entry_class = company.entry_class if company else _entry_class(account, payment.direction)
        description = company.description if company else "PAYROLL" if payment.payroll else None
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
        entry_class=entry_class if ach else None,
        entry_description=description if ach else None,
        company=company,
        window_date=payment.window_date,
        window_name=payment.window_name,
        original_payment_id=payment.original_payment_id,
    )


def _entry_class(account: PaymentMethod, direction: Direction) -> EntryClass:
    if account.holder_type == "business":
        return EntryClass.CCD
    is_online = account.mandate is not None and account.mandate.how == "online"
    return EntryClass.WEB if is_online and direction is Direction.DEBIT else EntryClass.PPD


def _as_its_original(
    back: Payment, account: PaymentMethod, original: Original
) -> tuple[Company | None, EntryClass]:
    """Return the company and the SEC code that the original was sent with."""
    sent = original.request or {}
    company = _COMPANY.validate_python(sent["company"]) if sent.get("company") else None
    code = company.entry_class if company else sent.get("entry_class")
    entry_class = EntryClass(code) if code else _entry_class(account, back.direction.opposite)
    if back.kind is PaymentKind.REFUND and entry_class is EntryClass.WEB:
        return company, EntryClass.PPD  # a WEB credit is one consumer's payment to another
    return company, entry_class
