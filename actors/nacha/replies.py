"""Matching a return or a notification of change to the entry that it is about, and applying it."""

from dataclasses import dataclass, replace
from datetime import date

import structlog

from actors.bank.news import BankNews
from actors.nacha import entries
from actors.nacha.provider import Office, transfers_of
from actors.nacha.states import acknowledge
from actors.rules.refusals import Refusal
from gateway.bank import BankAccount, Prenote
from gateway.errors import Unanswered
from gateway.nacha import replies
from gateway.nacha.reading import Placed
from gateway.nacha.records import ACCOUNT_TYPES, Entry, Reply
from storage import ach_entries
from storage.ach_entries import StoredEntry
from storage.ach_files import FileState
from storage.database import Unavailable
from storage.exceptions import Break, BreakKind
from timers.rails import Rail

log = structlog.get_logger()

_Trouble = tuple[BreakKind, str]


@dataclass(frozen=True, slots=True)
class Replies:
    office: Office
    news: BankNews

    async def apply(self, name: str, placed: Placed, reply: Reply, today: date) -> list[Break]:
        came_back, trace = placed.entry, reply.original_trace_number
        where = f"{name}, line {placed.line}: {reply.code} for trace number {trace}"
        subject = f"{trace} {reply.code} {came_back.trace_number} {came_back.amount_cents}"

        def broken(kind: BreakKind, words: str, sent: StoredEntry | None = None) -> list[Break]:
            whose = (sent.user_id, sent.payment_id) if sent else ()
            about = (subject, f"{where} {words}.", came_back.amount_cents)
            return [Break(kind, Rail.ACH, today, *about, *whose)]

        traced = await self._traced(trace)
        if len(found := _matches(came_back, reply, traced)) != 1:
            words = f"matches {len(found) or 'no'} entries that were sent"
            if traced and not found:
                words += f". {traced[0][0].ref} has that trace, and another account or amount"
            return broken(BreakKind.UNMATCHED, words)
        ((sent, record),) = found
        try:
            trouble = await self._apply(sent, record, reply)
        except (Unanswered, Unavailable):
            raise
        except Refusal as refusal:
            trouble = BreakKind.UNAPPLIED, f"was not applied: {refusal}"
        except Exception as error:
            log.exception("a reply could not be applied", subject=sent.ref)
            trouble = BreakKind.UNAPPLIED, f"could not be applied: {type(error).__name__}"
        return broken(*trouble, sent) if trouble else []

    async def _traced(self, trace_number: str) -> list[tuple[StoredEntry, Entry]]:
        if not trace_number.isdecimal():
            return []
        async with self.office.database.session() as session:
            traced = await ach_entries.by_trace(session, trace_number)
        return [(each, entries.open_record(self.office.vault, each)) for each in traced]

    async def _apply(self, sent: StoredEntry, record: Entry, reply: Reply) -> _Trouble | None:
        account = BankAccount(
            record.routing_number, record.account_number, ACCOUNT_TYPES[record.code[0]]
        )
        taken = await self._take_as_acknowledgement(sent)
        if correction := replies.corrected(account, reply):
            await self._record(sent, None, correction, account)
        elif replies.is_known_change(reply):
            return BreakKind.UNAPPLIED, "was not applied: its new numbers are not valid"
        elif not replies.is_return(reply):
            return BreakKind.UNKNOWN_CODE, "was not applied"
        elif taken and sent.return_code in (None, reply.code):
            await self._record(sent, reply.code, None, account)
            if not replies.is_known_return(reply):
                return BreakKind.UNKNOWN_CODE, "is not a known code, and was taken as a return"
        else:
            await self.news.block(sent.user_id, sent.token, reply.code)
            if taken:
                return BreakKind.UNAPPLIED, f"follows {sent.return_code} for the same entry"
        if not taken:
            return BreakKind.UNAPPLIED, "shows that the bank took a file that was rejected here"
        return None

    async def _take_as_acknowledgement(self, sent: StoredEntry) -> bool:
        """Nothing comes back of a file that the bank has not sent on. False if it is rejected."""
        assert sent.file_number
        file = await acknowledge(self.office, sent.file_number, "replied to an entry of it")
        return file.state is not FileState.REJECTED

    async def _record(
        self,
        sent: StoredEntry,
        return_code: str | None,
        correction: BankAccount | None,
        sent_to: BankAccount,
    ) -> None:
        async with self.office.database.transaction("bank") as tx:
            if return_code:
                await ach_entries.mark_returned(tx, sent.ref, return_code)
            sent = replace(sent, return_code=sent.return_code or return_code)
            (transfer,) = await transfers_of(tx, [sent])
        if transfer.origin:
            await self.news.record(replace(transfer, correction=correction), sent_to)
        else:
            await self.news.record(Prenote(sent.ref, return_code is not None, correction), sent_to)


def _matches(
    came_back: Entry, reply: Reply, traced: list[tuple[StoredEntry, Entry]]
) -> list[tuple[StoredEntry, Entry]]:
    found = [pair for pair in traced if replies.answers(came_back, reply, pair[1])]
    named = [pair for pair in found if pair[1].identification[:15] == came_back.identification]
    return named or found
