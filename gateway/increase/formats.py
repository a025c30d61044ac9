"""Increase's JSON, to and from Duly's terms. Its replies echo whole account numbers."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any, Generic, TypeVar
from urllib.parse import unquote
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field

from gateway import remittance
from gateway.bank import (
    ACCOUNT_NUMBER,
    BankAccount,
    Company,
    Correction,
    EntryClass,
    Origin,
    Prenote,
    Receiver,
    Transfer,
    TransferRequest,
    UnusableCorrection,
    account_type_of,
    escaped_user,
    is_marked_questionable,
)
from gateway.errors import quotable
from gateway.events import Event
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail

T = TypeVar("T")

ENTRY_CLASSES = {
    EntryClass.CCD: "corporate_credit_or_debit",
    EntryClass.CTX: "corporate_trade_exchange",
    EntryClass.PPD: "prearranged_payments_and_deposit",
    EntryClass.WEB: "internet_initiated",
}
# A prenote's return has a name and no code. These are the ones that bear on later entries.
_PRENOTE_RETURN_CODES = {
    "account_closed": "R02",
    "no_account": "R03",
    "invalid_account_number_structure": "R04",
    "account_sold_to_another_dfi": "R12",
    "invalid_ach_routing_number": "R13",
    "representative_payee_deceased_or_unable_to_continue_in_that_capacity": "R14",
    "beneficiary_or_account_holder_deceased": "R15",
    "account_frozen_entry_returned_per_ofac_instruction": "R16",
    "non_transaction_account": "R20",
}
_WITHOUT_WIRE_SYMBOLS = str.maketrans(dict.fromkeys(remittance.NOT_IN_A_WIRE, " "))
# The letter is `s` for a scheduled payment, `b` for money that goes back, and otherwise `p`.
_KEY = re.compile(r"duly:([0-9a-f]{32}):([spb])([0-9a-f]{32}):([0-9]+):(.*)")
_GOING_BACK = re.compile(r"Back on ([0-9a-f-]{36}): (.*)")


@dataclass(frozen=True, slots=True)
class Originator:
    """The operator's own account at Increase."""

    account_id: str
    account_number_id: str
    name: str


def transfer_key(request: TransferRequest, installation: UUID) -> str:
    """Return a transfer's idempotency key.

    Transfers take no metadata, so the key is what leads back to the payment after a restore.
    """
    letter = "b" if request.original_payment_id else "s" if request.scheduled else "p"
    payment = f"{letter}{request.payment_id.hex}"
    return f"duly:{installation.hex}:{payment}:{request.attempt}:{escaped_user(request.user_id)}"


def printable(text: str, length: int) -> str:
    """Fit a name into a field. A bank does not act on a name, so it may be shortened."""
    return " ".join(remittance.in_ascii(text).split())[:length].strip() or "-"


def numbers_form(account: BankAccount) -> dict[str, str]:
    """Return an account's numbers with no hyphens, which Nacha allows and Increase does not."""
    number = re.sub("[ -]", "", account.account_number)
    return {"routing_number": account.routing_number, "account_number": number}


def prenote_class(receiver: Receiver) -> str:
    return ENTRY_CLASSES[EntryClass.CCD if receiver.is_business else EntryClass.PPD]


def _descriptor(request: TransferRequest) -> str:
    """Return the text that Increase keeps with an ACH transfer, and does not send to any bank.

    The key has no room for an original's id, so a restore finds that here.
    """
    original = request.original_payment_id
    return printable(
        f"Back on {original}: {request.merchant}" if original else request.merchant, 200
    )


def _optional(text: str | None, length: int) -> str | None:
    return remittance.in_ascii(text or "")[:length].rstrip() or None


def _wire_name(name: str) -> str:
    return printable(remittance.in_ascii(name).translate(_WITHOUT_WIRE_SYMBOLS), 140)


def _destination(request: TransferRequest, receiver: Receiver) -> dict[str, str]:
    """Name the account by its token, or by its numbers if it was saved for Nacha files."""
    if (account := receiver.account) is None:
        return {"external_account_id": request.token}
    numbers = numbers_form(account)
    if request.rail is not Rail.ACH:
        return numbers
    return numbers | {
        "funding": account.account_type,
        "destination_account_holder": account.holder_type,
    }


