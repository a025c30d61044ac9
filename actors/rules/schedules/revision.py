"""What a new start or rule does to a series' dates. No period is paid twice, and none is lost.

The current period keeps the number of payments that it was still owed. If the frequency is
unchanged, each of them moves to its new day where that day is still to come, and otherwise stays.
The new rule speaks for itself from the next period on.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date

from actors.rules.refusals import Invalid
from actors.rules.schedules.intake import check_has_dates, ended
from storage.model.schedules import Schedule
from timers.calendars import FIRST_DATE, LAST_DATE, ONE_DAY
from timers.local import LocalTime
from timers.recurrence import Rule
from timers.repeat import Repeat, translate
from timers.series import Series

_USED_DATES = 400  # over a year of daily payments. A lower `count` reads any more from their rows


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a series has got at the time of an edit."""

    today: date
    owed_from: date  # every date before this is dealt with
    fixed: Collection[date]  # due dates whose payments an edit cannot re-plan


@dataclass(frozen=True, slots=True)
class Revision:
    """A series as an edit leaves it, and what that means for the payments already planned."""

    series: Series
    owed_from: date
    skips: tuple[date, ...] = ()  # the new dates of later payments that were already skipped


def revise(old: Series, wanted: Series, at: LocalTime, progress: Progress) -> Revision:
    """Work out how the `old` series becomes the `wanted` one, or refuse the change."""
    wanted = ended(wanted, at)
    if (old.start, old.rule) == (wanted.start, wanted.rule):  # only the end differs, if anything
        return Revision(ended(replace(old, repeat=wanted.repeat), at), progress.owed_from)
    if _starts_afresh(old, wanted, progress):
        check_has_dates(wanted, progress.today)
        skips = _moved_skips(old, wanted, progress.fixed, wanted.last)
        return Revision(wanted, progress.today, skips)
    if wanted.rule is None:
        raise Invalid(
            "repeat",
            "A series that has begun cannot become a one-off. End it with `count` or `until`.",
        )
    rule = old.rule or wanted.rule
    check_has_dates(wanted.endless(), progress.today)

    dealt_with = list(old.endless().dates(through=progress.owed_from - ONE_DAY))
    through = _end_of_current_period(old, rule, max([progress.today, old.start, *dealt_with[-1:]]))
    if wanted.start > max(old.start, rule.period(through + ONE_DAY)[1]):
        raise Invalid(
            "start", "That would drop the payments in between. Pause the schedule with `until`."
        )
    owed = list(old.endless().dates(progress.owed_from, through))
    if owed and old.rule and old.rule.frequency == wanted.rule.frequency:
        owed = _moved(owed, wanted, old.rule.period(owed[0])[0], through, progress)
    used = old.used + len(dealt_with)
    past_the_count = used - (wanted.count or used)
    series = replace(
        wanted,
        kept=tuple(owed),
        kept_through=through,
        used=used,
        used_dates=(*old.used_dates, *dealt_with)[-max(_USED_DATES, past_the_count) :],
    )
    later = [day for day in progress.fixed if day > through]
    owed_from = owed[0] if owed else through + ONE_DAY
    series = ended(series, at)
    return Revision(series, owed_from, _moved_skips(old, wanted, later, series.last))


def with_its_end(repeat: Repeat, old: Schedule, removed: Collection[str], today: date) -> Repeat:
    """Give a new rule that states no end the old rule's, unless that is removed by name."""
    states_end = re.search(r"\b(COUNT|UNTIL)=", repeat.rrule or "", re.IGNORECASE)
    if old.series.repeat is None or repeat.count or repeat.until or states_end:
        return repeat
    was = translate(old.series.repeat, old.series.start)
    count = None if "count" in removed else was.count
    until = old.series.until(old.at) if was.until and "until" not in removed else None
    if until and until < LAST_DATE and not count:
        _check_last_period(old, repeat, until, today)
    if repeat.rrule is None:
        return replace(repeat, count=count, until=until)
    if not (count or until):
        return repeat
    # An RRULE cannot have both, so it gets the date that the two came to.
    last = old.series.ended(old.at).last  # whether or not a total has ended it sooner
    if until and count and last < FIRST_DATE:  # the end came before the present rule's dates
        is_by_count = count <= old.series.used and until >= old.next_due
        until, count = (None, count) if is_by_count else (until, None)
    end = f"UNTIL={last if count else until:%Y%m%d}" if until else f"COUNT={count}"
    return replace(repeat, rrule=f"{repeat.rrule.strip().rstrip(';')};{end}")


def _check_last_period(old: Schedule, repeat: Repeat, until: date, today: date) -> None:
    """Refuse new days that the old `until` would leave with a payment more or fewer."""
    was, new = old.series.rule, ended(Series(old.series.start, repeat), old.at).rule
    if was is None or new is None or was.frequency != new.frequency:
        return
    first, last = was.period(until)
    if first <= max(today, old.series.start):  # the current period keeps what it is owed
        return
    old_days, new_days = list(was.dates(first, last)), list(new.dates(first, last))
    if len(old_days) != len(new_days):
        return
    for old_day, new_day in zip(old_days, new_days, strict=True):
        if (old_day <= until) != (new_day <= until):
            raise Invalid(
                "repeat",
                f"The schedule ends on {until}, and this moves the payment for {old_day} to "
                f"{new_day}, across that date. Send the `until` that you mean with the new days.",
            )


def _starts_afresh(old: Series, wanted: Series, progress: Progress) -> bool:
    """Whether nothing has been owed yet that the wanted series would have to honour."""
    if old.rule is None and old.start != wanted.start:
        return True
    first = next(old.endless().dates(), None)
    if old.used or first is None or first < max(progress.owed_from, progress.today):
        return False
    if old.rule is None or wanted.rule is None or old.start != wanted.start >= progress.today:
        return True
    reshaped = old.start != wanted.start or old.rule.frequency != wanted.rule.frequency
    return reshaped and progress.today < old.rule.period(old.start)[0]


def _end_of_current_period(old: Series, rule: Rule, reached: date) -> date:
    if old.kept_through and reached <= old.kept_through:
        return old.kept_through
    return rule.period(reached)[1]


def _moved(
    owed: list[date], wanted: Series, first: date, through: date, progress: Progress
) -> list[date]:
    """Move the owed dates, which are the period's last few, to the new rule's last few."""
    offered = list(wanted.endless().dates(first, through))[-len(owed) :]
    if len(offered) < len(owed):
        return owed

    def may_move(was: date, new: date) -> bool:
        free = was not in progress.fixed and new not in progress.fixed
        return free and min(was, new) >= progress.today and new <= wanted.last

    moved = {new if may_move(was, new) else was for was, new in zip(owed, offered, strict=True)}
    return sorted(moved) if len(moved) == len(owed) else owed


def _moved_skips(
    old: Series, wanted: Series, skipped: Collection[date], last: date
) -> tuple[date, ...]:
    """Return the new dates to skip, so that each period has as many skips as it had."""
    if old.rule is None or wanted.rule is None or old.rule.frequency != wanted.rule.frequency:
        return ()
    skips: list[date] = []
    for period in sorted({old.rule.period(day) for day in skipped}):
        was, new = list(old.endless().dates(*period)), list(wanted.endless().dates(*period))
        if len(was) == len(new):
            moved = [to for day, to in zip(was, new, strict=True) if day in skipped]
            free = [day for day in dict.fromkeys(moved + new) if day not in skipped]
            still_skipped = sum(day in skipped and day <= last for day in new)
            skips += free[: max(len(moved) - still_skipped, 0)]
    return tuple(skips)
