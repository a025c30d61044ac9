"""Who submitted each batch and payment, and who approved it."""

from collections.abc import Collection
from typing import Literal
from uuid import UUID

from storage.model.operator.core import Instruction
from storage.model.operator.originators import Approval, WaitingInstruction
from storage.model.payments import Payment
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_row, from_rows

_SQL = queries.load(__name__)
_COMPARED = 1000

Subject = Literal["batches", "payments", "schedules"]


def subject_of(instruction: Instruction) -> Subject:
    return "batches" if instruction.is_batch else "payments"


async def of_payments(conn: Connection, found: Collection[Payment]) -> dict[UUID, Approval]:
    """Return by id where each payment stands. One in a batch stands as its batch does."""
    keys = [(p.user_id, p.id, p.batch_id, p.schedule_id, p.amount_cents, p.kind) for p in found]
    rows = await conn.rows(_SQL["of_payments"], *zip(*keys, strict=True)) if keys else []
    return {row["id"]: from_row(Approval, row) for row in rows}


async def submit(tx: Transaction, user_id: str, subject: Subject, id: UUID, person: str) -> None:
    """Record that a person has submitted or changed something, which voids any approval of it."""
    await tx.value(_SQL["submit"], user_id, id, subject, person)


async def copy_submitters(tx: Transaction, was: Payment, payment: Payment) -> None:
    await tx.value(_SQL["copy_submitters"], was.user_id, was.id, payment.id)


async def approve(tx: Transaction, payment: Payment, person: str) -> None:
    """Approve a payment or, if it is in one, its batch."""
    instruction = Instruction.of(payment)
    await tx.value(_SQL["ensure"], payment.user_id, instruction.id, subject_of(instruction))
    await tx.value(_SQL["approve"], payment.user_id, [instruction.id, payment.schedule_id], person)


async def waiting(conn: Connection, instruction: Instruction) -> WaitingInstruction | None:
    """Return what has not left of an instruction, or None if nothing is waiting."""
    rows = await conn.rows(_SQL["waiting"], *instruction)
    return next(iter(from_rows(WaitingInstruction, rows)), None)


async def awaited(conn: Connection, after: UUID | None, limit: int) -> list[WaitingInstruction]:
    """Return a page of all that waits for approval, in order of id."""
    rows = await conn.rows(_SQL["awaited"], after or UUID(int=0), limit)
    return from_rows(WaitingInstruction, rows)


async def batch_before(conn: Connection, instruction: Instruction, company_id: str) -> UUID | None:
    found: UUID | None = await conn.value(_SQL["batch_before"], *instruction[:2], company_id)
    return found


async def paid_before(conn: Connection, payment: Payment) -> list[Payment]:
    """Return the user's latest payments that were in no batch, oldest first."""
    rows = await conn.rows(_SQL["paid_before"], payment.user_id, payment.value_date, _COMPARED)
    return from_rows(Payment, rows)


async def instruction(conn: Connection, id: UUID) -> Instruction | None:
    """Find any user's payment by its id, or a batch of a user who has a threshold."""
    row = await conn.row(_SQL["instruction"], id)
    return Instruction(*row) if row else None
