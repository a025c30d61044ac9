"""The admin API: processes, alerts and rail holds."""

from dataclasses import asdict
from datetime import datetime
from uuid import UUID

from fastapi import Request, Response
from pydantic import BaseModel, Field

from actors.operations.alert_monitor import Alert
from actors.rules.rail_holds import holds_to_lift
from daemon.api.admin.staff import Operator, ReasonIn, Staff, add_to_audit_log, staff_router
from daemon.api.middleware import TheServices, reply
from daemon.api.pagination import Page
from storage.tables.installation import installation, jobs, leases
from storage.tables.installation.jobs import OwnedJob
from storage.tables.installation.leases import Lease, RunningProcess
from storage.tables.operations import monitoring
from storage.tables.rails import rail_holds
from timers.rails import Rail

router = staff_router(tag="operations")


class ShardOut(BaseModel):
    """A shard's lease and its backlog."""

    shard: int
    owner: str | None
    epoch: int
    age_seconds: int | None
    due: int
    due_cents: int
    in_flight: int


class HoldIn(ReasonIn):
    """A rail hold to place, on one rail or on all."""

    rail: Rail | None = Field(None, description="By default, all of them.")

    def rails(self) -> list[Rail]:
        return [self.rail] if self.rail else list(Rail)


class LiftIn(HoldIn):
    """Which rail hold to lift, and why."""

    id: UUID | None = Field(None, description="By default the only hold, or else the caller's own.")


class RailHoldOut(BaseModel, from_attributes=True):
    """An operator's hold on one rail's releases."""

    id: UUID
    rail: Rail
    placed_at: datetime
    placed_by: str
    reason: str


class ClockOut(BaseModel):
    """The present time on Duly's clock."""

    now: datetime


@router.get("/shards", operation_id="listShards", response_model=Page[ShardOut])
async def list_shards(services: TheServices, _: Staff) -> Response:
    async with services.store.database.connection() as conn:
        backlog = await monitoring.backlog(conn, (await installation.status(conn)).now)
        pairs = zip(await leases.list_all(conn), backlog, strict=True)
    return reply(Page(data=[ShardOut.model_validate(asdict(a) | asdict(b)) for a, b in pairs]))


@router.get("/leases", operation_id="listLeases", response_model=Page[Lease])
async def list_leases(services: TheServices, _: Staff) -> Response:
    async with services.store.database.connection() as conn:
        return reply(Page[Lease](data=await leases.list_all(conn)))


@router.get("/duties", operation_id="listDuties", response_model=Page[OwnedJob])
async def list_duties(services: TheServices, _: Staff) -> Response:
    """List the leases on background jobs, such as each rail's day and reading the bank's events."""
    async with services.store.database.connection() as conn:
        return reply(Page[OwnedJob](data=await jobs.list_all(conn)))


@router.get("/alerts", operation_id="listAlerts", response_model=Page[Alert])
async def list_alerts(services: TheServices, _: Staff) -> Response:
    async with services.store.database.connection() as conn:
        return reply(Page[Alert](data=await services.engine.alerts(conn)))


@router.get("/clock", operation_id="getClock", response_model=ClockOut)
async def get_clock(services: TheServices, _: Staff) -> Response:
    async with services.store.database.connection() as conn:
        return reply(ClockOut(now=(await installation.status(conn)).now))


@router.get("/processes", operation_id="listProcesses", response_model=Page[RunningProcess])
async def list_processes(services: TheServices, _: Staff) -> Response:
    async with services.store.database.connection() as conn:
        return reply(Page[RunningProcess](data=await leases.list_processes(conn)))


@router.get("/rail-holds", operation_id="listRailHolds", response_model=Page[RailHoldOut])
async def list_rail_holds(services: TheServices, _: Staff) -> Response:
    async with services.store.database.connection() as conn:
        holds = await rail_holds.in_force(conn)
    return reply(Page(data=list(map(RailHoldOut.model_validate, holds))))


@router.post("/rail-holds", operation_id="holdRails", response_model=Page[RailHoldOut])
async def hold_rails(services: TheServices, operator: Operator, body: HoldIn) -> Response:
    """Stop releasing payments on a rail, or on all. Those already released go on."""
    async with services.store.database.transaction(operator) as tx:
        await rail_holds.place(tx, body.rails(), body.reason)
    return await list_rail_holds(services, operator)


@router.post("/rail-holds/lift", operation_id="liftRailHolds", response_model=Page[RailHoldOut])
async def lift_rail_holds(
    request: Request, services: TheServices, operator: Operator, body: LiftIn
) -> Response:
    """Lift a rail hold, and list those that remain. A rail resumes when its last one is lifted."""
    async with services.store.database.transaction(operator) as tx:
        holds = await rail_holds.lock(tx, body.rails())
        lifted = holds_to_lift(holds, operator, body.id)
        await rail_holds.lift(tx, lifted, left=[] if body.id else set(holds) - set(lifted))
        await jobs.hurry(tx, services.engine.provider_jobs())
    named = (f'{hold.rail}, held by {hold.placed_by} for "{hold.reason}"' for hold in lifted)
    add_to_audit_log(request, lifted="; ".join(named))
    return await list_rail_holds(services, operator)
