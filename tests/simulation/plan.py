"""All that a seed decides: who pays what, what users then do, and what goes wrong."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from random import Random

from tests.simulation import timeline
from tests.simulation.careless import STORIES
from tests.simulation.damage import DAMAGE

FIRST_DAY = date(2027, 1, 4)  # a Monday
LISTED = "Quillfeather Trading"
DAILY_LIMIT_CENTS = 20_000

AT_A_COMMIT = {
    "crash before a commit": 2,
    "crash after a commit": 2,
    "freeze before a commit": 1,
    "commit lost": 3,
    "commit's reply lost": 5,
}
AT_A_CALL = {
    "crash before a call": 1,
    "crash after a call": 2,
    "freeze before a call": 1,
    "request dropped": 8,
    "request delayed": 8,
    "request repeated": 8,
    "reply lost": 8,
    "500 after acting": 8,
    "key forgotten": 8,
    "429": 2,
}
_ACTIONS = {
    "create": 2,
    "pay": 5,
    "edit amount": 3,
    "edit day": 3,
    "skip": 3,
    "pause": 6,
    "cancel": 4,
    "close": 1,
    "replace method": 3,
    "retry": 2,
    "release": 2,
    "freeze user": 0.3,
    "close a day": 0.15,
}
_EVENTS = {None: 11, "clock leap": 1, "long outage": 0.7, "restore": 1.3}
_ACTIONS_IN_A_STEP = 20
_STORIES_IN_A_STEP = 15
_CORE_CALLS = {"transfer": 6, "list": 2, "void": 1}
# Each is so many days from a step's day, and a time. ACH for that day leaves on the day before.
_AWKWARD_HOURS = (
    (-1, timeline.AT_RELEASE),
    (-1, timeline.MORNING),
    (-1, timeline.AT_THE_FILE),
    (-1, timeline.BEFORE_MIDNIGHT),
    (0, timeline.AT_RELEASE),
)
_CARDS = {"4242": 92, "9995": 3, "7718": 3, "9979": 2}
_ACCOUNTS = {"1234": 87, "7711": 5, "7702": 4, "7750": 4}
_GOOD_ENDINGS = ("4242", "1234")
BLOCKING_ENDINGS = ("9979", "7702")


@dataclass(frozen=True)
class Order:
    user: str
    name: str
    merchant: str
    cents: int
    start: date
    every: str
    rail: str
    credit: bool
    ending: str


@dataclass(frozen=True)
class Action:
    kind: str
    order: int  # the one that it is about
    number: int  # whatever else it needs is taken from this
    at: datetime
    undone_at: datetime | None  # when a pause is resumed


@dataclass(frozen=True)
class Step:
    """A day on which payments are due, with the day before it."""

    day: date
    actions: tuple[Action, ...]
    stories: tuple[tuple[str, int], ...]  # each has a number, as an action does
    # From each instant, faults strike so many commits or calls later.
    faults: tuple[tuple[datetime, tuple[tuple[str, int], ...]], ...]
    event: str | None
    damage: tuple[str, datetime] | None  # what of a new user's is damaged, and when


@dataclass(frozen=True)
class Plan:
    seed: int
    by_files: bool
    orders: tuple[Order, ...]
    limited_users: tuple[str, ...]
    steps: tuple[Step, ...]


def draw_plan(seed, schedules, weeks):
    draw, by_files = Random(seed), seed % 3 == 0

    def one_of(weights):
        return draw.choices(list(weights), list(weights.values()))[0]

    users = [f"u{n}" for n in range(max(schedules // 3, 4))]
    rails = {"card": 55, "ach": 40, "wire": 2, "instant": 3}
    orders = []
    for number in range(schedules):
        rail, every = one_of(rails), one_of({"week": 9, "month": 1})
        orders.append(
            Order(
                user=draw.choice(users),
                name=f"order {number}",
                merchant=LISTED if number == 1 or draw.random() < 0.005 else f"Shop {number}",
                cents=draw.randint(500, 12_000),
                start=FIRST_DAY + timedelta(draw.choice((1, 4))),
                every=every,
                rail=rail,
                credit=rail in ("wire", "instant") or (rail == "ach" and draw.random() < 0.3),
                ending=one_of(_CARDS if rail == "card" else _ACCOUNTS),
            )
        )

    def awkward_hour(day):
        days, hour = draw.choice(_AWKWARD_HOURS)
        return timeline.at(day + timedelta(days), hour)

    def action(order, day):
        begins = awkward_hour(day)
        ends = max(begins, awkward_hour(draw.choice([day, day, *_paydays(day, 2)[1:]])))
        undone_at = ends if draw.random() < 0.9 else None
        return Action(one_of(_ACTIONS), order, draw.randrange(10**6), begins, undone_at)

    def faults(calls, chance_of_commit):
        drawn = [(one_of(AT_A_CALL), draw.randint(1, schedules // 2)) for _ in range(calls)]
        at_a_commit = (one_of(AT_A_COMMIT), draw.randint(1, 60))
        for call in (one_of(_CORE_CALLS) for _ in range(calls)):
            drawn.append((f"{one_of(AT_A_CALL)} at the core's {call}", draw.randint(1, 3)))
        return (*drawn, at_a_commit) if draw.random() < chance_of_commit else tuple(drawn)

    # Most actions are about a few orders, so that one's effects meet another's.
    troubled = [n for n, order in enumerate(orders) if order.ending not in _GOOD_ENDINGS]
    fussy = [*troubled[:10], *draw.sample(range(schedules), min(schedules // 3, 16))]
    steps, deck, count = [], [], min(schedules // 3, _ACTIONS_IN_A_STEP)
    for day in _paydays(FIRST_DAY, weeks):
        about = [draw.choice(draw.choice((fussy, fussy, range(schedules)))) for _ in range(count)]
        actions = tuple(action(order, day) for order in about)
        # Stories are dealt from a deck, so that even a short plan has each of them.
        while len(deck) < _STORIES_IN_A_STEP:
            deck += draw.sample(list(STORIES), len(STORIES))
        stories = tuple((deck.pop(0), draw.randrange(10**6)) for _ in range(_STORIES_IN_A_STEP))
        eve = day - timedelta(1)
        armed = (
            (timeline.at(eve, timeline.AT_RELEASE), faults(2, 0.25)),
            (timeline.at(eve, timeline.AT_THE_FILE), faults(0, 0.5 if by_files else 0)),
            (timeline.at(day, timeline.AT_RELEASE), faults(4, 0.4)),
        )
        event = one_of(_EVENTS | {"late file" if by_files else "webhooks": 3})
        damage = None if len(steps) % 2 else (draw.choice(list(DAMAGE)), awkward_hour(day))
        steps.append(Step(day, actions, stories, armed, event, damage))
    limited = tuple(draw.sample(users, max(len(users) // 20, 1)))
    return Plan(seed, by_files, tuple(orders), limited, tuple(steps))


def _paydays(since, weeks):
    """The Tuesdays and Fridays of so many weeks."""
    days = (since + timedelta(n) for n in range(7 * weeks))
    return [day for day in days if day.weekday() in (1, 4)]
