"""What staff can do: each action's route, what it asks for, and what it then says."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from string import Formatter
from urllib.parse import quote
from zoneinfo import ZoneInfo

from daemon.api.tokens import Scope
from daemon.imports import cells
from daemon.ops import formats
from daemon.ops.client import AdminClient, AdminRefusal, Json
from gateway.money import dollars
from gateway.rendering.words import counted
from storage.model.reasons import ReversalReason
from storage.tables.rails.override_requests import Action as Override
from storage.tables.rails.rail_days import Step
from timers.rails import RAIL_ZONE, Rail


@dataclass(frozen=True, slots=True)
class Field:
    """One input of an action or a search: a form's field, and a command's option."""

    name: str  # as in the API. An amount is typed in dollars, so its option drops `_cents`
    label: str
    required: bool = True
    kind: str = "text"  # the type of its HTML input
    choices: tuple[str, ...] = ()
    parse: Callable[[str], object] = str

    @property
    def option(self) -> str:
        return self.name.removesuffix("_cents")


@dataclass(frozen=True, slots=True)
class Action:
    """Something that staff can do: a form in the console, and a command of `duly ops`."""

    name: str
    label: str
    does: str
    path: str
    fields: tuple[Field, ...]
    done: str | Callable[[Json], str]
    scope: Scope = Scope.OPERATOR

    async def perform(self, client: AdminClient, typed: Mapping[str, str | None]) -> Json:
        """Send what was typed to the action's route, and return the reply."""
        body = read_fields(self.fields, typed)
        names = [name for _, name, _, _ in Formatter().parse(self.path) if name]
        parts = {name: quote(str(body.pop(name)), safe="").replace(".", "%2E") for name in names}
        return await client.post(self.path.format(**parts), body)

    def result(self, typed: Mapping[str, str | None], reply: Json) -> str:
        """Say what the action did. A callable `done` is given the fields sent, and the reply."""
        if isinstance(self.done, str):
            return self.done
        return self.done(read_fields(self.fields, typed) | reply)


def read_fields(fields: tuple[Field, ...], typed: Mapping[str, str | None]) -> Json:
    """Parse what was typed into the API's values, and refuse what is missing or malformed."""
    values = {}
    for field in fields:
        try:
            if text := (typed.get(field.option) or "").strip():
                values[field.name] = field.parse(text.lower() if field.choices else text)
            elif field.required:
                raise ValueError("This is required.")
        except ValueError as error:
            raise AdminRefusal(422, f"{field.label}: {error}") from None
    return values


def _instant(text: str) -> str:
    try:
        instant = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("Give a time like 2027-01-31T14:00.") from None
    return instant.replace(tzinfo=instant.tzinfo or ZoneInfo(RAIL_ZONE)).isoformat()


def _whole(text: str) -> int:
    return cells.whole_number(text.replace(",", ""), highest=10**9 - 1)


def _held_rails(holds: Json) -> str:
    counts = Counter(formats.rail(hold["rail"]) for hold in holds["data"])
    return ", ".join(f"{rail} ({counted(count, 'hold')})" for rail, count in counts.items())


def _lifted(result: Json) -> str:
    on_rail = f" on {formats.rail(result['rail'])}" if "rail" in result else ""
    lifted = f"The hold{on_rail} is lifted"
    if result["data"]:
        return f"{lifted}, but releases are still held on {_held_rails(result)}."
    return f"{lifted}. Payments are going out again, unless a restore hold is in force."


def _amount_or_all(text: str) -> int | None:
    """All that is left must be asked for by name, so that an empty field refunds nothing."""
    return None if text.lower() == "all" else cells.amount_cents(text)


def _batch_reversed(batch: Json) -> str:
    made = f"{counted(batch['entries'], 'reversal')}, for {dollars(batch['reversed_cents'])}"
    left_out = [f"{counted(batch['left_out'], 'payment')} cannot be reversed."] * bool(
        batch["notes"]
    )
    return " ".join([f"Batch {batch['id']} has {made}.", *left_out, *batch["notes"]])


def _released(payment: Json) -> str:
    if payment["state"] == "parked":
        return "Your word is recorded. A second operator must also release this payment."
    return "Released. The payment will be parked again if the cause has not been fixed."


def _moved(verb: str) -> Callable[[Json], str]:
    return lambda effect: (
        f"This {verb} {counted(effect['count'], 'payment')}, {dollars(effect['amount_cents'])}."
    )


