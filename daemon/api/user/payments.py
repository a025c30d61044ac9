"""The routes under /v1/payments, which make, list and change single payments."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Literal
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel, Field, StrictBool, field_validator

from actors.commands import manual_retries, upcoming
from actors.commands import payments as payment_commands
from actors.commands.originators import approving
from actors.commands.user_transaction import UserTransaction
from actors.rules.refusals import Invalid
from daemon.api.calls import NEEDS_A_KEY, Call, ForAnyUser, KeyedCall, TheCall, user_or_all
from daemon.api.fields.conditions import LineItems, as_line_items
from daemon.api.fields.schedules import PAYER_AGREED, RouteFields
from daemon.api.middleware import TheCaller, TheServices, guarded_router, reply
from daemon.api.pagination import DEFAULT_LIMIT, Limit, Page, as_cursor, check_range, position
from daemon.api.services import Moment
from daemon.api.views import approvals
from daemon.api.views.approvals import ApprovalDetailOut
from daemon.api.views.payments import PaymentOut, view, views, views_of_many_users
from daemon.fields import Cents, Date, Instant, MetadataIn, Name, Remittance, Strict
from storage.model.operator.core import Instruction
from storage.model.payments import Payment, PaymentKind, State
from storage.postgres.database import Connection
from storage.tables.payments.listing import PaymentFilter

router = guarded_router("/v1/payments", "payments")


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
    metadata: MetadataIn = Field(default_factory=dict)
    remittance: Remittance | None = None
    funded_from: UUID | None = None
    credited_to: UUID | None = None
    submitted_by: Name | None = None

    @field_validator("funded_from", "credited_to")
    @classmethod
    def _is_not_removed(cls, account_id: UUID | None) -> UUID:
        if account_id is None:
            raise ValueError("A core account cannot be removed. Name another, or leave this out.")
        return account_id


class RetryIn(Strict):
    """The method to retry a payment with, if it is to be another."""

    payment_method_id: UUID | None = None
    submitted_by: Name | None = None


class ApprovalIn(Strict):
    """A second person's approval."""

    approved_by: Name
    version: Name | None = Field(None, description="As the approval was shown to them.")


class AuthenticationOut(BaseModel):
    """What a payer's browser needs to confirm a card payment with the card's bank."""

    client_secret: str | None = Field(
        description="Null if the payment has finished, or has yet to be released."
    )
    payment: PaymentOut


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


@router.post(
    "",
    operation_id="makePayment",
    response_model=PaymentOut,
    status_code=201,
    openapi_extra=NEEDS_A_KEY,
)
async def make_payment(call: KeyedCall, body: PaymentIn) -> Response:
    """Pay now, or on `value_date`, or not before `release_after`. It needs an Idempotency-Key."""
    key = call.need_key("payment")
    call.check_stated(body)
    order, call = (
        payment_commands.PaymentOrder(**body.with_values()),
        call.acting_for(body.submitted_by),
    )
    return await run_command(call, lambda user_tx: payment_commands.make(user_tx, order, key), 201)


@router.get("", operation_id="listTransactions", response_model=Page[PaymentOut])
async def list_payments(
    services: TheServices,
    caller: TheCaller,
    user_id: ForAnyUser = None,
    date: Annotated[Date | None, Query(description="A value date, past or planned.")] = None,
    first: Annotated[Date | None, Query(alias="from", description="The first value date.")] = None,
    last: Annotated[Date | None, Query(alias="to", description="The last value date.")] = None,
    reference: Annotated[Name | None, Query(description="The whole of it, in any case.")] = None,
    state: State | None = None,
    kind: PaymentKind | None = None,
    schedule_id: UUID | None = None,
    order: Annotated[
        Literal["oldest", "newest"], Query(description="Which come first.")
    ] = "oldest",
    limit: Limit = DEFAULT_LIMIT,
    cursor: str | None = None,
) -> Response:
    """List payments by value date. The service lists every user's if it names none."""
    if date and (first or last):
        raise Invalid("date", "Give this, or `from` and `to`, and not both.")
    check_range(first, last)
    wanted = PaymentFilter(
        user_id=user_or_all(caller, user_id),
        first=date or first,
        last=date or last,
        reference=reference,
        schedule_id=schedule_id,
        state=state,
        kind=kind,
        newest_first=order == "newest",
    )
    if schedule_id and wanted.user_id is None:
        raise Invalid("user_id", "A schedule is one user's. Add ?user_id= to the address.")
    after = position(cursor, wanted.order) if cursor else None
    async with services.store.database.connection() as conn:
        moment = await services.moment(conn)
        found, more = await upcoming.search(conn, moment.timetable, wanted, after, limit)
        show = partial(views, conn, moment)
        data = await (show(found) if wanted.user_id else views_of_many_users(show, found))
    return reply(Page(data=data, next_cursor=as_cursor(more, wanted.order) if more else None))


