"""One user's damaged row or costly request must not stop or slow anyone else."""

import time

import pytest
import trio

from daemon.api.rate_limits import TimeLimiter
from tests.rig.clients import eventually
from timers.series import Series

MONTHLY = {"every": "month"}
CLOSE = {"date": "2027-01-13", "closed": True, "reason": "A day of mourning"}
DAMAGE = {
    "zone": "update payments set captured_zone = 'Mars/Olympus' where user_id = 'bad';"
    "update schedules set time_zone = 'Mars/Olympus' where user_id = 'bad'",
    "timing": """update payments set timing = '{"target": 7}' where user_id = 'bad'""",
    "series": """update schedules set series = '{"repeat": 7}' where user_id = 'bad'""",
}


@pytest.mark.parametrize("damage", DAMAGE)
async def test_everyone_else_is_moved_reminded_and_paid_despite_a_damaged_row(world, damage):
    for name in ("bad", "good"):
        service = world.service(name)
        await service.schedule("2027-01-13", MONTHLY, using=await service.add_account())
    world.database.query(DAMAGE[damage])
    assert (await world.operator.post("/calendars/ach/changes", CLOSE))["count"] >= 1
    await world.advance("2027-01-16")
    good = world.service("good")
    assert (await good.states())["2027-01-13"] == ("settled", None)
    assert {"date_changed", "reminder", "paid"} <= {each["kind"] for each in await good.told()}
    assert "parked" in await world.alerts()
    for path in ("/metrics", "/", "/console/parked", "/forecast"):
        assert (await world.operator.request("GET", path)).status_code == 200, path


async def test_a_damaged_notice_becomes_a_dead_letter_and_the_others_go(world):
    for name in ("bad", "u1"):
        await world.service(name).put("/v1/user", {"email": f"{name}@example.com"})
    await world.sql(
        "insert into outbox (user_id, id, kind, facts) "
        """values ('bad', gen_random_uuid(), 'paid', '{"amount_cents": "many"}')"""
    )
    await world.paid_by_card()
    await eventually(world.mailbox)
    assert await world.alerts() == ["dead_letters"]
    (letter,) = await world.operator.all("/dead-letters")
    assert (letter["user_id"], "damaged" in letter["error"]) == ("bad", True)
    await world.operator.post("/dead-letters/replay")
    await world.settle()
    assert await world.alerts() == ["dead_letters"]


async def test_costly_requests_are_refused_for_their_user_alone(world, monkeypatch):
    def costly(series, at, real=Series.ended):
        until = time.thread_time() + 0.05
        while time.thread_time() < until:
            pass
        return real(series, at)

    monkeypatch.setattr(Series, "ended", costly)
    monkeypatch.setattr(f"{TimeLimiter.__module__}._SHARE_OF_TIME", 0.0001)
    terms = {"start": "2027-02-05", "repeat": MONTHLY}
    asked = [
        await world.service("greedy").request("POST", "/v1/schedules/preview", terms)
        for _ in range(2)
    ]
    assert [each.status_code for each in asked] == [200, 429]
    await world.service("modest").post("/v1/schedules/preview", terms, 200)


async def test_writes_that_wait_for_one_user_leave_connections_for_the_others(world):
    await world.service("busy").put("/v1/user", {})
    waiting = (
        "select 1 from pg_stat_activity "
        "where wait_event_type = 'Lock' and datname = current_database()"
    )
    async with (
        trio.open_nursery() as nursery,
        world.services.store.another_pool(1, 30) as other,
        other.transaction("test") as tx,
    ):
        await tx.value("select id from users where id = 'busy' for update")
        for _ in range(6):
            nursery.start_soon(world.service("busy").put, "/v1/user", {"name": "B"})
        await eventually(lambda: len(world.database.query(waiting).split()) >= 2)
        await world.service("other").put("/v1/user", {"name": "O"})
        assert len(world.database.query(waiting).split()) == 2


async def test_a_payment_that_waits_for_a_daily_limit_is_announced_once(world):
    service = world.service()
    await service.put("/v1/user", {"daily_limit_cents": 4500})
    for number in range(4):
        await service.pay(value_date="2027-01-05", reference=str(number))
    await world.advance("2027-01-09")
    told = await service.told("date_changed")
    assert (len(world.charged()), len(told)) == (4, 3)
    assert "it goes on the first day that has" in " ".join(told[0]["text"].split())


@pytest.mark.parametrize("character", ["\ufdfd", "\N{SMILING FACE WITH HEART-SHAPED EYES}"])
async def test_text_that_is_long_when_spelt_out_still_has_its_documents(world, character):
    service, text = world.service(), character * 140
    await service.put("/v1/user", {"name": text})
    items = [{"description": text, "amount_cents": 4500}]
    payment = await service.pay(merchant=text, reference=text, line_items=items)
    await world.settle()
    for path in (
        f"/v1/payments/{payment['id']}/receipt",
        f"/v1/payments/{payment['id']}/invoice",
        "/v1/statements/2027-01",
    ):
        assert (await service.request("GET", path, format="pdf")).content.startswith(b"%PDF"), path
