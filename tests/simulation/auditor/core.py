"""The core's own ledger, against the other providers' and against Duly's postings."""

from collections import Counter


def findings(evidence):
    posted = [record for record in evidence.core_records if record["status"] == "posted"]
    in_core, owed_to_settlement = Counter(), 0
    for record in posted:
        in_core[record["from_account"]] -= record["amount_cents"]
        in_core[record["to_account"]] += record["amount_cents"]
    for number, debts in evidence.diary.core_accounts.items():
        payments = [
            p for p in evidence.payments.values() if evidence.diary.debt_of(p.amount_cents) in debts
        ]
        at_providers = sum(_moved_for(number, payment, evidence) for payment in payments)
        in_postings = sum(_posted_for(number, payment, evidence) for payment in payments)
        if len({in_core[number], at_providers, in_postings}) > 1:
            sums = f"core {in_core[number]}, providers {at_providers}, postings {in_postings}"
            yield payments[0].id if payments else None, f"{debts[0].story}: IT DOES NOT TIE: {sums}"
        owed_to_settlement -= at_providers
        yield from _sent_unfunded(number, payments, posted, evidence)
    if stranded := evidence.core_balances.get("suspense", 0):
        yield None, f"STRANDED: {stranded} cents are left in suspense"
    if (settled := evidence.core_balances.get("settlement", 0)) != owed_to_settlement:
        yield None, f"IT DOES NOT TIE: settlement has {settled} cents, not {owed_to_settlement}"


def _sign(number, movement):
    """Whether the payment brought money into this account, or took it out."""
    return -1 if movement.credit or (movement.in_core and movement.account == number) else 1


def _moved_for(number, payment, evidence):
    sent = evidence.sent(payment)
    if not sent:
        return 0
    back = [each for each in evidence.went_back if each.account == sent[-1].account]
    cents = sum(m.cents for m in sent if m.stands) - sum(m.cents for m in back if m.stands)
    return _sign(number, sent[-1]) * cents


def _posted_for(number, payment, evidence):
    back = (row for row in evidence.going_back.values() if row.original_payment_id == payment.id)
    cents = payment.posted_cents - sum(row.posted_cents for row in back)
    return _sign(number, sent[-1]) * cents if (sent := evidence.sent(payment)) else cents


def _sent_unfunded(number, payments, posted, evidence):
    """All that has left for this account must have been drawn from it first."""
    credits = [(m, p) for p in payments for m in evidence.sent(p) if m.credit]
    for movement, payment in credits:
        drawn = sum(
            record["amount_cents"]
            for record in posted
            if (record["step"], record["from_account"]) == ("fund", number)
            and record["at"] <= movement.left_by
        )
        if drawn < sum(m.cents for m, _ in credits if m.left_at <= movement.left_at):
            yield payment.id, f"SENT UNFUNDED: only {drawn} cents had been drawn from {number}"
