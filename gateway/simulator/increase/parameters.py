"""Increase's errors and parameters, as the simulator checks them."""

import datetime as dt
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    StrictInt,
    model_validator,
)


class IncreaseError(Exception):
    """An error reply in Increase's form."""

    def __init__(self, status: int, type: str, detail: str, **more: object) -> None:
        super().__init__(detail)
        self.status = status
        self.body = {"status": status, "type": type, "title": detail, "detail": detail, **more}


def _text(length: int) -> Any:
    return Field(min_length=1, max_length=length, pattern="^[ -~]+$")


def _checked(routing: str) -> str:
    digits = [int(digit) for digit in routing]
    if (3 * sum(digits[0::3]) + 7 * sum(digits[1::3]) + sum(digits[2::3])) % 10:
        raise ValueError("wrong check digit")
    return routing


Routing = Annotated[str, Field(pattern="^[0-9]{9}$"), AfterValidator(_checked)]
AccountNumber = Annotated[str, Field(pattern="^[a-zA-Z0-9]{1,17}$")]
AccountId = Annotated[str, Field(pattern="^account_")]
Funding = Literal["checking", "savings", "loan", "general_ledger"]
EntryClass = Literal[
    "corporate_credit_or_debit",
    "corporate_trade_exchange",
    "prearranged_payments_and_deposit",
    "internet_initiated",
]
Long = Annotated[str, _text(140)]
WireText = Annotated[str, Field(min_length=1, max_length=140, pattern=r"^[ -)+-Z\\_-z~]+$")]


class Parameters(BaseModel):
    """The base of a request's parameters. It refuses any that it does not know."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


class ExternalAccount(Parameters):
    """The parameters that create an external account."""

    routing_number: Routing
    account_number: AccountNumber
    description: Annotated[str, _text(200)]
    account_holder: Literal["business", "individual", "unknown"] = "unknown"
    funding: Literal["checking", "savings", "general_ledger", "other"] = "checking"


class EffectiveDate(Parameters):
    """When an ACH transfer should settle: on a date, or by a settlement schedule."""

    date: dt.date | None = None
    settlement_schedule: Literal["same_day", "future_dated"] | None = None


class _AddendaEntry(Parameters):
    payment_related_information: Annotated[str, _text(80)]


class _Freeform(Parameters):
    entries: list[_AddendaEntry]


class _Addenda(Parameters):
    category: Literal["freeform"]
    freeform: _Freeform


class _Transfer(Parameters):
    external_account_id: str | None = None
    routing_number: Routing | None = None
    account_number: AccountNumber | None = None

    @model_validator(mode="after")
    def _has_one_destination(self) -> Self:
        numbers = {self.routing_number is not None, self.account_number is not None}
        if numbers != {self.external_account_id is None}:
            raise ValueError("give external_account_id, or routing_number and account_number")
        return self


class AchTransfer(_Transfer):
    """The parameters that create an ACH transfer. A negative amount is a debit."""

    funding: Funding = "checking"
    destination_account_holder: Literal["business", "individual", "unknown"] = "unknown"
    account_id: AccountId
    amount: StrictInt = Field(ge=-99_999_999_99, le=99_999_999_99)
    statement_descriptor: Annotated[str, _text(200)]
    company_name: Annotated[str, _text(16)] | None = None
    company_entry_description: Annotated[str, _text(10)] | None = None
    individual_name: Annotated[str, _text(22)] | None = None
    individual_id: Annotated[str, _text(15)] | None = None
    company_discretionary_data: Annotated[str, _text(20)] | None = None
    company_descriptive_date: Annotated[str, _text(6)] | None = None
    addenda: _Addenda | None = None
    standard_entry_class_code: EntryClass = "corporate_credit_or_debit"
    preferred_effective_date: EffectiveDate = EffectiveDate(settlement_schedule="same_day")

    @model_validator(mode="after")
    def _has_addenda_for_its_class(self) -> Self:
        is_ctx = self.standard_entry_class_code == "corporate_trade_exchange"
        if self.addenda and len(self.addenda.freeform.entries) > 1 and not is_ctx:
            raise ValueError("only corporate_trade_exchange takes more than one addendum")
        return self


class _Creditor(Parameters):
    name: WireText


class _Message(Parameters):
    message: WireText


class _Remittance(Parameters):
    category: Literal["unstructured"]
    unstructured: _Message


class WireTransfer(_Transfer):
    """The parameters that create a wire transfer."""

    account_id: AccountId
    amount: StrictInt = Field(gt=0, lt=10_000_000_000_00)
    creditor: _Creditor
    remittance: _Remittance


class FednowTransfer(_Transfer):
    """The parameters that create a FedNow transfer."""

    source_account_number_id: Annotated[str, Field(pattern="^account_number_")]
    amount: StrictInt = Field(gt=0, le=10_000_000_00)
    creditor_name: Long
    debtor_name: Long
    unstructured_remittance_information: Long


class Prenotification(Parameters):
    """The parameters that create a prenote."""

    account_id: AccountId
    routing_number: Routing
    account_number: AccountNumber
    funding: Funding = "checking"
    credit_debit_indicator: Literal["credit", "debit"] | None = None
    effective_date: dt.date | None = None
    individual_name: Annotated[str, _text(22)] | None = None
    standard_entry_class_code: EntryClass | None = None


class Return(Parameters):
    """The parameters that simulate the return of an ACH transfer."""

    reason: str = "no_account"
    addenda_information: Annotated[str, _text(44)] | None = None


class Change(Parameters):
    """The parameters that simulate a notification of change."""

    corrected_account_number: Annotated[str, _text(17)] | None = None
    corrected_routing_number: Routing | None = None
    corrected_account_funding: Funding | None = None

    @property
    def code(self) -> str:
        """Increase's name for the code that corrects these fields."""
        routing, number = self.corrected_routing_number, self.corrected_account_number
        if not self.corrected_account_funding:
            fields = ["routing_number"] * bool(routing) + ["account_number"] * bool(number)
            return f"incorrect_{'_and_'.join(fields) or 'account_number'}"
        if routing:
            return "incorrect_routing_number_account_number_and_transaction_code"
        return f"incorrect_{'account_number_and_' if number else ''}transaction_code"


class Listing(Parameters):
    """The filters and the cursor of a request for a list."""

    limit: int = Field(100, ge=1, le=100)
    cursor: int | None = None
    account_id: str | None = None
    idempotency_key: str | None = None
    since: AwareDatetime | None = Field(None, alias="created_at.on_or_after")
    before: AwareDatetime | None = Field(None, alias="created_at.before")
    order_field: Literal["created_at"] = Field("created_at", alias="order_by.field")
    direction: Literal["ascending", "descending"] = Field("descending", alias="order_by.direction")