def transfer_body(
    request: TransferRequest, receiver: Receiver, originator: Originator
) -> dict[str, Any]:
    holder = receiver.name
    body: dict[str, Any] = {"amount": request.amount_cents} | _destination(request, receiver)
    if request.rail is Rail.WIRE:
        text = (receiver.addenda or "").translate(_WITHOUT_WIRE_SYMBOLS)
        message = remittance.message(_wire_name(request.merchant), request.reference, text)
        return body | {
            "account_id": originator.account_id,
            "creditor": {"name": _wire_name(holder)},
            "remittance": {"category": "unstructured", "unstructured": {"message": message}},
        }
    if request.rail is Rail.INSTANT:
        message = remittance.message(
            printable(request.merchant, 140), request.reference, receiver.addenda
        )
        return body | {
            "source_account_number_id": originator.account_number_id,
            "creditor_name": printable(holder, 140),
            "debtor_name": printable(originator.name, 140),
            "unstructured_remittance_information": message,
        }
    assert request.entry_class
    carried = remittance.for_ach(request, receiver)
    company_name = originator.name if request.is_in_operators_name else request.merchant
    # Increase's defaults are a corporate entry and the same day, so neither is ever left to it.
    body |= {
        "account_id": originator.account_id,
        "amount": request.amount_cents if request.credit else -request.amount_cents,
        "statement_descriptor": _descriptor(request),
        "company_name": printable(company_name, 16),
        "company_entry_description": _optional(request.entry_description, 10),
        "individual_name": printable(holder, 22),
        "individual_id": carried.identification or None,
        "standard_entry_class_code": ENTRY_CLASSES[request.entry_class],
        "preferred_effective_date": {"date": request.value_date},
    }
    if company := request.company:  # Increase sets the company's id itself
        body |= {
            "company_name": printable(company.name, 16),
            "company_discretionary_data": _optional(company.discretionary_data, 20),
            "company_descriptive_date": _optional(company.descriptive_date, 6),
        }
    if carried.addenda:
        entries = [{"payment_related_information": text} for text in carried.addenda]
        body["addenda"] = {"category": "freeform", "freeform": {"entries": entries}}
    return {name: value for name, value in body.items() if value is not None}


class Reply(BaseModel):
    """The base of Increase's replies, whose content is kept out of validation errors."""

    model_config = ConfigDict(hide_input_in_errors=True)


class Failure(Reply):
    """The body of an error reply."""

    type: str
    resource_id: str | None = None
    title: str | None = Field(None, repr=False)
    detail: str | None = Field(None, repr=False)

    @property
    def words(self) -> str:
        said = dict.fromkeys(filter(None, (self.title, self.detail)))
        return quotable(" ".join(said) or self.type)


class OwnAccount(Reply):
    """The operator's own account."""

    status: str


class Balance(Reply):
    """The balance of the operator's own account."""

    available_balance: int


class Page(Reply, Generic[T]):
    """One page of a list."""

    data: list[T]
    next_cursor: str | None = None


class Created(Reply):
    """Any object of Increase's, of which only the id is read."""

    id: str


class EventReply(Created):
    """An event, from the list of events or from a webhook."""

    associated_object_type: str
    associated_object_id: str
    created_at: datetime

    def as_event(self) -> Event:
        return Event(
            self.id, self.associated_object_type, self.associated_object_id, self.created_at
        )


# Increase gives a notification of change a name in place of Nacha's code.
_NOC_CODES = {
    "incorrect_account_number": "C01",
    "incorrect_routing_number": "C02",
    "incorrect_routing_number_and_account_number": "C03",
    "incorrect_transaction_code": "C05",
    "incorrect_account_number_and_transaction_code": "C06",
    "incorrect_routing_number_account_number_and_transaction_code": "C07",
}


class _Change(Reply):
    change_code: str = ""
    corrected_account_number: str | None = Field(None, repr=False)
    corrected_routing_number: str | None = Field(None, repr=False)
    corrected_account_funding: str | None = None


class Account(Created):
    """The account numbers in an external account, a transfer or a prenote, with any NOCs."""

    routing_number: str = Field("", repr=False)
    account_number: str = Field("", repr=False)
    funding: str = "checking"
    notifications_of_change: list[_Change] = []

    def numbers(self) -> BankAccount:
        return BankAccount(self.routing_number, self.account_number, account_type_of(self.funding))

    def noc_code(self) -> str | None:
        """Return the latest code that corrects the account's numbers or its type."""
        codes = (_NOC_CODES.get(c.change_code) for c in reversed(self.notifications_of_change))
        return next(filter(None, codes), None)

    def correction(self) -> Correction | None:
        """Return what the notifications of change come to, or None if they change nothing."""
        account = was = self.numbers()
        for change in self.notifications_of_change:
            account = BankAccount(
                change.corrected_routing_number or account.routing_number,
                change.corrected_account_number or account.account_number,
                account_type_of(change.corrected_account_funding or account.account_type),
            )
        changes = self.notifications_of_change
        fundings = [c.corrected_account_funding for c in changes if c.corrected_account_funding]
        if fundings and fundings[-1] not in ("checking", "savings", "general_ledger"):
            fault = f"names a {fundings[-1]} account, which cannot be saved at Increase"
        elif account != was and not re.fullmatch(ACCOUNT_NUMBER, account.account_number):
            fault = "has an account number that can be read in more than one way"
        else:
            return None if account == was else account
        cause = f"The notification of change for {self.id} {fault}."
        return UnusableCorrection(f"{self.id} change {len(changes)}", cause)


class _PrenoteReturn(Reply):
    return_reason_code: str = ""


