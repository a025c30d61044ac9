"""Ordinary records, of which a test changes only what it is about.

Dates are in 2027 and times are New York's. The usual payment is an ACH debit of $100 that is due
on Wednesday 13 January, and so is released at 06:00 the day before. Monday the 18th is a holiday.
"""

from dataclasses import asdict, replace
from datetime import UTC, date, datetime, time
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest

from actors.rules.refusals import Refusal
from storage.model.methods import Mandate, MethodType, PaymentMethod
from storage.model.operator.rails import RailSession, SessionState
from storage.model.payments import Attempt, Direction, Payment
from storage.model.schedules import Schedule
from timers.calendars import Convention
from timers.rails import Rail
from timers.series import Series
from timers.timetable import Timetable, Timing

ZONE = "America/New_York"
TIMETABLE = Timetable()
PAYMENT_ID = UUID("00000000-0000-8000-8123-456789abcdef")
SCHEDULE_ID, METHOD_ID, OTHER_ID = UUID(int=1 << 24), UUID(int=2), UUID(int=3)


def table(names, rows):
    """Parametrize a test with rows that are keyed by their ids."""
    return pytest.mark.parametrize(names, list(rows.values()), ids=list(rows))


def refused_field(check, *args):
    """The field that a check refuses, or None if it passes."""
    try:
        check(*args)
    except Refusal as refusal:
        return refusal.field or "no field"
    return None


def day(text):
    return date.fromisoformat(f"2027-{text}")


def at(text):
    return datetime.fromisoformat(f"2027-{text}").replace(tzinfo=ZoneInfo(ZONE)).astimezone(UTC)


NEW_YEAR, NOW = at("01-01 00:00"), at("01-12 06:00")
TERMS = {
    "user_id": "u1",
    "payment_method_id": METHOD_ID,
    "merchant": "Gym",
    "reference": None,
    "amount_cents": 100_00,
    "rail": Rail.ACH,
    "direction": Direction.DEBIT,
    "priority": 5,
    "captured_at": NEW_YEAR,
}


def timing(target="01-13", **changes):
    return replace(Timing(day(target), time(6), NEW_YEAR), **changes)


def payment(**changes):
    usual = Payment(
        **TERMS,
        id=PAYMENT_ID,
        schedule_id=SCHEDULE_ID,
        due_date=day("01-13"),
        value_date=day("01-13"),
        release_at=NOW,
        captured_zone=ZONE,
        timing=timing(),
        window_date=day("01-12"),
        window_name="standard",
        calendar_version=TIMETABLE.calendar(Rail.ACH).version,
    )
    return replace(usual, **changes)


def credit(**changes):
    return payment(direction=Direction.CREDIT, **changes)


def charge(**changes):
    """A card payment that is due at `NOW`."""
    dates = {"due_date": day("01-12"), "value_date": day("01-12"), "timing": timing("01-12")}
    return payment(rail=Rail.CARD, window_date=None, window_name=None, **dates | changes)


def schedule(**changes):
    usual = Schedule(
        **TERMS,
        id=SCHEDULE_ID,
        name="Gym",
        convention=Convention.FOLLOWING,
        time_of_day=time(6),
        time_zone=ZONE,
        series=Series(day("01-04"), None),
        next_due=day("01-13"),
    )
    return replace(usual, **changes)


def mandate(how="written", **changes):
    return replace(Mandate(NEW_YEAR, how), **changes)


def account(**changes):
    usual = PaymentMethod(
        "u1",
        METHOD_ID,
        MethodType.BANK_ACCOUNT,
        "bank",
        "acct_1",
        "6789",
        NEW_YEAR,
        sealed_holder=b"sealed",
        holder_type="individual",
        mandate=mandate(),
        verified_at=NEW_YEAR,
    )
    return replace(usual, **changes)


def card(**changes):
    usual = PaymentMethod("u1", METHOD_ID, MethodType.CARD, "stripe", "pm_1", "4242", NEW_YEAR)
    return replace(usual, **changes)


def attempt(number=1, **changes):
    usual = Attempt(
        user_id="u1",
        payment_id=PAYMENT_ID,
        number=number,
        provider="bank",
        payment_method_id=METHOD_ID,
        request=None,
        rail=Rail.ACH,
        direction=Direction.DEBIT,
        amount_cents=100_00,
        business_date=day("01-12"),
        claimed_at=NOW,
        epoch=1,
    )
    return replace(usual, **changes)


def session(**changes):
    """The standard ACH window of 12 January, whose cutoffs are 22:15 and 22:45."""
    window = asdict(TIMETABLE.windows_on(Rail.ACH, day("01-12"))[-1])
    usual = RailSession(
        **window, state=SessionState.OPEN, stopped=False, limit_cents=None, reopened=False
    )
    return replace(usual, **changes)
