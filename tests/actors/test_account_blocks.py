"""A return blocks an account by its number, and a revoked mandate is replaced only by a new one."""

import re

import pytest

from actors.pipeline.banks import account_propagation
from daemon.errors import CannotProceed
from tests.rig.clients import fields_of
from tests.rig.extras import ROOT
from tests.rig.nacha import REASON, payroll
from tests.rig.returning import by_either_provider, start_with

OLD_MANDATE = {"how": "written", "given_at": "2026-12-01T15:00:00Z"}
SHEET = (
    "user_id,name,amount,start,repeat,direction,routing_number,account_number,"
    "mandate_how,mandate_given_at"
)


async def debit(service, ending="1234", value_date="2027-01-05"):
    return await service.pay(using=await service.add_account(ending), value_date=value_date)


async def statuses(service):
    methods = await service.all("/v1/payment-methods")
    return [method["status"] for method in sorted(methods, key=lambda m: m["created_at"])]


async def outcome(service, payment):
    payment = await service.payment(payment)
    return payment["state"], payment["reason"]


@by_either_provider
async def test_a_death_a_wrong_bank_or_suspected_fraud_blocks_the_account_and_alerts_staff(
    empty_world, bank, provider
):
    world, other_end = empty_world, await start_with(provider, empty_world, bank)
    cases = {
        "1012": (["R12"], "invalid_bank", ("parked", "method_blocked")),
        "1013": (["R13"], "invalid_bank", ("parked", "method_blocked")),
        "1014": (["R14"], "deceased", ("parked", "mandate_revoked")),
        "1015": (["R15"], "deceased", ("parked", "mandate_revoked")),
        "1017": (["R17", "QUESTIONABLE ITEM"], "questionable", ("parked", "mandate_revoked")),
        "2017": (["R17", "BAD FIELD"], "returned", ("settled", None)),
    }
    for ending in cases:
        service = world.service(ending)
        twice = {"every": "week", "count": 2}
        await service.schedule("2027-01-05", twice, using=await service.add_account(ending))
    await world.advance("2027-01-06")
    await other_end.send_back(*[(e, *cases[e.account_number[-4:]][0]) for e in other_end.sent()])
    assert "break" in await world.alerts()
    await world.advance("2027-01-13")
    for ending, (_, reason, then) in cases.items():
        states = await world.service(ending).states()
        assert states == {"2027-01-05": ("returned", reason), "2027-01-12": then}
    found = sorted((each["user_id"], each["kind"]) for each in await world.operator.all("/breaks"))
    assert found == [(ending, "account_blocked") for ending in list(cases)[:5]]
    assert len(other_end.sent()) == len(cases) + 1


@by_either_provider
async def test_after_an_unauthorised_return_every_route_needs_a_mandate_given_since(
    empty_world, bank, provider
):
    world, other_end = empty_world, await start_with(provider, empty_world, bank)
    service = world.service()
    blocked = (await debit(service))["payment_method_id"]
    await debit(service, "5678")
    await world.advance("2027-01-06")
    await other_end.send_back(*zip(other_end.sent(), ["R07", "R10"], strict=True))
    await world.advance("2027-01-07")

    for again in (service, world.service("u2")):
        for ending in ("1234", "5678"):
            assert fields_of(await again.add_account(ending, 422)) == ["mandate"]
    await service.add_account(status=422, mandate=OLD_MANDATE)
    await service.add_account(status=422, account_number="00987651234", account_type="savings")
    unverified = await service.add_account(verified=False)
    await service.post(f"/v1/payment-methods/{unverified}/verify", None, 422)
    await service.post(f"/v1/payment-methods/{blocked}/verify", None, 409)
    await service.post(f"/v1/payment-methods/{blocked}/verify", {"mandate": OLD_MANDATE}, 422)

    row = "u3,Gym,45.00,2027-01-12,once,debit,021000021,987651234"
    for mandate in (",", "written,2026-12-01"):
        with pytest.raises(CannotProceed, match=r"line 2.*its holder gave after 2027-01-06"):
            await world.load([f"{row},{mandate}"], SHEET)
    dues = payroll([("27", "987651234", 111, "A SAMPLE")], "270112", about="DUES")
    assert "will be parked" in str(await (await world.service("u4").originator()).send_file(dues))
    await world.advance("2027-01-13")
    assert await world.service("u4").states() == {"2027-01-12": ("parked", "mandate_revoked")}
    assert len(other_end.sent()) == 2

    new = {"how": "written", "given_at": "2027-01-07T15:00:00Z"}
    await service.post(f"/v1/payment-methods/{blocked}/verify", {"mandate": new})
    for method in (blocked, await service.add_account(mandate=new)):
        await service.pay(using=method, value_date="2027-01-15")
    await world.load([f"{row.replace('01-12', '01-15')},written,2027-01-08"], SHEET)
    await world.advance("2027-01-16")
    assert len(other_end.sent()) == 5


