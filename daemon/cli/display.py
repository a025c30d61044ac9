"""What commands print. Users' text is printed as text, never as markup."""

import math
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta

import orjson
from rich import box
from rich.console import Console
from rich.table import Table

from actors.operations.audit import AuditReport
from actors.operations.forecast import Line
from gateway.money import dollars
from gateway.rendering.words import counted

_PROGRESS_EVERY = 25_000
_out = Console(markup=False, emoji=False, highlight=False)
_piped = Console(markup=False, emoji=False, highlight=False, width=1000)  # so that no id is folded


def _as_text(text: str) -> str:
    """Replace the control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)


def say(text: str) -> None:
    _out.print(_as_text(text), soft_wrap=True)


def progress(text: str) -> None:
    """Print to standard error, so that standard output can be piped."""
    print(text, file=sys.stderr)


@dataclass(slots=True)
class Progress:
    """A callback that prints, now and then, how far a long job has got."""

    words: str
    reported: int = 0

    def __call__(self, count: int) -> None:
        if count >= self.reported + _PROGRESS_EVERY:
            progress(self.words.format(count))
            self.reported = count


def json(document: object) -> None:
    sys.stdout.buffer.write(orjson.dumps(document, default=str, option=orjson.OPT_UTC_Z) + b"\n")


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    total: Sequence[str] | None = None,
    figures_from: int | None = None,
) -> None:
    """Print a table. The columns from `figures_from` on are aligned to the right."""
    grid = Table(box=box.SIMPLE, show_edge=False, pad_edge=False, show_footer=total is not None)
    for number, heading in enumerate(headings):
        figure = figures_from is not None and number >= figures_from
        footer = total[number] if total else ""
        grid.add_column(
            heading, footer, justify="right" if figure else "left", no_wrap=figure, overflow="fold"
        )
    for row in rows:
        grid.add_row(*map(_as_text, row))
    (_out if _out.is_terminal else _piped).print(grid)


def audit(report: AuditReport) -> None:
    sums = report.sums
    for finding in report.findings:
        whose = f"of {finding.user_id}" if finding.user_id else None
        say(f"{' '.join(filter(None, (finding.kind, finding.subject, whose)))}: {finding.detail}")
    verdict = counted(report.finding_count, "finding") if report.finding_count else "clean"
    settled, theirs = counted(sums.settled, "payment"), f"{sums.provider_charges:,}"
    say(f"Audit: {verdict}. Duly settled {settled}, {dollars(sums.settled_cents)}.")
    books = f"The postings come to {dollars(sums.posted_cents)}"
    say(f"{books}, and the providers' {theirs} to {dollars(sums.provider_cents)}.")
    if sums.going_back_cents:
        say(f"Refunds and reversals are {dollars(sums.going_back_cents)} of that.")
    if sums.taken_back_cents or sums.provider_taken_back_cents:
        ours, providers = dollars(sums.taken_back_cents), dollars(sums.provider_taken_back_cents)
        say(f"Disputes and part returns have taken back {ours}, and the providers say {providers}.")
    if not report.finding_count and sums.settled != sums.provider_charges:
        say("The rest were in flight during the audit, or are strays that have been resolved.")


def forecast(lines: list[Line], days: int) -> None:
    if not lines:
        say(f"Nothing is due in the next {counted(days, 'day')}.")
        return
    rows = [
        (
            f"{line.business_date:%a %Y-%m-%d}",
            line.rail,
            line.window,
            f"{line.count:,}",
            dollars(line.amount_cents),
            dollars(line.needed_cents),
            str(timedelta(seconds=math.ceil(line.drain_seconds))),
            "yes" if line.fits else "NO",
        )
        for line in lines
    ]
    table(
        ["Business date", "Rail", "Window", "Payments", "Amount", "Day needs", "Drains in", "Fits"],
        rows,
        figures_from=3,
    )
    if late := sum(not line.fits for line in lines):
        say(f"\n{counted(late, 'window')} will not drain with one retry cycle to spare.")
