"""The admin API: finding a payment, and what staff may do to one or for its payer."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Annotated
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel

from actors.commands import manual_retries, schedules
from actors.commands import payments as payment_commands
from actors.commands.user_transaction import UserTransaction
from actors.rules.refusals import Conflict, Invalid, Missing
from actors.rules.schedules import intake
from daemon.api.admin.staff import Operator, ReasonIn, Staff, staff_router
from daemon.api.middleware import Ack, TheServices, reply
from daemon.api.pagination import DEFAULT_LIMIT, Cursor, Limit, Page, as_cursor, cut_page, position
from daemon.api.services import Moment, Services
from daemon.api.views.payments import DisputeOut, PaymentOut, view
from daemon.fields import Date, Name, Strict, UserId
from storage.model import identity
from storage.model.operator.core import CoreStep, Instruction
from storage.model.payments import Payment, PaymentKind, State
from storage.model.users import UserStatus
from storage.postgres.database import Connection
from storage.tables.core import core_transfers
from storage.tables.operations import search
from storage.tables.operations.search import SearchFilter
from storage.tables.payments import disputes, originals, payments
from storage.tables.payments.listing import Position
from storage.tables.users import sanctions, users

router = staff_router(tag="payments")


class MatchOut(BaseModel, from_attributes=True):
    """A name on a payment that matches an entry of the sanctions list."""

    subject: str
    entry: int
    listed_name: str
    version: int
    proposed_by: str | None


class GoingBackOut(BaseModel, from_attributes=True):
    """One of a payment's refunds, or its reversal."""

    id: UUID
    kind: PaymentKind
    amount_cents: int
    value_date: date
    state: State
    reason: str | None
    stated_reason: str | None


class CoreTransferOut(BaseModel, from_attributes=True):
    """A transfer in the core for a payment or, if it is in one, for its whole batch."""

    number: int
    step: CoreStep
    amount_cents: int
    at: datetime
    state: str
    reason: str | None


class StaffPaymentOut(PaymentOut):
    """A payment as staff see it, with its user's status, its matches and what has gone back."""

    user_status: UserStatus
    sanctions_matches: list[MatchOut]
    going_back: list[GoingBackOut]
    disputes: list[DisputeOut]
    core_transfers: list[CoreTransferOut]


class SkipIn(Strict):
    """Which date of the payment's schedule to skip. By default it is the payment's own."""

    due_date: Date | None = None


class UserIn(ReasonIn):
    """The user to freeze or unfreeze, and the reason."""

    user_id: UserId


@router.get("/payments", operation_id="findPayments", response_model=Page[StaffPaymentOut])
async def find_payments(
    services: TheServices,
    _: Staff,
    id: UUID | None = None,
    user_id: UserId | None = None,
    receipt_number: Name | None = None,
    reference: Name | None = None,
    trace_number: Name | None = None,
    amount_cents: Annotated[int | None, Query(ge=0, le=10**15)] = None,
    date: Annotated[Date | None, Query(description="The due date, or the value date.")] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: str | None = None,
) -> Response:
    """Find the payments that match every parameter given, the latest first."""
    if not (
        id or user_id or receipt_number or reference or trace_number or (amount_cents and date)
    ):
        raise Invalid(
            None, "Give an id, a user, a receipt, a reference, a trace, or an amount with its date."
        )
    receipt_number = receipt_number and (identity.as_printed(receipt_number) or receipt_number)
    search_filter = SearchFilter(
        id, user_id, receipt_number, reference, trace_number, amount_cents, date
    )
    async with services.store.database.connection() as conn:
        found = await search.find(
            conn, search_filter, position(cursor) if cursor else None, limit + 1
        )
        data = await _views(services, conn, found[:limit])
    next_cursor = as_cursor(Position.of(found[limit - 1])) if found[limit:] else None
    return reply(Page(data=data, next_cursor=next_cursor))


@router.get("/payments/{id}", operation_id="showPayment", response_model=StaffPaymentOut)
async def show_payment(services: TheServices, _: Staff, id: UUID) -> Response:
    async with services.store.database.connection() as conn:
        (shown,) = await _views(services, conn, [await _find(conn, id)])
    return reply(shown)


@router.post("/payments/{id}/cancel", operation_id="cancelForPayer", response_model=PaymentOut)
async def cancel_payment(services: TheServices, staff: Staff, id: UUID) -> Response:
    return await act_on(
        services, staff, id, lambda user_tx, _: payment_commands.cancel(user_tx, id)
    )


