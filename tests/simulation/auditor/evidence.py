"""All that a run leaves to be judged: the ledgers, the diary, and Duly's rows."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime

from tests.simulation.auditor.ledgers import (
    NEW_YORK,
    Movement,
    core_balances,
    core_records,
    disputed_cents,
    movements,
)
from tests.simulation.diary import Diary

_PAYMENTS = """
select coalesce(json_agg(p), '[]') from (
    select id, user_id, schedule_id, payment_method_id, merchant, amount_cents, rail, state, reason,
        due_date, release_at, receipt_number, attempt_count, kind, original_payment_id,
        (select max(at) from payment_history h
         where (h.user_id, h.payment_id, h.to_state) = (p.user_id, p.id, p.state)
           and from_state is distinct from to_state) as since,
        exists (select from payment_history h
                where (h.user_id, h.payment_id, h.to_state) = (p.user_id, p.id, 'parked')
               ) as was_parked,
        array(select coalesce(to_state, 'removed') from payment_history h
              where (h.user_id, h.payment_id) = (p.user_id, p.id)
                and from_state is distinct from to_state order by number) as moves,
        array(select kind from outbox o
              where (o.user_id, o.payment_id) = (p.user_id, p.id)) as told,
        (select coalesce(sum(case kind when 'return' then -1 else 1 end * amount_cents), 0)
         from postings b where (b.user_id, b.payment_id) = (p.user_id, p.id)
           and kind in ('settlement', 'return')) as posted_cents,
        (select coalesce(sum(case kind when 'dispute' then 1 else -1 end * amount_cents), 0)
         from postings b where (b.user_id, b.payment_id) = (p.user_id, p.id)
           and kind in ('dispute', 'reinstatement')) as disputed_cents,
        array(select to_json(a) from (
            select number, rail, claimed_at, business_date, outcome from attempts a
            where (a.user_id, a.payment_id) = (p.user_id, p.id) and epoch is not null
            order by number) a) as claims
    from payments p) p
"""
_TRACES = """
select coalesce(json_object_agg(trace_number, payment_id), '{}') from ach_entries
where trace_number is not null
"""


@dataclass(frozen=True)
class Rules:
    owed_through: date
    listed_name: str
    blocking_endings: tuple[str, ...]


@dataclass(frozen=True)
class Claim:
    """An attempt. One that was adopted after a restore is left out, having lost its own time."""

    number: int
    rail: str
    claimed_at: datetime
    business_date: date
    outcome: str | None


@dataclass(frozen=True)
class Payment:
    id: str
    user_id: str
    schedule_id: str | None
    payment_method_id: str | None
    merchant: str
    amount_cents: int
    rail: str
    state: str
    reason: str | None
    due_date: date
    release_at: datetime
    receipt_number: str | None
    attempt_count: int
    since: datetime  # when it came to its state
    was_parked: bool
    told: list[str]
    posted_cents: int
    claims: list[Claim]
    kind: str = "payment"
    original_payment_id: str | None = None
    disputed_cents: int = 0  # as posted
    moves: Sequence[str] = ()  # each state that it has come to


@dataclass(frozen=True)
class Evidence:
    payments: dict[str, Payment]
    moved: dict[str, list[Movement]]  # by payment, oldest first
    diary: Diary
    rules: Rules
    going_back: dict[str, Payment] = field(default_factory=dict)  # refunds and reversals
    went_back: list[Movement] = field(default_factory=list)
    disputed_cents: dict[str, int] = field(default_factory=dict)  # by payment, at the provider
    core_records: list[dict] = field(default_factory=list)
    core_balances: dict[str, int] = field(default_factory=dict)
    damaged: dict[str, list[Movement]] = field(default_factory=dict)  # left out of all the above

    def sent(self, payment):
        return self.moved.get(payment.id, [])


def read_evidence(query, folder, diary, rules):
    rows = json.loads(query(_PAYMENTS), object_hook=_record)
    moved = movements(folder, json.loads(query(_TRACES)))
    damaged = {row.id: moved.pop(row.id, []) for row in rows if row.user_id in diary.damaged_users}
    payments = {row.id: row for row in rows if row.kind == "payment" and row.id not in damaged}
    going_back = {row.id: row for row in rows if row.kind != "payment"}
    went_back = [each for id in list(moved) if moved[id][0].goes_back for each in moved.pop(id)]
    for id in moved.keys() & payments.keys():
        moved[id] = [_from_its_claim(movement, payments[id].claims) for movement in moved[id]]
    return Evidence(
        payments,
        moved,
        diary,
        rules,
        going_back,
        went_back,
        disputed_cents(folder),
        core_records(folder),
        core_balances(folder),
        damaged,
    )


def _from_its_claim(movement, claims):
    """A request can be long on its way. Nobody could stop it once it had been claimed."""
    claimed = [claim.claimed_at for claim in claims if claim.number == movement.attempt]
    return replace(movement, left_at=min([movement.left_at, *claimed]))


def _record(row):
    for name in row.keys() & {"claimed_at", "release_at", "since"}:
        row[name] = datetime.fromisoformat(row[name]).astimezone(NEW_YORK)
    for name in row.keys() & {"business_date", "due_date"}:
        row[name] = date.fromisoformat(row[name])
    return Payment(**row) if "id" in row else Claim(**row)
