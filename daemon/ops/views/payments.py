"""Payments and batches, and what waits for a second person."""

from collections.abc import Callable
from dataclasses import replace

from daemon.imports import cells
from daemon.ops.client import Json, in_url
from daemon.ops.fields import Field
from daemon.ops.formats import (
    actor,
    count,
    dollars_if_any,
    label,
    listed,
    moment,
)
from daemon.ops.views.shapes import (
    AMOUNT,
    BUSINESS_DATE,
    CREDITS,
    DEBITS,
    PAYMENT,
    RAIL,
    STATE,
    USER,
    VALUE_DATE,
    WHEN,
    WHO,
    WHOLE_ROW,
    WINDOW,
    Column,
    Listing,
    Record,
    badge,
    id_of,
    page_of,
)
from daemon.ops.views.site import LOG_COLUMNS
from daemon.ops.words import payments as wording
from gateway.money import dollars


def offers(payment: Json) -> list[str]:
    """Return the names of the actions that a payment would take now."""
    state, is_stopped = payment["state"], payment["user_status"] == "frozen"
    can_go_back = state == "settled" and payment["remaining_cents"] > 0
    offered = {
        "release": state == "parked" and not (payment["dismissed"] or is_stopped),
        "skip": payment["may_be_skipped"],
        "cancel": state in ("warehoused", "parked") and not payment["may_be_skipped"],
        "fail": state == "submitted"
        and not payment["goes_by_file"]
        and (payment["rail"] != "card" or payment["kind"] == "refund"),
        "refund": can_go_back and payment["direction"] == "debit" and payment["rail"] != "book",
        "reverse": payment["may_be_reversed"],
    }
    return [name for name, is_offered in offered.items() if is_offered]


def user_offers(status: str) -> list[str]:
    """Return the names of the actions that a user of this status would take."""
    return {"active": ["freeze"], "frozen": ["unfreeze"]}.get(status, [])


def _all_offers(payment: Json) -> list[str]:
    for_user = user_offers(payment["user_status"])
    return [*offers(payment), *["receipt"] * bool(payment["receipt_number"]), *for_user]


def _batch_offers(batch: Json) -> list[str]:
    states = batch["states"].keys()
    offered = {
        "cancel-batch": states & {"warehoused", "parked"}
        and states <= {"warehoused", "parked", "released", "cancelled"},
        "reverse-batch": states & {"acknowledged", "settled"}
        and not batch["reverses"]
        and batch["reversed_cents"] < batch["debit_cents"] + batch["credit_cents"],
    }
    return [name for name, is_offered in offered.items() if is_offered]


def _its_approval(key: str) -> Callable[[Json], str | None]:
    return lambda row: (
        f"/console/approvals/{row[key] or row['id']}" if row["waiting_for"] == "approval" else None
    )


def _schedule_in_its_users_page(payment: Json) -> str:
    return f"/console/users/{in_url(payment['user_id'])}#{payment['schedule_id']}"


def _states(counts: dict[str, int]) -> str:
    return ", ".join(
        f"{count(number)} {state.replace('warehoused', 'waiting')}"
        for state, number in counts.items()
    )


STANDING = Column("State", WHOLE_ROW, wording.standing, tone=wording.tone)
METHOD = Column("Method", "method", wording.method)
RECEIPT = Column("Receipt", WHOLE_ROW, wording.receipt)
OF_A_PAYMENT = (
    id_of("Id"),
    Column("Payment", WHOLE_ROW, wording.title, page_of("payments", "id")),
    VALUE_DATE,
)
NOTICE_COLUMNS = (
    Column("When", "created_at", moment),
    Column("Notice", "subject", more="text"),
    Column(
        "Sent by",
        "deliveries",
        lambda sent: listed([f"{d['channel']} ({d['state']})" for d in sent]),
    ),
)
_CAUSE = Column("Why", WHOLE_ROW, wording.why)
_APPROVAL = Column(
    "Approval",
    WHOLE_ROW,
    lambda row: "Waiting" * (row["waiting_for"] == "approval"),
    _its_approval("batch_id"),
)
_SUBMITTER, _APPROVER = Column("Submitted by", "submitted_by"), Column("Approved by", "approved_by")
_OF_A_DISPUTE = (
    AMOUNT,
    Column("Taken", "taken_cents", dollars),
    Column("Reason", "reason", label),
    Column("Status", "status", label),
    Column("Evidence due", "evidence_due_at", moment),
    Column("Provider's id", "id"),
)
_PARKED = Listing(
    "Parked payments",
    "/parked",
    (*OF_A_PAYMENT, USER, RAIL, _CAUSE, id_of("Reason", "reason")),
    "Nothing is parked.",
    offers,
)
_OF_AN_APPROVAL = (
    USER,
    Column("Payments", "count", count),
    DEBITS,
    CREDITS,
    VALUE_DATE,
    Column("Approve by", "approve_by", moment),
    _SUBMITTER,
)

