"""The user API under a mix of requests, sent on a fixed beat whether or not it keeps up."""

from random import Random
from uuid import uuid4

import httpx
import trio

from tests.bench.timeliness import bring_forward, spread_of

_PER_SECOND = 200
_USERS = 2000


async def _load(url, token, cards, seconds):
    draw, took = Random(1), []
    lanes = [httpx.AsyncHTTPTransport(verify=False) for _ in range(256)]
    free = trio.Semaphore(len(lanes))

    async def ask(due_at):
        (user, card), key = draw.choice(cards), str(uuid4())
        method, path, body = draw.choice(
            [
                ("GET", "/v1/schedules", None),
                ("GET", "/v1/payments", None),
                ("GET", "/v1/user", None),
                ("POST", "/v1/payments", {"merchant": "Shop", "value_date": "2027-03-01"}),
                ("POST", "/v1/schedules", {"name": key, "start": "2027-03-01"}),
            ]
        )
        headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": key}
        body = body and body | {"payment_method_id": card, "amount_cents": 4500}
        request = httpx.Request(method, f"{url}{path}?user_id={user}", headers=headers, json=body)
        async with free:
            response = await (lane := lanes.pop()).handle_async_request(request)
            await response.aread()
            lanes.append(lane)
        assert response.is_success, response.text
        took.append(1000 * (trio.current_time() - due_at))

    async with trio.open_nursery() as nursery:
        began = trio.current_time()
        for number in range(seconds * _PER_SECOND):
            await trio.sleep_until(due_at := began + number / _PER_SECOND)
            nursery.start_soon(ask, due_at)
    return took


def api(site, herd=0):
    """With a herd of so many payments coming due as it begins."""
    sql = f"select user_id, id from payment_methods where type = 'card' limit {_USERS}"
    cards = [line.split("|") for line in site.database.query(sql).split()]
    token = site.commands.json("token", "--user", "bench", "--scope", "service")["token"]
    earlier = site.stub.confirmed
    with site.serving() as (daemon,):
        epochs = site.figure("sum(epoch) from leases")
        if herd:
            bring_forward(site, herd, lead=0)
        took = trio.run(_load, daemon.ready["api"], token, cards, 15)
        site.until_paid(earlier + herd)
        lost = site.figure("sum(epoch) from leases") - epochs
    print(
        f"The API at {_PER_SECOND} a second{', during a herd' * bool(herd)}: "
        f"{spread_of(took)}; {lost:.0f} leases lost"
    )
