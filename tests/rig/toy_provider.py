"""A whole provider in one file: an in-memory bank for instant payments, and its processor.

`open_toy` is its line of wiring. It shows what a real provider needs, and no more.
"""

import json

from actors.pipeline import results
from actors.pipeline.apis.stored_requests import RequestReader
from actors.pipeline.banks.processor import BankProcessor
from gateway.bank import Origin, Transfer, TransferRequest
from gateway.errors import OutcomeUnknown
from storage.model.reasons import Reason
from timers.rails import Rail


class ToyBank:
    """It makes one transfer for each key, and loses its reply to every third."""

    def __init__(self, ledger_file):
        self.transfers = {}  # by key, oldest first. A key that was voided has None.
        self._ledger_file = ledger_file

    def send(self, key, request, now):
        if key not in self.transfers:
            self.transfers[key] = Transfer(
                ref=f"toy_{len(self.transfers)}",
                rail=request.rail,
                origin=Origin(
                    request.user_id, request.payment_id, request.attempt, request.scheduled
                ),
                credit=request.credit,
                amount_cents=request.amount_cents,
                token=request.token,
                merchant=request.merchant,
                created_at=now,
                acknowledged_at=now,
                settled_at=now,
            )
            with self._ledger_file.open("a") as ledger:  # for the simulation's auditor
                line = (
                    str(request.payment_id),
                    request.attempt,
                    request.amount_cents,
                    now.isoformat(),
                )
                print(json.dumps(line), file=ledger)
            if len(self.transfers) % 3 == 0:
                raise OutcomeUnknown("the reply was lost")
        return self.transfers[key]

    def void(self, key):
        """Return the key's transfer or, if it has none, see that it never will."""
        return self.transfers.setdefault(key, None)

    def made(self):
        return [transfer for transfer in self.transfers.values() if transfer]


class ToyProcessor(BankProcessor):
    name = "toy"
    rails = (Rail.INSTANT,)

    def __init__(self, deps, toy):
        super().__init__(deps, max_in_flight=8)
        self._toy = toy

    async def submit(self, claim):
        await self._send(claim.attempt, claim.attempt.request)

    async def recover(self, unfinished):
        attempt = unfinished.attempt
        if unfinished.hold.held or not self.deps.clearance.has_cleared():
            await self.deps.settler.postpone(attempt, self.deps.clock.now())
        elif unfinished.blocking_reason and not self._toy.void(_key(attempt)):
            await self.deps.settler.record(results.failed(attempt, Reason.NEVER_SENT))
        else:
            await self._send(attempt, RequestReader(TransferRequest).of(attempt))

    async def list_transfers(self, rail, since, before):
        made = [each for each in reversed(self._toy.made()) if each.created_at >= since]
        yield [each for each in made if before is None or each.created_at < before]

    async def read_transfer(self, rail, ref):
        return next((each for each in self._toy.made() if each.ref == ref), None)

    async def _send(self, attempt, request):
        try:
            await self.updates.record(self._toy.send(_key(attempt), request, self.deps.clock.now()))
        except OutcomeUnknown:
            await self.deps.settler.postpone(attempt, self.deps.clock.now())


def _key(attempt):
    return attempt.payment_id, attempt.number


async def open_toy(toy, wiring):
    wiring.deps.processors.add(ToyProcessor(wiring.deps, toy), [Rail.INSTANT])
