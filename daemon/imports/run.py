"""`duly import`: the whole file in one transaction, or none of it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from actors.instructions import accounts, imports
from actors.instructions.imports import Row, SavedCard, Tokenise
from daemon.errors import CannotProceed
from daemon.imports.rows import Fault, ScheduleFile
from daemon.settings import Settings
from daemon.wiring import Store, open_ledger
from gateway.bank import BankProvider
from gateway.sandbox.stripe_objects import KnownCard, make_known
from storage import schedules
from storage.database import Duplicate, Transaction
from storage.records import Direction

_CHUNK_ROWS = 1000
_FAULTS_SHOWN = 200


@dataclass(slots=True)
class Summary:
    added: int = 0
    unchanged: int = 0
    debit_cents: int = 0
    credit_cents: int = 0


@dataclass(slots=True)
class _Faults:
    shown: list[Fault] = field(default_factory=list)
    count: int = 0

    def add(self, faults: list[Fault]) -> None:
        self.count += len(faults)
        self.shown += sorted(faults, key=lambda f: f.line)[: _FAULTS_SHOWN - len(self.shown)]

    def report(self) -> str:
        lines = [
            f"line {fault.line}{f', {fault.column}' if fault.column else ''}: {fault.detail}"
            for fault in self.shown
        ]
        if more := self.count - len(self.shown):
            lines.append(f"and {more:,} more")
        return "\n".join([*lines, "Nothing was imported."])


class _RollBack(Exception):
    pass


async def import_file(
    settings: Settings,
    store: Store,
    bank: BankProvider | None,
    file: ScheduleFile,
    *,
    dry_run: bool = False,
    only_user: str | None = None,
    on_progress: Callable[[int], None] = lambda _: None,
) -> Summary:
    """A dry run does all the same work, and then rolls it back."""
    summary, faults = Summary(), _Faults()
    try:
        with suppress(_RollBack):
            async with store.database.transaction("import", long=True) as tx:
                await schedules.lock_imports(tx)
                items = _of_user(file, only_user)
                while chunk := list(islice(items, _CHUNK_ROWS)):
                    for_real = not (
                        dry_run or faults.count or any(isinstance(i, Fault) for i in chunk)
                    )
                    tokenise = partial(accounts.tokenise, bank) if bank and for_real else None
                    cards = await _load(tx, store, chunk, tokenise, summary, faults)
                    if settings.is_sandbox and for_real and not faults.count:
                        _tell_simulator(settings, cards)
                    on_progress(chunk[-1].line)
                if faults.count:
                    raise CannotProceed(faults.report())
                if dry_run:
                    raise _RollBack
    except Duplicate:
        raise CannotProceed(
            "A name or a token in this file was taken while it was loading. "
            "Nothing was imported. Run it again to see which."
        ) from None
    return summary


def _of_user(file: ScheduleFile, user_id: str | None) -> Iterator[Row | Fault]:
    for item in file:
        if isinstance(item, Row) and user_id not in (None, item.user_id):
            yield Fault(item.line, "user_id", f"--user says that every row is {user_id}'s.")
        else:
            yield item


async def _load(
    tx: Transaction,
    store: Store,
    chunk: list[Row | Fault],
    tokenise: Tokenise | None,
    summary: Summary,
    faults: _Faults,
) -> list[SavedCard]:
    rows, timetable = (
        [row for row in chunk if isinstance(row, Row)],
        (await store.almanacs.of(tx)).timetable,
    )
    loaded = await imports.load(tx, store.vault, timetable, rows, tokenise)
    cards = {row.line for row in rows if isinstance(row.method, SavedCard)}
    refused = [
        Fault(line, _column(refusal.field, line in cards), str(refusal))
        for line, refusal in loaded.refused
    ]
    faults.add([fault for fault in chunk if isinstance(fault, Fault)] + refused)
    summary.added += len(loaded.added)
    summary.unchanged += loaded.unchanged
    for row in loaded.added:
        if row.terms.direction is Direction.DEBIT:
            summary.debit_cents += row.terms.amount_cents
        else:
            summary.credit_cents += row.terms.amount_cents
    return loaded.new_cards


def _tell_simulator(settings: Settings, cards: list[SavedCard]) -> None:
    """It refuses tokens that it does not know, as the real provider would."""
    with open_ledger(settings) as ledger:
        make_known(
            ledger,
            (
                KnownCard(c.customer, c.token, c.last4, c.expires.month, c.expires.year)
                for c in cards
            ),
        )


def _column(field: str | None, by_card: bool) -> str | None:
    """The column that holds what the API calls `field`."""
    method = "expires" if by_card else "verified"
    columns = {"amount_cents": "amount", "repeat.rrule": "repeat", "payment_method_id": method}
    return columns.get(field or "", field)
