"""What happens just past the limits that the manual states."""

from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import pytest
import trio
from fastapi import HTTPException, Request

from actors.commands.batches import loading
from actors.commands.originators import permissions
from actors.processors.nacha.inbound import inbox
from daemon.api import rate_limits
from daemon.api.middleware import read_body
from tests.rig.clients import eventually
from tests.rig.nacha import in_one_file, pay, payroll, records, reply, states

WAGE = ("22", "70001234", 1000, "WORKER")


async def test_a_request_gets_429_after_ten_seconds_of_waiting_for_its_turn(autojump_clock):
    turns = rate_limits.Turns(1)
    async with turns.of("u1"):
        for seconds in (10, 20):  # the first refusal must not free a turn that it never had
            with pytest.raises(HTTPException, match=r"429: .* still running") as refusal:
                async with turns.of("u1"):
                    pass
            assert (trio.current_time(), refusal.value.headers) == (seconds, {"Retry-After": "5"})
    async with turns.of("u1"):
        assert trio.current_time() == 20


async def test_a_body_that_trickles_gets_408_after_ten_seconds(autojump_clock):
    async def receive():
        await trio.sleep(3)  # on the test's own clock
        return {"type": "http.request", "body": b" ", "more_body": trio.current_time() < 60}

    with pytest.raises(HTTPException, match=r"408: .* within 10 seconds"):
        await read_body(Request({"type": "http"}, receive))
    assert trio.current_time() == 10


async def stall_uploads(world, stack, user_ids):
    """Begin an upload for each of these users, which keeps its place until the stack is closed."""
    token, address = world.token("bank", "service"), urlsplit(world.running[0].daemon.api_url)
    headers = f"Host: duly\r\nAuthorization: Bearer {token}\r\nContent-Length: 940\r\n\r\n"
    for user_id in user_ids:
        stream = await trio.open_tcp_stream(address.hostname, address.port)
        await stack.enter_async_context(stream)
        await stream.send_all(f"POST /v1/batches?user_id={user_id} HTTP/1.1\r\n{headers}".encode())
    await eventually(lambda: world.services.uploads.value == 8 - len(user_ids))


async def test_a_ninth_upload_waits_for_a_place(world):
    ninth = world.service("ninth")
    async with trio.open_nursery() as nursery, AsyncExitStack() as stack:
        await stall_uploads(world, stack, [f"u{n}" for n in range(8)])
        nursery.start_soon(ninth.send_file, payroll([WAGE]))
        await eventually(lambda: world.services.uploads.statistics().tasks_waiting)
        assert await ninth.payments() == []
    assert len(await ninth.payments()) == 1


async def test_a_users_third_upload_gets_429_and_another_users_is_taken(world, monkeypatch):
    async with AsyncExitStack() as stack:
        await stall_uploads(world, stack, ["busy", "busy"])
        with monkeypatch.context() as patch:
            patch.setattr(rate_limits, "_WAIT_FOR_TURN_SECONDS", 0)
            refusal = await world.service("busy").send_file(payroll([WAGE]), 429)
        assert "still running" in refusal["detail"]
        await world.service("other").send_file(payroll([WAGE]))
    assert await world.service("busy").payments() == []


async def test_a_file_of_too_many_identical_entries_is_refused_whole(world, monkeypatch):
    monkeypatch.setattr(loading, "_MOST_IDENTICAL", 3)
    service = world.service()
    refusal = await service.send_file(payroll([WAGE] * 4), 422)
    assert "Over 3 entries are the same" in refusal["detail"]
    assert await service.payments() == []
    await service.send_file(payroll([WAGE] * 3))
    assert len(await service.payments()) == 3


async def test_a_first_file_of_too_many_company_ids_is_refused_whole(world, monkeypatch):
    monkeypatch.setattr(permissions, "_MOST_COMPANIES", 2)
    service, ids = world.service(), [f"155555555{n}" for n in range(3)]
    files = [payroll([WAGE], company=("ACME", each)) for each in ids]
    refusal = await service.send_file(in_one_file(*files), 422)
    assert "up to 2 company ids" in refusal["detail"]
    assert (await service.payments(), (await service.get("/v1/user"))["company_ids"]) == ([], [])
    await service.send_file(in_one_file(*files[:2]))
    assert sorted((await service.get("/v1/user"))["company_ids"]) == ids[:2]


async def test_a_user_cannot_be_given_over_a_thousand_company_ids(world):
    service, ids = world.service(), [f"155555{n:04}" for n in range(1001)]
    await service.put("/v1/user", {"company_ids": ids[:1000]})
    refusal = await service.put("/v1/user", {"company_ids": ids}, 422)
    assert refusal["detail"] == "company_ids: Give up to 1,000 of these."
    assert len((await service.get("/v1/user"))["company_ids"]) == 1000


async def two_sent_entries(world, bank):
    await world.start(**bank.settings(acknowledgement="none"))
    for ending in ("1111", "2222"):
        await pay(world, ending)
    await world.advance("2027-01-06")
    return records(bank.pick_up()[0], "6")


async def test_an_incoming_file_that_is_too_large_is_read_to_the_limit_and_is_a_break(
    empty_world, bank, monkeypatch
):
    first, second = (reply(entry, "R02") for entry in await two_sent_entries(empty_world, bank))
    monkeypatch.setattr(inbox, "MAX_FILE_BYTES", len(first) + 95)  # and one more line
    await bank.deliver(empty_world, first + second)
    (found,) = await empty_world.operator.all("/breaks")
    assert (found["kind"], "over 128 MiB" in found["detail"]) == ("bad_file", True)
    assert await states(empty_world) == ["returned", "settled"]


async def test_a_correction_that_the_limit_on_size_cuts_short_is_not_applied(
    empty_world, bank, monkeypatch
):
    entry, _ = await two_sent_entries(empty_world, bank)
    change = reply(entry, "C01", "5555667777")
    monkeypatch.setattr(inbox, "MAX_FILE_BYTES", change.index("7777"))
    await bank.deliver(empty_world, change)
    methods = await empty_world.service().all("/v1/payment-methods")
    assert sorted(method["last4"] for method in methods) == ["1111", "2222"]
    (found,) = await empty_world.operator.all("/breaks")
    assert "over 128 MiB" in found["detail"]


async def test_the_break_says_when_flaws_left_the_rest_of_a_file_unread(empty_world, bank):
    first, second = (reply(entry, "R02") for entry in await two_sent_entries(empty_world, bank))
    await bank.deliver(empty_world, first + "x\n" * 10_000 + second)
    (found,) = await empty_world.operator.all("/breaks")
    assert "The rest was not read" in found["detail"]


@pytest.mark.parametrize("tail", ["", "\r\n", "\0" * 500], ids=["bare", "line end", "zero-filled"])
@pytest.mark.parametrize("line_end", ["\n", ""])
async def test_a_file_that_stops_within_a_noc_changes_nothing_until_the_rest_comes(
    empty_world, bank, line_end, tail
):
    async def last4s():
        methods = await empty_world.service().all("/v1/payment-methods")
        return {method["last4"] for method in methods}

    entry, _ = await two_sent_entries(empty_world, bank)
    change = line_end.join(reply(entry, "C01", "5555667777").splitlines())
    await bank.deliver(empty_world, change[: change.index("7777")] + tail)
    assert await last4s() == {"1111", "2222"}
    (found,) = await empty_world.operator.all("/breaks")
    is_one_line = (line_end, tail) == ("", "\r\n")
    assert ("more than 94" if is_one_line else "change is cut short") in found["detail"]
    await bank.deliver(empty_world, change)
    assert "7777" in await last4s()
