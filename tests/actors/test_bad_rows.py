"""One user's damaged row is passed over, with an alert, and everyone else goes on."""

import pytest

from actors.business_day import steps
from gateway.errors import OutcomeUnknown
from tests.actors.test_bills import BILL
from tests.rig.clients import eventually
from tests.rig.examples import make
from tests.rig.nacha import MONDAY_NIGHT, amounts, records, reply
from tests.rig.postgres import EXPIRE_ALL

MONTHLY = {"every": "month"}
CLOSE = {"date": "2027-01-13", "closed": True, "reason": "A day of mourning"}
DAMAGE = {
    "zone": "update payments set captured_zone = 'Mars/Olympus' where user_id = 'bad';"
    "update schedules set time_zone = 'Mars/Olympus' where user_id = 'bad'",
    "timing": """update payments set timing = '{"target": 7}' where user_id = 'bad'""",
    "series": """update schedules set series = '{"repeat": 7}' where user_id = 'bad'""",
    "method": """update payment_methods set metadata = '{"a": 1}' where user_id = 'bad'""",
    "user": """update users set metadata = '{"a": 1}' where id = 'bad'""",
}
SEALED_DAMAGE = {
    "remittance": "update payments set sealed_remittance = 'x' where user_id = 'bad'",
    "profile": "update users set sealed_profile = 'x' where id = 'bad'",
}
BOTH = ("bad", "good")


def damage(world, sql):
    world.database.query(f"set session_replication_role = replica; {sql}")


async def debit_both(world, **fields):
    """The bad one's is for 100 cents, and the good one's for 200."""
    fields = {"value_date": "2027-01-05"} | fields
    for cents, name in zip((100, 200), BOTH, strict=True):
        service = world.service(name)
        account = await service.add_account(str(cents))
        await service.pay(using=account, amount_cents=cents, **fields)


@pytest.mark.parametrize("kind", DAMAGE)
async def test_everyone_else_is_moved_reminded_and_paid_despite_a_damaged_row(world, kind):
    for name in BOTH:
        service = world.service(name)
        await service.put("/v1/user", {"email": f"{name}@example.com"})
        await service.schedule("2027-01-13", MONTHLY, using=await service.add_account())
    world.database.query(DAMAGE[kind])
    assert (await world.operator.post("/calendars/ach/changes", CLOSE))["count"] >= 1
    await world.advance("2027-01-16")
    good = world.service("good")
    assert (await good.states())["2027-01-13"] == ("settled", None)
    assert {"date_changed", "reminder", "paid"} <= {each["kind"] for each in await good.told()}
    assert sum("good@" in mail["To"] for mail in world.mailbox()) == len(await good.told())
    assert ("dead_letters" if kind == "user" else "parked") in await world.alerts()
    for path in ("/metrics", "/", "/console/parked", "/forecast"):
        assert (await world.operator.request("GET", path)).status_code == 200, path
    assert "good" in {each["user_id"] for each in await world.service(None).payments()}


@pytest.mark.parametrize("kind", [*DAMAGE, *SEALED_DAMAGE])
async def test_a_damaged_row_hides_nobody_else_from_a_list_of_all_users(world, kind):
    for name in BOTH:
        await world.service(name).put("/v1/user", {"name": "Ana Sample"})
    await world.advance("2027-01-05T02:00:00Z")
    await debit_both(world, value_date="2027-01-06", remittance="Invoice 7")
    await world.advance("2027-01-05T03:10:00Z")  # near a cutoff, which a list warns of
    damage(world, (DAMAGE | SEALED_DAMAGE)[kind])
    service, staff = world.service(None), world.operator
    assert "good" in {each["user_id"] for each in await service.payments()}
    assert {each["user_id"] for each in await staff.all("/payments", date="2027-01-06")} == {*BOTH}
    searched = await staff.all("/users", q="Ana", limit=1)
    for listed in (await service.all("/v1/users", limit=1), searched):
        assert "good" in {each["id"] for each in listed}


