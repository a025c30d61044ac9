"""Claim, create, commit the id, confirm, and commit the outcome with an outbox row."""

import sys
from dataclasses import dataclass
from uuid import uuid4

import aiohttp
import asyncpg
import orjson
import uvloop

_SCHEMA = """
create table payments (id uuid primary key, user_id text not null, amount_cents bigint not null,
                       state text not null default 'due', intent text);
create table outbox (id bigint generated always as identity primary key, payment_id uuid not null);
"""
_CLAIM = "update payments set state = 'released' where id = $1 and state = 'due' returning *"
_SUBMIT = "update payments set state = 'submitted', intent = $2 where id = $1 and intent is null"
_FINISH = """
with done as (update payments set state = $2 where id = $1 and state = 'submitted' returning id)
insert into outbox (payment_id) select id from done
"""


@dataclass
class Steps:
    pool: asyncpg.Pool
    http: aiohttp.ClientSession

    @classmethod
    async def open(cls, database_url, provider_url):
        http = aiohttp.ClientSession(provider_url, connector=aiohttp.TCPConnector(limit=0))
        return cls(
            await asyncpg.create_pool(database_url, min_size=16, max_size=16, reset=_as_it_is), http
        )

    async def pay(self, payment_id):
        if intent := await self.submit(payment_id):
            await self.confirm(payment_id, intent)

    async def submit(self, payment_id):
        if (payment := await self.pool.fetchrow(_CLAIM, payment_id)) is None:
            return None
        form = {
            "amount": payment["amount_cents"],
            "currency": "usd",
            "customer": f"cus_{payment['user_id']}",
            "payment_method": f"pm_{payment['user_id']}",
            "metadata[payment_id]": payment_id,
        }
        intent = (await self._post("", form, f"{payment_id}:create"))["id"]
        await self.pool.execute(_SUBMIT, payment_id, intent)
        return intent

    async def confirm(self, payment_id, intent):
        reply = await self._post(
            f"/{intent}/confirm", {"off_session": "true"}, f"{payment_id}:confirm"
        )
        await self.pool.execute(_FINISH, payment_id, reply["status"])

    async def _post(self, path, form, key):
        headers = {"Authorization": "Bearer sk_test_peer", "Idempotency-Key": key}
        async with self.http.post(
            f"/v1/payment_intents{path}", data=form, headers=headers
        ) as reply:
            return orjson.loads(await reply.read())


async def _as_it_is(_connection):
    """The pool's own reset would cost a round trip for each statement."""


async def _make_payments(database_url, count):
    ids, connection = [str(uuid4()) for _ in range(count)], await asyncpg.connect(database_url)
    await connection.execute(_SCHEMA)
    rows = [(id, f"u{number}", 4500) for number, id in enumerate(ids)]
    columns = ("id", "user_id", "amount_cents")
    await connection.copy_records_to_table("payments", records=rows, columns=columns)
    await connection.close()
    return ids


def main(enqueue, work):
    """COUNT is how many payments to enqueue, or how many to work on at once."""

    async def run():
        if mode == "enqueue":
            await enqueue(database_url, await _make_payments(database_url, int(count)))
        else:
            await work(database_url, await Steps.open(database_url, provider_url), int(count))

    mode, database_url, provider_url, count = sys.argv[1:]
    uvloop.run(run())
