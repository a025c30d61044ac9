"""The admin API's search, holds and audit log, and the terminal's way to them."""

import orjson
import pytest
import trio

from daemon.logs import configure_logs
from daemon.ops.catalog import ACTIONS, LISTINGS
from storage.tables.payments import warehouse
from tests.actors.test_files_by_hand import stuck_file
from tests.rig.nacha import Bank
from tests.rig.receivers import MailServer
from tests.rig.world import csv_row
from tests.test_deployment import LIVE

REASON = {"reason": "on the phone"}
BANK = {
    f"DULY_BANK__{name}": "a" for name in ("ACCOUNT_ID", "ACCOUNT_NUMBER_ID", "ORIGINATOR_NAME")
}


async def test_a_payment_is_found_by_each_thing_that_a_caller_may_know(world):
    service, support = world.service(), world.staff("support")
    terms = {"value_date": "2027-01-05", "amount_cents": 4501, "reference": "LOAN-1"}
    payment = await service.pay(using=await service.add_account(), **terms)
    for day in ("2027-01-05", "2027-01-06", "2027-01-07"):
        await world.user("u2").pay(value_date=day)
    await world.advance("2027-01-06")
    paid = await service.payment(payment)
    for search_filter in (
        {"id": paid["id"]},
        {"user_id": "u1"},
        {"receipt_number": paid["receipt_number"].lower().replace("-", "")},
        {"reference": "loan-1"},
        {"trace_number": paid["attempts"][0]["trace_number"]},
        {"amount_cents": 4501, "date": "2027-01-05"},
    ):
        assert [found["id"] for found in await support.all("/payments", **search_filter)] == [
            paid["id"]
        ]
    found = await support.all("/payments", user_id="u2", limit=2)
    assert [each["value_date"][-1] for each in found] == ["7", "6", "5"]
    assert await support.all("/payments", user_id="u2", reference="LOAN-1") == []
    await support.get("/payments", 422, amount_cents=4501)


async def test_support_can_stop_payments_but_release_nothing_and_all_is_audited(world):
    user, support = world.user(), world.staff("support")
    await user.schedule("2027-01-05", {"every": "week"})
    (first,), single = await user.payments(), await user.pay(value_date="2027-01-06")
    await support.post(f"/payments/{single['id']}/skip", status=409)
    await support.post(f"/payments/{single['id']}/cancel")
    await support.post(f"/payments/{first['id']}/skip", {"due_date": "2027-01-12"})
    await support.post("/users/freeze", {"user_id": "nobody"} | REASON, 404)
    await support.post("/users/freeze", {"user_id": "u1"} | REASON)
    await world.advance("2027-01-13")
    await support.post(f"/parked/{first['id']}/release", status=403)
    await support.post("/users/unfreeze", {"user_id": "u1"} | REASON, 403)
    assert world.charged() == []
    assert [state for state, _ in (await user.states()).values()][:3] == [
        "parked",
        "cancelled",
        "cancelled",
    ]
    log = [
        line for line in await support.all("/audit-log", limit=3) if "Clock" not in line["action"]
    ]
    assert {line["actor"] for line in log} == {"support:night-shift"}
    assert [(line["action"], line["outcome"]) for line in reversed(log)] == [
        ("skipForPayer", "refused"),
        ("cancelForPayer", "done"),
        ("skipForPayer", "done"),
        ("freezeUser", "refused"),
        ("freezeUser", "done"),
        ("releaseParked", "refused"),
        ("unfreezeUser", "refused"),
    ]
    assert log[2]["detail"] == {"user_id": "u1"} | REASON
    for sql in ("delete from audit_log", "update audit_log set outcome = 'refused'"):
        with pytest.raises(Exception, match="append-only"):
            await world.sql(sql)


@pytest.mark.parametrize(("rail", "charged", "sent"), [("card", 0, 1), ("ach", 1, 0), (None, 0, 0)])
async def test_a_held_rail_releases_nothing_until_it_is_lifted(world, rail, charged, sent):
    service = world.service()
    await service.pay(value_date="2027-01-05")
    await service.pay(using=await service.add_account(), value_date="2027-01-06")
    await world.operator.post("/rail-holds", {"rail": rail} | REASON)
    await world.advance("2027-01-06T12:00:00Z")
    assert (len(world.charged()), len(world.provider.transfers())) == (charged, sent)
    assert "rail_held" in await world.alerts()
    await world.operator.post("/rail-holds/lift", REASON)
    await world.advance("2027-01-11")
    assert (await world.count("settled"), await world.alerts()) == (2, [])


