"""Taking a Nacha file's entries as payments, a chunk at a time, and cancelling them together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import count
from uuid import UUID

from actors.commands.batches import entries
from actors.commands.methods import core_accounts
from actors.commands.methods.accounts import (
    AccountDrafts,
    NewAccount,
    corrected_numbers,
    digest_of,
    why_barred,
    why_outdated,
)
from actors.commands.methods.providers import MethodProviders
from actors.commands.money_back import given_back
from actors.rules import validation
from actors.rules.notices import notices_for
from actors.rules.refusals import Conflict, Missing, Refusal
from actors.rules.schedules.plan import cancelled
from actors.rules.timing.dating import dated
from gateway.bank import BankProvider
from gateway.nacha.reading import ParsedEntry
from gateway.nacha.records import BatchHeader
from storage.crypto.vault import Vault
from storage.model import identity
from storage.model.conditions import Funding
from storage.model.methods import MethodStatus, PaymentMethod
from storage.model.payments import Direction, Payment, State
from storage.model.reasons import Reason
from storage.model.users import User
from storage.model.writes import Writes
from storage.postgres.database import Connection, Transaction
from storage.tables.core import core_transfers
from storage.tables.payments import batches, payments
from storage.tables.payments.batches import Batch, SimilarEntry
from storage.tables.payments.writes import flush
from storage.tables.rails import ach_entries
from storage.tables.users import account_corrections, methods
from timers.local import DEFAULT_TIME, local_date
from timers.rails import RAIL_ZONE, Rail
from timers.timetable import DEFAULT_PRIORITY, Timetable, Timing

_MOST_IDENTICAL = 1000
_CORRECTED = "The bank has corrected this account, so its new details are used."

LineMessage = tuple[int, str]  # a line, and what is to be said of it


@dataclass(frozen=True, slots=True)
class DatedEntry:
    """An entry of a file, with the value date that it is to be given."""

    placed: ParsedEntry
    value_date: date


@dataclass(slots=True)
class LoadedEntries:
    """What came of loading one chunk of a file's entries."""

    unchanged: list[ParsedEntry] = field(default_factory=list)
    findings: list[LineMessage] = field(default_factory=list)  # any of which refuses the file
    notes: list[LineMessage] = field(default_factory=list)
    has_repeats: bool = False  # whether a finding is of an entry that has come before


async def identify(
    conn: Connection,
    user_id: str,
    content_digest: bytes,
    new_date: date | None,
    replaces: UUID | None,
) -> tuple[UUID, Batch | None]:
    """Return the id of a file's batch, and the batch itself if the file has come before.

    A file that was not paid is taken anew only if it is given a date, or a batch to replace, that
    it has not come with before. So any request can be sent twice.
    """
    latest, asks_anew = None, bool(new_date or replaces)
    for generation in count():
        batch_id = identity.batch(user_id, content_digest, generation)
        if (batch := await batches.get(conn, user_id, batch_id)) is None:
            break
        latest = batch
        as_before = new_date in (None, batch.given_date) and replaces in (None, batch.replaces)
        if (asks_anew and as_before) or not await batches.is_unpaid(conn, batch):
            return batch_id, batch
    return (latest.id, latest) if latest and not asks_anew else (batch_id, None)


