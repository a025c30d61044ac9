"""What each command does. `daemon.cli.app` declares their options."""

import signal
import sys
from dataclasses import asdict
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import anyio
import orjson
import structlog
import trio
from pydantic import ValidationError

from actors.commands.reference_data import load_list
from actors.operations import forecast as forecasts
from actors.operations.audit import AuditReport, run_audit
from actors.operations.upgrade_report import UpgradeReport, upgrade_report
from daemon.api.fields.schedules import PreviewIn
from daemon.api.middleware import MAX_BODY_BYTES
from daemon.api.tokens import Scope, sandbox_token
from daemon.cli import display
from daemon.cli.audited import audited, command_actor
from daemon.cli.check import check_all, show
from daemon.cli.rekey import rekey as rekey_all
from daemon.cli.startup import command_settings, database_of, run_command
from daemon.console.sign_in import sandbox_link
from daemon.errors import CannotProceed
from daemon.fields import explain
from daemon.imports.rows import ScheduleFile
from daemon.logs import configure_logs
from daemon.sandbox.demo import report as demo_report
from daemon.sandbox.demo import troubles
from daemon.sandbox.demo.run import run_demo
from daemon.sandbox.simulator import open_ledger
from daemon.serve import Daemon
from daemon.serve import serve as serve_until_signalled
from daemon.settings.general import Settings, load_settings
from daemon.store import Store, open_store
from daemon.web import open_port, serving
from daemon.wiring import open_processors
from gateway.ofac import read_sdn
from gateway.rendering.words import counted
from gateway.simulator.faults import Faults
from gateway.simulator.server import Simulator
from storage.model.operator.rails import RailHold
from storage.model.users import User
from storage.postgres.database import Transaction
from storage.tables.installation import restore_holds, shards
from storage.tables.operations import archive as archives
from storage.tables.operations import audit_log
from storage.tables.rails import rail_holds
from storage.tables.users.sanctions import ListVersion
from timers.local import DEFAULT_ZONE
from timers.rails import Rail

log = structlog.get_logger()


def serve(shard: int | None) -> None:
    trio.run(serve_until_signalled, command_settings(serves=True), shard)


def demo(
    file: ScheduleFile, first: date | None, months: int, out: Path, stays_up: bool, as_json: bool
) -> bool:
    """Run the demo and print its report. Return whether its audit was clean."""

    async def run() -> bool:
        async with run_demo(file, first, months, out, display.progress, stays_up=stays_up) as (
            result,
            daemon,
        ):
            if stays_up:
                display.progress("Making a few things go wrong, for the console")
                await troubles.stage(daemon)
            display.json(result) if as_json else demo_report.show(result)
            if stays_up:
                await _serve_the_demo(daemon)
        return not result.audit.finding_count

    configure_logs("warning")
    return run_command(run)


async def _serve_the_demo(daemon: Daemon) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        print(
            "\nThe sandbox is still running. Open one of these, and press Ctrl-C when you are done."
        )
        for name, role in (
            ("ana", Scope.OPERATOR),
            ("ben", Scope.OPERATOR),
            ("sam", Scope.SUPPORT),
        ):
            link = sandbox_link(daemon.services.settings, daemon.admin_url, name, role)
            print(f"\n{name} ({role}): {link}", flush=True)
        await anext(signals)


def migrate(as_json: bool) -> None:
    async def run(settings: Settings) -> tuple[Store, UpgradeReport]:
        async with (
            open_store(settings, migrate=True) as store,
            store.database.connection(long=True) as conn,
        ):
            if applied := ", ".join(store.migrations_applied):
                await audit_log.record_action(conn, command_actor(), "migrate", applied)
            return store, await upgrade_report(conn, sends_tel=settings.sends_files)

    settings = command_settings()
    store, report = run_command(lambda: run(settings))
    applied, stamp = store.migrations_applied, store.installation
    if as_json:
        result = {"applied": applied, "mode": stamp.mode, "shards": stamp.shards}
        display.json(result | asdict(report))
        return
    display.say(f"Applied {', '.join(applied)}." if applied else "The schema is up to date.")
    display.say(f"This is a {stamp.mode} database with {counted(stamp.shards, 'shard')}.")
    for fate, listed in (("be parked", report.will_park), ("go as TEL", report.will_go_as_tel)):
        for each in listed:
            display.say(f"The {each.kind} {each.id} of user {each.user_id} will {fate}. {each.why}")
    if report.will_park:
        display.say("Edit each schedule or its mandate. Cancel a payment and make it again.")


