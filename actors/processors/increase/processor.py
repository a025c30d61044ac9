"""ACH, wires and instant payments, through Increase.

    commit `submitted` with the claim -> send the stored request -> settle what Increase says

Increase makes one transfer for each idempotency key and never forgets one, so after any silence the
stored request can be sent again, under the rules in `pipeline/apis/resends.py`.

Another request under the attempt's key comes from a copy of this database. That places the restore
hold, and the transfer that the copy made becomes this attempt's.
"""

import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial

import structlog

from actors.commands.methods.accounts import last4_of, receiver_of
from actors.pipeline import results
from actors.pipeline.apis import own_account, resends
from actors.pipeline.apis.events import EventReader
from actors.pipeline.apis.stored_requests import RequestReader
from actors.pipeline.banks.processor import BankProcessor
from actors.pipeline.listing import missing_break
from actors.pipeline.processor import Check, Claim, Dependencies
from actors.pipeline.results import Result
from actors.pipeline.revalidation import UnfinishedAttempt
from actors.runtime.quick_retries import retry_quickly
from gateway.bank import BankApi, EntryClass, Receiver, Transfer, TransferRequest
from gateway.errors import AccountTrouble, KeyConflict, NotAllowedNow, OutcomeUnknown, Refused
from gateway.events import Event
from storage.model.payments import Attempt, Direction
from storage.model.reasons import Reason
from storage.tables.installation.jobs import Job
from storage.tables.installation.restore_holds import Evidence
from storage.tables.operations.breaks import add_breaks
from storage.tables.payments import payments
from timers.rails import Rail

log = structlog.get_logger()

_REQUESTS = RequestReader(TransferRequest)
_NAMES_THE_BALANCE = re.compile("balance|insufficient", re.IGNORECASE)


