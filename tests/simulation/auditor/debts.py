"""What each careless user meant: never twice, never lost in silence, never against their word."""

from collections import defaultdict

from tests.simulation.auditor.causes import was_kept_by_a_fault


def findings(evidence):
    diary, payments, sent = evidence.diary, defaultdict(list), defaultdict(list)
    for payment in evidence.payments.values():
        if debt := diary.debt_of(payment.amount_cents):
            payments[debt.cents].append(payment)
    for movements in evidence.moved.values():
        for movement in movements:
            if debt := diary.debt_of(movement.cents):
                sent[debt.cents].append(movement)
    for debt in diary.debts:
        its = payments[debt.cents]
        for fault in _of_debt(debt, its, sent[debt.cents], evidence):
            yield its[0].id if its else None, f"{debt.story}: {fault}"


def _of_debt(debt, payments, sent, evidence):
    paid = sum(movement.stands for movement in sent)
    if sent and (debt.must_end_as or not debt.times):
        yield "PAID AGAINST THEIR WORD: it was not to be paid at all"
    elif paid > debt.times:
        yield f"PAID TWICE: {paid} payments stand, and {debt.times} was meant"
    for movement in sent:
        if debt.stopped_at and movement.left_at > debt.stopped_at:
            yield f"PAID AGAINST THEIR WORD: it was stopped at {debt.stopped_at:%b %d %H:%M:%S}"
        if debt.allowed_at and movement.left_by < debt.allowed_at:
            yield f"PAID AGAINST THEIR WORD: it was approved at {debt.allowed_at:%b %d %H:%M:%S}"
        if movement.cents not in debt.amounts:
            yield f"PAID AGAINST THEIR WORD: {movement.cents} cents, not {sorted(debt.amounts)}"
        if movement.on < debt.not_before:
            yield f"PAID AGAINST THEIR WORD: on {movement.on}, before {debt.not_before}"
        if debt.reference and not _is_uncut(debt.reference, movement):
            yield f"GUESSED: {debt.reference} went as {movement.identification!r}"
    reasons = {debt.must_end_as} if debt.must_end_as else debt.may_end_as
    accounted = sum(p.reason in reasons or was_kept_by_a_fault(p, evidence) for p in payments)
    if paid + accounted < debt.times:
        yield f"LOST: it was paid {paid} times of {debt.times}, with no cause for the rest"


def _is_uncut(reference, movement):
    """A credit carries all of it. A debit may carry an id of Duly's, but never a part of it."""
    cut = movement.identification and movement.identification in reference
    return not cut and (reference in movement.addenda or not movement.credit)
