"""A card provider that is light enough not to be the bottleneck, and that does the counting.

    python -m tests.bench.stub PORT MAIL_PORT

It says yes to everything, but lists what it has made, so the restore guard and the audit do all
their usual work. It is the webhook endpoint and the mail server too.
"""

import asyncio
import sys
import time
from collections import Counter
from urllib.parse import parse_qsl

import orjson
import uvloop
from aiosmtpd.smtp import SMTP

_INTENTS = b"/v1/payment_intents"
_HEAD = b"HTTP/1.1 %d -\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"


class Ledger:
    def __init__(self):
        self.latency_seconds = self.requests_per_second = 0
        self.counts = Counter()
        self._forms, self._created, self._confirmed = [], [], {}
        self._allowances = {}
        self._told = {"webhooks": Counter(), "emails": Counter()}

    def answer(self, method, target, body):
        path, _, query = target.partition(b"?")
        if path in (b"/v1/refunds", b"/v1/disputes", b"/v1/events"):
            return 200, {"data": [], "has_more": False}
        if not path.startswith(_INTENTS):
            return 200, getattr(self, path[1:].decode())(**orjson.loads(body or b"{}"))
        _, ref, step = [*path.removeprefix(_INTENTS).split(b"/"), b"", b""][:3]
        self.counts["requests"] += 1
        if self._is_over_its_limit((method, bool(ref), step)):
            self.counts["throttled"] += 1
            return 429, {"error": {"code": "rate_limit"}}
        if method == b"GET":
            found = (
                self._whole(int(ref[3:])) if ref else self._list(dict(parse_qsl(query.decode())))
            )
            return 200, found
        if not ref:
            self.counts.setdefault("first_create_at", time.time())
            self._forms.append(body)
            self._created.append(int(time.time()))
            return 200, {"id": f"pi_{len(self._forms) - 1}", "status": "requires_confirmation"}
        if step == b"confirm":
            self._confirmed.setdefault(int(ref[3:]), time.time())
        return 200, self._brief(int(ref[3:]), "canceled")

    def configure(self, latency_ms=0, requests_per_second=0):
        self.latency_seconds, self.requests_per_second = latency_ms / 1000, requests_per_second
        self.counts.clear()
        return {}

    def progress(self):
        return {"confirmed": len(self._confirmed), **self.counts}

    def webhook(self, type, timestamp, data):
        self._told["webhooks"][data["id"]] += 1
        return {}

    async def handle_DATA(self, server, session, envelope):
        self._told["emails"][envelope.content.partition(b"Message-ID:")[2][:45]] += 1
        return "250 OK"

    def told(self):
        """For each channel, how many notices have come, and how many repeats of them."""
        return {name: (len(ids), ids.total() - len(ids)) for name, ids in self._told.items()}

    def confirms(self, after=0):
        """Each one's payment and the time at which it arrived, in order."""
        found = list(self._confirmed.items())[after:]
        return [
            (self._forms[n].partition(b"payment_id%5D=")[2][:36].decode(), at) for n, at in found
        ]

    def _is_over_its_limit(self, endpoint):
        if not (rate := self.requests_per_second):
            return False
        now = time.monotonic()
        allowance, since = self._allowances.get(endpoint, (rate, now))
        allowance = min(rate, allowance + (now - since) * rate)
        self._allowances[endpoint] = allowance - (allowance >= 1), now
        return allowance < 1

    def _brief(self, number, otherwise="requires_confirmation"):
        status = "succeeded" if number in self._confirmed else otherwise
        return {"id": f"pi_{number}", "status": status}

    def _whole(self, number):
        form = dict(parse_qsl(self._forms[number].decode()))
        return self._brief(number) | {
            "created": self._created[number],
            "amount": int(form["amount"]),
            "customer": form["customer"],
            "payment_method": form["payment_method"],
            "latest_charge": f"ch_{number}" if number in self._confirmed else None,
            "metadata": {k[9:-1]: v for k, v in form.items() if k.startswith("metadata")},
        }

    def _list(self, query):
        number, data = int(query.get("starting_after", f"pi_{len(self._forms)}")[3:]), []
        whose = f"customer={query['customer']}&".encode() if "customer" in query else b""
        while (number := number - 1) >= 0 and self._created[number] >= int(query["created[gte]"]):
            if len(data) == int(query["limit"]):
                return {"data": data, "has_more": True}
            if whose in self._forms[number]:
                data.append(self._whole(number))
        return {"data": data, "has_more": False}


class Connection(asyncio.Protocol):
    def __init__(self, ledger):
        self._ledger, self._buffer = ledger, b""

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._buffer += data
        head, ended, body = self._buffer.partition(b"\r\n\r\n")
        length = head.lower().partition(b"content-length:")[2].partition(b"\r")[0]
        if not ended or len(body) < int(length or 0):
            return
        method, target, _ = head.split(b" ", 2)
        status, document = self._ledger.answer(method, target, body)
        reply = _HEAD % (status, len(content := orjson.dumps(document))) + content
        delay = 0
        if target.startswith(_INTENTS):
            self._ledger.counts.update(bytes_in=len(self._buffer))
            delay = self._ledger.latency_seconds
        self._buffer = b""
        if delay:
            asyncio.get_running_loop().call_later(delay, self._send, reply)
        else:
            self._send(reply)

    def _send(self, reply):
        if not self._transport.is_closing():
            self._transport.write(reply)


async def main(port, mail_port):
    ledger, loop = Ledger(), asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(ledger), "127.0.0.1", port, backlog=4096)
    await loop.create_server(lambda: SMTP(ledger, hostname="stub"), "127.0.0.1", mail_port)
    print("listening", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main(*map(int, sys.argv[1:])))
