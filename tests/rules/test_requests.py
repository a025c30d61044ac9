"""What a bank is asked for: the SEC code, the description and the reference."""

import pytest

from actors.rules.sending import provider_requests, references
from gateway import remittance
from gateway.bank import Receiver
from storage.model.payments import Direction
from tests.rules.records import (
    account,
    credit,
    mandate,
    payment,
    table,
)
from timers.rails import Rail


@table(
    "sent, method, again, expected",
    {
        "a written mandate": (payment(), account(), False, ("PPD", None)),
        "an online mandate": (payment(), account(mandate=mandate("online")), False, ("WEB", None)),
        "a credit is never WEB": (
            credit(),
            account(mandate=mandate("online")),
            False,
            ("PPD", None),
        ),
        "a business": (
            payment(),
            account(holder_type="business", mandate=mandate("online")),
            False,
            ("CCD", None),
        ),
        "wages": (credit(payroll=True), account(), False, ("PPD", "PAYROLL")),
        "a debit again": (payment(), account(), True, ("PPD", "RETRY PYMT")),
        "wages again": (credit(payroll=True), account(), True, ("PPD", "PAYROLL")),
        "a wire": (credit(rail=Rail.WIRE), account(), False, (None, None)),
        "from a file": (
            payment(
                company={"name": "Acme", "id": "1", "entry_class": "CCD", "description": "DUES"}
            ),
            account(),
            False,
            ("CCD", "DUES"),
        ),
    },
)
def test_an_entry_has_the_sec_code_and_description_that_nacha_asks_for(
    sent, method, again, expected
):
    request = provider_requests.transfer_request(sent, method, again)
    assert (request.entry_class, request.entry_description) == expected
    assert (request.amount_cents, request.credit) == (100_00, sent.direction == "credit")


@table(
    "sent, identification, addenda",
    {
        "15 characters": (credit(reference="8812-3345-9910-"), "8812-3345-9910-", None),
        "a credit with 16": (
            credit(reference="8812-3345-9910-2"),
            "123456789ABCDEF",
            "8812-3345-9910-2",
        ),
        "a debit with 16": (payment(reference="8812-3345-9910-2"), "123456789ABCDEF", None),
        "an accent": (credit(reference="Café"), "Cafe", None),
    },
)
def test_an_ach_reference_is_never_cut(sent, identification, addenda):
    carried = remittance.for_ach(
        provider_requests.transfer_request(sent, account(), False), Receiver("A")
    )
    assert (carried.identification, carried.addenda) == (identification, (addenda,) * bool(addenda))


@pytest.mark.parametrize(
    ("rail", "has_addenda", "width"),
    [
        (Rail.ACH, False, 80),
        (Rail.ACH, True, 15),
        (Rail.WIRE, False, 140),
        (Rail.INSTANT, False, 140),
    ],
)
def test_a_credit_whose_reference_does_not_fit_is_refused(rail, has_addenda, width):
    assert not references.why_rail_cannot_carry(
        rail, Direction.CREDIT, "x" * width, has_addenda=has_addenda
    )
    assert references.why_rail_cannot_carry(
        rail, Direction.CREDIT, "x" * (width + 1), has_addenda=has_addenda
    )


@pytest.mark.parametrize("sign", list("*[]^{|}"))
def test_only_a_wire_refuses_these_signs(sign):
    assert references.why_rail_cannot_carry(Rail.WIRE, Direction.CREDIT, sign)
    assert not references.why_rail_cannot_carry(Rail.INSTANT, Direction.CREDIT, sign)
