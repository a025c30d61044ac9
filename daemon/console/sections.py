"""The console's pages of tables, in the order of its menu."""

from collections.abc import Callable
from dataclasses import dataclass

from daemon.api.tokens import Scope
from daemon.settings.general import Settings


@dataclass(frozen=True, slots=True)
class Section:
    """A page that consists of tables, and of buttons for actions."""

    group: str
    title: str
    listings: tuple[str, ...]
    actions: tuple[str, ...] = ()
    alerts: tuple[str, ...] = ()  # the kinds that lead to it
    scope: Scope = Scope.SUPPORT
    is_in_use: Callable[[Settings], bool] = lambda _: True


_FIND, _ATTEND, _DAY, _RECORDS = "Find", "Attend to", "The day", "Records"
_OF_RAILS = (
    *("kickoff_late", "cutoff_near", "end_of_day_late", "acknowledgement_late", "rail_held"),
    *("account_trouble", "core_down", "overrides_frequent"),
)
SECTIONS = {
    "users": Section(_FIND, "People", ("users",)),
    "payments": Section(_FIND, "Payments", ("payments",)),
    "batches": Section(_FIND, "Batches", ("batches",), alerts=("exposure_limit",)),
    "parked": Section(_ATTEND, "Parked", ("parked",), alerts=("parked",)),
    "approvals": Section(_ATTEND, "Approvals", ("approvals",), alerts=("approval_waiting",)),
    "breaks": Section(
        _ATTEND, "Breaks", ("breaks", "strays", "resolved-breaks"), alerts=("break", "stray_charge")
    ),
    "disputes": Section(_ATTEND, "Disputes", ("disputes",), alerts=("dispute",)),
    "return-rates": Section(_ATTEND, "Return rates", ("return-rates",), alerts=("return_rate",)),
    "dead-letters": Section(
        _ATTEND, "Dead letters", ("dead-letters",), ("replay",), ("dead_letters",)
    ),
    "rails": Section(
        _DAY, "Rails", ("holds", "overrides", "days", "sessions"), ("hold", "override"), _OF_RAILS
    ),
    "files": Section(
        _DAY,
        "Files",
        ("files",),
        alerts=("file_in_doubt", "file_unsent"),
        is_in_use=lambda settings: settings.sends_files,
    ),
    "forecast": Section(_DAY, "Forecast", ("forecast",), alerts=("capacity", "short_balance")),
    "calendars": Section(
        _DAY,
        "Calendars",
        ("ach-closures", "wire-closures", "ach-versions", "wire-versions"),
        ("preview-closure",),
    ),
    "books": Section(
        _RECORDS, "Books", ("settlements",), ("books", "settlement-report"), scope=Scope.OPERATOR
    ),
    "sanctions": Section(_RECORDS, "Sanctions", ("matches", "sanctions")),
    "log": Section(_RECORDS, "Audit log", ("log",), ("export-log",)),
    "shards": Section(
        _RECORDS,
        "Shards",
        ("shards", "processes", "duties"),
        alerts=("overdue", "releases_waiting"),
    ),
    "mail": Section(
        _RECORDS,
        "Sandbox",
        ("mail",),
        ("advance", "jump"),
        is_in_use=lambda settings: settings.is_sandbox,
    ),
}
