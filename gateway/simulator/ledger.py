"""The simulator's own record, in SQLite: outside Duly's database, and outliving any process."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from gateway.simulator.core import ledger as core_ledger
from gateway.simulator.increase import ledger

Json = dict[str, Any]

_SCHEMA = """
pragma journal_mode = wal;
pragma synchronous = normal;
create table if not exists objects (
    number integer primary key, id text not null unique, kind text not null,
    customer text, created integer not null, body blob not null);
create index if not exists objects_by_kind on objects (kind, number);
create index if not exists objects_by_customer on objects (customer, kind, number);
create table if not exists replies (
    key text primary key, request text not null, status integer not null, body blob not null,
    kept_until real not null);
"""


@dataclass(frozen=True, slots=True)
class StoredReply:
    """A reply that is kept for replay under its idempotency key, with its request's digest."""

    request: str
    status: int
    body: bytes


class Ledger:
    """Stores the simulated Stripe's objects and replies. `bank` and `core` store the others'."""

    def __init__(self, path: Path) -> None:
        path.touch(mode=0o600)
        self._db = sqlite3.connect(path, isolation_level=None, timeout=30)
        self._db.executescript(_SCHEMA + ledger.SCHEMA + core_ledger.SCHEMA)
        self.bank = ledger.BankLedger(self._db)
        self.core = core_ledger.CoreLedger(self._db)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Open a transaction that excludes all other writers, in any process."""
        self._db.execute("begin immediate")
        with self._db:
            yield

    def get(self, kind: str, object_id: str) -> Json | None:
        sql = "select body from objects where id = ? and kind = ?"
        row = self._db.execute(sql, (object_id, kind)).fetchone()
        return None if row is None else dict(orjson.loads(row[0]))

    def put(self, resource: Json) -> Json:
        """Store an object. A refund or a dispute has its intent for its owner."""
        owner = resource.get("customer") or resource.get("payment_intent")
        key = (resource["id"], resource["object"], owner, resource["created"])
        self._db.execute(
            "insert into objects (id, kind, customer, created, body) values (?, ?, ?, ?, ?) "
            "on conflict (id) do update set customer = excluded.customer, body = excluded.body",
            (*key, orjson.dumps(resource)),
        )
        return resource

    def remove(self, object_id: str) -> None:
        self._db.execute("delete from objects where id = ?", (object_id,))

    def newest(
        self,
        kind: str,
        limit: int = -1,
        *,
        owner: str | None = None,
        since: int = 0,
        before_id: str | None = None,
    ) -> list[Json]:
        sql = "select body from objects where kind = :kind and created >= :since"
        if owner:
            sql += " and customer = :customer"
        if before_id:
            sql += " and number < (select number from objects where id = :before)"
        values = {"kind": kind, "since": since, "customer": owner, "before": before_id}
        rows = self._db.execute(f"{sql} order by number desc limit {limit:d}", values)
        return [orjson.loads(body) for (body,) in rows]

    def reply(self, key: str, now: float) -> StoredReply | None:
        sql = "select request, status, body from replies where key = ? and kept_until > ?"
        row = self._db.execute(sql, (key, now)).fetchone()
        return None if row is None else StoredReply(*row)

    def keep_reply(self, key: str, reply: StoredReply, until: float) -> None:
        sql = "insert or replace into replies values (?, ?, ?, ?, ?)"
        self._db.execute(sql, (key, reply.request, reply.status, reply.body, until))
