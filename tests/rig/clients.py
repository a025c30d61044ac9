import uuid

import httpx
import trio

CARD = {"type": "card", "number": "4242424242424242", "exp_month": 12, "exp_year": 2035}
NO_FUNDS = "4000000000009995"
SHORT_AT_FIRST = "4000000000007718"
STOLEN = "4000000000009979"


async def eventually(condition, seconds=30):
    """Wait for something that another task or process is doing, and return it."""
    with trio.fail_after(seconds):
        while True:
            began, result = trio.current_time(), condition()
            if result := (await result if hasattr(result, "__await__") else result):
                return result
            took = trio.current_time() - began
            await trio.sleep(min(0.01 + 2 * took, 0.1))  # a costly look leaves room for the work


class Client:
    """Each verb checks the status, and returns the JSON."""

    def __init__(self, http, base_url, token, user_id=None):
        self._http = http
        self._base_url = base_url
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._params = {"user_id": user_id} if user_id else {}

    async def request(self, method, path, body=None, *, key=None, headers=None, **params):
        headers = self._headers | ({"Idempotency-Key": key} if key else {}) | (headers or {})
        content = {"content": body} if isinstance(body, bytes) else {"json": body}
        url = self._base_url() + path
        params = self._params | params
        return await self._http.request(method, url, headers=headers, params=params, **content)

    async def _expect(self, method, path, body, status, **options):
        response = await self.request(method, path, body, **options)
        assert response.status_code in ([status] if status else [200, 201]), response.text
        return response.json()

    async def get(self, path, status=None, **options):
        return await self._expect("GET", path, None, status, **options)

    async def post(self, path, body=None, status=None, **options):
        return await self._expect("POST", path, body, status, **options)

    async def put(self, path, body, status=None, **options):
        return await self._expect("PUT", path, body, status, **options)

    async def patch(self, path, body, status=None, **options):
        return await self._expect("PATCH", path, body, status, **options)

    async def delete(self, path, status=None, **options):
        return await self._expect("DELETE", path, None, status, **options)

    async def all(self, path, **params):
        found, cursor = [], {}
        while True:
            response = await self.request("GET", path, **params, **cursor)
            page = response.raise_for_status().json()
            found += page["data"]
            if not page["next_cursor"]:
                return found
            cursor = {"cursor": page["next_cursor"]}


class Payer(Client):
    card_id = None

    async def add_card(self, number=CARD["number"], **details):
        return (await self.post("/v1/payment-methods", CARD | {"number": number} | details))["id"]

    async def add_account(self, ending="1234", status=None, **details):
        numbers = {"routing_number": "021000021", "account_number": f"98765{ending}"}
        body = {"type": "bank_account", "holder_name": "A Sample", "verified": True}
        added = await self.post("/v1/payment-methods", body | numbers | details, status)
        return added if status else added["id"]

    async def add_core_account(self, number, status=None, **details):
        body = {"type": "core_account", "account_number": number} | details
        added = await self.post("/v1/payment-methods", body, status)
        return added if status else added["id"]

    async def send_file(self, content, status=201, **params):
        return await self.post("/v1/batches", content, status, **params)

    async def originator(self, *other_ids):
        """Let this user send debits too, under the company id that test files have."""
        await self.put(
            "/v1/user", {"company_ids": ["1987654321", *other_ids], "may_originate_debits": True}
        )
        return self

    async def card(self):
        self.card_id = self.card_id or await self.add_card()
        return self.card_id

    async def schedule(self, start, repeat=None, status=None, **fields):
        body = {"name": uuid.uuid4().hex, "amount_cents": 4500, "start": start, "repeat": repeat}
        fields = {"payment_method_id": fields.pop("using", None) or await self.card()} | fields
        return await self.post("/v1/schedules", body | fields, status)

    async def monthly(self, start, **repeat):
        """Returns the schedule's path."""
        return f"/v1/schedules/{(await self.schedule(start, {'every': 'month'} | repeat))['id']}"

    async def pay(self, status=None, key=None, **fields):
        body = {"merchant": "Northside Gym", "amount_cents": 4500}
        fields = {"payment_method_id": fields.pop("using", None) or await self.card()} | fields
        return await self.post("/v1/payments", body | fields, status, key=key or uuid.uuid4().hex)

    async def refund(self, payment, cents=None, status=201, key=None, **fields):
        body = ({"amount_cents": cents} if cents else {}) | fields
        path = f"/v1/payments/{payment['id']}/refunds"
        return await self.post(path, body, status, key=key or uuid.uuid4().hex)

    async def reverse(self, payment, reason="duplicate", status=201, key=None):
        path = f"/v1/payments/{payment['id']}/reversal"
        return await self.post(path, {"reason": reason}, status, key=key or uuid.uuid4().hex)

    async def event(self, type, status=201, **fields):
        return await self.post(
            "/v1/events", {"type": type, "id": uuid.uuid4().hex} | fields, status
        )

    async def told(self, *kinds, **filters):
        """Oldest first."""
        found = reversed(await self.all("/v1/notifications", **filters))
        return [notice for notice in found if not kinds or notice["kind"] in kinds]

    async def payments(self, **filters):
        return await self.all("/v1/payments", **filters)

    async def payment(self, payment):
        return await self.get(f"/v1/payments/{payment['id']}")

    async def states(self):
        return {p["due_date"]: (p["state"], p["reason"]) for p in await self.payments()}


def next_dates(schedule):
    return [payment["due_date"] for payment in schedule["next_payments"]]


def fields_of(problem):
    return [error["field"] for error in problem["errors"]]


def new_http():
    return httpx.AsyncClient(timeout=200, trust_env=False, verify=False)
