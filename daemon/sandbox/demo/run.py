"""Running the demo: start a sandbox, import a file, advance the clock month by month, and audit."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from actors.commands.schedule_imports.rows import Missed, ScheduleRow
from actors.operations.audit import AuditReport
from daemon.errors import CannotProceed
from daemon.imports.rows import ScheduleFile
from daemon.imports.schedule_file import Summary, import_file
from daemon.sandbox.demo.calls import advance, call
from daemon.sandbox.demo.story import Story, save_story
from daemon.sandbox.simulator import register_cards
from daemon.serve import Daemon, running
from daemon.settings.general import Bank, Card, Settings
from daemon.settings.notices import Mail
from storage.tables.operations import monitoring
from storage.tables.operations.monitoring import Incident, Total
from timers.calendars import FIRST_DATE, LAST_DATE, ONE_DAY, months_after
from timers.rails import Rail

SAMPLE = Path(__file__).with_name("schedules.csv")

# At 10:00 UTC it is one date from Hawaii to Guam. By 07:59 UTC the day before has ended on the
# mainland, and nobody's 06:00 has come.
_OPENS = time(10, tzinfo=UTC)
_CLOSES = time(7, 59, tzinfo=UTC)
_REFUND_CENTS = 8000


@dataclass(frozen=True, slots=True)
class Demo:
    """The result of a demo, as it is reported."""

    first_date: date
    last_date: date
    imported: Summary
    totals: list[Total]
    incidents: list[Incident]
    story: Story | None
    audit: AuditReport


@asynccontextmanager
async def run_demo(
    file: ScheduleFile,
    first: date | None,
    months: int,
    out: Path,
    say: Callable[[str], None],
    *,
    stays_up: bool = False,
) -> AsyncIterator[tuple[Demo, Daemon]]:
    """Run the file's schedules, and yield the result with its daemon.

    With the sample file, one payment is also refunded in part.
    """
    starts = (row.terms.start for row in file if isinstance(row, ScheduleRow) and row.terms.start)
    today = datetime.now(UTC).date()
    first = first or min((start for start in starts if start > FIRST_DATE), default=today)
    ends = [months_after(first, n + 1) for n in range(months)]
    if ends[-1] >= LAST_DATE:
        raise CannotProceed(f"The demo must end before {LAST_DATE}. Give fewer --months.")
    with TemporaryDirectory(prefix="duly-demo-") as folder:
        # Nothing comes from the environment, so no real database or provider can be reached.
        settings = Settings(
            data_dir=Path(folder),
            api_bind="127.0.0.1:0",
            admin_bind="127.0.0.1:0",
            clock_start=datetime.combine(first, _OPENS),
            card=Card(requests_per_second=10_000),
            bank=Bank(requests_per_second=10_000),
            mail=Mail(mailbox=stays_up),
        )
        say("Starting PostgreSQL, the daemon and the provider simulator")
        async with running(settings) as daemon:
            store = daemon.services.store
            engine, register = daemon.services.engine, partial(register_cards, settings)
            imported = await import_file(
                store, daemon.services.providers, file, missed=Missed.SKIP, on_new_cards=register
            )
            for end in ends:
                say(f"Paying up to {end - ONE_DAY}")
                if file.path == SAMPLE and end == ends[-1]:
                    await advance(daemon, datetime.combine(end - ONE_DAY, _CLOSES))
                    await _refund_the_example(daemon)
                await advance(daemon, datetime.combine(end, _CLOSES))
            if not stays_up:
                engine.stop_taking_work()  # so the figures stand still
            async with store.database.transaction("demo", long=True) as tx:
                totals, incidents = await monitoring.totals(tx), await monitoring.incidents(tx)
            story = await save_story(settings, store, out)
            report = await engine.audit()
            yield (
                Demo(first, ends[-1] - ONE_DAY, imported, totals, incidents, story, report),
                daemon,
            )


async def _refund_the_example(daemon: Daemon) -> None:
    """Refund a part of the payment that the demo tells of, if that was made by card."""
    async with daemon.services.store.database.transaction("demo", long=True) as tx:
        payment = await monitoring.example(tx)
    if payment and payment.rail is Rail.CARD:
        url = f"/v1/payments/{payment.id}/refunds?user_id={payment.user_id}"
        await call(daemon, "POST", url, {"amount_cents": min(_REFUND_CENTS, payment.amount_cents)})
