"""A batch as the API shows it."""

from dataclasses import asdict
from datetime import date, datetime
from uuid import UUID

from pydantic import BaseModel, Field

from actors.commands.batches import loading
from actors.rules.timing.dating import waiting_for
from storage.model.operator.core import Instruction
from storage.model.payments import State
from storage.model.users import Metadata
from storage.postgres.database import Connection
from storage.tables.installation import installation
from storage.tables.originators import approvals as stored_approvals
from storage.tables.payments import batches, payments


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


class BatchDetailOut(BatchOut):
    """A batch, with the number of its payments in each state."""

    states: dict[State, int]
    reversed_cents: int = Field(description="By reversals that have settled or are on their way.")
    unrecovered_cents: int = Field(description="By reversals that failed or came back.")
    waiting_for: str | None = Field(description="What its first waiting payment waits for.")
    submitted_by: str | None
    approved_by: str | None


async def detail(conn: Connection, user_id: str, batch_id: UUID) -> BatchDetailOut:
    batch = await loading.find(conn, user_id, batch_id)
    sums, states = await batches.reversal_sums(conn, batch), await batches.states(conn, batch)
    waiting = await stored_approvals.waiting(conn, Instruction(user_id, batch_id, is_batch=True))
    first = waiting and await payments.get(conn, user_id, waiting.first_payment_id)
    first = first or (await batches.payments(conn, batch, None, 1))[0]
    approval = (await stored_approvals.of_payments(conn, [first]))[first.id]
    now = (await installation.status(conn)).now
    derived = {
        "states": states,
        "waiting_for": waiting_for(first, now, approval.is_awaited),
        "submitted_by": approval.submitted_by,
        "approved_by": approval.approved_by,
    }
    return BatchDetailOut.model_validate(asdict(batch) | asdict(sums) | derived)
