"""Step 3 of a payment: is it still due, may it go, and is this process the one to say so?

The answer is one commit, called the claim. It checks the shard's lease, locks the rows, decides on
each payment by what it finds there, stores the attempt of each that may go, and plans every
schedule's next payment. Only then does the payment's processor hear of it. One claim serves many
users' payments. The decision itself is pure, and is in `rules/release.py`.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from uuid import UUID

from actors.commands.conditions import legs
from actors.commands.conditions.funds import LockedFunds
from actors.commands.originators.limit_sums import LimitSums, LimitSumsReader
from actors.commands.reference_data import ReferenceData
from actors.pipeline.processor import Claim, Dependencies, Processor
from actors.rules.notices import notices_for
from actors.rules.release import ReleaseContext, decide_release
from actors.rules.schedules.plan import SchedulePlan, put
from actors.rules.timing.open_windows import WindowStates
from actors.runtime.group_commit import GroupCommit, PendingCommit
from actors.runtime.leaseholder import Leaseholder
from actors.runtime.pacing import Pacer
from storage.model import identity
from storage.model.methods import PaymentMethod
from storage.model.payments import Attempt, Direction, Original, Payment, State, UserStanding
from storage.model.reasons import Reason
from storage.model.schedules import Schedule
from storage.model.writes import Writes
from storage.postgres.database import Transaction
from storage.tables.payments import originals, payments, warehouse
from storage.tables.payments import schedules as stored_schedules
from storage.tables.payments.warehouse import DuePayment
from storage.tables.payments.writes import flush
from storage.tables.rails import rail_days, rail_holds, short_balances
from storage.tables.users import methods, sanctions
from storage.tables.users.sanctions import Match
from timers.rails import Rail
from timers.timetable import Timetable

PendingClaim = PendingCommit[DuePayment, Claim | None]


class Releaser:
    """Claims due payments, in commits that they share."""

    def __init__(self, deps: Dependencies, leaseholder: Leaseholder, pacer: Pacer) -> None:
        self._deps = deps
        self._leaseholder = leaseholder
        self._pacer = pacer
        self._limit_sums = LimitSumsReader({})
        self._group_commit = GroupCommit(self._commit, pace=self._pace)

    async def run(self) -> None:
        await self._group_commit.run()

    def claim(self, due: DuePayment) -> PendingClaim:
        """Ask for a payment's release. The result is None unless there is an attempt to make."""
        return self._group_commit.submit(due)

    async def _pace(self, group: list[DuePayment]) -> int:
        """A payment that has a cutoff to meet never waits for the API's requests."""
        if any(due.rail.has_windows for due in group):
            return len(group)
        return await self._pacer.next_group_size(len(group))

    async def _commit(self, group: list[DuePayment]) -> list[Claim | None]:
        deps, claims = self._deps, []
        if self._leaseholder.epochs:
            async with deps.database.transaction(deps.actor) as tx:
                # Asked only with a connection in hand: a new one may lead to a restored database.
                reference_data = deps.reference_cache.loaded
                if deps.clearance.has_cleared() and reference_data.stamp == tx.reference_stamp:
                    claims = await self._release(tx, reference_data, group)
        by_id = {claim.payment.id: claim for claim in claims}
        return [by_id.get(due.id) for due in group]

    async def _release(
        self, tx: Transaction, reference_data: ReferenceData, group: list[DuePayment]
    ) -> list[Claim]:
        deps, epochs = self._deps, self._leaseholder.epochs
        shards = await warehouse.lock_leases(tx, deps.actor, epochs)
        held = {hold.rail for hold in await rail_holds.in_force(tx)}
        group = [due for due in group if due.shard in shards and due.rail not in held]
        if self._limit_sums.epochs != epochs:
            self._limit_sums = LimitSumsReader(epochs)
        locked = await _LockedGroup.lock(tx, reference_data, deps, self._limit_sums, group)
        claims = []
        for due in group:
            payment = locked.decide(due.id)
            if payment and payment.state is State.RELEASED:
                claim = locked.claim(
                    payment, deps.processors.by_rail[payment.rail], epochs[due.shard]
                )
                claims.append(claim)
                tx.after_commit.append(partial(deps.metrics.released, payment, claim.lateness))
            elif payment and payment.state is State.PARKED:
                tx.after_commit.append(partial(deps.metrics.finished, payment))
        await locked.write(tx)
        await self._mark_submitted(tx, claims)
        return claims

    async def _mark_submitted(self, tx: Transaction, claims: list[Claim]) -> None:
        """Where no later commit comes before the sending, this one must say `submitted`."""
        writes = Writes()
        for processor in self._deps.processors:
            if its_claims := [c for c in claims if c.attempt.provider == processor.name]:
                for claim in await processor.on_claim(tx, its_claims):
                    writes.payments[claim.payment.id] = replace(
                        claim.payment, state=State.SUBMITTED
                    )
        await flush(tx, writes)


