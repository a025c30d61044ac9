"""Judges a run from the providers' own ledgers, the users' diary, and the database's rows.

It imports nothing of Duly's, and works out for itself what was owed.
"""

import json
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from uuid import UUID
from zoneinfo import ZoneInfo

_NEW_YORK = ZoneInfo("America/New_York")
_TOLD = {"settled": "paid", "failed": "failed", "returned": "returned", "parked": "on_hold"}
_CUTOFFS = {"ach": time(22, 45), "wire": time(18, 45)}
_HOLIDAYS = {date(2027, 1, 18), date(2027, 2, 15)}
_ROWS = """
select json_agg(p) from (
    select id, user_id, schedule_id, merchant, amount_cents, state, reason, due_date,
        receipt_number, (release_at at time zone 'UTC')::date as release_on,
        (select last4 from payment_methods m
         where (m.user_id, m.id) = (p.user_id, p.payment_method_id)) as last4,
        array(select kind from outbox o
              where (o.user_id, o.payment_id) = (p.user_id, p.id)) as told,
        (select coalesce(sum(case kind when 'return' then -1 else 1 end * amount_cents), 0)
         from postings b where (b.user_id, b.payment_id) = (p.user_id, p.id)) as posted_cents,
        array(select to_json(a) from (
            select number, rail, claimed_at, business_date, outcome, epoch from attempts a
            where (a.user_id, a.payment_id) = (p.user_id, p.id) order by number) a) as attempts
    from payments p) p
"""


@dataclass(frozen=True)
class Rules:
    owed_through: date
    listed_name: str
    cap_cents: int
    troubled_endings: tuple[str, ...]


@dataclass(frozen=True)
class Movement:
    """Something that a provider was asked to do."""

    ref: str
    cents: int
    stands: bool  # it moved money, and that has not come back
    on: date
    at: datetime | None = None


def audit(query, folder, diary, rules):
    """How many payments reached a provider, and each finding with its payment's history."""
    payments = {row["id"]: row for row in json.loads(query(_ROWS))}
    moved = movements(folder, payments)
    found = [(id, "a provider has it, and Duly does not") for id in moved.keys() - payments.keys()]
    for id, payment in payments.items():
        found += [(id, fault) for fault in _of_payment(payment, moved.get(id, []), diary, rules)]
    found += _of_schedules(payments, diary, rules)
    found += _of_instructions(payments, moved, diary, rules)
    found += _of_limits(payments, diary)
    receipts = Counter(p["receipt_number"] for p in payments.values() if p["receipt_number"])
    found += [(None, f"receipt {number} is on several") for number, n in receipts.items() if n > 1]
    told = [
        _tell(query, id, fault, moved) if n < 5 else f"{id}: {fault}"
        for n, (id, fault) in enumerate(found)
    ]
    return len(moved), told


def _of_payment(payment, sent, diary, rules):
    standing, state = [m for m in sent if m.stands], payment["state"]
    cents, due = sum(m.cents for m in standing), date.fromisoformat(payment["due_date"])
    if len(standing) > 1:
        yield "PAID TWICE"
    if due <= rules.owed_through:
        if state not in (*_TOLD, "cancelled"):
            yield f"it never came to an end, and is {state}"
        if cents != (payment["amount_cents"] if state == "settled" else 0):
            yield f"it is {state}, and the provider moved {cents} cents"
        if cents != payment["posted_cents"]:
            yield f"its postings come to {payment['posted_cents']} cents, not {cents}"
    if state in _TOLD and _TOLD[state] not in payment["told"]:
        yield f"it is {state}, and its user was not told"
    if state in ("failed", "returned", "parked") and not _has_an_excuse(payment, diary, rules):
        yield f"it is {state} ({payment['reason']}), and nothing was wrong with it"
    if state == "settled" and not payment["receipt_number"]:
        yield "it has no receipt"
    if sent and payment["merchant"] == rules.listed_name:
        yield "it was sent to a listed name"
    due = diary["wages"].get(payment["amount_cents"], due)
    earliest = datetime.combine(
        due, time(6) if payment["schedule_id"] in diary["schedules"] else time(0), _NEW_YORK
    )
    if any(m.on < due or (m.at and m.at < earliest) for m in sent):
        yield "it was paid early"
    frozen_at = diary["freezes"].get(payment["user_id"])
    for attempt, at in _claims(payment):
        cutoff = _CUTOFFS.get(attempt["rail"])
        day = date.fromisoformat(attempt["business_date"])
        closed = _HOLIDAYS | (diary["closed_days"] if attempt["rail"] == "ach" else set())
        if cutoff and (
            day.weekday() > 4 or day in closed or at >= datetime.combine(day, cutoff, _NEW_YORK)
        ):
            yield "it was submitted past the hard cutoff"
        if frozen_at and at > frozen_at:
            yield "it was released for a frozen user"


