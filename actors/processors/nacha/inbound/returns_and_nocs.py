"""Matching a return or a notification of change to the entry that it is about, and applying it."""

from dataclasses import dataclass, replace
from datetime import date

import structlog

from actors.pipeline.banks.updates import TransferUpdates
from actors.processors.nacha import entries
from actors.processors.nacha.context import NachaContext, transfers_of
from actors.processors.nacha.file_states import acknowledge
from actors.rules.refusals import Refusal
from gateway.bank import BankAccount, Prenote, Transfer, UnusableCorrection, is_marked_questionable
from gateway.errors import OutcomeUnknown
from gateway.nacha import replies
from gateway.nacha.reading import ParsedEntry
from gateway.nacha.records import Entry, Reply
from storage.crypto.vault import Unreadable
from storage.errors import Unavailable
from storage.tables.operations.breaks import Break, BreakKind
from storage.tables.rails import ach_entries
from storage.tables.rails.ach_entries import StoredEntry
from storage.tables.rails.ach_files import FileState
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail

log = structlog.get_logger()

_Fault = tuple[BreakKind, str]


@dataclass(frozen=True, slots=True)
class _Seen:
    """Where and when a reply was read."""

    placed: ParsedEntry
    where: str  # for an operator
    subject: str  # the same whenever this reply is read
    today: date


@dataclass(frozen=True, slots=True)
class ReplyHandler:
    """Applies the returns and notifications of change (NOCs) in the bank's files."""

    nacha: NachaContext
    updates: TransferUpdates

    async def apply(self, name: str, placed: ParsedEntry, reply: Reply, today: date) -> list[Break]:
        """Apply one return or NOC from the named file, and return any break that it makes."""
        came_back, trace = placed.entry, reply.original_trace_number
        where = f"{name}, line {placed.line}: {reply.code} for trace number {trace}"
        subject = f"{trace} {reply.code} {came_back.trace_number} {came_back.amount_cents}"

        def as_breaks(kind: BreakKind, words: str, sent: StoredEntry | None = None) -> list[Break]:
            whose = (sent.user_id, sent.payment_id) if sent else ()
            about = (subject, f"{where} {words}.", came_back.amount_cents)
            return [Break(kind, Rail.ACH, today, *about, *whose)]

        try:
            traced = await self._traced(trace)
        except (Unreadable, ValueError, TypeError):
            return as_breaks(BreakKind.UNAPPLIED, "is about an entry that cannot be read")
        if len(found := _matches(came_back, reply, traced)) != 1:
            words = f"matches {len(found) or 'no'} entries that were sent"
            if traced and not found:
                words += f". {traced[0][0].ref} has that trace, and another account or amount"
            return as_breaks(BreakKind.UNMATCHED, words)
        ((sent, record),) = found
        try:
            fault = await self._apply(sent, record, reply, _Seen(placed, where, subject, today))
        except (OutcomeUnknown, Unavailable):
            raise
        except Refusal as refusal:
            fault = BreakKind.UNAPPLIED, f"was not applied: {refusal}"
        except Exception as error:
            log.exception("a reply could not be applied", subject=sent.ref)
            fault = BreakKind.UNAPPLIED, f"could not be applied: {type(error).__name__}"
        return as_breaks(*fault, sent) if fault else []

    async def _traced(self, trace_number: str) -> list[tuple[StoredEntry, Entry]]:
        if not trace_number.isdecimal():
            return []
        async with self.nacha.database.connection() as conn:
            traced = await ach_entries.by_trace(conn, trace_number)
        return [(each, entries.open_record(self.nacha.vault, each)) for each in traced]

    async def _apply(
        self, sent: StoredEntry, record: Entry, reply: Reply, seen: _Seen
    ) -> _Fault | None:
        assert sent.file_number
        # Nothing comes back of a file that the bank has not sent on.
        file = await acknowledge(self.nacha, sent.file_number, "replied to an entry of it")
        taken, account = file.state is not FileState.REJECTED, entries.account_of(record)
        if replies.is_known_change(reply):
            cause = f"{seen.where} is not valid, or can be read in more than one way."
            correction = replies.corrected(account, reply) or UnusableCorrection(
                seen.subject, cause
            )
            transfer = await self._transfer(sent, account)
            await self._record(
                replace(transfer, correction=correction, noc_code=reply.code), account
            )
        elif not replies.is_return(reply):
            return BreakKind.UNKNOWN_CODE, "was not applied"
        elif taken and sent.return_code in (None, reply.code):
            async with self.nacha.database.connection() as conn:
                await ach_entries.mark_returned(conn, sent.ref, reply.code)
            settled_on = local_date(file.settles_at, RAIL_ZONE)
            returned_on = replies.settlement_date(seen.placed, settled_on, seen.today)
            transfer = await self._returned(sent, account, reply)
            await self._record(replace(transfer, returned_on=returned_on), account)
            if not replies.is_known_return(reply):
                return BreakKind.UNKNOWN_CODE, "is not a known code, and was taken as a return"
        else:
            await self.updates.block(await self._returned(sent, account, reply))
            if taken:
                return BreakKind.UNAPPLIED, f"follows {sent.return_code} for the same entry"
        if not taken:
            return BreakKind.UNAPPLIED, "shows that the bank took a file that was rejected here"
        return None

    async def _transfer(self, sent: StoredEntry, account: BankAccount) -> Transfer:
        async with self.nacha.database.snapshot() as tx:
            (transfer,) = await transfers_of(tx, [sent])
        return replace(transfer, account=account)

    async def _returned(self, sent: StoredEntry, account: BankAccount, reply: Reply) -> Transfer:
        transfer = await self._transfer(replace(sent, return_code=reply.code), account)
        return replace(transfer, questionable=is_marked_questionable(reply.information))

    async def _record(self, transfer: Transfer, sent_to: BankAccount) -> None:
        prenote = Prenote(
            transfer.ref, sent_to, transfer.return_code, transfer.correction, transfer.noc_code
        )
        await self.updates.record(transfer if transfer.origin else prenote, sent_to)


def _matches(
    came_back: Entry, reply: Reply, traced: list[tuple[StoredEntry, Entry]]
) -> list[tuple[StoredEntry, Entry]]:
    found = [pair for pair in traced if replies.answers(came_back, reply, pair[1])]
    named = [pair for pair in found if pair[1].identification[:15] == came_back.identification]
    return named or found
