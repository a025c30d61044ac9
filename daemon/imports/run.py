"""`duly import`: the whole file in one transaction, or none of it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from actors.instructions import imports
from actors.instructions.imports import Row
from daemon.errors import CannotProceed
from daemon.imports.rows import Fault, ScheduleFile
from daemon.settings import Settings
from daemon.wiring import Store, open_ledger
from gateway.sandbox.stripe_objects import KnownCard, make_known
from storage import schedules
from storage.database import Duplicate, Transaction
from storage.records import Direction, PaymentMethod

_CHUNK_ROWS = 1000
_FAULTS_SHOWN = 200
_COLUMNS = {"amount_cents": "amount", "repeat.rrule": "repeat"}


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
                    cards = await _load(tx, store, chunk, summary, faults)
                    if settings.is_sandbox and not dry_run and not faults.count:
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
    tx: Transaction, store: Store, chunk: list[Row | Fault], summary: Summary, faults: _Faults
) -> list[PaymentMethod]:
    loaded = await imports.load(tx, store.vault, [row for row in chunk if isinstance(row, Row)])
    refused = [
        Fault(line, _COLUMNS.get(refusal.field or "", refusal.field), str(refusal))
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


def _tell_simulator(settings: Settings, cards: list[PaymentMethod]) -> None:
    """It refuses tokens that it does not know, as the real provider would."""
    with open_ledger(settings) as ledger:
        make_known(
            ledger,
            (
                KnownCard(c.customer, c.token, c.last4, c.expires.month, c.expires.year)
                for c in cards
            ),
        )
