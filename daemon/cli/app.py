"""The `duly` command: its options, and how its errors are printed."""

import sys
from collections.abc import Callable
from datetime import date, datetime
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, Any
from uuid import UUID

import typer
from pydantic import TypeAdapter, ValidationError

from actors.commands.schedule_imports.rows import Missed
from daemon import fields
from daemon.api.tokens import Scope
from daemon.cli import commands, core_commands, file_commands, ops_commands
from daemon.cli.listen import Listener
from daemon.cli.startup import tune_garbage_collector
from daemon.errors import CannotProceed, expected_error_message, sole_cause
from daemon.imports import nacha_order
from daemon.imports.cells import DateOrder
from daemon.imports.rows import ScheduleFile
from daemon.imports.table import HiddenRows, ReadOptions
from daemon.sandbox.demo.run import SAMPLE
from daemon.settings.general import Bind
from gateway.simulator.faults import Faults
from storage.model.payments import Direction
from storage.model.reasons import ReversalReason
from storage.tables.operations.audit_log import ActionFilter, ActionOutcome
from timers.rails import Rail

app = typer.Typer(
    help="Duly pays what is due, on the right day, exactly once.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _parser(kind: Any) -> Callable[[str], Any]:
    """Return a parser that checks an option's value as the API would check it."""

    def parse(text: str) -> Any:
        try:
            return TypeAdapter(kind).validate_python(text)
        except ValidationError as error:
            raise typer.BadParameter(fields.explain(error.errors())[0][1]) from None

    return parse


def _checked(kind: Any, metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, parser=_parser(kind), metavar=metavar, help=help)


def _share(fault: str) -> Any:
    return typer.Option(min=0, max=1, help=Faults.model_fields[fault].description)


def _amount(fault: str) -> Any:
    return typer.Option(min=0, max=600_000, help=Faults.model_fields[fault].description)


def _switch(fault: str) -> Any:
    return typer.Option(f"--{fault.replace('_', '-')}", help=Faults.model_fields[fault].description)


Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Encoding = Annotated[str, typer.Option(help="The file's encoding.", show_default="UTF-8")]
DateOrderOption = Annotated[
    DateOrder | None, typer.Option(help="How to read a date like 03/04/2027.")
]
SheetName = Annotated[str | None, typer.Option(help="Which of a workbook's sheets to read.")]
Ignored = Annotated[list[str] | None, typer.Option(help="A column to leave out. May be repeated.")]
DirectionOption = Annotated[
    Direction | None,
    typer.Option(help="For rows that give none: debit collects from an account, credit pays it."),
]
Hidden = Annotated[HiddenRows | None, typer.Option(help="What to do with a sheet's hidden rows.")]
OneUser = Annotated[str | None, _checked(fields.UserId, "ID", "Only this user's.")]
_FROM = _checked(fields.Date, "DATE", "The first day, in New York.", "--from")
_TO = _checked(fields.Date, "DATE", "The last day.", "--to")


def _refuse_unless(needed: str, **options: object) -> None:
    """Refuse any of these options that was given, since each applies only with `needed`."""
    for name in (name for name, given in options.items() if given):
        raise CannotProceed(f"--{name.replace('_', '-')} goes with {needed}. Leave it out.")


@app.command()
def demo(
    file: Annotated[
        Path, typer.Argument(help="Schedules as CSV or .xlsx.", show_default="a sample")
    ] = SAMPLE,
    first: Annotated[date | None, _checked(fields.Date, "DATE", "The first day.", "--from")] = None,
    months: Annotated[int, typer.Option(min=1, max=120, help="How long to run.")] = 3,
    out: Annotated[Path, typer.Option(help="For a receipt and a statement.")] = Path("duly-demo"),
    encoding: Encoding = "utf-8-sig",
    date_order: DateOrderOption = None,
    sheet: SheetName = None,
    ignore_column: Ignored = None,
    direction: DirectionOption = None,
    hidden_rows: Hidden = None,
    stays_up: Annotated[
        bool, typer.Option("--serve", help="Then leave its console running.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Import schedules into a throwaway sandbox, pay months of them in seconds, and audit."""
    reading = ReadOptions(encoding, date_order, sheet, ignore_column or (), direction, hidden_rows)
    if not commands.demo(ScheduleFile(file, reading), first, months, out, stays_up, as_json):
        raise typer.Exit(1)


@app.command()
def serve(
    shard: Annotated[int | None, typer.Option(min=0, help="Own this shard only.")] = None,
) -> None:
    """Run the daemon. With no settings, it is a sandbox that keeps its data between runs."""
    commands.serve(shard)


@app.command()
def migrate(as_json: Json = False) -> None:
    """Create or upgrade the database's schema."""
    commands.migrate(as_json)


@app.command()
def check(as_json: Json = False) -> None:
    """Test the settings, database, keys, providers and mail. Exits 1 if any must be fixed."""
    if not commands.check(as_json):
        raise typer.Exit(1)


@app.command()
def hold(
    reason: Annotated[str, _checked(fields.Line, "TEXT", "For the audit log.")],
    rail: Annotated[
        Rail | None, typer.Argument(show_default="all of them", case_sensitive=False)
    ] = None,
    restored: Annotated[
        bool, typer.Option("--restored", help="Place the restore hold instead.")
    ] = False,
) -> None:
    """Stop releasing payments, even with no daemon running. `duly ops lift` lifts the hold."""
    if restored and rail:
        raise CannotProceed("A restore holds every rail. Leave the rail out.")
    commands.hold([rail] if rail else list(Rail), reason, restored)


@app.command()
def reshard(
    shards: Annotated[int, typer.Argument(min=1, max=256, help="The new number of shards.")],
    as_json: Json = False,
) -> None:
    """Change the number of shards. Every daemon must be stopped."""
    commands.reshard(shards, as_json)


app.add_typer(ops_commands.app, name="ops")
app.add_typer(core_commands.app, name="core")


@app.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(help="Schedules as CSV or .xlsx, or a Nacha file.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check it, and keep nothing.")] = False,
    user: Annotated[str | None, _checked(fields.UserId, "ID", "Whose file it is.")] = None,
    encoding: Encoding = "utf-8-sig",
    date_order: DateOrderOption = None,
    sheet: SheetName = None,
    ignore_column: Ignored = None,
    direction: DirectionOption = None,
    hidden_rows: Hidden = None,
    missed: Annotated[
        Missed | None, typer.Option(help="For due dates between paid_through and today.")
    ] = None,
    listing: Annotated[
        bool, typer.Option("--list", help="With --dry-run, print each row's first payment.")
    ] = False,
    value_date: Annotated[
        date | None, _checked(fields.Date, "DATE", "In place of a Nacha file's effective date.")
    ] = None,
    funding_account: Annotated[
        str | None, _checked(fields.Name, "NAME", "Send a Nacha file's credits once it covers all.")
    ] = None,
    wait_days: Annotated[int, typer.Option(min=0, max=30, help="Days to wait for funding.")] = 0,
    allow_repeat: Annotated[
        bool,
        typer.Option("--allow-repeat", help="Pay a Nacha file that looks like an earlier one."),
    ] = False,
    replaces: Annotated[
        UUID | None, _checked(UUID, "BATCH", "Cancel this batch, and take the file in its place.")
    ] = None,
    reversal_reason: Annotated[
        ReversalReason | None, typer.Option(help="Why a Nacha file's REVERSAL batches were made.")
    ] = None,
    submitted_by: Annotated[
        str | None, _checked(fields.Name, "NAME", "Who submits it, if it needs approval.")
    ] = None,
    funded_from: Annotated[
        UUID | None, _checked(UUID, "METHOD", "The core account that pays a Nacha file's credits.")
    ] = None,
    credited_to: Annotated[
        UUID | None, _checked(UUID, "METHOD", "The core account that gets a Nacha file's debits.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Load schedules or payments: all of the file or none of it. A second run adds nothing."""
    if not nacha_order.is_nacha(file):
        _refuse_unless("a Nacha file", value_date=value_date, funding_account=funding_account)
        _refuse_unless("a Nacha file", allow_repeat=allow_repeat, replaces=replaces)
        _refuse_unless("a Nacha file", reversal_reason=reversal_reason)
        _refuse_unless("a Nacha file", funded_from=funded_from, credited_to=credited_to)
        _refuse_unless("--dry-run", list=listing and not dry_run)
        reading = ReadOptions(
            encoding, date_order, sheet, ignore_column or (), direction, hidden_rows
        )
        schedules = ScheduleFile(file, reading)
        file_commands.import_schedules(
            schedules, dry_run, listing, user, missed, submitted_by, as_json
        )
        return
    _refuse_unless("a spreadsheet", list=listing, sheet=sheet, ignore_column=ignore_column)
    _refuse_unless("a spreadsheet", direction=direction, hidden_rows=hidden_rows, missed=missed)
    _refuse_unless("--funding-account", wait_days=wait_days and not funding_account)
    if user is None:
        raise CannotProceed("Say whose payments these are, with --user.")
    if file.stat().st_size > nacha_order.MAX_FILE_BYTES:
        raise CannotProceed(nacha_order.TOO_LARGE)
    with file.open("rb") as content:
        options = (encoding, value_date, funding_account, wait_days, dry_run)
        order = nacha_order.NachaImport(
            user,
            content,
            *options,
            allow_repeat,
            replaces,
            reversal_reason,
            {},
            submitted_by,
            funded_from,
            credited_to,
        )
        if not file_commands.import_nacha(file.name, order, as_json):
            raise typer.Exit(1)


export = typer.Typer(help="Print Duly's records as CSV.", no_args_is_help=True)
app.add_typer(export, name="export")


def _check_order(first: date | None, last: date | None) -> None:
    if first and last and last < first:
        raise CannotProceed("--to is before --from. Swap them.")


@export.command("schedules")
def export_schedules(user: OneUser = None) -> None:
    """Print the open schedules, in the form that import reads. Exits 1 if any is left out."""
    if not file_commands.export_schedules(user):
        raise typer.Exit(1)


@export.command("payments")
def export_payments(
    first: Annotated[date, _checked(fields.Date, "DATE", "The first value date.", "--from")],
    last: Annotated[date, _checked(fields.Date, "DATE", "The last value date.", "--to")],
    user: OneUser = None,
) -> None:
    """Print the payments for a range of value dates."""
    _check_order(first, last)
    file_commands.export_payments(user, first, last)


@export.command("settlement")
def export_settlement(first: Annotated[date, _FROM], last: Annotated[date, _TO]) -> None:
    """Print what each provider's statement should show for each day."""
    _check_order(first, last)
    file_commands.export_settlement(first, last)


@export.command("audit-log")
def export_audit_log(
    first: Annotated[date | None, _FROM] = None,
    last: Annotated[date | None, _TO] = None,
    actor: Annotated[str | None, _checked(fields.Line, "NAME", "Only this person's.")] = None,
    action: Annotated[str | None, _checked(fields.Name, "NAME", "Such as releaseParked.")] = None,
    outcome: Annotated[ActionOutcome | None, typer.Option(help="Only those that ended so.")] = None,
) -> None:
    """Print what staff have done, newest first."""
    _check_order(first, last)
    file_commands.export_audit_log(ActionFilter(first, last, actor, action, outcome))


@app.command()
def books(
    day: Annotated[str | None, typer.Argument(metavar="[DATE]", help="One day.")] = None,
    first: Annotated[date | None, _FROM] = None,
    last: Annotated[date | None, _TO] = None,
) -> None:
    """Print all that was posted on a day, or on a range of days, as CSV with control totals."""
    if day and not (first or last):
        first = last = _parser(fields.Date)(day)
    elif day or not (first and last):
        raise CannotProceed("Give either one date, or both --from and --to.")
    _check_order(first, last)
    file_commands.export_books(first, last)


@app.command()
def preview(
    file: Annotated[Path, typer.Argument(help="A schedule as JSON, or - for standard input.")],
    now: Annotated[datetime | None, _checked(fields.Instant, "INSTANT", "As if made then.")] = None,
    count: Annotated[int, typer.Option(min=1, max=10_000, help="How many dates.")] = 12,
    as_json: Json = False,
) -> None:
    """Show the dates that a schedule would be paid on. It needs no database."""
    commands.preview(file, now, count, as_json)


@app.command()
def token(
    user: Annotated[str, _checked(fields.UserId, "ID", "The token's subject.")],
    scope: Annotated[list[Scope] | None, typer.Option(help="May be given more than once.")] = None,
    as_json: Json = False,
) -> None:
    """Print a bearer token for the sandbox, good for a day."""
    commands.token(user, scope or [], as_json)


@app.command()
def sandbox(
    bind: Annotated[str, _checked(Bind, "HOST:PORT", "Where to listen.")] = "127.0.0.1:12111",
    declines: Annotated[float, _share("declines")] = 0,
    lost_replies: Annotated[float, _share("lost_replies")] = 0,
    errors_before: Annotated[float, _share("errors_before")] = 0,
    errors_after: Annotated[float, _share("errors_after")] = 0,
    dependency_errors: Annotated[float, _share("dependency_errors")] = 0,
    throttles: Annotated[float, _share("throttles")] = 0,
    forgotten_keys: Annotated[float, _share("forgotten_keys")] = 0,
    latency_ms: Annotated[int, _amount("latency_ms")] = 0,
    requests_per_second: Annotated[int, _amount("requests_per_second")] = 0,
    pending_seconds: Annotated[int, _amount("pending_seconds")] = 0,
    acknowledgement_delay_seconds: Annotated[int, _amount("acknowledgement_delay_seconds")] = 0,
    key_revoked: Annotated[bool, _switch("key_revoked")] = False,
    account_disabled: Annotated[bool, _switch("account_disabled")] = False,
    card_numbers_refused: Annotated[bool, _switch("card_numbers_refused")] = False,
    core_down: Annotated[bool, _switch("core_down")] = False,
    seed: Annotated[int, _amount("seed")] = 0,
) -> None:
    """Run the provider simulator on its own. A fault's share is a chance from 0 to 1."""
    options = locals()
    commands.sandbox(bind, Faults(**{name: options[name] for name in Faults.model_fields}))


@app.command()
def audit(
    since: Annotated[
        date | None, _checked(fields.Date, "DATE", "Only this value date and later ones.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check the invariants, and Duly's records against the provider's. Exits 1 on any finding."""
    if not commands.audit(since, as_json):
        raise typer.Exit(1)


@app.command()
def listen(
    type: Annotated[
        str | None, typer.Option(help="Types like payment.settled or 'payment.*', by commas.")
    ] = None,
    user: Annotated[str | None, _checked(fields.UserId, "ID", "Only this user's.")] = None,
    cursor: Annotated[str, typer.Option(help="Where to begin. '' is the oldest item.")] = "now",
    forward_to: Annotated[
        str | None, typer.Option(metavar="URL", help="Send each as a webhook, to this machine.")
    ] = None,
    secret: Annotated[
        str | None, typer.Option(help="Signs those.", show_default="a new one, which is printed")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each item as JSON.")] = False,
) -> None:
    """Print every change as it happens, until Ctrl-C."""
    Listener(cursor, user, type, forward_to, secret, as_json).run()


@app.command()
def rekey(as_json: Json = False) -> None:
    """Encrypt all data again under the first key. Daemons may run, and it may be interrupted."""
    commands.rekey(as_json)


@app.command()
def archive(
    keep_months: Annotated[int, typer.Option(min=3, max=1200, help="Whole months to leave.")] = 13,
    tablespace: Annotated[str | None, _checked(fields.Name, "NAME", "Where to keep it.")] = None,
    as_json: Json = False,
) -> None:
    """Move old months' records to the archive's tables. They are read there as before."""
    commands.archive(keep_months, tablespace, as_json)


@app.command()
def forecast(
    days: Annotated[int, typer.Option(min=1, max=366, help="How far to look.")] = 7,
    as_json: Json = False,
) -> None:
    """Show what is coming on each rail and window, and whether it will drain in time."""
    commands.forecast(days, as_json)


@app.command()
def sanctions(
    sdn: Annotated[Path, typer.Argument(help="OFAC's sdn.csv.")],
    alt: Annotated[Path | None, typer.Argument(help="Its aliases, alt.csv.")] = None,
    allow_shorter: Annotated[
        bool, typer.Option("--allow-shorter", help="Take a much shorter list.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Load OFAC's list as the newest version. Running daemons use it at once."""
    commands.sanctions(sdn, alt, allow_shorter, as_json)


def main() -> None:
    """Run the command, and print an expected error as a sentence with no traceback."""
    tune_garbage_collector()
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app()
    except BaseException as raised:
        if isinstance(sole_cause(raised), KeyboardInterrupt):
            sys.exit(130)
        if (message := expected_error_message(raised)) is None:
            raise
        sys.exit(message)
