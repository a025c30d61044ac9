"""A database that is behind the provider holds everything."""

from contextlib import asynccontextmanager

import pytest
import trio

from storage.tables.payments import warehouse
from tests.rig.clients import STOLEN, Client, eventually, next_dates
from tests.rig.postgres import EXPIRE_ALL
from tests.rig.world import csv_row


async def restore(world, backup, on):
    await world.stop()
    world.database.restore(backup)
    world.database.query(EXPIRE_ALL)
    world.pass_time_while_down(on)
    await world.start()
    await cleared(world)


async def cleared(world):
    await eventually(world.running[0].engine.has_cleared)
    await world.settle()


async def lift(world):
    await world.operator.post("/hold/lift", {"reason": "Lost cancels have been entered again"})


async def test_what_was_paid_since_the_backup_is_adopted_and_not_paid_again(world):
    user = world.user()
    schedule = await user.monthly("2027-01-01")
    await world.user("u2").schedule("2027-04-06")
    await world.advance("2027-02-15")
    backup = world.database.dump()
    await world.advance("2027-04-02")
    receipts = [payment["receipt_number"] for payment in await user.payments()]
    await restore(world, backup, on="2027-04-06")

    assert [alert["kind"] for alert in await world.operator.all("/alerts")] == ["releases_held"]
    assert await world.findings() == ["releases_held"]
    assert [payment["receipt_number"] for payment in await user.payments()] == receipts
    settled_on = [payment["settlement_date"] for payment in await user.payments(state="settled")]
    assert settled_on == world.provider.paid_dates() == [f"2027-0{n}-01" for n in (1, 2, 3, 4)]
    assert next_dates(await user.get(schedule))[0] == "2027-05-01"

    await world.staff("support").post("/hold/lift", {"reason": "Impatient"}, status=403)
    await lift(world)
    await world.advance("2027-05-02")
    assert world.provider.paid_dates()[4:] == ["2027-04-06", "2027-05-01"]
    assert await world.findings() == []


async def test_a_payment_moved_and_paid_since_the_backup_is_not_paid_on_its_due_date(world):
    user = world.user()
    await user.monthly("2027-04-15")
    await world.advance("2027-04-08")
    backup = world.database.dump()
    (april,) = await user.payments()
    await user.patch(
        f"/v1/payments/{april['id']}", {"value_date": "2027-04-09", "amount_cents": 99}
    )
    await world.advance("2027-04-10")
    await restore(world, backup, on="2027-04-12")
    await lift(world)
    await world.advance("2027-04-30")
    april = await user.payment(april)
    assert (april["state"], april["value_date"], april["amount_cents"]) == (
        "settled",
        "2027-04-09",
        99,
    )
    assert (len(world.provider.charges()), await world.findings()) == (1, [])


async def test_a_month_paid_on_a_day_that_the_backup_never_knew_is_not_paid_again(world):
    user = world.user()
    schedule = await user.monthly("2027-01-20")
    backup = world.database.dump()
    await user.patch(schedule, {"start": "2027-01-10"})
    await world.advance("2027-01-11")
    await restore(world, backup, on="2027-01-12")
    await lift(world)
    await world.advance("2027-01-31")
    assert world.provider.paid_dates() == ["2027-01-10"]
    assert (await user.states())["2027-01-20"] == ("parked", "paid_elsewhere")


async def test_users_and_schedules_that_the_backup_never_held_are_not_paid_again(world):
    backup = world.database.dump()
    rows = [csv_row(f"u{n}", start="2027-01-01", repeat="monthly") for n in range(130)]
    await world.load(rows)
    payer = world.user("payer")
    await payer.pay(key="order-1")
    await world.settle()
    await restore(world, backup, on="2027-01-01")
    await lift(world)
    assert (await world.load(rows)).added == 130
    assert (await payer.pay(key="order-1"))["state"] == "settled"
    await world.advance("2027-01-03")
    assert (len(world.provider.charges()), await world.findings()) == (131, [])


