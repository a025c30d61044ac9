"""The simulated bank, as the official Increase SDK sees it."""

from datetime import date

import httpx
import increase
import pytest


@pytest.fixture
async def bank(duly):
    url = (await duly.start("sandbox", "--bind", "127.0.0.1:0")).ready["url"]

    def at(instant):
        headers, http = {"Sandbox-Time": f"2027-01-{instant}:00Z"}, httpx.Client(trust_env=False)
        return increase.Increase(
            api_key="test", base_url=url, max_retries=0, default_headers=headers, http_client=http
        )

    return at


def account(client, number="123456789"):
    return client.external_accounts.create(
        account_number=number, routing_number="021000021", description="Test"
    ).id


def debit(client, **fields):
    usual = {"account_id": "account_1", "amount": -4500, "statement_descriptor": "Gym"}
    fields.setdefault("external_account_id", account(client))
    return client.ach_transfers.create(**usual | fields)


async def test_an_ach_transfer_is_acknowledged_settled_corrected_and_returned(bank):
    made = debit(bank("15T12:00"), preferred_effective_date={"settlement_schedule": "future_dated"})
    assert (made.status, made.account_number) == ("pending_submission", "123456789")
    sent = bank("15T13:00").ach_transfers.retrieve(made.id)
    assert (sent.status, sent.settlement) == ("submitted", None)
    assert sent.submission.effective_date == date(2027, 1, 19)
    assert sent.acknowledgement.acknowledged_at > made.created_at

    later = bank("19T14:00")
    settled = later.ach_transfers.retrieve(made.id)
    assert (settled.status, f"{settled.settlement.settled_at:%dT%H:%M}") == (
        "submitted",
        "19T13:30",
    )
    simulate = later.simulations.ach_transfers
    corrected = simulate.create_notification_of_change(made.id, corrected_account_number="42424242")
    assert corrected.notifications_of_change[0].corrected_account_number == "42424242"
    assert (
        simulate.return_(made.id, reason="insufficient_fund").return_.raw_return_reason_code
        == "R01"
    )
    oldest_first = {"field": "created_at", "direction": "ascending"}
    events = [e.category for e in later.events.list(order_by=oldest_first, limit=2)]
    assert events == [
        "external_account.created",
        "ach_transfer.created",
        *["ach_transfer.updated"] * 4,
    ]


async def test_the_defaults_are_corporate_and_same_day(bank):
    made = debit(bank("15T12:00"))
    settled = bank("15T18:00").ach_transfers.retrieve(made.id)
    assert (made.standard_entry_class_code, settled.settlement.settled_at.day) == (
        "corporate_credit_or_debit",
        15,
    )


async def test_wires_instant_payments_and_prenotes_complete(bank):
    client = bank("15T12:00")
    to = {"amount": 100, "external_account_id": account(client)}
    remittance = {"category": "unstructured", "unstructured": {"message": "Flour"}}
    wire = client.wire_transfers.create(
        account_id="account_1", creditor={"name": "Mill"}, remittance=remittance, **to
    )
    names = {
        "creditor_name": "Mill",
        "debtor_name": "Bakery",
        "unstructured_remittance_information": "Flour",
    }
    instant = client.fednow_transfers.create(
        source_account_number_id="account_number_1", **names, **to
    )
    prenote = client.ach_prenotifications.create(
        account_id="account_1", account_number="1234", routing_number="021000021"
    )
    later = bank("15T13:00")
    wire = later.wire_transfers.retrieve(wire.id)
    assert wire.submission.input_message_accountability_data.startswith("20270115")
    assert wire.status == later.fednow_transfers.retrieve(instant.id).status == "complete"
    assert later.ach_prenotifications.retrieve(prenote.id).status == "submitted"


async def test_a_key_makes_one_object_for_good(bank):
    once = {"idempotency_key": "once", "external_account_id": account(bank("04T12:00"))}
    first, later = debit(bank("04T12:00"), **once), bank("29T12:00")
    assert debit(later, **once).id == first.id
    assert [found.id for found in later.ach_transfers.list(idempotency_key="once")] == [first.id]
    with pytest.raises(increase.IdempotencyKeyAlreadyUsedError) as used:
        debit(later, amount=-1, **once)
    assert used.value.resource_id == first.id


async def test_it_refuses_what_it_does_not_know(bank):
    client = bank("15T12:00")
    for wrong in (
        {"company_name": "x" * 17},
        {"individual_name": "Zoë"},
        {"require_approval": True},
        {"amount": 0},
    ):
        with pytest.raises(increase.InvalidParametersError):
            debit(client, **wrong)
    with pytest.raises(increase.ObjectNotFoundError):
        debit(client, external_account_id="external_account_unknown")
    with pytest.raises(increase.InvalidOperationError):
        debit(client, external_account_id=account(client, "7799"))
    with pytest.raises(increase.APIMethodNotFoundError):
        client.cards.list()


async def test_a_credit_leaves_the_balance_at_once_and_a_debit_joins_it_two_days_on(bank):
    client = bank("11T12:00")
    client.post("/sandbox/balance", body={"available_cents": 5000}, cast_to=object)
    debit(client)
    debit(client, amount=3000)
    with pytest.raises(increase.InvalidOperationError):
        debit(client, amount=2001)
    assert client.accounts.retrieve("account_1").status == "open"
    balances = [bank(f"{day}T12:00").accounts.balance("account_1") for day in (11, 13, 14)]
    assert [balance.available_balance for balance in balances] == [2000, 2000, 6500]


async def test_an_account_number_with_a_hyphen_is_refused(bank):
    with pytest.raises(increase.InvalidParametersError):
        account(bank("11T12:00"), "744-5678")