@dataclass(slots=True)
class _LockedGroup:
    """The payments of one claim that are still due, locked, with all that decides their release."""

    now: datetime
    timetable: Timetable
    writes: Writes
    due: dict[UUID, Payment]
    plans: dict[UUID | None, SchedulePlan]
    standings: dict[UUID, UserStanding]
    methods: dict[UUID | None, PaymentMethod]
    limit_sums: dict[str, LimitSums]
    window_states: WindowStates
    funds: LockedFunds
    first_legs: dict[UUID, Payment]
    originals: dict[UUID | None, Original]
    available_cents: dict[Rail, int]
    matches: list[Match]
    beyond_total: set[UUID]
    under_review: set[UUID] = field(default_factory=set)

    @classmethod
    async def lock(
        cls,
        tx: Transaction,
        reference_data: ReferenceData,
        deps: Dependencies,
        limit_sums: LimitSumsReader,
        group: list[DuePayment],
    ) -> "_LockedGroup":
        due, schedules = await warehouse.lock_due(tx, group, tx.now)
        standings = await warehouse.standings(tx, due.values())
        saved = await methods.several(tx, {(p.user_id, p.payment_method_id) for p in due.values()})
        matches = []
        for payment in due.values():
            method, profile = (
                saved.get(payment.payment_method_id),
                standings[payment.id].sealed_profile,
            )
            matches += reference_data.matches(deps.vault, payment, method, profile)
        timetable, writes = reference_data.timetable, Writes()
        heads = await _heads_behind_pauses(tx, due, schedules)
        orders = {each.id: each.capture_order for each in group}
        return cls(
            now=tx.now,
            timetable=timetable,
            writes=writes,
            due=due,
            plans={
                s.id: SchedulePlan(s, timetable, writes, heads.get(s.id, ()), now=tx.now)
                for s in schedules.values()
            },
            standings=standings,
            methods=saved,
            limit_sums=await limit_sums.read(tx, timetable, due.values(), standings, orders),
            window_states=await _lock_windows(tx, due.values()),
            funds=await LockedFunds.lock(tx, due.values()),
            first_legs=await legs.lock_first_legs(tx, due.values()),
            originals=await originals.behind(tx, due.values()),
            available_cents=await _short_balances(tx, deps, due.values()),
            matches=await sanctions.uncleared(tx, matches),
            beyond_total=await _beyond_total(tx, due.values(), schedules),
        )

    def decide(self, payment_id: UUID) -> Payment | None:
        """Return the payment as it is to become, or None if it is to stay as it is."""
        if (was := self.due.get(payment_id)) is None:
            return None
        if plan := self.plans.get(was.schedule_id):
            plan.taken.update(self.standings[was.id].later_dates)
        sums = self.limit_sums[was.user_id]
        context = ReleaseContext(
            now=self.now,
            timetable=self.timetable,
            schedule=plan.schedule if plan else None,
            standing=self.standings[was.id],
            method=self.methods.get(was.payment_method_id),
            spending=sums.spending,
            sanctioned=any(match.payment_id == was.id for match in self.matches),
            window_states=self.window_states,
            funds=self.funds.funds,
            first_leg=self.first_legs.get(was.first_leg_id) if was.first_leg_id else None,
            original=self.originals.get(was.original_payment_id),
            available_cents=self.available_cents.get(was.rail),
            exposure=sums.exposure,
            is_beyond_total=was.id in self.beyond_total,
        )
        if (payment := decide_release(was, context)) is None:
            return None
        put(self.writes, plan, payment)
        self.writes.notices += notices_for(payment, was)
        if payment.state is State.RELEASED:
            sums.spending.spend(was)
            sums.exposure.take(was)
            self.funds.funds.spend(payment)
        elif payment.reason is Reason.OVER_EXPOSURE_LIMIT:
            sums.exposure.hold(was)
        elif payment.reason is Reason.REVIEW:
            self.under_review.add(payment.id)
        return payment

    def claim(self, payment: Payment, processor: Processor, epoch: int) -> Claim:
        """Make a released payment's attempt, with the request that its processor builds."""
        method = self.methods.get(payment.payment_method_id)
        session = self.window_states.session_of(payment)
        attempt = Attempt.latest_of(payment, method, processor.name, None, self.now, epoch)
        if session:  # the database refuses this commit once the cutoff has passed
            attempt = replace(attempt, hard_cutoff=session.hard_cutoff)
        claim = processor.prepare(
            Claim(
                payment,
                attempt,
                method,
                self.standings[payment.id],
                lateness=self.now - self.window_states.could_go_at(payment),
                original=self.originals.get(payment.original_payment_id),
                payer_is_present=self.due[payment.id].reason is Reason.AUTHENTICATING,
            )
        )
        self.writes.payments[payment.id] = claim.payment
        self.writes.attempts.append(claim.attempt)
        return claim

    async def write(self, tx: Transaction) -> None:
        await flush(tx, self.writes)
        await self.funds.save(tx)
        await sanctions.add_matches(
            tx, [m for m in self.matches if m.payment_id in self.under_review]
        )