async def test_a_restore_under_a_running_daemon_is_noticed_before_the_next_release(world):
    await world.user().schedule("2027-01-05")
    await world.advance("2027-01-04")
    backup = world.database.dump()
    world.provider.faults(forgotten_keys=1)
    await world.advance("2027-01-05")
    world.database.restore(backup)
    world.pass_time_while_down("2027-01-06")
    await eventually(lambda: world.database.query("select id from restore_holds"))
    await cleared(world)
    assert (len(world.provider.charges()), await world.count("settled")) == (1, 1)


async def test_a_backup_taken_between_a_claim_and_its_charge_does_not_charge_again(empty_world):
    """Newer charges that the backup does record hide this one from the first comparison."""
    world = empty_world
    await world.start(card={"timeout_seconds": 120})
    world.provider.faults(forgotten_keys=1)
    trap = world.provider.trap("payment_intents$", after_acting=True)
    await world.user("slow").pay()
    await trap.caught.wait()
    await world.load([csv_row(f"u{n}", start="2027-01-01") for n in range(110)])

    async def the_others_are_paid():
        return await world.count("settled") == 110

    await eventually(the_others_are_paid)
    backup = world.database.dump()
    assert await world.count("released") == 1
    trap.opened.set()
    await world.settle()
    await restore(world, backup, on="2027-01-02")
    assert (len(world.provider.charges()), await world.count("settled")) == (111, 111)
    assert await world.is_held()


@asynccontextmanager
async def clone_that_missed_a_cancel(world, monkeypatch):
    """Yields a client of the clone, and a lock without which the original makes no comparison."""
    user = world.user()
    payment = await user.pay(value_date="2027-01-05")
    clone = world.database.clone()
    await user.delete(f"/v1/payments/{payment['id']}")
    await world.stop()
    monkeypatch.setattr("actors.recovery.restore_guard.FULL_COMPARISON_SECONDS", 0.1)
    guard, turn = (await world.start()).engine.guard, trio.Lock()

    async def compare_in_turn(*, compare=guard.compare, **options):
        async with turn:
            await compare(**options)

    monkeypatch.setattr(guard, "compare", compare_in_turn)
    await cleared(world)
    cloned = await world.start(database_url=clone.url)
    yield Client(world.http, lambda: cloned.daemon.admin_url, world.token("ops", "operator")), turn
    await world.stop(cloned)
    clone.drop()


async def test_a_clone_that_is_about_to_pay_what_was_cancelled_here_is_stopped(world, monkeypatch):
    trap = world.provider.trap("confirm", after_acting=False)
    async with clone_that_missed_a_cancel(world, monkeypatch) as (clone, turn):
        async with turn:
            await clone.post("/clock", {"jump_to": "2027-01-05T12:00:00Z"})
            await trap.caught.wait()
        await eventually(lambda: world.provider.intents()[0]["status"] == "canceled")
        trap.opened.set()
        await eventually(lambda: not world.provider.in_flight)
    await eventually(world.is_held)
    assert world.provider.charges() == []


async def test_a_clone_that_pays_what_was_cancelled_here_is_caught(world, monkeypatch):
    async with clone_that_missed_a_cancel(world, monkeypatch) as (clone, turn), turn:
        await clone.post("/clock", {"advance_to": "2027-01-05T23:00:00Z"})
    await eventually(lambda: world.sql("select from strays"))
    alerts = [alert["kind"] for alert in await world.operator.all("/alerts")]
    assert alerts == ["releases_held", "stray_charge"]
    assert await world.findings() == ["releases_held", "unrecorded_charge"]
    (stray,) = await world.operator.all("/strays")
    await world.operator.post(f"/strays/{stray['provider_ref']}/resolve", {"reason": "Refunded"})
    await lift(world)
    assert (await world.operator.all("/alerts"), await world.findings()) == ([], [])