@dataclass(slots=True)
class BatchLoader:
    """Turns one file's entries into payments and methods, in the caller's transaction."""

    tx: Transaction
    providers: MethodProviders
    vault: Vault
    timetable: Timetable
    user: User
    batch_id: UUID
    funding: Funding | None
    core_account_ids: Mapping[Direction, UUID]
    _patterns: dict[tuple[BatchHeader, date, bool], Payment] = field(default_factory=dict)

    async def load(self, chunk: Sequence[DatedEntry], *, for_real: bool) -> LoadedEntries:
        """Check a chunk of entries, and write the payments of those that pass.

        Without `for_real`, new accounts get no real tokens, and the caller must roll back.
        """
        tx, user_id, result, writes = self.tx, self.user.id, LoadedEntries(), Writes()
        self._patterns.clear()
        digests = [entries.digest(self.vault, each.placed) for each in chunk]
        drafted = [self._draft(each, digest) for each, digest in zip(chunk, digests, strict=True)]
        dates = {day for payment in drafted for day in entries.dates_of(payment)}
        families = await batches.similar_entries(tx, [payment.id for payment in drafted], dates)
        saved = await methods.several(tx, {(user_id, p.payment_method_id) for p in drafted})
        drafts, recovered = AccountDrafts(self.providers, self.vault, tx.now), []
        for each, digest, payment in zip(chunk, digests, drafted, strict=True):
            line, family = each.placed.line, families[identity.entry_family(payment.id)]
            duplicates = entries.duplicates_among(payment, family, entries.dates_of(payment))
            if paid := next(
                (d for d in duplicates if (d.user_id, d.batch_id) == (user_id, None)), None
            ):
                family[family.index(paid)] = replace(paid, batch_id=self.batch_id)
                recovered.append(paid.id)
                result.unchanged.append(each.placed)
                result.notes.append((line, "This was sent before the database was restored."))
                continue
            try:
                self._check_is_new(duplicates, family)
                known = saved.get(payment.payment_method_id)
                method = saved[payment.payment_method_id] = self._method(each, known, drafts)
                payment = self._numbered(payment, each.placed, digest, family)
                result.notes += [(line, note) for note in self._check(payment, method)]
                if known and self._has_old_details(each.placed, known):
                    result.notes.append((line, _CORRECTED))
                writes.new_payments[payment.id] = payment
            except Refusal as refusal:
                result.findings.append((line, str(refusal)))
                result.has_repeats |= bool(duplicates)
        await self._correct(drafts, self.providers.bank if for_real else None, result)
        await self._attach(recovered)
        if for_real and not result.findings:
            result.findings += [(line, str(refusal)) for line, refusal in await drafts.tokenise()]
        barred = await drafts.barred(tx)
        result.notes += [
            (each.placed.line, f"This will be parked. {why_barred(block)}")
            for each, payment in zip(chunk, drafted, strict=True)
            if payment.payment_method_id and (block := barred.get(payment.payment_method_id))
        ]
        await drafts.write(tx)
        await flush(tx, writes)
        return result

    async def _attach(self, recovered: list[UUID]) -> None:
        """Take into the batch the payments that a restore recovered, with their core accounts.

        If the core has moved money for another batch that was lost, it may have been for these.
        """
        if recovered:
            doubtful = await core_transfers.in_doubt(self.tx, self.user.id, self.batch_id)
            accounts = {d: id for d, id in self.core_account_ids.items() if d not in doubtful}
            await batches.attach(self.tx, self.user.id, self.batch_id, recovered, accounts)
            if Direction.DEBIT not in doubtful:
                await core_accounts.mark_as_known(self.tx, recovered)

    async def _correct(
        self, drafts: AccountDrafts, bank: BankProvider | None, result: LoadedEntries
    ) -> None:
        """Give the right numbers to each new method for an account that the bank has corrected."""
        outdated = await account_corrections.of_methods(self.tx, drafts.methods.values())
        for method_id, correction in outdated.items():
            method, line = drafts.methods[method_id], drafts.line_of(method_id)
            if numbers := await corrected_numbers(bank, self.vault, correction, method):
                drafts.renumber(method_id, numbers)
            elif bank:
                result.findings.append((line, why_outdated(correction)))
                continue
            result.notes.append((line, _CORRECTED))

    def _has_old_details(self, placed: ParsedEntry, method: PaymentMethod) -> bool:
        if method.correction is None:
            return False
        stated = entries.account(placed)
        details = (digest_of(self.vault, stated), stated.account_type)
        return details != (method.account_digest, method.account_type)

    def _method_id(self, placed: ParsedEntry) -> UUID:
        return entries.method_id(
            self.vault, self.user.id, entries.account(placed), placed.entry.name
        )

    def _method(
        self, each: DatedEntry, saved: PaymentMethod | None, drafts: AccountDrafts
    ) -> PaymentMethod:
        """Return the entry's method, drafting one if its account is new.

        Whoever sends a file speaks for the service, and vouches for the accounts that it debits.
        """
        placed, debited = each.placed, not each.placed.entry.is_credit
        if saved is None:
            account = NewAccount(entries.account(placed), placed.entry.name, verified=debited)
            return drafts.add(placed.line, self.user.id, self._method_id(placed), account)
        if saved.status is MethodStatus.DELETED:
            saved = drafts.changed[saved.id] = replace(saved, status=MethodStatus.ACTIVE)
        return drafts.vouch(saved, None) if debited else saved

    def _check_is_new(self, duplicates: list[SimilarEntry], family: list[SimilarEntry]) -> None:
        if duplicates:
            duplicate = duplicates[0]
            where = f"in batch {duplicate.batch_id}" if duplicate.batch_id else "sent"
            whose = (
                "" if duplicate.user_id == self.user.id else f" for the user {duplicate.user_id}"
            )
            raise Conflict(
                None,
                f"This entry is already {where}{whose}, for {duplicate.value_date}. "
                "Cancel it there, replace that batch, or take it out of this file. A second "
                "payment of the same amount on the same day needs another identification number.",
            )
        if len(family) >= _MOST_IDENTICAL:
            raise Conflict(None, f"Over {_MOST_IDENTICAL:,} entries are the same as this one.")

    def _numbered(
        self, draft: Payment, placed: ParsedEntry, digest: bytes, family: list[SimilarEntry]
    ) -> Payment:
        """Give the draft an id of its own, and add it to its family of identical entries."""
        serial = entries.next_serial(draft.id, family)
        new_id = identity.entry_payment(digest, entries.stated_date(placed), serial)
        dates = (draft.due_date, draft.value_date)
        family.append(SimilarEntry(draft.user_id, new_id, draft.batch_id, draft.state, *dates))
        sealed_addenda = payments.seal_addenda(self.vault, new_id, placed.entry.remittance)
        return replace(draft, id=new_id, sealed_addenda=sealed_addenda)

    def _draft(self, each: DatedEntry, digest: bytes) -> Payment:
        batch, entry, day = each.placed.batch, each.placed.entry, each.value_date
        assert batch
        today = local_date(self.tx.now, RAIL_ZONE)
        same_day = day == today and entry.amount_cents <= self.timetable.limit_cents(
            Rail.ACH, True, day
        )
        if (key := (batch, day, same_day)) not in self._patterns:
            self._patterns[key] = self._pattern(*key)
        direction = Direction.CREDIT if entry.is_credit else Direction.DEBIT
        return replace(
            self._patterns[key],
            id=identity.entry_payment(digest, entries.stated_date(each.placed), 0),
            payment_method_id=self._method_id(each.placed),
            reference=entry.identification or None,
            amount_cents=entry.amount_cents,
            direction=direction,
            core_account_id=self.core_account_ids.get(direction),
            payroll=entry.is_credit and batch.description.upper() == "PAYROLL",
            funding=self.funding if entry.is_credit else None,
        )

    def _pattern(self, batch: BatchHeader, day: date, same_day: bool) -> Payment:
        """Return a payment with what all the entries under one batch header share.

        The payee's name is personal, and so is not stored in a payment.
        """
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
            priority=DEFAULT_PRIORITY,
            due_date=day,
            value_date=day,
            release_at=now,
            timing=Timing(day, DEFAULT_TIME, now, same_day=same_day),
            captured_at=now,
            captured_zone=RAIL_ZONE,
        )
        return dated(pattern, self.timetable)

    def _check(self, payment: Payment, method: PaymentMethod) -> list[str]:
        """Validate the payment, and return any notes for the file's sender.

        One closed account does not stop a payroll: that payment is parked when it comes due.
        """
        usable, notes = replace(method, status=MethodStatus.ACTIVE), []
        validation.check_payment(payment, usable, self.timetable, payment.due_date)
        if method.status is MethodStatus.BLOCKED:
            notes.append("The bank has returned entries to this account, so this will be parked.")
        if payment.value_date != payment.due_date:
            notes.append(f"{payment.due_date} cannot be met. This is paid on {payment.value_date}.")
        return notes