LISTINGS = {
    "payments": Listing(
        "Payments",
        "/payments",
        (*OF_A_PAYMENT, USER, METHOD, STANDING, RECEIPT),
        "No payment matches every field of this search.",
        filters=(
            Field("user_id", "User id", False),
            Field("date", "Due or value date", False, "date"),
            Field("amount_cents", "Amount", False, parse=cells.amount_cents),
            Field("receipt_number", "Receipt number", False),
            Field("reference", "Reference", False),
            Field("trace_number", "Trace number", False),
            Field("id", "Payment id", False),
        ),
        hint="Any one field is enough, except an amount. A user id with a date also finds what is "
        "only planned.",
    ),
    "parked": _PARKED,
    "matches": replace(
        _PARKED,
        title="Payments that match the sanctions list",
        empty="No payment matches.",
        always={"reason": "review"},
    ),
    "approvals": Listing(
        "Waiting for approval",
        "/approvals",
        (id_of("Id"), Column("For", "merchant", link=page_of("approvals", "id")), *_OF_AN_APPROVAL),
        "Nothing waits for approval.",
    ),
    "batches": Listing(
        "Imported batches",
        "/batches",
        (
            id_of("Id"),
            Column("Batch", "company_name", link=page_of("batches", "id")),
            USER,
            Column("Imported", "created_at", moment),
            VALUE_DATE,
            Column("Entries", "entries", count),
            DEBITS,
            CREDITS,
            Column("Cancelled", "cancelled_at", moment),
        ),
        "No batch has been imported.",
        filters=(Field("user_id", "User id", False),),
    ),
    "disputes": Listing(
        "Open disputes", "/disputes", (PAYMENT, USER, *_OF_A_DISPUTE), "No dispute is open."
    ),
}
RECORDS = {
    "payment": Record(
        "Show one payment: where it stands and why, its attempts, and what its payer was told.",
        "/payments/{}",
        wording.title,
        STANDING,
        wording.story,
        tiles=(
            Column("Due date", "due_date"),
            VALUE_DATE,
            BUSINESS_DATE,
            Column("Settlement date", "settlement_date"),
        ),
        facts=(
            Column("Name", "user_name", link=page_of("users", "user_id")),
            USER,
            METHOD,
            Column("Account holder", "holder_name"),
            RAIL,
            Column("Direction", "direction", label),
            WINDOW,
            Column("Reference", "reference"),
            RECEIPT,
            Column("Schedule", "schedule_name", link=_schedule_in_its_users_page),
            Column("Batch", "batch_id", link=page_of("batches", "batch_id")),
            Column("File", "file", link=page_of("files", "file")),
            Column(
                "Original", "original_payment_id", link=page_of("payments", "original_payment_id")
            ),
            Column("Asked for because", "stated_reason"),
            Column("Returned in part", "returned_cents", dollars_if_any),
            Column("Refunded", "refunded_cents", dollars_if_any),
            Column("Reversed", "reversed_cents", dollars_if_any),
            Column("Not recovered", "unrecovered_cents", dollars_if_any),
            _APPROVAL,
            _SUBMITTER,
            _APPROVER,
            Column("Asked for on", "captured_at", moment),
            Column("Payment id", WHOLE_ROW, lambda payment: str(payment["id"])),
        ),
        parts=(
            Listing(
                "Sanctions matches",
                None,
                (
                    Column("Matched", "subject", label),
                    Column("Listed as", "listed_name"),
                    Column("Entry", "entry"),
                    Column("Said to be false by", "proposed_by", actor),
                ),
                key="sanctions_matches",
            ),
            Listing("What the payer was told", None, NOTICE_COLUMNS, key="notifications"),
            Listing("Disputes", None, _OF_A_DISPUTE, key="disputes"),
            Listing(
                "Refunds and reversal",
                None,
                (
                    id_of("Id"),
                    Column("Kind", "kind", label, page_of("payments", "id")),
                    AMOUNT,
                    VALUE_DATE,
                    STATE,
                    _CAUSE,
                ),
                key="going_back",
            ),
            Listing(
                "Transfers in the core",
                None,
                (
                    WHEN,
                    Column("Step", "step", label),
                    AMOUNT,
                    STATE,
                    Column("Why", "reason", label),
                ),
                key="core_transfers",
            ),
            Listing(
                "Attempts",
                None,
                (
                    Column("Attempt", "number"),
                    Column("Began", "claimed_at", moment),
                    badge("Outcome", "outcome"),
                    _CAUSE,
                    Column("Trace number", "trace_number"),
                    Column("Provider's id", "provider_ref"),
                ),
                key="attempts",
            ),
            Listing("What staff did", None, LOG_COLUMNS, key="staff_actions"),
            Listing(
                "History", None, (WHEN, badge("Became", "to_state"), _CAUSE, WHO), key="history"
            ),
        ),
        offers=_all_offers,
    ),
    "batch": Record(
        "Show one imported batch, and its payments.",
        "/batches/{}",
        lambda batch: f"{'Reversals' if batch['reverses'] else 'Batch'} of {batch['company_name']}",
        tiles=(VALUE_DATE, Column("Entries", "entries", count), DEBITS, CREDITS),
        facts=(
            USER,
            Column("Its payments", "states", _states),
            replace(_APPROVAL, link=_its_approval("id")),
            _SUBMITTER,
            _APPROVER,
            Column("Imported", "created_at", moment),
            Column("Cancelled", "cancelled_at", moment),
            Column("Replaces", "replaces", link=page_of("batches", "replaces")),
            Column("Reverses", "reverses", link=page_of("batches", "reverses")),
            Column("Reversed", "reversed_cents", dollars_if_any),
            Column("Not recovered", "unrecovered_cents", dollars_if_any),
        ),
        parts=(
            Listing(
                "Payments",
                "/batches/{}/payments",
                (
                    *OF_A_PAYMENT,
                    Column("Name", "holder_name"),
                    METHOD,
                    Column("Reference", "reference"),
                    STANDING,
                ),
                offers=offers,
            ),
        ),
        offers=_batch_offers,
    ),
    "approval": Record(
        "Show how a batch or a payment that needs approval differs from what was sent before.",
        "/approvals/{}",
        lambda asked: f"Approval of a {asked['kind']} for {asked['merchant']}",
        facts=(
            *_OF_AN_APPROVAL,
            _APPROVER,
            Column(
                "See",
                "kind",
                label,
                lambda asked: page_of({"batch": "batches"}.get(asked["kind"], "payments"), "id")(
                    asked
                ),
            ),
            Column(
                "Compared with", "previous_batch_id", link=page_of("batches", "previous_batch_id")
            ),
            id_of("Version", "version"),
        ),
        parts=(
            Listing(
                "What differs from last time",
                None,
                (
                    Column("Difference", "kind", label),
                    Column("Name", "name", link=page_of("payments", "payment_id")),
                    Column("Account ends", "last4"),
                    Column("Was", "previous_last4"),
                    AMOUNT,
                    Column("Last time", "previous_amount_cents", dollars),
                ),
                "Nothing differs.",
                key="differences",
            ),
        ),
        offers=lambda asked: ["approve-payments"] * asked["is_awaited"],
    ),
}
