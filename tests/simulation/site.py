"""The running product: a daemon that is replaced whenever a fault strikes it."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from random import Random
from urllib.parse import parse_qs, urlsplit

import httpx
import orjson
import trio
from standardwebhooks import Webhook

from gateway.simulator.nacha_bank import SimulatedBank
from tests.rig.postgres import EXPIRE_ALL
from tests.simulation import staff
from tests.simulation.diary import Moment
from tests.simulation.timeline import NEW_YORK

_SECRET = "whisper"
_FROZEN_SECONDS = 0.4  # after the takeover


class Site:
    def __init__(self, world, network, nursery, by_files):
        self.world, self.network, self._nursery = world, network, nursery
        self.bank = SimulatedBank(world.folder / "bank", network.now, True) if by_files else None
        self.bank_is_late = False
        self.advances = 0
        self._token = world.token("simulation", "service", "operator")
        self._daemon = self._link = None
        self._up = trio.Event()
        self._asking = set()
        self._lingering = 0
        self._while_down = None

    async def run(self, task_status):
        await self._start()
        task_status.started()
        while True:
            await self._link.stricken.wait()
            old, link, self._up = self._daemon, self._link, trio.Event()
            for scope in self._asking:
                scope.cancel()
            if link.fate == "crashed":
                old.scope.cancel()
                await self.world.stop(old)
            await (self._while_down() if self._while_down else self.sql(EXPIRE_ALL))
            self._while_down = None
            self._lingering += link.fate == "frozen"
            await self._start()
            if link.fate == "frozen":
                self._nursery.start_soon(self._wake, old, link)

    async def play_the_bank(self):
        while True:
            if not self.bank_is_late:
                self.bank.work()
            await trio.sleep(0.01)

    async def sql(self, sql):
        return await trio.to_thread.run_sync(self.world.database.query, sql)

    async def ask(self, method, path, body=None, *, key=None, headers=(), **params):
        """Ask until there is an answer. Its `repeated` says that an earlier try may have acted."""
        headers = {"Authorization": f"Bearer {self._token}", **dict(headers)}
        headers |= {"Idempotency-Key": key} if key else {}
        sent = {"content" if isinstance(body, bytes) else "json": body, "params": params}
        repeated = False
        while True:
            await self._up.wait()
            daemon = self._daemon.daemon
            url = (daemon.api_url if path.startswith(("/v1", "/web")) else daemon.admin_url) + path
            with trio.CancelScope() as scope, suppress(httpx.HTTPError):
                self._asking.add(scope)
                try:
                    response = await self.world.http.request(method, url, headers=headers, **sent)
                finally:
                    self._asking.remove(scope)
                assert response.status_code != 500, f"{method} {path} was answered 500"
                if response.status_code != 503 and "still running" not in response.text:
                    response.repeated = repeated
                    return response
            repeated = True
            await trio.sleep(0.02)
            if path.startswith("/v1"):  # or a frozen daemon could act on it after a later request
                await self.until_steady()

    async def instruct(self, *args, **options):
        """Ask, and return the answer with the moment at which the request took effect."""
        asked_at = await self.now()
        response = await self.ask(*args, **options)
        return response, Moment(asked_at, await self.now())

    async def now(self):
        now = (await self.ask("GET", "/clock")).json()["now"]
        return datetime.fromisoformat(now).astimezone(NEW_YORK)

    async def advance(self, instant):
        """Do all that is due by that instant or, if it has passed, by now. Returns which it was."""
        if self.bank:
            await staff.settle_doubts(self)
        while True:
            response = await self.ask("POST", "/clock", {"advance_to": instant.isoformat()})
            assert response.status_code != 409, response.text
            if response.is_success:
                self.advances += 1
                self.network.observe(datetime.fromisoformat(response.json()["now"]))
                return instant
            instant = await self.now()

    async def until_steady(self):
        while self._lingering or self._link.fate or not self._up.is_set():  # noqa: ASYNC110
            await trio.sleep(0.02)

    async def outage(self, until, backup=None):
        async def while_down():
            if backup:
                await trio.to_thread.run_sync(self.world.database.restore, backup)
            await self.sql(EXPIRE_ALL)
            await trio.to_thread.run_sync(self.world.pass_time_while_down, until.isoformat())
            self.network.observe(until)

        await self.until_steady()
        self._while_down = while_down
        self._link.crash()
        await self.until_steady()

    async def send_webhooks(self, seed):
        """The latest events, out of order and some of them twice."""
        events = [event for _, event in self.world.provider.ledger.bank.page("event", 12)]
        for event in Random(seed).choices(events, k=16) if events else ():
            body, now = orjson.dumps(event), datetime.now(UTC)
            headers = {"webhook-id": event["id"], "webhook-timestamp": str(int(now.timestamp()))}
            headers["webhook-signature"] = Webhook(_SECRET.encode()).sign(event["id"], now, body)
            (await self.ask("POST", "/webhooks/increase", body, headers=headers)).raise_for_status()

    async def _start(self):
        folder = parse_qs(urlsplit(self.world.database.url).query)["host"][0]
        link = self.network.link(partial(trio.open_unix_socket, f"{folder}/.s.PGSQL.5432"))
        await self._nursery.start(link.relay.run)
        provider = {"url": self.network.url, "key": link.key, "max_in_flight": 16}
        self._daemon = await self.world.start(
            database_url=f"postgresql://duly@127.0.0.1:{link.relay.port}/{self.world.database.name}?sslmode=disable",
            lease_seconds=5,
            shards=2,
            card=provider,
            core={"url": f"{self.network.url}/{link.key}/core"},
            bank=provider | ({"provider": "nacha"} if self.bank else {"webhook_secret": _SECRET}),
            nacha={"folder": self.bank.root} if self.bank else {},
            sanctions={"folder": self.world.folder / "ofac"},
            rate_limit={"service_per_second": 100_000, "user_per_second": 100_000},
        )
        self.network.target = self._link = link
        self._up.set()

    async def _wake(self, daemon, link):
        await trio.sleep(_FROZEN_SECONDS)
        link.wake()
        await trio.sleep(_FROZEN_SECONDS)
        await self.world.stop(daemon)
        self._lingering -= 1
