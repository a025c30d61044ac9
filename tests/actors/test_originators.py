"""What a business may originate: under whose company id, whether debits, and how much at once."""

import pytest

from actors.commands.originators import waking
from tests.actors.test_nacha_decisions import claim_without_filing, sent
from tests.rig.nacha import FILES, MONDAY_NIGHT, in_one_file, payroll

WAGES = [("22", f"7000{n}1234", 1000 * n, f"WORKER {n}") for n in (1, 2, 3)]
DUES = [("27", f"8000{n}1234", 1000 * n, f"MEMBER {n}") for n in (1, 2, 3)]
OTHERS = [("22", f"6000{n}1234", 1000 * n, f"HAND {n}") for n in (1, 2, 3)]
BOTH_BANKS = pytest.mark.parametrize("bank_settings", [{}, FILES], ids=["increase", "files"])


async def states_of(service, batch):
    found = await service.get(f"/v1/batches/{batch['batch_id']}")
    return found["states"], found["waiting_for"]


async def test_a_user_is_bound_to_the_company_ids_of_their_first_file(world):
    acme, other = world.service("acme"), world.service("other")
    await acme.send_file(payroll(WAGES), 200, dry_run=True)
    assert (await acme.get("/v1/user"))["company_ids"] == []
    await acme.send_file(payroll(WAGES))
    assert (await acme.get("/v1/user"))["company_ids"] == ["1987654321"]
    refused = await acme.send_file(
        payroll(OTHERS, made="2701010901", company=("ACME", "1555555555")), 422
    )
    assert "1555555555 is not among this user's" in refused["detail"]
    assert "is another user's" in (await other.send_file(payroll(OTHERS), 422))["detail"]
    assert (await other.payments(), (await other.get("/v1/user"))["company_ids"]) == ([], [])
    await other.put("/v1/user", {"company_ids": ["1987654321"]})
    await other.send_file(payroll(OTHERS))


@pytest.mark.parametrize(
    "company", [("ACME", "1000000001"), ("ACME", "9000000001"), ("DULY SANDBOX.", "1555555555")]
)
async def test_only_a_user_who_is_given_the_banks_own_id_sends_in_its_name(world, company):
    service, file = world.service(), payroll(WAGES, company=company)
    assert "is this bank's own" in (await service.send_file(file, 422))["detail"]
    await service.put("/v1/user", {"company_ids": ["1000000001", company[1]]})
    await service.send_file(file)


async def test_a_file_has_debits_only_with_leave_but_may_reverse_its_own_credits(world):
    service = world.service()
    assert "may_originate_debits" in (await service.send_file(payroll(DUES), 422))["detail"]
    await service.send_file(payroll(WAGES))
    await world.advance("2027-01-08")
    reversal = [("27", *WAGES[0][1:])]
    await service.send_file(payroll(reversal, "270111", "2701080900", about="REVERSAL"))
    await service.put("/v1/user", {"may_originate_debits": True})
    await service.send_file(payroll(DUES, "270112", "2701080901", about="DUES"))


@pytest.mark.parametrize(
    "field",
    [
        {"company_ids": []},
        {"may_originate_debits": True},
        {"exposure_limit_cents": None},
        {"approval_over_cents": None},
    ],
    ids=lambda field: next(iter(field)),
)
async def test_only_the_service_says_what_a_user_may_originate(world, field):
    await world.user().put("/v1/user", field, 403)


@BOTH_BANKS
async def test_a_batch_that_does_not_fit_waits_whole_until_earlier_credits_settle(
    empty_world, bank_settings
):
    world = empty_world
    await world.start(**bank_settings)
    service = world.service()
    await service.put("/v1/user", {"exposure_limit_cents": 10_000})
    first = await service.send_file(payroll(WAGES, "270106"))
    second = await service.send_file(payroll(OTHERS, "270106", "2701010901"))
    await world.advance("2027-01-06T05:00:00Z")
    assert await states_of(service, first) == ({"acknowledged": 3}, None)
    assert await states_of(service, second) == ({"warehoused": 3}, "exposure")
    assert await world.alerts() == ["exposure_limit"]
    assert "awaiting_exposure" in await world.notices()
    await world.advance("2027-01-07")
    assert await states_of(service, second) == ({"settled": 3}, None)
    assert await world.findings() == []


async def test_debits_count_until_their_return_period_ends(world):
    service = world.service()
    await service.put("/v1/user", {"exposure_limit_cents": 10_000, "may_originate_debits": True})
    await service.send_file(payroll(DUES, "270105", about="DUES"))
    wages = await service.send_file(payroll(WAGES, "270108", "2701010901"))
    await world.advance("2027-01-08T09:00:00Z")
    assert await states_of(service, wages) == ({"warehoused": 3}, "exposure")
    await world.advance("2027-01-08T10:05:00Z")
    assert "warehoused" not in (await states_of(service, wages))[0]


@pytest.mark.parametrize("raised", [True, False])
async def test_a_batch_over_the_whole_limit_goes_if_that_is_raised_or_else_is_parked(world, raised):
    service = world.service()
    await service.put("/v1/user", {"exposure_limit_cents": 5999})
    batch = await service.send_file(payroll(WAGES, "270106"))
    assert "exposure limit of $59.99" in batch["notes"][0]
    await world.advance("2027-01-05")
    await service.put("/v1/user", {"exposure_limit_cents": 5999 + raised})
    await world.advance("2027-01-09")
    ends = {(p["state"], p["reason"], p["settlement_date"]) for p in await service.payments()}
    assert ends == {
        ("settled", None, "2027-01-06") if raised else ("parked", "over_exposure_limit", None)
    }


