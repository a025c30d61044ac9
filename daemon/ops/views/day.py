"""The rails' day: windows, holds, overrides, files, calendars and the forecast."""

import re
from dataclasses import replace

from daemon.ops import formats
from daemon.ops.client import Json
from daemon.ops.fields import FROM, TO, Field
from daemon.ops.formats import (
    actor,
    count,
    label,
    minute,
    moment,
    span,
    yes,
)
from daemon.ops.views.shapes import (
    AMOUNT,
    BUSINESS_DATE,
    CREDITS,
    DEBITS,
    RAIL,
    STATE,
    USER,
    WHEN,
    WHO,
    WHOLE_ROW,
    WHY,
    WINDOW,
    Column,
    Listing,
    Record,
    id_of,
    page_of,
)
from gateway.money import dollars
from timers.rails import ALL_DAY


def _file_offers(file: Json) -> list[str]:
    at_the_bank = ["file-acknowledged", "file-resend", "file-reject"]
    offers = {
        "ready": ["file-take", "file-reject"],
        "publishing": ["file-take"],
        "in_doubt": ["file-sent", *at_the_bank],
        "sent": at_the_bank,
        "acknowledged": [] if file["applied_status"] == "settled" else ["file-reject"],
    }
    return offers.get(file["state"], [])


def _file_story(file: Json) -> list[str]:
    cutoff = moment(file["hard_cutoff"])
    said = {
        "ready": f"Duly has made it, and has yet to send it. Its cutoff is {cutoff}.",
        "publishing": f"Duly is sending it. Its cutoff is {cutoff}.",
        "in_doubt": "The bank may or may not have it, and Duly will not send it. Ask the bank.",
        "sent": "It has gone to the bank, which has not acknowledged it.",
        "acknowledged": "The bank has acknowledged it.",
        "rejected": "It was rejected, and its payments have failed.",
    }
    return [said[file["state"]]]


def session_state(session: Json) -> str:
    return (
        "off"
        if not session["is_served"]
        else "stopped"
        if session["stopped"]
        else str(session["state"])
    )


def _asked(override: Json) -> str:
    rail, subject = formats.rail(override["rail"]), label(override["subject"]).lower()
    if override["action"] == "rerun":
        return f"{rail}: run the step “{subject}” again"
    return f"{rail}: {override['action']} the {subject} window"


def _year(text: str) -> int:
    if not re.fullmatch("20[0-9]{2}", text):
        raise ValueError("Give a year from 2000 to 2099.")
    return int(text)


def _calendar(name: str, title: str) -> dict[str, Listing]:
    path, changes = f"/calendars/{name}", (Column("Day", "day"), Column("Closed", "closed", yes))
    closures, year = (
        (Column("Day", "day"), Column("Name", "name")),
        Field("year", "Year", False, "number", parse=_year),
    )
    return {
        f"{name}-closures": Listing(
            f"Closures of the {title} calendar",
            path,
            closures,
            "It has none that year.",
            key="closures",
            filters=(year,),
        ),
        f"{name}-versions": Listing(
            f"Changes to the {title} calendar",
            path,
            (Column("Version", "version"), WHEN, WHO, *changes, WHY),
            key="versions",
        ),
    }


_SUMS = tuple(replace(column, is_summed=True) for column in (DEBITS, CREDITS))
_CUTOFFS = (
    Column("Soft cutoff", "soft_cutoff", minute),
    Column("Hard cutoff", "hard_cutoff", minute),
)
_TOTALS = (
    Column("Entries", "totals.entries", count),
    Column("Debits", "totals.debit_cents", dollars),
    Column("Credits", "totals.credit_cents", dollars),
)
_OVERRIDES = Listing(
    "Overrides",
    "/overrides",
    (
        id_of("Id"),
        Column("Request", WHOLE_ROW, _asked),
        BUSINESS_DATE,
        Column("Asked by", "requested_by", actor),
        WHY,
        Column("Payments", "count", count),
        AMOUNT,
        STATE,
        Column(
            "Until",
            WHOLE_ROW,
            lambda asked: minute(asked["expires_at"]) * (asked["state"] == "waiting"),
        ),
        Column(
            "Decided by",
            WHOLE_ROW,
            lambda asked: (
                actor(by) if (by := asked["approved_by"] or asked["withdrawn_by"]) else ""
            ),
        ),
    ),
    "No override has been asked for.",
    lambda asked: ["approve", "withdraw"] * (asked["state"] == "waiting"),
)

