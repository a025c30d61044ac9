"""The lines of the audit log, in words."""

import re
from urllib.parse import unquote

from daemon.ops.client import Json, in_url

ACTIONS = {
    "acknowledgeFile": "Confirm a file's totals",
    "approveAsOperator": "Approve a batch or payment",
    "approveOverride": "Approve an override",
    "askOverride": "Ask for an override",
    "cancelBatchForService": "Cancel a batch",
    "cancelForPayer": "Cancel a payment",
    "cancelParked": "Cancel a parked payment",
    "changeCalendar": "Change a calendar",
    "confirmFileSent": "Say that the bank has a file",
    "controlSimulator": "Control the simulator",
    "discardDeadLetters": "Discard dead letters",
    "exportAuditLog": "Download the audit log",
    "failUnknown": "Mark a payment as never sent",
    "findUsers": "Search for a person",
    "freezeUser": "Freeze a user",
    "getBooks": "Download the books",
    "getDailyFile": "Download a day's books",
    "getFileContent": "Download a file",
    "getSettlementReport": "Download the settlement report",
    "getStaffReceipt": "Download a receipt",
    "holdRails": "Hold releases",
    "liftHold": "Lift the restore hold",
    "liftRailHolds": "Lift a hold",
    "listEntriesOfBatch": "Look at a batch",
    "listSettlements": "Look at settlements",
    "listUserNotifications": "Look at a user's notices",
    "listUserSchedules": "Look at a user's schedules",
    "moveClock": "Move the clock",
    "previewCalendar": "Preview a calendar change",
    "refundForService": "Refund a payment",
    "rejectFile": "Reject a file",
    "releaseParked": "Release a payment",
    "replayDeadLetters": "Replay dead letters",
    "resendFile": "Send a file again",
    "resolveBreak": "Resolve a break",
    "resolveStray": "Resolve a stray charge",
    "reverseBatchForService": "Reverse a batch",
    "reverseForService": "Reverse a payment",
    "showApproval": "Look at an approval",
    "showPayment": "Look at a payment",
    "showUser": "Look at a user",
    "signIn": "Sign in",
    "signOut": "Sign out",
    "skipForPayer": "Skip a payment",
    "takeFile": "Take a file to send by hand",
    "unfreezeUser": "Unfreeze a user",
    "withdrawOverride": "Withdraw an override",
}
# What a line's subject, which is a route's path, may name: the noun, and its pages in the console.
_SUBJECTS = (
    ("/(?:payments|parked|unknown)/([^/ ]+)", "Payment", "payments"),
    ("/users/(?:un)?freeze (.+)", "User", "users"),
    ("/users/([^/ ]+)", "User", "users"),
    ("/batches/([^/ ]+)", "Batch", "batches"),
    ("/files/([^/ ]+)", "File", "files"),
    ("/calendars/([^/ ]+)", "Calendar of", None),
    ("/(?:approvals|breaks|overrides|strays)/([^/ ]+)", "", None),
    ("/[^ ]* (.+)", "", None),
)


def action(name: str) -> str:
    """Return an action's words. One that has none is a command, such as `duly import`."""
    return ACTIONS.get(name) or f"Run duly {name}"


def subject(line: Json) -> str:
    noun, name, _ = _named(line["subject"])
    return f"{noun} {name}".strip()


def page_of(line: Json) -> str | None:
    _, name, pages = _named(line["subject"])
    return pages and f"/console/{pages}/{in_url(name)}"


def _named(path: str) -> tuple[str, str, str | None]:
    for pattern, noun, pages in _SUBJECTS:
        if found := re.match(pattern, path):
            return noun, found[1] if " " in path else unquote(found[1]), pages
    return "", "" if path.startswith("/") else path, None
