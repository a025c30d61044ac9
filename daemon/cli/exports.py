"""`duly export`: schedules in the form that an import reads, and payments."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace
from datetime import date

import orjson

from actors.rules import retries
from actors.rules.refusals import Refusal
from actors.rules.schedules import pauses
from actors.rules.schedules.intake import ended
from daemon.imports.rows import repeat_as_text
from gateway.rendering.spreadsheets import amount, csv_rows
from storage.crypto.vault import Vault
from storage.model.methods import MethodStatus, PaymentMethod
from storage.model.payments import WAITING, Direction, Payment, State
from storage.model.schedules import Schedule
from storage.model.users import User, UserStatus
from storage.postgres.database import Connection, Transaction
from storage.tables.operations import exports
from storage.tables.payments import in_flight
from storage.tables.users import methods, users
from timers.calendars import ONE_DAY, Convention, federal_reserve
from timers.local import local_date
from timers.rails import RAIL_ZONE
from timers.series import Series

_WITHOUT_COLUMNS = {
    "core_account_id": "core account",
    "total_cents": "total",
    "purpose": "purpose",
    "sealed_remittance": "remittance text",
}
_SCHEDULE_COLUMNS = (
    *("user_id", "name", "merchant", "reference", "amount", "start", "repeat", "paid_through"),
    *("paused", "paused_until", "skip", "time", "time_zone", "rail", "direction", "convention"),
    *("priority", "same_day", "window", "payroll", "funding", "line_items", "email"),
    *("gateway_customer", "gateway_token", "last4", "expires", "routing_number", "account_number"),
    *("account_type", "holder_type", "holder_name", "verified", "mandate_how", "mandate_given_at"),
    *("mandate_expires", "mandate_max_amount", "retry", "payer_may_edit", "daily_limit"),
    *("metadata", "user_metadata", "method_metadata"),
)
_PAYMENT_FIELDS = (
    *("id", "user_id", "schedule_id", "batch_id", "merchant", "reference", "rail", "direction"),
    *("state", "reason", "due_date", "value_date", "business_date", "settlement_date"),
    "receipt_number",
)


async def schedules_as_csv(
    tx: Transaction,
    vault: Vault,
    user_id: str | None,
    on_omission: Callable[[Schedule, str], None],
) -> AsyncIterator[bytes]:
    """Yield the open schedules as CSV. All that a row cannot express goes to `on_omission`."""
    yield csv_rows([_SCHEDULE_COLUMNS])
    page: list[Schedule] = []
    today = local_date(tx.now, RAIL_ZONE)
    since = today - retries.RETRIED_ON_NEW_METHOD_WITHIN
    while page := await exports.schedules(tx, user_id, since, page[-1] if page else None):
        known = await users.existing(tx, {schedule.user_id for schedule in page})
        saved = await methods.several(tx, {(s.user_id, s.payment_method_id) for s in page})
        coming, rows = defaultdict(list), []
        for payment in await exports.coming(tx, page, since):
            coming[payment.schedule_id].append(payment)
        for schedule in page:
            user, method = known[schedule.user_id], saved[schedule.payment_method_id]
            for payment in coming[schedule.id] if schedule.trigger is None else ():
                if why := _why_apart(payment, schedule):
                    on_omission(schedule, f"Payment {payment.id} is left out, since {why}.")
            if not schedule.is_open:
                continue
            if why := _why_left_out(schedule, user, method, today):
                on_omission(schedule, f"It is left out, since {why}.")
            elif (series := _plain_series(schedule)) is None:
                wait = f"Export it after {schedule.series.kept_through}"
                on_omission(schedule, f"It is left out, since an edit kept some old dates. {wait}.")
            else:
                cells = _terms(schedule, series, coming[schedule.id], today)
                cells |= _payer(vault, user, method)
                rows.append([cells.get(column) for column in _SCHEDULE_COLUMNS])
        yield csv_rows(rows)


async def payments_as_csv(
    conn: Connection, user_id: str | None, first: date, last: date
) -> AsyncIterator[bytes]:
    of_its_attempt = ("last4", "provider_ref", "trace_number")
    last_columns = ("kind", "original_payment_id", "metadata")
    yield csv_rows([(*_PAYMENT_FIELDS, "amount", *of_its_attempt, *last_columns)])
    page: list[Payment] = []
    while page := await exports.payments(conn, user_id, first, last, page[-1] if page else None):
        attempts, rows = await in_flight.attempts(conn, [(p.user_id, p.id) for p in page]), []
        for payment in page:
            tried = max(attempts[payment.id], key=lambda attempt: attempt.number, default=None)
            sent = (tried.last4, tried.provider_ref, tried.trace_number) if tried else (None,) * 3
            stated = (getattr(payment, name) for name in _PAYMENT_FIELDS)
            last_cells = (payment.kind, payment.original_payment_id, _json(payment.metadata))
            rows.append([*stated, amount(payment.amount_cents), *sent, *last_cells])
        yield csv_rows(rows)


def _plain_series(schedule: Schedule) -> Series | None:
    """Return a start and a rule that give the dates still to come, if there are any such."""
    series, since = schedule.series, schedule.next_due
    if series.repeat is None or series.kept_through is None:
        return series
    repeat = series.repeat
    if repeat.count:  # some of it went on dates of the old rule
        repeat = replace(repeat, count=None, until=series.last)
    with suppress(Refusal):
        plain = ended(Series(series.start, repeat), schedule.at)
        through = max(series.kept_through, since)
        if plain.last == series.last and [*plain.dates(since, through)] == [
            *series.dates(since, through)
        ]:
            return plain
    return None


def _why_left_out(schedule: Schedule, user: User, method: PaymentMethod, today: date) -> str | None:
    """Say why a schedule gets no row, where one would make another site pay wrongly."""
    if schedule.trigger:
        return "it has a trigger. Make it by the API"
    for name, what in _WITHOUT_COLUMNS.items():
        if getattr(schedule, name):
            return f"a spreadsheet has no column for its {what}. Make it by the API"
    if user.status is not UserStatus.ACTIVE:
        return f"its user is {user.status}"
    if method.status is not MethodStatus.ACTIVE:
        return f"its method is {method.status}"
    if method.awaits_correction:
        return "the bank's correction of its account is an open break. Resolve that first"
    if schedule.direction is Direction.DEBIT and method.debits_from and today < method.debits_from:
        return f"its account's prenote is still out. Export it on {method.debits_from}"
    if changes := [e.before for e in schedule.earlier_amounts if schedule.next_due < e.before]:
        return f"its amount is to change. Export it once it has paid the dates before {changes[-1]}"
    return None


def _why_apart(payment: Payment, schedule: Schedule) -> str | None:
    """Say why a payment that is still owed would not be paid correctly by its schedule's row."""
    if payment.state in (State.FAILED, State.RETURNED) and not payment.dismissed:
        return f"it is {payment.state}, and a new method may yet pay it. Retry it or dismiss it"
    if payment.state not in WAITING:
        return None
    if payment.amended or payment.due_date != schedule.next_due or not schedule.is_open:
        return "it is parked, amended or to be tried again"
    if schedule.is_paused_on(payment.due_date) and not pauses.skips(payment, schedule):
        return "it was due before its schedule was paused"
    return None


