"""`duly export`: schedules in the form that an import reads, and payments."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import date

import orjson

from actors.rules.intake import ended
from actors.rules.refusals import Refusal
from daemon.imports.rows import REPEATS
from gateway.documents.sheets import amount, csv_rows
from storage import exports, flights, methods, users
from storage.database import Session
from storage.records import WAITING, MethodStatus, Payment, PaymentMethod, Schedule, User
from storage.vault import Vault
from timers.calendars import ONE_DAY
from timers.repeat import Repeat
from timers.series import Series

_SCHEDULE_COLUMNS = (
    *("user_id", "name", "merchant", "reference", "amount", "start", "repeat", "paid_through"),
    *("paused", "paused_until", "skip", "time", "time_zone", "rail", "direction", "convention"),
    *("priority", "same_day", "window", "payroll", "funding", "line_items", "email"),
    *("gateway_customer", "gateway_token", "last4", "expires", "routing_number", "account_number"),
    *("account_type", "holder_type", "holder_name", "verified", "mandate_how", "mandate_given_at"),
    *("mandate_expires", "mandate_max_amount"),
)
_PAYMENT_FIELDS = (
    *("id", "user_id", "schedule_id", "batch_id", "merchant", "reference", "rail", "direction"),
    *("state", "reason", "due_date", "value_date", "business_date", "settlement_date"),
    "receipt_number",
)
_WORDS = {repeat: word for word, repeat in REPEATS.items()}


async def schedules_as_csv(
    session: Session,
    vault: Vault,
    user_id: str | None,
    on_omission: Callable[[Schedule, str], None],
) -> AsyncIterator[bytes]:
    """What a row cannot say is never left out in silence."""
    yield csv_rows([_SCHEDULE_COLUMNS])
    page: list[Schedule] = []
    while page := await exports.schedules(session, user_id, page[-1] if page else None):
        known = await users.existing(session, {schedule.user_id for schedule in page})
        saved = await methods.several(session, {(s.user_id, s.payment_method_id) for s in page})
        coming, rows = defaultdict(list), []
        for payment in await exports.coming(session, page):
            coming[payment.schedule_id].append(payment)
        for schedule in page:
            if schedule.trigger:
                on_omission(schedule, "It is left out, since it has a trigger. Make it by the API.")
            elif (series := _plain_series(schedule)) is None:
                wait = f"Export it after {schedule.series.kept_through}"
                on_omission(schedule, f"It is left out, since an edit kept some old dates. {wait}.")
            else:
                for apart in [p for p in coming[schedule.id] if _is_apart(p, schedule)]:
                    why = "which is parked, amended or to be tried again"
                    on_omission(schedule, f"Its row leaves out payment {apart.id}, {why}.")
                if saved[schedule.payment_method_id].status is not MethodStatus.ACTIVE:
                    on_omission(schedule, "It is left out, since its method is blocked.")
                    continue
                cells = _terms(schedule, series, coming[schedule.id])
                cells |= _payer(vault, known[schedule.user_id], saved[schedule.payment_method_id])
                rows.append([cells.get(column) for column in _SCHEDULE_COLUMNS])
        yield csv_rows(rows)


async def payments_as_csv(
    session: Session, user_id: str | None, first: date, last: date
) -> AsyncIterator[bytes]:
    yield csv_rows([(*_PAYMENT_FIELDS, "amount", "last4", "provider_ref", "trace_number")])
    page: list[Payment] = []
    while page := await exports.payments(session, user_id, first, last, page[-1] if page else None):
        attempts, rows = await flights.attempts(session, [(p.user_id, p.id) for p in page]), []
        for payment in page:
            tried = max(attempts[payment.id], key=lambda attempt: attempt.number, default=None)
            sent = (tried.last4, tried.provider_ref, tried.trace_number) if tried else (None,) * 3
            stated = (getattr(payment, name) for name in _PAYMENT_FIELDS)
            rows.append([*stated, amount(payment.amount_cents), *sent])
        yield csv_rows(rows)


def _plain_series(schedule: Schedule) -> Series | None:
    """A start and a rule that give the dates still to come, if there are any such."""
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


def _is_apart(payment: Payment, schedule: Schedule) -> bool:
    """Whether it is still owed, and not as its schedule's row would have it."""
    return payment.state in WAITING and bool(
        payment.amended or payment.due_date != schedule.next_due
    )


def _terms(schedule: Schedule, series: Series, coming: list[Payment]) -> dict[str, object]:
    dealt_with = [
        payment.due_date
        for payment in coming
        if payment.due_date >= schedule.next_due
        if payment.state not in WAITING or _is_apart(payment, schedule)
    ]
    return {
        "user_id": schedule.user_id,
        "name": schedule.name,
        "merchant": schedule.merchant,
        "reference": schedule.reference,
        "amount": amount(schedule.amount_cents),
        "start": series.start,
        "repeat": _repeat(series.repeat),
        "paid_through": max(series.dates(through=schedule.next_due - ONE_DAY), default=None),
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
    }


def _payer(vault: Vault, user: User, method: PaymentMethod) -> dict[str, object]:
    cells: dict[str, object] = {"email": users.open_profile(vault, user).email}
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


def _repeat(repeat: Repeat | None) -> str | None:
    if repeat is None or repeat in _WORDS:
        return _WORDS[repeat]
    stated = {name: value for name, value in asdict(repeat).items() if value}
    return repeat.rrule if stated.keys() == {"rrule"} else _json(stated)


def _json(value: object) -> str | None:
    return orjson.dumps(value).decode() if value else None


def _yes(truth: bool) -> str:
    return "yes" if truth else "no"
