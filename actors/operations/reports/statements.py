"""A user's monthly statement: what was posted and, listed separately, what is still pending."""

from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import date
from uuid import UUID

from actors.commands.receipts import customer
from actors.notifications.reason_wording import short_cause
from actors.rules.refusals import Invalid
from gateway.rendering.documents import Issuer, Line, LineKind, Statement, Totals
from gateway.rendering.spreadsheets import amount, csv_rows
from gateway.rendering.words import method_name
from storage.crypto.vault import Vault
from storage.model.payments import Direction, Payment, PaymentKind, State
from storage.postgres.database import Connection, Database
from storage.tables.payments import postings
from storage.tables.payments.postings import Posting, PostingKind, Subtotal
from storage.tables.users import methods, users
from timers.calendars import ONE_DAY, months_after
from timers.local import local_date

PAGE = 1000

_NO_ID = UUID(int=0)
_BYTE_ORDER_MARK = "\ufeff".encode()  # without it, Excel misreads every accented name
_COLUMNS = (
    *("date", "kind", "receipt_number", "merchant", "reference", "method", "rail", "direction"),
    *("amount", "pending_amount", "note", "payment_id"),
)


@dataclass(frozen=True, slots=True)
class Month:
    """The user and the calendar month that a statement covers."""

    user_id: str
    first: date

    @property
    def last(self) -> date:
        return months_after(self.first, 1) - ONE_DAY


async def statement(
    database: Database, vault: Vault, issuer: Issuer, month: Month, cursor: str | None
) -> Statement:
    """Return one page of a statement, with the totals of the whole month."""
    async with database.snapshot() as tx:
        user = await users.get(tx, month.user_id)
        subtotals = await postings.subtotals(tx, month.user_id, month.first, month.last)
        lines, next_cursor = await _page(tx, month, cursor)
    return Statement(
        month=f"{month.first:%Y-%m}",
        first_date=month.first,
        last_date=month.last,
        prepared_on=local_date(tx.now, user.time_zone),
        issuer=issuer,
        customer=customer(user.id, users.open_profile(vault, user)),
        totals=_totals(subtotals),
        lines=[line for line in lines if line.kind != "pending"],
        pending=[line for line in lines if line.kind == "pending"],
        next_cursor=next_cursor,
    )


async def as_csv(database: Database, month: Month) -> AsyncIterator[bytes]:
    """Stream a whole statement as CSV.

    Pending amounts have a column of their own, so that a sum of `amount` is what was paid.
    """
    head, cursor = _BYTE_ORDER_MARK + csv_rows([_COLUMNS]), None
    while head or cursor:
        async with database.snapshot() as tx:
            lines, cursor = await _page(tx, month, cursor)
        yield head + csv_rows(map(_cells, lines))
        head = b""


async def _page(
    conn: Connection, month: Month, cursor: str | None
) -> tuple[list[Line], str | None]:
    day, place = _position(cursor, month) if cursor else (month.first, 0)
    lines: list[Line] = []
    if isinstance(place, int):
        posted = await postings.of_user(conn, month.user_id, (day, place), month.last, PAGE)
        lines = [_posted_line(posting) for posting in posted]
        if len(posted) == PAGE:
            return lines, f"{posted[-1].date}_{posted[-1].number}"
        day, place = month.first, _NO_ID
    room = PAGE - len(lines)
    found = await postings.pending(conn, month.user_id, (day, place), month.last, room + 1)
    saved = await methods.several(conn, {(p.user_id, p.payment_method_id) for p in found})
    for payment in found[:room]:
        method = saved.get(payment.payment_method_id)
        lines.append(_pending_line(payment, method.last4 if method else None))
    return lines, f"{lines[-1].date}_{lines[-1].payment_id}" if found[room:] else None