class PrenoteReply(Account):
    """An ACH prenotification, with its return if it has one."""

    status: str
    prenotification_return: _PrenoteReturn | None = None

    def as_prenote(self) -> Prenote:
        code = None
        if self.status == "returned":
            named = (self.prenotification_return or _PrenoteReturn()).return_reason_code
            code = _PRENOTE_RETURN_CODES.get(named, "returned")
        return Prenote(self.id, self.numbers(), code, self.correction(), self.noc_code())


class _Progress(Reply):
    """The parts that a transfer gains as it goes. Each kind has a few of these fields."""

    acknowledged_at: datetime | None = None
    submitted_at: datetime | None = None
    settled_at: datetime | None = None
    expected_funds_settlement_at: datetime | None = None
    trace_number: str | None = None
    input_message_accountability_data: str = ""


class _Return(Reply):
    """A return of an ACH transfer or an instant payment, or a wire's reversal."""

    created_at: datetime | None = None
    amount: int | None = None
    raw_return_reason_code: str | None = None
    addenda_information: str | None = Field(None, repr=False)

    def day(self) -> date | None:
        return local_date(self.created_at, RAIL_ZONE) if self.created_at else None


class TransferReply(Account):
    """An ACH, wire or FedNow transfer."""

    status: str
    amount: int
    created_at: datetime
    idempotency_key: str | None = None
    external_account_id: str | None = None
    statement_descriptor: str | None = None
    company_name: str | None = None
    standard_entry_class_code: str | None = None
    submission: _Progress | None = None
    acknowledgement: _Progress | None = None
    settlement: _Progress | None = None
    returned: _Return | None = Field(None, alias="return")
    reversal: _Return | None = None
    returns: list[_Return] | None = None  # an instant payment's

    def is_another_installations(self, installation: UUID) -> bool:
        key = _KEY.fullmatch(self.idempotency_key or "")
        return key is not None and key[1] != installation.hex

    def as_transfer(self, rail: Rail, installation: UUID) -> Transfer:
        key, origin = _KEY.fullmatch(self.idempotency_key or ""), None
        merchant, original_id = self.statement_descriptor or rail.capitalize(), None
        if key and key[1] == installation.hex:
            if key[2] == "b" and (going_back := _GOING_BACK.fullmatch(merchant)):
                original_id, merchant = UUID(going_back[1]), going_back[2]
            origin = Origin(unquote(key[5]), UUID(key[3]), int(key[4]), key[2] == "s", original_id)
        submission = self.submission or _Progress()
        all_returns = self.returns or [self.returned or self.reversal or _Return()]
        returned = all_returns[-1]
        transfer = Transfer(
            ref=self.id,
            rail=rail,
            origin=origin,
            credit=self.amount > 0,
            amount_cents=abs(self.amount),
            token=self.external_account_id,
            merchant=merchant,
            created_at=self.created_at,
            acknowledged_at=self.acknowledgement.acknowledged_at if self.acknowledgement else None,
            rejected=self.status in ("rejected", "reviewing_rejected", "canceled"),
            returned_on=returned.day(),
            account=self.numbers() if self.account_number else None,
        )
        if rail is Rail.ACH:
            code, settles_at = (
                returned.raw_return_reason_code,
                submission.expected_funds_settlement_at,
            )
            return replace(
                transfer,
                # Increase's `effective_date` only echoes the date that was asked for.
                effective_date=local_date(settles_at, RAIL_ZONE) if settles_at else None,
                trace_number=submission.trace_number,
                settles_at=settles_at,
                company=self._company(),
                settled_at=self.settlement.settled_at if self.settlement else None,
                return_code=code or ("returned" if self.status == "returned" else None),
                questionable=is_marked_questionable(returned.addenda_information or ""),
                correction=self.correction(),
                noc_code=self.noc_code(),
            )
        if self.status not in ("complete", "reversed", "returned"):
            return replace(transfer, acknowledged_at=None)  # a rejection is acknowledged too
        done_at = transfer.acknowledged_at or submission.submitted_at or self.created_at
        with suppress(ValueError):  # a wire's IMAD begins with its cycle date
            cycle_date = date.fromisoformat(submission.input_message_accountability_data[:8])
            transfer = replace(transfer, cycle_date=cycle_date)
        code = None if self.status == "complete" else "returned"
        if (back := sum(abs(each.amount or 0) for each in all_returns)) == transfer.amount_cents:
            code = "returned"
        elif back:  # as a return, it could be paid again in full
            code, transfer = None, replace(transfer, part_returned_cents=back)
        return replace(transfer, acknowledged_at=done_at, settled_at=done_at, return_code=code)

    def _company(self) -> Company | None:
        """Return what a reversal of this transfer must repeat. Increase sets the company's id."""
        for entry_class, code in ENTRY_CLASSES.items():
            if self.company_name and code == self.standard_entry_class_code:
                return Company(self.company_name, "", entry_class, "")
        return None
