"""What the processors for ACH, wires and instant payments have in common."""

from abc import abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from datetime import datetime

from actors.pipeline import adoption
from actors.pipeline.banks import transfers
from actors.pipeline.banks.updates import TransferUpdates
from actors.pipeline.listing import ProviderPage, ProviderPayment
from actors.pipeline.processor import Claim, Dependencies, Processor
from actors.rules.sending.provider_requests import transfer_request
from gateway.bank import Transfer
from storage.model.payments import Attempt
from storage.tables.installation.jobs import Job
from storage.tables.installation.restore_holds import StrayOutcome
from timers.rails import Rail


class BankProcessor(Processor):
    """A processor whose provider speaks of `Transfer`s. It passes each one to `self.updates`."""

    def __init__(self, deps: Dependencies, max_in_flight: int) -> None:
        super().__init__(deps, max_in_flight)
        self.updates = TransferUpdates(deps)

    @abstractmethod
    def list_transfers(
        self, rail: Rail, since: datetime, before: datetime | None
    ) -> AsyncGenerator[list[Transfer], None]:
        """List the transfers that were made in that time, a page at a time."""

    @abstractmethod
    async def read_transfer(self, rail: Rail, ref: str) -> Transfer | None:
        """Fetch a transfer by the provider's id. None means that it has no such transfer."""

    async def read_updates(self, job: Job) -> datetime | None:
        """Apply the returns and other updates that have come, and say when more are expected."""
        return None

    def prepare(self, claim: Claim) -> Claim:
        assert claim.method
        again = claim.standing.returned_before
        request = transfer_request(
            claim.payment, claim.method, again, claim.original, self.lacks_sec_codes
        )
        attempt = replace(claim.attempt, request=request, submitted_at=claim.attempt.claimed_at)
        return replace(claim, attempt=attempt)

    async def list_since(
        self, rail: Rail, since: datetime, before: datetime | None = None
    ) -> AsyncGenerator[ProviderPage, None]:
        async with aclosing(self.list_transfers(rail, since, before)) as pages:
            async for page in pages:
                if page:
                    yield ProviderPage(list(map(transfers.as_listed, page)), page[0].created_at)

    async def look_up(self, attempt: Attempt) -> ProviderPayment | None:
        transfer = await self.read_transfer(attempt.rail, attempt.provider_ref or "")
        return transfers.as_listed(transfer) if transfer else None

    async def adopt(self, stray: ProviderPayment) -> StrayOutcome:
        async with self.deps.database.transaction(adoption.ACTOR) as tx:
            return await transfers.adopt(self.deps, tx, self.name, stray.original)

    async def run(self) -> None:
        await self.updates.run()
