"""The first commit of a payment: is it still due, may it go, and is this process the one to say?

One transaction checks the lease, locks the rows, judges each payment on what it finds there,
freezes the request of each that may go, and plans every schedule's next payment.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from uuid import UUID

from actors.batcher import Batcher, Ticket
from actors.guard import RestoreGuard
from actors.leaseholder import Leaseholder
from actors.observer import Observer
from actors.rules.agenda import Agenda, put
from actors.rules.notices import notices_for
from actors.rules.release import judge
from gateway.cards import ChargeRequest
from storage import warehouse
from storage.changes import Changes
from storage.database import Database, Transaction
from storage.records import Attempt, Payment, State
from storage.warehouse import Circumstances, Hint
from timers.rails import Rail, business_date

_KEYS_PER_STRAY = 100_000


@dataclass(frozen=True, slots=True)
class _Verdict:
    payment: Payment
    attempt: Attempt | None


class Claims:
    def __init__(
        self, database: Database, leaseholder: Leaseholder, guard: RestoreGuard, observer: Observer
    ) -> None:
        self._database = database
        self._leaseholder = leaseholder
        self._guard = guard
        self._observer = observer
        self._batcher = Batcher(self._commit)

    async def run(self) -> None:
        await self._batcher.run()

    def claim(self, hint: Hint) -> Ticket[Hint, Attempt | None]:
        """Its result is the attempt to make, if there is one."""
        return self._batcher.submit(hint)

    async def _commit(self, hints: list[Hint]) -> list[Attempt | None]:
        if not self._leaseholder.epochs:
            return [None] * len(hints)
        async with self._database.transaction(self._leaseholder.me.name) as tx:
            verdicts = await self._decide(tx, hints)
        for verdict in verdicts.values():
            if verdict.attempt:
                self._observer.released(verdict.payment, tx.now - verdict.payment.release_at)
            elif verdict.payment.state is State.PARKED:
                self._observer.finished(verdict.payment)
        return [verdicts[hint.id].attempt if hint.id in verdicts else None for hint in hints]

    async def _decide(self, tx: Transaction, hints: list[Hint]) -> dict[UUID, _Verdict]:
        epochs = self._leaseholder.epochs
        # Asked only now, with a connection in hand: a new one may lead to a restored database.
        if not self._guard.has_cleared():
            return {}
        shards = await warehouse.lock_leases(tx, self._leaseholder.me.name, epochs)
        hints = [hint for hint in hints if hint.shard in shards]
        payments, schedules = await warehouse.lock_due(tx, hints)
        facts = await warehouse.circumstances(tx, payments.values())
        limited = {p.user_id for p in payments.values() if facts[p.id].daily_limit_cents}
        spent_cents = await warehouse.spent_cents(tx, limited, business_date(Rail.CARD, tx.now))

        changes = Changes()
        agendas: dict[UUID | None, Agenda] = {
            schedule.id: Agenda(schedule, changes) for schedule in schedules.values()
        }
        verdicts = {}
        for hint in hints:
            if (due := payments.get(hint.id)) is None:
                continue
            if agenda := agendas.get(due.schedule_id):
                agenda.taken.update(facts[due.id].later_dates)
            schedule = agenda.schedule if agenda else None
            payment = judge(due, schedule, facts[due.id], spent_cents[due.user_id], tx.now)
            put(changes, agenda, payment)
            changes.notices += notices_for(payment)
            attempt = None
            if payment.state is State.RELEASED:
                attempt = _attempt(payment, facts[due.id], epochs[hint.shard], tx.now)
                changes.attempts.append(attempt)
                spent_cents[payment.user_id] += payment.amount_cents
            verdicts[payment.id] = _Verdict(payment, attempt)
        await changes.write(tx)
        return verdicts


def _attempt(payment: Payment, facts: Circumstances, epoch: int, now: datetime) -> Attempt:
    assert facts.customer
    assert facts.token
    assert payment.business_date
    request = ChargeRequest(
        user_id=payment.user_id,
        payment_id=payment.id,
        attempt=payment.attempt_count,
        schedule_id=payment.schedule_id,
        due_date=payment.due_date,
        value_date=payment.value_date,
        business_date=payment.business_date,
        customer=facts.customer,
        token=facts.token,
        amount_cents=payment.amount_cents,
        merchant=payment.merchant,
        reference=payment.reference,
    )
    attempt = Attempt.latest_of(payment, request, now, epoch)
    # The keys that a lost database used would only replay its dead charges.
    return replace(attempt, key_generation=facts.strays * _KEYS_PER_STRAY)
