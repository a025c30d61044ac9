"""ACH as Nacha files, sent to the operator's own bank (the ODFI).

A payment is claimed at its window's cutoff, and the claim stores its entry. There is then nothing
to send: the payment is `submitted` when its file is made, by the job in `file_worker`.
"""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

import trio

from actors.pipeline.banks.processor import BankProcessor
from actors.pipeline.listing import ScannedList
from actors.pipeline.processor import Check, Claim
from actors.pipeline.revalidation import UnfinishedAttempt
from actors.processors.nacha import entries, file_worker
from actors.processors.nacha.bank import NachaBank
from actors.processors.nacha.context import NachaContext
from actors.processors.nacha.file_worker import FileWorker
from actors.processors.nacha.outbound import markers
from actors.processors.nacha.restore_recovery import FileRecovery
from actors.rules.refusals import Conflict
from actors.runtime.job_runner import RunJob
from gateway.bank import Transfer
from storage.model.payments import Attempt
from storage.postgres.database import Transaction
from storage.tables.installation.jobs import Job
from storage.tables.rails import ach_entries
from storage.tables.rails.ach_entries import StoredEntry
from timers.rails import Rail

_CHECK_AFTER_CUTOFF = timedelta(days=1)  # by when an entry has long been filed or withdrawn


class NachaProcessor(BankProcessor):
    """Gives each ACH payment an entry, and runs the jobs that send files and read the bank's."""

    name = NachaBank.name
    rails = (Rail.ACH,)
    sends_files = True
    bank: NachaBank

    def __init__(self, nacha: NachaContext, max_in_flight: int) -> None:
        super().__init__(nacha.deps, max_in_flight)
        self.nacha = nacha
        self.bank = NachaBank(nacha)
        self._recovery = FileRecovery(nacha)
        self._worker = FileWorker(nacha, self.updates, self._recovery)

    def prepare(self, claim: Claim) -> Claim:
        attempt = super().prepare(claim).attempt
        assert attempt.hard_cutoff
        return replace(
            claim,
            payment=replace(claim.payment, check_at=attempt.hard_cutoff + _CHECK_AFTER_CUTOFF),
            attempt=replace(
                attempt, provider_ref=entries.ref_of(attempt.request), submitted_at=None
            ),
        )

    async def on_claim(self, tx: Transaction, claims: list[Claim]) -> list[Claim]:
        """Store the entries, and return the claims whose entry a restore has found in a file."""
        unfiled = await ach_entries.add(tx, [self._entry_for(claim) for claim in claims])
        return [claim for claim in claims if claim.payment.id not in unfiled]

    async def submit(self, claim: Claim) -> None:
        """Do nothing, since its file will take the entry that the claim has stored."""

    async def recover(self, unfinished: UnfinishedAttempt) -> None:
        """Make sure that this payment has not missed the outcome of its file."""
        transfer = await self.bank.read(Rail.ACH, unfinished.attempt.provider_ref or "")
        if transfer and transfer.trace_number:
            await self.updates.record(transfer)
        else:
            await self.deps.settler.postpone(unfinished.attempt, self.deps.clock.now())

    async def give_up(self, operator: str, attempt: Attempt) -> None:
        raise Conflict(
            None, "This payment is not with a bank's API. Decide about its file instead."
        )

    def list_transfers(
        self, rail: Rail, since: datetime, before: datetime | None
    ) -> AsyncGenerator[list[Transfer], None]:
        return self.bank.list_transfers(since, before)

    async def read_transfer(self, rail: Rail, ref: str) -> Transfer | None:
        return await self.bank.read(rail, ref)

    def scanned_lists(self) -> list[ScannedList]:
        """There are none, since the files' numbers show a restore with no need to read them."""
        return []

    async def compare_own_record(self) -> None:
        await self._recovery.catch_up()
        await self._recovery.adopt_retries()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(super().run)
            nursery.start_soon(self.bank.run)

    def jobs(self) -> Mapping[str, RunJob]:
        return {file_worker.SENDING: lambda _: self._worker.send(takes_ach=self.takes(Rail.ACH))}

    async def next_job_at(self) -> datetime | None:
        return await self._worker.next_at()

    async def read_updates(self, job: Job) -> datetime | None:
        return await self._worker.read(job)

    def checks(self) -> list[Check]:
        name = "Bank" if self.takes(Rail.ACH) else "Files"
        return [(name, self._check_folders), ("Staging", partial(markers.check, self.nacha))]

    def _entry_for(self, claim: Claim) -> StoredEntry:
        nacha, attempt = self.nacha, claim.attempt
        receiver = claim.receiver(nacha.vault)
        return entries.for_payment(
            attempt.request, receiver, nacha.us, nacha.vault, attempt.claimed_at
        )

    async def _check_folders(self) -> str:
        async with self.nacha.exchange.open() as folders:
            await folders.published()
            await folders.incoming()
        return "Its folders can be listed, and the record is this one's."
