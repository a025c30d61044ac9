"""Money that went back: none twice, none unasked or late, and the books equal to the providers."""

from collections import Counter, defaultdict
from datetime import timedelta

from tests.simulation.auditor.causes import was_kept_by_a_fault
from tests.simulation.auditor.payments import HOLIDAYS

_BANKING_DAYS_TO_REVERSE = 5
_ENDS = ("settled", "failed", "returned", "cancelled", "parked")


def findings(evidence):
    back, rows = defaultdict(list), defaultdict(list)
    for movement in evidence.went_back:
        back[movement.account].append(movement)
    for row in evidence.going_back.values():
        rows[row.original_payment_id].append(row)
    for payment in evidence.payments.values():
        sent = evidence.sent(payment)
        debt = evidence.diary.debt_of(payment.amount_cents)
        its = back.pop(sent[-1].account, []) if sent and debt else []
        if its or rows[payment.id] or (debt and debt.owed_back and sent):
            faults = _of_original(payment, debt, its, rows[payment.id], evidence)
            yield from ((payment.id, fault) for fault in faults)
        taken_cents = evidence.disputed_cents.get(payment.id, 0)
        if taken_cents != payment.disputed_cents:
            booked = f"{payment.disputed_cents} cents, not {taken_cents}"
            yield payment.id, f"the postings of its dispute come to {booked}"
        if payment.id in evidence.disputed_cents and "disputed" not in payment.told:
            yield payment.id, "it was disputed, and its user was not told"
    for movements in back.values():
        yield None, f"SENT BACK UNASKED: {movements[0]}"


def _of_original(payment, debt, back, rows, evidence):
    if not (debt and evidence.sent(payment)):
        yield "SENT BACK UNASKED: it has a refund or a reversal"
        return
    original = evidence.sent(payment)[-1]
    for cents, times in Counter(movement.cents for movement in back).items():
        if times > 1:
            yield f"{debt.story}: SENT BACK TWICE: {cents} cents went {times} times"
        if cents not in debt.owed_back | debt.may_go_back:
            yield f"{debt.story}: SENT BACK UNASKED: {cents} cents"
    standing = sum(movement.cents for movement in back if movement.stands)
    if standing + evidence.disputed_cents.get(payment.id, 0) > original.cents * original.stands:
        yield f"{debt.story}: SENT BACK TOO MUCH: {standing} cents"
    for movement in back:
        if movement.goes_back == "REVERSAL" and movement.on > _last_day(original, evidence):
            yield f"{debt.story}: it was reversed too late, on {movement.on}"
    for cents in debt.owed_back - {movement.cents for movement in back}:
        its = [row for row in rows if row.amount_cents == cents]
        if not any(_was_rightly_kept(row, original, evidence) for row in its):
            yield f"{debt.story}: LOST: {cents} cents never went back"
    yield from (f"{debt.story}: {fault}" for fault in _of_its_books(standing, rows))


def _of_its_books(standing, rows):
    settled = [row for row in rows if row.state == "settled"]
    for name, cents in {
        "refunds and reversals": sum(row.amount_cents for row in settled),
        "postings": sum(row.posted_cents for row in rows),
    }.items():
        if cents != standing:
            yield f"{standing} cents went back, and its {name} come to {cents}"
    for row in rows:
        if row.state not in _ENDS:
            yield f"its {row.kind} never came to an end, and is {row.state}"
        elif not set(row.told) - {"reversing"}:
            yield f"its {row.kind} is {row.state}, and its user was not told"
    if not all(row.receipt_number for row in settled):
        yield "money went back with no receipt"


def _was_rightly_kept(row, original, evidence):
    if row.reason == "nothing_left":
        return not original.stands
    if row.reason == "too_late_to_reverse":
        stoppages = evidence.diary.stoppages
        return evidence.diary.closed_days or any(s.ended_at >= row.release_at for s in stoppages)
    if row.kind == "refund" and row.reason == "never_sent" and row.rail == "card":
        # Stripe keeps a key for a day, so a request that was lost cannot be repeated after that.
        claimed_at = row.claims[-1].claimed_at
        return any(abs(s.began_at - claimed_at) < timedelta(1) for s in evidence.diary.stoppages)
    return was_kept_by_a_fault(row, evidence)


def _last_day(original, evidence):
    """The original settled on the first banking day from the one that it named."""
    closed = HOLIDAYS | evidence.diary.closed_days
    days = (original.on + timedelta(n) for n in range(30))
    return [d for d in days if d.weekday() < 5 and d not in closed][_BANKING_DAYS_TO_REVERSE]
