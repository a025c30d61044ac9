"""What commands print. Users' text is printed as text, never as markup."""

import sys
from collections.abc import Iterable, Sequence

import orjson
from rich import box
from rich.console import Console
from rich.table import Table

from actors.audit import Report
from actors.rules.intake import dollars

_out = Console(markup=False, emoji=False, highlight=False)


def say(text: str) -> None:
    _out.print(text, soft_wrap=True)


def progress(text: str) -> None:
    print(text, file=sys.stderr)


def json(document: object) -> None:
    sys.stdout.buffer.write(orjson.dumps(document, default=str, option=orjson.OPT_UTC_Z) + b"\n")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    total: Sequence[str] | None = None,
    figures_from: int | None = None,
) -> None:
    grid = Table(box=box.SIMPLE, show_edge=False, pad_edge=False, show_footer=total is not None)
    for number, heading in enumerate(headings):
        figure = figures_from is not None and number >= figures_from
        footer = total[number] if total else ""
        grid.add_column(
            heading, footer, justify="right" if figure else "left", no_wrap=figure, overflow="fold"
        )
    for row in rows:
        grid.add_row(*row)
    _out.print(grid)


def audit(report: Report) -> None:
    sums = report.sums
    for finding in report.findings:
        whose = f" {finding.subject} of {finding.user_id}" if finding.subject else ""
        say(f"{finding.kind}{whose}: {finding.detail}")
    verdict = counted(report.finding_count, "finding") if report.finding_count else "clean"
    say(
        f"Audit: {verdict}.\n"
        f"  Duly settled {counted(sums.settled, 'payment')}, {dollars(sums.settled_cents)}.\n"
        f"  The provider made {counted(sums.provider_charges, 'charge')}, "
        f"{dollars(sums.provider_cents)}."
    )
    if not report.finding_count and sums.settled != sums.provider_charges:
        say("  The rest were in flight during the audit, or are strays that have been resolved.")