async def test_a_payment_that_cannot_be_read_at_all_ends_no_list_early(world):
    for name in ("bad", "good", "better"):
        await world.service(name).pay(value_date="2027-01-05")
    await world.jump("2027-01-12T17:00:00Z")
    await world.settle()
    for name in ("bad", "good", "better"):  # since the order of one list is that of the ids
        damage(world, "update payments set amended = '{}'")
        damage(world, f"update payments set amended = '{{NULL}}' where user_id = '{name}'")
        assert len(await world.operator.all("/parked", limit=1)) == 2
        assert len(await world.operator.all("/payments", date="2027-01-05", limit=1)) == 2


async def test_a_damaged_notice_hides_none_of_the_older_ones(world):
    for cents in (100, 200, 300):
        await world.paid_by_card(amount_cents=cents)
    *older, newest = [notice["id"] for notice in await world.service().told()]
    damage(world, f"""update outbox set facts = '{{"amount_cents": "x"}}' where id = '{newest}'""")
    assert len(older) >= 2
    assert [notice["id"] for notice in await world.service().told(limit=1)] == older


async def test_a_damaged_notice_becomes_a_dead_letter_and_the_others_go(world):
    for name in ("bad", "u1"):
        await world.service(name).put("/v1/user", {"email": f"{name}@example.com"})
    await world.sql(
        "insert into outbox (user_id, id, kind, facts) "
        """values ('bad', gen_random_uuid(), 'paid', '{"amount_cents": "many"}')"""
    )
    await world.paid_by_card()
    await eventually(world.mailbox)
    assert await world.alerts() == ["bad_rows", "dead_letters"]
    (letter,) = await world.operator.all("/dead-letters")
    assert (letter["user_id"], "damaged" in letter["error"]) == ("bad", True)
    await world.operator.post("/dead-letters/replay")
    await world.settle()
    assert await world.alerts() == ["bad_rows", "dead_letters"]


async def test_a_row_that_is_passed_over_is_an_alert_for_a_day(world):
    payment = await world.service("bad").pay(value_date="2027-01-20")
    damage(world, DAMAGE["timing"])
    await world.advance("2027-01-17T12:00:00Z")  # when it was to be reminded of
    (alert,) = await world.operator.all("/alerts")
    assert (alert["kind"], alert["examples"]) == ("bad_rows", [payment["id"]])
    assert payment["id"] in (await world.operator.request("GET", "/")).text
    await world.advance("2027-01-18T12:01:00Z")
    assert await world.alerts() == []


async def test_a_damaged_payment_that_awaits_approval_hides_no_other(world):
    for name in BOTH:
        await world.service(name).put("/v1/user", {"approval_over_cents": 50})
    await debit_both(world, submitted_by="ana")
    damage(world, DAMAGE["timing"])
    await world.advance("2027-01-05T03:00:00Z")
    assert {"approval_waiting", "bad_rows"} <= set(await world.alerts())
    assert [each["user_id"] for each in await world.operator.all("/approvals")] == ["good"]


async def test_a_damaged_schedule_keeps_no_other_missing_bill_from_being_told(world):
    for name in BOTH:
        await make(world.user(name), "Visa")
        await world.service(name).event("bill", **BILL)
    damage(world, DAMAGE["series"])
    await world.advance("2027-02-28")
    assert len(await world.service("good").told("bill_missing")) == 1
    alerts = {alert["kind"]: alert["count"] for alert in await world.operator.all("/alerts")}
    assert alerts["bill_missing"] == 2


async def test_a_date_that_cannot_be_reconciled_keeps_no_later_one_from_opening(world, monkeypatch):
    async def fail(*_):
        raise OutcomeUnknown("the provider's list will not parse")

    monkeypatch.setattr(steps, "reconcile", fail)
    service = world.service()
    await service.schedule(
        "2027-01-05", {"every": "day", "count": 2}, using=await service.add_account()
    )
    await world.advance("2027-01-04T12:00:00Z")
    for instant in ("2027-01-05T05:00:00Z", "2027-01-05T12:00:00Z"):
        await world.jump(instant)
        await world.settle()
    assert (await world.day("ach", "2027-01-04"))["closed_at"] is None
    assert (await service.states())["2027-01-06"] == ("submitted", None)


@pytest.mark.parametrize("kind", ["timing", "method"])
async def test_a_row_damaged_once_its_file_has_gone_leaves_the_rest_to_settle(
    empty_world, bank, kind
):
    await (world := empty_world).start(**bank.settings())
    await debit_both(world)
    await world.advance(MONDAY_NIGHT)
    damage(world, DAMAGE[kind])
    bank.acknowledge(bank.pick_up()[0])
    await world.settle()
    await world.advance("2027-01-06")
    assert await world.service("good").states() == {"2027-01-05": ("settled", None)}