@router.get("/{id}", operation_id="getPayment", response_model=PaymentOut)
async def get_payment(call: TheCall, id: UUID) -> Response:
    """Read a payment, even one that is only planned."""

    async def query(conn: Connection, moment: Moment) -> PaymentOut:
        return await view(
            conn, moment, await upcoming.find(conn, moment.timetable, call.user_id, id)
        )

    return await call.read(query)


@router.patch("/{id}", operation_id="amendPayment", response_model=PaymentOut)
async def amend_payment(call: TheCall, id: UUID, body: AmendmentIn) -> Response:
    """Change a payment that has not left. Its metadata can be changed at any time."""
    call.check_metadata(body)
    items = as_line_items(body.line_items) if "line_items" in body.model_fields_set else None
    amendment = payment_commands.Amendment(
        body.amount_cents,
        body.value_date,
        body.payment_method_id,
        items,
        body.retry,
        body.payer_may_edit,
        body.metadata if "metadata" in body.model_fields_set else None,
        body.remittance or "" if "remittance" in body.model_fields_set else None,
        body.funded_from,
        body.credited_to,
    )
    return await run_command(
        call.acting_for(body.submitted_by),
        lambda user_tx: payment_commands.amend(
            user_tx, id, amendment, payer_agreed=body.payer_agreed
        ),
    )


@router.delete("/{id}", operation_id="cancelPayment", response_model=PaymentOut)
async def cancel_payment(call: TheCall, id: UUID) -> Response:
    """Cancel a payment that has not left."""
    return await run_command(call, lambda user_tx: payment_commands.cancel(user_tx, id))


@router.post("/{id}/retry", operation_id="retryPayment", response_model=PaymentOut)
async def retry_payment(call: KeyedCall, id: UUID, body: RetryIn | None = None) -> Response:
    """Try an unpaid payment again now, on its own method or on another."""
    method_id, call = (
        body.payment_method_id if body else None,
        call.acting_for(body.submitted_by if body else None),
    )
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
    client_secret = await engine.await_authentication(store.database, payment)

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


@router.get("/{id}/approval", operation_id="getPaymentApproval", response_model=ApprovalDetailOut)
async def get_approval(call: TheCall, id: UUID) -> Response:
    """Read what an approver should see: how a payment differs from its user's recent ones."""
    call.need_service("id")
    store = call.services.store
    async with store.database.connection() as conn:
        await upcoming.find(conn, (await Moment.read(conn, store)).timetable, call.user_id, id)
    return reply(await approvals.detail(store, Instruction(call.user_id, id, is_batch=False)))


@router.post("/{id}/approve", operation_id="approvePayment", response_model=PaymentOut)
async def approve_payment(call: KeyedCall, id: UUID, body: ApprovalIn) -> Response:
    """Approve a payment that is over its user's threshold, for someone who did not submit it."""
    call.need_service("approved_by")

    async def approve(user_tx: UserTransaction) -> Payment:
        find = partial(upcoming.find, user_tx.tx, user_tx.timetable, call.user_id, id)
        instruction = Instruction(call.user_id, (await find()).id, is_batch=False)
        await approving.approve(user_tx, instruction, body.approved_by, body.version)
        return await find()

    return await run_command(call, approve)
