"""One user's costly request must not stop or slow anyone else."""

import time
from urllib.parse import urlsplit

import pytest
import trio

from actors.commands import upcoming
from actors.commands.methods import lifecycle
from daemon.api.rate_limits import TimeLimiter
from daemon.api.user import batches
from tests.rig.clients import eventually
from tests.rig.nacha import payroll
from timers.series import Series

MONTHLY = {"every": "month"}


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


async def test_reads_that_wait_for_one_user_leave_connections_for_the_others(world):
    async with (
        trio.open_nursery() as nursery,
        world.services.store.another_pool(1, 30) as other,
        other.transaction("test") as tx,
    ):
        await tx.script("lock table batches")
        for _ in range(6):
            nursery.start_soon(world.service("busy").get, "/v1/batches")
        await eventually(world.database.has_a_blocked_query)
        await world.service("other").get("/v1/user")


async def test_work_that_pauses_often_is_counted_and_a_payers_costly_read_is_stopped(
    world, monkeypatch
):
    async def endless(*_):
        while True:
            await trio.lowlevel.checkpoint()

    monkeypatch.setattr(upcoming, "search", endless)
    monkeypatch.setattr(f"{TimeLimiter.__module__}._COSTLY_SECONDS", 0.05)
    monkeypatch.setattr(f"{TimeLimiter.__module__}._SHARE_OF_TIME", 0.0001)
    assert "takes too long" in (await world.user().get("/v1/payments", 422))["detail"]
    await world.user().get("/v1/user", 429)
    await world.user("u2").get("/v1/user")
    await world.user().put("/v1/user", {"name": "Still heard"})


async def test_a_schedules_changes_of_amount_are_bounded(world, monkeypatch):
    monkeypatch.setattr("actors.rules.schedules.edits._MOST_AMOUNTS", 2)
    path = await world.user().monthly("2027-01-05")
    for month, status in ((3, 200), (4, 200), (5, 422)):
        change = {"amount_cents": 4000 + month, "effective_from": f"2027-0{month}-01"}
        await world.user().patch(path, change, status)


async def test_a_file_of_blank_lines_or_empty_batches_is_refused_unread(world):
    header, batch, *rest = payroll([("22", "1001", 100, "A")]).splitlines(True)
    control = f"8200{'':0>40}{'':50}\n".encode()
    for filler in (b"\n", batch + control):
        content = b"".join([header, filler * 30_000, batch, *rest])
        assert "lines have no entry" in (await world.service().send_file(content, 422))["detail"]


async def test_a_cancel_does_not_wait_behind_its_users_slow_requests(world):
    service, services = world.service(), world.services
    payment = await service.pay(value_date="2027-01-05")
    async with (
        services.read_turns.of("u1"),
        services.making_turns.of("u1"),
        services.making_turns.of("u1"),
    ):
        assert (await service.delete(f"/v1/payments/{payment['id']}"))["state"] == "cancelled"


async def test_a_replacement_of_more_than_the_limit_is_refused_and_changes_nothing(
    world, monkeypatch
):
    monkeypatch.setattr(lifecycle, "MOST_USES", 2)
    service = world.service()
    old, new = await service.add_account("1111"), await service.add_account("2222")
    made = [await service.pay(using=old, value_date="2027-02-01") for _ in range(3)]
    path = f"/v1/payment-methods/{old}"
    refusal = await service.delete(path, status=409, replacement_id=new)
    assert "up to 2 schedules and waiting payments" in refusal["detail"]
    assert {payment["payment_method_id"] for payment in await service.payments()} == {old}
    await service.delete(f"/v1/payments/{made[0]['id']}")
    await service.delete(path, replacement_id=new)


async def test_large_replacements_wait_for_each_other_and_a_small_one_does_not(world, monkeypatch):
    monkeypatch.setattr(lifecycle, "_MANY_USES", 2)

    async def replace_after(uses):
        service = world.service(f"with {uses}")
        old, new = await service.add_account("1111"), await service.add_account("2222")
        for _ in range(uses):
            await service.pay(using=old, value_date="2027-02-01")
        await service.delete(f"/v1/payment-methods/{old}", replacement_id=new)

    async with trio.open_nursery() as nursery, world.services.long_replacements:
        nursery.start_soon(replace_after, 2)
        await eventually(lambda: world.services.long_replacements.statistics().tasks_waiting)
        await replace_after(1)
    assert await world.sql("select count(*) from payment_methods where status = 'deleted'") == [
        (2,)
    ]


@pytest.mark.parametrize(
    ("limit", "cause"), [("_SILENCE_SECONDS", "Nothing of the body"), ("_UPLOAD_MINUTES", "within")]
)
async def test_an_upload_that_stalls_or_trickles_gives_up_its_place(
    world, monkeypatch, limit, cause
):
    monkeypatch.setattr(batches, limit, 0.001)
    token, address = world.token("bank", "service"), urlsplit(world.running[0].daemon.api_url)
    head = f"POST /v1/batches?user_id=u1 HTTP/1.1\r\nHost: duly\r\nAuthorization: Bearer {token}"
    async with await trio.open_tcp_stream(address.hostname, address.port) as stream:
        await stream.send_all(f"{head}\r\nContent-Length: 940\r\n\r\n101".encode())
        answer = b""
        while b"detail" not in answer:
            answer += await stream.receive_some() or b"no detail"
    assert answer.startswith(b"HTTP/1.1 408")
    assert cause in answer.decode()
