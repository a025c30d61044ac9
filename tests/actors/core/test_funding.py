"""Credits that are funded from a core account, and debits that are credited to one."""

import pytest

from actors.processors.core import funding
from tests.rig.clients import eventually
from tests.rig.nacha import FILES, payroll

FULL = 100_000_00
WAGES = [("22", f"7000{n}1234", 1000 * n, f"WORKER {n}") for n in (1, 2, 3)]
BOTH_BANKS = pytest.mark.parametrize("bank_settings", [{}, FILES], ids=["increase", "files"])


async def start(world, settings=None):
    await world.start(core={}, **settings or {})
    return world.service(), await world.service().add_core_account("10001")


async def bill(service, account, ending="1234", **fields):
    fields = {"value_date": "2027-01-05", "direction": "credit", "funded_from": account} | fields
    return await service.pay(using=await service.add_account(ending), **fields)


async def balances(world):
    """What the member has spent, and what is in suspense and in settlement."""
    member, *own = [await world.in_core(each) for each in ("10001", "suspense", "settlement")]
    return FULL - member, *own


async def steps(world):
    sql = "select step, amount_cents from core_transfers where state = 'posted' order by at, number"
    return await world.sql(sql)


@BOTH_BANKS
async def test_a_credits_money_is_in_suspense_from_its_release_until_it_settles(
    empty_world, bank_settings
):
    world = empty_world
    service, account = await start(world, bank_settings)
    payment = await bill(service, account)
    await world.advance("2027-01-04T10:00:00Z")
    assert await balances(world) == (0, 0, 0)
    await world.advance("2027-01-04T12:00:00Z")
    assert await balances(world) == (4500, 4500, 0)
    await world.advance("2027-01-05")
    paid = await service.payment(payment)
    assert (paid["state"], paid["settlement_date"]) == ("settled", "2027-01-05")
    assert await balances(world) == (4500, 0, 4500)
    assert await world.findings() == []


@pytest.mark.parametrize("rail", ["wire", "instant"])
async def test_a_wire_or_an_instant_payment_is_funded_first(empty_world, rail):
    service, account = await start(empty_world)
    payment = await bill(service, account, rail=rail)
    await empty_world.advance("2027-01-05")
    assert (await service.payment(payment))["state"] == "settled"
    assert await steps(empty_world) == [("fund", 4500), ("clear", 4500)]


async def test_nothing_leaves_until_the_core_has_confirmed(empty_world):
    world = empty_world
    service, account = await start(world)
    trap = world.provider.trap("/core/transfer", after_acting=True)
    payment = await bill(service, account, rail="instant", value_date=None)
    await trap.caught.wait()
    await eventually(lambda: world.sql("select 1 from payments where reason = 'awaiting_core'"))
    assert (await service.payment(payment))["waiting_for"] == "core"
    assert world.provider.transfers("fednow_transfer") == []
    await world.crash()
    trap.opened.set()
    await world.start(core={})
    await world.advance("2027-01-01T12:10:00Z")
    assert len(world.provider.transfers("fednow_transfer")) == 1
    assert await balances(world) == (4500, 0, 4500)


async def test_the_database_refuses_to_release_a_credit_that_is_not_funded(empty_world):
    await bill(*await start(empty_world))
    with pytest.raises(Exception, match="only once its funding is confirmed"):
        await empty_world.sql("update payments set state = 'released', attempt_count = 1")


@pytest.mark.parametrize(
    ("change", "spent"),
    [
        (None, 0),
        ({"value_date": "2027-01-20"}, 0),
        ({"amount_cents": 4000}, 4000),
        ({"amount_cents": 9000}, 9000),
    ],
)
async def test_a_change_after_funding_moves_back_or_adds_just_the_difference(
    empty_world, change, spent
):
    world = empty_world
    service, account = await start(world, FILES)
    path = f"/v1/payments/{(await bill(service, account))['id']}"
    await world.advance("2027-01-04T15:00:00Z")
    await (service.patch(path, change) if change else service.delete(path))
    await world.advance("2027-01-06")
    assert await balances(world) == (spent, 0, spent)
    assert await world.findings() == []


async def test_a_funding_whose_credit_was_cancelled_meanwhile_is_voided(empty_world):
    world = empty_world
    service, account = await start(world)
    trap = world.provider.trap("/core/transfer", after_acting=False)
    payment = await bill(service, account, rail="instant", value_date=None)
    await trap.caught.wait()
    await service.delete(f"/v1/payments/{payment['id']}")
    await world.crash()
    await world.start(core={})
    await world.settle()
    trap.opened.set()
    await eventually(lambda: world.provider.in_flight == 0)
    assert await world.sql("select step, state from core_transfers") == [("fund", "void")]
    assert await balances(world) == (0, 0, 0)