MOVED = Listing(
    "Payments that move",
    None,
    (
        Column("Payment", "id", link=page_of("payments", "id")),
        USER,
        AMOUNT,
        Column("From", "previous_value_date"),
        Column("To", "value_date"),
    ),
    key="payments",
)
LISTINGS = {
    "today": Listing(
        "Going out today",
        "/today",
        (
            RAIL,
            WINDOW,
            BUSINESS_DATE,
            Column(
                "Cutoff",
                WHOLE_ROW,
                lambda row: "" if row["window"] == ALL_DAY else minute(row["soft_cutoff"]),
            ),
            Column("Waiting", "waiting", count, is_summed=True),
            Column("Released", "released", count, is_summed=True),
            *_SUMS,
        ),
        "No rail is open today.",
    ),
    "holds": Listing(
        "Rail holds",
        "/rail-holds",
        (
            id_of("Hold"),
            RAIL,
            Column("Since", "placed_at", moment),
            Column("Who", "placed_by", actor),
            WHY,
        ),
        "There are no rail holds. A restore hold would be among the alerts.",
        lambda _: ["lift"],
    ),
    "sessions": Listing(
        "Rail sessions",
        "/sessions",
        (
            RAIL,
            BUSINESS_DATE,
            WINDOW,
            Column("State", WHOLE_ROW, lambda row: label(session_state(row)), tone=session_state),
            Column("Opens", "opens_at", minute),
            *_CUTOFFS,
        ),
        "No rail has a session on that date.",
        filters=(Field("date", "Business date", False, "date"),),
    ),
    "days": Listing(
        "Business days that have not closed",
        "/days/unfinished",
        (
            RAIL,
            BUSINESS_DATE,
            Column("Next step", "next_step", label),
            Column("Kick-off", "kickoff_at", minute),
            Column("Opened", "opened_at", minute),
            Column("Ends", "ends_at", minute),
        ),
        "Every business day has closed.",
    ),
    "overrides": _OVERRIDES,
    "waiting-overrides": replace(
        _OVERRIDES,
        title="Overrides that wait for a second operator",
        columns=_OVERRIDES.columns[:-1],
        empty="No override is waiting.",
        always={"state": "waiting"},
    ),
    "forecast": Listing(
        "Forecast",
        "/forecast",
        (
            BUSINESS_DATE,
            RAIL,
            WINDOW,
            Column("Payments", "count", count, is_summed=True),
            *_SUMS,
            Column("Day needs", "needed_cents", dollars),
            Column("Drains in", "drain_seconds", span),
            Column("Fits", "fits", yes),
        ),
        "Nothing is due. With no dates, this covers the next seven days.",
        filters=(FROM, TO),
    ),
    "files": Listing(
        "Nacha files",
        "/files",
        (
            Column("File", "name", link=page_of("files", "name")),
            STATE,
            Column("For", "window_date"),
            WINDOW,
            *_TOTALS,
            Column("Round", "round", count),
        ),
        "No file has been made.",
        _file_offers,
    ),
    **_calendar("ach", "ACH"),
    **_calendar("wire", "wire"),
}
RECORDS = {
    "file": Record(
        "Show one Nacha file: its window, totals, log and entries.",
        "/files/{}",
        lambda file: str(file["name"]),
        STATE,
        _file_story,
        tiles=_TOTALS,
        facts=(
            Column("For", "window_date"),
            WINDOW,
            Column("Hard cutoff", "hard_cutoff", moment),
            Column("Made", "created_at", moment),
            Column("Acknowledged", "acknowledged_at", moment),
            Column("Settles", "settles_at", moment),
            Column("Batches", "totals.batches", count),
            Column("Entry hash", "totals.entry_hash"),
        ),
        parts=(
            Listing("Log", None, (WHEN, WHO, Column("Did", "did")), key="log"),
            Listing(
                "Entries",
                "/files/{}/entries",
                (
                    Column("Trace number", "trace_number", link=page_of("payments", "payment_id")),
                    USER,
                    Column("For", "merchant"),
                    Column(
                        "Kind",
                        WHOLE_ROW,
                        lambda e: (
                            "Prenote"
                            if not e["payment_id"]
                            else "Credit"
                            if e["credit"]
                            else "Debit"
                        ),
                    ),
                    AMOUNT,
                    Column("Returned", "return_code"),
                ),
            ),
        ),
        offers=lambda file: [*_file_offers(file), "file-download"],
    ),
}
