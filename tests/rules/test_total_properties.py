"""Random changes to a schedule that stops at a total, on the pure rules."""

from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from uuid import uuid4

from hypothesis import given
from hypothesis import strategies as st

from actors.rules.release import released
from actors.rules.schedules import due_dates, edits, intake
from actors.rules.schedules.plan import SchedulePlan
from actors.rules.timing.dating import dated, with_amended
from storage.model import identity
from storage.model.methods import MethodType, PaymentMethod
from storage.model.payments import State
from storage.model.schedules import SeriesVersion
from storage.model.users import User
from storage.model.writes import Writes
from timers.recurrence import Unit
from timers.repeat import Repeat
from timers.timetable import Timetable

FIRST = date(2027, 1, 1)
RULES = [
    Repeat(Unit.DAY),
    Repeat(Unit.WEEK),
    Repeat(Unit.WEEK, weekdays=("mon", "tue")),
    Repeat(Unit.WEEK, weekdays=("thu", "sun")),
]
changes = st.one_of(
    st.tuples(st.just("move"), st.integers(1, 25)),
    st.tuples(st.just("move"), st.integers(10, 25)),
    st.tuples(st.sampled_from(["skip", "lower"]), st.integers(0, 3)),
    st.tuples(st.just("amount_cents"), st.sampled_from([200, 300, 500])),
    st.tuples(st.just("total_cents"), st.sampled_from([400, 600, 1000])),
    st.tuples(st.just("name"), st.just("Car")),
    st.tuples(st.just("repeat"), st.sampled_from(RULES)),
    st.tuples(st.just("start"), st.integers(0, 6).map(lambda days: FIRST + timedelta(days))),
)


def noon(day):
    return datetime.combine(day, time(17), UTC)


def loan():
    card = PaymentMethod("u1", uuid4(), MethodType.CARD, "stripe", "pm_1", "4242", noon(FIRST))
    paying = {"payment_method_id": card.id, "amount_cents": 300, "total_cents": 600}
    terms = intake.Terms(name="A", merchant="A", start=FIRST, repeat=Repeat(Unit.WEEK), **paying)
    schedule = intake.new_schedule(
        identity.new_schedule(), User("u1"), terms, card, Timetable(), noon(FIRST)
    )
    return SchedulePlan.begin(schedule, Timetable(), Writes())


def change(plan, what, value):
    waiting = plan.waiting()
    if what not in ("move", "skip", "lower"):
        edits.edit(plan, {what: value}, plan.now)
    elif waiting:
        payment = waiting[value % len(waiting)]
        if what == "skip":
            edits.skip(plan, payment.due_date)
        elif what == "lower":
            plan.put(
                replace(payment, amount_cents=100, amended=with_amended(payment, "amount_cents"))
            )
        else:
            payment = replace(payment, amended=with_amended(payment, "value_date"))
            plan.put(dated(payment, plan.timetable, target=plan.now.date() + timedelta(value)))


def note_version(plan, versions):
    if plan.schedule.series != versions[-1].series:
        versions.append(SeriesVersion(plan.now, plan.schedule.series))


def paid_cents(plan):
    return sum(p.amount_cents for p in plan.payments.values() if p.state is State.RELEASED)


@given(st.dictionaries(st.integers(0, 30), changes, min_size=3), st.integers(0, 40))
def test_no_changes_backdate_a_payment_or_miss_the_total(actions, down_from):
    plan = loan()
    versions = [SeriesVersion(plan.now, plan.schedule.series)]
    for number in range(130):
        today, paid_before = FIRST + timedelta(number), paid_cents(plan)
        plan.now = noon(today)
        known = {*plan.payments, *(each.id for each in plan.projected(FIRST))}
        if number in actions:
            edits.end_at_overdue_total(plan, plan.now)
            note_version(plan, versions)
            may_end_short = actions[number][0] in ("skip", "lower") and not plan.schedule.is_open
            change(plan, *actions[number])
            if may_end_short and plan.schedule.left_cents > 0:
                edits.edit(plan, {}, plan.now, reopen=True)
        is_up = not down_from <= number < down_from + 20
        while is_up and (due := [each for each in plan.waiting() if each.release_at <= plan.now]):
            plan.put(released(due[0], plan.timetable, plan.now))
        note_version(plan, versions)
        assert all(p.due_date >= today for p in plan.payments.values() if p.id not in known)
        assert plan.schedule.planned_cents == sum(p.counted_cents for p in plan.payments.values())
        assert paid_cents(plan) <= max(plan.schedule.total_cents, paid_before)
    assert not plan.schedule.is_open
    assert paid_cents(plan) >= plan.schedule.total_cents
    assert set(due_dates.owed(versions, FIRST, plan.schedule.next_due)) <= plan.taken
