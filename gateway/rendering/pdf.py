"""Receipts, invoices and statements as PDF."""

from collections.abc import Iterable, Iterator
from datetime import date

from gateway.money import dollars
from gateway.rendering.documents import Line, PaymentDocument, Statement
from gateway.rendering.pdf_page import BAD, GOOD, GREY, INK, Colour, Page
from gateway.rendering.words import RAIL_NAMES, long_date, method_name

_STATEMENT_WIDTHS = (46, 232, 130, 96)


def payment_pdf(document: PaymentDocument) -> bytes:
    receipt, goes_back = document.kind == "receipt", document.payment_kind != "payment"
    title = f"{document.payment_kind} receipt" if goes_back else document.kind
    page, debit = Page(title.capitalize(), document), document.direction == "debit"
    page.paragraph(dollars(document.amount_cents), 28, bold=True)
    whose = f"{document.payment_kind} of a payment to" if goes_back else "to"
    page.paragraph(f"{whose} {document.merchant}", 13)
    page.ln(4)
    words, colour = _status(document)
    page.paragraph(words, 11, colour, bold=True)
    page.ln(22)
    page.addressee("Billed to" if debit and not receipt else "Customer", document.customer)

    page.section("Details")
    method = method_name(document.rail, document.last4).capitalize()
    by_rail = "" if document.rail == "card" else f" ({RAIL_NAMES[document.rail]})"
    page.facts(
        [
            ("Invoice number", None if receipt else document.invoice_number),
            ("Receipt number", document.receipt_number),
            ("Original receipt", document.original_receipt_number),
            ("Reference", document.reference),
            ("Method" if debit else "Sent to", method + by_rail),
            ("Due date", long_date(document.due_date)),
            ("Payment date", long_date(document.value_date)),
            ("Settled", _maybe(document.settlement_date)),
            ("Returned", _maybe(document.return_date)),
            ("Returned in part", _maybe_dollars(document.returned_cents)),
            ("Refunded", _maybe_dollars(document.refunded_cents)),
            ("Reversed", _maybe_dollars(document.reversed_cents)),
            ("Taken back by a dispute", _maybe_dollars(document.disputed_cents)),
        ]
    )
    if document.line_items or not receipt:
        items = [(item.description, dollars(item.amount_cents)) for item in document.line_items]
        whole = (f"Payment to {document.merchant}", dollars(document.amount_cents))
        page.section("Items")
        page.figures(("Description", "Amount"), (4, 1), items or [whole], ("Total (USD)", whole[1]))
    return bytes(page.output())


def statement_pdf(statement: Statement) -> bytes:
    page, totals = Page("Statement", statement), statement.totals
    page.paragraph(f"{statement.first_date:%B %Y}", 24, bold=True)
    through = min(statement.last_date, max(statement.prepared_on, statement.first_date))
    so_far = ", so far" if statement.prepared_on <= statement.last_date else ""
    page.paragraph(f"{long_date(statement.first_date)} to {long_date(through)}{so_far}", 10, GREY)
    page.ln(18)
    page.addressee("Customer", statement.customer)

    page.section("Summary")
    figures = [
        ("Paid from your cards and accounts", totals.debit_cents, not totals.credit_cents),
        ("Sent to bank accounts", totals.credit_cents, False),
        ("Returned, and not counted above", totals.returned_cents, False),
        ("Refunded, and not counted above", totals.refunded_cents, False),
        ("Reversed, and not counted above", totals.reversed_cents, False),
        ("Taken back by disputes, and not counted above", totals.disputed_cents, False),
        ("Pending", totals.pending_cents, False),
    ]
    shown = [(label, dollars(cents)) for label, cents, always in figures if cents or always]
    page.figures(("This month", "Amount"), (4, 1), shown)

    for title, direction, cents in (
        ("Paid from your cards and accounts", "debit", totals.debit_cents),
        ("Sent to bank accounts", "credit", totals.credit_cents),
    ):
        if lines := [line for line in statement.lines if line.direction == direction]:
            page.section(title)
            headings = ("Date", "Description", "Receipt number", "Amount")
            page.figures(headings, _STATEMENT_WIDTHS, _rows(lines), ("Total", dollars(cents)))
    if not statement.lines:
        page.ln(16)
        page.paragraph("Nothing has been paid in this month.", 10, GREY)
    if statement.pending:
        page.section("Pending: not yet paid")
        total = ("Total", dollars(totals.pending_cents))
        headings = ("Date", "Description", "Status", "Amount")
        page.figures(headings, _STATEMENT_WIDTHS, _rows(statement.pending), total)
    return bytes(page.output())


def _rows(lines: Iterable[Line]) -> Iterator[tuple[str, str, str, str]]:
    for line in lines:
        about = [method_name(line.rail, line.last4).capitalize(), line.reference]
        description = f"{line.merchant}\n{' · '.join(filter(None, about))}"
        if line.kind == "return":
            description += f"\nReturned: {line.note}"
        elif line.kind not in ("settlement", "pending"):
            description += f"\n{line.note}"
        third = line.note if line.kind == "pending" else line.receipt_number
        yield (
            f"{line.date:%b} {line.date.day}",
            description,
            third or "",
            dollars(line.amount_cents),
        )


def _status(document: PaymentDocument) -> tuple[str, Colour]:
    verb = {"refund": "Refunded", "reversal": "Reversed"}.get(document.payment_kind, "Paid")
    return {
        "paid": (f"{verb} on {_maybe(document.settlement_date)}", GOOD),
        "returned": (f"Returned by the bank: this is not {verb.lower()}", BAD),
        "scheduled": (f"Scheduled for {long_date(document.value_date)}", INK),
        "processing": ("On its way", INK),
        "unpaid": (f"Not {verb.lower()}", BAD),
        "cancelled": ("Cancelled", GREY),
    }[document.status]


def _maybe(day: date | None) -> str | None:
    return long_date(day) if day else None


def _maybe_dollars(cents: int) -> str | None:
    return dollars(cents) if cents else None
