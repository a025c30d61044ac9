"""A payment as the API shows it."""

import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from datetime import date, datetime
from typing import TypeVar
from uuid import UUID

from pydantic import BaseModel, Field

from actors.rules.timing.dating import waiting_for, warnings
from actors.rules.validation import core_field
from actors.runtime.bad_rows import skipping_bad_rows
from daemon.api.services import Moment
from gateway.card_refunds import DisputeStage
from storage.model.conditions import Funding
from storage.model.payments import Direction, LineItem, Payment, PaymentKind, Purpose, State
from storage.model.users import Metadata
from storage.postgres.database import Connection
from storage.tables.originators import approvals
from storage.tables.payments import disputes, in_flight, originals, payments
from timers.rails import Rail

_SUMS = (
    "refunded_cents",
    "reversed_cents",
    "unrecovered_cents",
    "returned_cents",
    "remaining_cents",
)


class AttemptOut(BaseModel, from_attributes=True):
    """One attempt to make a payment through a provider."""

    number: int
    payment_method_id: UUID | None
    provider_ref: str | None
    trace_number: str | None
    business_date: date
    claimed_at: datetime
    submitted_at: datetime | None
    finished_at: datetime | None
    outcome: State | None
    reason: str | None
    return_code: str | None
    retryable: bool = Field(description="False after a hard decline: use another method.")


class DisputeOut(BaseModel, from_attributes=True):
    """A cardholder's dispute of a payment."""

    id: str = Field(description="The card provider's id.")
    payment_id: UUID
    amount_cents: int
    reason: str = Field(description="In the provider's words, such as `fraudulent`.")
    status: str = Field(description="In the provider's words, such as `needs_response` or `won`.")
    stage: DisputeStage
    evidence_due_at: datetime | None
    taken_cents: int = Field(description="What it has taken, less what it has given back.")
    opened_at: datetime


class MoveOut(BaseModel, from_attributes=True):
    """One change of state in a payment's history."""

    at: datetime
    from_state: State | None
    to_state: State | None
    reason: str | None
    actor: str


class PaymentOut(BaseModel, validate_by_name=True):
    """A payment, with its dates, attempts and history."""

    id: UUID
    kind: PaymentKind
    original_payment_id: UUID | None = Field(
        description="What a refund or a reversal goes back on."
    )
    stated_reason: str | None = Field(description="Why a refund or a reversal was asked for.")
    schedule_id: UUID | None
    user_id: str
    payment_method_id: UUID | None
    merchant: str
    reference: str | None
    purpose: Purpose | None
    remittance: str | None
    funded_from: UUID | None = None
    credited_to: UUID | None = None
    submitted_by: str | None
    approved_by: str | None
    metadata: Metadata
    amount_cents: int
    line_items: list[LineItem]
    funding: Funding | None
    first_leg_id: UUID | None
    batch_id: UUID | None
    dismissed: bool
    retry: bool
    payer_may_edit: bool
    rail: Rail
    direction: Direction
    priority: int
    state: State
    reason: str | None
    due_date: date
    value_date: date
    business_date: date | None
    settlement_date: date | None
    captured_at: datetime
    captured_zone: str
    release_after: datetime | None
    release_at: datetime
    window: str | None = Field(validation_alias="window_name")
    window_date: date | None
    same_day: bool
    payroll: bool
    calendar_version: int | None
    waiting_for: str | None
    warnings: list[str]
    receipt_number: str | None
    return_code: str | None = Field(description="The bank's code, if its last attempt came back.")
    refunded_cents: int = Field(0, description="By refunds that have settled or are on their way.")
    reversed_cents: int = Field(0, description="By a reversal that has settled or is on its way.")
    unrecovered_cents: int = Field(0, description="By a reversal that failed or came back.")
    returned_cents: int = Field(0, description="If the bank has returned only a part of it.")
    remaining_cents: int = Field(0, description="What has not gone back, and is not going to.")
    refund_ids: list[UUID]
    reversal_id: UUID | None
    dispute: DisputeOut | None = Field(description="The latest, if it has any.")
    attempts: list[AttemptOut]
    history: list[MoveOut]


_ViewT = TypeVar("_ViewT", bound=PaymentOut)


async def views(conn: Connection, moment: Moment, found: Sequence[Payment]) -> list[PaymentOut]:
    """Return payments as the API shows them."""
    attempts = await in_flight.attempts(conn, [(p.user_id, p.id) for p in found if p.attempt_count])
    history = await payments.history(conn, found)
    approved = await approvals.of_payments(conn, found)
    sent = [payment for payment in found if payment.attempt_count and not payment.goes_back]
    left = await originals.several(conn, [(payment.user_id, payment.id) for payment in sent])
    going_back = await originals.going_back(conn, sent)
    disputed = {d.payment_id: d for d in await disputes.of_payments(conn, sent)}
    shown = []
    for payment in found:
        its_attempts = sorted(attempts.get(payment.id, ()), key=lambda attempt: attempt.number)
        back = [each for each in going_back if each.original_payment_id == payment.id]
        stored = {field.name: getattr(payment, field.name) for field in dataclasses.fields(payment)}
        sums = {name: getattr(left[payment.id], name) for name in _SUMS if payment.id in left}
        derived = {
            "same_day": payment.timing.same_day,
            "remittance": payments.open_remittance(moment.vault, payment),
            core_field(payment.direction): payment.core_account_id,
            "submitted_by": approved[payment.id].submitted_by,
            "approved_by": approved[payment.id].approved_by,
            "waiting_for": waiting_for(payment, moment.now, approved[payment.id].is_awaited),
            "warnings": warnings(payment, moment.timetable, moment.now),
            "return_code": its_attempts[-1].return_code if its_attempts else None,
            "refund_ids": [each.id for each in back if each.kind is PaymentKind.REFUND],
            "reversal_id": next((b.id for b in back if b.kind is PaymentKind.REVERSAL), None),
            "dispute": disputed.get(payment.id),
            "attempts": its_attempts,
            "history": [move for move in history if move.payment_id == payment.id],
        }
        shown.append(PaymentOut.model_validate(stored | sums | derived))
    return shown


async def views_of_many_users(
    show: Callable[[list[Payment]], Awaitable[list[_ViewT]]], found: Sequence[Payment]
) -> list[_ViewT]:
    """Show these payments, but leave out any that cannot be shown, so that it hides no other."""
    shown: list[_ViewT] = []

    async def add(page: Sequence[tuple[str, UUID, Payment]]) -> None:
        shown.extend(await show([payment for _, _, payment in page]))

    await skipping_bad_rows(add, [(each.user_id, each.id, each) for each in found], "lists")
    return shown


async def view(conn: Connection, moment: Moment, payment: Payment) -> PaymentOut:
    return (await views(conn, moment, [payment]))[0]
