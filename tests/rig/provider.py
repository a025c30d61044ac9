import re
from dataclasses import dataclass, field

import trio

from gateway.simulator.faults import Faults
from gateway.simulator.server import Simulator


@dataclass
class Trap:
    """Stops matching requests, before or after the simulator acts, until it is opened."""

    method: str
    pattern: str
    after_acting: bool
    times: float
    caught: trio.Event = field(default_factory=trio.Event)
    opened: trio.Event = field(default_factory=trio.Event)


class Provider:
    """The simulator, behind a network that a test can watch and interfere with."""

    def __init__(self, ledger, now):
        self.simulator = Simulator(ledger, now, Faults())
        self.ledger = ledger
        self.url = None
        self.requests = []
        self.down = False  # or True, or a pattern of paths
        self.in_flight = self.most_in_flight = 0
        self._traps = []

    def faults(self, **faults):
        self.simulator.fault_injector.set_faults(Faults(**faults))

    def trap(self, pattern, *, after_acting, method="POST", times=1):
        self._traps.append(Trap(method, pattern, after_acting, times))
        return self._traps[-1]

    def charges(self, status="succeeded"):
        """Oldest first."""
        return [c for c in reversed(self.ledger.newest("charge")) if c["status"] == status]

    def refunds(self):
        return [(r["amount"], r["status"]) for r in reversed(self.ledger.newest("refund"))]

    def transfers(self, kind="ach_transfer"):
        return [transfer for _, transfer in self.ledger.bank.page(kind, ascending=True)]

    def paid_dates(self):
        return sorted(charge["metadata"]["duly_due_date"] for charge in self.charges())

    def intents(self):
        return list(reversed(self.ledger.newest("payment_intent")))

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return await self.simulator.app(scope, receive, send)
        self.requests.append((scope["method"], scope["path"]))
        if self.down is True or (self.down and re.search(self.down, scope["path"])):
            await send({"type": "http.response.start", "status": 503, "headers": []})
            return await send({"type": "http.response.body"})
        messages = [await receive()]
        while messages[-1].get("more_body"):
            messages.append(await receive())

        async def replay():
            return messages.pop(0) if messages else await receive()

        async def send_late(message):
            await self._fall_into_trap(scope, after_acting=True)
            await send(message)

        posting = scope["method"] == "POST"
        self.in_flight += posting
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await self._fall_into_trap(scope, after_acting=False)
            return await self.simulator.app(scope, replay, send_late)
        finally:
            self.in_flight -= posting

    def open_traps(self):
        for trap in self._traps:
            trap.opened.set()

    async def _fall_into_trap(self, scope, after_acting):
        for trap in self._traps:
            fits = (trap.method, trap.after_acting) == (scope["method"], after_acting)
            if fits and trap.times and re.search(trap.pattern, scope["path"]):
                trap.times -= 1
                trap.caught.set()
                await trap.opened.wait()
