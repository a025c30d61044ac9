"""The routes under /v1/schedules, which make, list, change and close schedules."""

from collections.abc import Awaitable, Callable
from typing import Annotated
from uuid import UUID

from fastapi import Query, Response
from pydantic import Field

from actors.commands import manual_retries
from actors.commands import schedules as schedule_commands
from actors.commands.conditions import triggers
from actors.commands.user_transaction import UserTransaction
from actors.rules.schedules.plan import SchedulePlan
from actors.rules.validation import rail_for
from daemon.api.calls import Call, ForUser, KeyedCall, RetryUnpaid, TheCall, user_of
from daemon.api.fields.schedules import EditIn, Preview, PreviewIn, ScheduleIn
from daemon.api.middleware import TheCaller, TheServices, guarded_router, reply
from daemon.api.pagination import DEFAULT_LIMIT, Cursor, Limit, Page, cut_page
from daemon.api.services import Moment
from daemon.api.views.schedules import ScheduleOut, view, views
from daemon.fields import Date, Name, Strict
from storage.model.schedules import ScheduleStatus
from storage.postgres.database import Connection
from storage.tables.payments import schedules
from storage.tables.users import methods, users
from timers.rails import Rail

router = guarded_router("/v1/schedules", "schedules")


class ResumeIn(Strict):
    """The options for resuming a paused schedule."""

    payer_agreed: bool = Field(False, description="The payer has agreed to end their pause sooner.")


class PauseIn(ResumeIn):
    """The options for pausing a schedule."""

    until: Date | None = Field(None, description="The day on which payments start again.")


class SkipIn(Strict):
    """The due date to skip."""

    due_date: Date


async def _run_command(
    call: Call, command: Callable[[UserTransaction], Awaitable[SchedulePlan]], status: int = 200
) -> Response:
    """Run a command on a schedule, and reply with the schedule."""

    async def change(user_tx: UserTransaction) -> ScheduleOut:
        plan = await command(user_tx)
        if status == 201 and await triggers.follows_credit(user_tx, plan.schedule):
            call.need_service("when")  # a refusal undoes it all
        return view(plan, Moment.at(user_tx))

    return await call.write(change, status)


@router.post("", operation_id="scheduleTransaction", response_model=ScheduleOut, status_code=201)
async def create_schedule(call: KeyedCall, body: ScheduleIn) -> Response:
    """Make a schedule, on dates or with a trigger."""
    call.check_stated(body)
    terms, call = body.as_terms(), call.acting_for(body.submitted_by)
    return await _run_command(
        call, lambda user_tx: schedule_commands.create(user_tx, terms, call.key), 201
    )


@router.post("/preview", operation_id="previewSchedule", response_model=Preview)
async def preview_schedule(
    services: TheServices,
    caller: TheCaller,
    body: PreviewIn,
    user_id: ForUser = None,
    count: Limit = 12,
) -> Response:
    """List the dates on which a schedule would be paid, and save nothing."""
    async with services.store.database.connection() as conn:
        user = await users.get(conn, user_of(caller, user_id or caller.subject))
        moment = await services.moment(conn)
        method = (await methods.several(conn, [(user.id, body.payment_method_id)])).get(
            body.payment_method_id
        )
    rail = rail_for(method) if method else Rail.CARD
    return reply(body.preview(user, rail, moment.timetable, moment.now, count))


@router.get("", operation_id="listSchedules", response_model=Page[ScheduleOut])
async def list_schedules(
    call: TheCall,
    name: Annotated[Name | None, Query()] = None,
    reference: Annotated[Name | None, Query()] = None,
    status: ScheduleStatus | None = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Response:
    """List the user's schedules, closed ones too."""

    async def query(conn: Connection, moment: Moment) -> Page[ScheduleOut]:
        found = await schedules.page(
            conn,
            call.user_id,
            after=cursor,
            name=name,
            reference=reference,
            shown_as=status,
            limit=limit + 1,
        )
        page, next_cursor = cut_page(found, limit)
        return Page(data=await views(conn, moment, list(page)), next_cursor=next_cursor)

    return await call.read(query)


@router.get("/{id}", operation_id="getSchedule", response_model=ScheduleOut)
async def get_schedule(call: TheCall, id: UUID) -> Response:
    """Read a schedule, with its next payments."""

    async def query(conn: Connection, moment: Moment) -> ScheduleOut:
        if (schedule := await schedules.get(conn, call.user_id, id)) is None:
            raise schedule_commands.no_such_schedule()
        return (await views(conn, moment, [schedule]))[0]

    return await call.read(query)


@router.patch("/{id}", operation_id="updateTransaction", response_model=ScheduleOut)
async def edit_schedule(
    call: TheCall, id: UUID, body: EditIn, retry: RetryUnpaid = True
) -> Response:
    """Edit a schedule, and with it the payments that are still waiting."""
    call.check_stated(body)
    changed, call = body.as_edit(), call.acting_for(body.submitted_by)
    return await _run_command(
        call, lambda user_tx: manual_retries.edit_schedule(user_tx, id, changed, retry_unpaid=retry)
    )


@router.delete("/{id}", operation_id="deleteTransaction", response_model=ScheduleOut)
async def close_schedule(call: TheCall, id: UUID) -> Response:
    """Close a schedule for good, and cancel its payments that have not left."""
    return await _run_command(call, lambda user_tx: schedule_commands.close(user_tx, id))


@router.post("/{id}/pause", operation_id="pauseSchedule", response_model=ScheduleOut)
async def pause_schedule(call: KeyedCall, id: UUID, body: PauseIn | None = None) -> Response:
    """Skip every payment that comes due, until a date or until the schedule is resumed."""
    until, agreed = (body.until, body.payer_agreed) if body else (None, False)
    return await _run_command(
        call, lambda user_tx: schedule_commands.pause(user_tx, id, until, payer_agreed=agreed)
    )


@router.post("/{id}/resume", operation_id="resumeSchedule", response_model=ScheduleOut)
async def resume_schedule(call: KeyedCall, id: UUID, body: ResumeIn | None = None) -> Response:
    """End a pause. The dates that it covered stay skipped."""
    agreed = body is not None and body.payer_agreed
    return await _run_command(
        call, lambda user_tx: schedule_commands.resume(user_tx, id, payer_agreed=agreed)
    )


@router.post("/{id}/skip", operation_id="skipPayment", response_model=ScheduleOut)
async def skip_payment(call: KeyedCall, id: UUID, body: SkipIn) -> Response:
    """Skip the payment for one due date."""
    return await _run_command(
        call, lambda user_tx: schedule_commands.skip(user_tx, id, body.due_date)
    )