async def test_a_forgotten_hold_pages_with_its_money_before_the_cutoff(world):
    await world.service().pay(using=await world.service().add_account(), value_date="2027-01-05")
    await world.operator.post("/rail-holds", {"rail": "ach"} | REASON)
    await world.advance("2027-01-04")
    assert (await world.alerts(), await world.findings()) == (["rail_held"], [])
    await world.advance("2027-01-05T02:00:00Z")
    alerts = {
        a["kind"]: (a["severity"], a["amount_cents"]) for a in await world.operator.all("/alerts")
    }
    assert alerts == {"cutoff_near": ("page", 4500), "rail_held": ("ticket", 4500)}


def test_a_hold_with_no_settings_does_not_make_a_sandbox_and_hold_that(duly):
    assert "No database is set" in duly.run("hold", "--reason", "stop", status=1).stderr


async def test_a_hold_stops_a_payment_that_is_already_on_the_wheel(world, monkeypatch):
    async def hold_first(*claim, real=warehouse.lock_leases):
        world.database.query(
            "insert into rail_holds values ('card', now(), '', '') on conflict do nothing"
        )
        return await real(*claim)

    monkeypatch.setattr(warehouse, "lock_leases", hold_first)
    await world.user().pay()
    await world.settle()
    assert (world.provider.intents(), await world.count("warehoused")) == ([], 1)


async def test_a_hold_on_ach_keeps_its_file_back_too(empty_world, tmp_path):
    world, bank = empty_world, Bank(tmp_path)
    await world.start(**bank.settings(acknowledgement="none"))
    await world.service().pay(using=await world.service().add_account(), value_date="2027-01-05")
    await world.advance("2027-01-04")
    await world.operator.post("/rail-holds", {"rail": "ach"} | REASON)
    await world.advance("2027-01-05")
    assert (bank.pick_up(), await world.count("warehoused")) == ([], 1)
    await world.operator.post("/rail-holds/lift", {"rail": "ach"} | REASON)
    await world.advance("2027-01-07")
    assert (len(bank.pick_up()), await world.count("settled")) == (1, 1)


async def test_a_hold_on_ach_keeps_back_a_file_that_is_made_already(empty_world, bank):
    world = empty_world
    repair = await stuck_file(world, bank, "ready")
    await world.operator.post("/rail-holds", {"rail": "ach"} | REASON)
    repair()
    await world.advance("2027-01-05T03:25:00Z")
    assert (bank.pick_up(), await world.count("submitted")) == ([], 1)
    await world.operator.post("/rail-holds/lift", {"rail": "ach"} | REASON)
    await world.advance("2027-01-05T03:28:00Z")
    assert len(bank.pick_up()) == 1


async def test_every_table_and_action_names_a_route_and_its_fields(world):
    api = await world.operator.get("/openapi.json")
    for listing in LISTINGS.values():
        asked = {listing.filters[0].name: "u1"} if listing.hint else listing.always
        assert listing.key in await world.operator.get(listing.path, **asked)
    for action in ACTIONS.values():
        verbs = api["paths"][action.path.replace("{provider_ref}", "{id}")]
        route = verbs["post" if action.done else "get"]
        body = orjson.dumps(route.get("requestBody", {})).decode()
        schemas = [s for name, s in api["components"]["schemas"].items() if f'/{name}"' in body]
        taken = {name for schema in schemas for name in schema["properties"]}
        taken |= {parameter["name"] for parameter in route.get("parameters", ())}
        assert all(f.name in taken or f"{{{f.name}}}" in action.path for f in action.fields)


