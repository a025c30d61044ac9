"""What `duly import`, `duly export` and `duly books` do."""

import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from datetime import date
from functools import partial
from typing import Any, TypeVar

from actors.commands.methods.providers import MethodProviders
from actors.commands.schedule_imports.rows import AddedSchedule, Missed
from actors.operations.reports import audit_log_file, books, settlement_report
from daemon.cli import display, exports
from daemon.cli.audited import audited
from daemon.cli.startup import command_settings, database_of, run_command
from daemon.imports.nacha_file import import_payments
from daemon.imports.nacha_order import NachaImport, Report
from daemon.imports.rows import ScheduleFile, repeat_as_text
from daemon.imports.schedule_file import Summary, import_file
from daemon.sandbox.simulator import register_cards
from daemon.settings.general import Settings
from daemon.store import Store, open_store
from daemon.wiring import open_processors
from gateway.money import dollars
from gateway.rendering.spreadsheets import amount, csv_rows
from gateway.rendering.words import counted
from storage.model.schedules import Schedule
from storage.tables.operations.audit_log import ActionFilter

T = TypeVar("T")

_READ = "Read {:,} lines"
_ROWS_NOTED = 10
_LISTED = (
    *("line", "user_id", "name", "amount", "due_date", "value_date", "release_at", "missed"),
    *("direction", "repeat", "holder_name", "last4"),
)


@dataclass(slots=True)
class _AddedRows:
    """A callback that notes the rows that may surprise and, if asked, lists first payments."""

    listing: bool
    as_json: bool
    missed: Missed | None
    listed: list[dict[str, Any]] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list)
    _notes_left_out: int = 0

    def __call__(self, added: AddedSchedule) -> None:
        row, terms, first = added.row, added.row.terms, added.first
        if added.missed:
            fate = "paid now" if self.missed is Missed.PAY else "skipped"
            self._note(row.line, f"Its due dates from {added.missed} until today are {fate}.")
        if added.first_due and added.first_due != terms.start:
            self._note(
                row.line,
                f"Its start, {terms.start}, is not one of the dates of its repeat, "
                f"so the series begins on {added.first_due}.",
            )
        if not self.listing:
            return
        dates = (first.due_date, first.value_date, first.release_at) if first else (None,) * 3
        cells = (
            *(row.line, row.user_id, terms.name, amount(terms.amount_cents), *dates, added.missed),
            *(terms.direction, repeat_as_text(terms.repeat), added.holder_name, added.last4),
        )
        if self.as_json:
            self.listed.append(dict(zip(_LISTED, cells, strict=True)))
        else:
            sys.stdout.buffer.write(csv_rows([cells]))

    def notes(self) -> list[str]:
        more = (
            f"{self._notes_left_out:,} more notes are left out. --dry-run --list shows every row."
        )
        return [*self._notes, more] if self._notes_left_out else self._notes

    def _note(self, line: int, text: str) -> None:
        if len(self._notes) < _ROWS_NOTED:
            self._notes.append(f"line {line}: {text}")
        else:
            self._notes_left_out += 1


def import_schedules(
    file: ScheduleFile,
    dry_run: bool,
    listing: bool,
    user: str | None,
    missed: Missed | None,
    submitted_by: str | None,
    as_json: bool,
) -> None:
    rows = _AddedRows(listing, as_json, missed)
    if listing and not as_json:
        sys.stdout.buffer.write(csv_rows([_LISTED]))

    async def load(settings: Settings, store: Store, providers: MethodProviders) -> Summary:
        return await import_file(
            store,
            providers,
            file,
            dry_run=dry_run,
            only_user=user,
            missed=missed,
            submitted_by=submitted_by,
            on_progress=display.Progress(_READ),
            on_added=rows,
            on_new_cards=partial(register_cards, settings),
        )

    summary = _import(load, None if dry_run else file.path.name)
    notes = rows.notes()
    if file.sheets_not_read:
        others = ", ".join(f'"{name}"' for name in file.sheets_not_read)
        notes = [f'Only the sheet "{file.sheet_read}" was read, and not {others}.', *notes]
    if as_json:
        extras = {"notes": notes} if notes else {}
        display.json(
            asdict(summary) | extras | ({"first_payments": rows.listed} if listing else {})
        )
        return
    if not listing:
        _show_totals(summary, dry_run)
    for note in notes:
        (display.progress if listing else display.say)(note)


