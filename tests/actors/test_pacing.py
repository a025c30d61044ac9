"""A backlog of payments leaves room for the API's requests, and is never stopped by them."""

import pytest
import trio

from actors.runtime import pacing
from actors.runtime.pacing import LONGEST_WAIT_SECONDS, SMALL_GROUP, Pacer
from tests.rig.world import csv_row


@pytest.mark.parametrize(
    ("waiting", "began_ago", "lasts", "size", "waits"),
    [
        (100, 5, 0, 100, 0),
        (100, 5, 60, 100, 0),  # one that waits for something else is no load
        (SMALL_GROUP, 0, 60, SMALL_GROUP, 0),
        (100, 0.05, 0.01, SMALL_GROUP, 0),
        (100, 0.01, 0.02, SMALL_GROUP, 0.01),
        (100, 0, 60, SMALL_GROUP, pacing.REQUEST_SECONDS),
    ],
)
async def test_a_backlog_waits_a_little_for_a_recent_request(
    autojump_clock, nursery, waiting, began_ago, lasts, size, waits
):
    async def request(task_status):
        with pacer.answering():
            task_status.started()
            await trio.sleep(lasts)

    pacer = Pacer()
    await nursery.start(request)
    await trio.sleep(began_ago)
    began = trio.current_time()
    assert await pacer.next_group_size(waiting) == size
    assert trio.current_time() - began == pytest.approx(waits)


async def test_requests_with_no_gap_between_them_do_not_stop_a_backlog(autojump_clock, nursery):
    async def requests(task_status):
        task_status.started()
        while True:
            with pacer.answering():
                await trio.sleep(0.01)

    pacer = Pacer()
    await nursery.start(requests)
    began = trio.current_time()
    assert await pacer.next_group_size(100) == SMALL_GROUP
    assert trio.current_time() - began == pytest.approx(LONGEST_WAIT_SECONDS)


async def test_cards_go_in_small_groups_while_requests_come_and_ach_does_not(world, monkeypatch):
    monkeypatch.setattr(pacing, "_RECENT_SECONDS", 3600)
    await world.load(csv_row(f"u{n}", start="2027-01-04") for n in range(40))
    header = "user_id,name,amount,start,routing_number,account_number,direction"
    debits = (f"a{n},Gym,45.00,2027-01-07,021000021,{n}001234,debit" for n in range(40))
    await world.load(debits, header)
    await world.user().get("/v1/payments")
    await world.advance("2027-01-07")
    largest = """select rail, max(count) from (select rail, count(*) from attempts
                 group by rail, claimed_at) claims group by rail order by rail"""
    (_, of_ach), (_, of_cards) = await world.sql(largest)
    assert (len(world.charged()), of_cards) == (40, SMALL_GROUP)
    assert of_ach > SMALL_GROUP
