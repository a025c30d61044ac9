"""The demo's result, on one screen."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import date

from actors.rules.fitness import dollars
from daemon import display
from daemon.demo.run import Demo
from storage.oversight import Total
from storage.records import IN_FLIGHT, State
from timers.calendars import ONE_DAY, each_day
from timers.local import DEFAULT_TIME, LocalTime
from timers.rails import RAIL_ZONE, Rail

_ROWS = 7
_LINES_OF_A_KIND = 3
_RAIL_NAMES = {Rail.CARD: "Card", Rail.ACH: "ACH", Rail.WIRE: "Wire", Rail.INSTANT: "Instant"}


def show(demo: Demo) -> None:
    display.say(
        f"\nImported {display.counted(demo.imported.added, 'schedule')}, and ran the clock from "
        f"{_words(demo.first_date)} to {_words(demo.last_date)}.\n"
    )
    if paid := [total for total in demo.totals if total.state is State.SETTLED]:
        _show_paid(paid)
    else:
        display.say("Nothing was paid in that time.")
    display.say("")
    for line in (
        *_incidents(demo),
        *_unpaid([t for t in demo.totals if t.state is not State.SETTLED]),
    ):
        display.say(line)
    display.say("")
    display.audit(demo.audit)


def _show_paid(paid: list[Total]) -> None:
    def cells(name: str, totals: list[Total]) -> list[str]:
        rails = {_RAIL_NAMES[total.rail] for total in totals}
        dates = (min(t.first_date for t in totals), max(t.last_date for t in totals))
        figures = (f"{sum(total.count for total in totals):,}", dollars(_cents(totals)))
        return [name, rails.pop() if len(rails) == 1 else "", *map(str, dates), *figures]

    paid = sorted(paid, key=lambda total: -total.amount_cents)
    shown, rest = (paid, []) if len(paid) <= _ROWS else (paid[: _ROWS - 1], paid[_ROWS - 1 :])
    rows = [cells(total.merchant, [total]) for total in shown]
    rows += [cells(f"{len(rest):,} others", rest)] if rest else []
    headings = ["Paid to", "By", "First", "Last", "Payments", "Total"]
    display.table(headings, rows, cells("All", paid), figures_from=4)


def _incidents(demo: Demo) -> Iterator[str]:
    if holidays := [incident for incident in demo.incidents if incident.kind == "holiday"]:
        count = display.counted(sum(holiday.count for holiday in holidays), "payment")
        yield f"Bank holidays moved {count}, the first from {_day(holidays[0].day)}."
    morning = LocalTime(DEFAULT_TIME, RAIL_ZONE)
    days = each_day(demo.first_date, demo.last_date)
    if changes := [_day(d) for d in days if morning.on(d) - morning.on(d - ONE_DAY) != ONE_DAY]:
        later = ", and later" if changes[2:] else ""
        yield f"The clocks changed on {' and '.join(changes[:2])}{later}."
    for incident in [each for each in demo.incidents if each.kind == "return"][:_LINES_OF_A_KIND]:
        count = display.counted(incident.count, "payment")
        yield f"Returned by the bank: {count} ({(incident.name or '').replace('_', ' ')})."


def _unpaid(unpaid: list[Total]) -> Iterator[str]:
    on_the_way = [total for total in unpaid if total.state in IN_FLIGHT]
    if count := sum(total.count for total in on_the_way):
        yield f"On the way: {display.counted(count, 'payment')}, {dollars(_cents(on_the_way))}."
    ended = [total for total in unpaid if total.state not in IN_FLIGHT]
    groups = _grouped(ended, lambda t: f"{t.state} ({(t.reason or '').replace('_', ' ')})")
    for what, totals in list(groups.items())[:_LINES_OF_A_KIND]:
        count = sum(total.count for total in totals)
        yield f"Not paid: {display.counted(count, 'payment')} {what}, {dollars(_cents(totals))}."
    if more := max(len(groups) - _LINES_OF_A_KIND, 0):
        yield f"Not paid for {display.counted(more, 'other reason')}: see --json."


def _day(day: date) -> str:
    return f"{day:%B} {day.day}"


def _grouped(totals: list[Total], key: Callable[[Total], str]) -> dict[str, list[Total]]:
    groups = defaultdict(list)
    for total in totals:
        groups[key(total)].append(total)
    return groups


def _cents(totals: Iterable[Total]) -> int:
    return sum(total.amount_cents for total in totals)


def _words(day: date) -> str:
    return f"{day:%B} {day.day}, {day.year}"
