"""The simulation's auditor, on made-up evidence: what it must find, and what it must let be."""

from dataclasses import replace
from datetime import date, time, timedelta

import pytest

from tests.simulation.auditor import Evidence, Rules, findings
from tests.simulation.auditor.evidence import Payment
from tests.simulation.auditor.ledgers import Movement
from tests.simulation.diary import Diary, FeedAsRead, Moment, Pause, StandingOrder, Stoppage
from tests.simulation.timeline import at

DUE = date(2027, 1, 19)


def on(day, hour=10):
    return at(date(2027, 1, day), time(hour))


def payment(cents, state="settled", reason=None, id="p", since=None, **fields):
    paid = state == "settled"
    return Payment(
        id=id,
        user_id="u",
        schedule_id=fields.get("schedule_id"),
        payment_method_id="m",
        merchant="Gym",
        amount_cents=cents,
        rail="ach",
        state=state,
        reason=reason,
        due_date=DUE,
        release_at=on(15, 6),
        receipt_number=id if paid else None,
        attempt_count=int(paid),
        since=since or on(19),
        was_parked=state == "parked",
        told=fields.get("told", ["paid", "failed", "on_hold"]),
        posted_cents=cents * paid,
        claims=[],
    )


def found(diary, *payments, **sent):
    """Each settled payment has a movement, which left on the evening of the 15th."""
    moved = {
        p.id: [replace(Movement(p.id, p.amount_cents, True, DUE, on(15, 22)), **sent)]
        for p in payments
        if p.state == "settled"
    }
    evidence = Evidence({p.id: p for p in payments}, moved, diary, Rules(DUE, "Listed", ("7702",)))
    return " ".join(fault for _, fault in findings(evidence))


@pytest.mark.parametrize(
    ("meant", "sent", "finding"),
    [
        ({}, {}, ""),
        ({"times": 0}, {}, "not to be paid at all"),
        ({"times": 2}, {}, "LOST"),
        ({"stopped_at": on(15, 23)}, {}, ""),
        ({"stopped_at": on(15, 10)}, {}, "it was stopped at"),
        ({"amounts": {1}}, {}, "cents, not [1]"),
        ({"not_before": DUE + timedelta(1)}, {}, "before 2027-01-20"),
        ({"reference": "8812-3345-9910-2277"}, {"identification": "D1"}, ""),
        ({"reference": "8812-3345-9910-2277"}, {"identification": "8812-3345-9910-"}, "GUESSED"),
        ({"reference": "8812-3345-9910-2277"}, {"credit": True}, "GUESSED"),
    ],
)
def test_a_debt_is_judged_by_what_was_meant(meant, sent, finding):
    debt = (diary := Diary()).new_debt("a story", DUE)
    vars(debt).update(meant)
    faults = found(diary, payment(debt.cents), **sent)
    assert finding in faults if finding else not faults


def test_two_payments_that_are_each_in_order_can_pay_one_debt_twice():
    cents = (diary := Diary()).new_debt("a story", DUE).cents
    assert "PAID TWICE" in found(diary, payment(cents), payment(cents, id="q"))


@pytest.mark.parametrize(
    ("state", "reason", "fields", "finding"),
    [
        ("parked", "too_late", {}, ""),
        ("parked", "too_late", {"told": []}, "not told"),
        ("parked", "too_late", {"since": on(22)}, "nothing was wrong with it"),
        ("failed", "rejected", {}, "nothing was wrong with it"),
        ("cancelled", "skipped", {}, "LOST"),
    ],
)
def test_an_outage_excuses_only_what_it_made_too_late(state, reason, fields, finding):
    diary = Diary(stoppages=[Stoppage(on(15), on(19, 5))])
    faults = found(diary, payment(diary.new_debt("a story", DUE).cents, state, reason, **fields))
    assert finding in faults if finding else not faults


@pytest.mark.parametrize(
    ("ending", "pause", "is_lost"),
    [
        ("1234", (12, 20), False),
        ("1234", (12, 18), True),
        ("1234", (20, 22), True),
        ("7702", None, True),
    ],
)
def test_only_a_pause_over_its_due_date_may_skip_a_payment(ending, pause, is_lost):
    order = StandingOrder("week", DUE, {DUE.weekday()}, 500, "m", ending)
    order.pauses = [Pause(*(Moment(on(day), on(day)) for day in pause))] if pause else []
    skipped = payment(500, "cancelled", "skipped", schedule_id="s")
    assert ("LOST" in found(Diary(schedules={"s": order}), skipped)) == is_lost


def test_a_restore_that_placed_no_hold_is_a_finding():
    assert "no hold" in found(Diary(stoppages=[Stoppage(on(12), on(14), restored=True)]))


def back(cents, kind="REFUND", day=20, stands=True):
    return Movement("r", cents, stands, date(2027, 1, day), on(19), goes_back=kind)


@pytest.mark.parametrize(
    ("owed", "went_back", "booked", "disputed", "finding"),
    [
        ({1000}, [back(1000)], 1000, 0, ""),
        ({1000}, [back(1000, stands=False)], 0, 0, ""),
        ({1000}, [back(1000), back(1000)], 2000, 0, "SENT BACK TWICE"),
        (set(), [back(1000)], 1000, 0, "SENT BACK UNASKED"),
        ({1000}, [], 0, 0, "never went back"),
        ({1000}, [back(1000)], 0, 0, "its postings come to 0"),
        ({1000}, [back(1000)], 1000, 100_000, "SENT BACK TOO MUCH"),
        (set(), [], 0, 5, "the postings of its dispute"),
        ({1000}, [back(1000, "REVERSAL", day=26)], 1000, 0, ""),
        ({1000}, [back(1000, "REVERSAL", day=27)], 1000, 0, "reversed too late"),
    ],
)
def test_money_that_went_back_is_judged_by_what_was_meant(
    owed, went_back, booked, disputed, finding
):
    diary = Diary()
    debt = diary.new_debt("a story", DUE)
    debt.owed_back, paid = owed, payment(debt.cents)
    rows = [replace(payment(booked, id="r"), kind="refund", original_payment_id="p")] * bool(booked)
    evidence = Evidence(
        {"p": paid},
        {"p": [Movement("p", debt.cents, True, DUE, on(15, 22))]},
        diary,
        Rules(DUE, "Listed", ()),
        {row.id: row for row in rows},
        went_back,
        {"p": disputed} if disputed else {},
    )
    said = " ".join(fault for _, fault in findings(evidence))
    assert finding in said if finding else not said


@pytest.mark.parametrize(
    ("read", "state", "finding"),
    [
        ("1 warehoused, 2 amended, 3 settled", "settled", ""),
        ("1 warehoused", "warehoused", "leaves p as warehoused"),
        ("3 settled", "settled", "whose history has"),
        ("3 settled, 1 warehoused", "settled", "whose history has"),
        ("1 warehoused, 2 amended, 2 amended, 3 settled", "settled", "twice"),
    ],
)
def test_the_feed_as_it_was_read_is_judged_by_each_payments_history(read, state, finding):
    items = [(id, "p", verb) for id, verb in map(str.split, read.split(","))]
    diary = Diary(feed=FeedAsRead("a cursor", 0, items, {"p": state}))
    paid = replace(payment(diary.new_debt("a story", DUE).cents), moves=["warehoused", "settled"])
    said = found(diary, paid)
    assert finding in said if finding else not said
