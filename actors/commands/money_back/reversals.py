"""Reversing an ACH entry, or all the entries of a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from uuid import UUID

from actors.commands.conditions import legs
from actors.commands.locks import lock_payment
from actors.commands.money_back.refunds import check_user
from actors.commands.payments import no_such_payment
from actors.commands.user_transaction import UserTransaction
from actors.rules.money_back import making
from actors.rules.notices import notice
from actors.rules.refusals import Conflict
from actors.rules.schedules import intake
from actors.rules.timing.open_windows import WindowStates
from storage.model import identity
from storage.model.methods import PaymentMethod
from storage.model.notices import NoticeKind
from storage.model.payments import Original, Payment, State
from storage.model.reasons import ReversalReason
from storage.model.writes import Writes
from storage.tables.payments import batches, in_flight, originals, payments
from storage.tables.payments.batches import Batch
from storage.tables.payments.writes import flush
from storage.tables.rails import ach_entries
from storage.tables.users import methods
from timers.rails import Rail

_PAGE = 500
_MOST_NOTES = 100
_NONE_HAS_LEFT = (
    "None has left, and nothing was changed. To stop them, cancel the batch, with "
    "DELETE /v1/batches/{id} or `duly ops cancel-batch`."
)
_MOVED_NOTHING = (State.CANCELLED, State.FAILED, State.RETURNED)


async def of_payment(user_tx: UserTransaction, payment_id: UUID, reason: ReversalReason) -> Payment:
    """Reverse one entry, and return its reversal."""
    tx, user_id = user_tx.tx, user_tx.user.id
    if (
        payment := (await lock_payment(tx, user_tx.timetable, user_id, payment_id)).payment
    ) is None:
        raise no_such_payment()
    outcome = (await Reverser(user_tx, reason).reverse([payment]))[payment.id]
    if isinstance(outcome, Conflict):
        raise outcome
    return outcome


@dataclass(slots=True)
class BatchReversal:
    """The batch of a batch's reversals, and what could not be reversed."""

    batch_id: UUID
    added: int = 0
    left_out: int = 0
    notes: list[str] = field(default_factory=list)  # of the first hundred that were left out


async def of_batch(user_tx: UserTransaction, batch: Batch, reason: ReversalReason) -> BatchReversal:
    """Reverse each entry of a batch that can be, and cancel those that have not left."""
    tx, result = user_tx.tx, BatchReversal(identity.reversal(batch.id))
    await ach_entries.withdraw_batch(tx, batch.user_id, batch.id)
    await batches.cancel_waiting(tx, batch)
    await payments.dismiss_unpaid_entries(tx, batch.user_id, batch.id)
    states = await batches.states(tx, batch)
    if unanswered := states.get(State.RELEASED, 0) + states.get(State.SUBMITTED, 0):
        raise Conflict(
            None,
            f"The bank has yet to acknowledge {unanswered:,} of this batch's payments, so nothing "
            "was reversed. Try again once it has. An operator can reject a file that the bank has "
            "not taken.",
        )
    reverser, after = Reverser(user_tx, reason, result.batch_id), None
    while page := await batches.payments(tx, batch, after, _PAGE):
        after, paid = page[-1].id, [p for p in page if p.state not in _MOVED_NOTHING]
        for payment_id, outcome in (await reverser.reverse(paid)).items():
            if isinstance(outcome, Payment):
                result.added += 1
            else:
                result.left_out += 1
                if result.left_out <= _MOST_NOTES:
                    result.notes.append(f"Payment {payment_id}: {outcome}")
    if not result.added:
        why = result.notes[0] if result.notes else _NONE_HAS_LEFT
        raise Conflict(None, f"None of this batch's payments can be reversed. {why}")
    if await batches.get(tx, batch.user_id, result.batch_id) is None:
        about = (tx.now, batch.company_name, batch.value_date, 0, 0, 0, None)
        await batches.add(tx, Batch(batch.user_id, result.batch_id, *about, reverses=batch.id))
    await batches.add_up(tx, batch.user_id, result.batch_id)
    return result


@dataclass(frozen=True, slots=True)
class Reverser:
    """Makes the reversals of one request, a page of entries at a time."""

    user_tx: UserTransaction
    reason: ReversalReason | None  # a Nacha file states none
    batch_id: UUID | None = None

    async def reverse(
        self, entries: Sequence[Payment], wanted: Mapping[UUID, date] | None = None
    ) -> dict[UUID, Payment | Conflict]:
        """Return, by each entry's id, its new reversal or the reason that it can have none."""
        tx, user_id, writes = self.user_tx.tx, self.user_tx.user.id, Writes()
        check_user(self.user_tx.user)
        intake.check_not_erased(self.user_tx.user)
        keys = [(user_id, entry.id) for entry in entries]
        # One call locks them in the order in which the banks' updates do.
        locked = await in_flight.lock(
            tx, [*keys, *((user_id, identity.reversal(id)) for _, id in keys)]
        )
        left, closed = await originals.several(tx, keys), await self.user_tx.window_states(Rail.ACH)
        saved = await methods.several(tx, {(user_id, p.payment_method_id) for p in locked.values()})
        outcomes: dict[UUID, Payment | Conflict] = {}
        for entry in (locked[each.id] for each in entries):
            was, method = (
                locked.get(identity.reversal(entry.id)),
                saved.get(entry.payment_method_id),
            )
            try:
                _check_is_first(was)
                made = self._draft(
                    entry, left[entry.id], method, closed, (wanted or {}).get(entry.id)
                )
            except Conflict as refusal:
                outcomes[entry.id] = refusal
                continue
            if was:
                made = replace(made, due_date=was.due_date, attempt_count=was.attempt_count)
            outcomes[entry.id] = (writes.payments if was else writes.new_payments)[made.id] = made
            writes.notices.append(
                notice(made, NoticeKind.REVERSING, str(was.version if was else 0))
            )
        await flush(tx, writes)
        reversed_now = [locked[id] for id, made in outcomes.items() if isinstance(made, Payment)]
        await legs.review(tx, self.user_tx.timetable, reversed_now)
        return outcomes

    def _draft(
        self,
        entry: Payment,
        original: Original,
        method: PaymentMethod | None,
        closed: WindowStates,
        wanted: date | None,
    ) -> Payment:
        timetable, now, vault = self.user_tx.timetable, self.user_tx.tx.now, self.user_tx.vault
        made = making.reversal(entry, original, self.reason, timetable, now, closed, wanted)
        making.check_account(made, method)
        # The original's own addenda says what the receiver applied the money to.
        addenda = payments.open_addenda(vault, entry)
        addenda = addenda or making.reversal_addenda(original, self.reason)
        sealed = payments.seal_addenda(vault, made.id, addenda)
        return replace(made, batch_id=self.batch_id, sealed_addenda=sealed)


def _check_is_first(earlier: Payment | None) -> None:
    """Refuse a second reversal. One that was cancelled or failed never reached the receiver."""
    if earlier is None or earlier.state in (State.CANCELLED, State.FAILED):
        return
    fate = f"is {earlier.state}"
    if earlier.state is State.RETURNED:
        fate = "came back, and cannot be presented again. Recover the money from its receiver"
    raise Conflict(None, f"An entry is reversed only once. Its reversal, {earlier.id}, {fate}.")
