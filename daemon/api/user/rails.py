"""The route /v1/rails, which shows today's windows, and the routes for providers' webhooks."""

from datetime import date, datetime

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel

from daemon.api.calls import ForUser
from daemon.api.middleware import TheCaller, TheServices, guarded_router, read_body, reply
from daemon.api.pagination import Page
from daemon.api.problems import as_problem
from daemon.api.services import Services
from gateway.errors import BadSignature
from storage.model.operator.rails import SessionState
from storage.tables.rails import rail_days
from timers.rails import Rail

router = guarded_router("/v1/rails", "rails")
webhook_router = APIRouter(tags=["webhooks from providers"])


class WindowOut(BaseModel):
    """One of a rail's windows, with its cutoffs and the value date that it gives."""

    name: str
    state: SessionState
    opens_at: datetime
    soft_cutoff: datetime
    hard_cutoff: datetime
    value_date: date
    limit_cents: int


class RailOut(BaseModel):
    """A rail's present business date and its windows."""

    rail: Rail
    business_date: date
    calendar_version: int | None
    windows: list[WindowOut]


@router.get("", operation_id="listRails", response_model=Page[RailOut])
async def list_rails(services: TheServices, _: TheCaller, user_id: ForUser = None) -> Response:
    """List each rail that has a provider, on its present business date."""
    data = []
    async with services.store.database.connection() as conn:
        moment = await services.moment(conn)
        timetable = moment.timetable
        for rail in (rail for rail in Rail if rail in timetable.served):
            day = timetable.business_date(rail, moment.now)
            states = {s.name: s.state for s in await rail_days.sessions(conn, rail, day, day)}
            windows = [
                WindowOut(
                    name=window.name,
                    state=states.get(window.name, SessionState.PENDING),
                    opens_at=window.opens_at,
                    soft_cutoff=window.soft_cutoff,
                    hard_cutoff=window.hard_cutoff,
                    value_date=day if window.same_day else timetable.next_date(rail, day),
                    limit_cents=timetable.limit_cents(rail, window.same_day, day),
                )
                for window in timetable.windows_on(rail, day)
            ]
            version = timetable.calendar(rail).version if rail.has_windows else None
            data.append(
                RailOut(rail=rail, business_date=day, calendar_version=version, windows=windows)
            )
    return reply(Page(data=data))


@webhook_router.post("/webhooks/increase", operation_id="increaseWebhook", status_code=204)
async def increase_webhook(services: TheServices, request: Request) -> Response:
    """Take a webhook signed by Increase. It only says where to look: the object is then fetched."""
    return await _take_webhook(services, request, "increase", "DULY_BANK__WEBHOOK_SECRET")


@webhook_router.post("/webhooks/stripe", operation_id="stripeWebhook", status_code=204)
async def stripe_webhook(services: TheServices, request: Request) -> Response:
    """Take a webhook signed by Stripe. It only says where to look: the object is then fetched."""
    return await _take_webhook(services, request, "stripe", "DULY_CARD__WEBHOOK_SECRET")


async def _take_webhook(
    services: Services, request: Request, provider: str, setting: str
) -> Response:
    try:
        await services.engine.take_webhook(provider, await read_body(request), request.headers)
    except BadSignature:
        detail = f"This is not signed with {setting}, or is stale."
        return as_problem(HTTPException(401, detail))
    except Exception as error:
        return as_problem(error)
    return Response(status_code=204)
