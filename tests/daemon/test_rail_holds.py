"""Several holds on one rail: each is kept, and is lifted by itself."""

from uuid import UUID

import pytest

from actors.rules.rail_holds import holds_to_lift
from actors.rules.refusals import Conflict
from storage.model.operator.rails import RailHold

LIFT = {"rail": "ach", "reason": "it is back"}


def hold(rail, placed_by, reason="down", left_by=()):
    return rail, None, placed_by, reason, left_by


@pytest.mark.parametrize(
    ("holds", "id", "lifted"),
    [
        ([hold("ach", "ben")], None, [0]),
        ([hold("ach", "ben"), hold("card", "ben")], None, [0, 1]),
        ([hold("ach", "ben"), hold("ach", "ana")], None, [1]),
        ([hold("ach", "ben"), hold("card", "ana"), hold("wire", "ana", "drill")], None, [1, 2]),
        ([hold("ach", "ben"), hold("ach", "ana")], 0, [0]),
        ([hold("ach", "ben", left_by=("ana",))], 0, [0]),
        ([hold("ach", "ben", left_by=("cy",))], None, [0]),
        ([hold("ach", "ben", left_by=("ana",))], None, "lifted already"),
        ([hold("ach", "ben"), hold("ach", "cy")], None, "several"),
        ([hold("ach", "ben"), hold("card", "ben", "fraud")], None, "several"),
        ([hold("ach", "ana"), hold("ach", "ana", "fraud")], None, "several"),
        ([hold("ach", "ana")], 9, "no such hold"),
        ([], None, "no such hold"),
    ],
)
def test_a_lift_means_the_named_hold_the_only_one_or_the_operators_own(holds, id, lifted):
    holds = [RailHold(UUID(int=number), *fields) for number, fields in enumerate(holds)]
    id = None if id is None else UUID(int=id)
    if isinstance(lifted, str):
        with pytest.raises(Conflict, match=lifted):
            holds_to_lift(holds, "ana", id)
    else:
        assert [each.id.int for each in holds_to_lift(holds, "ana", id)] == lifted


async def test_a_second_operators_hold_outlasts_the_first_operators_lift(world):
    ana, ben, cy = (world.staff(token=world.token(n, "operator")) for n in ("ana", "ben", "cy"))
    await world.service().pay(using=await world.service().add_account(), value_date="2027-01-06")
    for _ in range(2):
        await ana.post("/rail-holds", {"rail": "ach", "reason": "the bank is down"})
    both = await ben.post("/rail-holds", {"rail": "ach", "reason": "suspected fraud"})
    assert [each["placed_by"] for each in both["data"]] == ["operator:ana", "operator:ben"]
    bens = both["data"][1]

    assert bens["id"] in (await cy.post("/rail-holds/lift", LIFT, 409))["detail"]
    assert (await ana.post("/rail-holds/lift", LIFT))["data"] == [bens]
    assert "suspected fraud" in (await ana.post("/rail-holds/lift", LIFT, 409))["detail"]
    await world.advance("2027-01-05T15:00:00Z")
    assert (world.provider.transfers(), await world.count("warehoused")) == ([], 1)

    assert (await ana.post("/rail-holds/lift", LIFT | {"id": bens["id"]}))["data"] == []
    line = (await ana.get("/audit-log"))["data"][0]
    assert line["detail"]["lifted"] == 'ach, held by operator:ben for "suspected fraud"'
    await world.settle()
    assert len(world.provider.transfers()) == 1
