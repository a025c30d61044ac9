"""The simulated core's balances and records, in the simulator's SQLite database."""

import sqlite3
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from typing import Any, Literal

import orjson

from gateway.core.contract import ListRequest

SCHEMA = """
create table if not exists core_accounts (
    number text primary key, balance_cents integer not null, status text not null);
create table if not exists core_records (
    number integer primary key, key text not null unique, from_account text, to_account text,
    created real not null, body blob not null);
create index if not exists core_records_by_time on core_records (created);
"""
_FILTERS = {
    "key": "key = :key",
    "account": ":account in (from_account, to_account)",
    "since": "created >= :since",
    "cursor": "number < :cursor",
}

AccountStatus = Literal["open", "closed", "frozen"]


@dataclass(frozen=True, slots=True)
class CoreAccount:
    """An account in the simulated core."""

    balance_cents: int
    status: AccountStatus = "open"


class CoreLedger:
    """Stores the accounts that have been used, and the record of each key."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def account(self, number: str) -> CoreAccount | None:
        sql = "select balance_cents, status from core_accounts where number = ?"
        row = self._db.execute(sql, (number,)).fetchone()
        return CoreAccount(*row) if row else None

    def put(self, number: str, account: CoreAccount) -> None:
        sql = "insert or replace into core_accounts values (?, ?, ?)"
        self._db.execute(sql, (number, *astuple(account)))

    def add(self, record: dict[str, Any], now: datetime) -> dict[str, Any]:
        """Store a record, and return it with its time, which never goes back."""
        (latest,) = self._db.execute("select max(created) from core_records").fetchone()
        at = datetime.fromtimestamp(max(now.timestamp(), latest or 0), UTC)
        record = record | {"created_at": at}
        sides = (record.get("from_account"), record.get("to_account"))
        self._db.execute(
            "insert into core_records values (null, ?, ?, ?, ?, ?)",
            (record["key"], *sides, at.timestamp(), orjson.dumps(record)),
        )
        return record

    def page(self, asked: ListRequest) -> dict[str, Any]:
        values = dict(asked) | {"since": asked.since and asked.since.timestamp()}
        where = " and ".join(test for name, test in _FILTERS.items() if values[name]) or "true"
        sql = f"select number, body from core_records where {where} order by number desc"
        rows = self._db.execute(f"{sql} limit :limit + 1", values).fetchall()
        page = rows[: asked.limit]
        return {
            "data": [orjson.loads(body) for _, body in page],
            "next_cursor": str(page[-1][0]) if rows[asked.limit :] else None,
        }
