"""Judges the providers' own ledgers by what people meant, as their diary has it.

It imports nothing of Duly's, and works out for itself what was owed. It reads the database's rows
only to see what Duly claims and has told, and those claims must agree with the ledgers.
"""

from collections import Counter

from tests.simulation.auditor import core, debts, feed, money_back, payments, schedules
from tests.simulation.auditor.evidence import Evidence, Rules, read_evidence
from tests.simulation.auditor.ledgers import movements

__all__ = ["Evidence", "Rules", "audit", "findings", "movements"]

_HISTORY = """
select format('%s  %s > %s  %s  (%s)',
    to_char(at at time zone 'America/New_York', 'Dy Mon DD HH24:MI:SS.MS'),
    from_state, to_state, reason, actor)
from payment_history where payment_id = '{}' order by number
"""
_MISCOUNTED = """
select state, rail, value_date, sum(count), sum(amount_cents)
from (select state, rail, value_date, count, amount_cents from payment_counts union all
      select state, rail, value_date, -1, -amount_cents from payments
      where not archived or state not in ('settled', 'failed', 'returned', 'cancelled')) both_ways
group by 1, 2, 3 having sum(count) <> 0 or sum(amount_cents) <> 0
union all
select kind, rail, date, sum(count), sum(amount_cents)
from (select kind, rail, date, count, amount_cents from posting_sums union all
      select kind, rail, date, -1, -amount_cents from postings) both_ways
group by 1, 2, 3 having sum(count) <> 0 or sum(amount_cents) <> 0
"""


def audit(query, folder, diary, rules):
    """Returns how many payments reached a provider, and each finding with its history."""
    evidence = read_evidence(query, folder, diary, rules)
    told = [_with_history(query, id, fault, evidence) for id, fault in findings(evidence)]
    told += [f"a kept count is wrong: {line}" for line in query(_MISCOUNTED).split()]
    return len(evidence.moved) + len(evidence.went_back), told


def findings(evidence):
    """Each is a payment's id, or None, and what is wrong."""
    diary, rows = evidence.diary, evidence.payments
    for stoppage in diary.stoppages:
        if stoppage.restored and not stoppage.held:
            yield None, f"the restore of {stoppage.ended_at:%b %d} placed no hold"
    yield from ((None, answer) for answer in diary.wrong_answers)
    for id in evidence.moved.keys() - rows.keys():
        yield None, f"a provider has {evidence.moved[id]}, and Duly does not"
    for id, sent in evidence.damaged.items():
        if sum(movement.stands for movement in sent) > 1:
            yield None, f"PAID TWICE: {id}, of a user whose rows were damaged"
    yield from debts.findings(evidence)
    yield from payments.findings(evidence)
    yield from schedules.findings(evidence)
    yield from money_back.findings(evidence)
    yield from core.findings(evidence)
    yield from feed.findings(evidence)
    every_row = (*rows.values(), *evidence.going_back.values())
    receipts = Counter(row.receipt_number for row in every_row if row.receipt_number)
    yield from (
        (None, f"receipt {number} is on several") for number, n in receipts.items() if n > 1
    )


def _with_history(query, payment_id, fault, evidence):
    """A payment of a debt is shown with the debt's others, and with its refunds and reversal."""
    if payment_id is None:
        return fault
    debt_of, shown = evidence.diary.debt_of, [evidence.payments[payment_id]]
    if debt := debt_of(shown[0].amount_cents):
        shown = [p for p in evidence.payments.values() if debt_of(p.amount_cents) is debt]
    shown += [row for row in evidence.going_back.values() if row.original_payment_id == payment_id]
    lines = [fault]
    for payment in shown:
        history = query(_HISTORY.format(payment.id)).splitlines()
        lines += [f"  {payment.id}: {payment.user_id}, {payment.rail}, due {payment.due_date}"]
        lines += [f"    {line}" for line in history]
        lines += [f"    the provider has {movement}" for movement in evidence.sent(payment)]
    return "\n".join(lines)
