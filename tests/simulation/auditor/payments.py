"""Each payment by itself: what Duly says of it, against what the provider has."""

from collections import Counter
from datetime import date, datetime, time

from tests.simulation.auditor.causes import has_a_cause
from tests.simulation.auditor.ledgers import NEW_YORK

_TOLD = {"settled": "paid", "failed": "failed", "returned": "returned", "parked": "on_hold"}
_CUTOFFS = {"ach": time(22, 45), "wire": time(18, 45)}
HOLIDAYS = {date(2027, 1, 18), date(2027, 2, 15)}


def findings(evidence):
    for payment in evidence.payments.values():
        for check in (_of_its_end, _of_its_sending, _of_its_instruction):
            yield from ((payment.id, fault) for fault in check(payment, evidence))
    for id in evidence.diary.singles.keys() - evidence.payments.keys():
        yield None, f"LOST: payment {id} was accepted, and has gone"
    yield from _of_limits(evidence)


def _of_its_end(payment, evidence):
    standing, state = [m for m in evidence.sent(payment) if m.stands], payment.state
    cents = sum(movement.cents for movement in standing)
    if len(standing) > 1:
        yield "PAID TWICE"
    has_ended = state in (*_TOLD, "cancelled")
    is_owed = payment.due_date <= evidence.rules.owed_through
    if is_owed and not has_ended:
        yield f"it never came to an end, and is {state}"
    if is_owed or (has_ended and evidence.diary.debt_of(payment.amount_cents)):
        if cents != (payment.amount_cents if state == "settled" else 0):
            yield f"it is {state}, and the provider moved {cents} cents"
        if cents != payment.posted_cents:
            yield f"its postings come to {payment.posted_cents} cents, not {cents}"
    if state in _TOLD and _TOLD[state] not in payment.told:
        yield f"it is {state}, and its user was not told"
    if state in ("failed", "returned", "parked") and not has_a_cause(payment, evidence):
        yield f"it is {state} ({payment.reason}), and nothing was wrong with it"
    if state == "settled" and not payment.receipt_number:
        yield "it has no receipt"


def _of_its_sending(payment, evidence):
    diary, sent = evidence.diary, evidence.sent(payment)
    if sent and payment.merchant == evidence.rules.listed_name:
        yield "it was sent to a listed name"
    if not diary.debt_of(payment.amount_cents):  # which has its own date
        hour = time(6) if payment.schedule_id and payment.rail == "card" else time(0)
        earliest = datetime.combine(payment.due_date, hour, NEW_YORK)
        if any(m.on < payment.due_date or (hour.hour and m.left_at < earliest) for m in sent):
            yield "it was paid early"
    frozen_at = diary.freezes.get(payment.user_id)
    if frozen_at and any(movement.left_at > frozen_at for movement in sent):
        yield "PAID AGAINST THEIR WORD: it was sent for a frozen user"
    for claim in payment.claims:
        cutoff, day = _CUTOFFS.get(claim.rail), claim.business_date
        closed = HOLIDAYS | (diary.closed_days if claim.rail == "ach" else set())
        if cutoff and (
            day.weekday() > 4
            or day in closed
            or claim.claimed_at >= datetime.combine(day, cutoff, NEW_YORK)
        ):
            yield "it was submitted past the hard cutoff"


def _of_its_instruction(payment, evidence):
    diary = evidence.diary
    if payment.id in diary.cancelled and payment.state != "cancelled":
        yield f"PAID AGAINST THEIR WORD: it was cancelled or skipped, and is {payment.state}"
    if single := diary.singles.get(payment.id):
        if payment.state == "cancelled":
            yield "LOST: it was cancelled, and nobody asked for that"
        twins = sum(each.key == single.key for each in diary.singles.values())
        if payment.amount_cents != single.cents or twins > 1:
            yield "one key made another payment"
    elif payment.schedule_id not in diary.schedules and not diary.debt_of(payment.amount_cents):
        yield "nobody asked for it"


def _of_limits(evidence):
    spent = Counter()
    for payment in evidence.payments.values():
        limit = evidence.diary.limits.get(payment.user_id)
        for claim in payment.claims if limit else ():
            if claim.outcome == "settled":
                spent[key := (payment.user_id, claim.claimed_at.date())] += payment.amount_cents
                if spent[key] > limit:
                    yield payment.id, "it took its user over their daily limit"