async def test_a_user_whose_company_ids_are_taken_away_cannot_choose_others(world):
    service = world.service()
    await service.send_file(payroll(WAGES))
    await service.put("/v1/user", {"company_ids": []})
    other = payroll(OTHERS, made="2701010901", company=("ACME", "1555555555"))
    assert "not among" in (await service.send_file(other, 422))["detail"]


async def test_a_parked_batch_cannot_pass_its_limit_an_entry_at_a_time(world):
    service = world.service()
    await service.put("/v1/user", {"exposure_limit_cents": 1500})
    await service.send_file(payroll(WAGES, "270106"))
    await world.advance("2027-01-11T14:00:00Z")
    for payment in sorted(await service.payments(), key=lambda each: each["amount_cents"]):
        await world.operator.post(f"/parked/{payment['id']}/release")
        await world.settle()
    await world.advance("2027-01-12")
    assert world.provider.transfers() == []


@pytest.mark.parametrize(("cents", "goes"), [(2000, True), (2001, False)])
async def test_an_entry_that_is_raised_after_its_batch_is_released_must_fit_by_itself(
    empty_world, bank, monkeypatch, cents, goes
):
    world, service = empty_world, empty_world.service()
    await world.start(**bank.settings(acknowledgement="none"))
    await service.put("/v1/user", {"exposure_limit_cents": 7000})
    await service.send_file(payroll(WAGES, "270105"))
    with monkeypatch.context() as patched:
        await claim_without_filing(world, patched)
        assert await world.count("released") == len(WAGES)
        least = min(await service.payments(), key=lambda each: each["amount_cents"])
        await service.patch(f"/v1/payments/{least['id']}", {"amount_cents": cents})
    await world.advance(MONDAY_NIGHT)
    assert sent(bank) == sorted([2000, 3000, *[cents] * goes])
    assert await world.alerts() == ["exposure_limit"] * (not goes)


async def test_entries_that_were_parked_when_their_batch_went_each_go_when_they_fit(world):
    service = world.service()
    await service.put("/v1/user", {"exposure_limit_cents": 3000})
    await service.send_file(payroll(WAGES, "270106"))
    await world.sql(
        "update payments set state = 'parked', reason = 'error' where amount_cents > 1000"
    )
    await world.advance("2027-01-05T15:00:00Z")
    for parked in await service.payments(state="parked"):
        await world.operator.post(f"/parked/{parked['id']}/release")
    await world.advance("2027-01-05T16:00:00Z")
    assert sorted(each["amount"] for each in world.provider.transfers()) == [1000, 2000]
    await world.advance("2027-01-08")
    assert await world.count("settled") == len(WAGES)


async def test_a_file_that_begins_with_a_reversal_is_still_held_to_the_limit(empty_world):
    world, service = empty_world, empty_world.service()
    await world.start(bank={"max_in_flight": 1})
    await service.send_file(payroll(WAGES, "270105"))
    await world.advance("2027-01-05")
    await service.put("/v1/user", {"exposure_limit_cents": 6000})
    file = in_one_file(
        payroll([("27", *WAGES[0][1:])], "270107", "2701050900", about="REVERSAL"),
        payroll(OTHERS, "270107"),
    )
    await service.send_file(file)
    await service.put("/v1/user", {"exposure_limit_cents": 5999})
    await world.advance("2027-01-06")
    assert len(world.provider.transfers()) == len(WAGES) + 1


async def test_a_moved_batch_that_is_partly_held_as_room_appears_keeps_all_its_room(
    world, monkeypatch
):
    async def not_yet(*_):
        pass

    service = world.service()
    await service.put("/v1/user", {"exposure_limit_cents": 6000})
    moved = await service.send_file(payroll(WAGES, "270106"))
    later = await service.send_file(payroll(OTHERS[:1], "270106", "2701010901"))
    its_entries = f"batch_id = '{moved['batch_id']}'"
    with monkeypatch.context() as patched:
        patched.setattr(waking, "wake_held", not_yet)
        await world.sql(f"update payments set amended = '{{value_date}}' where {its_entries}")
        await world.sql(
            "update payments set reason = 'over_exposure_limit', window_date = null, "
            "window_name = null, release_at = release_at + interval '3 days' "
            f"where {its_entries} and amount_cents = 1000"
        )
        await world.advance("2027-01-05T15:00:00Z")
        assert sorted(each["amount"] for each in world.provider.transfers()) == [2000, 3000]
    await world.advance("2027-01-06T05:00:00Z")
    assert await states_of(service, moved) == ({"acknowledged": 3}, None)
    assert await states_of(service, later) == ({"warehoused": 1}, "exposure")


async def test_a_held_retry_that_does_not_fit_keeps_no_first_try_of_its_batch_waiting(world):
    service = world.service()
    await service.put("/v1/user", {"exposure_limit_cents": 4000})
    await service.send_file(payroll(WAGES[1:], "270106"))
    await world.advance("2027-01-05T15:00:00Z")
    assert [each["waiting_for"] for each in await service.payments()] == ["exposure"] * 2
    world.database.query(
        "set session_replication_role = replica; update payments "
        "set amended = '{value_date}', attempt_count = (amount_cents = 2000)::int"
    )
    await world.advance("2027-01-05T16:00:00Z")
    assert [each["amount"] for each in world.provider.transfers()] == [3000]
