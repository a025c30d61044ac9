"""Taking a Nacha file's entries as payments, a chunk at a time, and cancelling them together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import count
from uuid import UUID

import orjson

from actors.instructions.accounts import Drafts, NewAccount
from actors.rules import entries, fitness
from actors.rules.dating import dated
from actors.rules.refusals import Conflict, Missing, Refusal
from gateway.bank import BankProvider
from gateway.nacha.reading import Placed
from gateway.nacha.records import BatchHeader
from storage import batches, identity, methods, payments
from storage.batches import Batch
from storage.changes import Changes
from storage.conditions import Funding
from storage.database import Session, Transaction
from storage.records import Direction, MethodStatus, Payment, PaymentMethod, State, User
from storage.vault import Vault
from timers.local import DEFAULT_TIME, local_date
from timers.rails import RAIL_ZONE, Rail
from timers.timetable import Timetable, Timing

_PRIORITY = 5
_UNPAID = {State.CANCELLED, State.FAILED}

Remark = tuple[int, str]  # a line, and what is to be said of it


@dataclass(frozen=True, slots=True)
class Wanted:
    place: int  # among the file's entries
    placed: Placed
    value_date: date


@dataclass(slots=True)
class Taken:
    unchanged: list[Placed] = field(default_factory=list)
    findings: list[Remark] = field(default_factory=list)  # any of which refuses the file
    notes: list[Remark] = field(default_factory=list)


async def identify(
    session: Session, user_id: str, content_digest: bytes, new_date: date | None
) -> tuple[UUID, Batch | None]:
    """The id that a file's batch has, and the batch if the file has come before."""
    for generation in count():
        batch_id = identity.batch(user_id, content_digest, generation)
        batch = await batches.get(session, user_id, batch_id)
        if batch is None or new_date in (None, batch.value_date):
            break
        if not _UNPAID.issuperset(await batches.states(session, batch)):
            break
    return batch_id, batch