@router.post("/payments/{id}/skip", operation_id="skipForPayer", response_model=PaymentOut)
async def skip_payment(
    services: TheServices, staff: Staff, id: UUID, body: SkipIn | None = None
) -> Response:
    """Skip this payment's date or, with `due_date`, another date of its schedule."""

    async def skip(user_tx: UserTransaction, payment: Payment) -> Payment:
        if payment.schedule_id is None or payment.cause:
            raise Conflict(None, "This is not one of a schedule's dates. Cancel it instead.")
        due_date = (body and body.due_date) or payment.due_date
        skipped = (await schedules.skip(user_tx, payment.schedule_id, due_date)).on(due_date)
        return skipped or payment

    return await act_on(services, staff, id, skip)


@router.get("/parked", operation_id="listParked", response_model=Page[StaffPaymentOut])
async def list_parked(
    services: TheServices, _: Staff, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    async with services.store.database.connection() as conn:
        found, next_cursor = cut_page(await payments.parked(conn, cursor, limit + 1), limit)
        return reply(Page(data=await _views(services, conn, found), next_cursor=next_cursor))


@router.post("/parked/{id}/release", operation_id="releaseParked", response_model=PaymentOut)
async def release_parked(services: TheServices, operator: Operator, id: UUID) -> Response:
    """Put a payment back in line. One with a sanctions match stays parked until two have asked."""
    return await act_on(
        services,
        operator,
        id,
        lambda user_tx, _: manual_retries.unpark(user_tx, id),
        State.PARKED,
    )


@router.post("/parked/{id}/cancel", operation_id="cancelParked", response_model=PaymentOut)
async def cancel_parked(services: TheServices, staff: Staff, id: UUID) -> Response:
    return await act_on(
        services, staff, id, lambda user_tx, _: payment_commands.cancel(user_tx, id), State.PARKED
    )


@router.post("/unknown/{id}/fail", operation_id="failUnknown", response_model=Ack)
async def fail_unknown(
    services: TheServices, operator: Operator, id: UUID, body: ReasonIn
) -> Response:
    """Fail a submitted bank payment or card refund that its provider says it never received."""
    async with services.store.database.connection() as conn:
        payment = await _find(conn, id, State.SUBMITTED)
    await services.engine.give_up(f"{operator} ({body.reason})", payment)
    return reply(Ack())


@router.post("/users/freeze", operation_id="freezeUser", response_model=Ack)
async def freeze_user(services: TheServices, staff: Staff, body: UserIn) -> Response:
    """Freeze a user, so that each of their payments is parked when it comes due."""
    return await _set_status(services, staff, body.user_id, UserStatus.FROZEN)


@router.post("/users/unfreeze", operation_id="unfreezeUser", response_model=Ack)
async def unfreeze_user(services: TheServices, operator: Operator, body: UserIn) -> Response:
    return await _set_status(services, operator, body.user_id, UserStatus.ACTIVE)


async def _set_status(services: Services, actor: str, user_id: str, status: UserStatus) -> Response:
    async with services.store.database.transaction(actor) as tx:
        if not await users.existing(tx, [user_id]):
            raise Missing("user_id", "There is no such user. Check the id.")
        intake.check_not_erased(user := await users.lock(tx, user_id))
        if user.status is UserStatus.CLOSED:
            raise Conflict(None, "This user is closed, and only the service can change that.")
        await users.save(tx, [replace(user, status=status)])
    return reply(Ack())


async def _find(conn: Connection, payment_id: UUID, state: State | None = None) -> Payment:
    payment = await search.by_id(conn, payment_id)
    if payment is None or state not in (None, payment.state):
        raise Missing("id", f"No such payment is {state or 'here'}. Check its id and its state.")
    return payment


async def _views(
    services: Services, conn: Connection, found: Sequence[Payment]
) -> list[StaffPaymentOut]:
    moment, shown = await services.moment(conn), []
    payers = await users.existing(conn, {payment.user_id for payment in found})
    for payment in found:
        matches = await sanctions.matches(conn, payment.user_id, payment.id)
        more = {
            "sanctions_matches": matches,
            "user_status": payers[payment.user_id].status,
            "going_back": await originals.going_back(conn, [payment]),
            "disputes": await disputes.of_payments(conn, [payment]),
            "core_transfers": await core_transfers.of_instructions(conn, [Instruction.of(payment)]),
        }
        shown.append(StaffPaymentOut.model_validate(dict(await view(conn, moment, payment)) | more))
    return shown


async def act_on(
    services: Services,
    actor: str,
    payment_id: UUID,
    command: Callable[[UserTransaction, Payment], Awaitable[Payment]],
    state: State | None = None,
) -> Response:
    """Run a command on a payment in its user's transaction, and reply with the payment."""
    store = services.store
    async with store.database.transaction(actor) as tx:
        payment = await _find(tx, payment_id, state)
        user_tx = await UserTransaction.open(
            tx, payment.user_id, store.reference_cache, store.vault
        )
        return reply(await view(tx, Moment.at(user_tx), await command(user_tx, payment)))
