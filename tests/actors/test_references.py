"""A reference reaches its payee whole, or is refused."""

import pytest

from actors.operations.upgrade_report import upgrade_report
from actors.rules.sending import references
from storage.model.payments import Direction
from tests.rig.clients import fields_of
from tests.rig.nacha import assert_valid
from tests.rig.returning import by_either_provider, start_with
from timers.rails import Rail

CREDIT = {"direction": "credit", "value_date": "2027-01-05"}
LONG = "8812-3345-9910-2277-0"


@pytest.mark.parametrize(
    ("rail", "direction", "reference", "has_addenda", "words"),
    [
        ("ach", "credit", "9" * 80, False, None),
        ("ach", "credit", "9" * 81, False, "up to 80 characters, and this has 81."),
        ("ach", "credit", "9" * 79 + "ß", False, "has 81 once it is spelt in ASCII"),
        ("ach", "credit", "9" * 14 + "ß", True, "up to 15"),
        ("ach", "debit", "9" * 140, False, None),
        ("wire", "credit", "9" * 140, False, None),
        ("wire", "credit", "INV*12", False, "cannot contain *"),
        ("instant", "credit", "9" * 139 + "ß", False, "up to 140"),
    ],
)
def test_a_reference_is_refused_only_if_its_rail_cannot_carry_it(
    rail, direction, reference, has_addenda, words
):
    fault = references.why_rail_cannot_carry(
        Rail(rail), Direction(direction), reference, has_addenda=has_addenda
    )
    assert words in fault if words else fault is None


@by_either_provider
async def test_a_long_reference_goes_in_a_credits_addenda_and_gives_way_to_a_debits_id(
    empty_world, bank, provider, tmp_path
):
    world, other_end = empty_world, await start_with(provider, empty_world, bank)
    service = world.service()
    account = await service.add_account()
    given = {1: f"{LONG}1", 2: f"{LONG}2", 3: "9" * 80, 4: LONG[:15]}
    for cents, reference in given.items():
        await service.pay(using=account, amount_cents=cents, reference=reference, **CREDIT)
    debit = await service.pay(using=account, reference=f"{LONG}1", value_date="2027-01-05")
    refusal = await service.pay(422, using=account, reference="9" * 81, **CREDIT)
    assert fields_of(refusal) == ["reference"]
    await world.advance("2027-01-05")
    sent = {entry.amount_cents: entry for entry in other_end.sent()}
    assert [sent[cents].addenda for cents in given] == [f"{LONG}1", f"{LONG}2", "9" * 80, None]
    assert sent[4].identification == LONG[:15]
    assert sent[4500].identification == debit["id"].replace("-", "")[-15:].upper()
    assert len({entry.identification for entry in sent.values()}) == 5
    for content in bank.received:
        assert_valid(content, tmp_path)


async def test_a_wire_and_an_instant_payment_shorten_the_merchant_and_never_the_reference(world):
    service, terms = world.service(), {"merchant": "M*" * 60, "reference": "R" * 100 + "-01"}
    for rail in ("wire", "instant"):
        await service.pay(using=await service.add_account(), rail=rail, **terms, **CREDIT)
    await world.advance("2027-01-05")
    (wire,), (instant,) = (world.provider.transfers(f"{k}_transfer") for k in ("wire", "fednow"))
    assert wire["remittance"]["unstructured"]["message"] == "M " * 18 + terms["reference"]
    assert instant["unstructured_remittance_information"] == f"{'M*' * 18} {terms['reference']}"


async def test_stored_credits_whose_references_are_too_long_are_listed_and_then_parked(world):
    service = world.service()
    account = await service.add_account()
    schedule = await service.schedule("2027-01-05", using=account, direction="credit")
    await service.pay(using=account, value_date="2027-01-06")
    for table in ("schedules", "payments"):
        await world.sql(f"update {table} set reference = repeat('9', 81)")
    async with world.services.store.database.connection() as conn:
        found = (await upgrade_report(conn, sends_tel=False)).will_park
    assert [credit.kind for credit in found] == ["schedule", "payment"]
    assert str(found[0].id) == schedule["id"]
    await world.advance("2027-01-06")
    assert await service.states() == {
        "2027-01-05": ("parked", "reference_too_long"),
        "2027-01-06": ("settled", None),
    }