@by_either_provider
async def test_a_return_blocks_every_method_that_it_is_evidence_against(
    empty_world, bank, provider
):
    world, other_end = empty_world, await start_with(provider, empty_world, bank)
    codes = {"1010": "R10", "1002": "R02", "1003": "R03"}
    for ending in codes:
        await debit(world.service(ending), ending)
        await world.service(ending).add_account(ending, holder_name="Another Spelling")
        await world.service(f"spouse{ending}").add_account(ending)
        await world.service(f"employer{ending}").add_account(ending, verified=False)
    await world.service("1010").add_account("1010", routing_number="011000015")
    await world.advance("2027-01-06")
    await other_end.send_back(*[(e, codes[e.account_number[-4:]]) for e in other_end.sent()])
    found = {
        ending: [await statuses(world.service(who + ending)) for who in ("", "spouse", "employer")]
        for ending in codes
    }
    assert found == {
        "1010": [["blocked", "blocked", "active"], ["blocked"], ["active"]],
        "1002": [["blocked", "blocked"], ["blocked"], ["blocked"]],
        "1003": [["blocked", "blocked"], ["active"], ["active"]],
    }

    wages = payroll([("22", "987651002", 111, "A SAMPLE")], "270112")
    await world.service("later").post("/v1/batches", wages)
    await world.service("later").add_account("1002")
    await world.advance("2027-01-07")
    assert await statuses(world.service("later")) == ["blocked", "active"]


@by_either_provider
async def test_a_return_of_an_adopted_debit_blocks_the_account_that_was_entered_again(
    empty_world, bank, provider
):
    world, other_end = empty_world, await start_with(provider, empty_world, bank)
    service, backup = world.service(), world.database.dump()
    await debit(service)
    await world.advance("2027-01-06")
    await world.restore(backup, **other_end.settings)
    await world.settle()
    await world.operator.post("/hold/lift", REASON)
    later = await debit(service, value_date="2027-01-12")
    await other_end.send_back((other_end.sent()[0], "R10"))
    await world.advance("2027-01-13")
    assert await outcome(service, later) == ("parked", "mandate_revoked")
    assert len(other_end.sent()) == 1


async def test_an_import_revives_its_own_blocked_method_only_with_a_new_mandate(empty_world, bank):
    world, other_end = empty_world, await start_with("nacha", empty_world, bank)
    biller = await world.service("biller").originator()

    def dues(effective, made):
        return payroll([("27", "987655678", 111, "A SAMPLE")], effective, made, about="DUES")

    def row(start, mandate):
        return [f"u1,Gym {start},45.00,{start},once,debit,021000021,987651234,written,{mandate}"]

    await biller.post("/v1/batches", dues("270105", "2701010900"))
    await world.load(row("2027-01-05", "2026-12-01"), SHEET)
    await world.advance("2027-01-06")
    await other_end.send_back(*[(entry, "R07") for entry in other_end.sent()])
    await world.advance("2027-01-08")

    (method,) = await biller.all("/v1/payment-methods")
    await biller.delete(f"/v1/payment-methods/{method['id']}")
    await biller.post("/v1/batches", dues("270112", "2701080900"))
    with pytest.raises(CannotProceed, match="its holder gave after"):
        await world.load(row("2027-01-12", "2026-12-01"), SHEET)
    await world.load(row("2027-01-12", "2027-01-08"), SHEET)
    await world.advance("2027-01-13")
    assert (await biller.states())["2027-01-12"] == ("parked", "mandate_revoked")
    assert [entry.account_number for entry in other_end.sent()[2:]] == ["987651234"]