async def test_nothing_is_released_while_the_provider_cannot_be_compared_with(empty_world):
    world = empty_world
    world.provider.down = True
    await world.start()
    await world.load([csv_row("u1", start="2027-01-01")])
    asked = len(world.provider.requests)
    await eventually(lambda: len(world.provider.requests) >= asked + 2)
    assert {method for method, _ in world.provider.requests} == {"GET"}
    assert await world.count("warehoused") == 1
    await world.jump("2027-01-02")
    assert [kind for kind in await world.alerts() if not kind.endswith("_late")] == [
        "stalled",
        "overdue",
        "releases_waiting",
    ]
    world.provider.down = False
    await world.settle()
    assert len(world.provider.charges()) == 1


async def test_another_installation_on_the_same_account_is_not_a_clone(world):
    await world.user().pay()
    await world.settle()
    await world.stop()
    world.database.drop()
    world.database.create()
    await world.start()
    await world.user().pay()
    await world.settle()
    assert (await world.is_held(), await world.findings()) == (False, [])
    assert len(world.provider.charges()) == 2


@pytest.mark.parametrize("backed_up", ["before the claim", "between the commits"])
async def test_a_confirm_still_on_its_way_across_a_restore_does_not_pay_twice(world, backed_up):
    world.provider.faults(forgotten_keys=1)
    await world.user().schedule("2027-01-05")
    backup = world.database.dump()
    created = world.provider.trap("payment_intents$", after_acting=True)
    confirm = world.provider.trap("confirm$", after_acting=False)
    await world.jump("2027-01-05")
    await created.caught.wait()
    if backed_up == "between the commits":
        backup = world.database.dump()
    created.opened.set()
    await confirm.caught.wait()
    world.running[0].scope.cancel()
    await restore(world, backup, on="2027-01-05")
    await lift(world)
    await world.settle()
    confirm.opened.set()
    await eventually(lambda: not world.provider.in_flight)
    assert (len(world.provider.charges()), await world.count("settled")) == (1, 1)
    assert await world.findings() == []


async def test_a_schedule_sent_again_under_its_key_does_not_pay_its_day_again(world):
    user = world.user()
    body = {
        "name": "Rent",
        "amount_cents": 4500,
        "start": "2027-01-01",
        "repeat": {"every": "month"},
    }
    body["payment_method_id"] = await user.card()
    backup = world.database.dump()
    await user.post("/v1/schedules", body, key="rent")
    await world.settle()
    await restore(world, backup, on="2027-01-01")
    assert next_dates(await user.post("/v1/schedules", body, key="rent"))[0] == "2027-02-01"
    await lift(world)
    await world.advance("2027-02-01")
    assert world.provider.paid_dates() == ["2027-01-01", "2027-02-01"]


async def test_adoption_keeps_a_pause_and_does_not_try_a_declined_card_again(world):
    user = world.user()
    await user.monthly("2027-01-05")
    await user.schedule("2027-01-06", using=await user.add_card(STOLEN))
    backup = world.database.dump()
    await world.advance("2027-01-06")
    paused = "; update public.schedules set paused = true where series ->> 'repeat' is not null;"
    await restore(world, backup + "set search_path = public" + paused, on="2027-01-07")
    await lift(world)
    await world.advance("2027-02-10")
    assert await user.states() == {
        "2027-01-05": ("settled", None),
        "2027-01-06": ("failed", "declined"),
        "2027-02-05": ("cancelled", "skipped"),
        "2027-03-05": ("warehoused", "paused"),
    }
    assert len(world.provider.intents()) == 2


@pytest.mark.parametrize("doubt", ["a hold", "a new connection"])
async def test_a_payment_already_with_its_actor_is_not_claimed_once_there_is_doubt(
    world, monkeypatch, doubt
):
    await world.user().schedule("2027-01-05")
    await world.settle()
    engine, real, delivered = world.running[0].engine, warehouse.due, []

    async def due_and_then_doubt(session, *args):
        if hints := await real(session, *args):
            if doubt == "a hold":
                await session.value("insert into restore_holds default values")
            else:
                world.provider.down = True
                session._database.failures += 1
            delivered.extend(hints)
        return hints

    monkeypatch.setattr(warehouse, "due", due_and_then_doubt)
    await world.jump("2027-01-05")
    await eventually(lambda: delivered)
    await eventually(lambda: not engine.users.queued_ids)
    assert await world.count("warehoused") == 1


