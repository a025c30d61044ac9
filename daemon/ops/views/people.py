"""Finding a person, and their page."""

from daemon.ops.client import Json, in_url
from daemon.ops.fields import Field
from daemon.ops.formats import actor, label, listed, moment, words
from daemon.ops.views.payments import (
    METHOD,
    NOTICE_COLUMNS,
    OF_A_PAYMENT,
    RECEIPT,
    STANDING,
    offers,
    user_offers,
)
from daemon.ops.views.shapes import PAYMENT, WHOLE_ROW, Column, Listing, Record, badge, page_of
from daemon.ops.words import payments as payment_words
from daemon.ops.words import schedules as schedule_words
from gateway.money import dollars

_MEANINGS = {
    "active": "",
    "frozen": "Each of their payments is parked when it comes due.",
    "closed": "Nothing but refunds and reversals is paid.",
}


def _story(user: Json) -> list[str]:
    if user["erased_at"]:
        return [f"Their personal data was erased on {moment(user['erased_at'])}."]
    if user["status"] == "active":
        return []
    said = label(user["status"])
    if change := user["status_change"]:
        said += f" by {actor(change['actor'])} on {moment(change['at'])}"
        said += f": {change['reason'].rstrip('.')}" if change["reason"] else ""
    return [f"{said}.", _MEANINGS[user["status"]]]


def _trouble(method: Json) -> str:
    if method["status"] == "blocked":
        return payment_words.why({"reason": method["blocked_reason"]})
    if method["awaits_correction"]:
        return "The bank has said that its numbers are wrong"
    if method["type"] == "card":
        return f"Expires {method['exp_month']:02}/{method['exp_year']}"
    mandate = method["mandate"]
    return "Debits are authorized" if mandate else "Verified" * bool(method["verified"])


def _address(address: str | dict[str, str]) -> str:
    return address if isinstance(address, str) else listed(list(address.values()))


_STATUS = badge("Status", "status")
_CONTACT = (Column("Email", "email"), Column("Phone", "phone"))

LISTINGS = {
    "users": Listing(
        "People",
        "/users",
        (
            Column("User", "id", link=page_of("users", "id")),
            Column("Name", "name", link=page_of("users", "id")),
            *_CONTACT,
            _STATUS,
        ),
        "Nobody has that id, email or phone number, or all those words in their name.",
        filters=(Field("q", "Name, email, phone or user id"),),
        hint="Type whole words of a name, in any order. The audit log records whom you look at.",
    ),
}
RECORDS = {
    "user": Record(
        "Show one user's status, methods, schedules and payments, and what they were told.",
        "/users/{}",
        lambda user: str(user["name"] or user["id"]),
        _STATUS,
        _story,
        facts=(
            Column("User id", "id"),
            *_CONTACT,
            Column("Address", "address", _address),
            Column("Time zone", "time_zone", words),
            Column("Daily limit", "daily_limit_cents", dollars),
            Column(
                "Company ids",
                "company_ids",
                listed,
                lambda user: f"/console/batches?user_id={in_url(user['id'])}",
            ),
            Column("Exposure limit", "exposure_limit_cents", dollars),
            Column("Needs approval over", "approval_over_cents", dollars),
            Column(
                "More",
                WHOLE_ROW,
                lambda _: "All their payments",
                lambda user: f"/console/payments?user_id={in_url(user['id'])}",
            ),
        ),
        parts=(
            Listing(
                "Coming",
                None,
                (*OF_A_PAYMENT, METHOD, STANDING),
                "Nothing is waiting or planned.",
                offers,
                "coming",
            ),
            Listing(
                "Latest payments",
                None,
                (*OF_A_PAYMENT, METHOD, STANDING, RECEIPT),
                "Nothing has been paid.",
                offers,
                "payments",
            ),
            Listing(
                "Schedules",
                "/users/{}/schedules",
                (
                    Column("Schedule", "name"),
                    Column("To", "merchant"),
                    Column("Pays", WHOLE_ROW, schedule_words.terms),
                    Column("Next", WHOLE_ROW, schedule_words.next_date),
                    Column(
                        "Status",
                        WHOLE_ROW,
                        schedule_words.status,
                        tone=lambda row: str(row["status"]),
                    ),
                ),
                "They have no schedules.",
            ),
            Listing(
                "Cards and accounts",
                None,
                (
                    Column(
                        "Method",
                        WHOLE_ROW,
                        lambda method: payment_words.method(method | {"status": "active"}),
                    ),
                    Column("Name", "name"),
                    Column("Holder", "holder_name"),
                    _STATUS,
                    Column("Note", WHOLE_ROW, _trouble),
                ),
                "They have saved none.",
                key="methods",
            ),
            Listing(
                "What they were told",
                "/users/{}/notifications",
                (*NOTICE_COLUMNS, PAYMENT),
                "They have been told nothing.",
            ),
        ),
        offers=lambda user: user_offers(user["status"]),
    ),
}
