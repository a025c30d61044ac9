"""An export makes another site pay the same, or names what it has left out."""

import csv

import pytest

from actors.commands.schedule_imports.rows import Missed
from daemon.cli import exports
from daemon.errors import CannotProceed
from tests.rig.clients import STOLEN
from tests.rig.examples import make
from tests.rig.nacha import FILES


async def export(world):
    """Returns the header, the rows, and each omission as its schedule's name and its cause."""
    omitted, store = [], world.services.store
    async with store.database.snapshot(long=True) as tx:
        chunks = exports.schedules_as_csv(
            tx, store.vault, None, lambda schedule, why: omitted.append((schedule.name, why))
        )
        header, *rows = b"".join([chunk async for chunk in chunks]).decode().splitlines()
    return header, rows, omitted


async def start_another_site(world, now, **settings):
    await world.stop()
    world.database.drop()
    world.database.create()
    await world.start(
        clock_start=now, nacha={"record_folder": world.folder / "another record"}, **settings
    )


@pytest.mark.parametrize("settings", [{}, FILES], ids=["increase", "nacha"])
async def test_an_export_imports_elsewhere_to_the_same_payments_and_none_twice(
    empty_world, settings
):
    world = empty_world
    await world.start(**settings)
    service, monthly = world.service(), {"every": "month"}
    mandate = {"how": "written", "given_at": "2026-06-01T15:00:00Z", "max_amount_cents": 9000}
    account = await service.add_account(account_number="000123456", mandate=mandate)
    items = [{"description": "All of it", "amount_cents": 4500}]
    await service.schedule("2027-01-05", monthly | {"count": 4}, name="=1+1", line_items=items)
    await service.schedule(
        "2027-01-01", monthly | {"business_days": [-1]}, using=account, name="'-x"
    )
    await service.schedule(
        "2027-01-04", {"rrule": "FREQ=WEEKLY;INTERVAL=2"}, time="09:30", priority=2
    )
    await service.schedule("2027-03-03", using=account, direction="credit", same_day=True)
    await make(service, "Rent")
    await make(service, "Visa")
    edited, paused = (
        await service.monthly("2027-01-06", count=5),
        await service.monthly("2027-01-20"),
    )
    await world.advance("2027-01-10")
    await service.patch(edited, {"repeat": monthly | {"days": [25], "count": 5}})
    await service.post(f"{edited}/skip", {"due_date": "2027-03-25"})
    await service.post(f"{paused}/pause", {"until": "2027-03-01"})

    header, rows, omitted = await export(world)
    assert [name for name, _ in omitted] == ["Visa"]

    def described(schedules, methods):
        last4 = {method["id"]: (method["last4"], method["mandate"]) for method in methods}
        return {
            s["name"]: (
                {k: v for k, v in s.items() if k not in ("id", "captured_at", "repeat")}
                | {"payment_method_id": last4[s["payment_method_id"]]}
                | {"next_payments": [p | {"id": None} for p in s["next_payments"]]}
            )
            for s in schedules
            if s["name"] != "Visa"
        }

    before = described(await service.all("/v1/schedules"), await service.all("/v1/payment-methods"))
    await start_another_site(world, await world.now(), **settings)
    await world.load(rows, header)
    after = described(await service.all("/v1/schedules"), await service.all("/v1/payment-methods"))
    assert after == before


async def test_a_limit_and_a_schedules_choices_are_carried_and_a_missed_date_is_not_lost(world):
    service = world.service()
    await service.put("/v1/user", {"daily_limit_cents": 5000})
    await service.monthly("2027-01-05")
    await world.sql("update schedules set retry = false, payer_may_edit = true")
    header, rows, omitted = await export(world)
    assert omitted == []
    await start_another_site(world, "2027-01-07T12:00:00Z")
    with pytest.raises(CannotProceed, match="due on 2027-01-05"):
        await world.load(rows, header)
    await world.load(rows, header, missed=Missed.SKIP)
    assert (await service.get("/v1/user"))["daily_limit_cents"] == 5000
    assert await world.sql("select retry, payer_may_edit from schedules") == [(False, True)]

    await world.service("u2").put("/v1/user", {"daily_limit_cents": 9000})
    with pytest.raises(CannotProceed, match="line 2, daily_limit"):
        await world.load([rows[0].replace('"u1"', '"u2"')], header)


async def test_what_no_row_can_say_is_left_out_and_named(world):
    monthly = {"every": "month"}
    for name in ("frozen", "closed", "raised", "plain"):
        await world.service(name).schedule("2027-01-20", monthly, name=name)
    for name in ("frozen", "closed"):
        await world.service(name).put("/v1/user", {"status": name})
    earlier = [{"before": "2027-02-20", "amount_cents": 4000}]
    await world.sql("update schedules set earlier_amounts = $1 where name = 'raised'", earlier)
    service = world.service()
    stolen = await service.add_card(STOLEN)
    declined = await service.schedule("2027-01-05", monthly, name="declined", using=stolen)
    await service.schedule("2027-01-06", name="parked", using=stolen)
    await world.advance("2027-01-06")
    new_card = {"payment_method_id": await service.card()}
    await service.patch(f"/v1/schedules/{declined['id']}", new_card, retry=False)
    await world.sql("update payments set dismissed = false where state = 'failed'")

    header, rows, omitted = await export(world)
    assert sorted(row["name"] for row in csv.DictReader([header, *rows])) == ["declined", "plain"]
    causes = {
        "frozen": "its user is frozen",
        "closed": "its user is closed",
        "raised": "dates before 2027-02-20",
        "declined": "it is failed",
        "parked": "it is parked",
    }
    assert {name: causes[name] in why for name, why in omitted} == dict.fromkeys(causes, True)