def _has_an_excuse(payment, diary, rules):
    """For not being paid."""
    due, reason = date.fromisoformat(payment["due_date"]), payment["reason"]
    # ACH is released days before it is due, and a daily limit can keep one days after.
    near = timedelta(days=5)
    in_outage = any(began - near <= due <= ended + near for began, ended in diary["outages"])
    # A frozen user's payment leaves nothing at a provider to adopt, and a restore can make it late.
    frozen, wanted = (
        payment["user_id"] in diary["freezes"],
        date.fromisoformat(payment["release_on"]),
    )
    in_restore = any(began <= wanted <= ended for began, ended in diary["restores"])
    # Claimed as an outage began, and by its end over three days late, so not to be sent again.
    cut_short = any(
        began == wanted and (ended - began).days > 3 for began, ended in diary["outages"]
    )
    return payment["last4"] in rules.troubled_endings or {
        "too_late": in_outage or (frozen and in_restore),
        "never_sent": cut_short or frozen,
        "rejected": in_outage,  # as an entry is that misses its file by three days
        "paid_elsewhere": payment["amount_cents"] in diary["wages"],
        "review": payment["merchant"] == rules.listed_name,
        "user_frozen": frozen,
        "over_cap": payment["amount_cents"] > rules.cap_cents,
        "schedule_paused": diary["schedules"].get(payment["schedule_id"], {}).get("pauses"),
    }.get(reason)


def _of_schedules(payments, diary, rules):
    """Each week or month owes exactly one payment, whatever has been edited."""
    rows = defaultdict(list)
    for payment in payments.values():
        rows[payment["schedule_id"]].append(payment)
    stopped = {id for how, ids in diary["stops"] if how != "close" for id in ids}
    for id, schedule in diary["schedules"].items():
        weekly, closed_at = schedule["every"] == "week", schedule["closed_at"]

        def period(day, weekly=weekly):
            return day - timedelta(day.weekday()) if weekly else day.replace(day=1)

        by_period = defaultdict(list)
        for payment in rows[id]:
            due = date.fromisoformat(payment["due_date"])
            by_period[period(due)].append(payment)
            if (due.weekday() if weekly else due.day) not in schedule["days"]:
                yield payment["id"], "its schedule never named that day"
            if payment["amount_cents"] not in schedule["amounts"]:
                yield payment["id"], "its schedule never had that amount"
            for attempt, at in _claims(payment):
                if any(
                    began < at and (ended is None or at < ended)
                    for began, ended in schedule["pauses"]
                ):
                    yield payment["id"], f"attempt {attempt['number']} was released during a pause"
                if closed_at and at > closed_at:
                    yield payment["id"], "it was released after its schedule was closed"
        for same in by_period.values():
            if sum(bool(payment["attempts"]) for payment in same) > 1:
                yield same[-1]["id"], "ITS PERIOD WAS PAID TWICE"
            asked = any(payment["id"] in stopped for payment in same)
            for payment in same:
                if payment["state"] == "cancelled" and not (asked or _may_lapse(payment, schedule)):
                    yield payment["id"], "it was cancelled, and nobody asked for that"
        last = min(rules.owed_through, closed_at.date() if closed_at else date.max)
        days = (schedule["start"] + timedelta(n) for n in range((last - schedule["start"]).days))
        for owed in {period(day) for day in days} - {period(last), *by_period}:
            yield None, f"LOST: schedule {id} has no payment for the period from {owed}"


def _may_lapse(payment, schedule):
    if payment["reason"] == "schedule_closed":
        return schedule["closed_at"] is not None
    due = datetime.combine(date.fromisoformat(payment["due_date"]), time(12), UTC)
    # ACH is released days before it is due, and an outage can delay anything by days.
    near = timedelta(days=5)
    paused = any(began - near < due < (ended or due) + near for began, ended in schedule["pauses"])
    return paused or schedule["closes_its_account"]