_PAYMENT, _REASON = Field("id", "Payment"), Field("reason", "Reason")
_USER, _FILE = Field("user_id", "User"), Field("name", "File")
_MISTAKE = Field("reason", "Mistake", choices=tuple(ReversalReason))
_ANY_RAIL = Field("rail", "Rail (leave empty for all)", required=False, choices=tuple(Rail))
_LETTERS = (Field("id", "Notice", required=False), Field("channel", "Channel", required=False))
_CLOSURE = (
    Field("rail", "Rail", choices=tuple(rail for rail in Rail if rail.has_windows)),
    Field("date", "Date", kind="date"),
    Field("closed", "Closed on it", choices=("yes", "no"), parse=cells.truth),
    _REASON,
)

_ALL = (
    Action(
        "release",
        "Release",
        "Check a parked payment again, and send it if its cause is gone. One with a sanctions "
        "match needs two operators, whose word clears the match for good.",
        "/parked/{id}/release",
        (_PAYMENT,),
        _released,
    ),
    Action(
        "cancel",
        "Cancel",
        "Cancel a payment that is waiting or parked. This is final.",
        "/payments/{id}/cancel",
        (_PAYMENT,),
        "The payment is cancelled.",
        Scope.SUPPORT,
    ),
    Action(
        "skip",
        "Skip",
        "Skip this payment's date, or a later date of its schedule. This is final.",
        "/payments/{id}/skip",
        (_PAYMENT, Field("due_date", "Another due date", required=False, kind="date")),
        lambda payment: f"The payment due on {payment['due_date']} is skipped.",
        Scope.SUPPORT,
    ),
    Action(
        "freeze",
        "Freeze payer",
        "Park each of a user's payments when it comes due.",
        "/users/freeze",
        (_USER, _REASON),
        "The user is frozen. Each of their payments will be parked when it comes due.",
        Scope.SUPPORT,
    ),
    Action(
        "unfreeze",
        "Unfreeze payer",
        "Let a user's payments go again. Those that were parked stay parked.",
        "/users/unfreeze",
        (_USER, _REASON),
        "The user is active again. Payments that were parked stay parked.",
    ),
    Action(
        "fail",
        "Mark as never sent",
        "Fail a submitted bank payment or card refund, once its provider has confirmed that it "
        "never had it.",
        "/unknown/{id}/fail",
        (_PAYMENT, _REASON),
        "The payment is marked as failed, and its payer will be told.",
    ),
    Action(
        "refund",
        "Refund",
        "Send back all or part of a card payment or an ACH debit. The same ticket refunds a "
        "payment only once.",
        "/payments/{id}/refunds",
        (
            _PAYMENT,
            Field("ticket", "Ticket or case number"),
            Field("amount_cents", "Amount in dollars, or all", parse=_amount_or_all),
            Field("reason", "Reason", required=False),
        ),
        lambda back: (
            f"Refund {back['id']}, of {dollars(back['amount_cents'])}, is {back['state']} "
            f"for {back['value_date']}."
        ),
    ),
    Action(
        "reverse",
        "Reverse",
        "Reverse an ACH entry that was sent by mistake, within five banking days.",
        "/payments/{id}/reversal",
        (_PAYMENT, _MISTAKE),
        lambda back: f"Reversal {back['id']} goes for {back['value_date']}.",
    ),
    Action(
        "reverse-batch",
        "Reverse a batch",
        "Reverse each entry of an imported batch, and cancel any that has not left.",
        "/batches/{id}/reversal",
        (Field("id", "Batch"), _USER, _MISTAKE),
        _batch_reversed,
    ),
    Action(
        "cancel-batch",
        "Cancel a batch",
        "Cancel all of an imported batch, if none of it has left.",
        "/batches/{id}/cancel",
        (Field("id", "Batch"), _USER),
        lambda batch: f"The {counted(batch['entries'], 'payment')} of that batch will not be sent.",
    ),
    Action(
        "approve-payments",
        "Approve",
        "Approve a batch or a payment as its second person. Look at what differs in it first.",
        "/approvals/{id}/approve",
        (Field("id", "Batch or payment"), Field("version", "Version shown", required=False)),
        lambda approved: f"The {approved['kind']} is approved.",
    ),
    Action(
        "hold",
        "Hold releases",
        "Stop releasing payments on one rail, or on all. Those already released go on.",
        "/rail-holds",
        (_ANY_RAIL, _REASON),
        lambda holds: f"Releases are now held on {_held_rails(holds)}.",
    ),
    Action(
        "lift",
        "Lift hold",
        "Lift a rail hold: the only one, your own, or the one that you name. A rail resumes when "
        "its last hold is lifted, and payments over three days late are then parked.",
        "/rail-holds/lift",
        (_ANY_RAIL, Field("id", "Hold, if there are several", required=False), _REASON),
        _lifted,
    ),
    Action(
        "lift-restore-hold",
        "Lift the restore hold",
        "Resume payments after a restore. First redo the cancels and edits that the backup lacks.",
        "/hold/lift",
        (_REASON,),
        "The restore hold is lifted. Payments are going out again, except on held rails.",
    ),
    Action(
        "resolve-break",
        "Resolve",
        "Record how a break was put right.",
        "/breaks/{id}/resolve",
        (Field("id", "Break"), _REASON),
        "The break is resolved.",
    ),
    Action(
        "resolve-stray",
        "Resolve",
        "Record that a stray charge was refunded or accepted.",
        "/strays/{provider_ref}/resolve",
        (Field("provider_ref", "Provider's id"), _REASON),
        "The stray charge is resolved.",
    ),
    Action(
        "replay",
        "Replay",
        "Try dead letters again: all of them, or those that match.",
        "/dead-letters/replay",
        _LETTERS,
        lambda reply: f"{counted(reply['count'], 'dead letter')} will be tried again.",
    ),
    Action(
        "discard",
        "Discard",
        "Discard dead letters, so that they are never delivered. This is final.",
        "/dead-letters/discard",
        _LETTERS,
        lambda reply: f"Discarded {counted(reply['count'], 'dead letter')}.",
    ),
    Action(
        "preview-closure",
        "Preview a change",
        "Count the payments that closing or opening a day would move. Nothing changes.",
        "/calendars/{rail}/preview",
        _CLOSURE,
        _moved("would move"),
        Scope.SUPPORT,
    ),
    Action(
        "change-closure",
        "Close or open a day",
        "Change a calendar. Waiting payments are dated again, and their payers told.",
        "/calendars/{rail}/changes",
        _CLOSURE,
        _moved("moved"),
    ),
    Action(
        "override",
        "Ask for an override",
        "Open or close a window, or run a step again, once a second operator approves.",
        "/overrides",
        (
            Field("action", "Action", choices=tuple(Override)),
            Field("rail", "Rail", choices=tuple(Rail)),
            Field("business_date", "Business date", kind="date"),
            Field("window", "Window, to open or close", required=False),
            Field("step", "Step, to run again", required=False, choices=tuple(Step)),
            _REASON,
        ),
        lambda asked: f"Another operator must now approve override {asked['id']}.",
    ),
    Action(
        "approve",
        "Approve",
        "Carry out another operator's override.",
        "/overrides/{id}/approve",
        (Field("id", "Override"),),
        "The override is approved, and has been carried out.",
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
    ),
    Action(
        "file-take",
        "Take to send by hand",
        "Take a file that has not been sent, to upload it at the bank yourself. Duly will not "
        "send it.",
        "/files/{name}/take",
        (_FILE, _REASON),
        lambda file: (
            f"Duly will not send this file. Download it from /files/{file['name']}/content, "
            "upload it at the bank, and then record that the bank has it."
        ),
    ),
    Action(
        "file-sent",
        "Bank has it",
        "Record that the bank has a file that was in doubt, or that was sent by hand.",
        "/files/{name}/sent",
        (_FILE, _REASON),
        "The file is recorded as sent.",
    ),
    Action(
        "file-resend",
        "Send again",
        "Send the same file again. If the bank does have it, all of it is paid twice.",
        "/files/{name}/resend",
        (_FILE, _REASON),
        "The file will be sent again.",
    ),
    Action(
        "file-reject",
        "Reject",
        "Record that the bank will not pay a file. All its payments fail. It recalls nothing.",
        "/files/{name}/reject",
        (
            _FILE,
            _REASON,
            Field(
                "withdrawn_by_bank",
                "The bank has withdrawn it, after acknowledging it",
                required=False,
                choices=("no", "yes"),
                parse=cells.truth,
            ),
        ),
        "The file is rejected, and its payments fail.",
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
ACTIONS = {action.name: action for action in _ALL}

SEARCH_FIELDS = (
    Field("user_id", "User", required=False),
    Field("receipt_number", "Receipt number", required=False),
    Field("reference", "Reference", required=False),
    Field("trace_number", "Trace number", required=False),
    Field("id", "Payment id", required=False),
    Field("amount_cents", "Amount", required=False, parse=cells.amount_cents),
    Field("date", "Due or value date", required=False, kind="date"),
)
