"""The job that funds credits from users' core accounts, and credits debits to them.

    review the instruction, and commit its next transfer -> ask the core -> commit the outcome

An instruction is a batch, or a payment that is in none. The database asks for a review whenever one
of its payments comes due or changes. The review compares what the payments need with what has
moved, and takes one step to close the gap, until there is none.

Nothing leaves unfunded. A credit is marked as funded only while posted transfers cover it, its
claim waits for that mark, and the database removes the mark when the credit is changed or stopped.
Money goes back only for what has no mark.

Nothing moves twice. An instruction has one pending transfer at most, which is asked for again under
its key until the core answers. After a restore, the guard writes in what the core has before any
review is made.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

import structlog
import trio

from actors.commands.locks import change_unlocked
from actors.commands.methods import core_accounts
from actors.pipeline.processor import Dependencies
from actors.processors.core.connection import CoreConnection
from actors.processors.core.ledger import FundingLedger
from actors.rules.sending import core_steps
from actors.rules.timing import dating
from actors.runtime.restore_clearance import RestoreClearance
from gateway.core.contract import Decline
from gateway.errors import OutcomeUnknown
from gateway.money import dollars
from storage.errors import Unavailable
from storage.model.operator.core import CorePosition, CoreStep, CoreTransfer, Instruction
from storage.model.payments import Direction, Payment
from storage.postgres.database import Connection, Transaction
from storage.tables.core import core_transfers
from storage.tables.installation import installation
from storage.tables.installation.jobs import Job
from storage.tables.installation.restore_holds import Evidence
from storage.tables.operations import breaks
from storage.tables.operations.breaks import Break, BreakKind
from storage.tables.payments import batches
from storage.tables.rails import rail_holds
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail
from timers.timetable import Timetable

log = structlog.get_logger()

NAME = "core_funding"
_EVERY = timedelta(seconds=1)
_AFTER_FAILURE = timedelta(minutes=5)
_AFTER_CONTENTION = timedelta(seconds=10)
_WHILE_LOCKED_SECONDS = (0, 0.02, 0.05, 0.1, 0.2, 0.3)  # a claim has its locks only for a moment
_PAGE = 200
_CALLS_AT_ONCE = 8
_CONNECTIONS = 2  # of those that claims use too
_STEPS_IN_A_TURN = 8
_IDLE_SECONDS = 30


class _Overtaken(Exception):
    """Payments changed while they were being marked as funded, so their review starts again."""


class FundingJob:
    """Reviews each instruction that is due, and makes the transfers that it needs."""

    def __init__(
        self,
        deps: Dependencies,
        core: CoreConnection,
        ledger: FundingLedger,
        clearance: RestoreClearance,
    ) -> None:
        self._deps = deps
        self._core = core
        self._ledger = ledger
        self._clearance = clearance
        self._connections = trio.CapacityLimiter(_CONNECTIONS)

    async def run_once(self, _job: Job) -> datetime:
        deps = self._deps
        async with deps.database.connection() as conn:
            due = await core_transfers.due(conn, deps.clock.now(), _PAGE)
            if not due or not await self._may_move_money(conn):
                return deps.clock.now() + _EVERY

        async def work() -> None:
            while due:
                await self._take_a_turn(due.pop(0))

        async with trio.open_nursery() as nursery:
            for _ in range(min(_CALLS_AT_ONCE, len(due))):
                nursery.start_soon(work)
        return deps.clock.now()

    async def next_at(self) -> datetime | None:
        """Return when the next review is due, unless something is keeping the job from it."""
        async with self._deps.database.connection() as conn:
            at = await core_transfers.next_review_at(conn)
            if at is None or self._deps.clearance.failing_on or await _is_held(conn):
                return None
        return at

    async def _take_a_turn(self, instruction: Instruction) -> None:
        """Take an instruction's next few steps. One that fails is put off, and stops no other."""
        try:
            for _ in range(_STEPS_IN_A_TURN):
                if not await self._take_a_step(instruction):
                    return
        except _Overtaken:
            return
        except Unavailable as error:
            log.warning("a review was cut short", instruction=str(instruction.id), cause=str(error))
            await self._put_off(instruction, _AFTER_CONTENTION)
        except OutcomeUnknown as error:
            log.warning(
                "the core has not answered", instruction=str(instruction.id), cause=str(error)
            )
            await self._put_off(instruction, _AFTER_FAILURE)
        except Exception as error:
            log.exception("an instruction could not be reviewed", instruction=str(instruction.id))
            await self._put_off(instruction, _AFTER_FAILURE, error)

    async def _take_a_step(self, instruction: Instruction) -> bool:
        """Make or finish the instruction's next transfer, and return False if it needs none."""
        async with self._locked(instruction) as tx:
            if not await self._may_move_money(tx):
                return False
            await core_transfers.take_reviews(tx, instruction)
            if (planned := await self._review(tx, instruction)) is None:
                return False
            await core_transfers.add_review(tx, instruction, tx.now)  # in case this process dies
        (transfer, is_wanted), client = planned, self._core.client
        request = self._ledger.request_of(transfer)
        record = await self._core.call(
            partial(client.transfer, request) if is_wanted else partial(client.void, request.key)
        )
        if not record.answers(request):
            await self._clearance.place_hold(Evidence.USED_KEY)
        async with self._locked(instruction) as tx:
            finished = await self._ledger.finish(tx, transfer, record)
            if finished is None or finished.step is not CoreStep.FUND or not finished.reason:
                return True
            if await self._tell_of_decline(tx, finished):
                return True
        # A credit that could not be told would have its funding asked for again at once.
        await self._put_off(instruction, _AFTER_CONTENTION)
        return False

    async def _review(
        self, tx: Transaction, instruction: Instruction
    ) -> tuple[CoreTransfer, bool] | None:
        """Let go what is funded. Return the transfer to ask for, and whether it is still wanted."""
        earlier = await core_transfers.of_instructions(tx, [instruction])
        positions = await _positions(tx, instruction)
        if pending := next((each for each in earlier if each.state == "pending"), None):
            wanted = {position.core_account_id for position in positions if position.wanted_cents}
            return pending, pending.step is not CoreStep.FUND or pending.core_account_id in wanted
        if instruction.is_batch and await _is_lost(tx, instruction, positions):
            return None
        positions = [await _with_wants_funded(tx, instruction, each) for each in positions]
        await self._wake(tx, instruction)
        for position in positions:
            if planned := core_steps.next_step(position, tx.now):
                step, cents = planned
                begin = partial(self._ledger.begin, tx, instruction, earlier, position, step)
                if not (
                    doubtful := core_steps.declined_cents(step, position.core_account_id, earlier)
                ):
                    return await begin(cents), True
                await self._ledger.leave_to_an_operator(tx, await begin(min(cents, doubtful)))
                await core_transfers.add_review(tx, instruction, tx.now)
                return None
        times = [at for each in positions if (at := core_steps.funding_due_at(each, tx.now))]
        if times or await core_transfers.is_waiting(tx, instruction):  # as a frozen user's may be
            again_at = min(times, default=tx.now + core_steps.FUNDING_TRIED_EVERY)
            await core_transfers.add_review(tx, instruction, again_at)
        return None

    async def _wake(self, tx: Transaction, instruction: Instruction) -> None:
        timetable = (await self._deps.reference_cache.of(tx)).timetable
        waiting = partial(core_transfers.to_wake, tx, instruction)
        if not await _change_all(
            tx, timetable, waiting, partial(dating.in_line, timetable=timetable)
        ):
            await core_transfers.add_review(tx, instruction, tx.now + _EVERY)

    async def _tell_of_decline(self, tx: Transaction, declined: CoreTransfer) -> bool:
        """Make the credits of that date wait together. Return False if any stayed locked."""
        whose = (declined.instruction, declined.core_account_id)
        await core_transfers.lapse_beside_wanted(tx, *whose)
        timetable = (await self._deps.reference_cache.of(tx)).timetable
        change = partial(
            core_steps.after_decline,
            timetable=timetable,
            is_short=declined.reason == Decline.INSUFFICIENT_FUNDS,
        )
        return await _change_all(tx, timetable, partial(core_transfers.wanted, tx, *whose), change)

    async def _put_off(
        self, instruction: Instruction, delay: timedelta, error: Exception | None = None
    ) -> None:
        async with self._locked(instruction) as tx:
            if error is None and await _is_held(tx):  # it is taken up as soon as that is lifted
                return
            await core_transfers.take_reviews(tx, instruction)
            await core_transfers.add_review(tx, instruction, tx.now + delay)
            if error:
                detail = (
                    f"The core's transfers for {instruction.id} could not be worked out: "
                    f"{type(error).__name__}. Duly keeps trying, and the log has the cause."
                )
                await breaks.add_breaks(
                    tx, [_break(BreakKind.UNAPPLIED, instruction, detail, 0, tx.now)]
                )

    async def _may_move_money(self, conn: Connection) -> bool:
        """Every provider must have been compared, since any of them may have a payment to adopt."""
        has_cleared = self._clearance.has_cleared() and self._deps.clearance.has_cleared()
        if not has_cleared:
            self._deps.clearance.ask_to_clear()
        return has_cleared and not await _is_held(conn)

    @asynccontextmanager
    async def _locked(self, instruction: Instruction) -> AsyncIterator[Transaction]:
        async with (
            self._connections,
            self._deps.database.transaction(NAME, long=instruction.is_batch) as tx,
        ):
            if instruction.is_batch:
                await tx.end_if_idle(_IDLE_SECONDS)
            await core_transfers.lock(tx, instruction)
            yield tx


