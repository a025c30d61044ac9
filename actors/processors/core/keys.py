"""A core transfer's key and context, which are all that leads back to it after a restore."""

from dataclasses import dataclass
from datetime import date
from uuid import UUID

from pydantic import TypeAdapter

from gateway.core.contract import DESCRIPTION_WIDTH, CoreRecord, CoreRequest, TransferStatus
from gateway.remittance import in_ascii
from storage.model.operator.core import CoreStep
from storage.model.payments import Direction


@dataclass(frozen=True, slots=True, kw_only=True)
class TransferContext:
    """What a transfer is for. The core keeps it as the transfer's `context`."""

    user_id: str
    instruction_id: UUID
    is_batch: bool = False
    number: int  # a book payment's attempt, or else its place among its instruction's transfers
    step: CoreStep
    core_account_id: UUID
    # Only a book payment has these.
    payment_method_id: UUID | None = None
    direction: Direction | None = None
    schedule_id: UUID | None = None
    due_date: date | None = None
    merchant: str | None = None
    reference: str | None = None


_CONTEXT = TypeAdapter(TransferContext)


def key_of(installation: UUID, instruction_id: UUID, number: int, step: CoreStep) -> str:
    return f"duly:{installation.hex}:{instruction_id.hex}:{number}:{step}"


def request_for(
    installation: UUID,
    context: TransferContext,
    sides: tuple[str, str],
    amount_cents: int,
    description: str,
) -> CoreRequest:
    return CoreRequest(
        key=key_of(installation, context.instruction_id, context.number, context.step),
        from_account=sides[0],
        to_account=sides[1],
        amount_cents=amount_cents,
        description=in_ascii(description)[:DESCRIPTION_WIDTH],
        context=_CONTEXT.dump_json(context, exclude_none=True).decode(),
    )


def context_of(installation: UUID, record: CoreRecord) -> TransferContext | None:
    """Return what a record is for, or None if it is void or is not this installation's."""
    is_ours = record.key.startswith(f"duly:{installation.hex}:")
    if not is_ours or record.status is TransferStatus.VOID:
        return None
    return _CONTEXT.validate_json(record.context or "")


def as_context(stored: object) -> TransferContext:
    """Return the context that a book payment's attempt has stored as its request."""
    return _CONTEXT.validate_python(stored)
