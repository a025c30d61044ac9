"""Each kind of damage gives its finding, so a clean audit means something."""

from datetime import date

import pytest

from actors.rules.refusals import Invalid
from tests.rig.world import csv_row


@pytest.fixture
async def paid(world):
    await world.load([csv_row("u1", repeat="monthly")])
    await world.advance("2027-01-05")
    world.running[0].engine.stop_taking_work()
    assert await world.findings() == []
    return world


@pytest.mark.parametrize(
    ("sql", "findings"),
    [
        (
            "update payments set amount_cents = 1 where state = 'settled'",
            ["other_amount", "postings_differ"],
        ),
        ("delete from postings", ["postings_differ"]),
        ("update postings set amount_cents = amount_cents + 1", ["postings_differ"]),
        (
            "update postings set debit_account = credit_account, credit_account = debit_account",
            ["postings_differ"],
        ),
        (
            "update payments set release_at = '2027-02-01' where state = 'settled'",
            ["released_early"],
        ),
        (
            "update payments set release_at = '2027-01-01', value_date = '2027-01-01' "
            "where state = 'warehoused'",
            ["overdue"],
        ),
        ("delete from payments where state = 'warehoused'", ["schedule_stalled"]),
        ("delete from outbox", ["user_not_told"]),
        ("delete from payment_history where to_state = 'settled'", ["history_differs"]),
        (
            "update payments set state = 'failed' where state = 'settled'",
            ["charged_but_not_settled", "history_differs", "postings_differ", "user_not_told"],
        ),
        (
            "update attempts set claimed_at = '2027-01-01';"
            "update payments set state = 'acknowledged' where state = 'settled'",
            ["history_differs", "outcome_unknown", "postings_differ"],
        ),
        (
            "update payments set state = 'submitted' where state = 'settled'",
            ["history_differs", "outcome_unknown", "postings_differ"],
        ),
    ],
)
async def test_damage_to_the_database_is_found(paid, sql, findings):
    paid.database.query(f"set session_replication_role = replica; {sql}")  # with triggers off
    paid.database.query("call recount_payments()")
    assert await paid.findings() == findings


@pytest.mark.parametrize(
    ("change", "findings"),
    [
        ({"id": "pi_second"}, ["paid_twice", "unrecorded_charge"]),
        ({"status": "canceled"}, ["settled_but_not_charged"]),
    ],
)
async def test_a_difference_at_the_provider_is_found(paid, change, findings):
    paid.provider.ledger.put(paid.provider.intents()[0] | change)
    assert await paid.findings() == findings


async def test_an_audit_can_leave_out_earlier_dates_but_no_charge_that_is_unrecorded(paid):
    async def audit(first):
        report = await paid.services.engine.audit(first)
        sums = report.sums
        figures = (sums.settled, sums.provider_cents, sums.posted_cents)
        return figures, sorted(finding.kind for finding in report.findings)

    paid.database.query("set session_replication_role = replica; delete from outbox")
    assert await audit(date(2027, 1, 5)) == ((1, 4500, 4500), ["user_not_told"])
    with pytest.raises(Invalid, match="still to come"):
        await audit(date(2027, 1, 6))
    await paid.jump("2027-01-06T00:01:00Z")
    assert await audit(date(2027, 1, 6)) == ((0, 0, 0), [])
    paid.provider.ledger.put(paid.provider.intents()[0] | {"id": "pi_second"})
    assert await audit(date(2027, 1, 6)) == ((0, 4500, 0), ["unrecorded_charge"])