def import_nacha(name: str, order: NachaImport, as_json: bool) -> bool:
    """Import a Nacha file, and return whether it was accepted or, in a dry run, would be."""

    async def load(_: Settings, store: Store, providers: MethodProviders) -> Report:
        async with (
            store.database.transaction("import", long=True) as tx,
            tx.savepoint(undo=order.dry_run),
        ):
            return await import_payments(tx, store, providers, order, display.Progress(_READ))

    report = _import(load, None if order.dry_run else f"{name} for {order.user_id}")
    if as_json:
        display.json(report)
        return not report.findings
    _show_totals(report, order.dry_run)
    for note in report.notes:
        display.say(note)
    if report.findings:
        display.say("\n".join(["", "A real import would be refused:", *report.findings]))
    elif report.added and not order.dry_run:
        display.say(f"This is batch {report.batch_id}.")
    return not report.findings


def export_schedules(user: str | None) -> bool:
    """Print the open schedules as CSV, and return whether nothing was left out."""
    omissions = 0

    def on_omission(schedule: Schedule, why: str) -> None:
        nonlocal omissions
        omissions += 1
        display.progress(f'"{schedule.name}" of {schedule.user_id}: {why}')

    async def write(_: Settings, store: Store) -> None:
        async with store.database.snapshot(long=True) as tx:
            await _print(exports.schedules_as_csv(tx, store.vault, user, on_omission))

    _export("exportSchedules", user or "every user", write)
    if omissions:
        display.progress(f"The export is incomplete: it has {counted(omissions, 'omission')}.")
    return not omissions


def export_payments(user: str | None, first: date, last: date) -> None:
    async def write(_: Settings, store: Store) -> None:
        async with store.database.snapshot(long=True) as tx:
            await _print(exports.payments_as_csv(tx, user, first, last))

    _export("exportPayments", f"{user or 'every user'}, {first} to {last}", write)


def export_books(first: date, last: date) -> None:
    async def write(settings: Settings, store: Store) -> None:
        await _print(books.as_csv(store.database, first, last, settings.ledger.accounts))

    _export("getBooks", f"{first} to {last}", write)


def export_settlement(first: date, last: date) -> None:
    async def write(_: Settings, store: Store) -> None:
        await _print(settlement_report.as_csv(store.database, first, last))

    _export("getSettlementReport", f"{first} to {last}", write)


def export_audit_log(only: ActionFilter) -> None:
    async def write(_: Settings, store: Store) -> None:
        await _print(audit_log_file.as_csv(store.database, only))

    asked = [f"{name} {value}" for name, value in asdict(only).items() if value]
    _export("exportAuditLog", ", ".join(asked) or "every line", write)


def _export(action: str, subject: str, write: Callable[[Settings, Store], Awaitable[None]]) -> None:
    async def run() -> None:
        async with open_store(settings) as store, audited(store, action, subject):
            await write(settings, store)

    settings = command_settings()
    run_command(run)


async def _print(chunks: AsyncIterator[bytes]) -> None:
    async for chunk in chunks:
        sys.stdout.buffer.write(chunk)


def _import(
    load: Callable[[Settings, Store, MethodProviders], Awaitable[T]], subject: str | None
) -> T:
    """Run an import. A dry run has no `subject`, and no line in the audit log."""

    async def run() -> T:
        async with (
            open_store(settings) as store,
            audited(store, "import", subject) if subject else nullcontext(),
            open_processors(settings, store, store.database) as deps,
        ):
            return await load(settings, store, deps.processors.for_methods)

    settings = command_settings(calls_provider=True)
    result = run_command(run)
    if not settings.database_url:  # as when the daemons' settings have been forgotten
        display.progress(f"No database is set, so this was in {database_of(settings)}.")
    return result


def _show_totals(totals: Summary | Report, dry_run: bool) -> None:
    counts = [f"{totals.added:,}", f"{totals.unchanged:,}"]
    amounts = [dollars(totals.debit_cents), dollars(totals.credit_cents)]
    headings = ["Would add" if dry_run else "Added", "Unchanged", "Debits", "Credits"]
    display.table(headings, [counts + amounts], figures_from=0)
