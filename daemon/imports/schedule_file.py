"""Importing schedules: the whole file in one transaction, or none of it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from actors.commands.methods.providers import MethodProviders
from actors.commands.schedule_imports.importer import ScheduleImporter
from actors.commands.schedule_imports.rows import (
    AddedSchedule,
    LoadedRows,
    Missed,
    SavedCard,
    ScheduleRow,
)
from daemon.errors import CannotProceed
from daemon.imports.rows import Fault, ScheduleFile
from daemon.store import Store
from storage.errors import Duplicate
from storage.model.payments import Direction
from storage.tables.installation import installation

_CHUNK_ROWS = 1000
_FAULTS_SHOWN = 50_000


@dataclass(slots=True)
class Summary:
    """How many schedules an import added or left unchanged, and the sums of those added."""

    added: int = 0
    unchanged: int = 0
    debit_cents: int = 0
    credit_cents: int = 0

    def add(self, loaded: LoadedRows) -> None:
        self.added += len(loaded.added)
        self.unchanged += loaded.unchanged
        for terms in (added.row.terms for added in loaded.added):
            self.debit_cents += terms.amount_cents * (terms.direction is Direction.DEBIT)
            self.credit_cents += terms.amount_cents * (terms.direction is Direction.CREDIT)


@dataclass(slots=True)
class _Faults:
    shown: list[Fault] = field(default_factory=list)
    count: int = 0
    # One option fixes every row that has no direction, so that fault is shown once.
    _of_direction: Counter[str] = field(default_factory=Counter)

    def add(self, faults: list[Fault]) -> None:
        for fault in sorted(faults, key=lambda f: f.line):
            if "--direction" in fault.detail:
                self._of_direction[fault.detail] += 1
                if self._of_direction[fault.detail] > 1:
                    continue
            self.count += 1
            if len(self.shown) < _FAULTS_SHOWN:
                self.shown.append(fault)

    def _as_text(self, fault: Fault) -> str:
        alike = max(self._of_direction[fault.detail] - 1, 0)
        lines = f"line {fault.line}{f' and {alike:,} more' if alike else ''}"
        return f"{lines}{f', {fault.column}' if fault.column else ''}: {fault.detail}"

    def report(self) -> str:
        lines = list(map(self._as_text, self.shown))
        if more := self.count - len(self.shown):
            lines.append(f"and {more:,} more")
        return "\n".join([*lines, "Nothing was imported."])


async def import_file(
    store: Store,
    providers: MethodProviders,
    file: ScheduleFile,
    *,
    dry_run: bool = False,
    only_user: str | None = None,
    missed: Missed | None = None,
    submitted_by: str | None = None,
    on_progress: Callable[[int], None] = lambda _: None,
    on_added: Callable[[AddedSchedule], None] = lambda _: None,
    on_new_cards: Callable[[list[SavedCard]], None] = lambda _: None,
) -> Summary:
    """Import a file of schedules. A dry run does all the same work, and then rolls it back."""
    summary, faults, items = Summary(), _Faults(), _of_user(file, only_user)
    try:
        async with (
            store.database.transaction("import", long=True) as tx,
            tx.savepoint(undo=dry_run),
        ):
            await installation.begin_import(tx, store.vault)
            timetable = (await store.reference_cache.of(tx)).timetable
            importer = ScheduleImporter(
                tx,
                store.vault,
                timetable,
                providers=providers,
                missed=missed,
                submitted_by=submitted_by,
            )
            while chunk := list(islice(items, _CHUNK_ROWS)):
                rows = [row for row in chunk if isinstance(row, ScheduleRow)]
                for_real = not (dry_run or faults.count or len(rows) < len(chunk))
                loaded = await importer.load(rows, for_real=for_real)
                faults.add(_faults_of(chunk, loaded))
                summary.add(loaded)
                if for_real and not faults.count:
                    on_new_cards(loaded.new_cards)
                for added in loaded.added:
                    on_added(added)
                on_progress(chunk[-1].line)
            await importer.flush()
            if faults.count:
                raise CannotProceed(faults.report())
    except* Duplicate:
        raise CannotProceed(
            "A name or a token in this file was taken while it was loading. "
            "Nothing was imported. Run it again to see which."
        ) from None
    return summary


def _of_user(file: ScheduleFile, user_id: str | None) -> Iterator[ScheduleRow | Fault]:
    for item in file:
        if isinstance(item, ScheduleRow) and user_id not in (None, item.user_id):
            yield Fault(item.line, "user_id", f"--user says that every row is {user_id}'s.")
        else:
            yield item


def _faults_of(chunk: list[ScheduleRow | Fault], loaded: LoadedRows) -> list[Fault]:
    rows = {row.line: row for row in chunk if isinstance(row, ScheduleRow)}
    return [fault for fault in chunk if isinstance(fault, Fault)] + [
        Fault(line, _column(refusal.field, rows[line]), str(refusal))
        for line, refusal in loaded.refused
    ]


def _column(field: str | None, row: ScheduleRow) -> str | None:
    """Return the column that holds what the API calls `field`."""
    method = "expires"
    if not isinstance(row.method, SavedCard):
        method = "mandate_expires" if row.method.mandate and row.method.verified else "verified"
    columns = {"amount_cents": "amount", "repeat.rrule": "repeat", "payment_method_id": method}
    return columns.get(field or "", field)
