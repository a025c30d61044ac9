"""A batch as the API shows it."""

from datetime import date, datetime
from uuid import UUID

from pydantic import BaseModel, Field

from storage.model.users import Metadata


class BatchOut(BaseModel, from_attributes=True):
    """A batch: the payments of one imported Nacha file, or the reversals of such a batch."""

    id: UUID
    created_at: datetime
    company_name: str
    value_date: date = Field(description="The earliest that it asked for.")
    entries: int
    debit_cents: int
    credit_cents: int
    replaces: UUID | None = Field(description="The batch that was cancelled to make way for it.")
    reverses: UUID | None
    cancelled_at: datetime | None
    metadata: Metadata