async def _change_all(
    tx: Transaction,
    timetable: Timetable,
    pages: Callable[[], AsyncIterator[list[Payment]]],
    change: Callable[[Payment], Payment],
) -> bool:
    """Change the payments, going back for any that was locked. Return False if one still is."""
    for pause in _WHILE_LOCKED_SECONDS:
        await trio.sleep(pause)
        if all([await change_unlocked(tx, timetable, page, change) async for page in pages()]):
            return True
    return False


async def _is_held(conn: Connection) -> bool:
    """Whether there is a restore hold, or a hold on the book rail, which stops all in the core."""
    holds = await rail_holds.in_force(conn)
    return any(hold.rail is Rail.BOOK for hold in holds) or (await installation.status(conn)).held


async def _positions(tx: Transaction, instruction: Instruction) -> list[CorePosition]:
    """Read the positions, once any money that seems spare has been set against adopted payments."""
    positions, linked = await core_transfers.positions(tx, instruction, tx.now), []
    for each in positions:
        spare = {
            Direction.CREDIT: each.free_cents,
            Direction.DEBIT: each.credited_cents - each.collected_cents,
        }
        for direction in (direction for direction, cents in spare.items() if cents > 0):
            linked += await core_transfers.link_adopted(
                tx, instruction, each.core_account_id, direction
            )
    await core_accounts.mark_as_known(tx, linked)
    return await core_transfers.positions(tx, instruction, tx.now) if linked else positions


