"""The admin API: processes, alerts and the clock."""

from dataclasses import asdict
from datetime import datetime

from fastapi import Response
from pydantic import BaseModel

from actors import time_travel
from actors.rules.refusals import Invalid
from actors.watchdog import Alert
from daemon.api.gate import TheServices, guarded_router, reply
from daemon.api.pages import Page
from daemon.api.staff import Operator, Staff
from daemon.fields import Instant, Strict
from storage import installation, leases, oversight
from storage.leases import Lease, OwnedDuty

router = guarded_router(tag="operations")
sandbox_router = guarded_router(tag="sandbox")


class ShardOut(BaseModel):
    shard: int
    owner: str | None
    epoch: int
    due: int
    in_flight: int


class ClockIn(Strict):
    advance_to: Instant | None = None
    jump_to: Instant | None = None


class ClockOut(BaseModel):
    now: datetime


@router.get("/shards", operation_id="listShards", response_model=Page[ShardOut])
async def list_shards(services: TheServices, _: Staff) -> Response:
    async with services.store.database.session() as session:
        backlog = await oversight.backlog(session, (await installation.status(session)).now)
        pairs = zip(await leases.list_all(session), backlog, strict=True)
    return reply(Page(data=[ShardOut.model_validate(asdict(a) | asdict(b)) for a, b in pairs]))


@router.get("/leases", operation_id="listLeases", response_model=Page[Lease])
async def list_leases(services: TheServices, _: Staff) -> Response:
    async with services.store.database.session() as session:
        return reply(Page[Lease](data=await leases.list_all(session)))


@router.get("/duties", operation_id="listDuties", response_model=Page[OwnedDuty])
async def list_duties(services: TheServices, _: Staff) -> Response:
    """The leases on each rail's actor, and on reading the bank's events."""
    async with services.store.database.session() as session:
        return reply(Page[OwnedDuty](data=await leases.list_duties(session)))


@router.get("/alerts", operation_id="listAlerts", response_model=Page[Alert])
async def list_alerts(services: TheServices, _: Staff) -> Response:
    async with services.store.database.session() as session:
        return reply(Page[Alert](data=await services.watchdog.alerts(session)))


@router.get("/clock", operation_id="getClock", response_model=ClockOut)
async def get_clock(services: TheServices, _: Staff) -> Response:
    async with services.store.database.session() as session:
        return reply(ClockOut(now=(await installation.status(session)).now))


@sandbox_router.post("/clock", operation_id="moveClock", response_model=ClockOut)
async def move_clock(services: TheServices, operator: Operator, body: ClockIn) -> Response:
    database, engine = services.store.database, services.engine
    if body.advance_to and not body.jump_to:
        await time_travel.advance_to(database, engine, body.advance_to)
    elif body.jump_to and not body.advance_to:
        await time_travel.jump_to(database, engine, body.jump_to)
    else:
        raise Invalid("advance_to", "Give one of `advance_to` and `jump_to`.")
    return await get_clock(services, operator)