def check(as_json: bool) -> bool:
    """Print the result of each check, and return whether all passed."""
    configure_logs("error")
    return show(run_command(check_all), as_json)


def hold(rails: list[Rail], reason: str, restored: bool) -> None:
    """Place a rail hold on each of `rails` or, if `restored`, the restore hold."""

    async def run(settings: Settings) -> list[RailHold]:
        async with open_store(settings) as store, store.database.transaction(actor) as tx:
            if restored:
                await restore_holds.place(tx, restore_holds.Evidence.OPERATOR)
            else:
                await rail_holds.place(tx, rails, reason)
            subject = "after a restore" if restored else ", ".join(rails)
            await audit_log.record_action(tx, actor, "hold", subject, {"reason": reason})
            return [hold for hold in await rail_holds.in_force(tx) if hold.rail in rails]

    settings, actor = command_settings(), command_actor()
    where = database_of(settings)
    in_force = run_command(lambda: run(settings))
    lift = "lift-restore-hold" if restored else "lift"
    display.say(f"In {where}, releases are held on {', '.join(rails)}, until `duly ops {lift}`.")
    if not restored and len(in_force) > len(rails):
        display.say("There are other holds too. Lift each with `duly ops lift --id ID`:")
        rows = [(str(hold.id), hold.rail, hold.placed_by, hold.reason) for hold in in_force]
        display.table(["Hold", "Rail", "Who", "Why"], rows)


def reshard(count: int, as_json: bool) -> None:
    async def run(settings: Settings) -> int:
        async with (
            open_store(settings) as store,
            store.database.transaction(actor, long=True) as tx,
        ):
            if (moved := await shards.reshard(tx, count)) is None:
                raise CannotProceed("A daemon is running. Stop them all, and run this again.")
            await audit_log.record_action(tx, actor, "reshard", counted(count, "shard"))
        return moved

    settings, actor = command_settings(), command_actor()
    where = database_of(settings)
    moved = run_command(lambda: run(settings))
    if as_json:
        display.json({"shards": count, "moved": moved})
    else:
        display.say(f"In {where}, {counted(moved, 'payment')} moved. Shards: {count}.")


def preview(path: Path, now: datetime | None, count: int, as_json: bool) -> None:
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
        content = file.read(MAX_BODY_BYTES + 1)
    if len(content) > MAX_BODY_BYTES:
        raise CannotProceed(f"A schedule may have up to {MAX_BODY_BYTES:,} bytes.")
    try:
        schedule = PreviewIn.model_validate(orjson.loads(content.decode("utf-8-sig")))
    except ValidationError as error:
        lines = [f"{field or path}: {message}" for field, message in explain(error.errors())]
        raise CannotProceed("\n".join(lines)) from None
    except ValueError as error:
        raise CannotProceed(f"{path} is not JSON in UTF-8: {error}") from None
    dates = schedule.preview(
        User(""), Rail.CARD, load_settings().timetable, now or datetime.now(UTC), count
    ).data
    if as_json:
        display.json({"data": [dict(day) for day in dates]})
        return
    zone = ZoneInfo(schedule.time_zone or DEFAULT_ZONE)
    rows = [
        (
            f"{day.due_date:%a %Y-%m-%d}",
            f"{day.value_date:%a %Y-%m-%d}",
            f"{day.release_at.astimezone(zone):%Y-%m-%d %H:%M %Z}",
        )
        for day in dates
    ]
    display.table(["Due date", "Value date", "Released"], rows)


def token(user: str, scopes: list[Scope], as_json: bool) -> None:
    text = sandbox_token(command_settings(sandbox_only="token"), user, scopes)
    if as_json:
        display.json({"token": text})
    else:
        print(text)


def sandbox(bind: str, faults: Faults) -> None:
    async def run(settings: Settings) -> None:
        with (
            anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals,
            open_ledger(settings) as ledger,
            open_port(bind, "--bind") as port,
        ):
            async with serving(Simulator(ledger, lambda: datetime.now(UTC), faults).app, port):
                log.info("ready", url=port.url)
                await anext(signals)

    trio.run(run, command_settings(sandbox_only="sandbox"))


