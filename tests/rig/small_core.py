"""A small core, written from the contract's page alone."""

import base64
import hmac
import json
import sqlite3
import sys
import time
from contextlib import closing
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SCHEMA = """
CREATE TABLE IF NOT EXISTS accounts (number TEXT PRIMARY KEY, balance_cents INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS records (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, created REAL NOT NULL,
    from_account TEXT, to_account TEXT, body TEXT NOT NULL
);
INSERT OR IGNORE INTO accounts VALUES ('1001', 10000), ('1002', 0);
"""
PAGE = """
SELECT id, body FROM records
WHERE (:key IS NULL OR key = :key)
  AND (:account IS NULL OR :account IN (from_account, to_account))
  AND (:since IS NULL OR created >= :since)
  AND (:cursor IS NULL OR id < :cursor)
ORDER BY id DESC LIMIT :limit + 1
"""
ECHOED = ("from_account", "to_account", "amount_cents", "description", "context")


def balance(db, number):
    row = db.execute("SELECT balance_cents FROM accounts WHERE number = ?", (number,)).fetchone()
    return row[0] if row else None


def find(db, key):
    row = db.execute("SELECT body FROM records WHERE key = ?", (key,)).fetchone()
    return json.loads(row[0]) if row else None


def keep(db, key, status, **fields):
    now = datetime.now(UTC)
    record = {"key": key, "status": status, "created_at": now.isoformat(), **fields}
    sides = fields.get("from_account"), fields.get("to_account")
    db.execute(
        "INSERT INTO records (key, created, from_account, to_account, body) VALUES (?, ?, ?, ?, ?)",
        (key, now.timestamp(), *sides, json.dumps(record)),
    )
    return record


def post(db, request):
    key, fields = request["key"], {name: request[name] for name in ECHOED}
    source, target, amount = fields["from_account"], fields["to_account"], fields["amount_cents"]
    if balance(db, source) is None or balance(db, target) is None:
        return keep(db, key, "declined", reason="unknown_account", **fields)
    if type(amount) is not int or amount <= 0 or source == target:
        return keep(db, key, "declined", reason="not_allowed", **fields)
    if balance(db, source) < amount:
        return keep(db, key, "declined", reason="insufficient_funds", **fields)
    db.executemany(
        "UPDATE accounts SET balance_cents = balance_cents + ? WHERE number = ?",
        [(-amount, source), (amount, target)],
    )
    return keep(db, key, "posted", **fields)


def transfer(db, request):
    return 200, find(db, request["key"]) or post(db, request)


def void(db, request):
    return 200, find(db, request["key"]) or keep(db, request["key"], "void")


def list_records(db, request):
    query = {name: request.get(name) for name in ("key", "account", "since", "cursor")}
    limit = request.get("limit", 100)
    if not 1 <= limit <= 100:
        raise ValueError("limit is out of range")
    if query["account"] is not None and balance(db, query["account"]) is None:
        return 422, {"error": "unknown_account"}
    if query["since"] is not None:
        query["since"] = datetime.fromisoformat(query["since"]).timestamp()
    if query["cursor"] is not None:
        query["cursor"] = int(query["cursor"])
    rows = db.execute(PAGE, {**query, "limit": limit}).fetchall()
    cursor = str(rows[limit - 1][0]) if len(rows) > limit else None
    return 200, {"data": [json.loads(body) for _, body in rows[:limit]], "next_cursor": cursor}


CALLS = {"/transfer": transfer, "/void": void, "/list": list_records}


def is_signed(secret, headers, body):
    timestamp = headers.get("webhook-timestamp", "")
    if not timestamp.isdecimal() or abs(time.time() - float(timestamp)) > 300:
        return False
    message = f"{headers.get('webhook-id', '')}.{timestamp}.".encode() + body
    expected = b"v1," + base64.b64encode(hmac.digest(secret, message, "sha256"))
    return hmac.compare_digest(expected, headers.get("webhook-signature", "").encode())


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        try:
            status, answer = self.answer()
        except (AttributeError, KeyError, TypeError, ValueError):
            status, answer = 400, {"error": "bad_request"}
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not is_signed(self.server.secret, self.headers, body):
            return 401, {"error": "bad_signature"}
        if self.path not in CALLS:
            return 404, {"error": "not_found"}
        # The write lock comes before the look-up, and the commit before the answer.
        with closing(sqlite3.connect(self.server.database, timeout=30)) as db, db:
            db.execute("BEGIN IMMEDIATE")
            return CALLS[self.path](db, json.loads(body))

    def log_message(self, *args):
        """Stay quiet, so that an unread pipe never fills."""


class Core(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port, key, database):
        self.secret, self.database = key.encode(), database
        with closing(sqlite3.connect(database)) as db:
            db.executescript(SCHEMA)
        super().__init__(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    port, key, database = sys.argv[1:]
    with Core(int(port), key, database) as core:
        print("ready", flush=True)
        core.serve_forever()