@BOTH_BANKS
async def test_a_returned_credit_goes_back_to_its_account(empty_world, bank_settings):
    service, account = await start(empty_world, bank_settings)
    payment = await bill(service, account, "7702")
    await empty_world.advance("2027-01-12")
    assert (await service.payment(payment))["state"] == "returned"
    assert await balances(empty_world) == (0, 0, 0)
    assert await empty_world.findings() == []


@BOTH_BANKS
async def test_a_short_account_is_told_and_a_deposit_that_day_keeps_the_date(
    empty_world, bank_settings
):
    world = empty_world
    service, account = await start(world, bank_settings)
    await world.in_core("10001", balance_cents=100)
    payment = await bill(service, account)
    await world.advance("2027-01-04T15:00:00Z")
    assert (await service.payment(payment))["waiting_for"] == "funds"
    assert await world.notices() == ["awaiting_funds"]
    await world.in_core("10001", balance_cents=FULL)
    await world.advance("2027-01-05")
    assert (await service.payment(payment))["settlement_date"] == "2027-01-05"
    assert await balances(world) == (4500, 0, 4500)


@pytest.mark.parametrize(
    ("account_is", "retry", "reason"),
    [({"balance_cents": 1}, False, "not_funded"), ({"status": "closed"}, True, "core_refused")],
)
async def test_a_credit_that_cannot_be_funded_is_parked_and_can_be_retried(
    empty_world, account_is, retry, reason
):
    world = empty_world
    service, account = await start(world)
    await world.in_core("10001", **account_is)
    payment = await bill(service, account, retry=retry)
    await world.advance("2027-01-04")
    assert (await service.states(), await world.notices()) == (
        {"2027-01-05": ("parked", reason)},
        ["on_hold"],
    )
    await world.in_core("10001", balance_cents=FULL, status="open")
    await service.post(f"/v1/payments/{payment['id']}/retry")
    await world.advance("2027-01-06")
    assert await balances(world) == (4500, 0, 4500)


async def test_a_wait_for_a_deposit_ends_in_three_days_and_holds_up_no_later_date(empty_world):
    world = empty_world
    service, account = await start(world)
    await world.in_core("10001", balance_cents=0)
    terms = {"direction": "credit", "funded_from": account, "rail": "instant"}
    await service.schedule(
        "2027-01-02", {"every": "day", "count": 2}, using=await service.add_account(), **terms
    )
    await world.jump("2027-01-02T11:01:00Z")
    await world.settle()
    assert list(await service.states()) == ["2027-01-02", "2027-01-03"]
    await world.jump("2027-01-05T11:01:00Z")
    await world.settle()
    assert await service.states() == {
        "2027-01-02": ("parked", "not_funded"),
        "2027-01-03": ("warehoused", "awaiting_deposit"),
    }


async def test_a_credit_that_is_locked_as_its_funding_is_declined_still_waits_for_a_deposit(
    empty_world, monkeypatch
):
    async def locked_at_first(*args, real=funding.change_unlocked):
        monkeypatch.setattr(funding, "change_unlocked", real)
        async with world.services.store.database.transaction("a claim") as tx:
            await tx.value("select 1 from payments for update")
            return await real(*args)

    service, account = await start(world := empty_world)
    await world.in_core("10001", balance_cents=0)
    monkeypatch.setattr(funding, "change_unlocked", locked_at_first)
    terms = {"direction": "credit", "funded_from": account, "rail": "instant"}
    await service.schedule("2027-01-02", using=await service.add_account(), **terms)
    await world.jump("2027-01-02T11:01:00Z")
    await world.settle()
    assert await service.states() == {"2027-01-02": ("warehoused", "awaiting_deposit")}


@BOTH_BANKS
async def test_a_payroll_is_funded_whole_by_one_transfer(empty_world, bank_settings):
    world = empty_world
    service, account = await start(world, bank_settings)
    await world.in_core("10001", balance_cents=5999)
    await service.send_file(
        payroll([*WAGES[:2], ("22", "700037702", 3000, "GONE")]), funded_from=account
    )
    await world.advance("2027-01-07T18:00:00Z")
    assert {p["waiting_for"] for p in await service.payments()} == {"funds"}
    await world.in_core("10001", balance_cents=FULL)
    await world.advance("2027-01-15")
    assert [each for each in await steps(world) if each[0].endswith("fund")] == [
        ("fund", 6000),
        ("unfund", 3000),
    ]
    assert await balances(world) == (3000, 0, 3000)
    assert await world.findings() == []


