"""The demo's result, on one screen."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date

from actors.rules.intake import dollars
from daemon import display
from daemon.demo.run import Demo
from storage.oversight import Total
from storage.records import State

_MERCHANT_ROWS = 8
_MONTH_COLUMNS = 4
_UNPAID_ROWS = 4


def show(demo: Demo) -> None:
    display.say(
        f"\nImported {display.counted(demo.imported.added, 'schedule')}, and ran the clock from "
        f"{_words(demo.first_date)} to {_words(demo.last_date)}.\n"
    )
    if paid := [total for total in demo.totals if total.state is State.SETTLED]:
        _show_paid(paid)
    else:
        display.say("Nothing was paid in that time.")
    _show_unpaid([total for total in demo.totals if total.state is not State.SETTLED])
    display.say("")
    display.audit(demo.audit)


def _show_paid(paid: list[Total]) -> None:
    months = sorted({total.month for total in paid})
    months = months if len(months) <= _MONTH_COLUMNS else []
    by_merchant = _grouped(paid, lambda total: total.merchant)
    rows = sorted(by_merchant.items(), key=lambda row: -_cents(row[1]))
    if len(rows) > _MERCHANT_ROWS:
        rest = rows[_MERCHANT_ROWS - 1 :]
        rows[_MERCHANT_ROWS - 1 :] = [(f"{len(rest):,} others", [t for _, ts in rest for t in ts])]

    def cells(name: str, totals: list[Total]) -> list[str]:
        monthly = [_cents(t for t in totals if t.month == month) for month in months]
        amounts = [dollars(cents) if cents else "-" for cents in [*monthly, _cents(totals)]]
        return [name, f"{sum(total.count for total in totals):,}", *amounts]

    headings = ["Paid to", "Payments", *(f"{month:%b %Y}" for month in months), "Total"]
    display.table(headings, [cells(*row) for row in rows], cells("All", paid), figures_from=1)


def _show_unpaid(unpaid: list[Total]) -> None:
    groups = _grouped(unpaid, lambda t: f"{t.state} ({(t.reason or 'pending').replace('_', ' ')})")
    if groups:
        display.say("")
    for what, totals in list(groups.items())[:_UNPAID_ROWS]:
        count = sum(total.count for total in totals)
        display.say(
            f"Not paid: {display.counted(count, 'payment')} {what}, {dollars(_cents(totals))}."
        )
    if more := len(groups) - min(len(groups), _UNPAID_ROWS):
        display.say(f"Not paid for {display.counted(more, 'other reason')}: see --json.")


def _grouped(totals: list[Total], key: Callable[[Total], str]) -> dict[str, list[Total]]:
    groups = defaultdict(list)
    for total in totals:
        groups[key(total)].append(total)
    return groups


def _cents(totals: Iterable[Total]) -> int:
    return sum(total.amount_cents for total in totals)


def _words(day: date) -> str:
    return f"{day:%B} {day.day}, {day.year}"