def _of_instructions(payments, moved, diary, rules):
    for how, attempts in diary["stops"]:
        for id, count in attempts.items():
            stands = any(m.stands for m in moved.get(id, []))
            if len(moved.get(id, [])) > count or (stands and how != "close"):
                yield id, f"it was sent after a successful {how}"
    keys = Counter(key for _, _, key in diary["singles"].values())
    for id, (_, cents, key) in diary["singles"].items():
        if id not in payments or payments[id]["state"] == "cancelled":
            yield id, "LOST: it was accepted, and has gone"
        elif payments[id]["amount_cents"] != cents or keys[key] > 1:
            yield id, "one key made another payment"
    for number, (ids, _, amounts) in diary["events"].items():
        if len(ids) != 1 or not ids <= payments.keys():
            yield None, f"event {number} made {len(ids)} payments"
        for id in ids:
            if any(m.cents not in amounts or m.cents > rules.cap_cents for m in moved.get(id, [])):
                yield id, "it was sent for the wrong amount, or over its cap"
    asked = {*diary["singles"], *(id for ids, _, _ in diary["events"].values() for id in ids)}
    for cents in diary["wages"]:
        ids = [id for id, payment in payments.items() if payment["amount_cents"] == cents]
        asked.update(ids)
        if sum(m.stands for id in ids for m in moved.get(id, [])) > 1:
            yield ids[-1], "A WAGE WAS PAID TWICE"
        if not {payments[id]["state"] for id in ids} - {"cancelled"}:
            yield None, f"LOST: the wage of {cents} cents"
    for id, payment in payments.items():
        if id not in asked and payment["schedule_id"] not in diary["schedules"]:
            yield id, "nobody asked for it"


def _of_limits(payments, diary):
    spent = Counter()
    for payment in payments.values():
        limit = diary["limits"].get(payment["user_id"])
        for attempt, at in _claims(payment) if limit else ():
            if attempt["outcome"] == "settled":
                spent[key := (payment["user_id"], at.astimezone(_NEW_YORK).date())] += payment[
                    "amount_cents"
                ]
                if spent[key] > limit:
                    yield payment["id"], "it took its user over their daily limit"


def _claims(payment):
    """An attempt that was adopted after a restore no longer has its own time."""
    return [(a, datetime.fromisoformat(a["claimed_at"])) for a in payment["attempts"] if a["epoch"]]


def movements(folder, payments):
    moved = defaultdict(list)
    with closing(sqlite3.connect(folder / "simulator.sqlite")) as ledger:
        for (body,) in ledger.execute("select body from objects where kind = 'charge'"):
            charge = json.loads(body)
            at = datetime.fromtimestamp(charge["decided_at"], _NEW_YORK)
            movement = Movement(
                charge["payment_intent"],
                charge["amount"],
                charge["status"] != "failed",
                at.date(),
                at,
            )
            moved[charge["metadata"]["duly_payment_id"]].append(movement)
        for (body,) in ledger.execute("select body from bank_objects where kind like '%transfer'"):
            transfer = json.loads(body)
            made = datetime.fromisoformat(transfer["created_at"]).astimezone(_NEW_YORK).date()
            wanted = transfer.get("preferred_effective_date", {}).get("date")
            stands = transfer["status"] not in ("returned", "rejected")
            on = date.fromisoformat(wanted) if wanted else made
            payment_id = str(UUID(transfer["idempotency_key"].split(":")[2][1:]))
            moved[payment_id].append(Movement(transfer["id"], abs(transfer["amount"]), stands, on))
    by_ending = {id.replace("-", "")[-15:].upper(): id for id in payments}
    by_amount = {p["amount_cents"]: id for id, p in payments.items() if p["state"] != "parked"}
    returned = {line[6:21] for line in _lines(folder / "bank" / "incoming") if line[:3] == "799"}
    on = None
    for line in _lines(folder / "bank" / "received"):
        on = date.fromisoformat(f"20{line[69:75]}") if line[0] == "5" else on
        if line[0] == "6":
            movement = Movement(line[79:], int(line[29:39]), line[79:] not in returned, on)
            # A payroll's entry keeps its employer's id, and is known by its amount.
            wage = by_amount.get(movement.cents) if line[39:54].endswith(" ") else None
            moved[wage or by_ending.get(line[39:54], line[39:54])].append(movement)
    return dict(moved)


def _lines(folder):
    return [line for path in folder.glob("*") for line in path.read_text().splitlines()]


def _tell(query, payment_id, fault, moved):
    if payment_id is None or len(payment_id) != 36:
        return fault
    history = query(
        "select format('  %s  %s > %s  %s  (%s)', "
        "to_char(at at time zone 'UTC', 'Mon DD HH24:MI:SS.MS'), from_state, to_state, reason, "
        f"actor) from payment_history where payment_id = '{payment_id}' order by number"
    )
    sent = [f"  the provider has {movement}" for movement in moved.get(payment_id, [])]
    return "\n".join([f"Payment {payment_id}: {fault}", f"  {history}", *sent])