async def test_a_return_of_an_unreadable_entry_is_a_break_and_the_next_is_applied(
    empty_world, bank
):
    await (world := empty_world).start(**bank.settings())
    await debit_both(world)
    await world.advance(MONDAY_NIGHT)
    (file,) = bank.pick_up()
    damage(world, "update ach_entries set sealed_record = 'x' where user_id = 'bad'")
    entries = sorted(records(file, "6"), key=lambda entry: entry[29:39])
    await bank.deliver(world, "".join(reply(entry, "R02") for entry in entries))
    assert (await world.service("good").states())["2027-01-05"][0] == "returned"
    assert await world.breaks() == ["unapplied"]


async def test_an_entry_with_a_damaged_header_is_made_again_and_the_file_goes(empty_world, bank):
    await (world := empty_world).start(**bank.settings())
    await debit_both(world)
    world.database.query(
        """create sequence once;
        create function spoil() returns trigger language plpgsql as $$ begin
            if nextval('once') = 1 then new.batch := '{'; end if; return new; end $$;
        create trigger spoil before insert on ach_entries for each row execute function spoil()"""
    )
    await world.advance("2027-01-05T03:44:00Z")
    assert sorted(cents for file in bank.pick_up() for cents in amounts(file)) == [100, 200]


async def test_a_damaged_payment_is_listed_and_named_until_it_is_repaired_and_paid(world):
    id = (await world.service("bad").pay(value_date="2027-01-05"))["id"]
    timing = world.database.query("select timing from payments")
    damage(world, DAMAGE["timing"])
    await world.advance("2027-01-07")
    assert await world.alerts() == ["bad_rows", "parked"]
    assert [each["id"] for each in await world.operator.all("/parked")] == [id]
    assert [each["payment_id"] for each in await world.service("bad").told("on_hold")] == [id]
    assert [each["id"] for each in await world.operator.all("/payments", date="2027-01-05")] == [id]
    refusal = await world.operator.post(f"/parked/{id}/release", status=500)
    assert f"{id} is damaged, in timing" in refusal["detail"]
    assert await world.alerts() == ["bad_rows", "parked"]
    damage(world, f"update payments set timing = '{timing}'")
    await world.operator.post(f"/parked/{id}/release")
    await world.advance("2027-01-09")
    assert (world.charged(), await world.alerts()) == ([4500], [])


async def test_an_update_of_a_damaged_payment_is_a_break_and_the_next_is_applied(world):
    for name in BOTH:
        service = world.service(name)
        await service.pay(using=await service.add_account("7702"), value_date="2027-01-05")
    await world.advance("2027-01-05")
    damage(world, DAMAGE["timing"])
    await world.advance("2027-01-11")
    assert [each["state"] for each in await world.service("good").payments()] == ["returned"]
    assert await world.breaks() == ["unapplied"]


async def test_a_damaged_credit_keeps_no_other_waiting_for_a_short_balance(world):
    await world.outside("balance", available_cents=0)
    await debit_both(world, direction="credit")
    await world.advance("2027-01-04T17:00:00Z")
    damage(world, DAMAGE["timing"])
    await world.outside("balance", available_cents=1000)
    await world.advance("2027-01-05")
    assert [transfer["amount"] for transfer in world.provider.transfers()] == [200]


async def test_a_damaged_payment_keeps_no_other_waiting_for_funds(world):
    for name in BOTH:
        await world.balance(0, user=name)
    await debit_both(world, funding={"account": "checking", "wait_days": 5})
    await world.advance("2027-01-04T17:00:00Z")
    assert world.provider.transfers() == []
    damage(world, DAMAGE["timing"])
    for name in BOTH:
        await world.balance(1000, user=name)
    await world.advance("2027-01-05")
    assert [transfer["amount"] for transfer in world.provider.transfers()] == [-200]


