"""The usual original is an ACH debit of $100 that settled on Wednesday 13 January."""

from dataclasses import replace

import pytest

from actors.rules.money_back import making, sending
from actors.rules.refusals import Conflict
from actors.rules.sending import provider_requests
from storage.model.methods import Mandate, MethodStatus
from storage.model.payments import Direction, Original, State
from storage.model.reasons import BankReason
from tests.rules.records import (
    NEW_YEAR,
    OTHER_ID,
    PAYMENT_ID,
    TIMETABLE,
    account,
    at,
    day,
    payment,
    table,
)
from timers.rails import Rail

NOON = at("01-13 12:00")


def paid(**changes):
    terms = {name: changes.pop(name) for name in ("rail", "direction", "state") if name in changes}
    settled = payment(
        **{"state": State.SETTLED, "amount_cents": changes.get("amount_cents", 100_00)} | terms
    )
    left = Original(
        id=PAYMENT_ID, state=settled.state, amount_cents=100_00, settles_on=day("01-13")
    )
    return settled, replace(left, **changes)


def refund(cents=None, now=NOON, **changes):
    return making.refund(*paid(**changes), OTHER_ID, cents, TIMETABLE, now)


def reversal(now=NOON, **changes):
    return making.reversal(*paid(**changes), None, TIMETABLE, now)


@table(
    "changes, left_cents",
    {
        "nothing has gone back": ({}, 100_00),
        "a refund has settled": ({"refunded_cents": 30_00}, 70_00),
        "a refund waits": ({"refunded_cents": 30_00, "waiting_cents": 30_00}, 70_00),
        "a refund is parked": ({"parked_cents": 30_00}, 70_00),
        "a part was lost in a dispute": ({"disputed_cents": 25_00, "refunded_cents": 5_00}, 70_00),
        "a reversal came back": ({"unrecovered_cents": 100_00}, 100_00),
    },
)
def test_a_refund_is_by_default_for_what_is_left_and_never_for_more(changes, left_cents):
    assert refund(**changes).amount_cents == left_cents
    with pytest.raises(Conflict, match=rf"Only \${left_cents / 100:.2f} is left"):
        refund(left_cents + 1, **changes)


@table(
    "make, changes, remedy",
    {
        "refund of one that waits": (refund, {"state": State.WAREHOUSED}, "cancel it instead"),
        "refund of one in flight": (refund, {"state": State.ACKNOWLEDGED}, "once it has settled"),
        "refund of a return": (refund, {"state": State.RETURNED}, "already gone back"),
        "refund of a credit": (refund, {"direction": Direction.CREDIT}, "reverse it within"),
        "refund in a chargeback": (refund, {"has_open_chargeback": True}, "accept the dispute"),
        "refund of a reversed one": (refund, {"reversed_cents": 100_00}, "100.00 is reversed"),
        "reversal of a wire": (reversal, {"rail": Rail.WIRE}, "request its return"),
        "reversal of an instant payment": (reversal, {"rail": Rail.INSTANT}, "Ask the payee"),
        "reversal of a card payment": (reversal, {"rail": Rail.CARD}, "Refund it instead"),
        "reversal of a refunded one": (reversal, {"refunded_cents": 1}, "Refund what is left"),
        "reversal of an unanswered one": (reversal, {"state": State.SUBMITTED}, "acknowledged it"),
        "late reversal": (reversal, {"now": at("01-21 16:15")}, "by 2027-01-21.*Refund it"),
    },
)
def test_a_refusal_says_what_can_still_be_done(make, changes, remedy):
    with pytest.raises(Conflict, match=remedy):
        make(**changes)


@table(
    "changes, release_at, value_date",
    {
        "ACH waits out the return period": ({}, "01-19 05:00", "01-20"),
        "and no longer": ({"now": at("01-19 09:00")}, "01-19 09:00", "01-20"),
        "a card does not wait": ({"rail": Rail.CARD}, "01-13 12:00", "01-13"),
    },
)
def test_when_a_refund_goes(changes, release_at, value_date):
    made = refund(**changes)
    assert (made.release_at, made.value_date) == (at(release_at), day(value_date))


@table(
    "now, changes, window, value_date",
    {
        "the standard window while it is in time": ("01-20 22:00", {}, "standard", "01-21"),
        "same-day once that has closed": ("01-20 22:15", {}, "same_day_1", "01-21"),
        "the last window of the last day": ("01-21 16:14", {}, "same_day_3", "01-21"),
        "never before its original": (
            "01-11 09:00",
            {"state": State.ACKNOWLEDGED},
            "standard",
            "01-13",
        ),
    },
)
def test_a_reversal_reaches_its_bank_within_five_banking_days(now, changes, window, value_date):
    made = reversal(at(now), **changes)
    assert (made.window_name, made.value_date) == (window, day(value_date))
    assert (made.direction, made.amount_cents) == (Direction.CREDIT, 100_00)


def test_a_reversal_that_is_over_the_same_day_limit_cannot_go_on_the_last_day():
    assert reversal(at("01-20 12:00"), amount_cents=2_000_000_00).window_name == "standard"
    with pytest.raises(Conflict, match="no window is left"):
        reversal(at("01-21 09:00"), amount_cents=2_000_000_00)


@table(
    "state, changes, reason",
    {
        "it fits": (State.WAREHOUSED, {"disputed_cents": 60_00}, None),
        "a dispute has taken too much": (
            State.WAREHOUSED,
            {"disputed_cents": 60_01},
            "nothing_left",
        ),
        "a chargeback is open": (State.WAREHOUSED, {"has_open_chargeback": True}, "nothing_left"),
        "in flight, it is counted once": (State.RELEASED, {"disputed_cents": 60_00}, None),
        "in flight, the debit came back": (
            State.RELEASED,
            {"state": State.RETURNED},
            "nothing_left",
        ),
    },
)
def test_what_is_left_is_checked_again_at_sending(state, changes, reason):
    waiting_cents = 40_00 * (state is State.WAREHOUSED)
    _, original = paid(refunded_cents=40_00, waiting_cents=waiting_cents, **changes)
    due = replace(refund(40_00), state=state)
    assert sending.blocking_reason(due, original, TIMETABLE, NOON) == reason


@table(
    "changes, reason",
    {
        "deleted": ({"status": MethodStatus.DELETED}, None),
        "no mandate": ({"mandate": None, "verified_at": None}, None),
        "mandate revoked": ({"blocked_reason": BankReason.AUTHORIZATION_REVOKED}, None),
        "closed": ({"blocked_reason": BankReason.ACCOUNT_CLOSED}, "method_blocked"),
    },
)
def test_only_the_account_itself_can_stop_money_going_back_to_it(changes, reason):
    assert sending.account_blocking_reason(refund(), account(**changes)) == reason


@table(
    "make, sent_as, entry_class, description",
    {
        "a reversal keeps its class": (reversal, "WEB", "WEB", "REVERSAL"),
        "a consumer's refund is PPD": (refund, "WEB", "PPD", "REFUND"),
        "a business's refund is CCD": (refund, "CCD", "CCD", "REFUND"),
    },
)
def test_money_goes_back_in_its_originals_class(make, sent_as, entry_class, description):
    _, original = paid(request={"entry_class": sent_as})
    since_changed = account(mandate=Mandate(NEW_YEAR, "written"))
    request = provider_requests.transfer_request(make(), since_changed, False, original)
    assert (request.entry_class, request.entry_description) == (entry_class, description)
    assert not request.is_in_operators_name
