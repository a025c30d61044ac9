"""What becomes of a payment when it comes due."""

from collections import Counter
from dataclasses import replace

import pytest

from actors.rules import (
    release,
)
from actors.rules.conditions.funding import Funds
from actors.rules.timing.daily_limits import Spending
from actors.rules.timing.open_windows import WindowStates
from storage.model.conditions import (
    Account,
    Funding,
)
from storage.model.methods import MethodStatus
from storage.model.operator.rails import SessionState
from storage.model.payments import State, UserStanding
from storage.model.reasons import BankReason
from storage.model.schedules import ScheduleStatus
from storage.model.users import UserStatus
from tests.rules.records import (
    NOW,
    OTHER_ID,
    PAYMENT_ID,
    TIMETABLE,
    account,
    at,
    card,
    charge,
    credit,
    day,
    mandate,
    payment,
    schedule,
    session,
    table,
)
from timers.rails import Rail
from timers.timetable import Timetable


def standing(**changes):
    return replace(
        UserStanding(PAYMENT_ID, UserStatus.ACTIVE, None, None, False, False, [], 0), **changes
    )


def decide(due, now=NOW, window=None, **changes):
    usual = release.ReleaseContext(
        now=now,
        timetable=TIMETABLE,
        schedule=schedule(),
        standing=standing(),
        method=account(),
        spending=Spending(Counter(), []),
        sanctioned=False,
        window_states=WindowStates([window or session()], now),
        funds=Funds(),
        first_leg=None,
    )
    return release.decide_release(due, replace(usual, **changes))


def blocked(reason):
    return account(status=MethodStatus.BLOCKED, blocked_reason=reason)


@pytest.mark.parametrize("cents", [1, 70_00, 100_00, 99_999_999_99])
def test_a_healthy_payment_is_released_as_its_first_attempt(cents):
    gone = decide(payment(amount_cents=cents))
    assert (gone.state, gone.reason, gone.amount_cents) == ("released", None, cents)
    assert (gone.attempt_count, gone.business_date) == (1, day("01-12"))


@table(
    "due, facts",
    {
        "exactly three days late": (charge(), {"now": at("01-15 06:00"), "method": card()}),
        "on the mandate's last day": (
            payment(),
            {"method": account(mandate=mandate(expires=day("01-13")))},
        ),
        "at the mandate's limit": (
            payment(),
            {"method": account(mandate=mandate(max_amount_cents=100_00))},
        ),
        "at the daily limit": (payment(), {"standing": standing(daily_limit_cents=100_00)}),
        "a credit with no mandate": (credit(), {"method": account(mandate=None, verified_at=None)}),
        "a second before the hard cutoff": (payment(), {"now": at("01-12 22:44:59")}),
        "batch work not yet near the cutoff": (payment(priority=8), {"now": at("01-12 21:59:59")}),
        "batch work in a file": (
            payment(priority=8),
            {"now": at("01-12 22:15"), "window": session(releases_from=at("01-12 22:15"))},
        ),
        "a prenote's wait is over": (payment(), {"method": account(debits_from=day("01-12"))}),
        "over the cap but approved": (
            payment(cause="bill:1", amount_cents=200_00, agreed_cents=200_00),
            {},
        ),
    },
)
def test_a_payment_just_inside_a_rule_is_released(due, facts):
    assert decide(due, **facts).state == "released"