async def test_a_debit_is_credited_once_it_settles_and_taken_back_if_it_is_returned(empty_world):
    world = empty_world
    service, loan = await start(world)
    returns_late = await service.add_account("7707")
    payment = await service.pay(using=returns_late, credited_to=loan, value_date="2027-01-05")
    await world.advance("2027-01-04")
    assert await balances(world) == (0, 0, 0)
    await world.advance("2027-01-05")
    assert await balances(world) == (-4500, 0, -4500)
    await world.advance("2027-03-01")
    assert (await service.payment(payment))["state"] == "returned"
    assert await balances(world) == (0, 0, 0)


async def test_what_cannot_be_taken_back_is_a_break(empty_world):
    world = empty_world
    _, account = await start(world)
    payment = await world.paid_by_card(credited_to=account)
    await world.in_core("10001", balance_cents=10)
    await world.outside("dispute", payment)
    await world.advance("2027-01-03")
    (found,) = await world.operator.all("/breaks")
    assert (found["kind"], found["amount_cents"], found["payment_id"]) == (
        "core_declined",
        4500,
        payment["id"],
    )
    assert await world.in_core("10001") == 10


async def test_a_refund_of_a_credited_payment_is_funded_from_that_account(empty_world):
    service, account = await start(empty_world)
    await service.refund(await empty_world.paid_by_card(credited_to=account), 1000)
    await empty_world.advance("2027-01-02")
    assert empty_world.provider.refunds() == [(1000, "succeeded")]
    assert await balances(empty_world) == (-3500, 0, -3500)


async def test_while_the_core_is_down_only_funded_credits_wait(empty_world):
    world = empty_world
    service, account = await start(world, FILES)
    funded, plain = await bill(service, account), await bill(service, None)
    world.provider.faults(core_down=True)
    await world.advance("2027-01-05")
    assert [(await service.payment(p))["state"] for p in (funded, plain)] == [
        "warehoused",
        "settled",
    ]
    assert "core_down" in await world.alerts()
    world.provider.faults()
    await world.advance("2027-01-06")
    assert (await service.payment(funded))["settlement_date"] == "2027-01-06"
    assert (await balances(world), await world.alerts()) == ((4500, 0, 4500), [])


@BOTH_BANKS
@pytest.mark.parametrize("lost_by", ["2027-01-04T12:00:00Z", "2027-01-06"])
async def test_a_restore_neither_strands_a_funding_nor_repeats_it(
    empty_world, bank_settings, lost_by
):
    world = empty_world
    service, account = await start(world, bank_settings)
    await bill(service, account)
    backup = world.database.dump()
    await bill(service, account, amount_cents=100)
    await world.advance(lost_by)
    await world.restore(backup, core={}, **bank_settings)
    await world.lift_restore_hold()
    await world.advance("2027-01-08")
    # The second was never made again, so it is paid only if it had left.
    paid = 4500 if bank_settings and "T" in lost_by else 4600
    assert await balances(world) == (paid, 0, paid)
    assert await world.findings() == []


@pytest.mark.parametrize("again_funded", [True, False])
async def test_a_lost_payrolls_money_stays_put_until_its_file_comes_again(
    empty_world, again_funded
):
    world = empty_world
    service, account = await start(world)
    backup = world.database.dump()
    await service.send_file(payroll(WAGES), funded_from=account)
    await world.advance("2027-01-07")
    await world.restore(backup, core={})
    await world.lift_restore_hold()
    await world.advance("2027-01-08")
    assert (await world.breaks(), await balances(world)) == (["lost_batch"], (6000, 6000, 0))
    await service.send_file(payroll(WAGES), **{"funded_from": account} if again_funded else {})
    await world.advance("2027-01-09")
    assert (await world.breaks(), await balances(world)) == ([], (6000, 0, 6000))
    assert await world.findings() == []


async def test_the_audit_finds_money_that_is_stranded_or_that_the_core_does_not_have(empty_world):
    world = empty_world
    await bill(*await start(world, FILES))
    await world.advance("2027-01-04T15:00:00Z")
    world.database.query(
        "set session_replication_role = replica; update payments set is_funded = false;"
        "update core_transfers set amount_cents = 4501"
    )
    await world.jump("2027-01-04T16:00:00Z")
    assert await world.findings() == ["core_differs"] * 3
