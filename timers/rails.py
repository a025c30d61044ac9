"""The rails, with their hours and limits. Every figure is a default that a setting can change."""

from dataclasses import dataclass
from datetime import date, time, timedelta
from enum import StrEnum

RAIL_ZONE = "America/New_York"
ALL_DAY = "all_day"


class Rail(StrEnum):
    """A way in which payments travel."""

    CARD = "card"
    ACH = "ach"
    WIRE = "wire"
    INSTANT = "instant"
    BOOK = "book"  # between two accounts in the operator's own core

    @property
    def has_windows(self) -> bool:
        """Whether the rail has cutoffs. The others run without a break, all year round."""
        return self in (Rail.ACH, Rail.WIRE)


@dataclass(frozen=True, slots=True)
class WindowHours:
    """The name and the cutoffs of a window that a rail has on every business day."""

    name: str
    hard_cutoff: time
    buffer: timedelta = timedelta(minutes=30)  # from the soft cutoff to the hard one
    same_day: bool = True  # or else it settles on the next business day


@dataclass(frozen=True, slots=True)
class Limit:
    """The largest amount that one payment may have, from a given date."""

    cents: int
    since: date = date.min


@dataclass(frozen=True, slots=True)
class Hours:
    """A rail's kick-off time, windows and limits."""

    # A kick-off after noon is on the calendar day before its business date.
    kickoff: time
    limits: tuple[Limit, ...]
    windows: tuple[WindowHours, ...] = ()
    # For the windows that settle on the next business day.
    next_day_limits: tuple[Limit, ...] = ()

    def __str__(self) -> str:
        """Describe all that decides when a payment is released."""
        windows = (
            f"{w.name} by {w.hard_cutoff} less {w.buffer}{'' if w.same_day else ', next day'}"
            for w in self.windows
        )
        return "; ".join([f"from {self.kickoff}", *windows])


# When the Federal Reserve settles ACH: a same-day entry by the deadline that it met.
SAME_DAY_SETTLEMENTS = (
    (time(10, 30), time(13)),
    (time(14, 45), time(17)),
    (time(16, 45), time(18)),
)
NEXT_DAY_SETTLEMENT = time(8, 30)

USUAL_HOURS = {
    Rail.CARD: Hours(time(0), (Limit(99_999_999),)),
    Rail.ACH: Hours(
        time(5),
        (Limit(1_000_000_00), Limit(10_000_000_00, since=date(2027, 9, 17))),
        (
            WindowHours("same_day_1", time(10, 30)),
            WindowHours("same_day_2", time(14, 45)),
            WindowHours("same_day_3", time(16, 45)),
            WindowHours("standard", time(22, 45), same_day=False),
        ),
        next_day_limits=(Limit(99_999_999_99),),
    ),
    Rail.WIRE: Hours(time(21), (Limit(9_999_999_999_99),), (WindowHours("day", time(18, 45)),)),
    Rail.INSTANT: Hours(time(19, 1), (Limit(10_000_000_00),)),
    Rail.BOOK: Hours(time(0), (Limit(99_999_999_99),)),
}
