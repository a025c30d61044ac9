"""Book payments, between two accounts in the operator's core.

    commit `submitted` with the claim -> ask for the transfer -> settle what the core says

The core keeps one record for each key, for good, so a request can be sent any number of times. An
attempt that may no longer be sent is voided instead. Either call is answered with the key's one
record, so no outcome stays unknown once the core answers, and no late request can change it.

A record with other terms comes from a copy of this database, and places the restore hold.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from dataclasses import replace
from datetime import datetime
from functools import partial
from uuid import UUID

import structlog

from actors.commands.methods import core_accounts
from actors.commands.methods.providers import OwnAccounts
from actors.pipeline import adoption, results
from actors.pipeline.adoption import SentPayment
from actors.pipeline.listing import (
    ProviderPage,
    ProviderPayment,
    ProviderStatus,
    ScannedList,
    amount_breaks,
)
from actors.pipeline.processor import Check, Claim, Dependencies, Processor
from actors.pipeline.results import Result
from actors.pipeline.revalidation import UnfinishedAttempt
from actors.processors.core import funding, keys
from actors.processors.core.connection import CoreConnection
from actors.processors.core.keys import TransferContext
from actors.processors.core.ledger import FundingLedger
from actors.rules.refusals import Conflict
from actors.runtime.job_runner import RunJob
from gateway.bank import Origin
from gateway.core.client import Core
from gateway.core.contract import CoreRecord, CoreRequest, Decline, TransferStatus
from gateway.errors import OutcomeUnknown
from storage.model.operator.core import CoreStep
from storage.model.payments import Attempt, Direction, Payment
from storage.model.reasons import BankReason, Reason
from storage.tables.installation.restore_holds import Evidence, StrayOutcome
from storage.tables.operations.audit import Finding
from storage.tables.operations.breaks import add_breaks
from storage.tables.payments import in_flight, payments
from storage.tables.users import methods
from timers.rails import Rail

log = structlog.get_logger()
_REASONS = {
    Decline.INSUFFICIENT_FUNDS: BankReason.INSUFFICIENT_FUNDS,
    Decline.UNKNOWN_ACCOUNT: BankReason.NO_ACCOUNT,
    Decline.ACCOUNT_CLOSED: BankReason.ACCOUNT_CLOSED,
    Decline.ACCOUNT_FROZEN: BankReason.ACCOUNT_FROZEN,
    Decline.NOT_ALLOWED: BankReason.NOT_A_TRANSACTION_ACCOUNT,
}


class CoreProcessor(Processor):
    """Makes each book payment as one transfer, and runs the job that funds other payments."""

    name = Core.name
    rails = (Rail.BOOK,)
    lists_whole_account = False
    core: CoreConnection

    def __init__(
        self,
        deps: Dependencies,
        max_in_flight: int,
        client: Core,
        installation: UUID,
        own: OwnAccounts,
    ) -> None:
        super().__init__(deps, max_in_flight)
        self.clearance = deps.clearance.apart()
        self.core = CoreConnection(self, client, installation, own)
        self._ledger = FundingLedger(deps, self.core)
        self._funding = funding.FundingJob(deps, self.core, self._ledger, self.clearance)

    def prepare(self, claim: Claim) -> Claim:
        payment, attempt = claim.payment, claim.attempt
        assert payment.core_account_id
        context = TransferContext(
            user_id=payment.user_id,
            instruction_id=payment.id,
            number=attempt.number,
            step=CoreStep.PAY,
            core_account_id=payment.core_account_id,
            payment_method_id=payment.payment_method_id,
            direction=payment.direction,
            schedule_id=payment.schedule_id,
            due_date=payment.due_date,
            merchant=payment.merchant,
            reference=payment.reference,
        )
        return replace(
            claim, attempt=replace(attempt, request=context, submitted_at=attempt.claimed_at)
        )

    async def submit(self, claim: Claim) -> None:
        await self._finish(claim.payment, claim.attempt, None)

    async def recover(self, unfinished: UnfinishedAttempt) -> None:
        payment, attempt = unfinished.payment, unfinished.attempt
        await self._finish(
            payment, attempt, unfinished.blocking_reason, is_held=unfinished.hold.held
        )

    async def check_account(self) -> None:
        await self.core.check()

    async def list_since(
        self, rail: Rail, since: datetime, before: datetime | None = None
    ) -> AsyncGenerator[ProviderPage, None]:
        async with aclosing(self.core.records_since(since)) as pages:
            async for page in pages:
                yield self._as_page(
                    [r for r in page if not before or r.created_at < before], page[0]
                )

    async def look_up(self, attempt: Attempt) -> ProviderPayment | None:
        record = await self.core.call(partial(self.core.client.find, self._key_of(attempt)))
        if record is None:
            return None
        listed = self._as_page([record], record).payments
        terms = (attempt.direction, attempt.amount_cents, ProviderStatus.FAILED)
        return listed[0] if listed else ProviderPayment(record.key, Rail.BOOK, None, *terms)

    def scanned_lists(self) -> list[ScannedList]:
        return [ScannedList(Rail.BOOK, Rail.BOOK, self._pages_for_the_guard)]

    async def adopt(self, stray: ProviderPayment) -> StrayOutcome:
        record: CoreRecord = stray.original
        context = keys.context_of(self.core.installation, record)
        assert context
        assert context.payment_method_id
        async with self.deps.database.transaction(adoption.ACTOR) as tx:
            user_tx = await self.deps.lock_user(tx, context.user_id)
            day = user_tx.timetable.business_date(Rail.BOOK, record.created_at)
            sent = SentPayment(
                provider=self.name,
                ref=record.key,
                payment_id=context.instruction_id,
                attempt=context.number,
                moves_money=stray.moves_money,
                schedule_id=context.schedule_id,
                rail=Rail.BOOK,
                direction=stray.direction,
                token=core_accounts.token_of(context.payment_method_id),
                amount_cents=stray.amount_cents,
                merchant=context.merchant or "",
                reference=context.reference,
                due_date=context.due_date or day,
                value_date=day,
                business_date=day,
                request=context,
                core_account_id=context.core_account_id,
            )
            outcome, attempt = await adoption.adopt(user_tx, sent)
            if attempt:
                await self.deps.settler.settle(tx, [self._result_of(attempt, record, None)])
        return outcome

    async def audit_own_record(self, since: datetime, before: datetime) -> list[Finding]:
        return await self._ledger.audit(since, before)

    def jobs(self) -> Mapping[str, RunJob]:
        return {funding.NAME: self._funding.run_once}

    async def next_job_at(self) -> datetime | None:
        return await self._funding.next_at()

    def checks(self) -> list[Check]:
        return [("Core", self._check_own_accounts)]

    async def _finish(
        self,
        payment: Payment,
        attempt: Attempt,
        stopped_by: Reason | None,
        *,
        is_held: bool = False,
    ) -> None:
        """Send the attempt or, if it is stopped, void it. Under a restore hold, only look."""
        client, key = self.core.client, self._key_of(attempt)
        request = await self._request_for(payment, attempt)
        call: Callable[[], Awaitable[CoreRecord | None]] = partial(client.void, key)
        if is_held:
            call = partial(client.find, key)
        elif request and not stopped_by:
            call = partial(client.transfer, request)
        try:
            # An id that was recorded before the guard had looked could hide strays that are older.
            await self.clearance.until_cleared()
            record = await self.core.call(call)
        except OutcomeUnknown as error:
            log.warning("no answer yet", cause=str(error))
            record = None
        if record is None:
            await self.deps.settler.postpone(attempt, self.deps.clock.now())
            return
        if request and not record.answers(request):
            await self.clearance.place_hold(Evidence.USED_KEY)
        await self._settle(replace(attempt, provider_ref=key), record, stopped_by)

    async def _settle(
        self, attempt: Attempt, record: CoreRecord, stopped_by: Reason | None
    ) -> None:
        result = self._result_of(attempt, record, stopped_by)
        async with self.deps.database.transaction(self.deps.actor) as tx:
            if result.is_decline_or_return:  # whose retry locks the user first
                await self.deps.lock_user(tx, attempt.user_id)
            await in_flight.save_send_details(tx, [attempt])
            for listed in self._as_page([record], record).payments:
                await add_breaks(tx, amount_breaks(listed, attempt) if listed.moves_money else [])
            await self.deps.settler.settle(tx, [result])

    def _result_of(self, attempt: Attempt, record: CoreRecord, stopped_by: Reason | None) -> Result:
        if record.status is TransferStatus.VOID:
            return results.failed(attempt, stopped_by or Reason.NEVER_SENT)
        if record.reason:
            return results.declined(attempt, _REASONS[record.reason])
        # A sandbox's clock may be far ahead of a real core's.
        day = self.deps.reference_cache.loaded.timetable.business_date(Rail.BOOK, record.created_at)
        return results.settled(attempt, max(day, attempt.business_date))

    async def _request_for(self, payment: Payment, attempt: Attempt) -> CoreRequest | None:
        """Return the attempt's request, or None if either account's number is no longer kept."""
        context = keys.as_context(attempt.request)
        ids = [context.payment_method_id, context.core_account_id]
        async with self.deps.database.connection() as conn:
            saved = await methods.several(conn, [(attempt.user_id, id) for id in ids])
        own, other = (core_accounts.number_of(self.deps.vault, saved.get(id)) for id in ids)
        if not (own and other):
            return None
        sides = (own, other) if attempt.direction is Direction.DEBIT else (other, own)
        words = (
            payment.merchant,
            payment.reference,
            payments.open_remittance(self.deps.vault, payment),
        )
        description = " ".join(filter(None, words))
        return keys.request_for(
            self.core.installation, context, sides, attempt.amount_cents, description
        )

    def _key_of(self, attempt: Attempt) -> str:
        """An adopted attempt may have another number than the one in its key."""
        own = keys.key_of(self.core.installation, attempt.payment_id, attempt.number, CoreStep.PAY)
        return attempt.provider_ref or own

    def _as_page(self, records: list[CoreRecord], newest: CoreRecord) -> ProviderPage:
        """Return the book payments among these records."""
        listed = []
        for record in records:
            context = keys.context_of(self.core.installation, record)
            if context and context.direction and record.amount_cents:
                whose = (context.user_id, context.instruction_id, context.number)
                origin = Origin(*whose, scheduled=context.schedule_id is not None)
                status = ProviderStatus.FAILED if record.reason else ProviderStatus.SETTLED
                terms = (context.direction, record.amount_cents, status)
                listed.append(ProviderPayment(record.key, Rail.BOOK, origin, *terms, record))
        return ProviderPage(listed, newest.created_at)

    async def _pages_for_the_guard(self, since: datetime) -> AsyncGenerator[ProviderPage, None]:
        async with aclosing(self.core.records_since(since)) as pages:
            async for page in pages:
                await self._ledger.adopt_strays(page)
                yield self._as_page(page, page[0])

    async def _check_own_accounts(self) -> str:
        for name, number in self.core.own._asdict().items():
            if not await self.core.client.has_account(number):
                raise Conflict(
                    None, f"The core has no such account as DULY_CORE__{name.upper()}_ACCOUNT."
                )
        return "It takes the key, and has the suspense and settlement accounts."
