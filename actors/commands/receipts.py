"""Building one payment's receipt and invoice."""

from dataclasses import replace

from actors.rules.refusals import Conflict
from gateway.rendering.documents import Customer, Issuer, Item, PaymentDocument, Status
from storage.model import identity
from storage.model.payments import Payment, State
from storage.postgres.database import Connection
from storage.tables.payments import originals, postings
from storage.tables.payments.postings import Posting, PostingKind
from storage.tables.users import methods
from storage.tables.users.users import Profile

_STATUSES: dict[State, Status] = {
    State.WAREHOUSED: "scheduled",
    State.SETTLED: "paid",
    State.RETURNED: "returned",
    State.CANCELLED: "cancelled",
    State.RELEASED: "processing",
    State.SUBMITTED: "processing",
    State.ACKNOWLEDGED: "processing",
}


def customer(user_id: str, profile: Profile) -> Customer:
    address = profile.address or {}
    lines = [address] if isinstance(address, str) else address.values()
    return Customer(user_id, profile.name, tuple(lines))


async def invoice(
    conn: Connection, issuer: Issuer, profile: Profile, payment: Payment
) -> PaymentDocument:
    """Return the invoice for the payment as it now stands. Money going back has only a receipt."""
    posted = await _whole_postings(conn, payment)
    if payment.goes_back and not posted:
        raise Conflict(None, f"A {payment.kind} has no invoice. It has a receipt once it settles.")
    settled = posted[-1] if payment.state is State.SETTLED else None
    key = (payment.user_id, payment.payment_method_id)
    method = (await methods.several(conn, [key])).get(payment.payment_method_id)
    original_id, left = (
        payment.original_payment_id,
        await originals.several(conn, [(payment.user_id, payment.id)]),
    )
    gone_back = left.get(payment.id) if settled else None
    came_back = payment.state is State.RETURNED and posted
    return PaymentDocument(
        kind="receipt" if payment.goes_back else "invoice",
        invoice_number=identity.invoice_number(payment.id),
        receipt_number=payment.receipt_number,
        status=_STATUSES.get(payment.state, "unpaid"),
        issuer=issuer,
        customer=customer(payment.user_id, profile),
        payment_id=payment.id,
        merchant=payment.merchant,
        reference=payment.reference,
        amount_cents=payment.amount_cents,
        rail=payment.rail,
        direction=payment.direction,
        last4=settled.last4 if settled else method.last4 if method else None,
        due_date=payment.due_date,
        value_date=payment.value_date,
        business_date=payment.business_date,
        settlement_date=payment.settlement_date,
        return_date=posted[-1].date if came_back else None,
        line_items=tuple(Item(i.description, i.amount_cents) for i in payment.line_items),
        payment_kind=payment.kind,
        original_payment_id=original_id,
        original_receipt_number=identity.receipt_number(original_id) if original_id else None,
        refunded_cents=gone_back.refunded_cents if gone_back else 0,
        reversed_cents=gone_back.reversed_cents if gone_back else 0,
        disputed_cents=gone_back.disputed_cents if gone_back else 0,
        returned_cents=gone_back.returned_cents if gone_back else 0,
    )


async def receipt(
    conn: Connection, issuer: Issuer, profile: Profile, payment: Payment
) -> PaymentDocument:
    """Return the receipt for the latest settlement. If that was returned, the receipt says so."""
    posted = await _whole_postings(conn, payment)
    if not (posted and payment.receipt_number):
        raise Conflict(None, f"This payment is {payment.state}. It has a receipt once it is paid.")
    document = replace(await invoice(conn, issuer, profile, payment), kind="receipt")
    if posted[-1].kind is PostingKind.SETTLEMENT:
        return document
    settlement, returned = posted[-2:]
    return replace(
        document,
        status="returned",
        rail=settlement.rail,
        last4=settlement.last4,
        value_date=settlement.date,
        settlement_date=settlement.date,
        return_date=returned.date,
    )


async def _whole_postings(conn: Connection, payment: Payment) -> list[Posting]:
    """Return the payment's settlements, and the returns that undid them whole."""
    return [p for p in await postings.of_payment(conn, payment.user_id, payment.id) if not p.part]