async def test_a_hold_between_a_create_and_its_commit_stops_the_confirm(world):
    trap = world.provider.trap("payment_intents$", after_acting=True)
    await world.user().pay()
    await trap.caught.wait()
    await world.sql("insert into restore_holds default values")
    trap.opened.set()
    await eventually(lambda: not world.running[0].engine.users.queued_ids)
    assert (world.provider.charges(), await world.count("released")) == ([], 1)
    await lift(world)
    await world.settle()
    assert len(world.provider.intents()) == len(world.provider.charges()) == 1


async def test_bank_payments_made_since_the_backup_are_adopted_with_their_returns(world):
    payer = world.service("user/with odd:id")
    monthly = {"every": "month"}
    await payer.schedule("2027-01-05", monthly, using=await payer.add_account())
    await payer.schedule("2027-01-12", using=await payer.add_account("7711"))
    backup = world.database.dump()
    await payer.pay(using=await payer.add_account(), rail="wire", direction="credit")
    await world.advance("2027-02-10")
    before = await payer.states()
    await restore(world, backup, on="2027-02-10")
    assert await world.is_held()
    await lift(world)
    await world.advance("2027-02-20")
    assert await payer.states() == before
    assert (len(world.provider.transfers()), await world.findings()) == (4, [])


async def test_a_returned_debit_paid_by_card_since_the_backup_is_not_presented_again(world):
    payer = world.service()
    payment = await payer.pay(using=await payer.add_account("7701"))
    await world.advance("2027-01-05")
    backup = world.database.dump()
    await world.advance("2027-01-07")
    await payer.patch(f"/v1/payments/{payment['id']}", {"payment_method_id": await payer.card()})
    await world.advance("2027-01-12")
    world.provider.down = "events"
    await restore(world, backup, on="2027-01-12")
    await lift(world)
    world.provider.down = False
    await world.advance("2027-01-20")
    assert (len(world.provider.charges()), len(world.provider.transfers())) == (1, 1)


async def test_an_adopted_attempt_keeps_its_number_so_a_retry_has_a_fresh_key(world):
    payer = world.service()
    unfunded, closed, good = [
        await payer.add_account(ending) for ending in ("7799", "7702", "1234")
    ]
    payment = await payer.pay(using=unfunded, direction="credit")
    retry, backup = f"/v1/payments/{payment['id']}/retry", world.database.dump()
    await world.advance("2027-01-04")
    await payer.post(retry, {"payment_method_id": closed})
    await world.advance("2027-01-12")
    await restore(world, backup, on="2027-01-12")
    await lift(world)
    await payer.post(retry, {"payment_method_id": good})
    await world.advance("2027-01-20")
    assert [t["account_number"][-4:] for t in world.provider.transfers()] == ["7702", "1234"]
    blocked = [m["id"] for m in await payer.all("/v1/payment-methods") if m["status"] == "blocked"]
    assert (blocked, (await payer.payment(payment))["state"]) == ([closed], "settled")


async def test_a_revocation_since_the_backup_blocks_the_account_though_a_card_then_paid(world):
    payer = world.service()
    card, account = await payer.card(), await payer.add_account("7707")
    schedule = await payer.schedule("2027-01-05", {"every": "month"}, using=account)
    await payer.pay(using=account, value_date="2027-01-05", merchant="Once")
    backup = world.database.dump()
    await world.advance("2027-01-28")
    (once,) = [p for p in await payer.payments() if p["merchant"] == "Once"]
    await payer.post(f"/v1/payments/{once['id']}/retry", {"payment_method_id": card})
    world.provider.ledger.bank._db.execute(
        "delete from bank_objects where key like ?", [f"%:s{schedule['id'][:8]}%"]
    )  # so that only the payment which the card then paid shows the revocation
    await world.settle()
    await restore(world, backup, on="2027-01-28")
    methods = await payer.all("/v1/payment-methods")
    assert [method["id"] for method in methods if method["status"] == "blocked"] == [account]