class IncreaseProcessor(BankProcessor):
    """Sends each payment as one transfer, and learns the rest from Increase's events."""

    name = "increase"
    rails = (Rail.ACH, Rail.WIRE, Rail.INSTANT)
    lacks_sec_codes = frozenset({EntryClass.CIE, EntryClass.TEL})
    bank: BankApi

    def __init__(self, deps: Dependencies, max_in_flight: int, bank: BankApi) -> None:
        super().__init__(deps, max_in_flight)
        self.bank = bank
        self._events = EventReader(deps, bank, Rail.ACH, self._apply_event)

    async def submit(self, claim: Claim) -> None:
        attempt, receiver = claim.attempt, claim.receiver(self.deps.vault)
        if await retry_quickly(
            partial(self._send, attempt, receiver), partial(self._find_or_resend, attempt, receiver)
        ):
            await self.deps.settler.postpone(attempt, self.deps.clock.now())

    async def recover(self, unfinished: UnfinishedAttempt) -> None:
        attempt, method, receiver = unfinished.attempt, unfinished.method, None
        if method and not (unfinished.hold.held or unfinished.blocking_reason):
            receiver = receiver_of(
                self.deps.vault, method, unfinished.payment, unfinished.sealed_profile
            )
            if receiver.account and method.token != attempt.request.get("token"):
                receiver = None  # a NOC has changed its numbers, so it would be another request
        # An id that was recorded before the guard had looked could hide strays that are older.
        if self.deps.clearance.has_cleared():
            with suppress(OutcomeUnknown):
                await self._find_or_resend(attempt, receiver)
                return
        await self.deps.settler.postpone(attempt, self.deps.clock.now())

    async def give_up(self, operator: str, attempt: Attempt) -> None:
        async def find(stopped: Attempt) -> bool:
            await self.updates.record(transfer := await self._find(stopped))
            return transfer is not None

        await resends.give_up(self.deps, operator, attempt, find)

    async def check_account(self) -> None:
        await self.bank.check_account()

    async def available_cents(self) -> int:
        return await self.bank.available_cents()

    def list_transfers(
        self, rail: Rail, since: datetime, before: datetime | None
    ) -> AsyncGenerator[list[Transfer], None]:
        return self.bank.list_transfers(rail, since, before)

    async def read_transfer(self, rail: Rail, ref: str) -> Transfer | None:
        return await self.bank.read(rail, ref)

    async def read_updates(self, job: Job) -> None:
        await self._events.read_new()

    async def take_webhook(self, body: bytes, headers: Mapping[str, str]) -> None:
        await self._events.take_webhook(body, headers)

    def checks(self) -> list[Check]:
        return [("Bank" if self.takes(Rail.ACH) else "Wires", self.check_key)]

    async def _apply_event(self, event: Event) -> None:
        await self.updates.record(await self.bank.subject_of(event))

    async def _send(self, attempt: Attempt, receiver: Receiver) -> None:
        try:
            await self.updates.record(await self.bank.send(attempt.request, receiver))
        except (AccountTrouble, Refused) as refusal:
            log.warning("the bank refused the request", cause=str(refusal))
            await resends.settle_refusal(self.deps, await self._result_of(refusal, attempt))
        except KeyConflict:
            await self.deps.clearance.place_hold(Evidence.USED_KEY)
            try:
                await self._find_or_resend(attempt, None)
            except OutcomeUnknown:  # it is not raised, since a quick retry would send it again
                await self.deps.settler.postpone(attempt, self.deps.clock.now())

    async def _find_or_resend(self, attempt: Attempt, receiver: Receiver | None) -> None:
        """Record its transfer, or raise `OutcomeUnknown`. With no `receiver`, it only looks."""
        transfer = None
        try:
            transfer = await self._find(attempt)
            if transfer is None and await resends.put_back_if_superseded(self.deps, attempt):
                return
            if transfer is None and receiver and await resends.mark_resent(self.deps, attempt):
                transfer = await self.bank.send(_REQUESTS.of(attempt), receiver)
            await self.updates.record(transfer)
        except KeyConflict:
            await self.deps.clearance.place_hold(Evidence.USED_KEY)
        except (OutcomeUnknown, Refused) as error:
            if isinstance(error, AccountTrouble | NotAllowedNow):
                await self._result_of(error, attempt)  # only for the hold that it may place
            log.warning("no answer yet", cause=str(error), checks=attempt.checks)
            transfer = None
        if transfer is None:
            raise OutcomeUnknown("the bank has not said what became of it")

    async def _find(self, attempt: Attempt) -> Transfer | None:
        if (ref := attempt.provider_ref) is None:
            request = _REQUESTS.of(attempt)
            if (found := await self.bank.find(request)) and not _is_as_asked(
                found, request, attempt
            ):
                await self.deps.clearance.place_hold(Evidence.USED_KEY)
            return found
        if (transfer := await self.bank.read(attempt.rail, ref)) is None:
            async with self.deps.database.connection() as conn:
                await add_breaks(conn, [missing_break(attempt)])
        return transfer

    async def _result_of(self, refusal: AccountTrouble | Refused, attempt: Attempt) -> Result:
        """Find out whose fault a refusal is. If it is the account's, hold what it would stop."""
        trouble = str(refusal) if isinstance(refusal, AccountTrouble) else None
        if isinstance(refusal, NotAllowedNow):
            try:
                await self.bank.check_account()
                if await self._report_if_short(attempt, refusal.words):
                    return results.put_back(attempt, Reason.SHORT_BALANCE)
            except OutcomeUnknown as error:  # so nothing shows that the fault is the payment's
                trouble = f"{refusal.words} ({error})"
        if trouble is None:
            return results.failed(attempt, Reason.REFUSED)
        await own_account.hold_rails(self, trouble)
        return results.put_back(attempt, Reason.ACCOUNT_TROUBLE)

    async def _report_if_short(self, attempt: Attempt, words: str) -> bool:
        """Read the balance, since Increase has one type of error for a short one and much else."""
        if attempt.direction is Direction.DEBIT:
            return False
        if (available_cents := await self.bank.available_cents()) < attempt.amount_cents:
            await own_account.report_short(self, available_cents, words)
            return True
        # Money may have come in since the refusal, so its own words are believed once.
        async with self.deps.database.connection() as conn:
            earlier = await payments.attempts(conn, attempt.user_id, [attempt.payment_id])
        was_believed = any(each.reason is Reason.SHORT_BALANCE for each in earlier)
        return bool(_NAMES_THE_BALANCE.search(words)) and not was_believed


def _is_as_asked(found: Transfer, request: TransferRequest, attempt: Attempt) -> bool:
    if found.token is None and found.account:  # it was sent by the account's numbers
        return (found.amount_cents, last4_of(found.account)) == (
            request.amount_cents,
            attempt.last4,
        )
    return (found.amount_cents, found.token) == (request.amount_cents, request.token)
