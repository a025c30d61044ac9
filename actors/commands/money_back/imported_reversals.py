"""Matching the entries of a Nacha file's REVERSAL batches to the payments that they reverse.

A reversing entry does not name its original. It has the same company id, account and amount, and
the opposite direction. Of several such payments, one with the same identification number is taken
first, and then the latest that has gone. Whichever is taken, the same money moves.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from actors.commands.batches import entries
from actors.commands.batches.loading import LoadedEntries
from actors.commands.methods.accounts import digest_of
from actors.commands.money_back.reversals import Reverser
from actors.rules.refusals import Conflict
from actors.rules.sending.sec_codes import company_of
from gateway.nacha.reading import ParsedEntry
from storage.model import identity
from storage.model.payments import Direction, Payment, State
from storage.tables.payments import originals, payments
from storage.tables.users import methods

# Longer than five banking days ever are, so that a late reversal is told that it is late.
_LOOK_BACK = timedelta(days=21)
_CAN_BE_REVERSED = (State.ACKNOWLEDGED, State.SETTLED)
_UNMATCHED = (
    "This reverses nothing that this user has sent in the last three weeks. It needs its "
    "original's company id, account and amount, and the opposite transaction code."
)

_Terms = tuple[bytes | None, int, Direction]


@dataclass(frozen=True, slots=True)
class ReversalLoader:
    """Turns one file's reversing entries into reversals, in the caller's transaction."""

    reverser: Reverser
    allow_repeat: bool

    async def load(self, chunk: Sequence[ParsedEntry]) -> LoadedEntries:
        """Reverse the original of each entry, and report each that has none or is refused."""
        result, matched = LoadedEntries(), {}
        candidates, earlier = await self._candidates(chunk)
        for placed in chunk:
            like = [p for p in candidates[self._terms(placed)] if _has_its_company(p, placed)]
            like = [p for p in like if p.state in _CAN_BE_REVERSED] or like
            like = [p for p in like if (p.reference or "") == placed.entry.identification] or like
            taken = [earlier[p.id] for p in like if p.id in earlier]
            repeated = next((r for r in taken if r.batch_id != self.reverser.batch_id), None)
            free = next((p for p in like if p.id not in earlier and p.id not in matched), None)
            if repeated and not (free and self.allow_repeat):
                result.findings.append((placed.line, _as_repeat(repeated, has_another=bool(free))))
                result.has_repeats = True
            elif free:
                matched[free.id] = placed, free
            else:
                result.findings.append((placed.line, _UNMATCHED))
        stated = {id: day for id, (p, _) in matched.items() if (day := entries.stated_date(p))}
        outcomes = await self.reverser.reverse([p for _, p in matched.values()], stated)
        result.findings += [
            (matched[id][0].line, str(outcome))
            for id, outcome in outcomes.items()
            if isinstance(outcome, Conflict)
        ]
        return result

    def _terms(self, placed: ParsedEntry) -> _Terms:
        """Return the account, the amount and the direction that the entry's original must have."""
        digest = digest_of(self.reverser.user_tx.vault, entries.account(placed))
        direction = Direction.DEBIT if placed.entry.is_credit else Direction.CREDIT
        return digest, placed.entry.amount_cents, direction

    async def _candidates(
        self, chunk: Sequence[ParsedEntry]
    ) -> tuple[dict[_Terms, list[Payment]], dict[UUID, Payment]]:
        """Return the payments that these entries may reverse, and the reversals that those have."""
        user_tx, asked = self.reverser.user_tx, [self._terms(placed) for placed in chunk]
        tx, user_id = user_tx.tx, user_tx.user.id
        amounts, digests = {cents for _, cents, _ in asked}, {d for d, _, _ in asked if d}
        since = user_tx.today() - _LOOK_BACK
        found = await originals.entries_like(tx, user_id, amounts, digests, since)
        saved = await methods.several(tx, {(user_id, p.payment_method_id) for p in found})
        made = await payments.several(tx, [(user_id, identity.reversal(p.id)) for p in found])
        candidates, earlier = defaultdict(list), {}
        for payment in found:
            digest = saved[payment.payment_method_id].account_digest
            candidates[digest, payment.amount_cents, payment.direction].append(payment)
            reversal = made.get(identity.reversal(payment.id))
            if reversal and reversal.state not in (State.CANCELLED, State.FAILED):
                earlier[payment.id] = reversal
        return candidates, earlier


def _has_its_company(payment: Payment, placed: ParsedEntry) -> bool:
    """Whether the company ids agree. A payment that came in no file has none to compare."""
    company = company_of(payment)
    return company is None or (placed.batch is not None and company.id == placed.batch.company_id)


def _as_repeat(reversal: Payment, *, has_another: bool) -> str:
    where = f"in batch {reversal.batch_id}" if reversal.batch_id else f"by payment {reversal.id}"
    remedy = "Take it out of this file."
    if has_another:
        remedy = (
            "To reverse another like it, give --allow-repeat, or `allow_repeat=true` in the API."
        )
    return f"An entry like this one's original is already reversed, {where}. {remedy}"