def audit(since: date | None, as_json: bool) -> bool:
    """Run the audit and print its report. Return whether it was clean."""

    async def run(settings: Settings) -> AuditReport:
        async with (
            open_store(settings) as store,
            open_processors(settings, store, store.database) as deps,
        ):
            return await run_audit(store.database, deps.processors, since or date.min)

    database_of(settings := command_settings(calls_provider=True))
    report = run_command(lambda: run(settings))
    if as_json:
        display.json({"clean": not report.finding_count, "since": since} | asdict(report))
    else:
        display.audit(report)
        if since:
            display.say(f"Payments with a value date before {since} were checked only for alerts.")
    return not report.finding_count


def rekey(as_json: bool) -> None:
    async def run(settings: Settings) -> int:
        async with open_store(settings) as store, audited(store, "rekey", "all encrypted data"):
            return await rekey_all(settings, store, display.Progress("Encrypted {:,} values"))

    where = database_of(settings := command_settings())
    count = run_command(lambda: run(settings))
    if as_json:
        display.json({"encrypted": count})
    else:
        display.say(f"In {where}, encrypted {counted(count, 'value')} again.")
        display.say("All data is now under the first key. Drop any other key from the list,")
        display.say("but keep it for as long as any backup that was made under it.")
        if not count:
            display.say("Nothing changed. If the new key is not in front, move it there first.")


def archive(keep_months: int, tablespace: str | None, as_json: bool) -> None:
    async def run(settings: Settings) -> tuple[date, dict[str, int]]:
        moved, progress = dict.fromkeys(archives.TABLES, 0), display.Progress("Moved {:,} rows")
        async with open_store(settings) as store, audited(store, "archive", "old months"):
            async with store.database.transaction(actor, long=True) as tx:
                before = archives.first_kept(tx.now, keep_months)
                if tablespace:
                    await _move_archive(tx, tablespace)
            for table in moved:
                async for count in archives.move(store.database, actor, table, before):
                    moved[table] += count
                    progress(sum(moved.values()))
        return before.date(), moved

    where, actor = database_of(settings := command_settings()), command_actor()
    before, moved = run_command(lambda: run(settings))
    if as_json:
        display.json({"before": before, "moved": moved})
    else:
        display.say(f"In {where}, the rows from before {before} are now in the archive.")
        rows = [(table, f"{count:,}") for table, count in moved.items()]
        display.table(["Table", "Rows moved"], rows, figures_from=1)


async def _move_archive(tx: Transaction, tablespace: str) -> None:
    if not await archives.may_use_tablespace(tx, tablespace):
        raise CannotProceed(
            f"There is no tablespace {tablespace} that this role may use. Have a superuser "
            "create it, and grant CREATE on it to this role."
        )
    statements = await archives.moves_to_tablespace(tx, tablespace)
    if statements and not await shards.keep_daemons_out(tx):
        raise CannotProceed(
            "No payment can be read while the archive moves to another tablespace. Stop every "
            "daemon, and run this again."
        )
    for statement in statements:
        await tx.script(statement)


def forecast(days: int, as_json: bool) -> None:
    async def run(settings: Settings) -> list[forecasts.Line]:
        async with (
            open_store(settings) as store,
            store.database.transaction("forecast", long=True) as tx,
        ):
            timetable = (await store.reference_cache.of(tx)).timetable
            loads = await forecasts.all_coming(tx, timetable, tx.now + timedelta(days=days))
        return forecasts.lines(loads, timetable, settings.capacities, tx.now)

    settings = command_settings()
    lines = run_command(lambda: run(settings))
    if as_json:
        display.json({"data": lines})
    else:
        display.forecast(lines, days)


def sanctions(sdn: Path, alt: Path | None, allow_shorter: bool, as_json: bool) -> None:
    async def run(settings: Settings) -> ListVersion:
        names = read_sdn(sdn, alt)
        async with (
            open_store(settings) as store,
            audited(store, "sanctions", sdn.name),
            store.database.transaction(command_actor(), long=True) as tx,
        ):
            return await load_list(tx, names, allow_shorter=allow_shorter)

    settings = command_settings()
    loaded = run_command(lambda: run(settings))
    if as_json:
        display.json(
            {"version": loaded.version, "entries": loaded.entries, "aliases": loaded.aliases}
        )
    else:
        display.say(
            f"Version {loaded.version} is in force: {loaded.entries:,} entries "
            f"and {loaded.aliases:,} aliases."
        )
