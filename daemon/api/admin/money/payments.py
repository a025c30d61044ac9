"""The admin API: finding a payment, and what staff may do to one."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated
from uuid import UUID

from fastapi import Query, Response

from actors.commands import manual_retries, receipts, schedules, upcoming
from actors.commands import payments as payment_commands
from actors.commands.user_transaction import UserTransaction
from actors.rules.refusals import Conflict, Invalid, Missing
from daemon.api.admin.staff import LOOKS, NoteIn, Operator, ReasonIn, Staff, staff_router
from daemon.api.middleware import Ack, TheServices, reply
from daemon.api.pagination import DEFAULT_LIMIT, Cursor, Limit, Page, as_cursor, position
from daemon.api.services import Moment, Services
from daemon.api.user.documents import pdf_reply
from daemon.api.views.payments import PaymentOut, view, views_of_many_users
from daemon.api.views.staff_payments import (
    PaymentDetailOut,
    StaffPaymentOut,
    detail,
    is_a_schedules_date,
    staff_views,
)
from daemon.fields import Date, Name, UserId
from storage.model import identity
from storage.model.payments import Payment, State
from storage.postgres.database import Connection
from storage.tables.operations import audit_log, search
from storage.tables.operations.search import SearchFilter
from storage.tables.payments import payments
from storage.tables.users import people, users

router = staff_router(tag="payments")


class SkipIn(NoteIn):
    """Which date of the payment's schedule to skip. By default it is the payment's own."""

    due_date: Date | None = None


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
    """Find the payments that match every parameter given, the latest first.

    A user with a date also finds what a schedule has only planned.
    """
    if not (id or user_id or receipt_number or reference or trace_number or date):
        raise Invalid(None, "Give an id, a user, a receipt, a reference, a trace number or a date.")
    receipt_number = receipt_number and (identity.as_printed(receipt_number) or receipt_number)
    before = position(cursor, search.ORDER) if cursor else None
    async with services.store.database.connection() as conn:
        moment = await services.moment(conn)
        user_id = user_id and await people.id_as_stored(conn, user_id)
        wanted = SearchFilter(
            id, user_id, receipt_number, reference, trace_number, amount_cents, date
        )
        found, last = await search.find(conn, wanted, before, limit)
        planned = [] if before else await _planned(conn, moment, wanted)
        stored = {payment.id for payment in found}
        shown = [*(each for each in planned if each.id not in stored), *found]
        data = await views_of_many_users(partial(staff_views, conn, moment), shown)
    return reply(Page(data=data, next_cursor=as_cursor(last, search.ORDER) if last else None))


async def _planned(conn: Connection, moment: Moment, wanted: SearchFilter) -> list[Payment]:
    if wanted.id and wanted == SearchFilter(wanted.id):
        return list(filter(None, [await upcoming.find_planned(conn, moment.timetable, wanted.id)]))
    if (
        wanted.user_id
        and wanted.day
        and not (wanted.id or wanted.receipt_number or wanted.trace_number)
    ):
        return [
            each
            for each in await upcoming.planned_for(
                conn, moment.timetable, wanted.user_id, wanted.day
            )
            if wanted.amount_cents in (None, each.amount_cents)
            and (wanted.reference or "").upper() in ("", (each.reference or "").upper())
        ]
    return []


@router.get("/payments/{id}", operation_id="showPayment", response_model=PaymentDetailOut)
async def show_payment(services: TheServices, _: Staff, id: UUID) -> Response:
    async with services.store.database.connection() as conn:
        moment, done = await services.moment(conn), await audit_log.about(conn, id, LOOKS)
        return reply(await detail(conn, moment, await _find(conn, moment, id), done))


@router.get(
    "/payments/{id}/receipt",
    operation_id="getStaffReceipt",
    response_class=Response,
    responses={200: {"content": {"application/pdf": {}}}},
)
async def get_receipt(services: TheServices, _: Staff, id: UUID) -> Response:
    """Download the receipt of a payment that has settled, as its payer has it."""
    async with services.store.database.snapshot() as tx:
        payment = await _find(tx, await services.moment(tx), id)
        profile = users.open_profile(services.store.vault, await users.get(tx, payment.user_id))
        receipt = await receipts.receipt(tx, services.settings.notices.issuer, profile, payment)
    return await pdf_reply(services, receipt, receipt.file_name)


@router.post("/payments/{id}/cancel", operation_id="cancelForPayer", response_model=PaymentOut)
async def cancel_payment(
    services: TheServices, staff: Staff, id: UUID, _body: NoteIn | None = None
) -> Response:
    return await act_on(
        services, staff, id, lambda user_tx, _: payment_commands.cancel(user_tx, id)
    )


@router.post("/payments/{id}/skip", operation_id="skipForPayer", response_model=PaymentOut)
async def skip_payment(
    services: TheServices, staff: Staff, id: UUID, body: SkipIn | None = None
) -> Response:
    """Skip this payment's date or, with `due_date`, another date of its schedule."""

    async def skip(user_tx: UserTransaction, payment: Payment) -> Payment:
        if not (payment.schedule_id and is_a_schedules_date(payment)):
            raise Conflict(None, "This is not one of a schedule's dates. Cancel it instead.")
        due_date = (body and body.due_date) or payment.due_date
        skipped = (await schedules.skip(user_tx, payment.schedule_id, due_date)).on(due_date)
        return skipped or payment

    return await act_on(services, staff, id, skip)


