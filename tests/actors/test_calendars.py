import pytest

from tests.rig.clients import fields_of

CLOSE = {"date": "2027-01-13", "closed": True, "reason": "A national day of mourning"}


async def dates(payer):
    return {
        p["merchant"]: (p["value_date"][-2:], p["window_date"][-2:]) for p in await payer.payments()
    }


async def test_a_closure_is_previewed_and_then_moves_what_waits_and_tells_its_users(world):
    payer = world.service()
    account = await payer.add_account()
    await world.advance("2027-01-12T10:30:00Z")
    for name, fields in {
        "released": {},
        "on the day": {"value_date": "2027-01-13", "time": "15:00"},
        "the day after": {"value_date": "2027-01-14"},
        "later": {"value_date": "2027-01-20"},
        "a wire": {"value_date": "2027-01-13", "rail": "wire", "direction": "credit"},
    }.items():
        await payer.pay(using=account, merchant=name, **fields)
    await world.settle()
    before = await dates(payer)

    preview = await world.staff("support").post("/calendars/ach/preview", CLOSE)
    assert (preview["count"], await dates(payer)) == (1, before)  # the other only goes sooner
    applied = await world.operator.post("/calendars/ach/changes", CLOSE)
    assert applied == preview
    assert await dates(payer) == before | {
        "on the day": ("14", "12"),
        "the day after": ("14", "12"),
    }
    assert await world.notices() == ["date_changed"]
    versions = {p["merchant"]: p["calendar_version"] for p in await payer.payments()}
    assert (versions["released"], versions["on the day"], versions["a wire"]) == (1, 2, 1)
    latest = (await world.operator.get("/calendars/ach"))["versions"][-1]
    assert (latest["actor"], latest["reason"]) == ("operator:night-shift", CLOSE["reason"])

    await world.advance("2027-01-21")
    assert (await world.sessions("ach", "2027-01-13"), await world.count("settled")) == ({}, 5)
    assert await world.findings() == []


async def test_removing_a_closure_brings_payments_back_and_opens_the_day(world):
    payer = world.service()
    await payer.schedule(
        "2027-01-18",
        {"every": "month"},
        using=await payer.add_account(),
        merchant="Rent",
        same_day=True,
    )
    await world.advance("2027-01-16")
    reopen = {"date": "2027-01-18", "closed": False, "reason": "Open after all"}
    assert (await world.operator.post("/calendars/ach/changes", reopen))["count"] == 1
    await world.advance("2027-01-18T12:00:00Z")
    assert [t["preferred_effective_date"]["date"] for t in world.provider.transfers()] == [
        "2027-01-18"
    ]


async def test_a_payment_that_the_change_missed_is_redated_before_it_can_go(world):
    payer = world.service()
    await payer.pay(using=await payer.add_account(), value_date="2027-01-13", merchant="Rent")
    await world.advance("2027-01-12T10:30:00Z")
    async with world.services.store.database.transaction("test") as tx:
        await tx.rows("select from payments for update")
        assert (await world.operator.post("/calendars/ach/changes", CLOSE))["count"] == 0
    await world.advance("2027-01-12")
    assert [t["preferred_effective_date"]["date"] for t in world.provider.transfers()] == [
        "2027-01-14"
    ]
    assert await world.notices() == ["date_changed"]


async def test_closing_today_stops_its_sessions_and_one_operator_cannot_restart_them(world):
    await world.advance("2027-01-13T12:00:00Z")
    await world.operator.post("/calendars/ach/changes", CLOSE)
    assert set((await world.sessions("ach", "2027-01-13")).values()) == {"closed"}
    await world.operator.post("/calendars/ach/changes", CLOSE | {"closed": False})
    await world.settle()
    assert set((await world.sessions("ach", "2027-01-13")).values()) == {"closed"}


@pytest.mark.parametrize(
    ("rail", "change", "status"),
    [
        ("card", {}, 422),
        ("ach", {"date": "2026-12-30"}, 422),
        ("ach", {"date": "2027-01-16"}, 422),
        ("ach", {"date": "2027-01-18"}, 409),
        ("ach", {"reason": " "}, 422),
    ],
)
async def test_a_change_that_makes_no_sense_changes_nothing(world, rail, change, status):
    assert fields_of(
        await world.operator.post(f"/calendars/{rail}/changes", CLOSE | change, status)
    )
    assert (await world.operator.get("/calendars/ach"))["version"] == 1
