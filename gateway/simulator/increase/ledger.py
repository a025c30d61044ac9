"""The simulated bank's part of the ledger."""

import sqlite3
from datetime import UTC, datetime
from typing import Any

import orjson

Json = dict[str, Any]

SCHEMA = """
create table if not exists bank_objects (
    number integer primary key, id text not null unique, kind text not null, key text unique,
    created real not null, next_change real, body blob not null);
create index if not exists bank_objects_by_age on bank_objects (kind, created, number);
create index if not exists bank_objects_changing on bank_objects (next_change)
    where next_change is not null;
create table if not exists balance (only_row integer primary key, cents integer);
"""


class BankLedger:
    """Stores the simulated Increase's objects, each with the time of its next change."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def get(self, kind: str, ref: str) -> Json | None:
        return self._one("select body from bank_objects where kind = ? and id = ?", kind, ref)

    def by_key(self, key: str) -> Json | None:
        return self._one("select body from bank_objects where key = ?", key)

    def put(self, resource: Json, next_change: datetime | None) -> None:
        created = datetime.fromisoformat(resource["created_at"]).timestamp()
        key = (resource["id"], resource["type"], resource.get("idempotency_key"), created)
        self._db.execute(
            "insert into bank_objects (id, kind, key, created, next_change, body) "
            "values (?, ?, ?, ?, ?, ?) "
            "on conflict (id) do update "
            "set next_change = excluded.next_change, body = excluded.body",
            (*key, next_change and next_change.timestamp(), orjson.dumps(resource)),
        )

    def balance(self) -> int | None:
        """Return the balance of the operator's account, if one has been set."""
        row = self._db.execute("select cents from balance").fetchone()
        return row[0] if row else None

    def set_balance(self, cents: int | None) -> None:
        self._db.execute("insert or replace into balance values (1, ?)", (cents,))

    def next_change_of(self, ref: str) -> datetime | None:
        sql = "select next_change from bank_objects where id = ?"
        (seconds,) = self._db.execute(sql, (ref,)).fetchone()
        return None if seconds is None else datetime.fromtimestamp(seconds, UTC)

    def next_due(self, now: datetime) -> tuple[datetime, Json] | None:
        sql = "select next_change, body from bank_objects where next_change <= ? order by 1 limit 1"
        row = self._db.execute(sql, (now.timestamp(),)).fetchone()
        return None if row is None else (datetime.fromtimestamp(row[0], UTC), orjson.loads(row[1]))

    def page(
        self,
        kind: str,
        limit: int = -1,
        *,
        since: datetime | None = None,
        before: datetime | None = None,
        after_number: int | None = None,
        ascending: bool = False,
    ) -> list[tuple[int, Json]]:
        sql = (
            "select number, body from bank_objects where kind = ? and created >= ? and created < ?"
        )
        values = [kind, since.timestamp() if since else 0, before.timestamp() if before else 2**62]
        beyond, order = (">", "asc") if ascending else ("<", "desc")
        if after_number is not None:
            last = "select created, number from bank_objects where number = ?"
            sql += f" and (created, number) {beyond} ({last})"
            values.append(after_number)
        rows = self._db.execute(
            f"{sql} order by created {order}, number {order} limit {limit:d}", values
        )
        return [(number, orjson.loads(body)) for number, body in rows]

    def _one(self, sql: str, *values: str) -> Json | None:
        row = self._db.execute(sql, values).fetchone()
        return None if row is None else dict(orjson.loads(row[0]))
