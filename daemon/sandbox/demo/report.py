"""The demo's result, on one screen."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from textwrap import fill, indent

from daemon.cli import display
from daemon.sandbox.demo.run import Demo
from daemon.sandbox.demo.story import Story
from gateway.money import dollars
from gateway.rendering.words import RAIL_NAMES, counted, long_date
from storage.model.payments import IN_FLIGHT, State
from storage.tables.operations.monitoring import Total
from timers.calendars import ONE_DAY, each_day
from timers.local import DEFAULT_TIME, LocalTime
from timers.rails import RAIL_ZONE

_ROWS = 6
_LINES_OF_A_KIND = 3


def show(demo: Demo) -> None:
    display.say(
        f"\nImported {counted(demo.imported.added, 'schedule')}, and ran the clock from "
        f"{long_date(demo.first_date)} to {long_date(demo.last_date)}."
    )
    if paid := [total for total in demo.totals if total.state is State.SETTLED]:
        _show_paid(paid)
    else:
        display.say("Nothing was paid in that time.")
    for line in (
        *_incidents(demo),
        *_unpaid([t for t in demo.totals if t.state is not State.SETTLED]),
    ):
        display.say(line)
    display.say("")
    for line in _story(demo.story) if demo.story else ():
        display.say(line)
    display.audit(demo.audit)


def _story(story: Story) -> Iterator[str]:
    *declines, paid = story.notices
    for decline in declines:
        yield f"On {_day(decline.day)} a card was declined, and its payer was told:"
        cause_and_next_try = decline.text.rpartition(". You can")[0]
        yield indent(fill(f'"{cause_and_next_try}."', 76), "  ")
        yield f"On {_day(paid.day)} the retry was paid, with receipt {story.receipt_number}."
    for refund in story.refunds:
        amount, receipt = dollars(refund.amount_cents), refund.receipt_number
        yield f"On {_day(refund.day)} the biller refunded {amount}, with receipt {receipt}."
    if story.not_saved:
        yield f"No receipt was saved in {story.folder}: {story.not_saved}. Give another --out."
    else:
        yield f"See {story.folder}/ for {', '.join(story.files)}."


def _show_paid(paid: list[Total]) -> None:
    def cells(name: str, totals: list[Total]) -> list[str]:
        rails = {RAIL_NAMES[total.rail] for total in totals}
        dates = (min(t.first_date for t in totals), max(t.last_date for t in totals))
        figures = (f"{sum(total.count for total in totals):,}", dollars(_cents(totals)))
        return [name, rails.pop() if len(rails) == 1 else "", *map(str, dates), *figures]

    paid = sorted(paid, key=lambda total: -total.amount_cents)
    largest_of_rail = {total.rail: total for total in reversed(paid)}
    ranked = sorted(paid, key=lambda total: total is not largest_of_rail[total.rail])
    rest = ranked[_ROWS - 1 :] if len(paid) > _ROWS else []
    rows = [cells(total.merchant, [total]) for total in paid if total not in rest]
    rows += [cells(f"{len(rest):,} others", rest)] if rest else []
    headings = ["Paid to", "By", "First", "Last", "Payments", "Total"]
    display.table(headings, rows, cells("All", paid), figures_from=4)


def _calendar(demo: Demo) -> Iterator[str]:
    if moved := sum(incident.count for incident in demo.incidents if incident.kind == "holiday"):
        yield f"Bank holidays moved {counted(moved, 'payment')}."
    morning = LocalTime(DEFAULT_TIME, RAIL_ZONE)
    days = each_day(demo.first_date, demo.last_date)
    if changes := [_day(d) for d in days if morning.on(d) - morning.on(d - ONE_DAY) != ONE_DAY]:
        later = ", and later" if changes[2:] else ""
        yield f"The clocks changed on {' and '.join(changes[:2])}{later}."


def _incidents(demo: Demo) -> Iterator[str]:
    if calendar := " ".join(_calendar(demo)):
        yield calendar
    for incident in [each for each in demo.incidents if each.kind == "return"][:_LINES_OF_A_KIND]:
        count = counted(incident.count, "payment")
        yield f"Returned by the bank: {count} ({(incident.name or '').replace('_', ' ')})."


def _unpaid(unpaid: list[Total]) -> Iterator[str]:
    on_the_way = [total for total in unpaid if total.state in IN_FLIGHT]
    if count := sum(total.count for total in on_the_way):
        yield f"On the way: {counted(count, 'payment')}, {dollars(_cents(on_the_way))}."
    ended = [total for total in unpaid if total.state not in IN_FLIGHT]
    groups = _grouped(ended, lambda t: f"{t.state} ({(t.reason or '').replace('_', ' ')})")
    for what, totals in list(groups.items())[:_LINES_OF_A_KIND]:
        count = sum(total.count for total in totals)
        yield f"Not paid: {counted(count, 'payment')} {what}, {dollars(_cents(totals))}."
    if more := max(len(groups) - _LINES_OF_A_KIND, 0):
        yield f"Not paid for {counted(more, 'other reason')}: see --json."


def _day(day: date) -> str:
    return f"{day:%B} {day.day}"


def _grouped(totals: list[Total], key: Callable[[Total], str]) -> dict[str, list[Total]]:
    groups = defaultdict(list)
    for total in totals:
        groups[key(total)].append(total)
    return groups


def _cents(totals: Iterable[Total]) -> int:
    return sum(total.amount_cents for total in totals)