@pytest.mark.parametrize(
    ("reason", "due", "facts"),
    [
        pytest.param(*row, id=row[0])
        for row in [
            ("paid_elsewhere", payment(), {"standing": standing(paid_elsewhere=True)}),
            ("too_late", payment(), {"now": at("01-15 06:00:01")}),
            ("user_frozen", payment(), {"standing": standing(user_status=UserStatus.FROZEN)}),
            ("user_closed", payment(), {"standing": standing(user_status=UserStatus.CLOSED)}),
            ("method_deleted", payment(), {"method": account(status=MethodStatus.DELETED)}),
            ("method_blocked", payment(), {"method": blocked(BankReason.ACCOUNT_CLOSED)}),
            ("mandate_revoked", payment(), {"method": blocked(BankReason.UNAUTHORIZED)}),
            ("awaiting_correction", credit(), {"method": account(awaits_correction=True)}),
            ("not_verified", payment(), {"method": account(verified_at=None)}),
            (
                "mandate_expired",
                payment(),
                {"method": account(mandate=mandate(expires=day("01-12")))},
            ),
            (
                "over_mandate",
                payment(),
                {"method": account(mandate=mandate(max_amount_cents=99_99))},
            ),
            ("rail_not_served", payment(), {"timetable": Timetable(served=frozenset({Rail.CARD}))}),
            ("reference_too_long", credit(reference="x" * 81), {}),
            ("over_rail_limit", payment(), {"window": session(limit_cents=99_99)}),
            ("over_daily_limit", payment(), {"standing": standing(daily_limit_cents=99_99)}),
            ("review", payment(), {"sanctioned": True}),
            (
                "amount_lowered",
                payment(attempt_count=1),
                {"schedule": schedule(amount_cents=99_99)},
            ),
            ("over_cap", payment(cause="bill:1", amount_cents=100_01), {}),
            (
                "first_leg_returned",
                credit(first_leg_id=OTHER_ID),
                {"first_leg": payment(state=State.RETURNED, rail=Rail.CARD)},
            ),
            (
                "not_funded",
                payment(funding=Funding("checking", 0)),
                {"funds": Funds({Account("u1", "checking"): 99_99})},
            ),
        ]
    ],
)
def test_a_payment_that_breaks_a_rule_is_parked_with_the_reason(reason, due, facts):
    decided = decide(due, **facts)
    assert (decided.state, decided.reason) == ("parked", reason)


@table(
    "due, terms, reason",
    {
        "closed": (payment(), schedule(status=ScheduleStatus.CLOSED), "schedule_closed"),
        "dismissed": (payment(dismissed=True), schedule(), "cancelled"),
        "paused": (charge(), schedule(paused=True), "skipped"),
    },
)
def test_a_payment_that_someone_has_stopped_is_cancelled(due, terms, reason):
    decided = decide(due, schedule=terms)
    assert (decided.state, decided.reason) == ("cancelled", reason)


@table(
    "due, facts, reason, value_date",
    {
        "at the hard cutoff": (payment(), {"now": at("01-12 22:45")}, "missed_window", "01-14"),
        "a stopped window": (
            payment(),
            {"window": session(stopped=True)},
            "missed_window",
            "01-14",
        ),
        "batch work near the cutoff": (
            payment(priority=8),
            {"now": at("01-12 22:00")},
            "held_for_next_window",
            "01-14",
        ),
        "a prenote": (payment(), {"method": account(debits_from=day("01-13"))}, "prenote", "01-14"),
        "the day's limit is spent": (
            payment(),
            {
                "standing": standing(daily_limit_cents=100_00),
                "spending": Spending(Counter(u1=1), []),
            },
            "daily_limit",
            "01-14",
        ),
        "the first leg could come back": (
            credit(first_leg_id=OTHER_ID),
            {"first_leg": payment(state=State.SETTLED, settlement_date=day("01-11"))},
            "return_period",
            "01-15",
        ),
    },
)
def test_a_payment_that_cannot_go_now_waits_for_a_later_date(due, facts, reason, value_date):
    later = decide(due, **facts)
    assert (later.state, later.reason, later.value_date) == ("warehoused", reason, day(value_date))


@table(
    "due, facts",
    {
        "its window has not opened": (payment(), {"window": session(state=SessionState.PENDING)}),
        "its day has not opened": (payment(), {"window_states": WindowStates([], NOW)}),
        "its file is made tonight": (
            payment(),
            {"window": session(releases_from=at("01-12 22:15"))},
        ),
        "its balance is not locked": (payment(funding=Funding("checking", 0)), {}),
    },
)
def test_nothing_is_decided_before_a_payments_turn(due, facts):
    assert decide(due, **facts) is None


@table(
    "state, terms, reason",
    {
        "closed": (State.RELEASED, schedule(status=ScheduleStatus.CLOSED), "schedule_closed"),
        "paused": (State.RELEASED, schedule(paused=True), "schedule_paused"),
        "active": (State.RELEASED, schedule(), None),
        "already submitted": (State.SUBMITTED, schedule(status=ScheduleStatus.CLOSED), None),
    },
)
def test_a_schedule_can_stop_its_payment_until_that_is_submitted(state, terms, reason):
    assert (
        release.schedule_blocking_reason(payment(state=state, attempt_count=1), terms, NOW)
        == reason
    )