@router.get("/parked", operation_id="listParked", response_model=Page[StaffPaymentOut])
async def list_parked(
    services: TheServices,
    _: Staff,
    reason: Name | None = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Response:
    async with services.store.database.connection() as conn:
        found, last = await payments.parked(conn, cursor, limit, reason)
        show = partial(staff_views, conn, await services.moment(conn))
        data = await views_of_many_users(show, found)
    return reply(Page(data=data, next_cursor=str(last) if last else None))


@router.post("/parked/{id}/release", operation_id="releaseParked", response_model=PaymentOut)
async def release_parked(
    services: TheServices, operator: Operator, id: UUID, _body: NoteIn | None = None
) -> Response:
    """Put a payment back in line, unless its cause remains. A sanctions match needs two."""
    return await act_on(
        services,
        operator,
        id,
        lambda user_tx, _: manual_retries.release(user_tx, id),
        State.PARKED,
    )


@router.post("/parked/{id}/cancel", operation_id="cancelParked", response_model=PaymentOut)
async def cancel_parked(
    services: TheServices, staff: Staff, id: UUID, _body: NoteIn | None = None
) -> Response:
    return await act_on(
        services, staff, id, lambda user_tx, _: payment_commands.cancel(user_tx, id), State.PARKED
    )


@router.post("/unknown/{id}/fail", operation_id="failUnknown", response_model=Ack)
async def fail_unknown(
    services: TheServices, operator: Operator, id: UUID, body: ReasonIn
) -> Response:
    """Fail a submitted bank payment or card refund that its provider says it never received."""
    async with services.store.database.connection() as conn:
        payment = await _find(conn, await services.moment(conn), id, State.SUBMITTED)
    await services.engine.give_up(f"{operator} ({body.reason})", payment)
    return reply(Ack())


async def _find(conn: Connection, moment: Moment, id: UUID, state: State | None = None) -> Payment:
    payment = await search.by_id(conn, id) or await upcoming.find_planned(
        conn, moment.timetable, id
    )
    if payment is None:
        raise Missing("id", "There is no such payment. Check its id.")
    if state not in (None, payment.state):
        raise Missing(
            None, f"This payment is {payment.state}, and not {state}. Look at its history."
        )
    return payment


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
        payment = await _find(tx, await services.moment(tx), payment_id, state)
        user_tx = await UserTransaction.open(
            tx, payment.user_id, store.reference_cache, store.vault
        )
        return reply(await view(tx, Moment.at(user_tx), await command(user_tx, payment)))
