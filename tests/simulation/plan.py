"""All that a seed decides: who pays what, what users then do, and what goes wrong."""

from dataclasses import dataclass
from datetime import date, timedelta
from random import Random

FIRST_DAY = date(2027, 1, 4)  # a Monday
LISTED = "Quillfeather Trading"
DAILY_LIMIT_CENTS = 20_000
CAP_CENTS = 9_000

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
    "pay": 6,
    "edit amount": 3,
    "edit day": 3,
    "skip": 3,
    "pause": 2,
    "resume": 3,
    "cancel": 4,
    "close": 1,
    "bill": 4,
    "deposit": 3,
    "payroll": 2,
    "retry": 2,
    "release": 2,
    "freeze user": 0.3,
    "close a day": 0.3,
}
_CARDS = {"4242": 94, "9995": 2, "7718": 3, "9979": 1}
TROUBLED_ENDINGS = ("9995", "7718", "9979", "7711", "7702")
_ACCOUNTS = {"1234": 90, "7711": 4, "7702": 2, "7750": 4}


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


@dataclass(frozen=True)
class Step:
    """It begins just before 06:00 in New York, so that its actions race that day's payments."""

    day: date
    actions: tuple[Action, ...]
    faults: tuple[tuple[str, int], ...]  # each strikes so many commits or calls from now
    event: str | None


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
    rails = {"card": 55, "ach": 40} | ({} if by_files else {"wire": 2, "instant": 3})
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
    steps = []
    days = [FIRST_DAY + timedelta(7 * week + day) for week in range(weeks) for day in (1, 4)]
    for day in days:
        about = draw.sample(range(schedules), min(schedules, 8))
        actions = [Action(one_of(_ACTIONS), order, draw.randrange(10**6)) for order in about]
        faults = [(one_of(AT_A_CALL), draw.randint(1, schedules // 2)) for _ in range(5)]
        faults += [(one_of(AT_A_COMMIT), draw.randint(1, 60)) for _ in range(draw.random() < 0.5)]
        news = "late file" if by_files else "webhooks"
        event = one_of({None: 11, "clock leap": 1, "restore": 1, news: 3})
        steps.append(Step(day, tuple(actions), tuple(faults), event))
    limited = tuple(draw.sample(users, max(len(users) // 20, 1)))
    return Plan(seed, by_files, tuple(orders), limited, tuple(steps))