async def _with_wants_funded(
    tx: Transaction, instruction: Instruction, position: CorePosition
) -> CorePosition:
    """Mark the credits that are due as funded, if suspense has enough for all of them."""
    if not core_steps.is_funded(position):
        return position
    cents = await core_transfers.mark_funded(tx, instruction, position.core_account_id)
    if cents != position.wanted_cents:
        raise _Overtaken
    return replace(position, wanted_cents=0, held_cents=position.held_cents + cents)


async def _is_lost(tx: Transaction, batch: Instruction, positions: Sequence[CorePosition]) -> bool:
    """Whether a restore has lost the batch. Its money then stays, as its entries may have gone."""
    is_lost, current = await batches.get(tx, batch.user_id, batch.id) is None, []
    drawn, credited = (
        sum(getattr(p, name) for p in positions) for name in ("drawn_cents", "credited_cents")
    )
    if is_lost and (drawn or credited):
        detail = (
            f"The core has drawn {dollars(drawn)} and credited {dollars(credited)} for batch "
            f"{batch.id}, which a restore has lost. Import the same file again, and Duly finishes "
            "it. Otherwise compare those sums with what was paid, and put them right in the core."
        )
        current.append(_break(BreakKind.LOST_BATCH, batch, detail, drawn + credited, tx.now))
    await breaks.keep_only(tx, [BreakKind.LOST_BATCH], [str(batch.id)], current)
    return is_lost


def _break(
    kind: BreakKind, instruction: Instruction, detail: str, cents: int, now: datetime
) -> Break:
    day = local_date(now, RAIL_ZONE)
    return Break(kind, Rail.BOOK, day, str(instruction.id), detail, cents, instruction.user_id)
