"""What staff can do to a rail, a calendar or a Nacha file."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from daemon.api.tokens import Scope
from daemon.imports import cells
from daemon.ops import formats
from daemon.ops.actions.action import Action, Subject
from daemon.ops.client import Json
from daemon.ops.fields import (
    ANY_REASON,
    RAILS,
    REASON,
    YES_OR_NO,
    Field,
    in_words,
    naming,
)
from daemon.ops.views.day import MOVED
from gateway.money import dollars
from gateway.rendering.words import counted
from storage.tables.rails.override_requests import Action as Override
from storage.tables.rails.rail_days import Step
from timers.rails import Rail


def _whole(text: str) -> int:
    return cells.whole_number(text.replace(",", ""), highest=10**9 - 1)


def _window_name(text: str) -> str:
    """Take a window's name as the console shows it, too."""
    return "_".join(text.lower().split())


def _held_rails(holds: Json) -> str:
    counts = Counter(formats.rail(hold["rail"]) for hold in holds["data"])
    return ", ".join(f"{rail} ({counted(count, 'hold')})" for rail, count in counts.items())


def _lifted(result: Json) -> str:
    on_rail = f" on {formats.rail(result['rail'])}" if "rail" in result else ""
    lifted = f"The hold{on_rail} is lifted"
    if result["data"]:
        return f"{lifted}, but releases are still held on {_held_rails(result)}."
    return f"{lifted}. Payments are going out again, unless a restore hold is in force."


def _moved(verb: str) -> Callable[[Json], str]:
    def said(effect: Json) -> str:
        change, listed = "Closing" if effect["closed"] else "Opening", len(effect["payments"])
        day = f"{formats.rail(effect['rail'])} on {effect['date']}"
        moved = f"{counted(effect['count'], 'payment')}, for {dollars(effect['amount_cents'])}"
        some = f" The first {listed:,} are listed." if listed < effect["count"] else ""
        if effect["gone_count"]:
            gone = (
                f"{counted(effect['gone_count'], 'payment')}, for {dollars(effect['gone_cents'])}"
            )
            some += f" The bank already has {gone}, for that day, and decides when those settle."
        return f"{change} {day} {verb} {moved}.{some}"

    return said


_FILE, _OF_A_FILE = naming("File", "name"), Subject("files", "/files/{}", "name")
_OVERRIDE, _OF_AN_OVERRIDE = naming("Override"), Subject("overrides", "/overrides/{}")
_ANY_RAIL = Field("rail", "Rail (leave empty for all)", False, choices=RAILS, row_keys=("rail",))
_CLOSURE = (
    Field("rail", "Rail", choices={rail: RAILS[rail] for rail in Rail if rail.has_windows}),
    Field("date", "Date", kind="date"),
    Field("closed", "Closed on it", choices=YES_OR_NO, parse=cells.truth),
    REASON,
)

ACTIONS = (
    Action(
        "hold",
        "Hold releases",
        "Stop releasing payments on one rail, or on all. Those already released go on.",
        "/rail-holds",
        (replace(_ANY_RAIL, row_keys=()), REASON),
        lambda holds: f"Releases are now held on {_held_rails(holds)}.",
    ),
    Action(
        "lift",
        "Lift hold",
        "Lift a rail hold: the only one, your own, or the one that you name. A rail resumes when "
        "its last hold is lifted, and payments over three days late are then parked.",
        "/rail-holds/lift",
        (_ANY_RAIL, naming("Hold, if there are several", required=False), REASON),
        _lifted,
        subject=Subject("holds", "/rail-holds"),
    ),
    Action(
        "preview-closure",
        "Close or open a day",
        "List the payments that closing or opening a day would move. Nothing changes.",
        "/calendars/{rail}/preview",
        _CLOSURE,
        _moved("would move"),
        Scope.SUPPORT,
        shows=MOVED,
        then="change-closure",
    ),
    Action(
        "change-closure",
        "Apply this change",
        "Change a calendar. Waiting payments are dated again, and their payers told.",
        "/calendars/{rail}/changes",
        _CLOSURE,
        _moved("moved"),
        shows=MOVED,
    ),
    Action(
        "override",
        "Ask for an override",
        "Open or close a window, or run a step again, once a second operator approves.",
        "/overrides",
        (
            Field("action", "Action", choices=in_words(Override)),
            Field("rail", "Rail", choices=RAILS),
            Field("business_date", "Business date", kind="date"),
            Field("window", "Window, to open or close", False, parse=_window_name),
            Field("step", "Step, to run again", required=False, choices=in_words(Step)),
            REASON,
        ),
        "Another operator must now approve this, within an hour. It is on their overview.",
    ),
    Action(
        "approve",
        "Approve",
        "Carry out another operator's override.",
        "/overrides/{id}/approve",
        (_OVERRIDE,),
        "The override is approved, and has been carried out.",
        not_for="requested_by",
        subject=_OF_AN_OVERRIDE,
    ),
    Action(
        "withdraw",
        "Withdraw",
        "Take back a request for an override, or turn down another operator's.",
        "/overrides/{id}/withdraw",
        (_OVERRIDE, ANY_REASON),
        "The override is withdrawn.",
        subject=_OF_AN_OVERRIDE,
    ),
    Action(
        "file-download",
        "Download",
        "Download a file, with its whole account numbers. If it has not been sent, Duly will then "
        "not send it, and you must.",
        "/files/{name}/content",
        (_FILE,),
        None,
        subject=_OF_A_FILE,
    ),
    Action(
        "file-acknowledged",
        "Confirm totals",
        "Record the totals that the bank gives for a file. They must match Duly's.",
        "/files/{name}/acknowledge",
        (
            _FILE,
            Field("entries", "Entries", parse=_whole),
            Field("debit_cents", "Debits, in dollars", parse=cells.amount_cents),
            Field("credit_cents", "Credits, in dollars", parse=cells.amount_cents),
        ),
        "The file is acknowledged.",
        subject=_OF_A_FILE,
    ),
    Action(
        "file-take",
        "Take to send by hand",
        "Take a file that has not been sent, to upload it at the bank yourself. Duly will not "
        "send it.",
        "/files/{name}/take",
        (_FILE, REASON),
        "Duly will not send this file. Download it, upload it at the bank, and then record that "
        "the bank has it.",
        subject=_OF_A_FILE,
    ),
    Action(
        "file-sent",
        "Bank has it",
        "Record that the bank has a file that was in doubt, or that was sent by hand.",
        "/files/{name}/sent",
        (_FILE, REASON),
        "The file is recorded as sent.",
        subject=_OF_A_FILE,
    ),
    Action(
        "file-resend",
        "Send again",
        "Send the same file again. If the bank does have it, all of it is paid twice.",
        "/files/{name}/resend",
        (_FILE, replace(naming("Round shown", "round", required=False), parse=_whole), REASON),
        "The file will be sent again.",
        version="round",
        subject=_OF_A_FILE,
    ),
    Action(
        "file-reject",
        "Reject",
        "Record that the bank will not pay a file. All its payments fail. It recalls nothing.",
        "/files/{name}/reject",
        (
            _FILE,
            REASON,
            Field(
                "withdrawn_by_bank",
                "The bank has withdrawn it, after acknowledging it",
                required=False,
                choices=YES_OR_NO,
                parse=cells.truth,
            ),
        ),
        "The file is rejected, and its payments fail.",
        subject=_OF_A_FILE,
    ),
)
