"""All the tasks of one daemon: starting them, stopping them, and what the APIs may ask of them."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path

import structlog
import trio

from actors.business_day import originator_job
from actors.business_day.rail_job import RailJob
from actors.business_day.steps import DaySteps
from actors.notifications import reminders
from actors.notifications.channels import Channel
from actors.notifications.delivery import DeliveryWorker
from actors.notifications.feed_writer import FeedWriter
from actors.notifications.reminders import Reminders
from actors.operations import housekeeping
from actors.operations.alert_monitor import Alert, AlertMonitor
from actors.operations.audit import AuditReport, run_audit
from actors.operations.forecast import Capacity
from actors.operations.return_rates import ReturnRate
from actors.pipeline.apis import own_account
from actors.pipeline.banks import update_job
from actors.pipeline.banks.update_job import BankUpdateJob
from actors.pipeline.load import Loader
from actors.pipeline.processor import Dependencies
from actors.pipeline.queue import UserActors
from actors.pipeline.release import Releaser
from actors.recovery.restore_guard import RestoreGuard
from actors.runtime.job_runner import JobRunner, RunJob
from actors.runtime.leaseholder import Leaseholder
from actors.runtime.pacing import Pacer
from gateway.errors import BadSignature
from storage.model.payments import Payment, State
from storage.postgres.database import Connection, Database
from storage.postgres.failures import unstored_bad_rows
from storage.tables.installation.leases import Statistics
from storage.tables.operations.monitoring import AlertTotal
from storage.tables.payments import payments
from timers.rails import Rail

log = structlog.get_logger()

# Under the 30 seconds that Kubernetes and most supervisors allow before SIGKILL.
STOP_SECONDS = 25
_AUTHENTICATION_SECONDS = 10


@dataclass(frozen=True, slots=True)
class EngineOptions:
    """What the engine needs besides the pipeline's dependencies."""

    # Notices, the feed and housekeeping have their own connections, and so hold up no payment.
    background_database: Database
    channels: Mapping[str, Channel]
    reminder_lead: timedelta
    sanctions_folder: Path | None
    capacities: Mapping[Rail, Capacity]
    own_company_id: str | None
    alerts_of_process: Callable[[], list[AlertTotal]]  # what the database cannot know


