"""What staff can do about breaks, dead letters and a restore, and the reports to download."""

from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from daemon.ops.actions.action import Action, Subject
from daemon.ops.fields import FROM, REASON, TO, Field, naming
from daemon.ops.views.site import LOG_FILTERS
from gateway.rendering.words import counted
from timers.rails import RAIL_ZONE


def _instant(text: str) -> str:
    try:
        instant = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("Give a time like 2027-01-31T14:00.") from None
    return instant.replace(tzinfo=instant.tzinfo or ZoneInfo(RAIL_ZONE)).isoformat()


_LETTERS = (naming("Notice", required=False), naming("Channel", "channel", required=False))
_OF_A_LETTER = Subject("dead-letters", "/dead-letters", parameter="id")
_DAYS = (replace(FROM, required=True), replace(TO, required=True))

ACTIONS = (
    Action(
        "lift-restore-hold",
        "Lift the restore hold",
        "Resume payments after a restore. First redo the cancels and edits that the backup lacks.",
        "/hold/lift",
        (REASON,),
        "The restore hold is lifted. Payments are going out again, except on held rails.",
    ),
    Action(
        "resolve-break",
        "Resolve",
        "Record how a break was put right.",
        "/breaks/{id}/resolve",
        (naming("Break"), REASON),
        "The break is resolved.",
        subject=Subject("breaks", "/breaks/{}"),
    ),
    Action(
        "resolve-stray",
        "Resolve",
        "Record that a stray charge was refunded or accepted.",
        "/strays/{provider_ref}/resolve",
        (naming("Provider's id", "provider_ref"), REASON),
        "The stray charge is resolved.",
        subject=Subject("strays", "/strays", "provider_ref"),
    ),
    Action(
        "replay",
        "Replay",
        "Try dead letters again: all of them, or those that match.",
        "/dead-letters/replay",
        _LETTERS,
        lambda reply: f"{counted(reply['count'], 'dead letter')} will be tried again.",
        subject=_OF_A_LETTER,
    ),
    Action(
        "discard",
        "Discard",
        "Discard dead letters, so that they are never delivered. This is final.",
        "/dead-letters/discard",
        _LETTERS,
        lambda reply: f"Discarded {counted(reply['count'], 'dead letter')}.",
        subject=_OF_A_LETTER,
    ),
    Action(
        "books",
        "Download the books",
        "Download all that was posted on these days, as CSV.",
        "/books",
        _DAYS,
        None,
    ),
    Action(
        "settlement-report",
        "Download the settlement report",
        "Download what each provider's statement should show for these days, as CSV.",
        "/settlement-report",
        _DAYS,
        None,
    ),
    Action(
        "export-log",
        "Download",
        "Download the audit log's lines, as CSV.",
        "/audit-log/export",
        LOG_FILTERS,
        None,
    ),
    Action(
        "advance",
        "Advance the clock",
        "In a sandbox, move the clock on, and pay all that comes due on the way.",
        "/clock",
        (Field("advance_to", "To, in New York", kind="datetime-local", parse=_instant),),
        "The clock has moved.",
    ),
    Action(
        "jump",
        "Jump the clock",
        "In a sandbox, move the clock on and pay nothing on the way, as in an outage.",
        "/clock",
        (Field("jump_to", "To, in New York", kind="datetime-local", parse=_instant),),
        "The clock has moved.",
    ),
)