def _paid_through(schedule: Schedule, series: Series, today: date) -> date:
    """Return the `paid_through` cell.

    It is never empty, or an import that is run after the first due date would pass over that date.
    """
    paid = series.dates(through=schedule.next_due - ONE_DAY)
    earliest_payday = federal_reserve().adjust(schedule.next_due, Convention.PRECEDING)
    return max(paid, default=min(earliest_payday, today) - ONE_DAY)


def _terms(
    schedule: Schedule, series: Series, coming: list[Payment], today: date
) -> dict[str, object]:
    dealt_with = [
        payment.due_date
        for payment in coming
        if payment.due_date >= schedule.next_due
        if payment.state not in WAITING or _why_apart(payment, schedule)
    ]
    return {
        "user_id": schedule.user_id,
        "name": schedule.name,
        "merchant": schedule.merchant,
        "reference": schedule.reference,
        "amount": amount(schedule.amount_cents),
        "start": series.start,
        "repeat": repeat_as_text(series.repeat),
        "paid_through": _paid_through(schedule, series, today),
        "paused": _yes(schedule.paused),
        "paused_until": schedule.paused_until,
        "skip": ";".join(str(day) for day in sorted(dealt_with) if day in series),
        "time": schedule.time_of_day.isoformat(),
        "time_zone": schedule.time_zone,
        "rail": schedule.rail,
        "direction": schedule.direction,
        "convention": schedule.convention,
        "priority": schedule.priority,
        "same_day": "yes" if schedule.same_day else None,
        "window": schedule.window_name,
        "payroll": _yes(schedule.payroll),
        "funding": _json(schedule.funding),
        "line_items": _json(schedule.line_items),
        "metadata": _json(schedule.metadata),
        "retry": _yes(schedule.retry),
        "payer_may_edit": _yes(schedule.payer_may_edit),
    }


def _payer(vault: Vault, user: User, method: PaymentMethod) -> dict[str, object]:
    cells: dict[str, object] = {"email": users.open_profile(vault, user).email}
    cells |= {"user_metadata": _json(user.metadata), "method_metadata": _json(method.metadata)}
    if user.daily_limit_cents is not None:
        cells["daily_limit"] = amount(user.daily_limit_cents)
    holder, mandate = methods.open_holder(vault, method), method.mandate
    if holder and holder.account_number:
        cells["account_number"] = holder.account_number
    else:
        cells |= {"gateway_token": method.token, "last4": method.last4}
    if holder is None:
        return cells | {"gateway_customer": method.customer, "expires": f"{method.expires:%Y-%m}"}
    cells |= {"routing_number": holder.routing_number, "holder_name": holder.name}
    cells |= {"account_type": method.account_type, "holder_type": method.holder_type}
    cells["verified"] = _yes(method.verified_at is not None)
    if mandate:
        largest = amount(mandate.max_amount_cents) if mandate.max_amount_cents else None
        cells |= {"mandate_how": mandate.how, "mandate_given_at": mandate.given_at.isoformat()}
        cells |= {"mandate_expires": mandate.expires, "mandate_max_amount": largest}
    return cells


def _json(value: object) -> str | None:
    return orjson.dumps(value).decode() if value else None


def _yes(truth: bool) -> str:
    return "yes" if truth else "no"