@dataclass(slots=True)
class Loader:
    tx: Transaction
    vault: Vault
    timetable: Timetable
    user: User
    batch_id: UUID
    funding: Funding | None
    _patterns: dict[tuple[BatchHeader, date, bool], Payment] = field(default_factory=dict)

    async def load(self, chunk: Sequence[Wanted], bank: BankProvider | None) -> Taken:
        """With no `bank`, new accounts get no real tokens, and the caller must roll back."""
        tx, user_id, taken, changes = self.tx, self.user.id, Taken(), Changes()
        ids = [identity.batch_payment(self.batch_id, each.place) for each in chunk]
        digests = [entries.digest(self.vault, user_id, each.placed) for each in chunk]
        method_ids = [self._method_id(each.placed) for each in chunk]
        present = await batches.present(tx, user_id, ids)  # adopted, after a restore
        elsewhere = await batches.elsewhere(tx, user_id, self.batch_id, digests)
        saved = await methods.several(tx, {(user_id, method_id) for method_id in method_ids})
        drafts = Drafts(self.vault, tx.now)
        self._patterns.clear()
        for each, payment_id, digest, method_id in zip(
            chunk, ids, digests, method_ids, strict=True
        ):
            line = each.placed.line
            if payment_id in present:
                taken.unchanged.append(each.placed)
            elif other := elsewhere.get(digest):
                remedy = "Cancel it there, or take it out of this file"
                taken.findings.append((line, f"This entry is already in batch {other}. {remedy}."))
            else:
                try:
                    method = saved[method_id] = self._method(each, saved.get(method_id), drafts)
                    payment = self._payment(each, payment_id, digest, method)
                    taken.notes += [(line, note) for note in self._check(payment, method)]
                    changes.new_payments[payment_id] = payment
                except Refusal as refusal:
                    taken.findings.append((line, str(refusal)))
        if bank and not taken.findings:
            taken.findings += [
                (line, str(refusal)) for line, refusal in await drafts.tokenise(bank)
            ]
        await drafts.write(tx)
        await changes.write(tx)
        return taken

    def _method_id(self, placed: Placed) -> UUID:
        """The same in every file, so that a block or a correction of the account lasts."""
        key = (self.user.id, entries.account(placed), placed.entry.name)
        return identity.imported_account(self.vault.blind(orjson.dumps(key)))

    def _method(self, each: Wanted, saved: PaymentMethod | None, drafts: Drafts) -> PaymentMethod:
        """Whoever sends a file speaks for the service, and vouches for what it debits."""
        placed, debited = each.placed, not each.placed.entry.is_credit
        if saved is None:
            account = NewAccount(entries.account(placed), placed.entry.name, verified=debited)
            return drafts.add(placed.line, self.user.id, self._method_id(placed), account)
        if saved.status is MethodStatus.DELETED:
            saved = drafts.changed[saved.id] = replace(saved, status=MethodStatus.ACTIVE)
        return drafts.vouch(saved, None) if debited else saved

    def _payment(
        self, each: Wanted, payment_id: UUID, digest: bytes, method: PaymentMethod
    ) -> Payment:
        batch, entry, day = each.placed.batch, each.placed.entry, each.value_date
        assert batch
        today = local_date(self.tx.now, RAIL_ZONE)
        same_day = day == today and entry.amount_cents <= self.timetable.limit_cents(
            Rail.ACH, True, day
        )
        if (key := (batch, day, same_day)) not in self._patterns:
            self._patterns[key] = self._pattern(*key)
        return replace(
            self._patterns[key],
            id=payment_id,
            payment_method_id=method.id,
            reference=entry.identification or None,
            amount_cents=entry.amount_cents,
            direction=Direction.CREDIT if entry.is_credit else Direction.DEBIT,
            payroll=entry.is_credit and batch.description.upper() == "PAYROLL",
            funding=self.funding if entry.is_credit else None,
            sealed_addenda=payments.seal_addenda(self.vault, payment_id, entry.remittance),
            entry_digest=digest,
        )

    def _pattern(self, batch: BatchHeader, day: date, same_day: bool) -> Payment:
        """All that a batch's payments share. The payee's name is personal, and so is not here."""
        now = self.tx.now
        pattern = Payment(
            user_id=self.user.id,
            id=self.batch_id,
            schedule_id=None,
            payment_method_id=None,
            batch_id=self.batch_id,
            company=entries.company(batch),
            merchant=batch.company_name,
            reference=None,
            amount_cents=0,
            rail=Rail.ACH,
            direction=Direction.CREDIT,
            priority=_PRIORITY,
            due_date=day,
            value_date=day,
            release_at=now,
            timing=Timing(day, DEFAULT_TIME, now, same_day=same_day),
            captured_at=now,
            captured_zone=RAIL_ZONE,
        )
        return dated(pattern, self.timetable)

    def _check(self, payment: Payment, method: PaymentMethod) -> list[str]:
        """One closed account does not stop a payroll: that payment is parked when it comes due."""
        usable, notes = replace(method, status=MethodStatus.ACTIVE), []
        fitness.check_payment(payment, usable, self.timetable, payment.due_date)
        if method.status is MethodStatus.BLOCKED:
            notes.append("The bank has returned entries to this account, so this will be parked.")
        if payment.value_date != payment.due_date:
            notes.append(f"{payment.due_date} cannot be met. This is paid on {payment.value_date}.")
        return notes


async def find(session: Session, user_id: str, batch_id: UUID) -> Batch:
    if batch := await batches.get(session, user_id, batch_id):
        return batch
    raise Missing("id", "This user has no such batch. Use an id from GET /v1/batches.")


async def cancel(tx: Transaction, batch: Batch, *, rest: bool) -> None:
    """All of it, or none. With `rest`, whatever is still waiting."""
    await batches.cancel_waiting(tx, batch)
    states = await batches.states(tx, batch)
    if (gone := sum(n for state, n in states.items() if state is not State.CANCELLED)) and not rest:
        raise Conflict(
            "rest",
            f"{gone:,} of its payments have been released, so nothing was cancelled. "
            "To cancel the others, add ?rest=true.",
        )