async def _lock_windows(tx: Transaction, due: Collection[Payment]) -> WindowStates:
    """Lock the sessions that these payments are for, and those after them."""
    days = {(payment.rail, payment.window_date) for payment in due if payment.window_date}
    rails, first = {rail for rail, _ in days}, min((day for _, day in days), default=None)
    return WindowStates(await rail_days.lock_sessions(tx, rails, first) if first else [], tx.now)


async def _heads_behind_pauses(
    tx: Transaction, due: Mapping[UUID, Payment], schedules: Mapping[UUID, Schedule]
) -> dict[UUID, list[Payment]]:
    """Return, by schedule, the next payments that get more of a total if a pause skips one."""
    heads = {}
    for schedule_id in {p.schedule_id for p in due.values() if p.reason is Reason.PAUSED}:
        if schedule_id and (schedule := schedules.get(schedule_id)) and schedule.total_cents:
            head_id = identity.scheduled_payment(schedule.id, schedule.next_due)
            if head_id not in due and (head := await payments.get(tx, schedule.user_id, head_id)):
                heads[schedule_id] = [head]
    return heads


async def _beyond_total(
    tx: Transaction, due: Collection[Payment], schedules: Mapping[UUID, Schedule]
) -> set[UUID]:
    """Return the ids of the retries that their schedules' totals no longer cover."""
    return {
        payment.id
        for payment in due
        if payment.schedule_id
        and (schedule := schedules.get(payment.schedule_id))
        and await stored_schedules.is_beyond_total(tx, schedule, payment)
    }


async def _short_balances(
    tx: Transaction, deps: Dependencies, due: Collection[Payment]
) -> dict[Rail, int]:
    """Return the last known balance behind each rail whose account is short."""
    if all(payment.direction is Direction.DEBIT for payment in due):
        return {}
    short = await short_balances.available_cents(tx)
    return {rail: short[p.name] for rail, p in deps.processors.by_rail.items() if p.name in short}
