"""A request for approval, as both APIs show it."""

from dataclasses import asdict
from datetime import date, datetime
from typing import Literal
from uuid import UUID

from pydantic import BaseModel, Field

from actors.commands.originators import approving
from actors.rules.originators.approvals import Difference, DifferenceKind
from daemon.api.services import Moment
from daemon.store import Store
from storage.model.operator.core import Instruction


class ApprovalOut(BaseModel):
    """A batch or a payment that has not left, and where its approval stands."""

    id: UUID
    kind: Literal["batch", "payment"] = Field(description="Which of the two it is.")
    user_id: str
    merchant: str
    count: int = Field(description="How many of its payments are waiting.")
    debit_cents: int
    credit_cents: int
    value_date: date = Field(description="The earliest.")
    approve_by: datetime = Field(description="The last moment at which it can keep its date.")
    is_awaited: bool = Field(description="Whether it is over the threshold, and not approved.")
    submitted_by: str | None
    approved_by: str | None
    version: str = Field(description="Give this with the approval, to approve only what was shown.")


class ApprovalDetailOut(ApprovalOut):
    """A request for approval, with how it differs from what its originator sent before."""

    previous_batch_id: UUID | None = Field(description="The batch that it is compared with.")
    counts: dict[DifferenceKind, int] = Field(description="How many differences of each kind.")
    differences: list[Difference] = Field(description="The first hundred of each kind.")


def view(request: approving.ApprovalRequest) -> ApprovalOut:
    waiting, approval = request.waiting, request.approval
    return ApprovalOut(
        id=waiting.id,
        kind="batch" if waiting.is_batch else "payment",
        user_id=waiting.user_id,
        merchant=request.first.merchant,
        count=waiting.count,
        debit_cents=waiting.debit_cents,
        credit_cents=waiting.credit_cents,
        value_date=request.first.value_date,
        approve_by=request.approve_by,
        is_awaited=approval.is_awaited,
        submitted_by=approval.submitted_by,
        approved_by=approval.approved_by,
        version=request.version,
    )


async def detail(store: Store, instruction: Instruction) -> ApprovalDetailOut:
    async with store.database.connection() as conn:
        timetable = (await Moment.read(conn, store)).timetable
        request = await approving.find(conn, timetable, instruction)
    comparison = await approving.compare(store.database, store.vault, request)
    return ApprovalDetailOut.model_validate(dict(view(request)) | asdict(comparison))
