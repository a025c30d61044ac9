"""The routes under /v1/payments, which make, list and change single payments."""

import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from datetime import date, datetime
from typing import Annotated
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel, Field, StrictBool

from actors.commands import manual_retries, upcoming
from actors.commands import payments as payment_commands
from actors.commands.user_transaction import UserTransaction
from actors.rules.refusals import Invalid
from actors.rules.timing.dating import waiting_for, warnings
from daemon.api.fields.conditions import LineItems, as_line_items
from daemon.api.fields.schedules import PAYER_AGREED, RouteFields
from daemon.api.middleware import guarded_router
from daemon.api.pagination import DEFAULT_LIMIT, Limit, Page
from daemon.api.services import Moment
from daemon.api.user.calls import Call, KeyedCall, TheCall
from daemon.fields import Cents, Date, Instant, Name, Strict
from gateway.card_refunds import DisputeStage
from storage.model.conditions import Funding
from storage.model.payments import Direction, LineItem, Payment, PaymentKind, State
from storage.postgres.database import Connection
from storage.tables.payments import disputes, originals, payments
from timers.rails import Rail

router = guarded_router("/v1/payments", "payments")

_SUMS = (
    "refunded_cents",
    "reversed_cents",
    "unrecovered_cents",
    "returned_cents",
    "remaining_cents",
)


class PaymentIn(RouteFields):
    """A new payment that belongs to no schedule."""

    payment_method_id: UUID
    amount_cents: Cents
    merchant: Name
    value_date: Date | None = None
    release_after: Instant | None = None


class AmendmentIn(Strict):
    """Changes to one payment. Fields that are left out keep their values."""

    amount_cents: Cents | None = None
    value_date: Date | None = None
    payment_method_id: UUID | None = None
    line_items: LineItems | None = None
    retry: StrictBool | None = None
    payer_may_edit: StrictBool | None = None
    payer_agreed: StrictBool = Field(False, description=PAYER_AGREED)


class RetryIn(Strict):
    """The method to retry a payment with, if it is to be another."""

    payment_method_id: UUID | None = None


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


class AuthenticationOut(BaseModel):
    """What a payer's browser needs to confirm a card payment with the card's bank."""

    client_secret: str | None = Field(
        description="Null if the payment has finished, or has yet to be released."
    )
    payment: PaymentOut


