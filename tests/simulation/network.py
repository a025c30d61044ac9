"""All that lies between the daemons and the world. Every fault but the clock's enters here."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from uuid import UUID

import httpx
import trio

from gateway.simulator.faults import Faults
from gateway.simulator.server import Simulator
from tests.rig.relay import Relay
from tests.simulation.plan import AT_A_COMMIT

_BY_THE_PROVIDER = {
    "500 after acting": Faults(errors_after=1),
    "key forgotten": Faults(forgotten_keys=1, lost_replies=1),
    "reply lost": Faults(lost_replies=1),
    "429": Faults(throttles=1),
}
_CALLS_LATER = 25
# A refund is made once only if Stripe keeps its key for as long as a request can be on its way.
_LONGEST_DELAY_OF_A_REFUND = timedelta(hours=2)


@dataclass(eq=False)
class Link:
    """One daemon's connections. To a daemon that is dead, or frozen, all of them are."""

    key: str
    relay: Relay = None
    dead: bool = False
    awake: trio.Event = field(default_factory=trio.Event)
    fate: str | None = None
    stricken: trio.Event = field(default_factory=trio.Event)

    def crash(self):
        self.dead = self.relay.refuses = True
        self.relay.cut()
        self._strike("crashed")

    def freeze(self):
        self.awake = trio.Event()
        self.relay.hold()
        self._strike("frozen")

    def wake(self):
        self.awake.set()
        self.relay.let_flow()

    def _strike(self, fate):
        self.fate = self.fate or fate
        self.stricken.set()


@dataclass(eq=False)
class _Late:
    at_call: int
    lost_after: datetime | None
    request: tuple


class Network:
    """As an ASGI application, it is the providers."""

    def __init__(self, ledger):
        self.simulator = Simulator(ledger, self.now, Faults())
        self.struck = Counter()
        self.url = None
        self.target = None  # the only link that faults strike
        self.next_refund_fault = None
        self._offset = timedelta.min
        self._links = {}
        self._armed = []
        self._seen = Counter()
        self._late = []

    def now(self):
        """The latest business time that any request has shown, running on."""
        return datetime.now(UTC) + self._offset

    def observe(self, instant):
        self._offset = max(self._offset, instant - datetime.now(UTC))

    def link(self, connect):
        link = Link(f"sk_test_{len(self._links)}")
        link.relay = Relay(connect, lambda when: self._at_commit(link, when))
        link.awake.set()
        self._links[f"Bearer {link.key}".encode()] = link
        return link

    def arm(self, faults):
        for named, after in faults:
            kind, _, call = named.partition(" at ")
            place = call or _place_of(kind)
            self._armed.append((place, self._seen[place] + after, kind))

    async def calm(self):
        self._armed.clear()
        await self.deliver_late(all_of_them=True)

    async def deliver_late(self, all_of_them=False):
        due = [late for late in self._late if all_of_them or late.at_call <= self._seen["call"]]
        self._late = [late for late in self._late if late not in due]
        for late in due:
            if late.lost_after is None or self.now() < late.lost_after:
                await self._answer(*late.request)

    def is_delaying(self, payment_id):
        """Whether a request for this payment's transfer is still on its way to the bank."""
        keys = (
            dict(late.request[0]["headers"]).get(b"idempotency-key", b"") for late in self._late
        )
        return any(f"{UUID(payment_id).hex}:".encode() in key for key in keys)

    async def control(self, name, **body):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(self.simulator.app)) as http:
            (await http.post(f"http://provider/sandbox/{name}", json=body)).raise_for_status()

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return await self.simulator.app(scope, receive, send)
        headers, messages = dict(scope["headers"]), [await receive()]
        while messages[-1].get("more_body"):
            messages.append(await receive())
        # The core's requests are signed and carry no key, so its address says whose they are.
        key, is_core, call = scope["path"][1:].partition("/core/")
        link = self._links[f"Bearer {key}".encode() if is_core else headers[b"authorization"]]
        scope = scope | {"path": f"/core/{call}"} if is_core else scope
        self.observe(datetime.fromisoformat(headers.pop(b"sandbox-time").decode()))
        request = (scope | {"headers": list(headers.items())}, messages)
        fault = None
        if scope["method"] == "POST":
            fault = self._next_fault(link, f"the core's {call}" if is_core else "call")
        if scope["method"] == "POST" and _is_a_refund(request):
            fault = self._fault_for_a_refund(link, fault)
        for message in await self._carry(link, request, fault) or _CUT_OFF:
            await send(message)
        await self.deliver_late()
        return None

    async def _carry(self, link, request, fault):
        if fault == "crash before a call":
            link.crash()
        elif fault == "freeze before a call":
            link.freeze()
        elif fault in ("request delayed", "request repeated"):
            calls, lost_after = _CALLS_LATER, None
            if _is_a_refund(request):
                calls, lost_after = 1, self.now() + _LONGEST_DELAY_OF_A_REFUND
            self._late.append(_Late(self._seen["call"] + calls, lost_after, request))
        if link.dead or fault in ("request dropped", "request delayed"):
            return None
        await link.awake.wait()
        reply = await self._answer(*request, _BY_THE_PROVIDER.get(fault))
        if fault == "crash after a call":
            link.crash()
        return None if link.dead else reply

    async def _answer(self, scope, messages, faults=None):
        """Nothing in here yields, so the provider's fault strikes this one request."""
        pending, reply = list(messages), []

        async def receive():
            return pending.pop(0)

        async def send(message):
            reply.append(message)

        self.simulator.fault_injector.faults = faults or _NO_FAULTS
        await self.simulator.app(dict(scope), receive, send)
        return reply

    def _at_commit(self, link, when):
        fault = self._next_fault(link, when)
        if fault == "freeze before a commit":
            link.freeze()
            return False
        if fault in ("crash before a commit", "crash after a commit"):
            link.crash()
        return fault is not None

    def _fault_for_a_refund(self, link, drawn):
        """Its key is forgotten only where a story says, when no copy of it is on its way."""
        if self.next_refund_fault and link is self.target and not link.fate:
            fault, self.next_refund_fault = self.next_refund_fault, None
            self.struck[fault] += 1
            return fault
        return "reply lost" if drawn == "key forgotten" else drawn

    def _next_fault(self, link, place):
        if link is not self.target or link.fate:
            return None
        self._seen[place] += 1
        for armed in self._armed:
            if armed[0] == place and armed[1] <= self._seen[place]:
                self._armed.remove(armed)
                self.struck[f"{armed[2]} at {place}" if "core" in place else armed[2]] += 1
                return armed[2]
        return None


_NO_FAULTS = Faults()
_CUT_OFF = (
    {"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"9")]},
    {"type": "http.response.body", "more_body": True},
)


def _is_a_refund(request):
    return request[0]["path"] == "/v1/refunds"


def _place_of(kind):
    if kind not in AT_A_COMMIT:
        return "call"
    return "after" if kind in ("crash after a commit", "commit's reply lost") else "before"