async def test_the_terminal_shows_what_is_wrong_and_fixes_it(world, duly):
    async def ops(*args, status=0):
        return (await trio.to_thread.run_sync(lambda: duly.run(*args, status=status))).stdout

    duly.env |= {
        "DULY_MODE": "sandbox",
        "DULY_DATA_DIR": str(world.folder),
        "DULY_DATABASE_URL": world.database.url,
        "DULY_CONSOLE__URL": world.running[0].daemon.admin_url,
    }
    payment = await world.user().pay(value_date="2027-01-05", merchant="[red]Gym")
    await ops("hold", "card", "--reason", "a drill")
    await ops("ops", "advance", "2027-01-09T12:00")
    said = await ops("ops", "status", status=1)
    assert ("PAGE overdue: 1, $45.00" in said, "a drill" in said) == (True, True)
    await ops("hold", "card", "--reason", "suspected fraud")
    await ops("ops", "lift", "card", "--reason", "it is over", status=1)
    fraud = (await world.operator.all("/rail-holds"))[1]["id"]
    assert "still held" in await ops("ops", "lift", "--id", fraud, "--reason", "it was not")
    await ops("ops", "lift", "card", "--reason", "it is over")
    await world.settle()
    parked = await ops("ops", "parked")
    assert f"{payment['id']}   $45.00 to [red]Gym" in parked
    assert "too_late" in parked
    await ops("ops", "release", payment["id"])
    await world.settle()
    assert "[red]Gym: Settled" in await ops("ops", "payment", payment["id"])
    assert "Visa ending 4242" in await ops("ops", "user", "U1")
    assert "45.00" in await ops("ops", "books", "--from", "2027-01-01", "--to", "2027-01-09")
    await ops("ops", "books", "--from", "2027-01-09", "--to", "2027-01-01", status=1)
    await ops("ops", "release", payment["id"], status=1)
    await world.sql(
        "insert into restore_holds (evidence) values ('the data was loaded from a dump')"
    )
    assert "Evidence: the data was loaded" in await ops("ops", "status", status=1)
    await ops("ops", "lift-restore-hold", "--reason", "all is redone")
    assert not await world.is_held()
    for cents in range(100, 106):
        await world.user().pay(value_date="2027-01-12", amount_cents=cents)
    await world.jump("2027-01-20T17:00:00Z")
    await world.settle()
    assert "Among them: " in await ops("ops", "status")


async def test_check_says_what_to_fix(empty_world, duly, tmp_path):
    async def check(**env):
        done = await trio.to_thread.run_sync(lambda: duly.run("check", "--json", status=1, **env))
        return {
            r["name"]: None if r["ok"] else r["detail"] for r in orjson.loads(done.stdout)["checks"]
        }

    assert "DULY_ENCRYPTION_KEYS" in (await check(DULY_MODE="live"))["Settings"]
    mail = MailServer(tmp_path)
    empty_world.database.drop()
    empty_world.database.create()  # with no schema
    duly.env |= LIVE | {"DULY_DATABASE_URL": empty_world.database.url}
    duly.env |= {f"DULY_MAIL__{name.upper()}": str(value) for name, value in mail.settings.items()}
    found = await check()
    assert "duly migrate" in found["Database"]
    assert ("DULY_MAIL__" in found["Mail"], "DULY_OAUTH__ISSUER" in found["Issuer"]) == (True, True)
    duly.run("migrate")
    mail.start()
    found = await check(DULY_BANK__KEY="sk_test_x", DULY_BANK__URL=empty_world.provider.url, **BANK)
    mail.stop()
    assert {name for name, detail in found.items() if detail} == {"Issuer", "Durability", "Cards"}
    assert ("fsync" in found["Durability"], "Bank" in found) == (True, True)
    assert "another key" in (await check(DULY_ENCRYPTION_KEYS="b" * 43 + "="))["Database"]


async def test_a_log_line_about_a_payment_names_it_with_its_shard_and_epoch(world, capfd):
    configure_logs("info")
    world.provider.faults(errors_before=1)
    await world.load([csv_row("u1")])
    await world.advance("2027-01-05T11:00:00.5Z")
    lines = map(orjson.loads, capfd.readouterr().err.splitlines())
    line = next(line for line in lines if line["event"] == "no answer yet")
    ((id, shard),) = await world.sql("select id::text, shard from payments")
    assert (line["payment"], line["shard"], line["epoch"]) == (id, shard, 1)
