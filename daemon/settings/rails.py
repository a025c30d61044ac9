"""The rails' hours and limits as settings, checked against each other."""

from dataclasses import replace
from datetime import date, time, timedelta
from itertools import pairwise

from pydantic import Field

from daemon.fields import Date, Section, TimeOfDay
from timers.rails import USUAL_HOURS, Hours, Limit, Rail, WindowHours
from timers.timetable import Timetable

_ORDINARY_DAY = date(2027, 1, 6)


class WindowIn(Section):
    """One window's name, hard cutoff and buffer."""

    name: str = Field(pattern="^[a-z][a-z0-9_]{0,29}$")
    hard_cutoff: TimeOfDay
    buffer_minutes: float = Field(30, ge=0, le=600)
    same_day: bool = True


class LimitIn(Section):
    """A rail's largest payment, from a date or from the start."""

    cents: int = Field(gt=0, le=10**13)
    since: Date | None = None


class HoursIn(Section):
    """One rail's kick-off, windows and limits. What is left out keeps its usual value."""

    kickoff: TimeOfDay | None = None
    windows: tuple[WindowIn, ...] | None = None
    limits: tuple[LimitIn, ...] | None = None
    next_day_limits: tuple[LimitIn, ...] | None = None

    def over(self, usual: Hours) -> Hours:
        """Return the usual hours, with these settings laid over them."""
        hours = usual if self.kickoff is None else replace(usual, kickoff=self.kickoff)
        if self.windows is not None:
            windows = (
                WindowHours(w.name, w.hard_cutoff, timedelta(minutes=w.buffer_minutes), w.same_day)
                for w in self.windows
            )
            hours = replace(hours, windows=tuple(sorted(windows, key=lambda w: w.hard_cutoff)))
        limits = _limits(self.limits, usual.limits)
        return replace(
            hours,
            limits=limits,
            next_day_limits=_limits(self.next_day_limits, usual.next_day_limits),
        )


class Rails(Section):
    """Every rail's hours and limits, from which the timetable is made."""

    near_cutoff_minutes: float = Field(15, ge=0, le=120)
    high_value_cents: int = Field(100_000_00, gt=0, le=10**13)
    card: HoursIn = HoursIn()
    ach: HoursIn = HoursIn()
    wire: HoursIn = HoursIn()
    instant: HoursIn = HoursIn()
    book: HoursIn = HoursIn()

    def timetable(self) -> Timetable:
        return Timetable(
            hours={rail: getattr(self, rail).over(USUAL_HOURS[rail]) for rail in Rail},
            near=timedelta(minutes=self.near_cutoff_minutes),
            high_value_cents=self.high_value_cents,
        )

    def check(self, retry_cycle: timedelta) -> None:
        timetable = self.timetable()
        for rail in Rail:
            if fault := _fault(rail, timetable, retry_cycle):
                raise ValueError(f"rails.{rail}: {fault}")


def _limits(given: tuple[LimitIn, ...] | None, usual: tuple[Limit, ...]) -> tuple[Limit, ...]:
    if given is None:
        return usual
    return tuple(Limit(limit.cents, limit.since or date.min) for limit in given)


def _fault(rail: Rail, timetable: Timetable, retry_cycle: timedelta) -> str | None:
    """Say what is wrong with a rail's hours or limits, if anything is."""
    hours = timetable.hours[rail]
    for limits in (hours.limits, *([hours.next_day_limits] if rail is Rail.ACH else [])):
        if sum(limit.since == date.min for limit in limits) != 1:
            return "A list of limits needs exactly one with no `since`, to hold from the start."
    kinds = {window.same_day for window in hours.windows}
    if not rail.has_windows:
        return "This rail runs without a break. Give it no windows." if kinds else None
    if rail is Rail.ACH and (kinds != {True, False} or hours.kickoff > time(12)):
        return "ACH needs a morning kick-off, a same-day window, and one with same_day = false."
    if rail is Rail.WIRE and kinds != {True}:
        return "Wires need a window, and settle on the same day."
    if len({window.name for window in hours.windows}) < len(hours.windows):
        return "Two windows have one name. Rename one."
    for window in hours.windows:
        if window.buffer < retry_cycle:
            return (
                f"The buffer of {window.name} is shorter than one retry cycle, which is "
                f"{retry_cycle.total_seconds():g} seconds. Lengthen it."
            )
    dated_windows = timetable.windows_on(rail, _ORDINARY_DAY)
    for earlier, later in pairwise(dated_windows):
        if later.soft_cutoff <= earlier.hard_cutoff:
            return f"{earlier.name} and {later.name} overlap. Move their cutoffs apart."
    for dated in dated_windows:
        if dated.soft_cutoff - 2 * timetable.near <= dated.opens_at:
            minutes = round(timetable.near.total_seconds() / 60)
            return (
                f"{dated.name} is open too briefly. It must be open for over {2 * minutes} minutes "
                f"before its soft cutoff, since the last {minutes} are closed to low priorities. "
                "Open it earlier, or cut it off later."
            )
    if (
        timetable.kickoff_at(rail, _ORDINARY_DAY + timedelta(days=1))
        < dated_windows[-1].hard_cutoff
    ):
        return (
            "The last window overlaps the next date's kick-off. Make one of them earlier or later."
        )
    return None