class Engine:
    """The running pipeline and jobs. The APIs use its methods, and only the sandbox its parts."""

    def __init__(
        self,
        deps: Dependencies,
        leaseholder: Leaseholder,
        options: EngineOptions,
        nursery: trio.Nursery,
    ) -> None:
        self.deps, self.leaseholder, background = deps, leaseholder, options.background_database
        self._background = background
        self.pacer = Pacer()
        self.releaser = Releaser(deps, leaseholder, self.pacer)
        self.users = UserActors(nursery, deps, leaseholder, self.releaser, self.hurry)
        self.loader = Loader(deps, leaseholder, self.users)
        self.guard = RestoreGuard(deps, leaseholder)
        self.feed = FeedWriter(background)
        self.delivery = DeliveryWorker(background, deps.vault, options.channels, deps.metrics)
        self.reminders = Reminders(background, deps.reference_cache, options.reminder_lead)
        self.originators = originator_job.OriginatorJob(background, deps.reference_cache)
        self.alert_monitor = AlertMonitor(
            deps.reference_cache,
            deps.clearance,
            options.capacities,
            options.own_company_id,
            options.alerts_of_process,
        )
        steps = DaySteps(deps, options.sanctions_folder)
        self.rails = {
            rail: RailJob(rail, deps.database, leaseholder.me, deps.reference_cache, steps)
            for rail in Rail
        }
        runners: dict[str, RunJob] = {
            **{rail: job.run_once for rail, job in self.rails.items()},
            **{name: run for each in deps.processors for name, run in each.jobs().items()},
            update_job.NAME: BankUpdateJob(deps).run_once,
            own_account.NAME: own_account.OwnAccountJob(deps).run_once,
            reminders.NAME: self.reminders.run_once,
            originator_job.NAME: self.originators.run_once,
            housekeeping.NAME: housekeeping.Housekeeper(background).run_once,
        }
        self.jobs = JobRunner(deps.database, leaseholder, deps.clock, runners)

    def start(self, nursery: trio.Nursery) -> None:
        deps, self.leaseholder.statistics = self.deps, self.statistics
        for task in (self.loader, self.releaser, deps.settler, self.jobs, self.feed, self.delivery):
            nursery.start_soon(task.run)
        for processor in deps.processors:
            nursery.start_soon(processor.run)
        nursery.start_soon(housekeeping.keep_monitoring_current, self._background)
        nursery.start_soon(self.guard.run, self.hurry)
        nursery.start_soon(self.leaseholder.run, self.users.is_busy, self.hurry)

    def stop_taking_work(self) -> None:
        """Start no more payments or jobs. Those that have begun go on."""
        self.leaseholder.start_leaving()

    def hurry(self) -> None:
        """Look for due payments now, without waiting for the next poll."""
        self.loader.hurry()

    def hurry_deliveries(self) -> None:
        """Look for notices to deliver now, without waiting for the next poll."""
        self.delivery.hurry()

    async def catch_up_feed(self) -> None:
        await self.feed.catch_up()

    def channels(self) -> Mapping[str, Channel]:
        return self.delivery.channels

    def statistics(self) -> Statistics:
        return replace(self.users.statistics(), timers=self.loader.timers)

    def provider_jobs(self) -> list[str]:
        return [name for processor in self.deps.processors for name in processor.jobs()]

    def shards(self) -> list[int]:
        return list(self.leaseholder.epochs)

    def has_cleared(self) -> bool:
        """Whether the restore guard's comparison is current, so that this process may send."""
        return self.deps.clearance.has_cleared()

    async def alerts(self, conn: Connection) -> list[Alert]:
        return await self.alert_monitor.alerts(conn)

    async def return_rates(self, conn: Connection) -> list[ReturnRate]:
        return await self.alert_monitor.return_rates(conn)

    async def audit(self, since: date = date.min) -> AuditReport:
        return await run_audit(self.deps.database, self.deps.processors, since)

    async def lift_restore_hold(self, operator: str, because: str) -> None:
        await self.guard.lift_hold(operator, because)

    async def give_up(self, operator: str, payment: Payment) -> None:
        """Fail a payment whose outcome is unknown, on an operator's word that it never arrived."""
        async with self.deps.database.connection() as conn:
            attempts = await payments.attempts(conn, payment.user_id, [payment.id])
        await self.deps.processors.of(attempts[-1]).give_up(operator, attempts[-1])

    async def await_authentication(self, database: Database, payment: Payment) -> str | None:
        """Wait a few seconds for a card payment to need its payer, and return its client secret.

        There is none if the payment has finished, or has not yet been released.
        """
        with trio.move_on_after(_AUTHENTICATION_SECONDS):
            while True:
                async with database.snapshot() as tx:
                    payment = await payments.get(tx, payment.user_id, payment.id) or payment
                    attempt = (await payments.attempts(tx, payment.user_id, [payment.id]))[-1]
                if payment.state not in (State.WAREHOUSED, State.RELEASED, State.SUBMITTED):
                    break
                # Its processor first postpones it once the provider has answered the confirm.
                if attempt.outcome is None and attempt.checks:
                    return await self.deps.processors.of(attempt).client_secret(attempt)
                await trio.sleep(0.1)
        return None

    async def take_webhook(self, provider: str, body: bytes, headers: Mapping[str, str]) -> None:
        """Apply what a provider's webhook says has changed, or raise `BadSignature`."""
        if (processor := self.deps.processors.by_name.get(provider)) is None:
            raise BadSignature
        await processor.take_webhook(body, headers)


@asynccontextmanager
async def run_engine(
    deps: Dependencies, leaseholder: Leaseholder, options: EngineOptions
) -> AsyncIterator[Engine]:
    """Run an engine. On a clean exit, calls in flight are finished and the leases handed over."""
    unstored_bad_rows.set(set())
    async with trio.open_nursery() as nursery:
        engine = Engine(deps, leaseholder, options, nursery)
        # A site that has never had a core keeps no business days for book payments.
        await engine.jobs.register(but=() if Rail.BOOK in deps.processors.by_rail else [Rail.BOOK])
        await engine.delivery.register()
        await leaseholder.join()
        engine.start(nursery)
        yield engine
        engine.stop_taking_work()
        with trio.move_on_after(STOP_SECONDS) as waiting:
            await engine.users.until_idle()
        if waiting.cancelled_caught:
            log.warning("calls are left to the next owner", calls=engine.statistics().in_flight)
        nursery.cancel_scope.cancel()
    await leaseholder.leave()
