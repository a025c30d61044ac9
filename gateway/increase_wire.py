"""Increase's JSON, to and from Duly's terms. Its replies echo whole account numbers."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any, Generic, TypeVar
from urllib.parse import unquote
from uuid import UUID

from anyascii import anyascii
from pydantic import BaseModel, ConfigDict, Field

from gateway.bank import (
    AccountType,
    BankAccount,
    EntryClass,
    Event,
    Origin,
    Prenote,
    Receiver,
    Transfer,
    TransferRequest,
    escaped_user,
)
from timers.rails import Rail

T = TypeVar("T")

_ENTRY_CLASSES = {
    EntryClass.CCD: "corporate_credit_or_debit",
    EntryClass.PPD: "prearranged_payments_and_deposit",
    EntryClass.WEB: "internet_initiated",
}
_KEY = re.compile(r"duly:([0-9a-f]{32}):([sp])([0-9a-f]{32}):([0-9]+):(.*)")


@dataclass(frozen=True, slots=True)
class Originator:
    """The operator's own account at Increase."""

    account_id: str
    account_number_id: str
    name: str


def transfer_key(request: TransferRequest, installation: UUID) -> str:
    """Transfers take no metadata, so the key is what leads back to the payment after a restore."""
    payment = f"{'s' if request.scheduled else 'p'}{request.payment_id.hex}"
    return f"duly:{installation.hex}:{payment}:{request.attempt}:{escaped_user(request.user_id)}"


def printable(text: str, length: int) -> str:
    return " ".join(re.sub("[^ -~]", " ", anyascii(text)).split())[:length].strip() or "-"


def transfer_body(request: TransferRequest, receiver: Receiver, us: Originator) -> dict[str, Any]:
    holder = receiver.name
    body: dict[str, Any] = {"amount": request.amount_cents, "external_account_id": request.token}
    message = printable(f"{request.merchant} {request.reference or ''}", 140)
    if request.rail is Rail.WIRE:
        remittance = {"category": "unstructured", "unstructured": {"message": message}}
        creditor = {"name": printable(holder, 140)}
        return body | {"account_id": us.account_id, "creditor": creditor, "remittance": remittance}
    if request.rail is Rail.INSTANT:
        return body | {
            "source_account_number_id": us.account_number_id,
            "creditor_name": printable(holder, 140),
            "debtor_name": printable(us.name, 140),
            "unstructured_remittance_information": message,
        }
    assert request.entry_class
    # Increase's defaults are a corporate entry and the same day, so neither is ever left to it.
    body |= {
        "account_id": us.account_id,
        "amount": request.amount_cents if request.credit else -request.amount_cents,
        "statement_descriptor": printable(request.merchant, 200),
        "company_name": printable(us.name if request.credit else request.merchant, 16),
        "company_entry_description": request.entry_description,
        "individual_name": printable(holder, 22),
        "individual_id": request.reference and printable(request.reference, 15),
        "standard_entry_class_code": _ENTRY_CLASSES[request.entry_class],
        "preferred_effective_date": {"date": request.value_date},
    }
    if company := request.company:  # Increase sets the company's id itself
        body |= {
            "company_name": printable(company.name, 16),
            "company_discretionary_data": company.discretionary_data or None,
            "company_descriptive_date": company.descriptive_date or None,
        }
    if receiver.addenda:
        entries = [{"payment_related_information": receiver.addenda}]
        body["addenda"] = {"category": "freeform", "freeform": {"entries": entries}}
    return {name: value for name, value in body.items() if value is not None}


class Reply(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)


class Failure(Reply):
    type: str
    resource_id: str | None = None


class Page(Reply, Generic[T]):
    data: list[T]
    next_cursor: str | None = None


class Created(Reply):
    id: str


class EventReply(Created):
    associated_object_type: str
    associated_object_id: str
    created_at: datetime

    def as_event(self) -> Event:
        return Event(
            self.id, self.associated_object_type, self.associated_object_id, self.created_at
        )


class _Change(Reply):
    corrected_account_number: str | None = Field(None, repr=False)
    corrected_routing_number: str | None = Field(None, repr=False)
    corrected_account_funding: str | None = None


class Account(Created):
    routing_number: str = Field("", repr=False)
    account_number: str = Field("", repr=False)
    funding: str = "checking"
    notifications_of_change: list[_Change] = []

    def correction(self) -> BankAccount | None:
        account = was = BankAccount(self.routing_number, self.account_number, _type(self.funding))
        for change in self.notifications_of_change:
            account = BankAccount(
                change.corrected_routing_number or account.routing_number,
                change.corrected_account_number or account.account_number,
                _type(change.corrected_account_funding or account.account_type),
            )
        return None if account == was else account


def _type(funding: str) -> AccountType:
    return "savings" if funding == "savings" else "checking"


class PrenoteReply(Account):
    status: str

    def as_prenote(self) -> Prenote:
        return Prenote(self.id, self.status == "returned", self.correction())


class _Stamps(Reply):
    """The parts that a transfer gains as it goes. Each kind has a few of these fields."""

    acknowledged_at: datetime | None = None
    submitted_at: datetime | None = None
    settled_at: datetime | None = None
    effective_date: date | None = None
    expected_funds_settlement_at: datetime | None = None
    trace_number: str | None = None
    input_message_accountability_data: str = ""
    raw_return_reason_code: str | None = None


class TransferReply(Account):
    status: str
    amount: int
    created_at: datetime
    idempotency_key: str | None = None
    external_account_id: str | None = None
    statement_descriptor: str | None = None
    submission: _Stamps | None = None
    acknowledgement: _Stamps | None = None
    settlement: _Stamps | None = None
    returned: _Stamps | None = Field(None, alias="return")

    def is_another_installations(self, installation: UUID) -> bool:
        key = _KEY.fullmatch(self.idempotency_key or "")
        return key is not None and key[1] != installation.hex

    def as_transfer(self, rail: Rail, installation: UUID) -> Transfer:
        key, origin = _KEY.fullmatch(self.idempotency_key or ""), None
        if key and key[1] == installation.hex:
            origin = Origin(unquote(key[5]), UUID(key[3]), int(key[4]), scheduled=key[2] == "s")
        submission = self.submission or _Stamps()
        transfer = Transfer(
            ref=self.id,
            rail=rail,
            origin=origin,
            credit=self.amount > 0,
            amount_cents=abs(self.amount),
            token=self.external_account_id,
            merchant=self.statement_descriptor or rail.capitalize(),
            created_at=self.created_at,
            acknowledged_at=self.acknowledgement.acknowledged_at if self.acknowledgement else None,
            rejected=self.status in ("rejected", "canceled"),
        )
        if rail is Rail.ACH:
            code = self.returned.raw_return_reason_code if self.returned else None
            return replace(
                transfer,
                effective_date=submission.effective_date,
                trace_number=submission.trace_number,
                settles_at=submission.expected_funds_settlement_at,
                settled_at=self.settlement.settled_at if self.settlement else None,
                return_code=code or ("returned" if self.status == "returned" else None),
                correction=self.correction(),
            )
        if self.status not in ("complete", "reversed", "returned"):
            return replace(transfer, acknowledged_at=None)  # a rejection is acknowledged too
        done_at = transfer.acknowledged_at or submission.submitted_at or self.created_at
        with suppress(ValueError):  # a wire's IMAD begins with its cycle date
            cycle_date = date.fromisoformat(submission.input_message_accountability_data[:8])
            transfer = replace(transfer, cycle_date=cycle_date)
        code = None if self.status == "complete" else "returned"
        return replace(transfer, acknowledged_at=done_at, settled_at=done_at, return_code=code)
