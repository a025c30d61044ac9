"""What needs putting right, the books, the audit log, and Duly's own processes."""

from daemon.api.tokens import Scope
from daemon.ops.fields import FROM, TO, Field, in_words
from daemon.ops.formats import actor, count, label, listed, moment, pairs, percent, process, span
from daemon.ops.views.shapes import (
    AMOUNT,
    BUSINESS_DATE,
    PAYMENT,
    RAIL,
    USER,
    WHEN,
    WHO,
    WHOLE_ROW,
    Column,
    Listing,
    Record,
    badge,
    id_of,
    page_of,
)
from daemon.ops.words import audit_log
from gateway.money import dollars

LOG_COLUMNS = (
    WHEN,
    WHO,
    Column("Action", "action", audit_log.action),
    badge("Outcome", "outcome"),
    Column("Detail", "detail", pairs),
)
LOG_FILTERS = (
    FROM,
    TO,
    Field("actor", "Who", False),
    Field(
        "action",
        "Action",
        False,
        choices={
            name.lower(): said
            for name, said in sorted(audit_log.ACTIONS.items(), key=lambda each: each[1])
        },
    ),
    Field("outcome", "Outcome", False, choices=in_words(("done", "refused", "failed"))),
)
_OF_A_BREAK = (
    id_of("Break"),
    Column("Kind", "kind", label),
    RAIL,
    BUSINESS_DATE,
    PAYMENT,
    AMOUNT,
    Column("Detail", "detail"),
)
_OWNER, _EPOCH = Column("Owner", "owner", process), Column("Epoch", "epoch", count)
_IN_FLIGHT = Column("In flight", "in_flight", count)
_SETTLED = {
    "Debits": "debit_cents",
    "Credits": "credit_cents",
    "Debits returned": "returned_debit_cents",
    "Credits returned": "returned_credit_cents",
    "Disputed": "disputed_cents",
    "Reinstated": "reinstated_cents",
    "Net": "net_cents",
}

LISTINGS = {
    "alerts": Listing(
        "Alerts",
        "/alerts",
        (
            Column("Alert", "kind"),
            Column("Severity", "severity"),
            Column("Count", "count", count),
            AMOUNT,
            Column("Since", "since", moment),
            Column("Examples", "examples", listed),
            Column("What to do", "detail"),
        ),
        "Nothing is wrong.",
    ),
    "breaks": Listing(
        "Open breaks",
        "/breaks",
        _OF_A_BREAK,
        "Duly and the providers agree.",
        lambda _: ["resolve-break"],
    ),
    "resolved-breaks": Listing(
        "Resolved breaks",
        "/breaks",
        (
            *_OF_A_BREAK,
            Column("Resolved", "resolved_at", moment),
            Column("By", "resolved_by", actor),
            Column("How", "resolution"),
        ),
        "No break has been resolved.",
        always={"resolved": "true"},
    ),
    "strays": Listing(
        "Stray charges",
        "/strays",
        (Column("Provider's id", "provider_ref"), PAYMENT, USER, AMOUNT),
        "Every charge has its payment.",
        lambda _: ["resolve-stray"],
    ),
    "return-rates": Listing(
        "ACH return rates over 60 days",
        "/return-rates",
        (
            Column(
                "Originator",
                WHOLE_ROW,
                lambda rate: (
                    f"{rate['company_name']} ({rate['company_id']})"
                    if rate["company_id"]
                    else "Your own payments"
                ),
            ),
            Column("Kind", "kind", label),
            Column("Debits", "debits", count),
            Column("Returns", "returns", count),
            Column("Rate", "rate", percent),
            Column("Level", "level", percent),
            badge("Standing", "standing"),
        ),
        "No ACH debits were sent.",
    ),
    "dead-letters": Listing(
        "Dead letters",
        "/dead-letters",
        (
            id_of("Notice"),
            Column("What it was", "about"),
            USER,
            PAYMENT,
            Column("Channel", "channel"),
            Column("Tries", "tries", count),
            Column("Given up", "finished_at", moment),
            Column("Error", "error"),
        ),
        "There are no dead letters: no delivery of a notice has been given up.",
        lambda _: ["replay", "discard"],
    ),
    "settlements": Listing(
        "What each provider's statement should show",
        "/settlements",
        (
            Column("Date", "date"),
            Column("Provider", "provider", label),
            RAIL,
            Column("Count", "count", count),
            *(Column(heading, key, dollars) for heading, key in _SETTLED.items()),
        ),
        "No money moved. With no dates, this covers the last seven days.",
        filters=(FROM, TO),
        scope=Scope.OPERATOR,
    ),
    "sanctions": Listing(
        "Versions of the sanctions list",
        "/sanctions",
        (
            Column("Version", "version"),
            Column("Loaded", "loaded_at", moment),
            WHO,
            Column("Entries", "entries", count),
            Column("Aliases", "aliases", count),
        ),
        "No list is loaded, so Duly screens no names.",
    ),
    "log": Listing(
        "Audit log",
        "/audit-log",
        (
            *LOG_COLUMNS[:3],
            Column("On", WHOLE_ROW, audit_log.subject, audit_log.page_of),
            *LOG_COLUMNS[3:],
        ),
        "No line matches.",
        filters=LOG_FILTERS,
    ),
    "shards": Listing(
        "Shards",
        "/shards",
        (
            Column("Shard", "shard"),
            _OWNER,
            _EPOCH,
            Column("Lease age", "age_seconds", span),
            Column("Due", "due", count),
            Column("Amount due", "due_cents", dollars),
            _IN_FLIGHT,
        ),
    ),
    "processes": Listing(
        "Processes",
        "/processes",
        (
            Column("Process", "name", process),
            Column("Shards", "shards", listed),
            Column("On the wheel", "timers", count),
            Column("Actors", "actors", count),
            Column("In mailboxes", "queued", count),
            _IN_FLIGHT,
        ),
    ),
    "duties": Listing("Background jobs", "/duties", (Column("Job", "name", label), _OWNER, _EPOCH)),
    "mail": Listing(
        "Mailbox",
        "/mail",
        (
            id_of("Letter", "name"),
            WHEN,
            Column("To", "to"),
            Column("Subject", "subject", link=page_of("mail", "name")),
        ),
        "No mail yet. A user needs an email address to get any.",
    ),
}
RECORDS = {
    "letter": Record(
        "Show one email from a sandbox's mailbox.",
        "/mail/{}",
        lambda letter: str(letter["subject"]),
        facts=(Column("To", "to"), WHEN, Column("Attached", "attachments", listed)),
        text="text",
    ),
}
