"""What staff can see: each table's route, its columns, and what can be done to a row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

from daemon.ops.client import Json
from daemon.ops.formats import count, listed, minute, moment, pairs, percent, rail, span, words, yes
from gateway.money import dollars


@dataclass(frozen=True, slots=True)
class Column:
    """One column of a listing: its heading, and how its value is found in a row and shown."""

    heading: str
    key: str  # with dots, for a value inside another
    show: Callable[[Any], str] = str
    link: str | None = None  # the console's page for it, which takes the value

    @property
    def is_figure(self) -> bool:
        return self.show in (count, dollars, percent, span)

    def value(self, row: Json) -> Any:
        return reduce(lambda inner, name: inner[name], self.key.split("."), row)

    def text(self, row: Json) -> str:
        return "" if (value := self.value(row)) is None else self.show(value)


@dataclass(frozen=True, slots=True)
class Listing:
    """A table that staff can see, in the console and as a command of `duly ops`."""

    title: str
    path: str
    columns: tuple[Column, ...]
    empty: str = "None."
    offers: Callable[[Json], list[str]] = lambda _: []
    key: str = "data"


def payment_offers(payment: Json) -> list[str]:
    """Return the names of the actions that apply to a payment in its present state."""
    state, dated = payment["state"], payment["schedule_id"] and payment["state"] == "warehoused"
    is_ach, can_go_back = payment["rail"] == "ach", payment["remaining_cents"] > 0
    offers = {
        "release": state == "parked",
        "skip": dated,
        "cancel": state in ("warehoused", "parked"),
        "fail": state == "submitted" and (payment["rail"] != "card" or payment["kind"] == "refund"),
        "refund": can_go_back and state == "settled" and payment["direction"] == "debit",
        "reverse": is_ach and payment["remaining_cents"] == payment["amount_cents"],
    }
    return [name for name, offered in offers.items() if offered]


def _if_any(cents: int) -> str:
    return dollars(cents) if cents else ""


def _file_offers(file: Json) -> list[str]:
    at_the_bank = ["file-acknowledged", "file-resend", "file-reject"]
    offers = {
        "ready": ["file-take", "file-reject"],
        "publishing": ["file-take"],
        "in_doubt": ["file-sent", *at_the_bank],
        "sent": at_the_bank,
    }
    return offers.get(file["state"], [])


_PAYMENT_PAGE, _USER_PAGE = "/console/payments/{}", "/console/payments?user_id={}"
_RAIL, _STATE = Column("Rail", "rail", rail), Column("State", "state", words)
_AMOUNT, _DATE = Column("Amount", "amount_cents", dollars), Column("Business date", "business_date")
_USER, _REASON = Column("User", "user_id", link=_USER_PAGE), Column("Reason", "reason")
_WHEN, _WHO, _WHY = Column("When", "at", moment), Column("Who", "actor"), Column("Why", "reason")
_KIND = Column("Kind", "kind")
_OF_A_PAYMENT = (
    Column("Payment", "id", link=_PAYMENT_PAGE),
    _USER,
    _KIND,
    Column("To", "merchant"),
    _AMOUNT,
    _RAIL,
    Column("Value date", "value_date"),
)
_OF_A_DISPUTE = (
    Column("Provider's id", "id"),
    _AMOUNT,
    Column("Taken", "taken_cents", dollars),
    Column("Reason", "reason", words),
    Column("Status", "status", words),
    Column("Evidence due", "evidence_due_at", moment),
)


def _calendar(name: str, title: str) -> dict[str, Listing]:
    changes = (Column("Day", "day"), Column("Closed", "closed", yes))
    return {
        f"{name}-closures": Listing(
            f"{title} closures this year",
            f"/calendars/{name}",
            (Column("Day", "day"), Column("Name", "name")),
            key="closures",
        ),
        f"{name}-versions": Listing(
            f"{title} calendar versions",
            f"/calendars/{name}",
            (Column("Version", "version"), _WHEN, _WHO, *changes, _WHY),
            key="versions",
        ),
    }


LISTINGS = {
    "alerts": Listing(
        "Alerts",
        "/alerts",
        (
            Column("Alert", "kind"),
            Column("Severity", "severity"),
            Column("Count", "count", count),
            _AMOUNT,
            Column("Since", "since", moment),
            Column("Examples", "examples", listed),
            Column("What to do", "detail"),
        ),
        "Nothing is wrong.",
    ),
    "holds": Listing(
        "Rail holds",
        "/rail-holds",
        (
            Column("Hold", "id"),
            _RAIL,
            Column("Since", "placed_at", moment),
            Column("Who", "placed_by"),
            _WHY,
        ),
        "There are no rail holds. A restore hold would be among the alerts.",
        lambda _: ["lift"],
    ),
    "shards": Listing(
        "Shards",
        "/shards",
        (
            Column("Shard", "shard"),
            Column("Owner", "owner"),
            Column("Epoch", "epoch", count),
            Column("Lease age", "age_seconds", span),
            Column("Due", "due", count),
            Column("Amount due", "due_cents", dollars),
            Column("In flight", "in_flight", count),
        ),
    ),
    "processes": Listing(
        "Processes",
        "/processes",
        (
            Column("Process", "name"),
            Column("Shards", "shards", listed),
            Column("On the wheel", "timers", count),
            Column("Actors", "actors", count),
            Column("In mailboxes", "queued", count),
            Column("In flight", "in_flight", count),
        ),
    ),
    "duties": Listing(
        "Background jobs",
        "/duties",
        (Column("Job", "name", words), Column("Owner", "owner"), Column("Epoch", "epoch", count)),
    ),
    "sessions": Listing(
        "Rail sessions",
        "/sessions",
        (
            _RAIL,
            _DATE,
            Column("Window", "window"),
            _STATE,
            Column("Opens", "opens_at", minute),
            Column("Soft cutoff", "soft_cutoff", minute),
            Column("Hard cutoff", "hard_cutoff", minute),
        ),
    ),
    "days": Listing(
        "Business days that have not closed",
        "/days/unfinished",
        (
            _RAIL,
            _DATE,
            Column("Next step", "next_step", words),
            Column("Kick-off", "kickoff_at", minute),
            Column("Opened", "opened_at", minute),
            Column("Ends", "ends_at", minute),
            Column("Closed", "closed_at", minute),
        ),
    ),
    "overrides": Listing(
        "Overrides",
        "/overrides",
        (
            Column("Override", "id"),
            Column("Action", "action"),
            _RAIL,
            _DATE,
            Column("Window or step", "subject"),
            _WHY,
            Column("Asked by", "requested_by"),
            Column("Approved by", "approved_by"),
        ),
        "No override has been asked for.",
        lambda asked: [] if asked["approved_by"] else ["approve"],
    ),
    "forecast": Listing(
        "Forecast",
        "/forecast",
        (
            _DATE,
            _RAIL,
            Column("Window", "window"),
            Column("Payments", "count", count),
            _AMOUNT,
            Column("Credits", "credit_cents", dollars),
            Column("Day needs", "needed_cents", dollars),
            Column("Drains in", "drain_seconds", span),
            Column("Fits", "fits", yes),
        ),
        "Nothing is due in the next seven days.",
    ),
    "payments": Listing(
        "Payments",
        "/payments",
        (*_OF_A_PAYMENT, _STATE, Column("Receipt", "receipt_number")),
        "No payment matches every field of this search.",
    ),
    "parked": Listing(
        "Parked payments",
        "/parked",
        (*_OF_A_PAYMENT, _REASON),
        "Nothing is parked.",
        payment_offers,
    ),
    "approvals": Listing(
        "Waiting for approval",
        "/approvals",
        (
            Column("Batch or payment", "id", link="/console/approvals/{}"),
            _USER,
            Column("Payments", "count", count),
            Column("Debits", "debit_cents", dollars),
            Column("Credits", "credit_cents", dollars),
            Column("Value date", "value_date"),
            Column("Approve by", "approve_by", minute),
            Column("Submitted by", "submitted_by"),
        ),
        "Nothing waits for approval.",
    ),
    "disputes": Listing(
        "Open disputes",
        "/disputes",
        (Column("Payment", "payment_id", link=_PAYMENT_PAGE), _USER, *_OF_A_DISPUTE),
        "No dispute is open.",
    ),
    "return-rates": Listing(
        "ACH return rates over 60 days",
        "/return-rates",
        (
            Column("Company id", "company_id"),
            Column("Company", "company_name"),
            Column("Kind", "kind"),
            Column("Debits", "debits", count),
            Column("Returns", "returns", count),
            Column("Rate", "rate", percent),
            Column("Level", "level", percent),
            Column("Standing", "standing"),
        ),
        "No ACH debits were sent.",
    ),
    "breaks": Listing(
        "Breaks",
        "/breaks",
        (
            Column("Break", "id"),
            Column("Kind", "kind"),
            _RAIL,
            _DATE,
            Column("Payment", "payment_id", link=_PAYMENT_PAGE),
            _AMOUNT,
            Column("Detail", "detail"),
        ),
        "Duly and the providers agree.",
        lambda _: ["resolve-break"],
    ),
    "strays": Listing(
        "Stray charges",
        "/strays",
        (
            Column("Provider's id", "provider_ref"),
            Column("Payment", "payment_id", link=_PAYMENT_PAGE),
            _USER,
            _AMOUNT,
        ),
        "Every charge has its payment.",
        lambda _: ["resolve-stray"],
    ),
    "dead-letters": Listing(
        "Dead letters",
        "/dead-letters",
        (
            Column("Notice", "id"),
            _USER,
            Column("Channel", "channel"),
            Column("Tries", "tries", count),
            Column("Given up", "finished_at", moment),
            Column("Error", "error"),
        ),
        "There are no dead letters: no delivery of a notice has been given up.",
        lambda _: ["replay", "discard"],
    ),
    "files": Listing(
        "Nacha files",
        "/files",
        (
            Column("File", "name"),
            _STATE,
            Column("Made", "created_at", moment),
            Column("Entries", "totals.entries", count),
            Column("Debits", "totals.debit_cents", dollars),
            Column("Credits", "totals.credit_cents", dollars),
        ),
        "No file has been made.",
        _file_offers,
    ),
    **_calendar("ach", "ACH"),
    **_calendar("wire", "Wire"),
    "log": Listing(
        "Audit log",
        "/audit-log",
        (
            _WHEN,
            _WHO,
            Column("Action", "action"),
            Column("On", "subject"),
            Column("Outcome", "outcome"),
            Column("Detail", "detail", pairs),
        ),
        "Staff have done nothing yet.",
    ),
    "mail": Listing(
        "Mailbox",
        "/mail",
        (
            _WHEN,
            Column("To", "to"),
            Column("Subject", "subject"),
            Column("Letter", "name", link="/console/mail/{}"),
        ),
        "No mail yet. A user needs an email address to get any.",
    ),
}

# The parts of one payment's page.
FOUR_DATES = (
    Column("Due date", "due_date"),
    Column("Value date", "value_date"),
    _DATE,
    Column("Settlement date", "settlement_date"),
)
PAYMENT_FACTS = (
    _USER,
    Column("User's status", "user_status"),
    _KIND,
    Column("Original", "original_payment_id", link=_PAYMENT_PAGE),
    Column("Asked for because", "stated_reason"),
    _RAIL,
    Column("Direction", "direction"),
    Column("Reference", "reference"),
    Column("Receipt", "receipt_number"),
    Column("Return code", "return_code"),
    Column("Returned in part", "returned_cents", _if_any),
    Column("Refunded", "refunded_cents", _if_any),
    Column("Reversed", "reversed_cents", _if_any),
    Column("Not recovered", "unrecovered_cents", _if_any),
    Column("Captured", "captured_at", moment),
    Column("Release", "release_at", moment),
    Column("Window", "window"),
    Column("Waiting for", "waiting_for"),
    Column("Schedule", "schedule_id"),
    Column("Batch", "batch_id"),
    Column("Submitted by", "submitted_by"),
    Column("Approved by", "approved_by"),
)
PAYMENT_PARTS = (
    Listing(
        "Sanctions matches",
        "",
        (
            Column("Matched", "subject"),
            Column("Listed as", "listed_name"),
            Column("Entry", "entry"),
            Column("Said to be false by", "proposed_by"),
        ),
        key="sanctions_matches",
    ),
    Listing(
        "Transfers in the core",
        "",
        (_WHEN, Column("Step", "step", words), _AMOUNT, _STATE, _REASON),
        key="core_transfers",
    ),
    Listing("Disputes", "", _OF_A_DISPUTE, key="disputes"),
    Listing(
        "Refunds and reversal",
        "",
        (
            Column("Payment", "id", link=_PAYMENT_PAGE),
            _KIND,
            _AMOUNT,
            Column("Value date", "value_date"),
            _STATE,
            _REASON,
        ),
        key="going_back",
    ),
    Listing(
        "Attempts",
        "",
        (
            Column("Attempt", "number"),
            Column("Claimed", "claimed_at", moment),
            Column("Provider's id", "provider_ref"),
            Column("Trace", "trace_number"),
            Column("Outcome", "outcome"),
            _REASON,
        ),
        key="attempts",
    ),
    Listing(
        "History",
        "",
        (_WHEN, Column("From", "from_state"), Column("To", "to_state"), _REASON, _WHO),
        key="history",
    ),
)
DIFFERENCES = Listing(
    "What differs from last time",
    "/approvals/{id}",
    (
        Column("Difference", "kind", words),
        Column("Name", "name"),
        Column("Account ends", "last4"),
        Column("Was", "previous_last4"),
        _AMOUNT,
        Column("Last time", "previous_amount_cents", dollars),
        Column("Payment", "payment_id", link=_PAYMENT_PAGE),
    ),
    "Nothing differs.",
    key="differences",
)
