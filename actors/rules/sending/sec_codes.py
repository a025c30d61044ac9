"""Which SEC code an ACH entry is sent under, and whether it can be sent at all."""

from collections.abc import Container

from pydantic import TypeAdapter

from actors.rules.refusals import Invalid
from gateway.bank import Company, EntryClass
from storage.model.methods import PaymentMethod
from storage.model.payments import Direction, Original, Payment, PaymentKind, Purpose
from storage.model.reasons import AnyReason, BankReason, Reason
from timers.rails import Rail
from timers.timetable import Timetable

_COMPANY = TypeAdapter(Company)
# Where a provider lacks a code, a bill payment or money that goes back is sent under this one.
_NEAREST = {EntryClass.CIE: EntryClass.CCD, EntryClass.TEL: EntryClass.PPD}
_OF_MANDATES = {"online": EntryClass.WEB, "phone": EntryClass.TEL}


def company_of(payment: Payment) -> Company | None:
    """Return the batch header of the file that a payment came in, if it came in one."""
    return _COMPANY.validate_python(payment.company) if payment.company else None


def sec_code(payment: Payment, account: PaymentMethod) -> EntryClass:
    """Return the code that Nacha's rules give an ordinary payment."""
    if company := company_of(payment):
        return company.entry_class
    if payment.purpose is Purpose.BILL_PAYMENT:
        return EntryClass.CIE
    return _by_account(account, payment.direction)


def as_its_original(
    back: Payment, account: PaymentMethod, original: Original
) -> tuple[Company | None, EntryClass]:
    """Return the company and the code for a refund or a reversal, which follow its original's."""
    sent = original.request or {}
    company = _COMPANY.validate_python(sent["company"]) if sent.get("company") else None
    code = company.entry_class if company else sent.get("entry_class")
    entry_class = EntryClass(code) if code else _by_account(account, back.direction.opposite)
    # A WEB credit is one consumer's payment to another, and a TEL credit can only be a reversal.
    if back.kind is PaymentKind.REFUND and entry_class in _OF_MANDATES.values():
        return company, EntryClass.PPD
    return company, entry_class


def as_sent(code: EntryClass, lacking: Container[str]) -> EntryClass:
    return _NEAREST[code] if code in lacking else code


def blocking_reason(
    payment: Payment, account: PaymentMethod | None, timetable: Timetable
) -> AnyReason | None:
    """Return why no entry can be made of this payment, or None if one can."""
    if payment.rail is not Rail.ACH or payment.goes_back or account is None:
        return None
    if account.account_type == "loan" and payment.direction is Direction.DEBIT:
        return BankReason.NOT_A_TRANSACTION_ACCOUNT
    is_lacking = sec_code(payment, account) in timetable.lacks_sec_codes
    return (
        Reason.SEC_CODE_NOT_SERVED
        if is_lacking and payment.purpose is not Purpose.BILL_PAYMENT
        else None
    )


def check(payment: Payment, account: PaymentMethod, timetable: Timetable) -> None:
    """Refuse a payment whose purpose, remittance text or account no entry could carry."""
    is_ach, is_credit = payment.rail is Rail.ACH, payment.direction is Direction.CREDIT
    if payment.purpose is Purpose.PURCHASE and is_credit:
        raise Invalid("purpose", "A purchase is a debit. Leave this out of a credit.")
    if payment.purpose is Purpose.BILL_PAYMENT:
        _check_bill_payment(payment)
    code = sec_code(payment, account) if is_ach else None
    if payment.sealed_remittance and (payment.rail is Rail.CARD or code is EntryClass.TEL):
        what = "A debit that was authorised by telephone" if code else "A card payment"
        raise Invalid("remittance", f"{what} cannot carry this. Leave it out.")
    reason = blocking_reason(payment, account, timetable)
    if reason is BankReason.NOT_A_TRANSACTION_ACCOUNT:
        raise Invalid("direction", "A loan account can only be paid into. Give `credit`.")
    if reason:
        remedy = "Ask your bank to send this entry."
        if not payment.company:
            remedy = "Record a written or an online mandate, in place of the one by telephone."
        raise Invalid("payment_method_id", f"This site's bank cannot send {code} entries. {remedy}")


def _check_bill_payment(payment: Payment) -> None:
    if payment.rail is not Rail.ACH or payment.direction is Direction.DEBIT or payment.payroll:
        raise Invalid("purpose", "A bill payment is an ACH credit to the biller, and is no wage.")
    if not payment.reference:
        raise Invalid("reference", "A bill payment needs the payer's account number at the biller.")
    if payment.sealed_remittance:
        raise Invalid(
            "remittance",
            "A bill payment's addenda has the payer's account number and name. Leave this out.",
        )


def _by_account(account: PaymentMethod, direction: Direction) -> EntryClass:
    if account.holder_type == "business":
        return EntryClass.CCD
    how = account.mandate.how if account.mandate and direction is Direction.DEBIT else ""
    return _OF_MANDATES.get(how, EntryClass.PPD)
