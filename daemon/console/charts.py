"""The layout of the console's two charts. Positions are percentages of a chart's width."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from daemon.ops import formats
from daemon.ops.client import Json
from daemon.ops.views.day import session_state
from gateway.money import dollars


@dataclass(frozen=True, slots=True)
class WindowBar:
    """A window's bar on the timeline: from its opening to its soft and hard cutoffs."""

    state: str
    opens: float
    soft: float
    hard: float
    about: str


@dataclass(frozen=True, slots=True)
class TimelineRow:
    """One line of the timeline, with the bars of one rail's windows of one name."""

    label: str
    windows: list[WindowBar]
    cutoffs: str


@dataclass(frozen=True, slots=True)
class Timeline:
    """The chart of today's windows, with its hour marks and the present moment."""

    hours: list[tuple[float, str]]
    now: float
    rows: list[TimelineRow]


@dataclass(frozen=True, slots=True)
class Bar:
    """One window's bar on the capacity chart."""

    label: str
    share: float  # of the time that it has
    fits: bool
    about: str


def timeline(sessions: list[Json], now_text: str) -> Timeline:
    """Lay out today in New York, including windows that opened last night or open tonight."""
    now = formats.in_new_york(now_text)
    start = datetime.combine(now.date(), time(0), now.tzinfo)
    first, last = start.timestamp(), (start + timedelta(days=1)).timestamp()

    def at(instant: datetime) -> float:
        return round(100 * min(max((instant.timestamp() - first) / (last - first), 0), 1), 2)

    rows: dict[str, TimelineRow] = {}
    for session in sorted(sessions, key=lambda each: (each["rail"], each["hard_cutoff"])):
        times = [
            formats.in_new_york(session[n]) for n in ("opens_at", "soft_cutoff", "hard_cutoff")
        ]
        if at(times[0]) < at(times[2]) and session["is_served"]:
            state, label = session_state(session), _name(session)
            cutoffs = " / ".join(dict.fromkeys(f"{each:%H:%M}" for each in times[1:]))
            about = f"{session['business_date']}: {state}, cutoff {cutoffs}"
            window = WindowBar(state, at(times[0]), at(times[1]), at(times[2]), about)
            rows.setdefault(label, TimelineRow(label, [], cutoffs)).windows.append(window)
    hours = [(at(start.replace(hour=hour)), f"{hour:02}:00") for hour in range(0, 24, 3)]
    return Timeline(hours, at(now), list(rows.values()))


def bars(forecast: list[Json]) -> list[Bar]:
    """Return a bar for each of the forecast's windows."""
    return [
        Bar(
            f"{date.fromisoformat(line['business_date']):%a %m-%d}, {_name(line)}",
            round(100 * min(line["share"], 1), 2),
            line["fits"],
            f"{line['count']:,} for {dollars(line['amount_cents'])}",
        )
        for line in forecast
    ]


def _name(window: Json) -> str:
    return f"{formats.rail(window['rail'])} {formats.words(window['window'])}"
