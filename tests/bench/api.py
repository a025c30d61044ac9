"""The user API under a mix of requests, sent on a fixed beat whether or not it keeps up."""

from functools import partial
from random import Random
from uuid import uuid4

import httpx
import trio

from tests.bench.site import cpu_seconds
from tests.bench.timeliness import bring_forward, spread_of

_WARM_UP_SECONDS, _SECONDS = 3, 15
_USERS = 2000


async def _load(url, token, cards, per_second, seconds, took, refused):
    draw = Random(seconds)
    http = [httpx.AsyncHTTPTransport(verify=False) for _ in range(128)]
    free = trio.Semaphore(len(http))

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
            response = await (lane := http.pop()).handle_async_request(request)
            await response.aread()
            http.append(lane)
        assert response.is_success or response.status_code == 503, response.text
        refused.append(not response.is_success)
        took.append(1000 * (trio.current_time() - due_at))

    async with trio.open_nursery() as nursery:
        began = trio.current_time()
        for number in range(seconds * per_second):
            await trio.sleep_until(due_at := began + number / per_second)
            nursery.start_soon(ask, due_at)


def api(site, per_second=100, herd=0):
    """With a herd of so many payments coming due as it begins."""
    sql = f"select user_id, id from payment_methods where type = 'card' limit {_USERS}"
    cards = [line.split("|") for line in site.database.query(sql).split()]
    token = site.commands.json("token", "--user", "bench", "--scope", "service")["token"]
    earlier, took, refused = site.stub.confirmed, [], []

    with site.serving(DULY_CARD__MAX_IN_FLIGHT="64") as daemons:
        load = partial(trio.run, _load, daemons[0].ready["api"], token, cards, per_second)
        epochs = site.figure("sum(epoch) from leases")
        load(_WARM_UP_SECONDS, [], [])
        if herd:
            bring_forward(site, herd, lead=0)
        before = cpu_seconds(daemons)
        load(_SECONDS, took, refused)
        cpu_ms = 1000 * (cpu_seconds(daemons) - before) / len(took)
        paid = site.stub.confirmed - earlier
        site.until_paid(earlier + herd)
        lost = site.figure("sum(epoch) from leases") - epochs
    during = (
        f"while {paid:,} of a herd's {herd:,} were paid"
        if herd
        else f"at {cpu_ms:.1f} ms of the daemons' CPU each"
    )
    print(f"The API at {per_second} a second, {during}: {spread_of(took)}")
    print(f"  {sum(refused)} answered 503, and {lost:.0f} leases were lost")