async def find(conn: Connection, user_id: str, batch_id: UUID, field: str = "id") -> Batch:
    if batch := await batches.get(conn, user_id, batch_id):
        return batch
    raise Missing(field, "This user has no such batch. Check its id.")


async def cancel(tx: Transaction, batch: Batch, *, rest: bool) -> None:
    """Cancel all of a batch or none of it. With `rest`, cancel whatever has not left."""
    if (gone := await _cancel_unsent(tx, batch)) and not rest:
        raise Conflict(
            "rest",
            f"{gone:,} of its payments have gone to the bank, or are in a file for it, so nothing "
            "was cancelled. To cancel the others, add ?rest=true. An operator can reject a file "
            "that the bank has not taken.",
        )


async def cancel_for_replacement(tx: Transaction, batch: Batch, new_id: UUID | None) -> None:
    """Cancel all of a batch, to make way for the batch `new_id`, or refuse."""
    later = await batches.replacement(tx, batch)
    if later and later.id != new_id and not await batches.is_unpaid(tx, later):
        raise Conflict(
            "replaces", f"This batch has been replaced already. Name batch {later.id} instead."
        )
    if gone := await _cancel_unsent(tx, batch):
        raise Conflict(
            "replaces",
            f"{gone:,} of the payments of batch {batch.id} have gone to the bank, so nothing was "
            "cancelled or imported. Send only what is still owed, as a file of its own.",
        )


async def _cancel_unsent(tx: Transaction, batch: Batch) -> int:
    """Cancel the batch's unsent payments, and return how many could not be cancelled."""
    for _ in range(2):  # the second round takes any that was claimed between these two steps
        await ach_entries.withdraw_batch(tx, batch.user_id, batch.id)
        await batches.cancel_waiting(tx, batch)
        while reversals := await batches.lock_waiting_reversals(tx, batch):
            await given_back.check_can_be_cancelled(tx, reversals)
            stopped = {each.id: cancelled(each, Reason.CANCELLED) for each in reversals}
            notices = [notice for each in stopped.values() for notice in notices_for(each)]
            await flush(tx, Writes(payments=stopped, notices=notices))
        if State.RELEASED not in (states := await batches.states(tx, batch)):
            break
    if State.CANCELLED in states:
        await batches.mark_cancelled(tx, batch)
    return sum(count for state, count in states.items() if state is not State.CANCELLED)