async def views(
    conn: Connection, moment: Moment, user_id: str, found: Sequence[Payment]
) -> list[PaymentOut]:
    """Return one user's payments as the API shows them."""
    ids = [payment.id for payment in found]
    attempts = await payments.attempts(conn, user_id, ids)
    history = await payments.history(conn, user_id, ids)
    sent = [payment for payment in found if payment.attempt_count and not payment.goes_back]
    left = await originals.several(conn, [(user_id, payment.id) for payment in sent])
    going_back = await originals.going_back(conn, sent)
    disputed = {d.payment_id: d for d in await disputes.of_payments(conn, user_id, ids)}
    shown = []
    for payment in found:
        its_attempts = [attempt for attempt in attempts if attempt.payment_id == payment.id]
        back = [each for each in going_back if each.original_payment_id == payment.id]
        stored = {field.name: getattr(payment, field.name) for field in dataclasses.fields(payment)}
        sums = {name: getattr(left[payment.id], name) for name in _SUMS if payment.id in left}
        derived = {
            "same_day": payment.timing.same_day,
            "waiting_for": waiting_for(payment, moment.now),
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


async def view(conn: Connection, moment: Moment, payment: Payment) -> PaymentOut:
    return (await views(conn, moment, payment.user_id, [payment]))[0]


async def run_command(
    call: Call, command: Callable[[UserTransaction], Awaitable[Payment]], status: int = 200
) -> Response:
    """Run a command on a payment and reply with it. If it is now due, wake the engine."""
    is_due = False

    async def change(user_tx: UserTransaction) -> PaymentOut:
        nonlocal is_due
        payment = await command(user_tx)
        is_due = payment.release_at <= user_tx.tx.now
        return await view(user_tx.tx, Moment.at(user_tx), payment)

    response = await call.write(change, status)
    if is_due:
        call.services.engine.hurry()
    return response


@router.post("", operation_id="makePayment", response_model=PaymentOut, status_code=201)
async def make_payment(call: KeyedCall, body: PaymentIn) -> Response:
    """Pay now, or on `value_date`, or not before `release_after`. It needs an Idempotency-Key."""
    key = call.need_key("payment")
    call.check_stated(body)
    order = payment_commands.PaymentOrder(**body.with_values())
    return await run_command(call, lambda user_tx: payment_commands.make(user_tx, order, key), 201)


@router.get("", operation_id="listTransactions", response_model=Page[PaymentOut])
async def list_payments(
    call: TheCall,
    date: Annotated[Date | None, Query(description="A value date, past or planned.")] = None,
    state: State | None = None,
    schedule_id: UUID | None = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: str | None = None,
) -> Response:
    wanted = upcoming.PaymentSearch(
        date, state, schedule_id, position(cursor) if cursor else None, limit
    )

    async def query(conn: Connection, moment: Moment) -> Page[PaymentOut]:
        found, more = await upcoming.search(conn, moment.timetable, call.user_id, wanted)
        next_cursor = f"{more[0]}_{more[1]}" if more else None
        return Page(data=await views(conn, moment, call.user_id, found), next_cursor=next_cursor)

    return await call.read(query)


@router.get("/{id}", operation_id="getPayment", response_model=PaymentOut)
async def get_payment(call: TheCall, id: UUID) -> Response:
    async def query(conn: Connection, moment: Moment) -> PaymentOut:
        return await view(
            conn, moment, await upcoming.find(conn, moment.timetable, call.user_id, id)
        )

    return await call.read(query)


@router.patch("/{id}", operation_id="amendPayment", response_model=PaymentOut)
async def amend_payment(call: TheCall, id: UUID, body: AmendmentIn) -> Response:
    items = as_line_items(body.line_items) if "line_items" in body.model_fields_set else None
    amendment = payment_commands.Amendment(
        body.amount_cents,
        body.value_date,
        body.payment_method_id,
        items,
        body.retry,
        body.payer_may_edit,
    )
    return await run_command(
        call,
        lambda user_tx: payment_commands.amend(
            user_tx, id, amendment, payer_agreed=body.payer_agreed
        ),
    )


@router.delete("/{id}", operation_id="cancelPayment", response_model=PaymentOut)
async def cancel_payment(call: TheCall, id: UUID) -> Response:
    return await run_command(call, lambda user_tx: payment_commands.cancel(user_tx, id))


@router.post("/{id}/retry", operation_id="retryPayment", response_model=PaymentOut)
async def retry_payment(call: KeyedCall, id: UUID, body: RetryIn | None = None) -> Response:
    method_id = body.payment_method_id if body else None
    return await run_command(call, lambda user_tx: manual_retries.retry(user_tx, id, method_id))


@router.post(
    "/{id}/authentication", operation_id="authenticatePayment", response_model=AuthenticationOut
)
async def authenticate_payment(call: TheCall, id: UUID) -> Response:
    """Try again a card payment that needs its payer, who then confirms it in their browser.

    While that attempt is open, this answers with the same one.
    """
    store, engine = call.services.store, call.services.engine
    async with store.database.transaction(call.actor) as tx:
        payment = await manual_retries.retry_with_payer(await call.lock_user(tx), id)
    engine.hurry()
    client_secret = await engine.await_authentication(payment)

    async def query(conn: Connection, moment: Moment) -> AuthenticationOut:
        current = await upcoming.find(conn, moment.timetable, call.user_id, id)
        return AuthenticationOut(
            client_secret=client_secret, payment=await view(conn, moment, current)
        )

    return await call.read(query)


@router.post("/{id}/dismiss", operation_id="dismissPayment", response_model=PaymentOut)
async def dismiss_payment(call: KeyedCall, id: UUID) -> Response:
    """Dismiss a payment that was paid another way. Only an explicit retry will try it again."""
    return await run_command(call, lambda user_tx: payment_commands.dismiss(user_tx, id))


def position(cursor: str) -> upcoming.Position:
    """Parse a cursor into the value date and the id of the last payment shown."""
    day, _, payment_id = cursor.partition("_")
    try:
        return date.fromisoformat(day), UUID(payment_id)
    except ValueError:
        raise Invalid("cursor", "Give the `next_cursor` of the page before.") from None