async def test_a_damaged_summary_keeps_no_other_payroll_from_being_told(world):
    for number, name in enumerate(BOTH):
        service = world.service(name)
        account = await service.add_account(f"100{number}")
        await service.pay(using=account, direction="credit", value_date="2027-01-05", payroll=True)
    await world.advance("2027-01-05T13:35:00Z")
    assert await world.sql("select count(*) from summaries") == [(2,)]
    damage(world, "update summaries set examples = '[7]' where user_id = 'bad'")
    await world.advance("2027-01-05")
    told = await world.sql("select user_id from outbox where kind = 'payroll' order by 1")
    assert told == [("bad",), ("good",)]


async def test_a_damaged_card_keeps_no_other_from_being_detached(world):
    cards = {name: await world.service(name).add_card() for name in BOTH}
    world.provider.down = "detach"
    for name, card in cards.items():
        await world.service(name).delete(f"/v1/payment-methods/{card}")
    damage(world, DAMAGE["method"])
    world.provider.down = False
    await world.advance("2027-01-03")
    assert await world.sql("select user_id from payment_methods where to_detach") == [("bad",)]


async def test_a_restore_hold_stays_while_a_damaged_row_keeps_a_payment_from_being_adopted(world):
    await world.service("bad").pay(value_date="2027-01-05")
    backup = world.database.dump()
    await world.advance("2027-01-05")
    await world.stop()
    world.database.restore(backup)
    damage(world, f"{DAMAGE['user']}; {EXPIRE_ALL}")
    await world.start()
    await eventually(world.is_held)
    refusal = await world.operator.post("/hold/lift", {"reason": "Restored"}, 409)
    assert "bad is damaged, in metadata" in refusal["detail"]
    assert await world.is_held()


async def test_an_alert_names_a_stray_that_a_lost_time_zone_keeps_from_being_adopted(world):
    card = await world.service("bad").add_card()
    backup = world.database.dump()
    payment = await world.service("bad").pay(using=card)
    await world.settle()
    await world.stop()
    world.database.restore(backup)
    damage(world, f"update users set time_zone = 'Mars/Olympus'; {EXPIRE_ALL}")
    await world.start()
    await eventually(world.is_held)
    await world.operator.post("/hold/lift", {"reason": "Restored"}, 409)
    (alert,) = [each for each in await world.operator.all("/alerts") if each["kind"] == "bad_rows"]
    assert payment["id"] in str(alert["examples"])


async def test_a_payment_with_a_date_past_the_year_9999_is_parked_and_named(world):
    bad = await world.service("bad").pay(value_date="2027-01-05", amount_cents=100)
    await world.service("good").pay(value_date="2027-01-05", amount_cents=200)
    await world.advance("2027-01-04T12:00:00Z")
    damage(world, "update payments set due_date = '20270-01-05' where user_id = 'bad'")
    await world.advance("2027-01-05")
    assert (world.charged(), await world.count("parked")) == ([200], 1)
    alerts = {alert["kind"]: alert["examples"] for alert in await world.operator.all("/alerts")}
    assert alerts["bad_rows"] == [bad["id"]]


@pytest.mark.parametrize(
    ("table", "typed"),
    [
        ("payments", "value_date = '20270-01-13'"),
        ("payments", "window_date = '20270-01-13'"),
        ("payments", "release_at = '20270-01-13'"),
        ("payments", "release_at = 'infinity'"),
        ("payments", """metadata = '{"a": 1e999}'"""),
        ("schedules", "bill_expected_at = '20270-01-13'"),
    ],
)
async def test_a_value_that_python_cannot_hold_stops_nobody_else(world, table, typed):
    await debit_both(world, value_date="2027-01-13")
    await world.service("bad").schedule("2027-01-13", MONTHLY)
    damage(world, f"update {table} set {typed} where user_id = 'bad'")
    await world.operator.post("/calendars/ach/changes", CLOSE)
    await world.advance("2027-01-16")
    await world.jump("2027-01-25T17:00:00Z")  # so that the rail has quiet dates to catch up on
    await world.advance("2027-01-26")
    good = world.service("good")
    assert await good.states() == {"2027-01-13": ("settled", None)}
    assert {"date_changed", "reminder", "paid"} <= {each["kind"] for each in await good.told()}
    assert (await world.day("ach", "2027-01-22"))["closed_at"]
    for path in ("/metrics", "/", "/console/parked", "/forecast"):
        assert (await world.operator.request("GET", path)).status_code == 200, path
