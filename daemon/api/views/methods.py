"""A payment method as the API shows it."""

from datetime import date, datetime
from uuid import UUID

from pydantic import BaseModel, Field

from storage.crypto.vault import Vault
from storage.model.methods import Mandate, MethodStatus, MethodType, Noc, PaymentMethod
from storage.model.users import Metadata
from storage.tables.users import methods


class MethodOut(BaseModel, from_attributes=True):
    """A saved card or account. Its whole number is never shown."""

    id: UUID
    type: MethodType
    name: str | None = None
    metadata: Metadata
    last4: str
    status: MethodStatus
    blocked_reason: str | None
    awaits_correction: bool = Field(description="Its bank has said that its numbers are wrong.")
    correction: Noc | None
    replaced_by: UUID | None
    created_at: datetime
    exp_month: int | None = None
    exp_year: int | None = None
    brand: str | None
    funding: str | None = Field(description="A card's: credit, debit or prepaid; null if imported.")
    account_type: str | None
    holder_name: str | None = None
    holder_type: str | None
    verified: bool | None = None
    mandate: Mandate | None
    debits_from: date | None = Field(description="When the wait after a prenote ends.")


def view(vault: Vault, method: PaymentMethod) -> MethodOut:
    shown = MethodOut.model_validate(method)
    shown.name = methods.open_name(vault, method)
    if method.expires:
        shown.exp_month, shown.exp_year = method.expires.month, method.expires.year
    if holder := methods.open_holder(vault, method):
        shown.holder_name, shown.verified = holder.name or None, method.verified_at is not None
    return shown