def _position(cursor: str, month: Month) -> tuple[date, int | UUID]:
    """Parse a cursor into a date and either a posting's number or a pending payment's id."""
    day, _, place = cursor.partition("_")
    try:
        after = int(place) if place.isdecimal() and len(place) < 19 else UUID(place)
        return max(date.fromisoformat(day), month.first), after
    except ValueError:
        raise Invalid("cursor", "Give the `next_cursor` of the page before.") from None


def _posted_line(posting: Posting) -> Line:
    goes_back, (kind, note) = posting.payment_kind is not PaymentKind.PAYMENT, _described(posting)
    return Line(
        date=posting.date,
        kind=kind,
        receipt_number=posting.receipt_number,
        payment_id=posting.payment_id,
        merchant=posting.merchant,
        reference=posting.reference,
        rail=posting.rail,
        direction=posting.direction.opposite if goes_back else posting.direction,
        last4=posting.last4,
        amount_cents=-posting.net_cents if goes_back else posting.net_cents,
        note=note,
    )


def _described(posting: Posting) -> tuple[LineKind, str | None]:
    """Return the kind and the note of a posting's line."""
    is_return, back = posting.kind is PostingKind.RETURN, posting.payment_kind
    if back is not PaymentKind.PAYMENT:
        fate = f" returned: {short_cause(posting.reason)}" if is_return else ""
        return "refund" if back is PaymentKind.REFUND else "reversal", f"{back.capitalize()}{fate}"
    if is_return:
        return "return", "the bank sent part of it back" if posting.part else short_cause(
            posting.reason
        )
    if posting.kind is PostingKind.SETTLEMENT:
        return "settlement", None
    is_taken = posting.kind is PostingKind.DISPUTE
    return "dispute", "Taken back by a dispute" if is_taken else "Paid again after a dispute"


def _pending_line(payment: Payment, last4: str | None) -> Line:
    note = "On hold" if payment.state is State.PARKED else "On its way"
    if payment.state is State.WAREHOUSED:
        note = "To be tried again" if payment.tries else "Scheduled"
    if payment.goes_back:
        note = f"{payment.kind.capitalize()} {note.lower()}"
    return Line(
        date=payment.value_date,
        kind="pending",
        receipt_number=None,
        payment_id=payment.id,
        merchant=payment.merchant,
        reference=payment.reference,
        rail=payment.rail,
        direction=payment.direction.opposite if payment.goes_back else payment.direction,
        last4=last4,
        amount_cents=-payment.amount_cents if payment.goes_back else payment.amount_cents,
        note="Waiting for funds" if payment.awaiting_funds else note,
    )


def _totals(subtotals: list[Subtotal]) -> Totals:
    net: Counter[Direction] = Counter()
    gone_back: Counter[str] = Counter()
    pending_cents = 0
    for each in subtotals:
        goes_back = each.payment_kind is not PaymentKind.PAYMENT
        cents = -each.amount_cents if goes_back else each.amount_cents
        if each.kind == "pending":
            pending_cents += cents
            continue
        cents *= PostingKind(each.kind).sign
        net[each.direction.opposite if goes_back else each.direction] += cents
        gone_back[each.payment_kind if goes_back else each.kind] -= cents
    return Totals(
        debit_cents=net[Direction.DEBIT],
        credit_cents=net[Direction.CREDIT],
        returned_cents=gone_back[PostingKind.RETURN],
        pending_cents=pending_cents,
        refunded_cents=gone_back[PaymentKind.REFUND],
        reversed_cents=gone_back[PaymentKind.REVERSAL],
        disputed_cents=gone_back[PostingKind.DISPUTE] + gone_back[PostingKind.REINSTATEMENT],
    )


def _cells(line: Line) -> tuple[object, ...]:
    money = amount(line.amount_cents)
    return (
        *(line.date, line.kind, line.receipt_number, line.merchant, line.reference),
        *(method_name(line.rail, line.last4), line.rail, line.direction),
        *((None, money) if line.kind == "pending" else (money, None)),
        *(line.note, line.payment_id),
    )