async def test_an_account_that_is_known_only_by_its_token_is_blocked_too(empty_world, bank):
    world, other_end = empty_world, await start_with("increase", empty_world, bank)
    await debit(world.service())
    await world.advance("2027-01-06")
    await other_end.send_back((other_end.sent()[0], "R10"))
    numbers = {"routing_number": "021000021", "account_number": "987651234", "description": "x"}
    made = await world.http.post(
        f"{world.provider.url}/external_accounts",
        json=numbers,
        headers={"Authorization": "Bearer x"},
    )
    await world.advance("2027-01-09")
    await world.load(
        [f"u2,Gym,45.00,2027-01-12,once,debit,021000021,{made.json()['id']},1234"],
        "user_id,name,amount,start,repeat,direction,routing_number,gateway_token,last4",
    )
    await world.advance("2027-01-13")
    assert await world.service("u2").states() == {"2027-01-12": ("parked", "mandate_revoked")}


@by_either_provider
async def test_returns_from_before_accounts_had_digests_still_need_a_new_mandate(
    empty_world, bank, provider
):
    """The migration's own statements are run on what the earlier schema would have held."""
    world, other_end = empty_world, await start_with(provider, empty_world, bank)
    service = world.service()
    await debit(service), await debit(service, "5678")
    await world.advance("2027-01-06")
    await other_end.send_back(*zip(other_end.sent(), ["R10", "R15"], strict=True))
    await world.sql("delete from account_blocks")
    for again in (service, world.service("u2")):
        await again.add_account(), await again.add_account("5678")
    await world.stop()
    migration = (ROOT / "storage" / "migrations" / "0006_account_blocks.sql").read_text()
    world.database.query(
        "set session_replication_role = replica;"
        "update payment_methods set account_digest = null;"
        "update attempts set reason = 'returned' where reason = 'deceased';"
        + "".join(re.findall("(?s)insert into account_blocks.*?;", migration))
    )
    await world.start(**other_end.settings)
    await service.add_account(status=422)
    await world.settle()
    assert await statuses(service) + await statuses(world.service("u2")) == ["blocked"] * 6
    await world.service("u3").add_account("5678", status=422)


async def test_an_account_that_cannot_be_read_is_a_break_and_the_others_are_still_blocked(
    empty_world, bank, monkeypatch
):
    monkeypatch.setattr(account_propagation, "_PAGE", 1)
    world, other_end = empty_world, await start_with("increase", empty_world, bank)
    await debit(world.service())
    await world.advance("2027-01-06")
    await other_end.send_back((other_end.sent()[0], "R10"))
    await world.sql("update account_blocks set reason = 'outside_terms', account_digest = 'x'")
    await world.service("unreadable").add_account("0001")
    await world.service("u2").add_account()
    ((token, method_id),) = await world.sql(
        "select token, id from payment_methods where user_id = 'unreadable'"
    )
    world.provider.down = token
    await world.sql("update payment_methods set account_digest = null")
    await world.sql(
        "update account_blocks set reason = 'unauthorized', account_digest = null, "
        "identified_at = null"
    )
    await world.sql(
        "insert into account_blocks (subject, reason, user_id, payment_method_id, returned_at) "
        "values ('a', 'unauthorized', 'unreadable', $1, business_now())",
        method_id,
    )
    for _ in range(10):
        await world.settle()
    assert await statuses(world.service("u2")) == ["blocked"]
    found = [(each["kind"], each["user_id"]) for each in await world.operator.all("/breaks")]
    assert found == [("unapplied", "unreadable")] * 2
